//! Job arrays.

use qorum_integration_tests::{Cluster, eventually};

#[test]
fn exactly_the_named_indices_run() {
    let cluster = Cluster::start();
    for (name, indices, expected) in [("a", "1-1", "1"), ("b", "7", "7"), ("c", "3,18,40", "3\n18\n40")] {
        let id =
            cluster.submit(name, &format!("-J {indices}"), "echo $PBS_ARRAY_INDEX >>$PBS_O_WORKDIR/$1.ran");
        assert_eq!(cluster.exit_status(&id), 0);
        assert_eq!(cluster.ok(&format!("sort -n {name}.ran")), expected);
    }
}

#[test]
fn a_half_done_array_goes_on_after_the_server_restarts() {
    let cluster = Cluster::start();
    let array = cluster.submit_gated("part", "-J 1-6 -l ncpus=2");
    let subjobs: Vec<_> = (1..=6).map(|index| array.subjob(index)).collect();
    subjobs[..2].iter().for_each(|subjob| subjob.let_exit(0));
    subjobs[..4].iter().for_each(|subjob| subjob.await_runs(1));
    cluster.kill("head1");
    let states: Vec<_> = subjobs.iter().map(|subjob| cluster.job(&subjob.id)["job_state"].take()).collect();
    assert_eq!(states, ["X", "X", "R", "R", "Q", "Q"]);
    subjobs[2..].iter().for_each(|subjob| subjob.let_exit(0));
    assert_eq!(cluster.exit_status(&array.id), 0);
    subjobs.iter().for_each(|subjob| subjob.finish(0));
}

#[test]
fn an_array_reports_a_failed_or_deleted_subjob() {
    let cluster = Cluster::start();
    let failed = cluster.submit("failed", "-J 1-3", "[ $PBS_ARRAY_INDEX != 2 ]");
    assert_eq!(cluster.exit_status(&failed), 1);
    let deleted = cluster.submit("deleted", "-h -J 1-3", "true");
    cluster.ok(&format!("qdel '{}'; qrls '{deleted}'", deleted.replace("[]", "[2]")));
    assert_eq!(cluster.exit_status(&deleted), 2);
}

#[test]
fn overlapping_ranges_delete_each_subjob_once() {
    let cluster = Cluster::start();
    let array = cluster.submit_gated("part", "-J 1-6");
    (1..=4).for_each(|index| array.subjob(index).await_runs(1));
    let number = array.id.split_once('[').unwrap().0;
    cluster.ok(&format!("qdel '{number}[2-4]' '{number}[3-5]'"));
    array.subjob(6).await_runs(1);
    let assigned =
        || cluster.json("pbsnodes -a -F json")["nodes"]["node01"]["resources_assigned"]["ncpus"].take();
    eventually("two CPUs are in use", || assigned() == 2);
    [1, 6].into_iter().for_each(|index| array.subjob(index).let_exit(0));
    assert_eq!(cluster.exit_status(&array.id), 2);
    assert_eq!(array.subjob(5).runs().len(), 0);
}

#[test]
fn a_node_is_never_overcommitted() {
    let cluster = Cluster::start();
    let script = "cd $PBS_O_WORKDIR; echo + >>events; echo - >>events";
    assert_eq!(cluster.exit_status(&cluster.submit("many", "-J 1-200 -l ncpus=2", script)), 0);
    let (events, mut running) = (cluster.read("events"), 0);
    for event in events.lines() {
        running += if event == "+" { 1 } else { -1 };
        assert!(running <= 2);
    }
    assert_eq!(events.lines().count(), 400);
}

#[test]
fn a_huge_array_is_deleted_at_once() {
    let cluster = Cluster::start();
    let array = cluster.submit_gated("huge", "-J 1-100000");
    array.subjob(1).await_runs(1);
    cluster.ok(&format!("qdel '{}'", array.id));
    assert_eq!(cluster.exit_status(&array.id), 2);
    assert_eq!(cluster.ok("qstat -t"), "");
}

#[test]
fn a_subjob_that_can_never_launch_does_not_loop() {
    let cluster = Cluster::start();
    let array = cluster.ok("echo true | qsub -J 1-2 -S /no/such/shell");
    let subjob = array.replace("[]", "[2]");
    eventually("it is held or over", || "HXF".contains(cluster.job(&subjob)["job_state"].as_str().unwrap()));
    let job = cluster.job(&subjob);
    assert!(job["comment"].as_str().unwrap().contains("/no/such/shell"), "{job:#}");
}

#[test]
fn a_finished_subjob_is_told_from_a_finished_array() {
    let cluster = Cluster::start();
    cluster.ok("qsub -h -J 1-3 -- /bin/true && qdel '1[2]'");
    let (code, complaint) = cluster.refused("qdel '1[2]'");
    assert!(
        code == 55 && complaint.starts_with("qdel: Request invalid for finished array subjob 1[2]"),
        "{complaint}"
    );
    cluster.ok("qdel '1[]'");
    assert_eq!(cluster.refused("qdel '1[2]'").0, 35);
}
