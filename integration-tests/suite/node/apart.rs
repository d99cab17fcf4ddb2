//! MPI, terminals and files between hosts that share no home folder, and through the loss of the leader.

use nix::sched::CloneFlags;
use qorum_integration_tests::{Terminal, as_user, hosts::Hosts, in_namespaces};

use super::*;

const MPIS: [&str; 2] = ["openmpi", "mpich"];

fn compile(sandbox: &Sandbox) {
    sandbox.write("ranks.c", include_str!("ranks.c"));
    for mpi in MPIS {
        sandbox.ok(&format!("mpicc.{mpi} -Wall -Werror -o {mpi} ranks.c && chmod 755 {mpi}"));
    }
}

/// Runs a line of bash as alice, in her home folder on a host.
#[track_caller]
fn alice_on(site: &Hosts, host: &str, line: &str) -> String {
    site.write("line", line);
    site.network.on(host, &format!("line=$PWD/line; cd ~alice; {} bash -e $line", as_user("alice")))
}

/// Kills the leader, waits for the next, and starts the old one again.
fn fail_over(site: &Hosts, meanwhile: impl FnOnce()) {
    let leader = site.await_whole();
    site.kill(&leader);
    meanwhile();
    site.await_status("another leads", |status| status["leader"].as_str().is_some_and(|name| name != leader));
    site.start(&leader);
}

#[test]
#[ignore = "needs root, Open MPI and MPICH"]
fn mpirun_spans_the_nodes_and_output_reaches_the_login_host_through_a_failover() {
    let site = Hosts::set_up();
    compile(&site);
    let here = site.path("").display().to_string();
    for mpi in MPIS {
        let script = format!("cd {here}; mpirun.{mpi} ./{mpi} {here}{mpi}.go");
        let id = alice_on(
            &site,
            "login",
            &format!(
                "echo '{script}' | qsub -o {mpi}.out -j oe -l select=3:ncpus=2:mpiprocs=2 -l place=scatter"
            ),
        );
        eventually("every rank has started", || {
            assert_ne!(site.job(&id)["job_state"], "F", "{}", alice_on(&site, "login", "tail *.out; true"));
            alice_on(&site, "login", &format!("qpeek {id} 2>&1 | grep -c ^rank || true")) == "6"
        });
        fail_over(&site, || site.write(&format!("{mpi}.go"), ""));
        assert_eq!(site.exit_status(&id), 0);
        let ranks: String = (0..6).map(|rank| format!("rank {rank} on node{}\n", rank / 2 + 1)).collect();
        assert_eq!(
            alice_on(
                &site,
                "login",
                &format!("grep -E '^(rank|sum)' {mpi}.out | sort; stat -c %U {mpi}.out")
            ),
            ranks + "sum 15\nalice"
        );
    }
    assert_eq!(alice_on(&site, "node1", "ls"), "");

    alice_on(
        &site,
        "login",
        "echo data >in; echo 'rev in >out' | qsub -W block=true,sandbox=PRIVATE -W stagein=in@login:in -W stageout=out@login:back",
    );
    assert_eq!(
        (alice_on(&site, "login", "cat back"), alice_on(&site, "node1", "ls")),
        ("atad".into(), String::new())
    );

    let mut terminal = Terminal::start(&site, &format!("exec {} qsub -I", as_user("alice")));
    terminal.expect(" ready\n");
    assert_eq!(terminal.ask("hostname"), "node1");
    fail_over(&site, || assert_eq!(terminal.ask("echo unmoved"), "unmoved"));
    terminal.type_in("exit 4\n");
    assert_eq!(terminal.exit_code(), Some(4));
    assert_eq!(site.network.on("login", "ss -Hltn"), "", "the login host has no open port");
}

#[test]
#[ignore = "needs root, Open MPI and MPICH"]
fn mpirun_works_on_a_local_cluster() {
    // MPI would otherwise try every interface of this machine.
    in_namespaces(CloneFlags::CLONE_NEWNET, mpirun_on_one_host);
}

fn mpirun_on_one_host() {
    Sandbox::default().ok("ip link set lo up");
    let cluster = three_nodes();
    compile(&cluster);
    for mpi in MPIS {
        for select in ["2:ncpus=2:mpiprocs=2 -l place=scatter", "1:ncpus=4:mpiprocs=4"] {
            let submit = format!("{} qsub -W block=true -j oe -o out -l select={select}", as_user("alice"));
            let ran = cluster.run(&format!("echo 'cd $PBS_O_WORKDIR; mpirun.{mpi} ./{mpi}' | {submit}"));
            assert_eq!(ran.code, Some(0), "{mpi} {select}: {}", cluster.read("out"));
            assert_says(&cluster.read("out"), "sum 6\n");
        }
        let hybrid = "-l select=2:ncpus=2:mpiprocs=1 -l place=scatter";
        let submit = format!("{} qsub -W block=true -j oe -o out {hybrid}", as_user("alice"));
        cluster.ok(&format!("echo 'mpirun.{mpi} echo a rank' | {submit}"));
        assert_eq!(cluster.read("out"), "a rank\na rank\n", "{mpi}");
    }
}

#[test]
#[ignore = "slow"]
fn slow_two_gigabytes_are_staged_out_through_a_failover_in_little_memory_and_past_the_heads() {
    let (site, megabytes) = (Hosts::set_up(), 2048);
    let bytes_received = |host| {
        site.network
            .on(host, "cat /proc/net/dev | grep eth0 | tr -s \" \" | cut -d\" \" -f3")
            .parse::<u64>()
            .unwrap()
    };
    site.ok(&format!("install -d -o alice there && install -d -o alice here && head -c {megabytes}M /dev/urandom >made && chown alice made"));
    let (sum, folder) = (site.ok("cksum <made"), site.path("").display().to_string());
    let stage = format!("-W stageout={folder}there/file@login:{folder}here/file");
    let id = alice_on(
        &site,
        "login",
        &format!("qsub -l host=node1 {stage} -- mv {folder}made {folder}there/file"),
    );
    eventually("the copy has begun", || !site.ok("ls -A here").is_empty());
    fail_over(&site, || assert_eq!(site.ok("ls here"), "", "the copy was over too soon"));
    assert_eq!(site.exit_status(&id), 0);
    assert_eq!((site.ok("cksum <here/file"), site.ok("ls -A there")), (sum, String::new()));
    assert!(
        bytes_received("login") > megabytes << 20
            && ["head1", "head2"].into_iter().all(|head| bytes_received(head) < 20 << 20)
    );
    let peaks = "grep -h VmHWM /proc/[0-9]*/status | tr -dc \"0-9\\n\" | sort -n | tail -1";
    for host in ["node1", "login"] {
        assert!(site.network.on(host, peaks).parse::<u64>().unwrap() < 64 << 10);
    }
}
