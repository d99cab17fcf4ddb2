---
- name: Make the folder of the TOML file
  ansible.builtin.file:
    path: "{{ qorum_config_file | dirname }}"
    state: directory
    mode: "0755"
  when: not qorum_has_joined

- name: Keep a server on the port where the others look for it
  when: qorum_is_server and qorum_has_joined
  vars:
    qorum_port: "{{ (hostvars[inventory_hostname] | qorum_address).split(':') | last }}"
  block:
    - name: Read the heads in its file
      ansible.builtin.command:
        argv: [grep, -oP, 'name = "{{ qorum_own_name }}", address = ".*:\K\d+', "{{ qorum_config_file }}"]
      register: qorum_old_port
      changed_when: false
      failed_when: false
      check_mode: false

    - name: Check that it has not changed
      ansible.builtin.assert:
        that: qorum_old_port.stdout in ['', qorum_port]
        fail_msg: A server's port cannot change once it has joined. Put qorum_address back, or replace the server.
        quiet: true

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
