//! `qsub -I` and `qorum attach`.

use nix::sys::signal::{Signal, kill};
use qorum_integration_tests::Terminal;

use super::*;

/// With no profile, so that it does not depend on anyone's.
const SHELL: &str = "exec qsub -I -- bash --norc";

fn ready(sandbox: &Sandbox, line: &str) -> (Terminal, String) {
    let terminal = Terminal::start(sandbox, line);
    let id = terminal.expect_job();
    terminal.expect(&format!("qsub: job {id} ready\n"));
    eventually("the terminal is raw", || terminal.is_raw());
    (terminal, id)
}

#[test]
fn it_is_a_real_terminal_with_resizing_ctrl_c_job_control_and_an_exit_status() {
    let cluster = Cluster::start();
    let (mut terminal, id) = ready(&cluster, SHELL);
    assert_eq!(terminal.ask("echo $TERM $PBS_ENVIRONMENT; test -O $(tty)"), "vt100 PBS_INTERACTIVE");
    terminal.resize(33, 111);
    eventually("the size arrives", || terminal.ask("stty size") == "33 111");

    terminal.type_in("sh -c 'echo be\"\"gun; exec sleep 300'\n");
    terminal.expect("begun");
    terminal.type_in("\x1a");
    terminal.expect("Stopped");
    terminal.type_in("kill -9 %1; sh -c 'echo ag\"\"ain; exec sleep 300'\n");
    terminal.expect("again");
    terminal.type_in("\x03");
    terminal.expect("^C");
    cluster.ok(&format!("qmsg 'a word' {id}"));
    terminal.expect("a word");

    terminal.type_in("exit 7\n");
    terminal.expect(&format!("qsub: job {id} completed\n"));
    assert_eq!((terminal.exit_code(), terminal.is_raw()), (Some(7), false));
    assert_eq!(cluster.exit_status(&id), 7);
    assert_eq!(cluster.ok("ls"), "dir", "it has no output files");
}

#[test]
fn the_login_shell_finds_the_commands_and_a_script_gives_only_its_directives() {
    let cluster = Cluster::start();
    cluster.write("job.sh", "#PBS -I -N named -S /bin/sh\nexit 9\n");
    let (mut terminal, _) = ready(&cluster, "exec qsub job.sh");
    assert_eq!(terminal.ask("qselect -N named"), terminal.ask("echo $PBS_JOBID"));
    terminal.type_in("exit 0\n");
    assert_eq!(terminal.exit_code(), Some(0));
}

#[test]
fn a_command_works_in_a_pipeline() {
    let cluster = Cluster::start();
    let outcome =
        cluster.run("seq 200000 | qsub -I -- sh -c 'sed -n 199999p; seq 100000; echo complaint >&2; exit 4'");
    assert_says(&outcome.stdout, " ready\n\n199999\n1\n2\n");
    assert_says(&outcome.stdout, "\n100000\n\nqsub: job ");
    assert_eq!((outcome.code, outcome.stderr.as_str()), (Some(4), "complaint\n"));
    assert_eq!(cluster.run("qsub -I -- absent </dev/null").code, Some(127));
    assert_says(&cluster.refused("qsub -I -J 1-2").1, "an array cannot be interactive");
    assert_says(&cluster.refused("qsub -X -- /bin/true").1, "only for interactive jobs");
    assert_says(&cluster.refused("env -u DISPLAY qsub -I -X").1, "DISPLAY not set");
}

