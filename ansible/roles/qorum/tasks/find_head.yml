---
# Sets qorum_head, a head that serves, and qorum_status. It asks the heads whatever hosts the play is limited to.
- name: Find a head
  run_once: true # noqa: run-once[task]
  block:
    - name: Ask each head for the cluster's status
      ansible.builtin.command: qorum status --json
      delegate_to: "{{ item }}"
      loop: "{{ qorum_head_hosts }}"
      register: qorum_answers
      # 1 means that no server leads, as during an election.
      until: qorum_answers.rc | default(0) != 1
      retries: 10
      delay: 1
      ignore_unreachable: true
      failed_when: false
      changed_when: false
      check_mode: false

    - name: Choose among those that answer
      vars:
        qorum_serving: "{{ qorum_answers.results | selectattr('rc', 'defined') | selectattr('rc', 'eq', 0) }}"
      block:
        - name: Check that a head serves
          ansible.builtin.assert:
            that: qorum_serving | length > 0
            fail_msg: >-
              No head is serving. A new cluster is founded only if every server can be reached and no host has been
              in one. To bring an old one back, see "Mending a server" in docs/site.md.
              {{ qorum_answers.results | map(attribute='stderr', default='') | join(' ') }}
            quiet: true

        - name: Note the head and its answer
          ansible.builtin.set_fact:
            qorum_head: "{{ qorum_serving[0].item }}"
            qorum_status: "{{ qorum_serving[0].stdout | from_json }}"
