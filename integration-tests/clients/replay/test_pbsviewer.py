"""PBSviewer, which reads `qstat -fw` and `pbsnodes -aSj`."""

import re

from local import eventually

SIZES = ["Resource_List.mem", "resources_used.mem", "resources_used.vmem"]
NEEDED = {
    *[
        "Job_Name",
        "Job_Owner",
        "job_state",
        "queue",
        "server",
        "exec_host",
        "ctime",
        "qtime",
        "etime",
        "mtime",
        "stime",
        "Resource_List.ncpus",
    ],
    *(f"resources_used.{name}" for name in ("walltime", "cput", "cpupercent", "ncpus")),
    *SIZES,
}


def test_jobs(cluster):
    cluster.env["LONG"] = "word " * 50 + "\n\nmore"
    running = cluster.submit("qsub -V -l select=1:ncpus=2:mem=2GB", "sleep 600")
    held = cluster.submit("qsub -h -l mem=500M", "true")
    eventually("usage is shown", lambda: "resources_used" in cluster.job(running))

    *records, rest = cluster.ok("qstat -fw").split("\n\n")
    assert rest == ""
    jobs = {}
    for first, *lines in (record.split("\n") for record in records):
        jobs[first.removeprefix("Job Id: ")] = dict(re.fullmatch(r"    (\S+) = (.*)", line).groups() for line in lines)
    assert list(jobs) == [running, held]
    assert NEEDED <= set(jobs[running])
    for size in [*map(jobs[running].get, SIZES), jobs[held]["Resource_List.mem"]]:
        assert re.fullmatch(r"\d+[kmg]b", size)


def nodes(cluster):
    lines = cluster.ok("pbsnodes -aSj").splitlines()
    (rule,) = (line for line in lines if line.startswith("---"))
    *columns, last = (found.span() for found in re.finditer("-+", rule))
    rows = lines[lines.index(rule) + 1 :]
    assert all(row[end] == " " for row in rows for _, end in columns), "a value overflows its column"
    return [[row[start:end].strip() for start, end in columns] + [row[last[0] :].strip()] for row in rows]


def test_nodes(cluster):
    cluster.qmgr("set node node02 resources_available.mem = 768gb, resources_available.ncpus = 256")
    cluster.ok("pbsnodes -o node03", user="root")
    job = cluster.submit("qsub -l select=1:ncpus=3:mem=6gb:host=node01", "sleep 600")
    cluster.wait(job, "R")
    first, second, third = nodes(cluster)
    assert first[:9] == ["node01", "free", "1", "1", "0", "10gb/16gb", "1/4", "0/0", "0/0"]
    assert first[9].split(".")[0] == job.split(".")[0]
    assert second == ["node02", "free", "0", "0", "0", "768gb/768gb", "256/256", "0/0", "0/0", "--"]
    assert third[:2] == ["node03", "offline"]


def test_memory_is_in_gigabytes_however_little_is_free(cluster):
    for node, memory in (("node01", "16gb"), ("node02", "16000mb")):
        cluster.wait(cluster.submit(f"qsub -l select=1:mem={memory}:host={node}", "sleep 600"), "R")
    assert [row[5] for row in nodes(cluster)] == ["0gb/16gb", "0gb/16gb", "16gb/16gb"]
