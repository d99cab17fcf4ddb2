"""Snakemake's executor cluster-generic."""

import os
import signal

from local import PATIENCE_SECONDS, Cluster, eventually

SNAKEMAKE = (
    "snakemake --executor cluster-generic --jobs 24 --default-resources mem_mb=1000 --seconds-between-status-checks 1"
    " --cluster-generic-submit-cmd 'qsub -j oe -l select=1:ncpus={threads}:mem={resources.mem_mb}mb'"
    " --cluster-generic-status-cmd ./pbs-status --cluster-generic-cancel-cmd qdel"
)


def start(cluster, rules, options=""):
    cluster.use("snakemake")
    cluster.copy("pbs-status")
    cluster.write("Snakefile", rules)
    return cluster.start(f"{SNAKEMAKE} {options}")


def test_a_failure_and_a_job_that_the_scheduler_kills_are_both_seen(cluster):
    rules = """
rule all:
    input: "good", "bad", "greedy"
rule good:
    output: "good"
    threads: 2
    shell: "echo $NCPUS >{output}"
rule bad:
    output: "bad"
    shell: "exit 3"
rule greedy:
    output: "greedy"
    resources: mem_mb=400
    shell: "head -c 1G /dev/zero | tail >{output}"
"""
    assert start(cluster, rules, "--keep-going").wait(PATIENCE_SECONDS) == 1
    assert {job["Job_Name"].split(".")[1]: job["Exit_status"] for job in cluster.drain()} == {
        "good": 0,
        "bad": 1,
        "greedy": -27,
    }
    assert cluster.read("good") == "2\n"
    assert all(f"Error in rule {rule}:" in cluster.read("client.log") for rule in ("bad", "greedy"))


def test_an_interrupt_deletes_the_jobs(cluster):
    snakemake = start(cluster, f'rule long:\n    output: "long"\n    shell: "{cluster.until("go")}"\n')
    cluster.await_file("go.waits")
    snakemake.send_signal(signal.SIGINT)
    assert snakemake.wait(PATIENCE_SECONDS) != 0
    (job,) = cluster.drain()
    assert job["Exit_status"] == 271


def test_200_jobs_live_through_the_loss_of_the_leader():
    rules = """
rule all:
    input: expand("done/{number}", number=range(200))
rule step:
    output: "done/{number}"
    shell: "echo $PBS_JOBID | tee {output} >>ledger"
"""
    with Cluster(heads=2) as cluster:
        cluster.write("ledger", "")
        snakemake = start(cluster, rules)
        eventually("the workflow is under way", lambda: len(cluster.read("ledger").split()) >= 20)
        before = eventually("it can fail over", lambda: (status := cluster.status())["can_fail_over"] and status)
        os.kill(int((cluster.dir / before["leader"] / "pid").read_text()), signal.SIGKILL)
        assert len(cluster.read("ledger").split()) < 200
        assert snakemake.wait(5 * PATIENCE_SECONDS) == 0

        assert cluster.status()["term"] > before["term"]
        jobs = cluster.jobs()
        assert [job["Exit_status"] for job in jobs.values()] == [0] * 200
        assert sorted(cluster.read("ledger").split()) == sorted(jobs), "each job ran once"
        assert {cluster.read(f"done/{number}").strip() for number in range(200)} == set(jobs)
