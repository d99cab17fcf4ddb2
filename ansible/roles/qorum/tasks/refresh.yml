---
# It goes by what is running and not by what this run changed, so that a run that was cut off can be repeated.
- name: Find the daemon's process
  ansible.builtin.systemd_service:
    name: "{{ qorum_unit }}"
  register: qorum_daemon

- name: Look at a daemon that is running
  when: qorum_daemon.status.MainPID != '0'
  block:
    - name: Compare the running program with the installed one
      ansible.builtin.command:
        argv: [sha256sum, "/proc/{{ qorum_daemon.status.MainPID }}/exe", /usr/bin/qorum]
      register: qorum_sums
      changed_when: false
      check_mode: false

    - name: Look for the mark of a changed file
      ansible.builtin.stat:
        path: "{{ qorum_restart_mark }}"
      register: qorum_mark

    - name: Restart a daemon that is out of date
      ansible.builtin.include_tasks: restart.yml
      when: qorum_mark.stat.exists or qorum_sums.stdout_lines[0][:64] != qorum_sums.stdout_lines[1][:64]
