//! Suspension, reruns, and orders for a node that does not answer.

use super::*;

#[test]
fn a_resumed_job_waits_for_its_cpus_and_its_clock_stands_still_meanwhile() {
    let cluster = Cluster::start();
    let job = cluster.submit_gated("job", "-l ncpus=4");
    job.await_runs(1);
    let state = format!("grep -o 'State:..' /proc/{}/status", job.runs()[0]);
    cluster.ok(&format!("qsig -s suspend {}", job.id));
    eventually("it is stopped", || cluster.ok(&state).ends_with('T'));
    assert_eq!(cluster.json("pbsnodes -aSj -F json")["nodes"]["node01"]["Suspended Jobs"], 1);

    let other = cluster.start_gated("other");
    cluster.ok(&format!("qsig -s resume {}", job.id));
    let last = cluster.submit_gated("last", "-l ncpus=4");
    eventually("time passes", || {
        cluster.job(&other.id)["resources_used"]["walltime"].as_str() >= Some("00:00:04")
    });
    let suspended = cluster.job(&job.id);
    assert!(suspended["job_state"] == "S" && cluster.ok(&state).ends_with('T'));
    eventually("more time passes", || {
        cluster.job(&other.id)["resources_used"]["walltime"].as_str() >= Some("00:00:07")
    });
    assert_eq!(cluster.job(&job.id)["resources_used"]["walltime"], suspended["resources_used"]["walltime"]);
    other.finish(0);
    assert_eq!([&job, &last].map(|job| cluster.job(&job.id)["job_state"].clone()), ["R", "Q"]);
    job.finish(5);
}

#[test]
fn a_signal_sent_while_the_mom_is_away_arrives_once() {
    let cluster = Cluster::start();
    let script = "cd $PBS_O_WORKDIR; trap 'echo USR1 >>got' USR1; trap 'exit 9' 40; echo >ready; while :; do sleep 0.1; done";
    let id = cluster.submit("job", "", script);
    cluster.await_file("ready");
    cluster.kill("node01");
    cluster.ok(&format!("qsig -s sigusr1 {id}"));
    cluster.await_file("got");
    cluster.kill("node01");
    cluster.ok(&format!("qsig -s 40 {id}"));
    assert_eq!((cluster.exit_status(&id), cluster.read("got").as_str()), (9, "USR1\n"));
}

#[test]
fn force_frees_a_dead_nodes_jobs_and_their_runs_are_killed_when_it_returns() {
    let cluster = Cluster::start_with(&Sandbox::default(), "dir", "--nodes 2");
    let (deleted, rerun) = (cluster.start_gated("deleted"), cluster.start_gated("rerun"));
    let runs = [&deleted, &rerun].map(|job| Seen::of(job.runs()[0]).unwrap());
    let paused = cluster.pause("node01");
    eventually("it is down", || cluster.is_down("node01"));
    cluster.ok(&format!("qdel -W force {}; qrerun -W force {}", deleted.id, rerun.id));
    assert_eq!(cluster.job(&deleted.id)["job_state"], "F");
    rerun.await_runs(2);
    drop(paused);
    runs.iter().for_each(Seen::await_end);
    rerun.let_exit(4);
    assert_eq!(cluster.exit_status(&rerun.id), 4);
}

#[test]
fn the_running_subjobs_of_an_array_are_signalled_together() {
    let cluster = Cluster::start();
    let array = cluster.submit_gated("array", "-J 1-3%2");
    (1..=2).for_each(|index| array.subjob(index).await_runs(1));
    assert_eq!(cluster.refused(&format!("qsig '{}'", array.subjob(3).id)).0, 168);
    cluster.ok(&format!("qsig -s KILL '{}'", array.id));
    array.subjob(3).let_exit(0);
    cluster.await_state(&array.id, "F");
    assert_eq!([1, 2].map(|index| cluster.job(&array.subjob(index).id)["Exit_status"].clone()), [265, 265]);
}

#[test]
fn a_suspended_job_that_is_woken_is_stopped_again() {
    let cluster = Cluster::start();
    let job = cluster.start_gated("job");
    let pid = job.runs()[0];
    let is_stopped = || cluster.ok(&format!("grep -o 'State:..' /proc/{pid}/status")).ends_with('T');
    cluster.ok(&format!("qsig -s suspend {}", job.id));
    eventually("it is stopped", is_stopped);
    cluster.ok(&format!("kill -CONT {pid}"));
    eventually("it is stopped again", is_stopped);
    cluster.ok(&format!("qsig -s resume {}", job.id));
    job.finish(0);
}
