---
# Sets up one node of the inventory, and runs a job on it.
- name: Check the arguments
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Check that it is told which
      ansible.builtin.assert:
        that: qorum_host | default('') in groups.qorum_nodes | default([])
        fail_msg: Name a host of the group qorum_nodes, with -e qorum_host=HOST.
        quiet: true

- name: Add the node
  # --limit can skip the check above.
  hosts: "{{ [qorum_host | default('')] | intersect(groups.qorum_nodes | default([])) }}"
  become: true
  gather_facts: false
  tasks:
    - name: Check and install
      ansible.builtin.import_role:
        name: qorum

    - name: Join and start
      ansible.builtin.import_role:
        name: qorum
        tasks_from: attach

    - name: Set its resources
      ansible.builtin.import_role:
        name: qorum_settings

    - name: Check the host
      ansible.builtin.import_role:
        name: qorum
        tasks_from: doctor

    # Which jobs may enter a node's own queue is the site's business.
    - name: Run a job on it
      ansible.builtin.import_role:
        name: qorum_trial
      when: not (qorum_settings_node | default({})).get('queue')
      vars:
        qorum_trial_place: [-l, "select=1:ncpus=1:vnode={{ qorum_own_name }}"]
