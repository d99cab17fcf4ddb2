---
- name: Wait until every server votes, with no lag or trouble
  ansible.builtin.command: qorum status --json
  register: qorum_health
  until: qorum_health.rc == 0 and qorum_health.stdout | from_json | qorum_is_settled
  retries: "{{ qorum_wait_seconds }}"
  delay: 1
  changed_when: false
  check_mode: false
