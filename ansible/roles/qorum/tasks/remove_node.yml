---
- name: Find a head
  ansible.builtin.import_tasks: find_head.yml

- name: List the nodes
  ansible.builtin.command: qmgr -c 'print node @default'
  delegate_to: "{{ qorum_head }}"
  register: qorum_listing
  changed_when: false

- name: Take the node out of the cluster
  delegate_to: "{{ qorum_head }}"
  when: ('create node ' ~ qorum_own_name) in qorum_listing.stdout_lines
  block:
    - name: Keep new jobs off it
      ansible.builtin.command:
        argv: [pbsnodes, -o, -C, being removed, "{{ qorum_own_name }}"]
      changed_when: true

    - name: Wait until it has no jobs or reservations
      ansible.builtin.command:
        argv: [pbsnodes, "{{ qorum_own_name }}"]
      register: qorum_drain
      until: qorum_drain.rc == 0 and qorum_drain.stdout is not search('(?m)^ +(jobs|resv|suspended_jobs) = (?!0$)')
      retries: "{{ (qorum_drain_seconds | int / 5) | round(0, 'ceil') | int }}"
      delay: 5
      changed_when: false

    # First, since a MOM that can still connect would make its node again.
    - name: Revoke its certificate
      ansible.builtin.command:
        argv: [qorum, revoke, "{{ qorum_own_name }}"]
      changed_when: true

    - name: Delete the node
      ansible.builtin.command:
        argv: [qmgr, -c, "delete node {{ qorum_own_name }}"]
      register: qorum_deletion
      until: qorum_deletion.rc == 0
      retries: 15
      delay: 1
      changed_when: true

- name: Tidy the host, unless it is dead
  ignore_unreachable: true
  block:
    - name: Stop its daemon
      ansible.builtin.systemd_service:
        name: "{{ qorum_unit }}"
        state: stopped
        enabled: false

    - name: Remove its certificate, so that it can be added again
      ansible.builtin.file:
        path: "{{ qorum_data_dir }}/tls"
        state: absent
