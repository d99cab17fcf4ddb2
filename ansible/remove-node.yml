---
# Waits for the jobs of one node, and takes it out of the cluster.
- name: Check the arguments
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Check that it is told which
      ansible.builtin.assert:
        that: qorum_host | default('') in groups.qorum_nodes | default([])
        fail_msg: Name a host of the group qorum_nodes, with -e qorum_host=HOST.
        quiet: true

- name: Remove the node
  # --limit can skip the check above.
  hosts: "{{ [qorum_host | default('')] | intersect(groups.qorum_nodes | default([])) }}"
  become: true
  gather_facts: false
  tasks:
    - name: Drain and remove
      ansible.builtin.import_role:
        name: qorum
        tasks_from: remove_node
