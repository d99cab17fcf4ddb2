//! Servers come, go and fall behind while jobs run.

use qorum_integration_tests::{Site, eventually};

use super::*;

#[test]
fn servers_are_removed_down_to_the_last_head() {
    let site = Site::with(&["head2", "head3", "head4", "witness", "node1"]);
    let job = site.start_gated("throughout");
    let ids = site.under_submissions("-h -- /bin/true", || {
        site.ok("qorum remove head3");
        site.kill("head4");
        site.ok("qorum remove head4");
        // The leader, by a command on its own host.
        assert_says(&site.ok("qorum remove head1 --config head1/qorum.toml"), "head1 is removed");
        site.ok("qorum handover head2");
        assert_refused(&site, "qorum remove head2", "the only head left");
        site.ok("qorum remove witness");
    });
    assert_eq!(members(&site.status()), "head2:leader");
    assert_refused(&site, "qorum remove head2", "the only head left");
    assert_refused(&site, "qorum remove head3", "is not a server");
    assert_eq!(site.ok("qselect -s H"), ids.join("\n"));
    job.finish(0);

    site.try_start("head4");
    for server in ["head1", "head3", "head4", "witness"] {
        assert_says(&site.await_end(server), "was removed from the cluster");
    }
    assert!(!site.try_start("head3"));
    site.ok("qorum resync --config head3/qorum.toml");
    site.start("head3");
    assert_eq!(site.await_in_step("head3")["id"], 6);
}

#[test]
fn a_dead_server_is_replaced_under_its_name_at_a_new_address() {
    let site = Site::with(&["head2", "witness", "node1"]);
    let (job, held) = (site.start_gated("throughout"), submit_held(&site, "held", 0));
    site.kill("head1");
    site.ok("rm -r head1");
    site.add("head1");
    let head1 = site.await_in_step("head1");
    assert_eq!(head1["id"], 4);
    assert_eq!(head1["address"], config_of(&site, "head1").server.listen);
    site.ok("qorum handover head1");
    site.kill("head2");
    job.finish(0);
    run_held(&site, "held", &held);
}

#[test]
fn hosts_find_the_cluster_after_every_head_in_their_file_is_gone() {
    let site = Site::with(&["node1", "head2"]);
    let job = site.start_gated("throughout");
    site.ok("qorum remove head1");
    site.await_end("head1");
    for host in ["login", "node1"] {
        assert!(!site.read(&format!("{host}/qorum.toml")).contains("head2"));
        site.kill(host);
        site.start(host);
    }
    job.finish(0);
}

#[test]
fn a_server_that_was_down_past_compaction_catches_up_from_a_snapshot() {
    let site = Site::with(&["head2", "witness", "node1"]);
    site.kill("head2");
    let finished = site.submit("finished", "", "exit 4");
    assert_eq!(site.exit_status(&finished), 4);
    // The log reaches back to the snapshot before the last.
    let held = ["first", "second", "third"].map(|name| {
        let snapshot = || site.ok("cksum head1/data/server/snapshot");
        let (before, id) = (snapshot(), submit_held(&site, name, LARGE_BYTES));
        eventually("the leader saves a snapshot", || snapshot() != before);
        id
    });
    site.start("head2");
    site.await_in_step("head2");
    assert_says(&site.log("head2"), "taking the leader's snapshot");

    site.kill("head2");
    site.start("head2");
    site.await_whole();
    site.ok("qorum handover head2");
    site.kill("head1");
    assert_eq!(site.exit_status(&finished), 4);
    run_held(&site, "first", &held[0]);
    assert_eq!(site.json("qorum report --format json")[0]["jobs"], 2, "accounting came with the snapshot");
}
