//! Scratch folders, and what is left in them.

use std::path::Path;

use qorum_integration_tests::{as_user, this_user};

use super::*;

const DESCRIBE: &str = "echo $SCRATCHDIR; echo $SCRATCH_TYPE $SCRATCH_VOLUME $(stat -c '%a %U' $SCRATCHDIR)";

/// Runs a job that leaves so many megabytes, and gives its folder.
fn leave(sandbox: &Sandbox, name: &str, request: &str, megabytes: u32) -> String {
    sandbox.output_of(
        name,
        &format!("-l select=1:{request}"),
        &format!("head -c {megabytes}M /dev/zero >$SCRATCHDIR/file; echo $SCRATCHDIR"),
    )
}

fn exists(path: &str) -> bool {
    Path::new(path).exists()
}

#[test]
fn each_kind_is_a_private_folder_that_goes_if_it_is_empty() {
    let (cluster, user) = (Cluster::start(), this_user().name);
    for (kind, request) in [
        ("local", "scratch_local=1gb"),
        ("ssd", "scratch_ssd=1gb"),
        ("shared", "scratch_shared=1gb"),
        ("shm", "mem=1gb:scratch_shm=true"),
    ] {
        let script = format!("{DESCRIBE}; echo $PBS_JOBID; touch $SCRATCHDIR/file; rm -rf $SCRATCHDIR/*");
        let said = cluster.output_of(kind, &format!("-l select=1:{request}"), &script);
        let [folder, facts, id] = said.lines().collect::<Vec<_>>()[..] else { panic!("{said}") };
        assert_eq!(facts, format!("{kind} 1073741824 700 {user}"));
        assert!(folder.ends_with(&format!("/{user}/job_{id}")) && !exists(folder), "{folder}");
    }
    assert_eq!(cluster.output_of("none", "-l select=1:scratch_shm=false", "echo \"<$SCRATCHDIR>\""), "<>");
}

#[test]
fn a_user_can_empty_the_folder_but_not_remove_it() {
    let cluster = Cluster::start();
    // Nothing stops root.
    let user = if this_user().uid.is_root() { "setpriv --reuid nobody --clear-groups" } else { "" };
    let own = if user.is_empty() { "" } else { "chown nobody $SCRATCHDIR;" };
    let script = format!(
        "{own} {user} sh -c 'touch $SCRATCHDIR/file; rm -rf $SCRATCHDIR; ls -A $SCRATCHDIR && echo stays'"
    );
    assert_eq!(cluster.output_of("job", "-l scratch_local=1mb", &script), "stays");
}

#[test]
fn leftovers_stay_and_the_comment_says_where_but_memory_is_always_cleared() {
    let cluster = Cluster::start();
    for (number, request) in [(1, "scratch_local=10mb"), (2, "scratch_shared=10mb")] {
        let folder = leave(&cluster, "disk", request, 1);
        assert!(exists(&format!("{folder}/file")));
        assert_says(&cluster.ok(&format!("qstat -xfw {number}")), &format!("left in node01:{folder}"));
    }
    let folder = leave(&cluster, "memory", "scratch_shm=true", 1);
    assert!(folder.starts_with("/dev/shm/") && !exists(&folder));
    let run_folder = Path::new(&folder).ancestors().nth(3).unwrap().to_owned();
    cluster.stop();
    assert!(!run_folder.exists());
}

#[test]
fn a_job_that_writes_more_than_it_asked_for_is_ended() {
    let cluster = Cluster::start();
    let write = "head -c 20M /dev/zero >$SCRATCHDIR/file";
    let slow = cluster.submit("slow", "-l scratch_local=10mb", &format!("{write}; sleep 60"));
    let quick = cluster.submit("quick", "-l scratch_ssd=10mb", write);
    let shm = cluster.submit("shm", "-l select=1:mem=10mb:scratch_shm=true", &format!("{write}; sleep 60"));
    assert_killed(&cluster, "slow", &slow, 281, "kb exceeded limit 10240kb");
    assert_killed(&cluster, "quick", &quick, 281, "job killed: scratch_ssd ");
    assert_killed(&cluster, "shm", &shm, -27, "job killed: mem ");
    leave(&cluster, "exact", "scratch_local=10mb", 10);
}

#[test]
fn the_oldest_leftovers_make_room_and_nothing_else_is_touched() {
    for kind in ["scratch_local", "scratch_shared"] {
        let site = site_with(&format!("{kind} = {{ root = '$PWD/scratch', size = '10mb' }}"));
        site.ok("mkdir -p scratch/someone/job_1.elsewhere && touch scratch/someone/job_1.elsewhere/file");
        let [old, newer] = ["old", "newer"].map(|name| leave(&site, name, &format!("{kind}=4mb"), 3));
        assert!(exists(&old) && exists(&newer));
        assert_eq!(
            site.output_of("large", &format!("-l {kind}=6mb"), &format!("ls -d {old} {newer} || true")),
            newer
        );
        site.ok("test -e scratch/someone/job_1.elsewhere/file");
    }
}

