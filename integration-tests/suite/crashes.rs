//! `kill -9` of each daemon loses nothing and repeats nothing.

use std::thread;

use qorum_integration_tests::{Bursts, Cluster, eventually, processes::Seen};

/// Each round names a daemon, and how far into a burst it is killed.
fn survives(rounds: impl IntoIterator<Item = (&'static str, usize)>) {
    let cluster = Cluster::start();
    let mut bursts = Bursts::on(&cluster);
    rounds.into_iter().for_each(|(daemon, count)| bursts.interrupt(count, || cluster.kill(daemon)));
    bursts.check();
}

#[test]
fn the_server_is_killed_in_a_burst() {
    survives([1, 17, 60].map(|count| ("head1", count)));
}

#[test]
fn the_login_relay_is_killed_in_a_burst() {
    survives([3, 25].map(|count| ("login", count)));
}

#[test]
fn the_mom_is_killed_in_a_burst() {
    survives([3, 25].map(|count| ("node01", count)));
}

#[test]
#[ignore = "slow"]
fn slow_a_hundred_kills_in_bursts() {
    let daemons = ["head1", "head1", "node01", "head1", "login"];
    survives((0..100).map(|round| (daemons[round % daemons.len()], 1 + round * 37 % 300)));
}

#[test]
fn a_job_that_ends_while_its_mom_is_down_keeps_its_status_and_output() {
    let cluster = Cluster::start();
    let job = cluster.start_gated("job");
    let script = Seen::of(job.runs()[0]).unwrap();
    cluster.kill("node01");
    job.let_exit(42);
    script.await_end();
    job.finish(42);
    assert_eq!(cluster.read("job.out"), "job began\n");
}

#[test]
fn a_restarted_mom_can_still_delete_its_job() {
    let cluster = Cluster::start();
    let job = cluster.start_gated("job");
    cluster.kill("node01");
    cluster.ok(&format!("qdel {}", job.id));
    assert_eq!(cluster.exit_status(&job.id), 271);
}

#[test]
fn a_blocking_qsub_lives_through_a_restart_of_the_server() {
    let cluster = Cluster::start();
    thread::scope(|scope| {
        let script =
            "touch $PBS_O_WORKDIR/began; until [ -e $PBS_O_WORKDIR/go ]; do sleep 0.05; done; exit 8";
        cluster.write("job.sh", script);
        let waiter = scope.spawn(|| cluster.run("qsub -W block=true -- /bin/sh $PWD/job.sh"));
        eventually("the job begins", || cluster.path("began").exists());
        cluster.kill("head1");
        cluster.write("go", "");
        let outcome = waiter.join().unwrap();
        assert_eq!((outcome.code, outcome.stdout.lines().count()), (Some(8), 1), "{outcome:?}");
    });
}
