---
- name: Check the groups
  run_once: true # noqa: run-once[task]
  ansible.builtin.assert:
    that: item.holds
    fail_msg: "{{ item.otherwise }}"
    quiet: true
  loop_control:
    label: "{{ item.rule }}"
  vars:
    qorum_names: "{{ qorum_all_hosts | unique | map('extract', hostvars) | map('qorum_name') }}"
  loop:
    - rule: There is a head
      holds: "{{ qorum_head_hosts | length > 0 }}"
      otherwise: The group qorum_heads is empty.
    - rule: Each host has one daemon
      holds: "{{ not qorum_all_hosts | qorum_repeated }}"
      otherwise: >-
        {{ qorum_all_hosts | qorum_repeated | join(', ') }}: a host runs one daemon, so it can be in only one of
        qorum_heads, qorum_witness, qorum_nodes and qorum_login. Only the witness may be a login host too.
    - rule: Each host has a name of its own
      holds: "{{ not qorum_names | qorum_repeated }}"
      otherwise: >-
        Several hosts would be called {{ qorum_names | qorum_repeated | join(', ') }}: give each a qorum_name.
    - rule: Two servers have a third
      holds: "{{ qorum_server_hosts | length != 2 or qorum_accept_no_failover | bool }}"
      otherwise: >-
        Two servers cannot tell a dead peer from a cut cable, so losing either one stops the cluster. List two heads,
        and a third host under qorum_witness: a small one will do, or the login host. To go on without failover, set
        qorum_accept_no_failover to true.
