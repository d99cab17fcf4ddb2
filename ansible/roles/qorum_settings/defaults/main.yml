---
# docs/deploy.md describes these. Each node may have a qorum_settings_node as well.
qorum_settings_resources: {}
qorum_settings_queues: {}
qorum_settings_server: {}
qorum_settings_sched: {}
