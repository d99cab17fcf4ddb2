"""R's batchtools and clustermq."""

import pytest

BATCHTOOLS = """#!/bin/bash

#PBS -N job0a1b2c
#PBS -o {folder}/job0a1b2c.log
#PBS -l walltime=600,nodes=1:ppn=2,vmem=1024M
#PBS -j oe
{more}

{body}
"""

CLUSTERMQ_PBS = """#PBS -N cmq7000
#PBS -J 1-{workers}
#PBS -l nodes=1:ppn=1:mem=4096MB
# A comment does not end the directives.
#PBS -l walltime=12:00:00
#PBS -o /dev/null
#PBS -j oe

{body}
"""

CLUSTERMQ_TORQUE = """#PBS -N cmq7000
#PBS -l nodes={workers}:ppn=1,walltime=12:00:00
#PBS -o /dev/null
#PBS -q default
#PBS -j oe

{body}
"""


def batchtools(cluster, body, more=""):
    return f"qsub {cluster.write('job.job', BATCHTOOLS.format(folder=cluster.folder, body=body, more=more))}"


def queued_and_running(cluster):
    return [cluster.ok(f"qselect -u $USER -s {states}").split() for states in ("QW", "EHRT")]


def test_batchtools_lists_and_deletes_by_the_id_that_qsub_gave(cluster):
    assert queued_and_running(cluster) == [[], []]
    running = cluster.submit(batchtools(cluster, "sleep 600"))
    asked = cluster.wait(running, "R")["Resource_List"]
    assert (asked["walltime"], asked["ncpus"]) == ("00:10:00", 2)
    cluster.ok("qstop workq", user="root")
    queued = cluster.submit(batchtools(cluster, "true"))
    assert queued_and_running(cluster) == [[queued], [running]]
    for job in (queued, running):
        cluster.ok(f"qdel {job}")
    assert [cluster.exit_status(job) for job in (queued, running)] == [None, 271]
    assert queued_and_running(cluster) == [[], []]


def test_batchtools_arrays_run_but_are_not_in_its_lists(cluster):
    array = cluster.submit(batchtools(cluster, f"echo task $PBS_ARRAYID; {cluster.until('go')}", "#PBS -t 1-2"))
    cluster.wait(array, "B")
    # It looks for the subjobs' ids, which Torque would list.
    assert queued_and_running(cluster) == [[], []]
    cluster.write("go", "")
    assert cluster.exit_status(array) == 0
    assert [cluster.read(f"job0a1b2c.log-{index}") for index in (1, 2)] == ["task 1\n", "task 2\n"]


def test_batchtools_is_told_to_try_again_when_the_queue_is_full(cluster):
    cluster.qmgr("set queue workq max_queuable = 1")
    cluster.submit(batchtools(cluster, "sleep 600"))
    ran = cluster.run(batchtools(cluster, "true"))
    assert ran.returncode != 0
    assert "Maximum number of jobs already in queue" in ran.stderr


@pytest.mark.parametrize("workers", [1, 3])
def test_clustermq_with_its_pbs_template(cluster, workers):
    body = f"touch {cluster.folder}/worker$PBS_ARRAY_INDEX; sleep 600"
    array = cluster.submit("qsub", CLUSTERMQ_PBS.format(workers=workers, body=body))
    for index in range(1, workers + 1):
        cluster.await_file(f"worker{index}")
    asked = cluster.job(array)["Resource_List"]
    assert (asked["ncpus"], asked["walltime"]) == (1, "12:00:00")
    assert asked["mem"] in ("4096mb", "4gb")
    cluster.ok(f"qdel '{array}'")
    assert cluster.exit_status(array) == 2


def test_clustermq_with_its_torque_template(cluster):
    cluster.qmgr("create queue default queue_type = execution, enabled = true, started = true")
    job = cluster.submit("qsub", CLUSTERMQ_TORQUE.format(workers=2, body="sleep 600"))
    assert cluster.wait(job, "R")["Resource_List"]["nodect"] == 2
    cluster.ok(f"qdel {job}")
    assert cluster.exit_status(job) == 271
