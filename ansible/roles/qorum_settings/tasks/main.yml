---
- name: Set what qmgr sets
  run_once: true # noqa: run-once[task]
  delegate_to: "{{ qorum_head }}"
  vars:
    qorum_settings_hosts: >-
      {{ ansible_play_hosts | select('in', groups.qorum_nodes | default([])) | map('extract', hostvars) }}
    qorum_settings_nodes: >-
      {{ dict(qorum_settings_hosts | map('qorum_name')
              | zip(qorum_settings_hosts | map(attribute='qorum_settings_node', default={}))) }}
    qorum_settings_print: [qmgr, -c, "print server; print sched; print node @default"]
  block:
    - name: Read the settings, once every node has reported
      ansible.builtin.command:
        argv: "{{ qorum_settings_print }}"
      register: qorum_settings_before
      until: >-
        qorum_settings_nodes | map('regex_replace', '^', 'create node ') is subset(qorum_settings_before.stdout_lines)
      retries: 30
      delay: 1
      changed_when: false
      check_mode: false

    - name: Set what differs
      ansible.builtin.command:
        argv: [qmgr, -a, -c, "{{ item | join('; ') }}"]
        expand_argument_vars: false
      loop: >-
        {{ (qorum_settings_before.stdout | qorum_commands('resource', qorum_settings_resources)
            + qorum_settings_before.stdout | qorum_commands('queue', qorum_settings_queues)
            + qorum_settings_before.stdout | qorum_commands('server', {'': qorum_settings_server})
            + qorum_settings_before.stdout | qorum_commands('sched', {'': qorum_settings_sched})
            + qorum_settings_before.stdout | qorum_commands('node', qorum_settings_nodes)) | batch(50) }}
      register: qorum_settings_set
      # A value may differ only in its spelling, as 1:00:00 does from 01:00:00. The next task tells.
      changed_when: false

    - name: See whether that changed the settings
      ansible.builtin.command:
        argv: "{{ qorum_settings_print }}"
      when: qorum_settings_set is not skipped
      register: qorum_settings_after
      changed_when: qorum_settings_after.stdout != qorum_settings_before.stdout
