//! Jobs with sisters: their tasks, limits, usage and failures.

use super::*;

const SPREAD: &str = "-l select=3:ncpus=1:mem=100mb -l place=scatter";

#[test]
fn tasks_have_the_jobs_environment_and_their_own_streams_status_and_folders() {
    let cluster = three_nodes();
    let script = r#"
        pbsdsh -s sh -c 'echo $PBS_NODENUM $WORD $NCPUS $(ls -d $TMPDIR $SCRATCHDIR | grep -o "node0[0-9]" | uniq)'
        pbsdsh -c 5 sh -c 'echo $PBS_NODENUM' | sort | xargs
        pbsdsh -h node02 -- sh -c 'exit 3' 2>&1; echo "pbsdsh $?"
        head -c 3000000 /dev/zero | pbs_tmrsh node02 sh -c 'wc -c; echo complaint >&2; exit 5'; echo "status $?"
        pbs_tmrsh node02.some.domain -n echo '$WORD'
        pbs_remsh node02 'pbs_remsh node01 echo $WORD | rev'
        pbs_tmrsh node02 absent 2>&1; echo "status $?"
        pbs_tmrsh node03 true 2>/dev/null; echo "status $?"
    "#;
    let select =
        "select=1:host=node01:ncpus=2:mpiprocs=2:ompthreads=1:scratch_local=1mb+1:ncpus=3:scratch_local=1mb";
    let expected = "0 hello 1 node01\n1 hello 1 node01\n2 hello 3 node02\n0 0 1 1 2\n\
                    pbsdsh: task 0 exit status 3\npbsdsh 0\n3000000\nstatus 5\n$WORD\nolleh\n\
                    =>> PBS: cannot run absent: No such file or directory\nstatus 127\nstatus 255";
    assert_eq!(
        cluster.output_of("job", &format!("-v WORD=hello -l {select} -l place=scatter"), script),
        expected
    );
    assert_eq!(cluster.read("job.err"), "complaint\n");
    assert_says(&cluster.refused("pbsdsh true").1, "not executing under PBS");
}

#[test]
fn usage_is_summed_over_the_nodes_and_their_tasks_end_with_the_job() {
    let cluster = three_nodes();
    let hold = "dd if=/dev/zero bs=50M count=1 | { head -c1 >/dev/null; echo $$ >task$PBS_NODENUM; exec sleep 300; }";
    cluster.write("task.sh", format!("cd $PBS_O_WORKDIR; {}; {hold}", spin(1)));
    let id = cluster.submit("job", SPREAD, &format!("pbsdsh -o sh $PBS_O_WORKDIR/task.sh; {}", until("go")));
    let tasks = ["task0", "task1", "task2"].map(|file| process_in(&cluster, file));
    let is_summed = |job: serde_json::Value| {
        let kilobytes = job["resources_used"]["mem"]
            .as_str()
            .map_or(0, |mem| mem.trim_end_matches("kb").parse().unwrap());
        job["resources_used"]["cput"] == "00:00:03" && (150 << 10..180 << 10).contains(&kilobytes)
    };
    eventually("the sum is shown", || is_summed(cluster.job(&id)));
    cluster.write("go", "");
    assert!(is_summed(cluster.await_state(&id, "F")));
    assert!(!tasks.iter().any(Seen::is_running));
}

#[test]
fn a_limit_that_is_passed_on_a_sister_or_by_all_together_ends_the_whole_job() {
    let cluster = three_nodes();
    let hog = cluster.submit(
        "hog",
        SPREAD,
        "pbs_remsh node03 'dd if=/dev/zero bs=200M count=1 | sleep 60'; sleep 300",
    );
    assert_killed(&cluster, "hog", &hog, -27, "it had mem=100mb (on node03)");
    let script = &format!("pbsdsh sh -c '{}'; sleep 300", spin(1));
    let busy = cluster.submit("busy", &format!("{SPREAD} -l cput=2"), script);
    assert_killed(&cluster, "busy", &busy, -28, " exceeded limit 2");
}

