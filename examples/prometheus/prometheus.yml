# Make the token as a manager, and let only Prometheus read the file:
#
#     (umask 077 && qorum token --name prometheus >qorum.token)

rule_files:
  - alerts.yml

scrape_configs:
  - job_name: qorum
    scrape_interval: 30s
    scheme: https
    authorization:
      credentials_file: qorum.token
    # Either head answers for the leader, so both give the same series. Take `max without (instance)`, not a sum.
    static_configs:
      - targets: ["head1.example.org:15443", "head2.example.org:15443"]
