---
qorum_scratch:
  local: { root: /scratch }

qorum_node:
  reserved_mem: 4gb

qorum_settings_node:
  resources_available.infiniband: true
