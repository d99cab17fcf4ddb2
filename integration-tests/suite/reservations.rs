//! What the conformance cases leave out of `pbs_rsub` and its kin.

use qorum_integration_tests::{Cluster, Sandbox, assert_says, eventually};

#[test]
fn a_reservation_survives_a_failover_and_takes_its_jobs_with_it() {
    let cluster = Cluster::with_failover(&Sandbox::default(), "");
    let id = cluster.ok("pbs_rsub -R $(date +%Y%m%d%H%M.%S) -D 1:00:00 -l ncpus=1 | cut -d' ' -f1");
    let jobs = ["first", "second"].map(|name| cluster.submit_gated(name, "-q R1"));
    jobs[0].await_runs(1);
    cluster.kill(&cluster.await_whole());
    assert_eq!(cluster.json("pbs_rstat --json")["Reservations"][&id]["reserve_duration"], 3600);
    assert_eq!(cluster.ok("qmgr -c 'print server' | grep -c R1 || true"), "0");
    assert_says(&cluster.refused(&format!("qextend {} 60", jobs[0].id)).1, "its reservation");

    cluster.ok(&format!("pbs_rdel {id}"));
    for job in &jobs {
        cluster.await_state(&job.id, "F");
        assert_says(&cluster.comment(&job.id), &format!("at the end of reservation {id}"));
    }
    eventually("it is gone", || cluster.ok("pbs_rstat -B").is_empty());
    assert!(jobs[1].runs().is_empty());
}

#[test]
fn accounting_and_mail_tell_of_it() {
    let cluster = Cluster::start();
    cluster.write("mailer", format!("#!/bin/sh\ncat >> {}\n", cluster.path("mail").display()));
    cluster.ok("chmod +x mailer && qmgr -c \"set server mailer = $PWD/mailer\"");
    cluster.ok("pbs_rsub -R $(date +%Y%m%d%H%M.%S) -D 1:00:00 -m abc -M ana@example.org");
    cluster.ok("pbs_rsub -R 203506011000 -D 60 -l ncpus=5 -m n; pbs_rdel R1");
    let letters = format!(
        "cat {}/data/server/accounting/2* | cut -d';' -f2 | xargs",
        cluster.folder_of("head1").display()
    );
    eventually("it is accounted for", || cluster.run(&letters).stdout.trim() == "U Y B U K k");
    eventually("three letters come", || {
        cluster.run("grep -c '^Subject: PBS RESERVATION R1' mail").stdout.trim() == "3"
    });
}

#[test]
fn mistakes_are_named() {
    let cluster = Cluster::start();
    for (line, expected) in [
        ("pbs_rsub -D 60", "give two of"),
        ("pbs_rsub -R soon -D 60", "illegal -R time value"),
        ("pbs_rsub -R 203506011000 -E 203506011100 -D 60", "leave one out"),
        ("pbs_rsub -R 203506011000 -D 60 -l colour=red", "Unknown resource"),
        ("pbs_rsub -R 203506011000 -D 60 --hosts nowhere", "there is no node"),
        ("PBS_TZID=UTC pbs_rsub -R 203506011000 -D 60 -r FREQ=DAILY", "COUNT=N or UNTIL"),
        (
            "PBS_TZID=UTC pbs_rsub -R 203506011000 -D 2:00:00 -r 'FREQ=HOURLY;COUNT=2'",
            "must end before the next",
        ),
        ("pbs_rsub -R 203506011000 -D 60 -q workq", "give @server"),
        ("pbs_rsub --job 1", "is not supported"),
        ("pbs_ralter -N x R9", "Unknown Reservation Id"),
        ("pbs_rstat R9", "Unknown Reservation Id"),
    ] {
        assert_says(&cluster.refused(line).1, expected);
    }
    assert_eq!(cluster.ok("pbs_rstat"), "");
}
