//! `qdel` with selectors.

use std::{
    io,
    net::Shutdown,
    os::unix::net::{UnixListener, UnixStream},
    thread,
};

use qorum_integration_tests::{Cluster, Sandbox, Terminal, as_user, assert_says, eventually};

/// Without the server's name.
fn short(ids: &str) -> String {
    ids.lines().map(|id| id.split('.').next().unwrap()).collect::<Vec<_>>().join(" ")
}

fn number(id: &str) -> &str {
    id.split(['.', '[']).next().unwrap()
}

fn would_delete(cluster: &Cluster, selectors: &str) -> String {
    short(&cluster.ok(&format!("qdel --dry-run {selectors}")))
}

#[test]
fn a_job_must_match_every_selector() {
    let cluster = Cluster::start();
    cluster.ok("qmgr -c 'create queue other queue_type = execution, enabled = true'");
    let jobs = [("align1", "-h"), ("align2", "-q other"), ("realign", "-q other"), ("align3", "-h -J 1-5")];
    let ids = jobs.map(|(name, options)| cluster.submit(name, options, "true"));
    let [a, b, c, d] = ids.each_ref().map(|id| number(id));
    assert_eq!(would_delete(&cluster, "--name 'align*'"), format!("{a} {b} {d}[]"));
    assert_eq!(would_delete(&cluster, "--name='*align' --queue=other"), c);
    assert_eq!(would_delete(&cluster, "--state H"), format!("{a} {d}[]"));
    assert_eq!(would_delete(&cluster, &format!("--range {b}-{d} --name 'align[0-9]' --state Q")), b);
    assert_eq!(cluster.ok(&format!("qdel --range {b}-{d} --name 'a*'")), "");
    assert_eq!(short(&cluster.ok("qselect")), format!("{a} {c}"));
    let none = cluster.run("qdel --name absent");
    assert_eq!((none.code, &*none.stderr), (Some(0), "qdel: no job of yours matches\n"));
    assert_says(&cluster.refused("qdel --queue absent").1, "Unknown queue");
}

#[test]
fn a_state_spares_the_subjobs_that_are_in_another() {
    let cluster = Cluster::start();
    let array = cluster.submit_gated("part", "-J 1-6 -l ncpus=2");
    let n = number(&array.id);
    (1..=2).for_each(|index| array.subjob(index).await_runs(1));
    cluster.ok(&format!("qdel '{n}[4]'"));
    assert_eq!(would_delete(&cluster, "--state Q"), format!("{n}[3] {n}[5-6]"));
    assert_eq!(would_delete(&cluster, "--state R"), format!("{n}[1-2]"));
    assert_eq!(would_delete(&cluster, "--state QB"), format!("{n}[]"));
    cluster.ok(&format!("qhold '{}'; qdel --state QH", array.id));
    assert_eq!(would_delete(&cluster, "--state QHR"), format!("{n}[1-2]"));
    (1..=2).for_each(|index| array.subjob(index).let_exit(0));
    (1..=2).for_each(|index| array.subjob(index).finish(0));
}

/// Passes one request of a command to the cluster, and the answer back.
fn pass_on(cluster: &Cluster, command: &UnixStream) {
    let relay = UnixStream::connect(&cluster.socket).unwrap();
    thread::scope(|scope| {
        scope.spawn(|| io::copy(&mut &relay, &mut &*command));
        let _ = io::copy(&mut &*command, &mut &relay);
        let _ = relay.shutdown(Shutdown::Both);
    });
}

#[test]
fn a_slow_deletion_shows_a_bar_and_a_job_that_ends_meanwhile_is_no_error() {
    let cluster = Cluster::start();
    let [first, _] = ["first", "second"].map(|name| cluster.submit(name, "-h", "true"));
    let listener = UnixListener::bind(cluster.path("slow")).unwrap();
    listener.set_nonblocking(true).unwrap();
    let next_request = || {
        let mut accepted = None;
        eventually("qdel asks", || {
            accepted = listener.accept().ok();
            accepted.is_some()
        });
        accepted.unwrap().0
    };
    let mut terminal = Terminal::start(&cluster, "QORUM_SOCKET=$PWD/slow exec qdel --state H");
    pass_on(&cluster, &next_request());
    let deletion = next_request();
    cluster.ok(&format!("qdel {first}"));
    pass_on(&cluster, &next_request());
    terminal.expect("]  50% of 2");
    pass_on(&cluster, &deletion);
    // The bar may have asked again.
    drop(listener);
    std::fs::remove_file(cluster.path("slow")).unwrap();
    assert_eq!(terminal.exit_code(), Some(0));
    assert_eq!(cluster.ok("qselect"), "");
}

#[test]
fn mistakes_are_refused_before_anything_is_asked_of_a_server() {
    let sandbox = Sandbox::default();
    for (options, cause) in [
        ("--state Q 12", "cannot be mixed with job ids"),
        ("--dry-run 12", "'--dry-run' needs a selector"),
        ("--yes", "'--yes' needs a selector"),
        ("--queue ''", "'--queue' requires an argument"),
        ("--queue 12", "is not a queue's name"),
        ("--user a --user b", "given twice"),
        ("--state F", "illegal --state value"),
        ("--range 9-3", "illegal --range value"),
        ("--name '[a'", "illegal --name value"),
    ] {
        let (code, complaint) = sandbox.refused(&format!("QORUM_SOCKET=$PWD/none qorum qdel {options}"));
        assert_says(&complaint, cause);
        assert_eq!(code, 2, "{options}");
    }
}

#[test]
#[ignore = "needs root"]
fn other_peoples_jobs_are_deleted_only_when_named_and_confirmed() {
    let cluster = Cluster::start();
    let submit = |user| cluster.ok(&format!("{} qsub -h -- /bin/true", as_user(user)));
    let (alices, bobs) = (submit("alice"), submit("bob"));
    assert_says(&cluster.run("qdel --state H").stderr, "no job of yours matches");
    assert_says(&cluster.refused("echo y | qdel --user all").1, "this would delete jobs of alice, bob");
    assert_eq!(cluster.refused(&format!("{} qdel --user alice --yes", as_user("bob"))).0, 159);
    let mut declining = Terminal::start(&cluster, "exec qdel --user all");
    declining.expect("delete 2 jobs, including those of alice, bob? [y/N] ");
    declining.type_in("\n");
    assert_eq!(declining.exit_code(), Some(1));
    assert_eq!(cluster.ok("qdel --user alice,bob --dry-run"), format!("{alices}\n{bobs}"));
    cluster.ok("qdel --user=alice --yes");
    assert_eq!(cluster.ok("qselect"), bobs);
}

#[test]
#[ignore = "needs root"]
fn what_changes_while_the_question_is_open_is_spared() {
    let cluster = Cluster::start();
    let submit = || cluster.ok(&format!("{} qsub -h -- /bin/true", as_user("alice")));
    let [_, gone, released] = [(); 3].map(|()| submit());
    let mut terminal = Terminal::start(&cluster, "exec qdel --user alice --state H");
    terminal.expect("delete 3 jobs");
    cluster.ok(&format!("qmgr -c 'set server scheduling = false'; qdel {gone}; qrls {released}"));
    let later = submit();
    terminal.type_in("y\n");
    assert_eq!(terminal.exit_code(), Some(0));
    assert_eq!(cluster.ok("qselect"), format!("{released}\n{later}"));
}
