# What `gpuboot setup --skip compiler` does, in Ansible's own modules.
- hosts: all
  become: true
  gather_facts: false
  tasks:
    - name: Fetch the repositories' keys
      ansible.builtin.get_url: {url: "{{ mirror }}/{{ item.url }}", dest: "/etc/apt/keyrings/{{ item.name }}.asc", mode: "0644"}
      loop:
        - {name: docker, url: docker/linux/ubuntu/gpg}
        - {name: nvidia, url: toolkit/gpgkey}
    - name: List the repositories
      ansible.builtin.copy:
        dest: /etc/apt/sources.list.d/gpu.list
        mode: "0644"
        content: |
          deb [signed-by=/etc/apt/keyrings/docker.asc] {{ mirror }}/docker/linux/ubuntu noble stable
          deb [signed-by=/etc/apt/keyrings/nvidia.asc] {{ mirror }}/toolkit/stable/deb/$(ARCH) /
      register: sources
    - name: Keep unattended upgrades off the driver
      ansible.builtin.copy:
        dest: /etc/apt/apt.conf.d/51hold-driver
        mode: "0644"
        content: 'Unattended-Upgrade::Package-Blacklist {"nvidia-"; "libnvidia-"; "linux-";};'
    - name: Give Docker the nvidia runtime, before its first start
      ansible.builtin.copy:
        dest: /etc/docker/
        src: daemon.json
        mode: "0644"
    - name: Install the driver and the toolkit
      ansible.builtin.apt:
        name: "{{ driver_packages.split() }}"
        update_cache: "{{ sources.changed }}"
        install_recommends: false
    - name: Load the driver
      ansible.builtin.command: {cmd: modprobe nvidia, creates: /sys/module/nvidia}
    - name: Install Docker
      ansible.builtin.apt: {name: "{{ docker_packages.split() }}", install_recommends: false}
    - name: Join the docker group
      ansible.builtin.user: {name: "{{ ansible_user }}", groups: docker, append: true}
    - name: Install PyTorch
      become: false
      ansible.builtin.pip:
        name: "{{ wheels.split() }}"
        virtualenv: ~/env
        virtualenv_command: python3 -m venv
      environment:
        PIP_INDEX_URL: "{{ mirror }}/pypi/simple"
        PIP_TRUSTED_HOST: "{{ mirror | urlsplit('hostname') }}"
        PIP_DISABLE_PIP_VERSION_CHECK: "1"
    - name: Prove it
      become: false
      ansible.builtin.command: {argv: [env/bin/python, -c, "{{ matmul }}"]}
      changed_when: false
