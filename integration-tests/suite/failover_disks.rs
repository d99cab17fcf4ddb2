//! One server's disk stalls or fills up, and the others carry on.

use qorum_integration_tests::{
    Cluster, Sandbox,
    faults::{SERVERS, with_small_disks},
};

fn submit(cluster: &Cluster, count: usize) -> Vec<String> {
    (0..count).map(|_| cluster.ok("qsub -h -N kept -- /bin/true")).collect()
}

fn await_trouble(cluster: &Cluster, server: &str, trouble: &str) {
    let trouble = format!("{server} {trouble}");
    cluster.await_status(&format!("{trouble}, and another leads"), |status| {
        status["trouble"].as_array().unwrap().contains(&trouble[..].into())
            && status["leader"].as_str().is_some_and(|leader| leader != server)
    });
}

/// A server has recovered if it can lead, and knows every job.
fn check_recovery(cluster: &Cluster, server: &str, mut printed: Vec<String>) {
    if cluster.await_whole() != server {
        cluster.ok(&format!("qorum handover {server}"));
    }
    printed.extend(submit(cluster, 1));
    assert_eq!(cluster.await_leader(), server);
    assert_eq!(cluster.ok("qselect -N kept"), printed.join("\n"));
}

#[test]
#[ignore = "needs root and strace"]
fn a_leader_whose_disk_stalls_gives_up_the_lead() {
    let cluster = Cluster::with_failover(&Sandbox::default(), "");
    let (running, leader) = (cluster.start_gated("running"), cluster.await_whole());
    let stall =
        cluster.strace(&leader, "-e trace=fsync,fdatasync -e inject=fsync,fdatasync:delay_enter=600s");
    let mut printed = submit(&cluster, 5);
    await_trouble(&cluster, &leader, "has a disk that has stalled");
    printed.extend(submit(&cluster, 5));
    running.finish(3);
    drop(stall);
    check_recovery(&cluster, &leader, printed);
}

fn outlives_a_full_disk(choose: fn(leader: &str) -> &str) {
    let disks = SERVERS.map(|server| format!("dir/{server}/data"));
    with_small_disks(&disks.each_ref().map(String::as_str), |sandbox| {
        let cluster = Cluster::with_failover(sandbox, "");
        let (running, leader) = (cluster.start_gated("running"), cluster.await_whole());
        let server = choose(&leader);
        let disk = format!("dir/{server}/data");
        let mut printed = submit(&cluster, 5);
        cluster.nearly_fill(&disk);
        printed.extend(submit(&cluster, 5));
        await_trouble(&cluster, server, "is short of disk");
        // This takes the place of its ballast too, and then the log outgrows whatever is left.
        cluster.refused(&format!("head -c 64M /dev/zero >>{disk}/filler"));
        for script in 0..12 {
            let line = format!("(echo {script}; head -c 750000 /dev/urandom | base64) | qsub -h -N kept");
            printed.push(cluster.ok(&line));
        }
        running.finish(3);
        cluster.ok(&format!("rm {disk}/filler"));
        check_recovery(&cluster, server, printed);
    });
}

#[test]
#[ignore = "needs root"]
fn a_leader_whose_disk_fills_stops_no_submission_and_recovers() {
    outlives_a_full_disk(|leader| leader);
}

#[test]
#[ignore = "needs root"]
fn a_follower_whose_disk_fills_stops_no_submission_and_recovers() {
    outlives_a_full_disk(|leader| if leader == "head2" { "head1" } else { "head2" });
}
