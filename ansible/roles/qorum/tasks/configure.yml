---
- name: Make the folder of the TOML file
  ansible.builtin.file:
    path: "{{ qorum_config_file | dirname }}"
    state: directory
    mode: "0755"
  when: not qorum_has_joined

- name: Write the TOML file
  ansible.builtin.template:
    src: qorum.toml.j2
    dest: "{{ qorum_config_file }}"
    mode: "0644"
    validate: qorum check --config %s
  register: qorum_config

- name: Mark the daemon for a restart # noqa: no-handler
  ansible.builtin.file:
    path: "{{ qorum_restart_mark }}"
    state: touch
    mode: "0600"
  when: qorum_config is changed
