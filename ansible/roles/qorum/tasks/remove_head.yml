---
- name: Find a head that is left
  ansible.builtin.import_tasks: find_head.yml

- name: Take the dead server out of the cluster
  run_once: true # noqa: run-once[task]
  delegate_to: "{{ qorum_head }}"
  vars:
    qorum_states: "{{ qorum_status.members | selectattr('name', 'eq', qorum_dead) | map(attribute='state') }}"
  block:
    - name: Check that it is dead
      ansible.builtin.assert:
        that: qorum_states == ['down'] or (qorum_states == [] and qorum_dead in qorum_status.revoked)
        fail_msg: >-
          {{ qorum_dead }} is not a dead server. The servers are:
          {{ qorum_status.members | map(attribute='name') | zip(qorum_status.members | map(attribute='state'))
             | map('join', ', ') | join('; ') }}.
        quiet: true

    - name: Remove it, and revoke its certificate
      ansible.builtin.command:
        argv: [qorum, "{{ item }}", "{{ qorum_dead }}"]
      loop: [remove, revoke]
      when: qorum_states != []
      changed_when: true
