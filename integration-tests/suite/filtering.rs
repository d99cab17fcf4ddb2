//! The site's submit filter.

use std::process::Stdio;

use qorum_integration_tests::{Cluster, assert_says};

/// It notes each question, and answers by the job's name.
const FILTER: &str = r#"#!/bin/sh
cd "$(dirname "$0")" || exit
while read -r question; do
    echo "$$ $question" >>asked
    case $question in
    *'"refused"'* | *'"order"'*) echo '{"refuse": "name it better"}' ;;
    *'"changed"'*) echo '{"set": {"Resource_List.ncpus": 2, "project": "tides"}}' ;;
    *'"garbled"'*) echo 'yes' ;;
    *'"crash"'*) exit 1 ;;
    *'"slow"'*) echo >stuck; while [ -e stuck ]; do sleep 0.05; done; echo '{}' ;;
    *) echo '{}' ;;
    esac
done
"#;

fn start() -> Cluster {
    let cluster = Cluster::start();
    cluster.write("filter", FILTER);
    cluster.ok(
        "chmod +x filter; qmgr -c \"set server submit_filter = $PWD/filter, submit_filter_time_limit = 20\"",
    );
    cluster
}

#[test]
fn one_process_changes_and_refuses_at_qsub_and_qalter() {
    let cluster = start();
    let (plain, changed) = (cluster.submit("plain", "-h", ""), cluster.submit("changed", "-h", ""));
    let job = cluster.job(&changed);
    assert_eq!((job["Resource_List"]["ncpus"].as_u64(), job["project"].as_str()), (Some(2), Some("tides")));
    assert_says(&cluster.refused("qsub -N refused -- /bin/true").1, "name it better");
    assert_says(&cluster.refused(&format!("qalter -N refused {plain}")).1, "name it better");
    assert_says(&cluster.refused(&format!("qorder {plain} {changed}")).1, "name it better");
    assert_eq!(cluster.job(&plain)["Job_Name"], "plain");
    assert_eq!(cluster.ok("wc -l <asked; cut -d ' ' -f 1 asked | uniq | wc -l"), "5\n1");
}

#[test]
fn a_filter_that_fails_admits_nothing_and_is_started_again() {
    let cluster = start();
    for (name, cause) in [("garbled", "not understood"), ("crash", "no whole line")] {
        assert_says(&cluster.refused(&format!("qsub -N {name} -- /bin/true")).1, cause);
    }
    let id = cluster.submit("plain", "-h", "");
    cluster.ok("qmgr -c 'set server submit_filter_time_limit = 1'");
    assert_says(&cluster.refused("qsub -N slow -- /bin/true").1, "took over 1 s");
    assert_eq!(cluster.ok("qselect -x"), id);
}

#[test]
fn a_slow_answer_delays_nobody_else() {
    let cluster = start();
    let slow =
        cluster.command("qsub").args(["-h", "-N", "slow", "--", "/bin/true"]).stdout(Stdio::null()).spawn();
    cluster.await_file("stuck");
    let id = cluster.submit("plain", "-h", "");
    assert_eq!(cluster.ok("qselect"), id);
    cluster.ok("rm stuck");
    assert!(slow.unwrap().wait().unwrap().success());
}
