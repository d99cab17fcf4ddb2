---
- name: Run a job
  run_once: true # noqa: run-once[task]
  delegate_to: "{{ qorum_trial_host }}"
  when: not ansible_check_mode and qorum_trial_seconds | int > 0
  vars:
    qorum_trial_as_user: [runuser, --user, "{{ qorum_trial_user }}", --]
    qorum_trial_qsub: [qsub, -N, qorum-trial, -l, "walltime=00:01:00", -j, oe, -o, "{{ qorum_trial_file.stdout }}"]
  block:
    - name: Make a file for its output
      ansible.builtin.command:
        argv: "{{ qorum_trial_as_user + ['mktemp', '~' ~ qorum_trial_user ~ '/.qorum-trial.XXXXXXXX'] }}"
      register: qorum_trial_file
      changed_when: false

    - name: Submit it
      ansible.builtin.command:
        argv: "{{ qorum_trial_as_user + qorum_trial_qsub + qorum_trial_options + qorum_trial_place | default([]) }}"
        stdin: echo "$PBS_JOBID ran on $(uname -n)"
        chdir: /
      register: qorum_trial_job
      changed_when: false

    # As the user, since root may be unable to read a home on NFS.
    - name: Wait for its output
      ansible.builtin.command:
        argv: "{{ qorum_trial_as_user + ['grep', '-F', qorum_trial_job.stdout ~ ' ran on ', qorum_trial_file.stdout] }}"
      register: qorum_trial_output
      until: qorum_trial_output.rc == 0
      retries: "{{ qorum_trial_seconds }}"
      delay: 1
      changed_when: false

  rescue:
    - name: Ask what became of it
      ansible.builtin.command:
        argv: "{{ qorum_trial_as_user + ['qstat', '-xs', '-w', qorum_trial_job.stdout] }}"
      when: qorum_trial_job is defined and qorum_trial_job is succeeded
      register: qorum_trial_state
      changed_when: false
      failed_when: false

    - name: Delete it
      ansible.builtin.command:
        argv: "{{ qorum_trial_as_user + ['qdel', qorum_trial_job.stdout] }}"
      when: qorum_trial_state is not skipped
      changed_when: false
      failed_when: false

    - name: Report that it did not run
      ansible.builtin.fail:
        msg: "The trial job gave no output. {{ qorum_trial_state.stdout | default('It could not be submitted.') }}"

  always:
    - name: Remove the file
      ansible.builtin.command:
        argv: "{{ qorum_trial_as_user + ['rm', '-f', qorum_trial_file.stdout] }}"
      when: qorum_trial_file is succeeded
      changed_when: false