#[test]
fn qdel_and_suspension_reach_every_node() {
    let cluster = three_nodes();
    cluster.write(
        "task.sh",
        "cd $PBS_O_WORKDIR; trap 'echo >warned; exit' TERM; echo $$ >task; while :; do sleep 0.1; done",
    );
    let id = cluster.submit("job", SPREAD, "pbsdsh -o -n 2 sh $PBS_O_WORKDIR/task.sh; sleep 300");
    let state = format!("grep -o 'State:..' /proc/{}/status", cluster.await_file("task"));
    cluster.ok(&format!("qsig -s suspend {id}"));
    eventually("it is stopped", || cluster.ok(&state).ends_with('T'));
    cluster.ok(&format!("qdel {id}"));
    assert_eq!(cluster.exit_status(&id), 271);
    assert!(cluster.path("warned").exists());
}

#[test]
fn a_job_whose_sister_dies_is_requeued_or_ended() {
    let cluster = three_nodes();
    cluster.ok("qmgr -c 'set server node_fail_requeue = 1'");
    let pair = "-l select=2:ncpus=1 -l place=scatter";
    let (again, once) =
        (cluster.submit_gated("again", pair), cluster.submit_gated("once", &format!("{pair} -r n")));
    [&again, &once].iter().for_each(|job| job.await_runs(1));
    let _paused = cluster.pause("node02");
    assert_killed(&cluster, "once", &once.id, -4, "node node02 stopped answering");
    assert_eq!(cluster.read("once.out"), "once began\n");
    again.await_runs(2);
    assert_eq!(cluster.job(&again.id)["exec_host"], "node01/0+node03/0");
}

#[test]
fn a_job_that_has_exited_does_not_wait_for_a_dead_sister() {
    let cluster = three_nodes();
    let job = cluster.submit_gated("job", SPREAD);
    job.await_runs(1);
    let _paused = cluster.pause("node03");
    job.finish(7);
}

#[test]
fn a_script_starts_only_once_every_sister_is_ready() {
    let site = Site::with(&["node1", "node3"]);
    site.write("prologue", "#!/bin/sh\nsleep 0.5; echo no fan; exit 2\n");
    site.ok("chmod 755 prologue");
    site.add_with("node2", "prologue = '$PWD/prologue'");
    let job = site.submit_gated("job", "-r n -l select=2:ncpus=1 -l place=scatter");
    job.finish(0);
    assert_eq!(site.job(&job.id)["exec_host"], "node1/0+node3/0");
    assert_eq!(site.node("node2")["state"], "offline");
}

#[test]
fn a_trap_can_still_reach_an_idle_sister_and_what_that_leaves_is_told() {
    let cluster = three_nodes();
    let script = "cd $PBS_O_WORKDIR; trap 'sleep 0.3; pbs_remsh node02 touch \\$SCRATCHDIR/left; exit' TERM
                  echo >begun; while :; do sleep 0.1; done";
    cluster.ok("qmgr -c 'set queue workq kill_delay = 80'");
    let id = cluster.submit("job", "-l select=2:scratch_local=1mb -l place=scatter", script);
    cluster.await_file("begun");
    cluster.ok(&format!("qdel {id}"));
    cluster.exit_status(&id);
    assert_says(&cluster.comment(&id), "scratch files are left in node02:");
}

#[test]
fn once_the_script_has_ended_sisters_stop_and_their_loss_repeats_nothing() {
    let site = Site::with(&["node2", "node3"]);
    site.write(
        "epilogue",
        "#!/bin/sh\nuntil [ -e \"$0.go\" ]; do [ -e \"$0\" ] && sleep 0.05 || exit; done\n",
    );
    site.ok("chmod 755 epilogue");
    site.add_with("node1", "epilogue = '$PWD/epilogue'\nscript_time_limit = '80'");
    let script = format!(
        "cd $PBS_O_WORKDIR; echo >>runs; pbsdsh -o -n 1 sh -c 'echo $$ >$PBS_O_WORKDIR/task; exec sleep 300'; echo >begun; {}",
        until("go")
    );
    let id = site.submit("job", &format!("{SPREAD} -v PATH"), &script);
    let task = process_in(&site, "task");
    site.await_file("begun");
    let supervisor: i32 = site.ok("qorum attach -n node3 1 sh -c 'echo $PPID'").parse().unwrap();
    let supervisor = Seen::of(supervisor).unwrap();
    site.kill("node3");
    site.write("go", "");
    site.await_state(&id, "E");
    eventually("the task is stopped", || !task.is_running());
    supervisor.kill();
    site.start("node3");
    site.write("epilogue.go", "");
    assert_eq!((site.exit_status(&id), site.read("runs")), (0, "\n".into()));
}
