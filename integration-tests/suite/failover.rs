//! Two heads and a witness: commands and jobs outlive the loss of any one.

use std::{
    fs,
    io::{BufRead, BufReader},
    process::{Child, Stdio},
    thread,
    time::{Duration, Instant},
};

use qorum_integration_tests::{
    Bursts, Cluster, Outcome, Sandbox, eventually,
    faults::{Paused, SERVERS},
    processes::{Seen, waits_on_a_socket},
};

/// Enough that a listing fits in no buffer, and that their deletion takes many log entries.
const SUBJOBS: usize = 40_000;
const GIVES_UP_AFTER: Duration = Duration::from_secs(30);

fn start() -> Cluster {
    Cluster::with_failover(&Sandbox::default(), "")
}

/// A leader that is killed closes its connections, and one that is paused leaves them hanging.
const LOSSES: [fn(&Cluster, &str) -> Option<Paused>; 2] = [
    |cluster, server| {
        cluster.kill(server);
        None
    },
    |cluster, server| Some(cluster.pause(server)),
];

fn spawn(cluster: &Cluster, line: &str) -> Child {
    let mut command = cluster.command("bash");
    command.args(["-c", &format!("exec {line}")]).stdin(Stdio::null());
    command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
}

fn outcome(command: Child) -> Outcome {
    command.wait_with_output().unwrap().into()
}

/// The leader goes twice, so that each head is lost while it leads, and then each server in turn.
fn survives_in_bursts(lose: fn(&Cluster, &str) -> Option<Paused>) {
    let cluster = start();
    let mut bursts = Bursts::on(&cluster);
    for (server, count) in
        [(None, 1), (None, 30), (Some("head2"), 7), (Some("witness"), 7), (Some("head1"), 15)]
    {
        let leader = cluster.await_whole();
        bursts.interrupt(count, || lose(&cluster, server.unwrap_or(&leader)));
    }
    bursts.check();
}

#[test]
fn any_server_is_killed_in_a_burst() {
    survives_in_bursts(LOSSES[0]);
}

#[test]
fn any_server_is_paused_in_a_burst() {
    survives_in_bursts(LOSSES[1]);
}

#[test]
fn a_blocking_qsub_lives_through_failovers() {
    let cluster = start();
    cluster.write("job.sh", "cd $PBS_O_WORKDIR; echo >>runs; until [ -e go ]; do sleep 0.05; done; exit 8");
    let waiter = spawn(&cluster, "qsub -W block=true -- /bin/sh $PWD/job.sh");
    eventually("the job begins", || cluster.path("runs").exists());
    cluster.kill(&cluster.await_whole());
    let _paused = cluster.pause(&cluster.await_whole());
    cluster.write("go", "");
    let outcome = outcome(waiter);
    assert_eq!((outcome.code, &outcome.stderr[..]), (Some(8), ""));
    assert_eq!(outcome.stdout.trim_end(), cluster.ok("qselect -x"));
    assert_eq!(cluster.read("runs"), "\n");
}

#[test]
fn a_long_listing_lives_through_a_failover_and_shows_each_job_once() {
    let cluster = start();
    let array = cluster.ok(&format!("qsub -h -J 1-{SUBJOBS} -- /bin/true"));
    let subjobs = (1..=SUBJOBS).map(|index| array.replace("[]", &format!("[{index}]")));
    let expected: Vec<_> = [array.clone()].into_iter().chain(subjobs).collect();
    for lose in LOSSES {
        let leader = cluster.await_whole();
        let mut qstat = spawn(&cluster, "qstat -t -f");
        let lines = BufReader::new(qstat.stdout.take().unwrap()).lines().map(Result::unwrap);
        let mut ids = lines.filter_map(|line| line.strip_prefix("Job Id: ").map(str::to_owned));
        let mut listed = Vec::from_iter(ids.next());
        let _lost = lose(&cluster, &leader);
        listed.extend(ids);
        let outcome = outcome(qstat);
        assert_eq!((outcome.code, &outcome.stderr[..], listed.len()), (Some(0), "", expected.len()));
        assert!(listed == expected, "the listing is out of order");
    }
}

#[test]
fn a_bulk_qdel_lives_through_a_failover() {
    let cluster = start();
    let spared = cluster.ok("qsub -h -- /bin/true");
    for lose in LOSSES {
        let leader = cluster.await_whole();
        let first = cluster.ok("qsub -h -- /bin/true");
        let array = cluster.ok(&format!("qsub -h -J 1-{SUBJOBS} -- /bin/true"));
        let sequence = array.split('[').next().unwrap();
        let qdel = spawn(&cluster, &format!("qdel {first} $(seq -f '{sequence}[%.0f]' {SUBJOBS})"));
        cluster.await_state(&first, "F");
        let _lost = lose(&cluster, &leader);
        // Were it done twice, it would complain that the first job has finished.
        let outcome = outcome(qdel);
        assert_eq!((outcome.code, &outcome.stderr[..]), (Some(0), ""));
        assert_eq!(cluster.ok("qselect"), spared);
    }
}

