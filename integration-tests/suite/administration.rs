//! `qmgr` on a whole site, and the daemons' logs.

use qorum_integration_tests::{Cluster, Site, Terminal, assert_says, eventually, this_user};

const PRINTED_ELSEWHERE: &str = "\
# Create queues and set their attributes.
create queue quick
set queue quick queue_type = Execution
set queue quick resources_max.walltime = 00:10:00
set queue quick max_run = [u:PBS_GENERIC=2]
set queue quick max_run = [g:lab=5]
set queue quick enabled = True
create queue entry
set queue entry queue_type = Route
set queue entry route_destinations = quick
set queue entry route_destinations += workq
set queue entry route_retry_time = 90
set queue entry enabled = True
set queue entry started = True
set server default_queue = entry
set server default_qsub_arguments = \"-h -r n\"
set server pbs_license_min = 0
";

#[test]
fn a_site_loads_routes_and_prints_what_another_cluster_takes_unchanged() {
    let cluster = Cluster::start();
    cluster.write("site", format!("\u{feff}{}", PRINTED_ELSEWHERE.replace('\n', "\r\n")));
    let notices = cluster.ok("qmgr <site 2>&1");
    assert_says(&notices, "pbs_license_min has no effect");
    assert_says(&notices, "qmgr -c 'unset server resources_default.walltime'");
    cluster.ok("qmgr -c 'set queue entry route_held_jobs = true'; qmgr -c 's s next_job_number = 500'");
    for (number, walltime, queue) in [(500, 600, "quick"), (501, 601, "workq")] {
        let id = cluster.submit("routed", &format!("-l walltime={walltime}"), "");
        assert!(id.starts_with(&format!("{number}.")), "{id}");
        let job = cluster.job(&id);
        assert_eq!([&job["queue"], &job["job_state"], &job["Rerunable"]], [queue, "H", "False"]);
    }
    let printed = cluster.ok("qmgr -c 'print server'");
    for setting in ["[u:PBS_GENERIC=2]", "[g:lab=5]", "route_retry_time = 90"] {
        assert_says(&printed, setting);
    }
    let other = Cluster::start();
    other.write("site", &printed);
    assert_eq!(other.ok("qmgr <site 2>notices && qmgr -c 'print server'"), printed);
}

#[test]
fn what_cannot_be_honoured_is_refused_by_name() {
    let cluster = Cluster::start();
    for (line, name) in [
        ("create hook checks", "hook"),
        ("create queue away route_destinations = q@elsewhere", "elsewhere"),
        ("set server flatuid = false", "flatuid"),
    ] {
        assert_says(&cluster.refused(&format!("qmgr -c '{line}'")).1, name);
    }
}

#[test]
fn the_prompt_goes_on_after_an_error_and_recalls_earlier_visits() {
    let cluster = Cluster::start();
    for keys in ["list queue workq\r", "\x1b[A\r"] {
        let mut terminal = Terminal::start(&cluster, "HOME=$PWD exec qmgr");
        terminal.expect("Qmgr: ");
        terminal.type_in(keys);
        terminal.expect("queue_type = Execution");
        terminal.expect("Qmgr: ");
        terminal.type_in("\x04");
        assert_eq!(terminal.exit_code(), Some(0));
    }
    let terminal = Terminal::start(&cluster, "HOME=$PWD exec qmgr");
    for (keys, answer) in [("list queue absent\r", "Unknown queue"), ("l q workq\r", "Execution")] {
        terminal.expect("Qmgr: ");
        terminal.type_in(keys);
        terminal.expect(answer);
    }
}

#[test]
fn changes_are_logged_with_their_author_at_any_level_until_qterm() {
    let site = Site::with(&[]);
    site.kill("head1");
    site.configure("head1", "[log]\njson = true\nlevel = 'warn'");
    site.start("head1");
    site.ok("qmgr -c 'set server comment = noted'");
    eventually("the change is logged", || site.log("head1").contains("noted"));
    assert!(!site.log("head1").contains("a request"));
    site.write("head1/qorum.toml", site.read("head1/qorum.toml").replace("'warn'", "'debug'"));
    site.ok(&format!("kill -USR1 {}", site.pid_of("head1")));
    eventually("the level changes", || site.log("head1").contains("level is set"));
    site.ok("qterm");
    let log = site.await_end("head1");
    assert!(log.lines().all(|line| serde_json::from_str::<serde_json::Value>(line).is_ok()), "{log}");
    assert_says(&log, "a request");
    assert_says(log.lines().find(|line| line.contains("noted")).expect(&log), &this_user().name);
}
