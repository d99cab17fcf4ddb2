//! `qextend`.

use qorum_integration_tests::{Cluster, assert_says, this_user};

#[test]
fn concurrent_extensions_stop_at_the_quota_which_outlives_the_head() {
    let cluster = Cluster::start();
    cluster.ok(&format!("qmgr -c 'set server qextend_count = [u:{}=3]'", this_user().name));
    let job = cluster.submit_gated("long", "-l ncpus=2,walltime=1:00:00");
    job.await_runs(1);
    let said = cluster.ok(&format!("for _ in $(seq 8); do qextend {} 0:30:00 2>&1 & done; wait", job.id));
    assert_eq!(said.matches("has been extended").count(), 3, "{said}");
    assert_says(&said, "3 of 3 extensions");
    assert_eq!(cluster.job(&job.id)["Resource_List"]["walltime"], "02:30:00");
    cluster.kill("head1");
    let info = cluster.ok("qextend info");
    for line in
        ["Avail. counter limit:\t0", "Used cputime fund:\t03:00:00", "Avail. cputime fund:\t2877:00:00"]
    {
        assert_says(&info, line);
    }
    assert_says(&cluster.ok(&format!("tracejob {}", job.id)), "extended by 00:30:00 to 02:30:00");
    job.finish(0);
}

#[test]
fn a_job_outlives_its_first_walltime() {
    let cluster = Cluster::start();
    let script = "qextend $PBS_JOBID 600 >/dev/null && sleep 11 && echo alive";
    assert_eq!(cluster.output_of("own", "-V -l walltime=10", script), "alive");
}
