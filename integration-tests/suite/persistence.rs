//! With `--dir`, a cluster goes on where it stopped.

use nix::sys::signal::{Signal, kill};
use qorum_integration_tests::{Cluster, Sandbox};

#[test]
fn queues_jobs_and_history_are_there_next_time_in_a_long_folder() {
    let sandbox = Sandbox::default();
    let dir = format!("{}/{}", "a".repeat(150), "b".repeat(150));
    let cluster = Cluster::start_in(&sandbox, &dir);
    cluster.ok("qmgr -c 'create queue later queue_type=execution,enabled=true,started=true'");
    let finished = cluster.submit("finished", "", "exit 4");
    assert_eq!(cluster.exit_status(&finished), 4);
    let held = cluster.submit("held", "-h -q later -v WORD=kept", "echo $WORD");
    let before = [&finished, &held].map(|id| cluster.job(id));
    cluster.stop();
    assert!(!sandbox.path(&dir).join("head1/pid").exists());

    let cluster = Cluster::start_in(&sandbox, &dir);
    assert_eq!([&finished, &held].map(|id| cluster.job(id)), before);
    cluster.ok(&format!("qrls {held}"));
    assert_eq!(cluster.exit_status(&held), 0);
    assert_eq!(cluster.read("held.out"), "kept\n");
    assert!(![finished, held].contains(&cluster.ok("qsub -h -q later -- /bin/true")));
}

#[test]
fn a_job_running_at_the_stop_runs_again_unless_it_may_not() {
    let sandbox = Sandbox::default();
    let first = Cluster::start_in(&sandbox, "dir");
    let rerunnable = first.start_gated("again").id;
    let once = first.submit_gated("once", "-r n");
    once.await_runs(1);
    let once = once.id;
    kill(first.local_pid(), Signal::SIGKILL).unwrap();

    let cluster = Cluster::start_in(&sandbox, "dir");
    let job = cluster.gated("again", &rerunnable);
    job.await_runs(2);
    job.let_exit(6);
    assert_eq!(cluster.exit_status(&job.id), 6);
    assert_eq!(cluster.job(&job.id)["run_count"], 2);
    assert!(cluster.exit_status(&once) < 0);
    assert_eq!(cluster.gated("once", &once).runs().len(), 1);
}

#[test]
fn a_later_start_may_have_fewer_or_larger_nodes() {
    let sandbox = Sandbox::default();
    sandbox.ok("qorum local --dir dir --nodes 2 --ncpus 1 -- true");
    let cluster = Cluster::start_in(&sandbox, "dir");
    let job = cluster.submit("wide", "-l ncpus=4", "exit 0");
    assert_eq!(cluster.exit_status(&job), 0);
    assert_ne!(cluster.json("pbsnodes -a -F json")["nodes"]["node02"]["state"], "free");
}
