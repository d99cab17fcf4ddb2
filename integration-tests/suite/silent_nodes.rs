//! A node whose MOM hangs: its jobs are taken from it, unless the fault is more likely elsewhere.

use std::{
    fs,
    time::{Duration, Instant},
};

use qorum_integration_tests::{Cluster, Gated, Sandbox, eventually, processes::Seen};

/// However small `node_fail_requeue` is, no run is repeated after less silence than this.
const LEAST_SILENCE: Duration = Duration::from_secs(7);
/// Like a gated job, but each run has its own output, and ends with the status in `NAME.RUN`.
const NUMBERED_RUNS: &str = r#"
cd "$PBS_O_WORKDIR" || exit 100
run=$(($(cat "$1.runs" 2>/dev/null | wc -l) + 1))
echo "run $run"
echo $$ >>"$1.runs"
until [ -s "$1.$run" ]; do
    [ -e "$1.runs" ] && sleep 0.05 || exit 100
done
exit "$(cat "$1.$run")"
"#;

/// Returns the job, and its first run.
fn start_numbered<'a>(cluster: &'a Cluster, name: &str, options: &str) -> (Gated<'a>, Seen) {
    let job = cluster.gated(name, &cluster.submit(name, options, NUMBERED_RUNS));
    job.await_runs(1);
    let run = Seen::of(job.runs()[0]).unwrap();
    (job, run)
}

#[track_caller]
fn assert_on(cluster: &Cluster, job: &Gated, node: &str) {
    let job = cluster.job(&job.id);
    assert!(job["job_state"] == "R" && job["exec_host"].as_str().unwrap().starts_with(node), "{job:#}");
}

fn set_patience(cluster: &Cluster, seconds: u64) {
    cluster.ok(&format!("qmgr -c 'set server node_fail_requeue = {seconds}'"));
}

#[test]
fn a_silent_nodes_jobs_run_elsewhere_and_its_old_runs_replace_nothing() {
    let cluster = Cluster::start_with(&Sandbox::default(), "dir", "--nodes 2");
    set_patience(&cluster, 1);
    // Named for what the first run and the second are doing when the node returns.
    let names = ["running-ended", "ended-ended", "ended-running"];
    let reruns = names.map(|name| start_numbered(&cluster, name, ""));
    let (once, only_run) = start_numbered(&cluster, "once", "-r n");
    reruns.iter().for_each(|(job, _)| assert_on(&cluster, job, "node01"));

    let paused = cluster.pause("node01");
    eventually("the node is down", || cluster.is_down("node01"));
    for (job, first_run) in &reruns {
        job.await_runs(2);
        assert_on(&cluster, job, "node02");
        assert!(first_run.is_running());
    }
    let given_up = cluster.await_state(&once.id, "F");
    assert!(given_up["comment"].as_str().unwrap().contains("node01 stopped answering"), "{given_up:#}");
    for (file, status) in
        [("ended-ended.1", "9"), ("ended-running.1", "9"), ("running-ended.2", "2"), ("ended-ended.2", "2")]
    {
        cluster.write(file, status);
    }
    reruns[1..].iter().for_each(|(_, first_run)| first_run.await_end());
    reruns[..2].iter().for_each(|(job, _)| drop(cluster.await_state(&job.id, "F")));

    drop(paused);
    reruns[0].1.await_end();
    only_run.await_end();
    for (job, _) in &reruns {
        let set_aside = cluster.folder_of("node01").join(format!("data/undelivered/{}.1.OU", job.id));
        eventually("the old output is set aside", || {
            fs::read(&set_aside).is_ok_and(|text| text == b"run 1\n")
        });
    }
    // The node reports in order, so the leader has now heard how the old runs ended.
    let fresh = cluster.submit_gated("fresh", "-l ncpus=4");
    fresh.await_runs(1);
    assert_on(&cluster, &fresh, "node01");
    fresh.finish(0);
    assert_on(&cluster, &reruns[2].0, "node02");
    cluster.write("ended-running.2", "2");
    for (name, (job, _)) in names.iter().zip(&reruns) {
        assert_eq!((cluster.exit_status(&job.id), job.runs().len()), (2, 2), "{name}");
        assert_eq!(cluster.read(&format!("{name}.out")), "run 2\n");
    }
    assert_eq!((cluster.job(&once.id), once.runs().len()), (given_up, 1));
}

#[test]
fn while_most_nodes_are_silent_nothing_is_requeued() {
    let cluster = Cluster::start_with(&Sandbox::default(), "dir", "--nodes 3");
    set_patience(&cluster, 1);
    let [first, second] = ["first", "second"].map(|name| start_numbered(&cluster, name, "-l ncpus=4").0);
    // The second node is heard last, so it is not yet down when the first one's time runs out.
    cluster.ok("qsub -W block=true -j oe -o /dev/null -- /bin/sleep 1");
    cluster.write("second.1", "0");
    cluster.await_state(&second.id, "F");
    let [stays_silent, returns] = ["node01", "node02"].map(|node| cluster.pause(node));
    eventually("both are down", || cluster.is_down("node01") && cluster.is_down("node02"));
    cluster.start_gated("meanwhile").finish(0);
    assert_on(&cluster, &first, "node01");

    drop(returns);
    first.await_runs(2);
    drop(stays_silent);
}

#[test]
fn silence_counts_from_the_new_leaders_election() {
    let cluster = Cluster::with_failover(&Sandbox::default(), "--nodes 2");
    set_patience(&cluster, 0);
    let job = cluster.start_gated("job");
    assert_on(&cluster, &job, "node01");
    let _silent = cluster.pause("node01");
    eventually("the node is down", || cluster.is_down("node01"));
    let (leader, before_election) = (cluster.await_whole(), Instant::now());
    cluster.kill(&leader);
    set_patience(&cluster, LEAST_SILENCE.as_secs());
    job.await_runs(2);
    assert!(before_election.elapsed() >= LEAST_SILENCE, "requeued after {:?}", before_election.elapsed());
}
