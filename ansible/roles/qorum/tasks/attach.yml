---
- name: Find a head to join through
  ansible.builtin.import_tasks: find_head.yml

- name: Configure the host
  ansible.builtin.import_tasks: configure.yml

- name: Join the host
  ansible.builtin.include_tasks: join.yml
  when: not qorum_has_joined or qorum_rejoin | bool

- name: Start its daemon
  ansible.builtin.import_tasks: start.yml

- name: Restart its daemon if need be
  ansible.builtin.import_tasks: refresh.yml
