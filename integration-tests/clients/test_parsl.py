"""Parsl's PBSProProvider and TorqueProvider."""

import pytest

from local import Cluster


@pytest.fixture(params=["pbspro", "torque"])
def parsl(cluster, request):
    cluster.use("parsl")
    return cluster.python(f"parsl_executor.py {request.param}")


def test_apps_succeed_and_fail_in_a_block_that_is_cancelled_at_the_end(cluster, parsl):
    assert parsl("sum(future.result() for future in [square(number) for number in range(100)])") == 328350
    assert parsl("shell('exit 3').exception().exitcode") == 3
    (block,) = cluster.jobs()
    assert parsl("where()") == block
    assert parsl(f"states({block!r})") == ["RUNNING"]
    parsl("kernel.cleanup()")
    assert cluster.exit_status(block) == 271


def test_the_provider_follows_its_jobs(cluster, parsl):
    parsl("where()")
    cluster.ok("qstop workq", user="root")
    good, bad, long = jobs = [parsl(f"provider.submit({line!r}, 1)") for line in ("true", "true", "sleep 600")]
    poll = f"states(*{jobs})"
    assert parsl(poll) == ["PENDING"] * 3
    cluster.ok(f"qalter -S /bin/false {bad} && qhold {long}")
    assert parsl(poll) == ["PENDING", "PENDING", "HELD"]

    cluster.ok(f"qstart workq && qrls {long}", user="root")
    cluster.wait(long, "R")
    assert [cluster.exit_status(job) for job in (good, bad)] == [0, 1]
    assert parsl(poll) == ["COMPLETED", "COMPLETED", "RUNNING"]
    assert parsl(f"provider.cancel([{long!r}])") == [True]
    assert cluster.exit_status(long) == 271


@pytest.mark.parametrize("provider", ["pbspro", "torque"])
def test_a_server_with_a_long_name_and_a_comment(provider):
    with Cluster(name="pbs-head-of-the-institute") as cluster:
        cluster.qmgr("set server comment = 'The cluster is down for maintenance on Friday'")
        cluster.use("parsl")
        parsl = cluster.python(f"parsl_executor.py {provider}")
        assert parsl("states(where())") == ["RUNNING"]
