//! A damaged, foreign or missing data folder, and `qorum resync`.

use std::{fs, path::Path};

use bstr::ByteSlice;
use qorum_integration_tests::{Cluster, Site, eventually};

use super::*;

const FOLDER: &str = "head1/data/server";

/// Versions of a file that are empty, or cut short or changed: at even steps, and within its jobs' records.
fn damaged_versions(path: &Path, steps: usize) -> Vec<(String, Vec<u8>)> {
    let whole = fs::read(path).unwrap();
    // sled pads its files with zeros.
    let used = whole.iter().rposition(|byte| *byte != 0);
    let even = (1..=steps).filter_map(|step| Some(used? * step / steps));
    let marks = ["echo before $WORD", "WORD=before\0", "before-deleted.out", "after-deleted.out"];
    let records = marks.iter().filter_map(|mark| whole.rfind(mark));
    let mut versions = vec![("emptied".to_owned(), Vec::new())];
    for at in even.chain(records) {
        versions.push((format!("cut at {at}"), whole[..at].to_vec()));
        versions.push((format!("flipped at {at}"), flipped(&whole, at)));
    }
    versions
}

/// Jobs and history, both in a snapshot and in the log after it.
fn well_used_site() -> Site {
    let site = Site::with(&[]);
    let some_jobs = |name| {
        site.ok(&format!("qdel {}", submit_held(&site, &format!("{name}-deleted"), 0)));
        submit_held(&site, name, 20_000);
    };
    some_jobs("before");
    let snapshot = || site.ok(&format!("cksum {FOLDER}/snapshot"));
    let first = snapshot();
    site.ok(&format!("qdel {}", submit_held(&site, "large", LARGE_BYTES)));
    eventually("a snapshot is saved", || snapshot() != first);
    site.kill("head1");
    site.start("head1");
    some_jobs("after");
    // These share one script, so only the log tells of the later ones.
    site.ok("for job in {1..20}; do qsub -h -- /bin/true; done");
    site
}

fn check_damage(steps: usize) {
    let site = well_used_site();
    let contents = || site.json("qstat -x -f -F json")["Jobs"].take();
    let before = contents();
    site.kill("head1");
    site.ok(&format!("rm {FOLDER}/ballast; cp -r {FOLDER} whole"));
    let serves_all_or_refuses = |damage: &str| {
        site.try_start("head1");
        let is_accepted = || site.log("head1").contains("history and scripts are whole");
        eventually("the folder is checked", || is_accepted() || site.has_ended("head1"));
        if is_accepted() {
            eprintln!("serving with {damage}");
            assert!(contents() == before, "jobs differ with {damage}");
            // It is whole only if every job has its script.
            site.ok("qorum backup saved");
            site.kill("head1");
        } else {
            let log = site.log("head1");
            assert!(log.contains("qorum resync") || log.contains("later release"), "{damage}: {log}");
        }
        site.ok(&format!("rm -rf {FOLDER}; cp -r whole {FOLDER}"));
    };
    for name in site.ok("cd whole; ls -d * */*").lines() {
        let path = site.path(FOLDER).join(name);
        for (how, bytes) in if path.is_file() { damaged_versions(&path, steps) } else { Vec::new() } {
            fs::write(&path, bytes).unwrap();
            serves_all_or_refuses(&format!("{name} {how}"));
        }
        site.ok(&format!("rm -r {FOLDER}/{name}"));
        serves_all_or_refuses(&format!("{name} missing"));
    }
    site.start("head1");
    assert_eq!(contents(), before);
}

#[test]
fn a_damaged_folder_is_refused_unless_nothing_is_missing() {
    check_damage(1);
}

#[test]
#[ignore = "slow"]
fn slow_a_folder_damaged_in_many_places_is_refused_unless_nothing_is_missing() {
    check_damage(15);
}

#[test]
fn a_foreign_or_missing_folder_is_refused_and_resync_resteps_it() {
    let site = Site::with(&["head2", "witness", "node1"]);
    let held = submit_held(&site, "held", 0);
    site.set_up("qorum init --name head1", "head7");
    assert_refused(&site, "qorum resync --config head1/qorum.toml", "stop it first");
    site.kill("head1");
    site.kill("witness");
    for (replace, reason) in [
        ("true", "it is missing"),
        ("cp -r witness/data/server head1/data", "it belongs to witness, and this is head1"),
        ("cp -r head7/data/server head1/data", "it belongs to another cluster"),
    ] {
        site.ok(&format!("rm -rf {FOLDER}; {replace}"));
        assert!(!site.try_start("head1"));
        assert_says(&site.log("head1"), reason);
        assert_says(&site.log("head1"), "qorum resync --config head1/qorum.toml");
    }
    assert_refused(&site, "qorum recover --yes --config head1/qorum.toml", "another cluster");

    site.start("witness");
    assert_says(&site.ok("qorum resync --config head1/qorum.toml"), "The old data is in");
    site.await_status("it is a learner", |status| {
        let members = status["members"].as_array().unwrap();
        members.len() == 3 && members[2]["id"] == 4 && members[2]["voter"] == false
    });
    site.start("head1");
    site.await_whole();
    site.ok("qorum handover head1");
    run_held(&site, "held", &held);
}

#[test]
fn a_server_put_back_to_an_older_copy_of_its_folder_stops() {
    let site = Site::with(&["head2", "witness"]);
    site.kill("witness");
    site.ok("cp -r witness/data/server older");
    site.start("witness");
    site.ok("qsub -h -- /bin/true");
    site.await_whole();
    site.kill("witness");
    site.ok("rm -r witness/data/server; mv older witness/data/server");
    site.try_start("witness");
    assert_says(&site.await_end("witness"), "lacks entries that it had acknowledged");
}

#[test]
fn a_local_cluster_starts_without_a_damaged_server_and_resync_mends_it() {
    let sandbox = Sandbox::default();
    let first = Cluster::with_failover(&sandbox, "");
    let held = submit_held(&first, "held", 0);
    first.await_whole();
    first.stop();
    sandbox.ok(&format!("rm -r dir/{FOLDER}/log"));

    let second = Cluster::launch(&sandbox, "qorum local --heads 2 --dir dir 2>complaint");
    eventually("it is reported", || sandbox.read("complaint").contains("qorum resync"));
    second.ok("qorum resync --config dir/head1/qorum.toml");
    second.await_whole();
    second.stop();

    let third = Cluster::with_failover(&sandbox, "");
    third.ok("qorum handover head1");
    run_held(&third, "held", &held);
}
