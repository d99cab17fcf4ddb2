//! `qorum recover`.

use qorum_integration_tests::{Site, eventually};
use qorum_server::{
    disk::{Disk, Folder},
    head::LogWrite,
};

use super::*;

const RECOVER: &str = "qorum recover --config head1/qorum.toml";

#[test]
fn a_lone_survivor_becomes_the_cluster_and_the_others_must_resync() {
    let site = Site::with(&["head2", "witness", "node1"]);
    let (job, held) = (site.start_gated("throughout"), submit_held(&site, "held", 0));
    assert_refused(&site, &format!("{RECOVER} --yes"), "a server is running");
    site.kill("head1");
    let lost = site.ok("qsub -h -- /bin/true");
    site.kill("head2");
    site.kill("witness");

    let asked = site.run(&format!("echo yes | {RECOVER}"));
    assert_eq!(asked.code, Some(1));
    assert_says(&asked.stdout, "2 unfinished jobs and job ids up to 2");
    assert_says(&asked.stdout, "the others (head2, witness) acknowledged after that will be lost");
    assert_says(&asked.stderr, "nothing was changed; --yes");
    assert_says(&site.ok(&format!("{RECOVER} --yes")), "Scheduling is off");
    site.start("head1");
    let status = site.await_status("head1 leads alone", |status| members(status) == "head1:leader");
    assert!(status["epoch"].as_u64() > Some(1));
    assert_refused(&site, &format!("qstat {lost}"), "Unknown Job Id");
    let next = site.ok("qsub -- /bin/true");
    assert_eq!(next, "1000003.site");
    job.finish(5);
    assert_eq!(site.job(&next)["job_state"], "Q");

    // Together they are a majority of the old cluster.
    for server in ["head2", "witness"] {
        site.try_start(server);
    }
    for server in ["head2", "witness"] {
        assert_says(&site.await_end(server), "restored or recovered without it");
        assert!(!site.try_start(server));
        assert_says(&site.log(server), &format!("qorum resync --config {server}/qorum.toml"));
        assert_says(&site.run(&format!("qorum recover --config {server}/qorum.toml")).stdout, "given up");
        site.ok(&format!("qorum resync --config {server}/qorum.toml"));
        site.start(server);
    }
    site.await_whole();
    site.kill("head1");
    site.ok("qmgr -c 'set server scheduling = True'");
    run_held(&site, "held", &held);
}

/// Adds an entry that no server can apply, and gives its index.
fn poison_log(site: &Site) -> u64 {
    let (disk, mut opened) = Disk::open(&Folder::within(&site.path("head1/data"))).unwrap();
    let mut entry = disk.log.from(0).last().unwrap().unwrap();
    (entry.index, entry.data) = (entry.index + 1, vec![0xff; 8].into());
    let (index, vote) = (entry.index, opened.recovered.hard_state);
    let write =
        LogWrite { number: 0, vote: (vote.term, vote.vote), install: None, entries: vec![entry], commit: 0 };
    opened.appender.write(write, &disk).and_then(|()| opened.appender.sync()).unwrap();
    index
}

#[test]
fn an_entry_that_crashes_every_server_can_be_skipped() {
    let site = Site::with(&["node1"]);
    let held = submit_held(&site, "held", 0);
    site.kill("head1");
    let index = poison_log(&site);
    let folder = Folder::within(&site.path("head1/data"));
    eventually("the log is let go", || !folder.is_in_use());
    let advice = format!("qorum recover --skip-entry {index}");
    site.try_start("head1");
    assert_says(&site.await_end("head1"), &advice);
    assert_says(&site.run(&format!("{RECOVER} --yes")).stderr, &advice);
    assert_refused(&site, &format!("{RECOVER} --yes --skip-entry {}", index + 99), "there is no entry");

    assert_says(&site.ok(&format!("{RECOVER} --yes --skip-entry {index}")), "skipped entries");
    site.start("head1");
    site.ok("qmgr -c 'set server scheduling = True'");
    run_held(&site, "held", &held);
}
