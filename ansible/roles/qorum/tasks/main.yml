---
- name: Check the inventory
  ansible.builtin.import_tasks: inventory.yml

- name: Look for the program, a certificate and a server's data
  ansible.builtin.stat:
    path: "{{ item }}"
    get_checksum: false
    get_mime: false
    get_attributes: false
  loop: [/usr/bin/qorum, "{{ qorum_data_dir }}/tls/host.pem", "{{ qorum_data_dir }}/server"]
  register: qorum_search

- name: Note what this host has
  ansible.builtin.set_fact:
    qorum_is_installed: "{{ 'qorum' in qorum_found }}"
    qorum_is_blank: "{{ 'host.pem' not in qorum_found and 'server' not in qorum_found }}"
    qorum_has_joined: "{{ 'host.pem' in qorum_found and ('server' in qorum_found or not qorum_is_server) }}"
  vars:
    qorum_found: "{{ qorum_search.results | selectattr('stat.exists') | map(attribute='item') | map('basename') }}"

# A new release comes only through upgrade.yml, which takes the hosts in a safe order.
- name: Install the package where there is none
  ansible.builtin.include_tasks: install.yml
  when: not qorum_is_installed

- name: Check who can log in to the witness
  ansible.builtin.include_tasks: witness.yml
  when: qorum_role == 'witness'
