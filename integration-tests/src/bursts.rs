//! Bursts of short jobs with a fault in each, which must lose nothing and repeat nothing.

use std::{
    sync::{
        Mutex,
        atomic::{AtomicBool, Ordering},
    },
    thread,
};

use crate::{Cluster, Gated, eventually};

const SUBMITTERS: usize = 4;
const SHORT_JOB: &str = "echo $PBS_JOBID >>$PBS_O_WORKDIR/ran; exit 3";

pub struct Bursts<'a> {
    cluster: &'a Cluster,
    throughout: Gated<'a>,
    printed: Mutex<Vec<String>>,
    rounds: usize,
}

impl<'a> Bursts<'a> {
    pub fn on(cluster: &'a Cluster) -> Self {
        cluster.write("short.sh", SHORT_JOB);
        Self { cluster, throughout: cluster.start_gated("throughout"), printed: Mutex::default(), rounds: 0 }
    }

    /// The fault strikes once `count` ids are printed. What it returns is held until the burst has run.
    pub fn interrupt<T: Send>(&mut self, count: usize, fault: impl Fn() -> T + Sync) {
        self.rounds += 1;
        let ends_meanwhile = self.cluster.start_gated(&format!("round{}", self.rounds));
        let (strikes_at, struck) = (self.printed.lock().unwrap().len() + count, AtomicBool::new(false));
        let submit = || {
            while !struck.load(Ordering::Relaxed) {
                if self.submit() == strikes_at {
                    struck.store(true, Ordering::Relaxed);
                    return Some((fault(), self.submit()));
                }
            }
            None
        };
        let _held = thread::scope(|scope| {
            [(); SUBMITTERS].map(|()| scope.spawn(submit)).map(|submitter| submitter.join().unwrap())
        });
        ends_meanwhile.finish(5);
        eventually("the burst has run", || self.cluster.ok("qselect -N burst").is_empty());
    }

    /// Returns how many ids have been printed.
    fn submit(&self) -> usize {
        let id = self.cluster.ok("qsub -N burst -j oe -o /dev/null -- /bin/sh $PWD/short.sh");
        let mut printed = self.printed.lock().unwrap();
        printed.push(id);
        printed.len()
    }

    pub fn check(self) {
        let (cluster, printed) = (self.cluster, self.printed.into_inner().unwrap());
        self.throughout.finish(7);
        let printed = sorted(printed.iter().map(String::as_str));
        assert_eq!(sorted(cluster.ok("qselect -x -N burst").lines()), printed, "each id is there once");
        assert_eq!(sorted(cluster.read("ran").lines()), printed, "each job ran once");
        let jobs = cluster.json("qstat -x -f -F json")["Jobs"].take();
        printed.iter().for_each(|id| assert_eq!(jobs[id]["Exit_status"], 3, "{:#}", jobs[id]));
    }
}

fn sorted<'a>(ids: impl IntoIterator<Item = &'a str>) -> Vec<&'a str> {
    let mut ids: Vec<_> = ids.into_iter().collect();
    ids.sort_unstable();
    ids
}
