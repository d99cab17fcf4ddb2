//! However `qorum local` ends, no daemon, job or temporary file is left.

use std::{os::unix::process::ExitStatusExt, process::ExitStatus};

use nix::sys::signal::{Signal, kill, killpg};
use qorum_integration_tests::{
    Cluster, Sandbox, eventually,
    processes::{Seen, descendants},
};

/// It ignores SIGTERM, and leaves an orphan in a session of its own.
const STUBBORN_JOB: &str = "trap '' TERM; (setsid sleep 300 &); touch $PBS_O_WORKDIR/began; sleep 300";

fn stop_with(end: impl FnOnce(&Cluster)) -> ExitStatus {
    let mut cluster = Cluster::launch(&Sandbox::default(), "qorum local --nodes 2");
    cluster.submit("stubborn", "", STUBBORN_JOB);
    eventually("the job begins", || cluster.path("began").exists());
    let processes = descendants(cluster.local_pid());
    assert!(processes.len() >= 8, "the command, the keeper, four daemons and the job are running");
    end(&cluster);
    let status = cluster.await_exit();
    // A `local` that could exit has cleaned up first.
    if status.code().is_some() {
        assert!(!processes.iter().any(Seen::is_running) && !cluster.run_folder().exists());
    }
    processes.iter().for_each(Seen::await_end);
    eventually("the run folder is removed", || !cluster.run_folder().exists());
    status
}

#[test]
fn sigterm_is_passed_to_the_command_and_ends_everything() {
    let status = stop_with(|cluster| kill(cluster.local_pid(), Signal::SIGTERM).unwrap());
    assert_eq!(status.code(), Some(143));
}

#[test]
fn kill_9_ends_everything() {
    let status = stop_with(|cluster| kill(cluster.local_pid(), Signal::SIGKILL).unwrap());
    assert_eq!(status.signal(), Some(9));
}

#[test]
fn kill_9_of_the_process_group_ends_everything() {
    let status = stop_with(|cluster| killpg(cluster.local_pid(), Signal::SIGKILL).unwrap());
    assert_eq!(status.signal(), Some(9));
}

#[test]
fn kill_9_of_the_keeper_ends_everything() {
    let keeper = |cluster: &Cluster| Seen::of(cluster.pid_of("head1").as_raw()).unwrap().parent();
    assert_eq!(stop_with(|cluster| kill(keeper(cluster), Signal::SIGKILL).unwrap()).code(), Some(1));
}

#[test]
fn a_job_whose_mom_is_dead_ends_too() {
    let status = stop_with(|cluster| {
        cluster.kill("node01");
        kill(cluster.local_pid(), Signal::SIGTERM).unwrap();
    });
    assert_eq!(status.code(), Some(143));
}

#[test]
fn a_command_that_ignores_sigterm_is_killed() {
    let line = "qorum local -- sh -c \"trap '' TERM; kill \\$PPID; exec sleep 300\"";
    assert_eq!(Sandbox::default().refused(line).0, 137);
}

#[test]
fn an_interrupt_is_the_commands_to_handle() {
    let sandbox = Sandbox::default();
    sandbox.write("session.sh", "trap 'qsub -z -W block=true -- /bin/true; exit 9' INT; kill -INT $PPID; while sleep 0.05; do :; done");
    assert_eq!(sandbox.refused("qorum local -- sh session.sh"), (9, String::new()));
}

#[test]
#[ignore = "needs script"]
fn control_c_at_a_terminal_leaves_the_cluster_running() {
    let sandbox = Sandbox::default();
    let on_interrupt = "trap 'qsub -W block=true -- /bin/true && exit 9' INT";
    sandbox.write("session.sh", format!("{on_interrupt}; : >ready; while :; do sleep 0.05; done"));
    let typist = "until [ -e ready ]; do sleep 0.05; done; printf '\\003'";
    let line =
        format!("({typist}) | SHELL=/bin/sh script -qec 'exec qorum local -- sh session.sh' /dev/null");
    assert_eq!(sandbox.run(&line).code, Some(9));
}

#[test]
fn a_hangup_stops_it_except_under_nohup() {
    let sandbox = Sandbox::default();
    let hang_up = "env --default-signal=HUP sh -c 'kill -HUP $PPID; qselect; exec sleep $0'";
    assert_eq!(sandbox.refused(&format!("env --default-signal=HUP qorum local -- {hang_up} 300")).0, 129);
    assert_eq!(sandbox.ok(&format!("nohup qorum local -- {hang_up} 0")), "");
}

#[test]
fn what_the_command_left_in_the_background_is_spared() {
    let sandbox = Sandbox::default();
    sandbox.write("waiter.sh", "while [ -e waiter.sh ]; do [ -e go ] && exec touch spared; sleep 0.05; done");
    sandbox.ok("qorum local -- sh -c 'sh waiter.sh >/dev/null 2>&1 &'; touch go");
    eventually("the background process answers", || sandbox.path("spared").exists());
}
