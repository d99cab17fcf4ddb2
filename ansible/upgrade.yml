---
# Moves each host in turn to the package that the variables name. Jobs run on.
- name: Plan the upgrade
  hosts: qorum_heads:qorum_witness:qorum_nodes:qorum_login
  become: true
  gather_facts: false
  tasks:
    # One that is down is left out here, where it does not stop the others.
    - name: Reach the host
      ansible.builtin.ping:

    - name: Find the leader
      ansible.builtin.import_role:
        name: qorum
        tasks_from: find_head

    - name: Set the leader apart
      ansible.builtin.group_by:
        key: "{{ 'qorum_leading' if qorum_own_name == qorum_status.leader else 'qorum_following' }}"
      when: qorum_is_server
      changed_when: false

- name: Upgrade the servers, the leader last
  hosts: qorum_following:qorum_leading
  become: true
  gather_facts: false
  serial: 1
  tasks:
    - name: Install the package
      ansible.builtin.import_role:
        name: qorum
        tasks_from: install

    - name: Start a server that is stopped
      ansible.builtin.import_role:
        name: qorum
        tasks_from: start

    - name: Restart it if need be
      ansible.builtin.import_role:
        name: qorum
        tasks_from: refresh

    - name: Wait for the cluster
      ansible.builtin.import_role:
        name: qorum
        tasks_from: settle

- name: Upgrade nodes and login hosts
  hosts: qorum_nodes:qorum_login:!qorum_witness
  become: true
  gather_facts: false
  serial: "{{ qorum_batch | default(1) }}"
  max_fail_percentage: 0
  tasks:
    - name: Install the package
      ansible.builtin.import_role:
        name: qorum
        tasks_from: install

    - name: Restart the daemon if need be
      ansible.builtin.import_role:
        name: qorum
        tasks_from: refresh
