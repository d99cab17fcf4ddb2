"""Open OnDemand's adapter `pbspro`."""

import json
import re
import shlex
import time

import pytest

from local import eventually


@pytest.fixture(autouse=True)
def variables(cluster):
    cluster.env |= {"PBS_DEFAULT": "hpc", "PBS_EXEC": "/opt/pbs"}


def info(cluster, job=""):
    ran = cluster.run(f"qstat -f -t {shlex.quote(job) if job else ''}")
    if ran.returncode:
        assert re.search("Unknown Job Id|Job has finished", ran.stderr)
        return {}
    jobs = {}
    for line in filter(None, ran.stdout.replace("\n\t", "").split("\n")):
        if line.startswith("Job Id: "):
            record = jobs[line.removeprefix("Job Id: ")] = {}
        else:
            name, value = re.fullmatch(r"    ([\w.]+) = (.*)", line).groups()
            record[name] = value
    return jobs


def test_every_option_of_a_submission(cluster):
    first, second = (cluster.submit("qsub -h", "true") for _ in range(2))
    later = time.localtime(time.time() + 86400)
    depend = f"after:{first}:{second},afterok:{first},afternotok:{second},afterany:{first}"
    job = cluster.submit(
        "qsub -h -r n -M a@example.org,b@example.org -m be -N sys-dashboard -S /bin/bash"
        f" -o {cluster.folder}/out -e {cluster.folder}/err -q workq -p 10 -a {time.strftime('%Y%m%d%H%M.%S', later)}"
        f" -A lab -l walltime=01:00:00 -l ncpus=2 -W depend={depend} -v A=1,B=two -V",
        "#!/bin/bash\ntrue\n",
    )
    record = info(cluster, job)[job]
    expected = {
        "job_state": "H",
        "Rerunable": "False",
        "Mail_Users": "a@example.org,b@example.org",
        "Mail_Points": "be",
        "Job_Name": "sys-dashboard",
        "Shell_Path_List": "/bin/bash",
        "queue": "workq",
        "Priority": "10",
        "Execution_Time": time.asctime(later),
        "Account_Name": "lab",
        "Resource_List.walltime": "01:00:00",
        "Resource_List.ncpus": "2",
    }
    assert expected.items() <= record.items()
    assert {"A=1", "B=two", "LANG=C.UTF-8"} <= set(record["Variable_List"].split(","))
    assert {kind.split(":")[0] for kind in record["depend"].split(",")} == {
        part.split(":")[0] for part in depend.split(",")
    }


def test_a_job_is_held_released_watched_and_deleted(cluster):
    cluster.env["BREAKS"] = "one\nJob Id: 99.hpc\n    job_state = F"
    job = cluster.submit("qsub -h -V -j oe -l select=2:ncpus=2+1:ncpus=1 -l place=scatter", "sleep 600")
    cluster.ok(f"qhold {job}")
    assert info(cluster)[job]["job_state"] == "H"
    cluster.ok(f"qrls {job}")
    eventually("usage is shown", lambda: "resources_used.cput" in info(cluster, job)[job])

    ((listed, record),) = info(cluster).items()
    assert (listed, record["job_state"]) == (job, "R")
    assert re.fullmatch(r"alice@\S+", record["Job_Owner"])
    chunks = [re.fullmatch(r"([^/]+)/\d+(?:\*(\d+))?", chunk).groups("1") for chunk in record["exec_host"].split("+")]
    assert [cpus for _, cpus in chunks] == ["2", "2", "1"]
    assert {node for node, _ in chunks} == {"node01", "node02", "node03"}
    assert (record["Resource_List.nodect"], record["Resource_List.ncpus"]) == ("3", "5")
    for name in ("ctime", "stime"):
        assert abs(time.mktime(time.strptime(record[name])) - time.time()) < 600
    for name in ("Resource_List.walltime", "resources_used.walltime", "resources_used.cput"):
        assert re.fullmatch(r"\d+:\d\d:\d\d", record[name])

    cluster.ok(f"qdel {job}")
    assert cluster.exit_status(job) == 271
    assert info(cluster, job) == info(cluster) == {}


@pytest.mark.parametrize("command", ["qstat -f -t", "qhold", "qrls", "qdel"])
def test_jobs_that_are_gone_are_told_in_the_words_it_forgives(cluster, command):
    job = cluster.submit("qsub -j oe", "exit 3")
    assert cluster.exit_status(job) == 3
    assert "Job has finished" in cluster.run(f"{command} {job}").stderr
    assert "Unknown Job Id" in cluster.run(f"{command} 999.hpc").stderr


def test_arrays_and_the_list_of_a_user(cluster):
    assert cluster.ok("qselect -u alice,bob") == ""
    single = cluster.submit("qsub -h", "true")
    array = cluster.submit("qsub -J 1-2 -j oe", "sleep 600")
    subjobs = [array.replace("[]", f"[{index}]") for index in (1, 2)]
    for job in subjobs:
        cluster.wait(job, "R")
    assert {job: record["job_state"] for job, record in info(cluster, array).items()} == {
        array: "B",
        **dict.fromkeys(subjobs, "R"),
    }
    assert cluster.ok("qselect -u alice,bob").split() == [single, array]
    assert cluster.ok("qselect -T").split() == [single, *subjobs]
    assert cluster.ok("qselect -u bob") == ""


def test_a_reservation_is_named_as_a_queue(cluster):
    start = time.strftime("%Y%m%d%H%M.%S", time.localtime(time.time() + 3600))
    queue = cluster.ok(f"pbs_rsub -R {start} -D 02:00:00 -l select=1:ncpus=1").split(".")[0]
    job = cluster.submit(f"qsub -q {queue} -l walltime=00:10:00", "true")
    assert info(cluster, job)[job]["queue"] == queue


def test_the_summary_of_the_cluster(cluster):
    cluster.qmgr("set node node01 resources_available.ngpus = 2")
    cluster.ok("pbsnodes -o node03", user="root")
    cluster.wait(cluster.submit("qsub -l select=1:ncpus=3:ngpus=1", "sleep 600"), "R")
    nodes = json.loads(cluster.ok("pbsnodes -aSj -F json"))["nodes"]
    usable = {
        name: (node["ncpus f/t"], node["ngpus f/t"])
        for name, node in nodes.items()
        if not re.search("down|offline|unknown", node["State"])
    }
    assert usable == {"node01": ("1/4", "1/2"), "node02": ("4/4", "0/0")}


@pytest.mark.parametrize("variable", ["PBS_DEFAULT", "PBS_SERVER"])
def test_the_host_of_its_configuration_is_this_cluster_or_an_error(cluster, variable):
    del cluster.env["PBS_DEFAULT"]
    for host in ("hpc", "hpc.example.org", "head1", "head1.example.org"):
        cluster.env[variable] = host
        job = cluster.submit("qsub -h", "true")
        assert list(info(cluster, job)) == [job]
    for command in ("qsub -h", "qstat -f -t", "qselect -u alice", "pbsnodes -aSj -F json", f"qdel {job.split('.')[0]}"):
        ran = cluster.run(f"{variable}=elsewhere {command}", "true")
        assert ran.returncode != 0, command
        assert "elsewhere" in ran.stderr
        assert not re.search("Unknown Job Id|Job has finished", ran.stderr)
    assert len(info(cluster)) == 4
