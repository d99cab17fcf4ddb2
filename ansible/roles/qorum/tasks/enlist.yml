---
- name: Find a head to join through
  ansible.builtin.import_tasks: find_head.yml

- name: Configure the new server
  ansible.builtin.import_tasks: configure.yml

- name: Join the new server
  ansible.builtin.import_tasks: join.yml

- name: Start the new server
  ansible.builtin.import_tasks: start.yml

- name: Wait until the new server has the data, and votes
  ansible.builtin.command: qorum status --json
  delegate_to: "{{ qorum_head }}"
  register: qorum_progress
  until: >-
    qorum_progress.rc == 0 and qorum_own_name in
    (qorum_progress.stdout | from_json).members | selectattr('state', 'in', ['follower', 'leader']) | map(attribute='name')
  retries: "{{ qorum_wait_seconds }}"
  delay: 1
  changed_when: false
