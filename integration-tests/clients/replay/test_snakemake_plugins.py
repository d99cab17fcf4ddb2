"""Snakemake's community plugin `pbs`, and the submissions of the profile `pbs-torque`."""

import re


def outcome(cluster, job):
    text = cluster.ok(f"qstat -f -x {job}")
    status = re.search(r"Exit_status = (-?\d+)", text)
    if re.search(r"job_state = (\w)", text)[1] not in "FX" or not status:
        return "active"
    return "success" if status[1] == "0" else "failed"


def submit(cluster, body, options="-l select=1:ncpus=2:mem=1000mb"):
    script = cluster.write("snakejob.align.1.sh", f"#!/bin/sh\n{body}\n")
    return cluster.submit(f"qsub {options} {script}")


def test_the_plugin_sees_jobs_succeed_fail_and_be_deleted(cluster):
    jobs = [submit(cluster, body) for body in ("true", "exit 1", "sleep 600")]
    cluster.wait(jobs[2], "R")
    assert outcome(cluster, jobs[2]) == "active"
    cluster.ok(f"qdel {jobs[2]}")
    cluster.drain()
    assert [outcome(cluster, job) for job in jobs] == ["success", "failed", "failed"]


def test_the_profile_chains_jobs(cluster):
    request = '-l "nodes=1:ppn=2,mem=1000mb,walltime=600"'
    first, second = (submit(cluster, f"{cluster.until('go')}; echo 1 >>{cluster.folder}/order", request) for _ in "12")
    last = submit(cluster, f"echo 2 >>{cluster.folder}/order", f'{request} -W "depend=afterok:{first}:{second}"')
    assert cluster.job(last)["job_state"] == "H"
    cluster.write("go", "")
    assert cluster.exit_status(last) == 0
    assert cluster.read("order").split() == ["1", "1", "2"]


def test_the_plugin_never_sees_the_end_of_a_job_that_was_deleted_before_it_ran(cluster):
    job = submit(cluster, "true", "-h")
    cluster.ok(f"qdel {job}")
    assert (cluster.job(job)["job_state"], outcome(cluster, job)) == ("F", "active")
