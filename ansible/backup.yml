---
# Writes a backup on a head that serves.
- name: Back up the cluster
  hosts: qorum_heads
  become: true
  gather_facts: false
  tasks:
    - name: Write the backup
      ansible.builtin.import_role:
        name: qorum
        tasks_from: backup
