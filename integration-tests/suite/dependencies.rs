//! Dependencies through the commands: on history, on arrays, across a restart, and at their limit.

use qorum_integration_tests::{Cluster, assert_says};

#[test]
fn a_finished_job_settles_a_dependency_at_once_from_memory_or_from_disk() {
    let cluster = Cluster::start();
    let (good, bad) =
        (cluster.submit("good", "", "true"), cluster.submit("bad", "-J 1-2", "[ $PBS_ARRAY_INDEX = 1 ]"));
    let unrun = cluster.ok("qsub -h -J 1-2 -- /bin/true");
    cluster.ok(&format!("qdel '{unrun}'"));
    assert_eq!([&good, &bad].map(|id| cluster.exit_status(id)), [0, 1]);
    for _ in ["in memory", "on disk"] {
        for (depend, runs) in [
            ("afterok:1", true),
            ("afternotok:1", false),
            ("afterok:2[]", false),
            ("afternotokarray:2[],afterok:2[1],after:1", true),
            ("afterany:3[]", false),
            ("afterany:3[2]", false),
        ] {
            let job =
                cluster.await_state(&cluster.ok(&format!("qsub -W 'depend={depend}' -- /bin/true")), "F");
            assert_eq!(job["Exit_status"] == 0, runs, "{depend}");
            assert_eq!(
                job["comment"].as_str().unwrap().starts_with("Job deleted as result of dependency on job"),
                !runs
            );
        }
        // A backup waits for history to be written, so the next head reads it from there.
        cluster.ok("rm -f saved; qorum backup saved");
        cluster.kill("head1");
    }
    for unknown in ["999", "2[7]"] {
        let (status, complaint) =
            cluster.refused(&format!("qsub -W 'depend=afterok:{unknown}' -- /bin/true"));
        assert_eq!(
            (status, complaint.lines().next().unwrap()),
            (153, &*format!("qsub: Unknown Job Id {unknown}"))
        );
    }
}

#[test]
fn an_array_waits_for_a_job_through_a_restart_and_says_so() {
    let cluster = Cluster::start();
    let first = cluster.start_gated("first");
    let array = cluster.submit("array", &format!("-J 1-2 -W depend=afterany:{}", first.id), "true");
    let last = cluster.submit("last", &format!("-W 'depend=afterok:{array}'"), "true");
    cluster.kill("head1");
    assert_eq!(cluster.comment(&last), format!("Not Running: Waiting for job {array} to succeed"));
    assert_eq!(cluster.job(&array.replace("[]", "[1]"))["job_state"], "H");
    first.finish(3);
    assert_eq!(cluster.exit_status(&last), 0);
}

#[test]
fn no_dependent_is_lost_however_its_submission_meets_the_end() {
    let cluster = Cluster::start();
    let chain = "last=$(qsub -- /bin/true); for _ in $(seq 60); do last=$(qsub -o /dev/null -j oe -W depend=afterok:$last -- /bin/true) || exit; done; echo $last";
    assert_eq!(cluster.exit_status(&cluster.ok(chain)), 0);
}

#[test]
fn a_job_may_wait_for_ten_thousand_others() {
    let cluster = Cluster::start();
    cluster.ok("qsub -h -J 1-10001 -- /bin/true");
    assert_says(
        &cluster.refused("qsub -W 'depend=afterany:1[1-10001]' -- /bin/true").1,
        "10000 dependencies at most",
    );
    let id = cluster.ok("qsub -W depend=afterany:$(seq -s: -f '1[%.f]' 10000) -- /bin/true");
    assert_eq!(cluster.job(&id)["depend"].as_str().unwrap().matches('@').count(), 10_000);
    cluster.ok("qdel '1[]'");
    assert_says(cluster.await_state(&id, "F")["comment"].as_str().unwrap(), "which never ran");
}

#[test]
fn a_blocking_qsub_says_why_its_job_was_removed() {
    let cluster = Cluster::start();
    cluster.run("qsub -W block=true -- /bin/false");
    let outcome = cluster.run("qsub -W block=true,depend=afterok:1 -- /bin/true");
    assert_eq!(outcome.code, Some(3));
    assert_says(&outcome.stderr, "which failed");
}
