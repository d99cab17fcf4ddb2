---
- name: List the witness's accounts
  ansible.builtin.getent:
    database: passwd

# Directories seldom list their users.
- name: See whether it has accounts from a directory
  ansible.builtin.command: grep -E '^passwd:.*\b(sss|ldap|nis|winbind)\b' /etc/nsswitch.conf
  register: qorum_directory
  changed_when: false
  failed_when: false
  check_mode: false

- name: Warn that users can log in to the witness
  ansible.builtin.debug:
    msg: >-
      WARNING: ordinary users can log in to the witness, {{ inventory_hostname }}. It holds every job's script and
      environment, and votes, so a user who became root there could read them all and act on the cluster. A small host
      that only administrators can enter is safer.
  when: >-
    'qorum_login' in group_names or qorum_directory.rc == 0
    or qorum_user_ids | select('ge', 1000) | reject('eq', 65534) | length > 0
  vars:
    qorum_user_ids: >-
      {{ ansible_facts.getent_passwd.values() | rejectattr('5', 'search', '/(nologin|false)$')
         | map(attribute='1') | map('int') }}
