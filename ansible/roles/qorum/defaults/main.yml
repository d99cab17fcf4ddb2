---
# docs/deploy.md describes each of these.
qorum_deb: ""
qorum_rpm: ""
qorum_deb_checksum: ""
qorum_rpm_checksum: ""

qorum_server_name: qorum
qorum_accept_no_failover: false
qorum_rejoin: false

qorum_scratch: {}
qorum_node: {}
qorum_server: {}
qorum_viewer: {}
qorum_log: {}

qorum_wait_seconds: 300
qorum_drain_seconds: 3600
qorum_backup_dir: /var/backups/qorum
qorum_backup_copy_dir: ""