#[test]
fn a_deposed_leader_starts_nothing_and_answers_nothing_stale() {
    let cluster = start();
    let blocker = cluster.submit_gated("blocker", "-l ncpus=4");
    blocker.await_runs(1);
    let (waiting, held) = (cluster.submit_gated("waiting", ""), cluster.submit_gated("held", "-h"));
    let deposed = cluster.await_whole();
    let paused = cluster.pause(&deposed);
    cluster.ok(&format!("qdel {} {}", waiting.id, held.id));
    blocker.finish(1);
    let later = cluster.submit_gated("later", "-h");

    // It wakes to these, while it still believes that it leads.
    let lines = [
        "qselect -s QRH -N later",
        "qselect -N waiting",
        &format!("qrls {}", held.id),
        "qsub -h -- /bin/true",
    ];
    let commands = lines.map(|line| spawn(&cluster, &format!("{} {line}", cluster.through(&deposed))));
    eventually("the commands wait", || commands.iter().all(waits_on_a_socket));
    drop(paused);
    let [new, deleted, release, submission] = commands.map(outcome);
    assert_eq!((new.code, new.stdout.trim_end()), (Some(0), &later.id[..]));
    assert_eq!((deleted.code, &deleted.stdout[..]), (Some(0), ""));
    assert!(release.stderr.contains("finished"), "{release:?}");
    assert_eq!(
        cluster.ok("qselect") + "\n",
        format!("{}\n{}", later.id, submission.stdout),
        "{submission:?}"
    );

    cluster.await_whole();
    cluster.start_gated("last").finish(0);
    assert_eq!([&blocker, &waiting, &held].map(|job| job.runs().len()), [1, 0, 0]);
}

#[test]
fn with_no_majority_a_command_gives_up_and_says_why() {
    let cluster = start();
    let status = cluster.json("qorum status --json");
    let leader = status["leader"].as_str().unwrap();
    let lost = [leader, SERVERS.into_iter().rfind(|server| *server != leader).unwrap()];
    let paused = lost.map(|server| cluster.pause(server));
    let complaint_of = |name: &str| {
        let began = Instant::now();
        let (code, complaint) = cluster.refused(&format!("qsub -h -N {name} -- /bin/true"));
        assert!(code == 255 && began.elapsed() >= GIVES_UP_AFTER, "{code} after {:?}", began.elapsed());
        let lines: Vec<_> = complaint.lines().collect();
        let server = status["server"].as_str().unwrap();
        assert_eq!(lines[0], format!("qsub: cannot connect to server {server} (errno=111)"));
        assert!(lines[1].contains("majority of 3"), "{complaint}");
        assert!(lost.iter().all(|lost| lines[1].contains(&format!("{lost} does not answer"))), "{complaint}");
        complaint
    };
    thread::scope(|scope| {
        // This one goes to the leader, which is not yet known to hang.
        scope.spawn(|| assert!(complaint_of("uncertain").contains("may yet take effect")));
        cluster.await_status("no server leads", |status| status["leader"].is_null());
        assert_eq!(complaint_of("refused").lines().count(), 2);
    });
    drop(paused);
    cluster.await_whole();
    assert_eq!(cluster.ok("qselect -N refused"), "");
    assert!(cluster.ok("qselect -N uncertain").lines().count() <= 1);
}

#[test]
fn jobs_go_on_with_no_head_and_their_results_arrive_later() {
    let cluster = start();
    let (ends, goes_on) = (cluster.start_gated("ends"), cluster.start_gated("goes-on"));
    let script = Seen::of(ends.runs()[0]).unwrap();
    let log = || fs::read_to_string(cluster.folder_of("node01").join("log")).unwrap();
    let (earlier, paused) = (log().len(), SERVERS.map(|server| cluster.pause(server)));
    eventually("the node has lost its link", || log()[earlier..].contains("no link to the leader"));
    ends.let_exit(42);
    script.await_end();
    SERVERS.into_iter().for_each(|server| cluster.kill(server));
    drop(paused);
    ends.finish(42);
    assert_eq!(cluster.read("ends.out"), "ends began\n");
    goes_on.finish(3);
}

#[test]
fn the_witness_leads_when_it_must_and_hands_the_lead_back() {
    let cluster = start();
    cluster
        .await_status("a head leads", |status| status["leader"].is_string() && status["leader"] != "witness");
    let leader = cluster.await_whole();
    let other = if leader == "head1" { "head2" } else { "head1" };
    // The other head misses a job, even in its sockets' buffers, and so cannot win.
    let _behind = cluster.pause(other);
    let job = cluster.start_gated("job");
    let _paused = cluster.pause(&leader);
    cluster.kill(other);
    let second = cluster.start_gated("second");
    assert_eq!(cluster.await_leader(), "witness");
    cluster.await_status("the witness hands back", |status| status["leader"] == other);
    job.finish(1);
    second.finish(2);
}
