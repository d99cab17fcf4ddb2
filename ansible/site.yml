---
# Sets the cluster up, or brings it into line with the inventory.
- name: Install Qorum
  hosts: qorum_heads:qorum_witness:qorum_nodes:qorum_login
  become: true
  gather_facts: false
  tasks:
    - name: Check and install
      ansible.builtin.import_role:
        name: qorum

- name: Found the cluster, or start the servers that it has
  hosts: qorum_heads:qorum_witness
  become: true
  gather_facts: false
  tasks:
    - name: Found the cluster
      ansible.builtin.import_role:
        name: qorum
        tasks_from: found

    - name: Configure the server
      ansible.builtin.import_role:
        name: qorum
        tasks_from: configure
      when: qorum_has_joined

    - name: Start the server
      ansible.builtin.import_role:
        name: qorum
        tasks_from: start
      when: qorum_has_joined

- name: Join new servers
  hosts: qorum_heads:qorum_witness
  become: true
  gather_facts: false
  serial: 1
  tasks:
    - name: Join the server
      ansible.builtin.include_role:
        name: qorum
        tasks_from: enlist
      when: not qorum_has_joined

- name: Restart servers whose file has changed
  hosts: qorum_heads:qorum_witness
  become: true
  gather_facts: false
  serial: 1
  tasks:
    - name: Restart the server if need be
      ansible.builtin.import_role:
        name: qorum
        tasks_from: refresh

- name: Join nodes and login hosts
  hosts: qorum_nodes:qorum_login:!qorum_witness
  become: true
  gather_facts: false
  tasks:
    - name: Join and start
      ansible.builtin.import_role:
        name: qorum
        tasks_from: attach

- name: Set the rules, and try the cluster
  hosts: qorum_heads:qorum_witness:qorum_nodes:qorum_login
  become: true
  gather_facts: false
  tasks:
    - name: Find a head
      ansible.builtin.import_role:
        name: qorum
        tasks_from: find_head

    - name: Set queues and resources
      ansible.builtin.import_role:
        name: qorum_settings

    - name: Check the host
      ansible.builtin.import_role:
        name: qorum
        tasks_from: doctor

    - name: Run a job
      ansible.builtin.import_role:
        name: qorum_trial
      when: qorum_node_hosts | length > 0
