//! What earlier releases wrote, which every later one must open. `fixtures/make` wrote the archives.

use std::fs;

use bstr::ByteSlice;
use flate2::read::GzDecoder;
use qorum_integration_tests::{Cluster, Site};
use serde_json::json;

use super::*;

const FORMAT_1: &[u8] = include_bytes!("../../fixtures/format-1.tar.gz");

fn unpack(sandbox: &Sandbox) {
    tar::Archive::new(GzDecoder::new(FORMAT_1)).unpack(sandbox.path("")).unwrap();
}

fn assert_all_is_there(sandbox: &Sandbox) {
    let jobs = sandbox.json("qstat -x -t -f -F json")["Jobs"].take();
    let row = |(id, job): (&String, &Value)| {
        json!([id, job["job_state"], job["queue"], job["Variable_List"]["WORD"], job["Exit_status"]])
    };
    let mut found: Vec<Value> = jobs.as_object().unwrap().iter().map(row).collect();
    found.sort_by_key(|row| row[0].to_string());
    let expected = json!([
        ["1.example", "F", "workq", "finished", 4],
        ["2.example", "H", "workq", "held", null],
        ["3.example", "Q", "later", "queued", null],
        ["4.example", "R", "workq", "running", null],
        ["5.example", "F", "workq", "large", null],
        ["6[1].example", "X", "workq", "array", 0],
        ["6[2].example", "R", "workq", "array", null],
        ["6[3].example", "Q", "workq", "array", null],
        ["6[4].example", "Q", "workq", "array", null],
        ["6[].example", "B", "workq", "array", null],
        ["7.example", "F", "workq", "late", 5],
    ]);
    assert_eq!(json!(found), expected);
    assert_eq!(jobs["2.example"]["Priority"], 7);
    assert_says(&sandbox.ok("qmgr -c 'list server'"), "job_history_duration = 500000:00:00");
    assert_says(&sandbox.ok("pbsnodes node01"), "offline");

    sandbox.ok("qorum backup again");
    let saved = fs::read(sandbox.path("again")).unwrap();
    for job in ["held", "queued", "running", "array"] {
        assert!(saved.contains_str(format!("# the script of {job}\n")), "{job}");
    }
}

#[test]
fn a_data_folder_of_format_1_opens() {
    let sandbox = Sandbox::default();
    unpack(&sandbox);
    let cluster = Cluster::start_in(&sandbox, "dir");
    assert_all_is_there(&cluster);
    assert_eq!(cluster.ok("qsub -h -- /bin/true"), "8.example");
}

#[test]
fn a_backup_of_format_1_is_restored_under_a_new_ca() {
    let site = Site::default();
    unpack(&site);
    assert_says(
        &site.set_up("qorum restore backup --name head1", "head1"),
        "every other host must join again",
    );
    site.start("head1");
    site.add("login");
    assert_all_is_there(&site);
    assert_eq!(site.ok("qsub -h -- /bin/true"), "1000008.example");
}
