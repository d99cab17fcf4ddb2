//! The accounting files, and what reads them.

use qorum_integration_tests::{Cluster, Sandbox, assert_says, eventually};

fn records(cluster: &Cluster, head: &str) -> String {
    cluster.run(&format!("cat {}/data/server/accounting/2*", cluster.folder_of(head).display())).stdout
}

fn letters_of(records: &str, id: &str) -> String {
    let fields = records.lines().map(|line| line.split(';').collect::<Vec<_>>());
    fields.filter(|fields| fields.get(2) == Some(&id)).map(|fields| fields[1]).collect()
}

#[test]
fn each_head_has_every_record_once_after_both_were_killed() {
    let cluster = Cluster::with_failover(&Sandbox::default(), "");
    let mut ids = Vec::new();
    for head in ["head1", "head2", "head1"] {
        let job = cluster.start_gated(&format!("job{}", ids.len()));
        eventually("the start is written", || letters_of(&records(&cluster, head), &job.id) == "QS");
        cluster.kill(head);
        job.finish(0);
        cluster.await_whole();
        ids.push(job.id);
    }
    eventually("the heads agree", || {
        let [first, second] = ["head1", "head2"].map(|head| records(&cluster, head));
        first == second && ids.iter().all(|id| letters_of(&first, id) == "QSE")
    });
}

#[test]
fn a_users_text_stays_in_its_field_and_reports_outlive_history() {
    let cluster = Cluster::start();
    let deleted = cluster.submit("deleted", "-h", "");
    cluster.ok(&format!("qdel {deleted}"));
    let rerun = cluster.submit_gated("rerun", "-P tides -A 'a;b user=x'");
    rerun.await_runs(1);
    cluster.ok(&format!("qrerun {}", rerun.id));
    rerun.await_runs(2);
    rerun.let_exit(3);
    assert_eq!(cluster.exit_status(&rerun.id), 3);
    cluster.output_of("plain", "", "true");
    let story = cluster.ok(&format!("tracejob {}", rerun.id));
    assert_eq!(story.matches("Job Run").count(), 2, "{story}");
    assert_says(&story, "Exit_status=3");

    cluster.ok("qmgr -c 'set server job_history_duration = 1'");
    eventually("history expires", || cluster.ok("qselect -x").is_empty());
    let report = cluster.ok("qorum report --by project --format csv | cut -d , -f 1-3 | sort");
    assert_eq!(
        report.lines().filter(|line| ["tides,1,1", "_pbs_project_default,1,0"].contains(line)).count(),
        2,
        "{report}"
    );
    assert_eq!(cluster.ok("qorum report --until 2001-01-01 --format json"), "[]");
    assert_says(&cluster.ok("qorum report --by account"), "a;b user=x");
    let written = records(&cluster, "head1");
    assert_eq!([&deleted, &rerun.id].map(|id| letters_of(&written, id)), ["QD", "QSRSE"]);
    assert!(
        written.lines().all(|line| line.split(';').count() == 4 && !line.contains(" user=x")),
        "{written}"
    );
}
