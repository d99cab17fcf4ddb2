# promtool test rules alerts.test.yml
rule_files:
  - alerts.yml

tests:
  - name: a short failover is quiet, and a lasting outage is one alert
    interval: 1m
    input_series:
      - { series: 'up{job="qorum", instance="a"}', values: 1 0 1 1 0x20 }
      - { series: 'up{job="qorum", instance="b"}', values: 1 0 1 1 0x20 }
    alert_rule_test:
      - { alertname: QorumUnreachable, eval_time: 1m }
      - { alertname: QorumViewerDown, eval_time: 20m }
      - alertname: QorumUnreachable
        eval_time: 6m
        exp_alerts:
          - exp_labels: { job: qorum, severity: critical }
            exp_annotations:
              summary: No head gives metrics. Run `qorum status`, and `qorum token list` to see if the token has expired.

  - name: one head is lost
    interval: 1m
    input_series:
      - { series: 'up{job="qorum", instance="a"}', values: 0x20 }
      - { series: 'up{job="qorum", instance="b"}', values: 1x20 }
      - { series: 'qorum_member_up{instance="b", member="head1"}', values: 0x20 }
      - { series: 'qorum_member_up{instance="b", member="head2"}', values: 1x20 }
      - { series: 'qorum_member_lag_entries{instance="b", member="head1"}', values: 20000x20 }
    alert_rule_test:
      - { alertname: QorumUnreachable, eval_time: 20m }
      - { alertname: QorumMemberLags, eval_time: 20m }
      - alertname: QorumViewerDown
        eval_time: 10m
        exp_alerts:
          - exp_labels: { job: qorum, instance: a, severity: warning }
            exp_annotations:
              summary: The viewer on a gives no metrics, though another head does.
      - alertname: QorumMemberDown
        eval_time: 5m
        exp_alerts:
          - exp_labels: { member: head1, severity: critical }
            exp_annotations:
              summary: The leader does not hear from head1, so the cluster may be unable to fail over.

  - name: what both heads tell is one alert
    interval: 1m
    input_series:
      - { series: 'qorum_nodes{instance="a", state="down"}', values: 2x30 }
      - { series: 'qorum_nodes{instance="b", state="down"}', values: 2x30 }
      - { series: 'qorum_nodes{instance="b", state="offline"}', values: 5x30 }
      - { series: 'qorum_scheduling{instance="a"}', values: 0x30 }
      - { series: 'qorum_scheduling{instance="b"}', values: 0x30 }
      - { series: 'qorum_longest_wait_seconds{instance="a", queue="long"}', values: 300000x30 }
      - { series: 'qorum_longest_wait_seconds{instance="b", queue="long"}', values: 300000x30 }
      - { series: 'qorum_longest_wait_seconds{instance="b", queue="short"}', values: 600x30 }
      - { series: 'qorum_member_up{instance="a", member="head2"}', values: 1x30 }
      - { series: 'qorum_member_lag_entries{instance="a", member="head2"}', values: 20000x30 }
    alert_rule_test:
      - alertname: QorumNodesDown
        eval_time: 10m
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations:
              summary: "Nodes that are down: 2. `pbsnodes -l` names them."
      - alertname: QorumSchedulingOff
        eval_time: 30m
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations:
              summary: No job starts until a manager runs `qmgr -c 'set server scheduling = true'`.
      - alertname: QorumLongWait
        eval_time: 15m
        exp_alerts:
          - exp_labels: { queue: long, severity: warning }
            exp_annotations:
              summary: A job in long has waited for over three days. `checkjob` says why.
      - alertname: QorumMemberLags
        eval_time: 15m
        exp_alerts:
          - exp_labels: { member: head2, severity: warning }
            exp_annotations:
              summary: head2 is 20000 entries behind the leader. Check its disk and its network.

  - name: idle CPUs matter only while jobs wait
    interval: 1m
    input_series:
      - { series: 'qorum_cpus{job="qorum", kind="allocated"}', values: 100x800 }
      - { series: 'qorum_cpus{job="qorum", kind="used"}', values: 25x800 }
      - { series: 'qorum_jobs{job="qorum", queue="long", state="queued"}', values: 0x400 3x400 }
    alert_rule_test:
      - { alertname: QorumCpusWasted, eval_time: 400m }
      - alertname: QorumCpusWasted
        eval_time: 800m
        exp_alerts:
          - exp_labels: { job: qorum, severity: info }
            exp_annotations:
              summary: Jobs use 25% of their CPUs while others wait. See the Users page.
