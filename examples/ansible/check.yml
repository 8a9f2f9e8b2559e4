# One report for an inventory, over Ansible's own connections. gpuboot is needed only on the controller.
#
#   ansible-playbook -i inventory --limit gpus check.yml
- name: Check the GPUs
  hosts: all
  gather_facts: false
  vars:
    folder: "{{ scratch.path }}"
  tasks:
    - name: Write the probe
      run_once: true
      delegate_to: localhost
      become: false
      block:
        - name: Make a folder for this run
          ansible.builtin.tempfile: {state: directory, prefix: gpuboot-}
          register: scratch
          changed_when: false
        - name: Export the probe
          ansible.builtin.command:
            argv: [gpuboot, export, probe, --output, "{{ folder }}/.probe.py"]
          changed_when: false

    - name: Run the probe
      ansible.builtin.script:
        cmd: "{{ folder }}/.probe.py"
      register: probe
      changed_when: false
      ignore_errors: true
      ignore_unreachable: true

    - name: Save what it printed  # an empty file gets "no verdict"
      ansible.builtin.copy:
        content: "{{ probe.stdout | default('') }}"
        dest: "{{ folder }}/{{ inventory_hostname }}.json"
        mode: "0600"
      delegate_to: localhost
      become: false
      changed_when: false

    - name: Judge the fleet
      run_once: true
      delegate_to: localhost
      become: false
      block:
        - name: Check the snapshots
          ansible.builtin.command:
            argv: [gpuboot, check, --from, .]
            chdir: "{{ folder }}"
          register: report
          changed_when: false
          failed_when: false
        - name: Remove the folder
          ansible.builtin.file: {path: "{{ folder }}", state: absent}
          changed_when: false
        - name: Show the report
          ansible.builtin.debug:
            msg: "{{ report.stdout_lines + report.stderr_lines }}"
          failed_when: report.rc != 0
