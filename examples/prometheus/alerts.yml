# Both heads give the same series, so rules drop `instance` and fire once.
groups:
  - name: qorum
    rules:
      - alert: QorumUnreachable
        expr: max without (instance) (up{job="qorum"}) == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: No head gives metrics. Run `qorum status`, and `qorum token list` to see if the token has expired.

      - alert: QorumViewerDown
        expr: up{job="qorum"} == 0 and on (job) max by (job) (up{job="qorum"}) == 1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: The viewer on {{ $labels.instance }} gives no metrics, though another head does.

      - alert: QorumMemberDown
        expr: max without (instance) (qorum_member_up) == 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: The leader does not hear from {{ $labels.member }}, so the cluster may be unable to fail over.

      - alert: QorumMemberLags
        expr: max without (instance) (qorum_member_lag_entries * qorum_member_up) > 10000
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.member }} is {{ $value }} entries behind the leader. Check its disk and its network."

      - alert: QorumSchedulingOff
        expr: max without (instance) (qorum_scheduling) == 0
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: No job starts until a manager runs `qmgr -c 'set server scheduling = true'`.

      - alert: QorumNodesDown
        expr: max without (instance, state) (qorum_nodes{state="down"}) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "Nodes that are down: {{ $value }}. `pbsnodes -l` names them."

      - alert: QorumLongWait
        expr: max without (instance) (qorum_longest_wait_seconds) > 3 * 86400
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: A job in {{ $labels.queue }} has waited for over three days. `checkjob` says why.

      - alert: QorumCpusWasted
        expr: |
          max without (instance, kind) (qorum_cpus{kind="used"})
            / max without (instance, kind) (qorum_cpus{kind="allocated"} > 0) < 0.5
          and on (job) sum by (job) (qorum_jobs{state="queued"}) > 0
        for: 6h
        labels: { severity: info }
        annotations:
          summary: Jobs use {{ $value | humanizePercentage }} of their CPUs while others wait. See the Users page.
