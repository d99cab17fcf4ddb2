---
- name: Wait until the other servers can do without this one
  ansible.builtin.include_tasks: settle.yml
  when: qorum_is_server

- name: Hand the lead to another head
  ansible.builtin.command:
    argv: [qorum, handover, "{{ qorum_heirs[0].name }}"]
  vars:
    qorum_now: "{{ qorum_health.stdout | from_json }}"
    qorum_heirs: "{{ qorum_now.members | selectattr('role', 'eq', 'head') | selectattr('state', 'eq', 'follower') }}"
  when: qorum_role == 'head' and qorum_now.leader == qorum_own_name and qorum_heirs | length > 0
  changed_when: true

- name: Restart the daemon
  ansible.builtin.systemd_service:
    name: "{{ qorum_unit }}"
    state: restarted
    daemon_reload: true

- name: Clear the mark
  ansible.builtin.file:
    path: "{{ qorum_restart_mark }}"
    state: absent

- name: Wait until this server is back
  ansible.builtin.include_tasks: settle.yml
  when: qorum_is_server

- name: Wait until this host reaches the cluster
  ansible.builtin.command: qorum status
  when: not qorum_is_server
  changed_when: false
