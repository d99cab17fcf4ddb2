---
qorum_config_file: /etc/qorum/qorum.toml
qorum_data_dir: /var/lib/qorum
# It outlasts a run that is cut off, as a handler would not, and goes with a reboot.
qorum_restart_mark: /run/qorum-needs-restart

qorum_head_hosts: "{{ groups.qorum_heads | default([]) }}"
qorum_witness_hosts: "{{ groups.qorum_witness | default([]) }}"
qorum_node_hosts: "{{ groups.qorum_nodes | default([]) }}"
qorum_login_hosts: "{{ groups.qorum_login | default([]) | reject('in', qorum_witness_hosts) }}"
qorum_server_hosts: "{{ qorum_head_hosts + qorum_witness_hosts }}"
qorum_all_hosts: "{{ qorum_server_hosts + qorum_node_hosts + qorum_login_hosts }}"

qorum_role: >-
  {{ 'head' if 'qorum_heads' in group_names else 'witness' if 'qorum_witness' in group_names
     else 'node' if 'qorum_nodes' in group_names else 'login' }}
qorum_is_server: "{{ qorum_role in ['head', 'witness'] }}"
qorum_unit: "qorum-{{ 'server' if qorum_is_server else 'mom' if qorum_role == 'node' else 'login' }}.service"
qorum_own_name: "{{ hostvars[inventory_hostname] | qorum_name }}"
