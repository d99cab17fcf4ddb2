"""Nextflow's executors `pbspro` and `pbs`."""

import pytest

PRO = ["-l select=1:ncpus=2:mem=2048mb", "-l walltime=01:00:00", "-P genomes"]
TORQUE = ["-l nodes=1:ppn=2", "-l walltime=01:00:00", "-l mem=2gb"]


def submit(cluster, body, request, first=(), log=None):
    lines = [*first, "-N nf-align_1", f"-o {log or cluster.folder / '.command.log'}", "-j oe", "-q workq", *request]
    cluster.write(".command.run", "#!/bin/bash\n" + "".join(f"#PBS {line}\n" for line in lines) + body + "\n")
    return cluster.submit("qsub -N nf-align_1 .command.run")


def poll(cluster, command):
    lines = cluster.ok(f"{command} | {{ grep -E '(Job Id:|job_state =)' || true; }}").splitlines()
    return {
        job.removeprefix("Job Id:").strip(): state.split("=")[1].strip()
        for job, state in zip(lines[::2], lines[1::2], strict=True)
    }


def servers(cluster):
    return [line.split()[1] for line in cluster.ok("qstat -B -f").splitlines() if line.startswith("Server:")]


def servers_before_july_2026(cluster):
    return [line.split()[0] for line in cluster.ok("qstat -B").splitlines() if not line.startswith(("Server", "---"))]


@pytest.mark.parametrize(
    ("resources", "polls"),
    [(PRO, ["qstat -f workq"]), (TORQUE, ["qstat -f -1", "qstat -f -1 workq"])],
    ids=["pbspro", "pbs"],
)
def test_tasks_succeed_fail_and_are_cancelled(cluster, resources, polls):
    assert [poll(cluster, command) for command in polls] == [{}] * len(polls)
    good = submit(cluster, f"{cluster.until('go')}; echo out; echo err >&2", resources)
    bad = submit(cluster, f"{cluster.until('go')}; exit 3", resources, log="/dev/null")
    long = submit(cluster, "sleep 600", resources, log="/dev/null")
    held = submit(cluster, "true", resources, first=["-h"])
    for job in (good, bad, long):
        asked = cluster.wait(job, "R")["Resource_List"]
        assert (asked["ncpus"], asked["walltime"]) == (2, "01:00:00")
        assert asked["mem"] in ("2048mb", "2gb", "2097152kb")
    for command in polls:
        assert poll(cluster, command) == {good: "R", bad: "R", long: "R", held: "H"}

    cluster.write("go", "")
    cluster.ok(f"qdel {long} {held}")
    assert [cluster.exit_status(job) for job in (good, bad, long, held)] == [0, 3, 271, None]
    assert cluster.read(".command.log") == "out\nerr\n"
    assert poll(cluster, polls[0]) == {}


@pytest.mark.parametrize("find", [servers, servers_before_july_2026])
def test_a_listed_server_is_accepted_back(cluster, find):
    job = submit(cluster, "true", PRO, first=["-h"])
    (server,) = find(cluster)
    assert poll(cluster, f"qstat -f @{server}") == {job: "H"}


def test_the_users_options_win_by_coming_first(cluster):
    job = submit(cluster, "true", PRO, first=["-h -l select=1:ncpus=3:mem=1gb -l walltime=00:07:00"])
    asked = cluster.job(job)["Resource_List"]
    assert (asked["ncpus"], asked["mem"], asked["walltime"]) == (3, "1gb", "00:07:00")


@pytest.mark.parametrize(
    ("resources", "option", "index"), [(PRO, "-J", "PBS_ARRAY_INDEX"), (TORQUE, "-t", "PBS_ARRAYID")]
)
def test_arrays(cluster, resources, option, index):
    body = f'cd {cluster.folder}; echo "$PBS_JOBID" >id${index}; [ ${index} != 2 ] || sleep 600'
    array = submit(cluster, body, resources, first=[f"{option} 0-2"], log="/dev/null")
    subjobs = [array.replace("[]", f"[{number}]") for number in range(3)]
    assert [cluster.exit_status(job) for job in subjobs[:2]] == [0, 0]
    assert [cluster.read(f"id{number}").strip() for number in range(2)] == subjobs[:2]
    cluster.wait(subjobs[2], "R")
    cluster.ok(f"qdel '{subjobs[2]}'")
    cluster.wait(array)
    assert cluster.exit_status(subjobs[2]) == 271
