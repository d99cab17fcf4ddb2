---
# Removes a dead head or witness, and sets up the host that has its place in the inventory.
- name: Check the arguments
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Check that it is told which
      ansible.builtin.assert:
        that: qorum_dead | default('') != ''
        fail_msg: Give the dead server's name, as `qorum status` shows it, with -e qorum_dead=NAME.
        quiet: true

- name: Remove the dead server
  hosts: qorum_heads:qorum_witness
  become: true
  gather_facts: false
  tasks:
    - name: Check the inventory
      ansible.builtin.import_role:
        name: qorum
        tasks_from: inventory

    - name: Remove and revoke
      ansible.builtin.import_role:
        name: qorum
        tasks_from: remove_head

- name: Set up its successor
  ansible.builtin.import_playbook: site.yml
