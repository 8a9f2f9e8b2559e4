# One report for an inventory, over Ansible's own connections. gpuboot is needed only on the controller.
#
#   ansible-playbook -i inventory check.yml
- name: Write the probe
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Make a folder for this run
      ansible.builtin.tempfile: {state: directory, prefix: gpuboot-}
      register: folder
    - name: Export the probe
      ansible.builtin.command:
        argv: [gpuboot, export, probe, --output, "{{ folder.path }}/.probe.py"]
      changed_when: false

- name: Collect a snapshot from each host
  hosts: all
  gather_facts: false
  strategy: free
  tasks:
    - name: Run the probe
      ansible.builtin.script:
        cmd: "{{ hostvars.localhost.folder.path }}/.probe.py"
      register: probe
      changed_when: false
      ignore_errors: true
      ignore_unreachable: true
    - name: Save what it printed  # an empty file gets "no verdict"
      ansible.builtin.copy:
        content: "{{ probe.stdout | default('') }}"
        dest: "{{ hostvars.localhost.folder.path }}/{{ inventory_hostname }}.json"
        mode: "0600"
      delegate_to: localhost
      become: false
      changed_when: false

- name: Judge the fleet
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Check the snapshots
      ansible.builtin.command:
        argv: [gpuboot, check, --from, "{{ folder.path }}"]
      register: report
      changed_when: false
      failed_when: false
    - name: Show the report
      ansible.builtin.debug:
        msg: "{{ report.stdout_lines + report.stderr_lines }}"
      failed_when: report.rc != 0
