---
- name: Get a token from a head
  ansible.builtin.command:
    argv: [qorum, invite, --valid, "00:05:00", "{{ qorum_role }}", "{{ qorum_own_name }}"]
  delegate_to: "{{ qorum_head }}"
  # sshd drops connections beyond ten that are starting.
  throttle: 8
  register: qorum_token
  changed_when: false
  failed_when: false
  no_log: true

- name: Join with it
  ansible.builtin.command:
    argv: [qorum, join, "-"]
    stdin: "{{ qorum_token.stdout }}"
  when: qorum_token.rc == 0
  register: qorum_join
  changed_when: true
  failed_when: false
  no_log: true

# no_log hides errors too.
- name: Check that the host has joined
  ansible.builtin.assert:
    that: qorum_join.rc | default(1) == 0
    fail_msg: "{{ qorum_join.stderr | default(qorum_token.stderr) }}"
    quiet: true

- name: Have the daemon read its new certificate
  ansible.builtin.file:
    path: "{{ qorum_restart_mark }}"
    state: touch
    mode: "0600"
