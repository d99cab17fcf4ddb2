//! `qorum backup` and `qorum restore`.

use std::fs;

use bstr::ByteSlice;
use qorum_integration_tests::{Site, eventually};

use super::*;

#[test]
fn a_backup_comes_up_on_a_new_host_and_the_others_return() {
    let site = Site::with(&["node1"]);
    site.ok("qmgr -c 'create queue later queue_type=execution,enabled=true'");
    let finished = site.submit("finished", "", "exit 4");
    assert_eq!(site.exit_status(&finished), 4);
    let held = submit_held(&site, "held", LARGE_BYTES);
    let (throughout, ends_unseen) = (site.start_gated("throughout"), site.start_gated("unseen"));
    let once = site.submit_gated("once", "-r n");
    once.await_runs(1);
    assert_says(&site.ok("qorum backup saved"), "Wrote");
    assert_eq!(site.ok("stat -c %a saved"), "600");
    ends_unseen.finish(0);
    once.finish(0);
    let forgotten = site.start_gated("forgotten");

    site.kill("head1");
    let said = site.set_up("qorum restore saved --name head9 --skip-ids 100", "head9");
    assert_says(&said, "4 unfinished jobs and job ids up to 5");
    assert_says(&said, "Scheduling is off");
    site.start("head9");
    let address = config_of(&site, "head9").server.listen;
    site.configure("login", &format!("[[heads]]\nname = 'head9'\naddress = '{address}'"));
    site.ok(&format!("{} | qorum join - --config node1/qorum.toml", site.invite("node1")));
    for host in ["login", "node1"] {
        site.kill(host);
        site.start(host);
    }
    let status = site.status();
    assert_eq!(members(&status), "head9:leader");
    assert!(status["epoch"].as_u64() > Some(1));
    assert_eq!(site.exit_status(&finished), 4);
    assert_eq!(site.ok("qsub -q later -- /bin/true"), "106.site");
    site.ok("qorum report");
    let records = site.ok("cut -d ';' -f 2,3 head9/data/server/accounting/2*");
    for record in [format!("E;{finished}"), "Q;106.site".into()] {
        assert_eq!(records.lines().filter(|line| *line == record).count(), 1, "{record} in {records}");
    }

    throughout.finish(7);
    // Its node may still know how it ended. If not, it is queued again.
    eventually("the ended job is settled", || site.job(&ends_unseen.id)["job_state"] != "R");
    site.await_state(&once.id, "F");
    eventually("the unknown job is killed", || {
        !fs::exists(format!("/proc/{}", forgotten.runs()[0])).unwrap()
    });
    assert_eq!(site.json("qstat -B -f -F json")["Server"]["site"]["scheduling"], "False");
    assert_eq!((ends_unseen.runs().len(), once.runs().len()), (1, 1));
    site.ok("qmgr -c 'set server scheduling = True'");
    run_held(&site, "held", &held);
    assert_eq!(site.exit_status(&ends_unseen.id), 0);
    assert_eq!(once.runs().len(), 1);
}

#[test]
fn a_backup_under_load_holds_one_moment() {
    const BACKUPS: usize = 5;
    let site = Site::with(&["node1"]);
    submit_held(&site, "large", LARGE_BYTES);
    site.under_submissions("-j oe -o /dev/null -v N=$N -J 1-3 -- /bin/echo $N", || {
        (0..BACKUPS).for_each(|number| drop(site.ok(&format!("qorum backup saved{number}"))));
    });
    for number in 0..BACKUPS {
        let host = format!("head1{number}");
        site.set_up(&format!("qorum restore saved{number} --name {host} --skip-ids 0"), &host);
        site.start(&host);
        let there = |line| site.ok(&format!("export QORUM_SOCKET={host}/run/relay.sock; {line}"));
        let next: usize = there("qsub -- /bin/true | cut -d. -f1").parse().unwrap();
        let every_id: Vec<String> = (1..=next).map(|id| id.to_string()).collect();
        assert_eq!(there("qselect -x | cut -d. -f1 | tr -d '[]'"), every_id.join("\n"));
    }
}

#[test]
fn a_damaged_backup_is_refused_and_leaves_nothing() {
    let site = Site::with(&[]);
    submit_held(&site, "held", LARGE_BYTES);
    assert_refused(&site, "qorum backup absent/saved", "cannot write");
    site.ok("qorum backup saved");
    let whole = fs::read(site.path("saved")).unwrap();
    let cut = [0, 3, whole.len() / 2, whole.len() - 1].map(|length| whole[..length].to_vec());
    let altered = [0, 20, 150, 400, whole.len() / 2, whole.len() - 1].map(|at| flipped(&whole, at));
    let restore = format!("qorum restore damaged --name head9 {}", site.place("head9"));
    for damaged in cut.into_iter().chain(altered).chain([[&whole[..], b"\n"].concat()]) {
        site.write("damaged", damaged);
        assert_refused(&site, &restore, "cut short or altered");
    }
    let snapshot = "head1/data/server/snapshot";
    eventually("a snapshot holds the job", || fs::read(site.path(snapshot)).unwrap().contains_str("held"));
    site.ok(&format!("cp {snapshot} damaged"));
    assert_refused(&site, &restore, "lacks the scripts");
    assert!(!site.path("head9").exists());
}

#[test]
fn a_backup_asked_of_the_witness_restores_a_head_in_place_with_its_ca() {
    let site = Site::with(&["witness"]);
    site.ok("qorum handover witness");
    let held = submit_held(&site, "held", 0);
    site.ok("qorum backup saved");
    site.kill("head1");
    let address = config_of(&site, "head1").server.listen;
    let folders = "--config head1/qorum.toml --data-dir head1/data --run-dir head1/run";
    site.ok(&format!(
        "rm -r head1; qorum restore saved --name head1 {folders} --address {address} --listen {address}"
    ));
    site.start("head1");
    assert_says(&site.await_end("witness"), "restored or recovered without it");
    site.ok("qorum resync --config witness/qorum.toml");
    site.start("witness");
    site.await_in_step("witness");
    assert_eq!(site.ok("qselect"), held);
}