#[test]
fn however_and_whenever_qsub_goes_away_the_job_ends() {
    let cluster = Cluster::start();
    let mut ids = Vec::new();
    for signal in [Signal::SIGKILL, Signal::SIGHUP, Signal::SIGTERM] {
        let waiting = Terminal::start(&cluster, "exec qsub -I -h");
        ids.push(waiting.expect_job());
        kill(waiting.pid(), signal).unwrap();

        let (mut running, id) = ready(&cluster, SHELL);
        let shell = Seen::of(running.ask("echo $$").parse().unwrap()).unwrap();
        kill(running.pid(), signal).unwrap();
        running.exit_code();
        assert!(signal == Signal::SIGKILL || !running.is_raw());
        shell.await_end();
        ids.push(id);
    }
    // Its input is blocked, behind more than any buffer holds.
    cluster.ok("yes | qsub -I -- sleep 300 >said & until grep -qs ready said; do sleep 0.05; done; disown; kill -9 $!");
    let patient = Terminal::start(&cluster, "exec qsub -I -h -- echo at last");
    let kept = patient.expect_job();
    eventually("the others end", || cluster.ok("qselect") == kept);
    assert_says(&cluster.comment(&ids[0]), "its qsub went away");
    assert_says(&cluster.comment(&ids[1]), "its qsub went away");
    cluster.ok(&format!("qrls {kept}"));
    patient.expect("at last");
}

#[test]
fn the_user_is_told_of_a_deletion_or_a_limit() {
    let cluster = Cluster::start();
    let mut waiting = Terminal::start(&cluster, "exec qsub -I -h");
    cluster.ok(&format!("qdel {}", waiting.expect_job()));
    waiting.expect("Job to be deleted at request of");
    assert_eq!(waiting.exit_code(), Some(3));

    let (mut running, id) = ready(&cluster, SHELL);
    cluster.ok(&format!("qalter -l walltime=1 {id}"));
    running.expect("=>> PBS: job killed: walltime");
    assert_eq!(running.exit_code(), Some(227));
}

#[test]
fn a_session_lives_through_the_death_of_every_daemon() {
    let cluster = Cluster::start();
    let (mut terminal, id) = ready(&cluster, SHELL);
    ["head1", "login", "node01"].into_iter().for_each(|daemon| cluster.kill(daemon));
    assert_eq!(terminal.ask("echo still here"), "still here");
    assert_eq!(cluster.ok(&format!("qorum attach {id} echo again </dev/null")), "again");
    terminal.type_in("exit 3\n");
    assert_eq!((terminal.exit_code(), cluster.exit_status(&id)), (Some(3), 3));
}

#[test]
fn attach_opens_a_shell_inside_the_job_that_ends_with_it() {
    let cluster = three_nodes();
    let job = cluster.submit_gated("job", "-S /bin/sh -l select=2:ncpus=1 -l place=scatter");
    job.await_runs(1);
    let mut terminal = Terminal::start(&cluster, &format!("exec qorum attach -n node02 {}", job.id));
    eventually("the terminal is raw", || terminal.is_raw());
    assert_eq!(terminal.ask("echo $PBS_JOBID $PBS_NODENUM"), format!("{} 1", job.id));
    assert_eq!(cluster.run(&format!("qorum attach {} -- sh -c 'exit 6' </dev/null", job.id)).code, Some(6));
    assert_says(&cluster.refused(&format!("qorum attach -n node03 {}", job.id)).1, "not one of its nodes");
    job.finish(0);
    assert!(terminal.exit_code().is_some() && !terminal.is_raw());
    assert_eq!(cluster.refused(&format!("qorum attach {}", job.id)).0, 35);
    assert_eq!(cluster.refused("qorum attach $(qsub -h -- /bin/true)").0, 168);
}

#[test]
#[ignore = "needs xvfb, xauth and x11-utils"]
fn x_clients_reach_the_display_with_the_jobs_cookie_alone() {
    let cluster = Cluster::start();
    cluster.write(
        "job.sh",
        "xdpyinfo | grep -o 640x480; xdpyinfo -queryExtensions >/dev/null && echo twice
        XAUTHORITY=/dev/null xdpyinfo >/dev/null 2>&1 || echo refused
        xauth list | grep -c $1",
    );
    let inside = "qsub -I -X -- sh $PWD/job.sh $(xauth list | awk \"{ print \\$3; exit }\") </dev/null";
    let said = cluster.run(&format!("xvfb-run -a -s '-screen 0 640x480x8' sh -c '{inside}'")).stdout;
    assert_says(&said, "640x480\ntwice\nrefused\n0\n");
}
