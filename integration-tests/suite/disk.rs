//! A printed id is on the disk, and a full disk loses nothing.

use std::{
    io::{BufRead, BufReader},
    process::Stdio,
};

use nix::sched::CloneFlags;
use qorum_integration_tests::{Cluster, Sandbox, eventually, in_namespaces};

#[test]
#[ignore = "needs root and strace"]
fn a_submission_is_written_and_synced_before_it_is_answered() {
    let cluster = Cluster::start();
    let mut strace = cluster.command("strace");
    strace.args(["-f", "-y", "-s", "65536", "-o", "trace", "-p", &cluster.pid_of("head1").to_string()]);
    let mut strace = strace.stderr(Stdio::piped()).spawn().expect("strace is installed");
    let mut notices = BufReader::new(strace.stderr.take().unwrap()).lines();
    assert!(notices.next().unwrap().unwrap().contains("attached"));
    // Through the head's own relay, where the request and the answer are not encrypted.
    let socket = cluster.run_folder().join("head1/relay.sock");
    let submit =
        |name| cluster.ok(&format!("QORUM_SOCKET={} qsub -h -N {name} -- /bin/true", socket.display()));
    let jobs = ["tracedA", "tracedB", "tracedC", "tracedD", "tracedE"].map(|name| (name, submit(name)));
    cluster.kill("head1");
    strace.wait().unwrap();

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
    in_namespaces(CloneFlags::CLONE_NEWNS, || {
        let sandbox = Sandbox::default();
        sandbox.ok("mount --make-rprivate / && mkdir small && mount -t tmpfs -o size=64m small small");
        let _unmounted_last = Mounted(&sandbox);
        let cluster = Cluster::start_in(&sandbox, "small/dir");
        let running = cluster.start_gated("running");
        let mut held: Vec<_> = (0..20).map(|_| cluster.ok("qsub -h -N kept -- /bin/true")).collect();

        cluster.ok("fallocate -l $(($(df -B1 --output=avail small | tail -1) - 1000000)) small/filler");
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
        let cluster = Cluster::start_in(&sandbox, "small/dir");
        assert_eq!(cluster.ok("qselect"), held.join("\n"));
        assert_eq!(cluster.exit_status(&running), 3);
    });
}

/// The sandbox cannot be removed with a file system mounted in it.
struct Mounted<'a>(&'a Sandbox);

impl Drop for Mounted<'_> {
    fn drop(&mut self) {
        self.0.run("umount --lazy small");
    }
}
