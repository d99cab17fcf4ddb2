//! `qorum status` and `qorum handover`.

use qorum_integration_tests::Site;
use serde_json::json;

use super::*;

#[test]
fn status_says_what_the_cluster_can_survive() {
    let site = Site::with(&[]);
    assert_says(&site.ok("qorum status"), "A single server cannot fail over.");
    site.add("head2");
    assert_says(&site.ok("qorum status"), "A group of two cannot fail over");
    assert_eq!(site.status()["can_fail_over"], false);
    site.add("witness");
    assert_says(&site.ok("qorum status"), "survives the loss of any one server");
    let status = site.status();
    let summary = ["server", "leader", "epoch", "can_fail_over", "trouble"].map(|key| status[key].clone());
    assert_eq!(json!(summary), json!(["site", "head1", 1, true, []]));
    let witness = &status["members"][2];
    assert_eq!(witness["role"], "witness");
    assert_eq!(witness["address"], config_of(&site, "witness").server.listen);
    assert_eq!(witness["certificate_expires"], credentials_of(&site, "witness").certificate.expires);
    assert!(witness["disk_free_bytes"].as_u64() > Some(0));

    site.kill("witness");
    site.ok("for job in 1 2 3; do qsub -h -- /bin/true; done");
    let status =
        site.await_status("the witness is missed", |status| members(status).contains("witness:down"));
    assert!(status["members"][2]["lag"].as_u64() >= Some(3));
    assert_eq!(status["trouble"], json!(["witness is not answering"]));
    assert_says(&site.ok("qorum status"), "cannot fail over until another server answers");
    assert_refused(&site, "qorum handover witness", "witness is not answering");

    site.kill("head1");
    let status = site.await_status("no server leads", |status| members(status).contains("head1:down"));
    assert_eq!((&status["leader"], &status["can_fail_over"]), (&Value::Null, &json!(false)));
    let shown = site.run("qorum status");
    assert_eq!(shown.code, Some(1));
    assert_says(&shown.stdout, "Server site: no leader");
}

#[test]
fn heads_restart_one_at_a_time_and_no_submission_fails() {
    let site = Site::with(&["head2", "witness", "node1"]);
    assert_refused(&site, "qorum handover node1", "they are head1, head2, witness");
    let job = site.start_gated("throughout");
    let ids = site.under_submissions("-h -- /bin/true", || {
        for (server, leader) in [("witness", "head1"), ("head2", "head1"), ("head1", "head2")] {
            assert_eq!(site.ok(&format!("qorum handover {leader}")), format!("{leader} leads."));
            site.kill(server);
            site.start(server);
            site.await_whole();
        }
    });
    assert_eq!(site.ok("qselect -s H"), ids.join("\n"));
    assert_eq!(site.status()["leader"], "head2", "heads never take the lead from each other");
    job.finish(1);
}
