//! A MOM that dies or is replaced under its jobs, and a node that reboots.

use super::*;

#[test]
fn limits_peaks_and_remote_tasks_outlast_the_moms() {
    let cluster = three_nodes();
    let peak = "for i in 1 2; do dd if=/dev/zero bs=40M count=1 | sleep 300 & echo $! >>$PBS_O_WORKDIR/holders; done";
    let task = format!("pbs_remsh node02 'echo >$PBS_O_WORKDIR/begun; {}; echo from afar'", until("go"));
    let id = cluster.submit(
        "job",
        "-l select=2:ncpus=1 -l place=scatter",
        &format!("{peak}; {task}; pbs_tmrsh node02 echo anew; exit 5"),
    );
    let hog = cluster.submit(
        "hog",
        "-l select=1:mem=50mb:host=node01",
        &format!("echo >$PBS_O_WORKDIR/waits; {}; dd if=/dev/zero bs=200M count=1 | sleep 60", until("go")),
    );
    let kilobytes = || {
        cluster.job(&id)["resources_used"]["mem"]
            .as_str()
            .map_or(0, |mem| mem.trim_end_matches("kb").parse().unwrap())
    };
    eventually("the peak is seen", || kilobytes() > 80 << 10);
    ["begun", "waits"].into_iter().for_each(|file| drop(cluster.await_file(file)));
    cluster.ok("kill $(cat holders)");
    ["node01", "node02"].into_iter().for_each(|node| cluster.kill(node));
    cluster.write("go", "");
    assert_eq!((cluster.exit_status(&id), cluster.read("job.out").as_str()), (5, "from afar\nanew\n"));
    assert!(kilobytes() > 80 << 10);
    assert_killed(&cluster, "hog", &hog, -27, "job killed: mem");
}

#[test]
fn a_mom_whose_program_is_replaced_takes_over_the_running_jobs() {
    let site = Site::with(&[]);
    let upgrade = "cp $(readlink .bin/qstat) .bin/new && mv .bin/new .bin/qorum";
    site.ok(upgrade);
    site.add("node1");
    let job = site.start_gated("job");
    site.ok(upgrade);
    assert_eq!(site.output_of("meanwhile", "", "$HYDRA_LAUNCHER_EXEC node1 echo ran"), "ran");
    site.kill("node1");
    site.start("node1");
    assert_eq!(site.ok(&format!("qpeek {}", job.id)), "job began");
    job.finish(3);
}

#[test]
fn a_killed_supervisor_leaves_no_process_or_tmpdir_and_its_job_runs_again() {
    let cluster = Cluster::start();
    let script = "cd $PBS_O_WORKDIR; [ -e stray ] && exit; touch $TMPDIR/file; echo $TMPDIR >tmpdir; echo $PPID >supervisor
        setsid sh -c 'echo $$ >stray; exec sleep 300' & wait";
    let id = cluster.submit("job", "", script);
    let stray = process_in(&cluster, "stray");
    process_in(&cluster, "supervisor").kill();
    assert_eq!((cluster.exit_status(&id), &cluster.job(&id)["run_count"]), (0, &2.into()));
    assert!(!stray.is_running() && !cluster.path(cluster.await_file("tmpdir")).exists());
}

#[test]
fn a_reboot_of_any_of_its_nodes_requeues_a_job() {
    let site = Site::with(&["node1", "node2"]);
    let job = site.submit_gated("job", "-l select=2:ncpus=1 -l place=scatter");
    for (runs, node) in [(1, "node2"), (2, "node1")] {
        job.await_runs(runs);
        site.reboot(node);
    }
    job.await_runs(3);
    job.let_exit(0);
    assert_eq!(site.exit_status(&job.id), 0);
}

#[test]
#[ignore = "needs root"]
fn a_process_that_reuses_the_id_of_an_ended_job_is_left_alone() {
    let sandbox = Sandbox::default();
    sandbox.write(
        "inside.sh",
        r#"
        qsub -r n -j oe -o out -- sh -c 'cd $PBS_O_WORKDIR; echo $$ $PPID >pids; exec sleep 300' >id
        until [ -s pids ]; do sleep 0.05; done; read -r job supervisor <pids; sleep 0.3
        mom=$(cat dir/node01/pid); kill -STOP $mom; kill -9 $supervisor $job
        while [ -e /proc/$job ]; do sleep 0.01; done
        kill -9 $mom; sleep 0.1
        until [ "$!" = $job ]; do echo $((job - 1)) >/proc/sys/kernel/ns_last_pid; setsid sleep 300 & done
        until qstat -xf $(cat id) | grep Exit_status; do sleep 0.1; done
        grep -o 'State:..' /proc/$job/status"#,
    );
    let said = sandbox.ok("unshare --pid --fork --mount-proc qorum local --dir dir -- bash inside.sh");
    assert_eq!(said, "    Exit_status = -4\nState:\tS");
}
