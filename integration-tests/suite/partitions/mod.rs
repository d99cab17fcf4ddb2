//! Real hosts under random kills, pauses and partitions, checked against what the jobs themselves wrote.
//!
//! `SEED=N` picks the faults and the jobs. Their timing against the daemons' is never the same twice.

mod faults;
mod verdict;
mod workload;

use std::{
    env, fs,
    sync::atomic::{AtomicBool, Ordering},
    thread,
};

use fastrand::Rng;
use qorum_integration_tests::{
    eventually,
    hosts::{self, Hosts},
};

const SUBMITTERS: usize = 3;

/// The clock that the jobs read too, in seconds.
fn now() -> f64 {
    fs::read_to_string("/proc/uptime").unwrap().split(' ').next().unwrap().parse().unwrap()
}

/// Ends the submitters even if a fault cannot be made.
struct StopOnDrop<'a>(&'a AtomicBool);

impl Drop for StopOnDrop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

fn survives(count: usize, default_seed: u64) {
    let seed = env::var("SEED").map_or(default_seed, |seed| seed.parse().unwrap());
    println!("SEED={seed}");
    let (mut random, site, stop) = (Rng::with_seed(seed), Hosts::set_up(), AtomicBool::new(false));
    site.write("job.sh", workload::JOB);
    let (faults, submissions) = thread::scope(|scope| {
        let stop_submitters = StopOnDrop(&stop);
        let submitters: [_; SUBMITTERS] = std::array::from_fn(|number| {
            let (site, stop, random) = (&site, &stop, random.fork());
            scope.spawn(move || workload::submit_until(stop, site, number, random))
        });
        let faults = faults::inflict(&site, count, &mut random);
        drop(stop_submitters);
        (faults, submitters.into_iter().flat_map(|submitter| submitter.join().unwrap()).collect::<Vec<_>>())
    });
    site.await_whole();
    // One whose `qsub` or `qdel` gave up is still held.
    site.ok("qselect -s H | xargs -r qdel");
    eventually("every job ends", || site.ok("qselect").is_empty());
    site.assert_all_running();
    verdict::check(&site, &submissions, &faults);
}

#[test]
#[ignore = "needs root, iproute2 and nftables"]
fn a_dozen_faults_lose_and_repeat_no_job() {
    survives(12, 1);
}

#[test]
#[ignore = "slow"]
fn slow_two_hundred_faults_lose_and_repeat_no_job() {
    survives(200, fastrand::u64(..));
}
