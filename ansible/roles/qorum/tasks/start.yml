---
- name: Start the daemon, now and at boot
  ansible.builtin.systemd_service:
    name: "{{ qorum_unit }}"
    state: started
    enabled: true
  register: qorum_start

# The status is from before the task.
- name: Clear the mark of a daemon that has only now read its file
  ansible.builtin.file:
    path: "{{ qorum_restart_mark }}"
    state: absent
  when: qorum_start.status.MainPID == '0'
