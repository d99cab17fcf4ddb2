"""dask-jobqueue's PBSCluster."""

import pytest

from local import eventually


@pytest.fixture
def dask(cluster):
    cluster.use("dask")
    return cluster.python("dask_cluster.py")


def test_it_scales_up_computes_and_scales_down(cluster, dask):
    dask("cluster.scale(jobs=2), client.wait_for_workers(2)")
    jobs = cluster.jobs()
    assert dask("worker_jobs()") == list(jobs)
    assert [(job["Job_Name"], job["job_state"]) for job in jobs.values()] == [("dask-worker", "R")] * 2
    assert dask("client.submit(sum, client.map(pow, range(100), [2] * 100)).result()") == 328350
    assert dask("client.submit(divmod, 1, 0).exception()").startswith("ZeroDivisionError")

    dask("cluster.scale(jobs=1)")
    eventually("one job is left", lambda: len(cluster.ok("qselect").split()) == 1)
    assert dask("worker_jobs()") == cluster.ok("qselect").split()
    dask("client.close(), cluster.close()")
    assert len(cluster.drain()) == 2
    for job in jobs:
        assert "Start worker at" in cluster.read(f"logs/{job}.ER")


def test_work_goes_on_when_a_workers_job_is_deleted(cluster, dask):
    dask("cluster.scale(jobs=2), client.wait_for_workers(2)")
    lost, kept = dask("worker_jobs()")
    cluster.ok(f"qdel {lost}")
    cluster.wait(lost)
    eventually("dask has lost the worker", lambda: dask("len(client.nthreads())") == 1)
    assert dask("client.submit(os.getenv, 'PBS_JOBID').result()") == kept


def test_scaling_down_deletes_jobs_that_still_wait(cluster, dask):
    cluster.ok("qstop workq", user="root")
    dask("cluster.scale(jobs=2)")
    eventually("both are queued", lambda: len(cluster.ok("qselect -s Q").split()) == 2)
    dask("cluster.scale(jobs=0)")
    assert ["stime" in job for job in cluster.drain()] == [False, False]
