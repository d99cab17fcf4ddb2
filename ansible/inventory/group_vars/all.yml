---
qorum_server_name: hpc
qorum_deb: "{{ playbook_dir }}/../target/packages/qorum_0.1.0-1_amd64.deb"
qorum_rpm: "{{ playbook_dir }}/../target/packages/qorum-0.1.0-1.x86_64.rpm"

qorum_settings_resources:
  infiniband: { type: boolean, flag: h }

# Quote times: YAML reads 24:00:00 as a number.
qorum_settings_queues:
  batch:
    queue_type: Route
    route_destinations: [short, long]
    enabled: true
    started: true
  short:
    queue_type: Execution
    from_route_only: true
    resources_max.walltime: "04:00:00"
    enabled: true
    started: true
  long:
    queue_type: Execution
    from_route_only: true
    resources_max.walltime: "336:00:00"
    max_run_res.ncpus: "[u:PBS_GENERIC=168]"
    enabled: true
    started: true
  workq:
    enabled: false

qorum_settings_server:
  default_queue: batch
  resources_default.walltime: "01:00:00"
