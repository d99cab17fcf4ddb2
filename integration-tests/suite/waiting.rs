//! Start times, moves between queues, and taking jobs out of history.

use qorum_integration_tests::{Cluster, assert_says};

#[test]
fn a_job_waits_for_its_time_through_a_restart_until_that_is_changed() {
    let cluster = Cluster::start();
    let id = cluster.ok("qsub -a 203512241830 -- /bin/true");
    cluster.kill("head1");
    assert_eq!(cluster.ok("qselect -s W -a .gt.203501010000"), id);
    assert!(cluster.ok("qstat -T").ends_with("W  2035"), "{}", cluster.ok("qstat -T"));
    assert_says(&cluster.ok("qstat -Bf"), "Waiting:1");
    cluster.ok(&format!("qalter -a $(date -d '+2 seconds' +%Y%m%d%H%M.%S) {id}"));
    assert_eq!(cluster.exit_status(&id), 0);
}

#[test]
fn a_moved_job_keeps_what_it_asked_for_and_gets_the_new_defaults_and_limits() {
    let cluster = Cluster::start();
    cluster.ok("qmgr -c 'create queue short queue_type=e,enabled=true,resources_max.walltime=600,default_chunk.mem=1gb'");
    let [plain, long] =
        ["ncpus=2", "walltime=601"].map(|list| cluster.ok(&format!("qsub -h -l {list} -- /bin/true")));
    assert_says(
        &cluster.refused(&format!("echo {plain} {long} | qmove short -")).1,
        "the most in queue short is 00:10:00",
    );
    let asked = &cluster.job(&plain)["Resource_List"];
    assert!(asked["ncpus"] == 2 && asked["mem"] == "1gb" && asked["walltime"] == "00:10:00", "{asked:#}");
    assert_says(&cluster.refused(&format!("qorder {plain} {long}")).1, "Job violates");
    cluster.ok(&format!("qalter -l walltime=60 {long} && qorder {plain} {long}"));
    assert_eq!([&plain, &long].map(|id| cluster.job(id)["queue"].take()), ["workq", "short"]);
    assert_says(&cluster.refused(&format!("qmove shrot {plain}")).1, "did you mean short?");
}

#[test]
fn what_is_taken_out_of_history_stays_out() {
    let cluster = Cluster::start();
    let [array, kept] = ["-J 1-2", ""].map(|options| cluster.submit("job", options, "true"));
    let running = cluster.start_gated("running");
    assert_eq!([&array, &kept].map(|id| cluster.exit_status(id)), [0, 0]);
    cluster.ok(&format!("qdel -x -W force '{array}' {}", running.id));
    for _ in ["before a restart", "after it"] {
        assert_eq!(cluster.ok("qselect -xT"), kept);
        assert_eq!(cluster.refused(&format!("qstat -x '{}'", array.replace("[]", "[1]"))).0, 153);
        cluster.kill("head1");
    }
}
