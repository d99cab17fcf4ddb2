---
- name: Find a head
  ansible.builtin.import_tasks: find_head.yml

- name: Name the backup
  run_once: true # noqa: run-once[task]
  ansible.builtin.set_fact:
    qorum_backup_name: "{{ qorum_status.server }}-{{ now(utc=true, fmt='%Y%m%dT%H%M%SZ') }}"

- name: Back up
  run_once: true # noqa: run-once[task]
  delegate_to: "{{ qorum_head }}"
  vars:
    qorum_backup_file: "{{ qorum_backup_dir }}/{{ qorum_backup_name }}.backup"
    qorum_backup_copy: "{{ qorum_backup_copy_dir }}/{{ qorum_backup_name }}/qorum.backup"
  block:
    - name: Make the folder if it is missing
      ansible.builtin.command:
        argv: [install, --directory, --mode=700, "{{ qorum_backup_dir }}"]
        creates: "{{ qorum_backup_dir }}"

    # It makes the file with mode 600. While the witness leads, a backup lacks the CA's key.
    - name: Write the backup
      ansible.builtin.command:
        argv: [qorum, backup, "{{ qorum_backup_file }}"]
      register: qorum_backup
      until: qorum_backup.rc != 0 or 'lacks the CA' not in qorum_backup.stdout
      retries: 4
      delay: 5
      changed_when: true

    - name: Copy it to this machine
      when: qorum_backup_copy_dir != ''
      block:
        # fetch cannot set a mode, so the folder guards the file until it has one.
        - name: Make a private folder for the copy
          ansible.builtin.file:
            path: "{{ qorum_backup_copy | dirname }}"
            state: directory
            mode: "0700"
          delegate_to: localhost
          become: false

        - name: Fetch the backup
          ansible.builtin.fetch:
            src: "{{ qorum_backup_file }}"
            dest: "{{ qorum_backup_copy }}"
            flat: true

        - name: Make the copy private
          ansible.builtin.file:
            path: "{{ qorum_backup_copy }}"
            mode: "0600"
          delegate_to: localhost
          become: false

    - name: Say where it is
      ansible.builtin.debug:
        msg: "{{ qorum_head }}:{{ qorum_backup_file }} holds the CA's key. Guard it as you do a head."
