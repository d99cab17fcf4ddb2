//! `qorum simulate`.

use qorum_integration_tests::{Cluster, Sandbox, assert_says};

/// Each is its submit time, run time, processors, requested time and user.
fn swf(jobs: &[[i64; 5]]) -> String {
    let line = |(number, [submit, run, procs, asked, user]): (u32, &[i64; 5])| {
        format!("{number} {submit} -1 {run} {procs} -1 -1 {procs} {asked} -1 1 {user} 1 -1 -1 -1 -1 -1\n")
    };
    "; A comment\n\n".to_owned() + &(1..).zip(jobs).map(line).collect::<String>()
}

const JOBS: [[i64; 5]; 6] = [
    [0, 50, 3, 100, 1],
    [10, 500, 4, 200, 2],
    [20, 200, 1, 200, 3],
    [30, 70, 1, 70, 3],
    [40, 0, 1, 60, 3],
    [50, 5, 9, 60, 3],
];
const EASY: &str = "job,submit,start,end,procs\n1,0,0,50,3\n2,10,100,300,4\n3,20,300,500,1\n4,30,30,100,1\n";

#[test]
fn easy_backfills_by_requested_times_however_the_log_was_saved() {
    let (sandbox, log) = (Sandbox::default(), swf(&JOBS));
    sandbox.write("plain", &log);
    sandbox.write("windows", format!("\u{feff}{}", log.replace('\n', "\r\n")));
    sandbox.write("nodes", "# Two alike\r\nn1 np=2 bigmem\r\n\r\nn2 NCPUS=2 mem=8gb\r\n");
    sandbox.ok("gzip < plain > packed");
    for input in ["plain --procs 4", "windows --procs 4", "packed --procs 4", "plain --nodes nodes"] {
        let said = sandbox.ok(&format!("qorum simulate {input} --policy easy --out jobs.csv"));
        assert_eq!(sandbox.read("jobs.csv"), EASY, "{input}");
        ["1 skipped with no run time", "1 refused"].iter().for_each(|line| assert_says(&said, line));
    }
    let figures = sandbox.json("qorum simulate plain --procs 4 --policy easy --json");
    assert_eq!(
        (figures["longest_wait"].as_u64(), figures["utilisation"].as_f64().map(f64::round)),
        (Some(280), Some(61.0))
    );
}

#[test]
fn a_script_sets_the_policy_and_a_name_stays_text_in_the_page() {
    let sandbox = Sandbox::default();
    sandbox.write("log", swf(&[[0, 60, 1, 60, 7]; 2]).replace(" 7 ", " <b>ana "));
    sandbox.write(
        "script",
        "create node n1\nset node n1 resources_available.ncpus = 2\nset server max_user_run = 1\n",
    );
    sandbox.ok("qorum simulate log --qmgr script --out jobs.csv --html page.html");
    assert_says(&sandbox.read("jobs.csv"), "2,0,60,120,1");
    let page = sandbox.read("page.html");
    assert!(page.contains("&lt;b&gt;ana") && !page.contains("<b>") && page.matches("<svg").count() == 3);
}

#[test]
fn a_clusters_own_accounting_nodes_and_settings_replay() {
    let cluster = Cluster::start();
    cluster.ok("qsub -W block=true -l select=2:ncpus=2:mem=1gb -- /bin/sleep 2");
    cluster.ok("qorum report; pbsnodes -a > nodes; qmgr -c 'print server' > site");
    let accounting = cluster.folder_of("head1").join("data/server/accounting");
    for nodes in ["--nodes nodes", "--procs 4"] {
        let figures =
            cluster.json(&format!("qorum simulate {} {nodes} --qmgr site --json", accounting.display()));
        assert_eq!(
            (figures["jobs"].as_u64(), figures["utilisation"].as_f64().map(f64::round)),
            (Some(1), Some(100.0))
        );
    }
}

#[test]
fn a_fault_in_an_input_is_named_by_its_line() {
    let sandbox = Sandbox::default();
    sandbox.write("good", swf(&JOBS));
    sandbox.write("bad", swf(&JOBS).replace(" 500 ", " long "));
    sandbox.write("script", "\nset sched priority_weights = luck=1\n");
    sandbox.write("empty", "");
    for (arguments, expected) in [
        ("bad --procs 4", "line 4: field 4"),
        ("good --procs 4 --qmgr script", "line 2"),
        ("good --nodes script", "has no ncpus"),
        ("good --procs 4 --out good", "is an input"),
        ("good", "give --procs"),
        ("empty --procs 4", "no job ran"),
    ] {
        assert_says(&sandbox.refused(&format!("qorum simulate {arguments}")).1, expected);
    }
}

#[test]
#[ignore = "slow without optimisation"]
fn slow_the_default_policy_halves_the_slowdown_of_easy() {
    let replay = |trace: &str, procs: u32, policy: &str| {
        let path = std::fs::canonicalize(format!("integration-tests/traces/{trace}.swf.gz")).unwrap();
        let figures = Sandbox::default()
            .json(&format!("qorum simulate {} --procs {procs} --policy {policy} --json", path.display()));
        let figures =
            ["bounded_slowdown", "p99_wait", "longest_wait"].map(|name| figures[name].as_f64().unwrap());
        println!("{trace}, {policy}: {figures:?}");
        figures
    };
    let [easy, default] = ["easy", "default"].map(|policy| replay("KTH-SP2-1996", 100, policy));
    assert_eq!([(easy[0] * 10.0).round() / 10.0, easy[1], easy[2]], [92.7, 76_052.0, 262_194.0]);
    assert!(default.iter().zip([46.0, 76_052.0, 393_000.0]).all(|(figure, most)| *figure <= most));
    let [easy, default] = ["easy", "default"].map(|policy| replay("CERIT-SC-2013", 2176, policy));
    assert!(default[0] < easy[0]);
}
