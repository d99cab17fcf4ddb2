"""Galaxy's command-line runner, with the plugin `OpenPBS`."""

import json
import re

from local import eventually


def submit(cluster, body):
    lines = [f"-o {cluster.folder}/out", f"-e {cluster.folder}/err", "-N g1_cat1_alice_example_org"]
    lines += ["-l walltime=00:10:00", "-l select=1:ncpus=4:mem=1gb"]
    path = cluster.write("galaxy_1.sh", "#!/bin/bash\n" + "".join(f"#PBS {line}\n" for line in lines) + body + "\n")
    return cluster.submit(f"qsub {path}").split()[-1]


def listed(cluster):
    return {
        job: found["job_state"] for job, found in json.loads(cluster.ok("qstat -f -F json")).get("Jobs", {}).items()
    }


def state(cluster, job):
    found = re.search(r"job_state = (\S+)", cluster.run(f"qstat -f {job}").stdout)
    return found and found[1]


def test_jobs_show_only_states_that_it_maps_and_then_vanish(cluster):
    assert listed(cluster) == {}
    jobs, seen = [], set()
    for body in (f"{cluster.until('go')}; echo done", f"{cluster.until('go')}; exit 3", "sleep 600", "true"):
        jobs.append(submit(cluster, body))
        seen.add(state(cluster, jobs[-1]))
    for job in jobs[:3]:
        cluster.wait(job, "R")
    assert listed(cluster) == dict(zip(jobs, "RRRQ", strict=True))
    cluster.ok(f"qdel {jobs[2]}")
    cluster.write("go", "")

    def all_gone():
        now = {state(cluster, job) for job in jobs} - {None}
        seen.update(now, listed(cluster).values())
        return not now

    eventually("no job is shown", all_gone)
    assert seen <= set("QRE")
    assert listed(cluster) == {}
    assert [cluster.job(job)["Exit_status"] for job in jobs] == [0, 3, 271, 0]


def test_output_is_there_once_the_job_has_vanished(cluster):
    job = submit(cluster, "echo result; echo warning >&2")
    eventually("the job is not shown", lambda: not state(cluster, job))
    assert (cluster.read("out"), cluster.read("err")) == ("result\n", "warning\n")
