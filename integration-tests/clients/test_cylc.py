"""Cylc's job runner `pbs`."""

import re

from local import HOME, PATIENCE_SECONDS, eventually


def test_a_workflow_sees_each_way_that_a_job_can_end(cluster):
    cluster.use("cylc")
    cluster.copy("global.cylc", "flow.cylc")
    cluster.env["CYLC_CONF_PATH"] = str(cluster.folder)
    cluster.ok("cylc install . --workflow-name flow --no-run-name")
    scheduler = cluster.start("cylc play --no-detach flow")

    def await_log(pattern):
        eventually(f"Cylc logs {pattern}", lambda: re.search(pattern, cluster.read("client.log")))

    def job_of(task):
        return cluster.ok(f"qselect -x -N {task}.1.flow").strip()

    cluster.await_file("client.log")
    for task in ("killed", "deleted"):
        await_log(rf"1/{task}/01.*=> running")
    await_log(r"1/unstarted/01.*=> submitted")
    cluster.ok("cylc poll flow//1/killed flow//1/unstarted")
    await_log(r"1/killed/01:running\] \(polled\)started")
    await_log(r"1/unstarted/01:submitted\] \(polled\)submitted")

    cluster.ok(f"cylc kill flow//1/killed && qdel {job_of('deleted')} {job_of('unstarted')}")
    cluster.ok("cylc poll flow//1/unstarted")
    await_log(r"1/deleted/01.*\(received\)failed/(SIG)?TERM")
    assert scheduler.wait(PATIENCE_SECONDS) == 0

    statuses = {job["Job_Name"].split(".")[0]: job.get("Exit_status") for job in cluster.drain()}
    assert statuses == {"good": 0, "after": 0, "bad": 3, "killed": 143, "deleted": 143, "unstarted": None}
    assert cluster.job(job_of("good"))["Resource_List"]["walltime"] == "00:10:00"
    assert f"ran in {job_of('good')}" in (HOME / "cylc-run/flow/log/job/1/good/01/job.out").read_text()
