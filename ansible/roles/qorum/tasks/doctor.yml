---
- name: Run qorum doctor
  ansible.builtin.command: qorum doctor
  register: qorum_doctor
  changed_when: false
  check_mode: false

- name: Show its warnings
  ansible.builtin.debug:
    msg: "{{ qorum_doctor.stdout_lines | reject('match', 'ok') }}"
  when: qorum_doctor.stdout_lines | select('match', 'warning') | length > 0
