"""HyperQueue's automatic allocation."""

import json
import re
import time


def submit(cluster, body, nodes=1, more=""):
    lines = [f"-l select={nodes}", "-N hq-1-1", f"-o {cluster.folder}/stdout", f"-e {cluster.folder}/stderr"]
    lines += ["-l walltime=00:10:00", *([more] if more else [])]
    path = cluster.write("hq-submit.sh", "#!/bin/bash\n" + "".join(f"#PBS {line}\n" for line in lines) + f"\n{body}\n")
    return cluster.submit(f"qsub {path}")


def poll(cluster, *jobs):
    found = json.loads(cluster.ok(f"qstat {' '.join(f'-f {job}' for job in jobs)} -F json -x"))["Jobs"]
    assert all(found[job]["job_state"] in "QREF" for job in jobs)
    return [found[job] for job in jobs]


def test_allocations_wait_succeed_fail_and_are_cancelled(cluster):
    cluster.ok("qstop workq", user="root")
    jobs = [submit(cluster, body, more="-q workq -A lab") for body in ("true", "exit 3", "sleep 600", "true")]
    assert [job["job_state"] for job in poll(cluster, *jobs)] == ["Q"] * 4
    cluster.ok(f"qdel {jobs[3]}")
    cluster.ok("qstart workq", user="root")
    cluster.wait(jobs[2], "R")
    assert poll(cluster, *jobs)[2]["job_state"] == "R"
    cluster.ok(f"qdel {jobs[2]}")
    cluster.drain()

    ended = poll(cluster, *jobs)
    assert [(job["job_state"], job.get("Exit_status")) for job in ended] == [
        ("F", 0),
        ("F", 3),
        ("F", 271),
        ("F", None),
    ]
    for stamp in [job["mtime"] for job in ended] + [job["stime"] for job in ended[:3]]:
        assert abs(time.mktime(time.strptime(stamp, "%a %b %d %H:%M:%S %Y")) - time.time()) < 600


def test_a_dry_run(cluster):
    job = submit(cluster, "true", more="-h")
    cluster.ok(f"qdel {job}")
    assert "stime" not in cluster.wait(job)


def test_workers_start_on_each_node_and_learn_their_time(cluster):
    cluster.install_commands()
    worker = f'echo "$PBS_ENVIRONMENT $PBS_JOBID"; qstat -f $PBS_JOBID -F json >{cluster.folder}/seen$PBS_NODENUM'
    job = submit(cluster, f"pbsdsh -- bash -l -c '{worker}'", nodes=3, more="-l place=scatter")
    assert cluster.exit_status(job) == 0
    assert (cluster.read("stdout"), cluster.read("stderr")) == (f"PBS_BATCH {job}\n" * 3, "")
    for node in range(3):
        seen = json.loads(cluster.read(f"seen{node}"))["Jobs"][job]
        assert seen["Resource_List"]["walltime"] == "00:10:00"
        assert re.fullmatch(r"\d\d:\d\d:\d\d", seen.get("resources_used", {}).get("walltime", "00:00:00"))
