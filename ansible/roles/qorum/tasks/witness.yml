---
- name: List the witness's accounts
  ansible.builtin.getent:
    database: passwd

- name: Warn that users can log in to the witness
  ansible.builtin.debug:
    msg: >-
      WARNING: ordinary users can log in to the witness, {{ inventory_hostname }}. It holds every job's script and
      environment, and votes, so a user who became root there could read them all and act on the cluster. A small host
      that only administrators can enter is safer.
  when: "'qorum_login' in group_names or qorum_user_ids | select('ge', 1000) | select('lt', 60000) | length > 0"
  vars:
    qorum_user_ids: >-
      {{ ansible_facts.getent_passwd.values() | rejectattr('5', 'search', '/(nologin|false)$')
         | map(attribute='1') | map('int') }}
