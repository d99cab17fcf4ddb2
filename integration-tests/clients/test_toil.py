"""Toil's batch system `torque`."""

import pytest

from local import PATIENCE_SECONDS

TOIL = "python toil_workflow.py --batchSystem torque --retryCount 0 ./store"


@pytest.fixture(autouse=True)
def toil(cluster):
    cluster.use("toil")
    cluster.copy("toil_workflow.py")


def test_a_workflow_succeeds(cluster):
    printed = cluster.ok(f"{TOIL} 'echo $PBS_JOBID $NCPUS' 'echo $PBS_JOBID $NCPUS'")
    assert {job["Exit_status"] for job in cluster.drain()} == {0}
    wide = [f"{name} 2" for name, job in cluster.jobs().items() if job["Resource_List"]["ncpus"] == 2]
    assert len(wide) == 2
    assert sorted(printed.splitlines()) == wide


def test_a_failure_and_a_deleted_job_fail_the_workflow(cluster):
    toil = cluster.start(f"{TOIL} 'exit 3' 'echo $PBS_JOBID >{cluster.folder}/id; {cluster.until('go')}'")
    cluster.await_file("go.waits")
    cluster.ok("qdel $(cat id)")
    assert toil.wait(PATIENCE_SECONDS) == 1
    assert sorted(job["Exit_status"] for job in cluster.drain()) == [0, 1, 271]
    assert all(f"exit value {status}" in cluster.read("client.log") for status in (1, 271))


def test_toil_kill_deletes_the_jobs(cluster):
    toil = cluster.start(f"{TOIL} '{cluster.until('go')}'")
    cluster.await_file("go.waits")
    cluster.ok("toil kill ./store")
    assert toil.wait(PATIENCE_SECONDS) != 0
    assert [job["Exit_status"] for job in cluster.drain()] == [0, 271]
