//! Output that tools parse, and attributes that users change.

use nix::{sched::CloneFlags, unistd::sethostname};
use qorum_integration_tests::{Cluster, in_namespaces};

#[test]
fn json_carries_hostile_values_unchanged() {
    let cluster = Cluster::start();
    let values = [
        ("QUOTES", r#"it's "quoted""#),
        ("SLASHES", r"a\b\\c\,d\"),
        ("LINES", "one,\ntwo\r\n\tthree=3"),
        ("ESCAPE", "\x1b[31m\u{7f}é"),
        ("EMPTY", ""),
        ("BASH_FUNC_greet%%", "() {  echo 'a, b'\n}"),
    ];
    let submitted =
        cluster.command("qsub").args(["-h", "-V", "--", "/bin/true"]).envs(values).output().unwrap();
    let job = cluster.job(str::from_utf8(&submitted.stdout).unwrap().trim());
    values.iter().for_each(|(name, value)| assert_eq!(job["Variable_List"][name], *value));
    let id = cluster.ok(r"BYTES=$'\xff\xfe' qsub -h -V -- /bin/true");
    assert_eq!(cluster.ok("qstat -f -F json | LC_ALL=C tr -dc '\\377\\376'"), "");
    assert!(cluster.job(&id)["Variable_List"]["BYTES"].is_string());
}

#[test]
fn the_attribute_decides_the_json_type() {
    let cluster = Cluster::start();
    let job = cluster.job(&cluster.ok("qsub -h -N 123 -v run=007 -l ncpus=2 -- /bin/true"));
    assert_eq!([&job["Job_Name"], &job["Variable_List"]["run"]], ["123", "007"]);
    assert_eq!(job["Resource_List"]["ncpus"], 2);
}

#[test]
fn several_jobs_make_one_json_document() {
    let cluster = Cluster::start();
    let ids = [(); 3].map(|()| cluster.ok("qsub -h -- /bin/true"));
    let listed = cluster.json(&format!("qstat -f -F json {}", ids.join(" ")));
    assert!(listed["Jobs"].as_object().unwrap().keys().eq(&ids), "{listed:#}");
}

#[test]
fn control_bytes_reach_the_job_but_no_terminal() {
    let cluster = Cluster::start();
    cluster.ok(r"qsub -W block=true -o out -A $'a\e[2J' -v $'COLOUR=\e[31m' -- /usr/bin/printenv COLOUR");
    cluster.ok(r#"qmgr -c $'set node node01 comment = "b\e[2J"'"#);
    assert_eq!(cluster.read("out"), "\x1b[31m\n");
    let shown = cluster.ok("qstat -xf; qstat -xfw; pbsnodes -a; qmgr -c 'list node node01'; cat dir/*/log");
    assert!(shown.contains("[2J") && !shown.contains('\x1b'), "{shown:?}");
}

#[test]
#[ignore = "needs root"]
fn a_long_server_name_never_cuts_the_number() {
    in_namespaces(CloneFlags::CLONE_NEWUTS, || {
        sethostname("head.cluster.dept.example.org").unwrap();
        let cluster = Cluster::start();
        let id = cluster.ok("qsub -h -J 100000-100001 -- /bin/true");
        let (number, server) = id.split_once('.').unwrap();
        assert_eq!(server, "head.cluster.dept.example.org");
        for spelling in [number, &format!("{number}.head"), &id] {
            assert!(cluster.ok(&format!("qstat -w '{spelling}'")).contains(&id), "{spelling}");
        }
        assert!(cluster.ok("qstat -t").contains(&number.replace("[]", "[100001].")));
    });
}

#[test]
fn qalter_changes_all_that_it_names_or_nothing() {
    let cluster = Cluster::start();
    let id = cluster.ok("qsub -h -- /bin/true");
    cluster.ok(&format!("qalter -N renamed -l walltime=90 {id}"));
    cluster.refused(&format!("qalter -N again -l ncpus=500 {id}"));
    let job = cluster.job(&id);
    assert_eq!([&job["Job_Name"], &job["Resource_List"]["walltime"]], ["renamed", "00:01:30"]);
}

#[test]
fn qmgr_sets_lists_and_unsets_and_fails_after_an_error() {
    let cluster = Cluster::start();
    let limit = "resources_max.walltime = 01:00:00";
    cluster.ok(&format!("qmgr -c 'set queue workq {limit}'"));
    assert!(cluster.ok("qmgr -c 'list queue workq'").contains(limit));
    cluster.refused("qsub -l walltime=2:00:00 -- /bin/true");
    cluster.ok("qmgr -c 'unset queue workq resources_max.walltime'");
    assert!(!cluster.ok("qmgr -c 'list queue workq'").contains(limit));
    cluster.refused("printf 'set server nosuch = 1\\nset server comment = fine\\n' | qmgr");
}

#[test]
fn a_job_starts_as_soon_as_its_queue_or_node_may_run_it() {
    let cluster = Cluster::start();
    for (name, switch, off, on) in
        [("a", "queue workq started", "false", "true"), ("b", "node node01 state", "offline", "free")]
    {
        cluster.ok(&format!("qmgr -c 'set {switch} = {off}'"));
        let job = cluster.submit_gated(name, "");
        assert_eq!(cluster.job(&job.id)["job_state"], "Q");
        cluster.ok(&format!("qmgr -c 'set {switch} = {on}'"));
        job.finish(0);
    }
}
