//! Every command, as every role. These use the accounts alice and bob.

use qorum_client::COMMANDS;
use qorum_common::attribute::Privilege::{self, Anyone, Manager, Operator, Owner};
use qorum_integration_tests::{Cluster, as_user, assert_says};

/// In an order in which each succeeds. Of alice's jobs, `$R` runs, and `$A` and `$B` wait. `$V` is her reservation.
const NEEDS: &[(&str, Privilege)] = &[
    ("qsub -h -- /bin/true", Anyone),
    ("qstat -f $R", Anyone),
    ("qselect -s R", Anyone),
    ("tracejob $R", Anyone),
    ("pbsnodes -a", Anyone),
    ("qmgr -c 'print server'", Anyone),
    ("qextend info", Anyone),
    ("qorum jobs", Anyone),
    ("qorum report", Anyone),
    ("qorum view", Anyone),
    ("qorum token list", Anyone),
    ("checkjob $A", Anyone),
    ("showstart $A", Anyone),
    ("showq", Anyone),
    ("showbf", Anyone),
    ("diagnose -p", Anyone),
    ("mdiag -f", Anyone),
    ("pbs_rstat", Anyone),
    ("pbs_rsub -R 203506011000 -D 60", Anyone),
    ("pbs_ralter -D 120 $V", Owner),
    ("pbs_rdel $V", Owner),
    ("pbs_rsub -R 203506021000 -D 60 --hosts node01", Operator),
    ("qhold $A", Owner),
    ("qrls $A", Owner),
    ("qalter -N renamed $A", Owner),
    ("qmove other $A", Owner),
    ("qorder $B $B", Owner),
    ("qsig -s CONT $R", Owner),
    ("qmsg hello $R", Owner),
    ("qextend $R 60", Owner),
    ("qdel $A", Owner),
    ("qalter -l walltime=9:00:00 $R", Operator),
    ("qsig -s suspend $R", Operator),
    ("qsig -s resume $R", Operator),
    ("qhold -h o $B", Operator),
    ("qrls -h o $B", Operator),
    ("qhold -h s $B", Manager),
    ("qrls -h s $B", Manager),
    ("qrun $B", Operator),
    ("qrerun $R", Operator),
    ("qdisable other", Operator),
    ("qenable other", Operator),
    ("qstop other", Operator),
    ("qstart other", Operator),
    ("pbsnodes -o node01", Operator),
    ("pbsnodes -r node01", Operator),
    ("qmgr -c 'set server comment = hello'", Operator),
    ("qmgr -c 'set server managers += carol@*'", Manager),
    ("qmgr -c 'set server submit_filter = /bin/cat'", Manager),
    ("qmgr -c 'create queue third'", Manager),
    ("qmgr -c 'create resource colour'", Manager),
    ("qterm", Manager),
];

/// They reach into a job, which its owner alone may do. All but the first work only inside one.
const OF_TASKS: [&str; 4] = ["qpeek", "pbsdsh", "pbs_tmrsh", "pbs_remsh"];

#[test]
fn the_table_has_every_command() {
    for name in COMMANDS.iter().map(|command| command.name).filter(|name| !OF_TASKS.contains(name)) {
        assert!(NEEDS.iter().any(|(line, _)| line.split(' ').next() == Some(name)), "{name} is not tried");
    }
}

#[test]
#[ignore = "needs root"]
fn each_role_may_do_what_the_table_says_and_no_more() {
    for (role, user, grant) in [
        (Anyone, "bob", "comment = nobody"),
        (Owner, "alice", "comment = nobody"),
        (Operator, "bob", "operators = bob@*"),
        (Manager, "bob", "managers = bob@*"),
    ] {
        let cluster = Cluster::start();
        let submit = || cluster.ok(&format!("{} qsub -l walltime=300 -- /bin/sleep 300", as_user("alice")));
        let running = submit();
        cluster.await_state(&running, "R");
        cluster.ok(&format!("qmgr -c 'set server scheduling = false, {grant}'"));
        cluster.ok("qmgr -c 'create queue other queue_type = execution, enabled = true'");
        let reserved =
            cluster.ok(&format!("{} pbs_rsub -R 203507011000 -D 60 | cut -d' ' -f1", as_user("alice")));
        let names = format!("R={running} A={} B={} V={reserved}", submit(), submit());
        let peek = cluster.run(&format!("{} qpeek {running}", as_user(user)));
        assert_eq!(peek.stderr.contains("only its owner"), role != Owner, "{role:?}: {peek:?}");
        for (line, needed) in NEEDS {
            let outcome = cluster.run(&format!("{names}; {} {line}", as_user(user)));
            let is_refused = outcome.stderr.contains("Unauthorized");
            let expected = (role >= *needed, role < *needed);
            assert_eq!(
                (outcome.code == Some(0), is_refused),
                expected,
                "{role:?}: {line}: {}",
                outcome.stderr
            );
        }
    }
}

#[test]
#[ignore = "needs root"]
fn without_query_other_jobs_nothing_tells_of_anothers_job() {
    let cluster = Cluster::start();
    let (alice, bob) = (as_user("alice"), as_user("bob"));
    let finished = cluster.ok(&format!("{alice} qsub -W block=true -- /bin/true"));
    let held = cluster.ok(&format!("{alice} qsub -h -- /bin/true"));
    cluster.ok("qmgr -c 'set server query_other_jobs = false'");
    let of_one = [format!("tracejob {finished}"), format!("qstat -f {held}"), format!("checkjob {held}")];
    for line in ["qstat -x", "qorum report", "showq", "diagnose -f"]
        .into_iter()
        .chain(of_one.iter().map(String::as_str))
    {
        assert_says(&cluster.ok(&format!("{alice} {line}")), "alice");
        assert!(!cluster.run(&format!("{bob} {line}")).stdout.contains("alice"), "{line}");
    }
}
