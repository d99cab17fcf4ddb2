//! What the API says of jobs, users, nodes and the plan.

use qorum_integration_tests::{Cluster, assert_says};
use serde_json::{Value, json};

use super::{Monitor, ids_in};

#[test]
fn jobs_are_filtered_sorted_and_paged_over_history_with_arrays_folded() {
    let cluster = Cluster::start();
    cluster.ok("qsub -N Blast -A Genomes -W block=true -- /bin/true");
    let monitor = Monitor::new(&cluster);
    assert_eq!(monitor.ids("scope=all"), "1");
    cluster.run("qsub -N fold -W block=true -- /bin/false");
    cluster.ok("qsub -N sweep -J 1-3 -W block=true -- /bin/true");
    cluster
        .ok("qsub -h -N -1+1 -A '=1+1' -l ncpus=3 -- /bin/true; qsub -h -N blast2 -l ncpus=2 -- /bin/true");
    for (query, ids) in [
        ("", "5 4"),
        ("scope=all", "5 4 3[] 2 1"),
        ("scope=finished&order=asc", "1 2 3[]"),
        ("scope=all&q=BLAST", "5 1"),
        ("scope=all&q=blast+genom", "1"),
        ("scope=all&state=failed,held", "5 4 2"),
        ("scope=all&sort=cpus&limit=2", "4 5"),
        ("scope=all&sort=cpus&offset=2&limit=2", "3[] 2"),
        ("scope=all&array=3", "3[3] 3[2] 3[1]"),
        ("scope=all&node=node01&state=succeeded", "3[3] 3[2] 3[1] 1"),
        ("scope=all&queue=other", ""),
    ] {
        assert_eq!(monitor.ids(query), ids, "{query}");
    }
    assert_eq!(monitor.get("jobs/3[]")["job"]["subjobs"], json!({"queued": 0, "running": 0, "finished": 3}));
    assert_eq!(monitor.get("jobs/2")["job"], monitor.get("jobs?scope=all&q=fold")["jobs"][0]);
    assert_eq!(monitor.get("users")["users"][0]["finished"], 5);
    let sheet = monitor.call("jobs?format=csv&order=asc").1;
    assert_says(&sheet, "\n4,\"'-1+1\",");
    assert_says(&sheet, ",\"'=1+1\",\"held\",");

    for (call, status, cause) in [
        ("jobs?state=asleep", 400, "asleep"),
        ("jobs?limit=10001", 400, "10000 at most"),
        ("jobs?colour=red", 400, "colour"),
        ("jobs?offset=-1", 400, "offset"),
        ("jobs/3[1-2]", 400, "one job"),
        ("jobs/3[2-1]/outlook", 400, "not a job id"),
        ("jobs/%ff", 400, "{\"error\":"),
        ("jobs/99", 404, "Unknown Job Id"),
        ("jobs/1/outlook", 404, "finished"),
        ("series?node=absent", 404, "absent"),
    ] {
        let answer = monitor.call(call);
        assert_eq!((answer.0, answer.1.contains(cause)), (status, true), "{call}: {}", answer.1);
    }
    cluster.ok("qdel -x 3[]");
    assert_eq!([monitor.ids("scope=finished"), monitor.ids("scope=all&array=3")], ["2 1", ""]);
    cluster.ok("qmgr -c 'set server job_history_enable = false'; qdel 4");
    assert_eq!((monitor.ids("scope=all"), monitor.call("jobs/1").0), ("5".into(), 404));
}

#[test]
fn a_monitor_is_told_only_what_has_changed() {
    let cluster = Cluster::start();
    let monitor = Monitor::new(&cluster);
    cluster.ok("qsub -W block=true -- /bin/true; for _ in 1 2 3; do qsub -h -- /bin/true; done");
    let mut last = monitor.get("changes?limit=2");
    assert_eq!((ids_in(&last), &last["reset"], &last["more"]), ("2 3".into(), &json!(true), &json!(true)));
    let mut next = || {
        last = monitor.get(&format!("changes?since={}", last["cursor"].as_str().unwrap()));
        assert_eq!([&last["reset"], &last["more"]], [false, false]);
        last.clone()
    };
    assert_eq!([ids_in(&next()), ids_in(&next())], ["4", ""]);
    cluster.ok("qalter -N renamed 3");
    assert_eq!(
        next()["jobs"].as_array().unwrap().iter().map(|job| &job["name"]).collect::<Vec<_>>(),
        ["renamed"]
    );
    cluster.ok("qdel 2; qsub -W block=true -- /bin/true");
    assert_eq!(ids_in(&next()), "2 5");
    cluster.ok("qdel -x 4");
    assert_eq!(next()["removed"], json!(["4"]));
}

