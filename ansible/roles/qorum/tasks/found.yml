---
# A server that was not reached may hold the cluster, and any certificate shows that there is or was one.
- name: Found the cluster, if no host has ever been in one
  when:
    - inventory_hostname == qorum_head_hosts[0]
    - qorum_server_hosts | map('extract', hostvars) | rejectattr('qorum_is_blank', 'defined') | length == 0
    - qorum_all_hosts | map('extract', hostvars) | map(attribute='qorum_is_blank', default=true) is all
  block:
    - name: Make the CA and the first head
      ansible.builtin.command:
        argv:
          - qorum
          - init
          - --server-name={{ qorum_server_name }}
          - --name={{ qorum_own_name }}
          - --address={{ hostvars[inventory_hostname] | qorum_address }}
      changed_when: true

    - name: Note that this head has joined
      ansible.builtin.set_fact:
        qorum_has_joined: true
