//! A job's life on its node.

use qorum_integration_tests::{Cluster, assert_says, eventually, processes::Seen};

#[test]
fn both_output_files_are_in_place_when_the_job_reads_finished() {
    let cluster = Cluster::start();
    for round in 0..5 {
        let name = format!("job{round}");
        cluster.submit(&name, "-W block=true", "head -c 3000000 /dev/zero");
        assert_eq!(cluster.read(&format!("{name}.out")).len(), 3_000_000);
        assert_eq!(cluster.read(&format!("{name}.err")), "");
    }
}

#[test]
fn walltime_brings_sigterm_and_then_sigkill() {
    let cluster = Cluster::start();
    cluster.ok("qmgr -c 'set queue workq kill_delay = 2'");
    let id = cluster.submit("late", "-l walltime=2", "trap 'echo warned' TERM; while :; do sleep 0.1; done");
    assert_eq!(cluster.exit_status(&id), -29);
    assert!(cluster.read("late.out").starts_with("warned\n"));
    assert!(cluster.read("late.err").contains("PBS: job killed: walltime"));
}

#[test]
fn a_running_jobs_walltime_can_be_lowered() {
    let cluster = Cluster::start();
    let job = cluster.start_gated("job");
    cluster.ok(&format!("qalter -l walltime=1 {}", job.id));
    assert_eq!(cluster.exit_status(&job.id), -29);
}

#[test]
fn usage_is_reported_while_the_job_runs_and_kept_after() {
    let cluster = Cluster::start();
    let id = cluster.submit("busy", "", "(ulimit -t 2; while :; do :; done); sleep 300");
    let shows_usage = |job: &serde_json::Value| {
        let used =
            |name: &str, nothing| job["resources_used"][name].as_str().is_some_and(|used| used != nothing);
        used("cput", "00:00:00") && used("walltime", "00:00:00") && used("mem", "0kb")
    };
    eventually("usage is shown", || shows_usage(&cluster.await_state(&id, "R")));
    cluster.ok(&format!("qdel {id}"));
    assert!(shows_usage(&cluster.await_state(&id, "F")));
}

#[test]
fn what_a_job_leaves_running_ends_with_it() {
    let cluster = Cluster::start();
    let id = cluster.submit("job", "", "setsid sleep 300 & echo $!");
    assert_eq!(cluster.exit_status(&id), 0);
    let left = Seen::of(cluster.read("job.out").trim().parse().unwrap());
    assert!(!left.is_some_and(|process| process.is_running()));
}

#[test]
fn undeliverable_output_is_kept_and_the_comment_says_where() {
    let cluster = Cluster::start();
    let id = cluster.ok("qsub -j oe -o absent/out -- /bin/echo precious");
    let job = cluster.await_state(&id, "F");
    assert_eq!(job["run_count"], 1);
    let comment = job["comment"].as_str().unwrap();
    assert!(comment.contains("absent/out") && comment.contains("No such file"), "{comment}");
    let paths = comment.split([' ', '"']).map(|word| word.trim_end_matches([',', '.', ';', ':']));
    let kept = paths.filter_map(|path| std::fs::read_to_string(&path[path.find('/')?..]).ok());
    assert_eq!(kept.collect::<Vec<_>>(), ["precious\n"], "{comment}");
}

#[test]
fn a_waiting_job_says_why_and_starts_when_there_is_room() {
    let cluster = Cluster::start();
    let first = cluster.start_gated("first");
    let second = cluster.submit_gated("second", "-l ncpus=4");
    eventually("it has a comment", || {
        cluster.job(&second.id)["comment"].as_str().is_some_and(|comment| comment.contains("ncpus"))
    });
    first.finish(0);
    second.finish(0);
}

#[test]
fn a_job_named_twice_is_deleted_once() {
    let cluster = Cluster::start();
    let (doomed, other) = (cluster.start_gated("doomed"), cluster.start_gated("other"));
    cluster.ok(&format!("qdel {} {}", doomed.id.split_once('.').unwrap().0, doomed.id));
    assert_eq!(cluster.exit_status(&doomed.id), 271);
    assert_eq!(cluster.json("pbsnodes -a -F json")["nodes"]["node01"]["resources_assigned"]["ncpus"], 1);
    other.finish(0);
}

#[test]
fn qdel_reports_each_unknown_job() {
    let (code, complaint) = Cluster::start().refused("qdel 901 902");
    assert_eq!((code, complaint.matches("qdel: Unknown Job Id 90").count()), (153, 2), "{complaint}");
}

#[test]
fn a_job_outlives_the_qsub_that_waits_for_it() {
    let cluster = Cluster::start();
    cluster.ok(
        "qsub -h -W block=true -- /bin/true >id & until [ -s id ]; do sleep 0.05; done; disown; kill -9 $!",
    );
    cluster.ok("qrls $(cat id)");
    assert_eq!(cluster.exit_status(cluster.read("id").trim()), 0);
}

#[test]
fn a_waiting_qsub_fails_when_its_running_job_is_deleted_however_it_exits() {
    let cluster = Cluster::start();
    cluster.write("job.sh", "trap 'exit 0' TERM; qdel $PBS_JOBID; sleep 300 & wait");
    let (code, complaint) = cluster.refused("qsub -z -W block=true -- /bin/sh $PWD/job.sh");
    assert!(code == 3 && complaint.contains(" Job to be deleted at request of "), "{code} {complaint}");
}

#[test]
fn a_relative_path_after_a_host_starts_from_the_home_folder() {
    let cluster = Cluster::start();
    // From the home folder up to the root and down to this one, so that nothing is left at home.
    let path = format!("{}{}", "../".repeat(20), cluster.path("out").strip_prefix("/").unwrap().display());
    let id = cluster.ok(&format!("qsub -W block=true -j oe -o localhost:{path} -- /bin/echo delivered"));
    assert_eq!(cluster.job(&id)["Output_Path"], format!("localhost:{path}"));
    assert_eq!(cluster.read("out"), "delivered\n");
}

#[test]
fn a_job_is_told_its_account() {
    let cluster = Cluster::start();
    assert_eq!(cluster.exit_status(&cluster.submit("job", "-A lab", "echo $PBS_ACCOUNT")), 0);
    assert_eq!(cluster.read("job.out"), "lab\n");
}

#[test]
fn chunks_that_ask_for_nothing_still_fill_a_node() {
    let cluster = Cluster::start();
    let first = cluster.submit_gated("first", "-l select=100000:ncpus=0:mem=0");
    first.await_runs(1);
    let second = cluster.submit_gated("second", "");
    assert_says(&cluster.comment(&second.id), "Not Running: The nodes hold as many chunks as they may");
    first.let_exit(0);
    second.finish(0);
}