#[test]
fn use_is_shown_beside_requests_and_a_wait_beside_its_cause() {
    let cluster = Cluster::start();
    let monitor = Monitor::new(&cluster);
    let idle = cluster.submit_gated("idle", "-l ncpus=3,mem=4gb,walltime=1:00:00");
    idle.await_runs(1);
    cluster.ok("qsub -N hungry -- /usr/bin/perl -e 'vec($x, 375 << 20, 8) = 1; sleep 300'");
    let wide = cluster.ok("qsub -l ncpus=4,walltime=600 -- /bin/true");
    cluster.ok("pbs_rsub -N course -R 203506011000 -D 3600 -l ncpus=2; pbsnodes -C '<b>fan</b>' node01");

    let has_one = |page: &Value| page["total"] == 1;
    let wasteful = &monitor.await_that("jobs?mark=wasteful", has_one)["jobs"][0];
    assert_eq!(
        (&wasteful["id"], &wasteful["wastes"]),
        (&json!("1"), &json!({"cpu": true, "mem": true, "time": false}))
    );
    let pressing = &monitor.await_that("jobs?mark=pressing", has_one)["jobs"][0];
    assert_eq!((&pressing["id"], &pressing["presses"]["mem"]), (&json!("2"), &json!(true)));
    let is_full = |point: &Value| (375 << 20..=400 << 20).contains(&point["mem"].as_u64().unwrap());
    let hungry = monitor.await_that("jobs/2", |job| job["usage"].as_array().unwrap().iter().any(is_full));
    assert_says(hungry["events"][1]["text"].as_str().unwrap(), "Job Run on exec_vnode (node01:");

    let (outlook, checked) =
        (monitor.get("jobs/3/outlook"), &cluster.json(&format!("checkjob --json {wide}"))["jobs"][0]);
    assert_eq!(checked["cause"], format!("Not Running: {}", outlook["cause"].as_str().unwrap()));
    assert_eq!(outlook["estimated_start"], checked["estimate"]["start"]);
    let plan = monitor.get("plan");
    let bars = plan["bars"]
        .as_array()
        .unwrap()
        .iter()
        .map(|bar| format!("{} {} {}", bar["kind"], bar["name"], bar["cpus"]));
    assert_eq!(
        bars.collect::<Vec<_>>().join(", ").replace('"', ""),
        "planned STDIN 4, reservation course 2, running idle 3, running hungry 1"
    );
    assert_eq!(plan["bars"][0]["start"], outlook["estimated_start"]);

    let (overview, node) = (monitor.get("overview"), &monitor.get("nodes")["nodes"][0]);
    assert_eq!([&overview["mem"]["allocated"], &overview["mem"]["free"]], [4496u64 << 20, 3696 << 20]);
    assert_eq!(overview["queues"][1]["jobs"], json!({"running": 2, "queued": 1}));
    assert_eq!([&node["state"], &node["comment"]], ["full", "<b>fan</b>"]);
    let user = &monitor.get("users")["users"][0];
    assert_eq!(["running", "waiting", "wasteful", "pressing", "cpus"].map(|key| &user[key]), [2, 1, 1, 1, 4]);
    let metrics = monitor.fetch("/metrics").1;
    assert_says(&metrics, "\nqorum_jobs{queue=\"workq\",state=\"running\"} 2\n");
    assert!(!metrics.contains("\"R4\""), "{metrics}");

    cluster.ok("qmgr -c 'set server scheduling = false'; qsig -s suspend 1");
    let user = &monitor.get("users")["users"][0];
    assert_eq!(["running", "waiting", "cpus"].map(|key| &user[key]), [1, 2, 1]);
}
