//! Who may do and see what. These use the accounts alice and bob.

use std::fs;

use qorum_integration_tests::{Cluster, Sandbox, as_user, eventually};

/// The program may be in a folder that only root can enter.
fn sandbox_with_a_public_copy() -> Sandbox {
    let sandbox = Sandbox::default();
    sandbox.ok("install -m 755 .bin/qorum qorum");
    sandbox
}

#[test]
#[ignore = "needs root"]
fn a_job_runs_as_whoever_submitted_it_whatever_they_claim() {
    let cluster = Cluster::start();
    let alice = as_user("alice");
    let id = cluster.ok(&format!("{alice} USER=root LOGNAME=root qsub -W block=true -o out -- /usr/bin/id"));
    assert_eq!(cluster.read("out").trim(), cluster.ok(&format!("{alice} id")));
    assert_eq!(cluster.ok("stat -c %U out"), "alice");
    assert_eq!(cluster.job(&id)["euser"], "alice");
}

#[test]
#[ignore = "needs root"]
fn a_user_sees_anothers_job_but_not_its_secrets_and_cannot_change_it() {
    let cluster = Cluster::start();
    let (alice, bob) = (as_user("alice"), as_user("bob"));
    let script = "echo hunter2; touch $PBS_O_WORKDIR/began; sleep 300";
    let id = cluster.ok(&format!("echo '{script}' | {alice} qsub -v SECRET=hunter2"));
    eventually("the job begins", || cluster.path("began").exists());
    assert!(cluster.ok(&format!("{alice} qstat -fw {id}")).contains("hunter2"));
    let seen = cluster.ok(&format!("{bob} qstat -fw {id}; {bob} qstat -f -F json"));
    assert!(seen.contains(&id) && !seen.contains("hunter2"), "{seen}");
    let search = format!("{bob} grep -rls hunter2 . {}", cluster.run_folder().display());
    assert_eq!(cluster.run(&search).stdout, "");
    for command in ["qdel", "qhold", "qalter -N stolen"] {
        assert_eq!(cluster.refused(&format!("{bob} {command} {id}")).0, 159, "{command}");
    }
    assert!(
        cluster.refused(&format!("{bob} qmgr -c 'set server scheduling = false'")).1.contains("Unauthorized")
    );
    assert_eq!(cluster.job(&id)["job_state"], "R");
}

#[test]
#[ignore = "needs root"]
fn output_is_written_with_the_users_rights_alone() {
    let cluster = Cluster::start();
    cluster.ok("mkdir -m 755 roots; echo untouched >roots/file");
    let swap = "cd $PBS_O_WORKDIR; ln -sf roots/file out; echo overwritten";
    let id = cluster.ok(&format!("{} qsub -o out -e roots/new -- /bin/sh -c '{swap}'", as_user("alice")));
    cluster.await_state(&id, "F");
    assert_eq!(cluster.ok("ls roots; cat roots/file; stat -c %U roots/file"), "file\nuntouched\nroot");
}

#[test]
#[ignore = "needs root"]
fn only_its_owner_can_fetch_undelivered_output() {
    let cluster = Cluster::start();
    let id = cluster.ok(&format!("{} qsub -o absent/out -- /bin/echo precious", as_user("alice")));
    let job = cluster.await_state(&id, "F");
    let kept = job["comment"].as_str().unwrap().rsplit_once("node01:").unwrap().1;
    assert_eq!(cluster.ok(&format!("{} cat {kept}", as_user("alice"))), "precious");
    cluster.refused(&format!("{} cat {kept}", as_user("bob")));
}

#[test]
#[ignore = "needs root"]
fn an_ordinary_users_cluster_serves_that_user_alone() {
    let alice = as_user("alice");
    let cluster = Cluster::launch(&sandbox_with_a_public_copy(), &format!("{alice} ./qorum local"));
    cluster.ok(&format!("{alice} qmgr -c 'set server comment = mine'"));
    let id = cluster.ok(&format!("{alice} qsub -W block=true -- /bin/true"));
    cluster.refused(&format!("{} ./qorum qsub -- /bin/true", as_user("bob")));
    cluster.refused("qsub -- /bin/true");
    assert_eq!(cluster.ok(&format!("{alice} qselect -x")), id);
}

#[test]
#[ignore = "needs root"]
fn everyone_can_use_a_cluster_whose_program_and_folder_are_private() {
    let sandbox = Sandbox::default();
    sandbox.ok("mkdir -m 700 private; install -m 700 .bin/qorum private/qorum");
    let cluster =
        Cluster::launch(&sandbox, "sh -c 'umask 077; exec \"$@\"' - private/qorum local --dir private/dir");
    cluster.ok(&format!("echo 'qselect >$PBS_O_WORKDIR/seen' | {} qsub -W block=true >id", as_user("alice")));
    assert_eq!(cluster.read("seen"), cluster.read("id"));
    let run_folder = cluster.run_folder();
    cluster.stop();
    assert!(!fs::exists(run_folder).unwrap());
}
