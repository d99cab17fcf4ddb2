//! What `qorum local` starts.

use std::{fs, thread};

use qorum_integration_tests::{Cluster, Sandbox, eventually, host, processes::Seen};

#[test]
fn the_first_job_is_shown_and_prints_its_output() {
    let sandbox = Sandbox::default();
    let example = fs::canonicalize("examples/first-job.sh").unwrap();
    let shown = sandbox.ok(&format!("qorum local -- '{}'", example.display()));
    assert!(shown.lines().any(|line| line.contains(" hello ") && line.contains(" F workq")), "{shown}");
    assert!(shown.contains(&format!(".{} on node01", host())), "{shown}");
    assert_eq!(sandbox.ok("ls"), "");
}

#[test]
fn it_prints_nothing_and_exits_with_the_commands_status() {
    let sandbox = Sandbox::default();
    assert_eq!(sandbox.ok("qorum local -- true"), "");
    assert_eq!(sandbox.refused("qorum local -- sh -c 'exit 7'"), (7, String::new()));
    assert_eq!(sandbox.refused("qorum local -- sh -c 'kill -USR1 $$'"), (138, String::new()));
    let (code, complaint) = sandbox.refused("qorum local -- no-such-program");
    assert!(code == 127 && complaint.contains("no-such-program"), "{code}: {complaint}");
    assert_eq!(sandbox.refused("qorum local -- /dev/null").0, 126);
}

#[test]
fn with_no_command_it_runs_the_users_shell() {
    let listed = Sandbox::default().ok("echo 'echo $0; pbsnodes -a' | SHELL=/bin/sh qorum local");
    assert!(listed.starts_with("/bin/sh\nnode01\n"), "{listed}");
}

#[test]
fn the_default_is_one_node_the_size_of_the_machine() {
    let cluster = Cluster::launch(&Sandbox::default(), "qorum local");
    let nodes = cluster.json("pbsnodes -a -F json")["nodes"].take();
    assert_eq!(nodes.as_object().unwrap().len(), 1);
    let ncpus = nodes["node01"]["resources_available"]["ncpus"].as_u64().unwrap();
    let online = cluster.ok("getconf _NPROCESSORS_ONLN").parse().unwrap();
    assert!((thread::available_parallelism().unwrap().get() as u64..=online).contains(&ncpus));
    let id = cluster.ok("qsub -h -- /bin/true");
    assert_eq!(id.split_once('.').unwrap().1, host());
    assert_eq!(cluster.job(&id)["queue"], "workq");
}

#[test]
fn every_node_is_up_when_the_command_starts() {
    let listed = Sandbox::default().ok("qorum local --nodes 3 --ncpus 5 --mem 6gb -- pbsnodes -aSj");
    let rows: Vec<Vec<_>> = listed.lines().skip(3).map(|line| line.split_whitespace().collect()).collect();
    let expected = ["node01", "node02", "node03"].map(|name| [name, "free", "0", "0", "0", "6gb/6gb", "5/5"]);
    assert_eq!(rows.iter().map(|row| &row[..7]).collect::<Vec<_>>(), expected);
}

#[test]
fn each_daemon_is_its_own_process_and_is_started_again() {
    let cluster = Cluster::start();
    let daemons = [("head1", "server"), ("login", "login"), ("node01", "mom")];
    let before = daemons.map(|(name, subcommand)| {
        let pid = cluster.pid_of(name);
        assert!(cluster.read(&format!("/proc/{pid}/cmdline")).starts_with(&format!("qorum\0{subcommand}\0")));
        cluster.kill(name);
        pid
    });
    let id = cluster.submit("after", "", "exit 3");
    assert_eq!(cluster.exit_status(&id), 3);
    for ((name, _), old) in daemons.into_iter().zip(before) {
        eventually("the pid file changes", || cluster.pid_of(name) != old);
        assert!(Seen::of(cluster.pid_of(name).as_raw()).unwrap().is_running());
        assert!(cluster.read(&format!("dir/{name}/log")).contains("starts again in 3s"));
    }
}

#[test]
fn commands_find_their_cluster_with_an_empty_environment() {
    let cluster = Cluster::start();
    let id = cluster.ok("qsub -h -- /bin/true");
    assert_eq!(cluster.ok("env -i $(command -v qselect)"), id);
}

#[test]
fn a_job_can_use_the_commands_after_its_profile() {
    let cluster = Cluster::start();
    cluster.write("job.sh", "qselect -N inner >$PBS_O_WORKDIR/seen");
    let id = cluster.ok("qsub -W block=true -N inner job.sh");
    assert_eq!(cluster.read("seen").trim(), id);
}

#[test]
fn two_clusters_run_side_by_side() {
    let clusters = [Cluster::start(), Cluster::start()];
    let job = clusters[0].start_gated("first");
    assert_eq!(clusters[1].ok("qselect"), "");
    clusters[1].start_gated("second").finish(2);
    job.finish(1);
}

#[test]
fn a_folder_in_use_is_refused() {
    let cluster = Cluster::start();
    let (_, complaint) = cluster.refused("qorum local --dir dir -- echo ran");
    assert!(complaint.contains("another `qorum local` is running in it"), "{complaint}");
    assert!(cluster.folder_of("head1").join("pid").exists());
    cluster.start_gated("unharmed").finish(0);
}

#[test]
fn bad_options_are_named_and_start_nothing() {
    let sandbox = Sandbox::default();
    for option in
        ["--nodes 0", "--nodes many", "--ncpus 0", "--ncpus 1.5", "--mem lots", "--mem 8", "--cpus 2"]
    {
        let (code, complaint) = sandbox.refused(&format!("qorum local --dir dir {option} -- echo ran"));
        assert!(code == 2 && complaint.contains(option.split(' ').next().unwrap()), "{option}: {complaint}");
    }
    assert!(!sandbox.path("dir").exists());
    assert!(sandbox.refused("touch file; qorum local --dir file/dir -- echo ran").1.contains("file/dir"));
}

#[test]
fn a_daemon_that_cannot_start_is_reported_with_its_log() {
    let sandbox = Sandbox::default();
    sandbox.ok("qorum local --dir dir -- true");
    // Every folder of the server's own becomes a file.
    sandbox
        .ok("cd dir/head1/data; for name in */; do [ $name = tls/ ] || { rm -r $name; : >${name%/}; }; done");
    let (code, complaint) = sandbox.refused("qorum local --dir dir -- echo ran");
    assert!(code == 1 && complaint.contains("head1 did not start"), "{code}: {complaint}");
    assert!(complaint.contains(sandbox.read("dir/head1/log").lines().last().unwrap()), "{complaint}");
}

#[test]
fn odd_surroundings_do_not_matter() {
    let sandbox = Sandbox::default();
    let probe = "qorum local -- qsub -W block=true -o /dev/null -j oe -- /bin/sh -c 'exit 5' >/dev/null";
    for surroundings in ["umask 777", "umask 000", "exec <&-", "trap '' CHLD INT TERM", "export TMPDIR=/none"]
    {
        assert_eq!(
            sandbox.refused(&format!("{surroundings}; exec {probe}")),
            (5, String::new()),
            "{surroundings}"
        );
    }
    assert_eq!(sandbox.ok("umask 027; qorum local -- sh -c umask"), "0027");
}

#[test]
fn it_outlives_its_own_program_file() {
    let sandbox = Sandbox::default();
    sandbox.ok("cp .bin/qorum copy");
    let cluster = Cluster::launch(&sandbox, "./copy local");
    cluster.ok("mv copy old; cp old copy; rm old");
    cluster.kill("head1");
    cluster.start_gated("job").finish(0);
}