#[test]
fn leftovers_go_when_they_are_old_but_shared_ones_not_while_their_job_waits_to_run_again() {
    let site = site_with(
        "leftover_lifetime = '1'\nscratch_local.root = '$PWD/local'\nscratch_shared.root = '$PWD/shared'",
    );
    let waiting = site.submit(
        "waiting",
        "-l scratch_shared=1mb",
        "touch $SCRATCHDIR/file; echo $SCRATCHDIR >$PBS_O_WORKDIR/folder; sleep 60",
    );
    let kept = site.await_file("folder");
    site.ok(&format!("qhold {waiting}; qrerun {waiting}"));
    site.await_state(&waiting, "H");
    for request in ["scratch_local=2mb", "scratch_shared=2mb"] {
        let folder = leave(&site, "job", request, 1);
        eventually("it is removed", || !exists(&folder));
    }
    assert!(exists(&kept));
    site.ok(&format!("qdel {waiting}"));
    eventually("it is removed", || !exists(&kept));
}

#[test]
fn shared_space_is_counted_once_for_the_nodes_that_share_it() {
    let site = Site::with(&[]);
    for node in ["node1", "node2"] {
        site.add_with(node, "scratch_shared = { root = '$PWD/shared', size = '10mb' }");
    }
    let first = site.submit_gated("first", "-l select=1:host=node1:scratch_shared=6mb");
    first.await_runs(1);
    let second = site.submit_gated("second", "-l select=1:host=node2:scratch_shared=6mb");
    assert_says(&site.comment(&second.id), "scratch_shared (needs 6mb on a node, 4mb free)");
    assert_says(
        &site.refused("qsub -l select=2:scratch_shared=6mb -- /bin/true").1,
        "the nodes have scratch_shared=10mb",
    );
    first.finish(0);
    second.finish(0);
}

#[test]
#[ignore = "needs root"]
fn links_that_a_job_plants_lead_to_nothing_outside() {
    let site =
        site_with("leftover_lifetime = '1'\nscratch_local.root = '$PWD/scratch'\nshared_paths = ['/']");
    site.ok("mkdir precious && echo kept >precious/file && chmod 1777 scratch");
    let alice = as_user("alice");
    site.ok("cp --remove-destination $(readlink .bin/qorum) .bin/qorum");
    site.write("job.sh", "cd $PBS_O_WORKDIR; for link in $SCRATCHDIR/link $TMPDIR/link; do ln -s $PWD/precious $link; done; ln -s precious/file out");
    let id = site.ok(&format!(
        "{alice} qorum qsub -W block=true -j oe -o out -l scratch_local=1mb -- /bin/sh $PWD/job.sh"
    ));
    assert_says(&site.comment(&id), "Permission denied");
    eventually("its scratch is removed", || site.ok("ls scratch/alice").is_empty());

    site.ok(&format!("rmdir scratch/alice && {alice} ln -s $PWD/precious scratch/alice"));
    let id = site.ok(&format!("{alice} qorum qsub -l scratch_local=1mb -- /bin/true"));
    assert_says(site.await_state(&id, "H")["comment"].as_str().unwrap(), "cannot make");
    assert_eq!(site.ok("stat -c %U precious precious/*; cat precious/file"), "root\nroot\nkept");
}

#[test]
fn a_job_that_takes_too_much_loses_its_own_files_and_not_older_ones() {
    let site = site_with("scratch_local = { root = '$PWD/local', size = '10mb' }");
    let older = leave(&site, "older", "scratch_local=2mb", 2);
    let hog =
        site.submit("hog", "-l scratch_local=1mb", "echo $SCRATCHDIR; fallocate -l 12M $SCRATCHDIR/file");
    assert_killed(&site, "hog", &hog, 281, "job killed: scratch_local");
    assert!(exists(&older) && !exists(site.read("hog.out").trim()));
}

#[test]
fn what_a_lost_run_leaves_is_named_and_ages_from_its_end() {
    let site = site_with("leftover_lifetime = '1:00:00'\nscratch_local.root = '$PWD/local'");
    let script = "touch $SCRATCHDIR/checkpoint; echo $PPID >$PBS_O_WORKDIR/supervisor; sleep 300";
    let id = site.submit("job", "-r n -l scratch_local=1mb", script);
    let supervisor = process_in(&site, "supervisor");
    site.ok("touch -d yesterday local/.qorum/*");
    supervisor.kill();
    assert_says(site.await_state(&id, "F")["comment"].as_str().unwrap(), "scratch files are left in node1:");
    site.output_of("next", "-l scratch_local=1mb", "true");
    site.ok("ls local/*/*/checkpoint");
}
