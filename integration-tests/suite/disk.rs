//! A printed id is on the disk, and a full disk loses nothing.

use qorum_integration_tests::{Cluster, eventually, faults::with_small_disks};

#[test]
#[ignore = "needs root and strace"]
fn a_submission_is_written_and_synced_before_it_is_answered() {
    let cluster = Cluster::start();
    let mut strace = cluster.strace("head1", "-y -s 65536");
    // Through the head's own relay, where the request and the answer are not encrypted.
    let submit = |name| cluster.ok(&format!("{} qsub -h -N {name} -- /bin/true", cluster.through("head1")));
    let jobs = ["tracedA", "tracedB", "tracedC", "tracedD", "tracedE"].map(|name| (name, submit(name)));
    cluster.kill("head1");
    strace.0.wait().unwrap();

    let trace = cluster.read("trace");
    for (name, id) in jobs {
        let from_request = trace.lines().skip_while(|call| !call.contains(name));
        let answer = from_request.clone().position(|call| call.contains("<socket:") && call.contains(&id));
        let between = from_request.take(answer.expect("the answer is traced"));
        let from_write = between.skip_while(|call| !(call.contains(name) && call.contains("/head1/data/")));
        let mut from_sync =
            from_write.skip_while(|call| !call.contains(" fsync(") && !call.contains(" fdatasync("));
        // Other threads' calls may split one into a line for its start and a line for its end.
        assert!(
            from_sync.any(|call| call.contains("sync") && call.ends_with("= 0")),
            "{name} was not synced"
        );
    }
}

#[test]
#[ignore = "needs root"]
fn a_full_disk_refuses_new_jobs_still_deletes_and_loses_nothing() {
    with_small_disks(&["small"], |sandbox| {
        let cluster = Cluster::start_in(sandbox, "small/dir");
        let running = cluster.start_gated("running");
        let mut held: Vec<_> = (0..20).map(|_| cluster.ok("qsub -h -N kept -- /bin/true")).collect();

        cluster.nearly_fill("small");
        // The server may take a moment to notice.
        let complaint = loop {
            let outcome = cluster.run("qsub -h -N kept -- /bin/true");
            match outcome.stdout.lines().next() {
                Some(id) => held.push(id.to_owned()),
                None => break outcome.stderr,
            }
        };
        assert!(complaint.starts_with("qsub: ") && complaint.contains("disk"), "{complaint}");

        cluster.refused("head -c 64M /dev/zero >small/rest");
        cluster.ok(&format!("qdel {}", held.remove(0)));
        running.finish(3);
        cluster.kill("head1");
        cluster.ok(&format!("qdel {}", held.remove(0)));
        assert_eq!(cluster.ok("qselect"), held.join("\n"));

        cluster.ok("rm small/filler small/rest");
        eventually("jobs are taken again", || {
            held.extend(cluster.run("qsub -h -- /bin/true").stdout.lines().map(str::to_owned));
            cluster.ok("qselect -N STDIN").lines().count() == 1
        });
        let running = running.id;
        cluster.stop();
        let cluster = Cluster::start_in(sandbox, "small/dir");
        assert_eq!(cluster.ok("qselect"), held.join("\n"));
        assert_eq!(cluster.exit_status(&running), 3);
    });
}
