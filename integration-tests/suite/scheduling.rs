//! Backfill, fairshare, preemption, and the commands that explain them.

use qorum_integration_tests::{Cluster, Sandbox, Terminal, assert_says, eventually, this_user};

#[test]
fn a_job_is_told_whom_it_would_delay_and_starts_on_the_advice() {
    let cluster = Cluster::start();
    let running = cluster.submit_gated("running", "-l ncpus=2,walltime=2:00:00");
    running.await_runs(1);
    let wide = cluster.submit_gated("wide", "-l ncpus=4,walltime=1:00:00");
    let long = cluster.submit_gated("long", "-l ncpus=2,walltime=5:00:00");
    assert_says(&cluster.comment(&long.id), &format!("It would delay job {}", wide.id));

    let outlook = |id: &str| cluster.json(&format!("checkjob --json {id}"))["jobs"][0].take();
    let ends = outlook(&running.id)["ends"].as_i64().unwrap();
    let starts = [&wide, &long].map(|job| outlook(&job.id)["estimate"]["start"].as_i64());
    assert_eq!(starts, [Some(ends), Some(ends + 3600)]);
    let clock = |time: i64| cluster.ok(&format!("date -d @{time} '+%a %b %e %T'"));
    assert_says(&cluster.ok(&format!("showstart {}", long.id)), &clock(ends + 3600));
    assert_says(cluster.job(&wide.id)["estimated"]["start_time"].as_str().unwrap(), &clock(ends));
    assert_eq!(cluster.ok("qstat -T | awk '$10 == \"Q\" && $11 != \"--\"' | wc -l"), "2");
    assert_eq!(cluster.ok("showq -i | awk '/^[0-9].*workq/ {print $1}' | xargs"), "2* 3");
    assert_eq!(cluster.json("showbf --json")["gaps"][0]["procs"], 2);
    assert_says(
        &cluster.ok("qsub --test-only -l ncpus=2,walltime=1:00:00 -- /bin/true"),
        "Estimated start now",
    );
    assert_eq!(cluster.json("showq --json")["jobs"].as_array().unwrap().len(), 3);

    let advice =
        cluster.ok(&format!("checkjob {} | sed -n 's/^With \\(.*\\) it would start now/\\1/p'", long.id));
    cluster.ok(&format!("qalter -l {advice} {}", long.id));
    long.await_runs(1);
    [running, long, wide].iter().for_each(|job| job.finish(0));
    assert_says(&cluster.refused("showstart 1").1, "Job has finished");
}

#[test]
fn a_trial_is_refused_as_the_job_would_be_and_uses_no_number() {
    let cluster = Cluster::start();
    assert_eq!(
        cluster.refused("qsub --test-only -l ncpus=99 -- /bin/true"),
        cluster.refused("qsub -l ncpus=99 -- /bin/true")
    );
    assert_says(&cluster.ok("qsub --test-only -h -- /bin/true"), "No estimate is possible");
    assert!(cluster.ok("qsub -h -- /bin/true").starts_with("1."));
}

#[test]
fn an_interactive_job_gets_the_next_cpu_past_a_flood() {
    let cluster = Cluster::start();
    let [most, last] = [("most", 3), ("last", 1)]
        .map(|(name, ncpus)| cluster.submit_gated(name, &format!("-l ncpus={ncpus}")));
    [&most, &last].iter().for_each(|job| job.await_runs(1));
    let flood = cluster.ok("qsub -J 1-100000 -l walltime=10:00 -- /bin/sleep 300");
    let terminal = Terminal::start(&cluster, "exec qsub -I -- bash --norc");
    let id = terminal.expect_job();
    last.finish(0);
    terminal.expect(&format!("qsub: job {id} ready\n"));
    assert_eq!(cluster.job(&flood)["job_state"], "Q");
}

#[test]
fn usage_and_the_policy_survive_a_failover() {
    let cluster = Cluster::with_failover(&Sandbox::default(), "");
    cluster.write("policy", include_bytes!("../../examples/moab-policy.qmgr"));
    cluster.ok("qmgr -a < policy");
    let job = cluster.start_gated("used");
    let hours = || {
        cluster.json("diagnose -f --json")["fairshare"]["totals"]
            .as_array()
            .unwrap()
            .iter()
            .filter_map(|it| it.as_f64())
            .sum::<f64>()
    };
    eventually("the running job is charged", || hours() > 0.0);
    job.finish(0);
    let before = hours();
    cluster.kill(&cluster.await_whole());
    assert!((hours() - before).abs() < 1e-9);
    let line = cluster.ok(&format!("mdiag -f | awk '$1 == \"{}*\" {{print $2, $3}}'", this_user().name));
    assert_eq!(line, "100.00 25.00+");
}

#[test]
fn an_express_job_suspends_or_requeues_another() {
    for (order, state, runs) in [("S", "S", 1), ("R", "Q", 2)] {
        let cluster = Cluster::start();
        cluster.ok(
            "qmgr -c 'create queue express queue_type = e, enabled = true, started = true, priority = 150'",
        );
        cluster.ok(&format!("qmgr -c 'set sched preemptive_sched = true, preempt_order = {order}'"));
        let normal = cluster.submit_gated("normal", "-l ncpus=4");
        normal.await_runs(1);
        let urgent = cluster.submit_gated("urgent", "-q express");
        urgent.await_runs(1);
        assert_eq!(cluster.job(&normal.id)["job_state"], state);
        assert_says(
            &cluster.ok(&format!("tracejob {}", normal.id)),
            &format!("preempted by job {}", urgent.id),
        );
        urgent.finish(0);
        normal.await_runs(runs);
        normal.let_exit(0);
        assert_eq!(cluster.exit_status(&normal.id), 0);
    }
}
