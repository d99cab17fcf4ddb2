//! `qorum jobs`.

use qorum_integration_tests::{Cluster, Sandbox, Terminal, assert_says, eventually, this_user};
use serde_json::{Value, json};

fn report(cluster: &Cluster, options: &str) -> Vec<Value> {
    serde_json::from_value(cluster.json(&format!("qorum jobs --format json {options}"))).unwrap()
}

fn names(cluster: &Cluster, options: &str) -> String {
    report(cluster, options).iter().map(|job| job["name"].as_str().unwrap()).collect::<Vec<_>>().join(" ")
}

#[test]
fn each_job_and_subjob_that_started_counts_once() {
    let cluster = Cluster::start();
    cluster.ok("qmgr -c 'create queue other queue_type = execution, enabled = true, started = true'");
    let plain = cluster.submit("plain", "-q other -l ncpus=2,mem=1gb,walltime=5:00", "exit 3");
    let array = cluster.submit("part", "-J 1-2", "true");
    cluster.submit("held", "-h", "true");
    assert_eq!([&plain, &array].map(|id| cluster.exit_status(id)), [3, 0]);
    let running = cluster.start_gated("going");
    for (options, expected) in [
        ("", "plain part part going"),
        ("--running", "going"),
        ("--finished --since 1d", "plain part part"),
        ("--queue other", "plain"),
        (&format!("--user={} '{array}'", this_user().name), "part part"),
        ("--user nobody", ""),
        ("--until 2001-01-01", ""),
        ("--since 2999-01-01", ""),
    ] {
        assert_eq!(names(&cluster, options), expected, "{options}");
    }
    let job = &report(&cluster, &plain)[0];
    let keys = ["id", "exit_status", "cpus_requested", "mem_requested_bytes", "walltime_requested_seconds"];
    assert_eq!(json!(keys.map(|key| &job[key])), json!([plain, 3, 2, 1 << 30, 300]));
    assert!(job["mem_used_bytes"].is_u64() && job["cpu_percent"].is_f64(), "{job}");
    let users = report(&cluster, "--by user");
    assert_eq!((users.len(), &users[0]["jobs"]), (1, &json!(4)));
    assert_eq!(cluster.ok("qorum jobs").lines().count(), 5);
    assert_says(&cluster.refused("qorum jobs --queue absent").1, "Unknown queue absent");
    let partly = cluster.run(&format!("qorum jobs --format json 999 {plain}"));
    assert_eq!((partly.code, serde_json::from_str(&partly.stdout).ok()), (Some(153), Some(json!([job]))));

    cluster.ok("qmgr -c 'set server job_history_enable = false'");
    let without_history = cluster.run("qorum jobs");
    assert_says(&without_history.stdout, "going");
    assert_says(&without_history.stderr, "keeps no history");
    running.let_exit(0);
}

#[test]
fn an_idle_job_is_marked_once_it_is_old_enough_and_the_advice_can_be_submitted() {
    let cluster = Cluster::start();
    let idle = cluster.submit_gated("idle", "-l select=1:ncpus=4:mem=6gb");
    let judged = "--wasteful --judge-after 1";
    eventually("it is judged", || report(&cluster, judged).iter().any(|job| job["wastes"] == "cpu,mem"));
    idle.finish(0);
    assert_eq!(names(&cluster, "--wasteful"), "");
    let job = &report(&cluster, judged)[0];
    let better = job["better_request"].as_str().unwrap();
    assert_eq!(better, "select=1:ncpus=1:mem=256mb,walltime=00:15:00");
    assert_eq!(cluster.exit_status(&cluster.submit("better", &format!("-l {better}"), "true")), 0);
    let table = cluster.ok(&format!("qorum jobs {judged}"));
    assert!(table.contains("cpu,mem,time") && !table.contains('\x1b'), "{table}");
    let terminal = Terminal::start(&cluster, &format!("NO_COLOR= exec qorum jobs {judged}"));
    assert_says(&terminal.expect(better), "\x1b[33mcpu,mem,time");
}

#[test]
fn csv_holds_no_formula_and_a_closed_pipe_is_quiet() {
    let cluster = Cluster::start();
    cluster.ok("qsub -N +1-2 -W block=true -- /bin/true");
    assert_eq!(cluster.ok("qorum jobs --format csv | cut -d, -f4"), "name\n'+1-2");
    let closed = "exec 3> >(true); wait $!; qorum jobs --format json >&3";
    assert_eq!(cluster.refused(closed), (141, String::new()));
}

#[test]
fn the_failed_indices_can_be_submitted_again() {
    let cluster = Cluster::start();
    let array =
        cluster.submit("part", "-h -J 1-10", "case $PBS_ARRAY_INDEX in 3|7) exit 1;; 9) kill -9 $$;; esac");
    let failed = format!("qorum jobs --failed '{array}'");
    let early = cluster.run(&failed);
    assert_eq!((early.code, &*early.stdout), (Some(0), ""));
    assert_says(&early.stderr, "is not finished: 10 of its 10");
    assert_says(&early.stderr, "no subjob of");
    cluster.ok(&format!("qdel '{}'; qrls '{array}'", array.replace("[]", "[8]")));
    cluster.await_state(&array, "F");
    assert_eq!(cluster.ok(&failed), "3,7-9");
    let again = cluster.submit("again", &format!("-J $({failed})"), "true");
    assert_eq!(cluster.await_state(&again, "F")["array_indices_submitted"], "3,7-9");
    let plain = cluster.submit("plain", "-h", "true");
    assert_says(&cluster.refused(&format!("qorum jobs --failed {plain}")).1, "is not an array");
    assert_eq!(cluster.refused("qorum jobs --failed 999").0, 153);
}

#[test]
fn mistakes_name_their_cause() {
    let sandbox = Sandbox::default();
    for (options, cause) in [
        ("--since yesterday", "illegal --since value"),
        ("--since 2027-02-01 --until 2027-01-01", "--since is after --until"),
        ("--format xml", "give table, csv or json"),
        ("--by queue", "give job or user"),
        ("--running --finished", "exclude each other"),
        ("--failed 3 --by user", "stands alone"),
        ("--failed '3[1]'", "is not an array"),
        ("ana", "illegally formed job identifier"),
    ] {
        assert_says(&sandbox.refused(&format!("QORUM_SOCKET=$PWD/none qorum jobs {options}")).1, cause);
    }
    assert_says(&sandbox.ok("qorum jobs --help"), "Examples:");
}
