---
# docs/deploy.md describes these.
qorum_trial_user: root
qorum_trial_host: "{{ qorum_head }}"
qorum_trial_options: []
qorum_trial_seconds: 300
