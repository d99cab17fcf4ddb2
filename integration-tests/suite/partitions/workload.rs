//! A stream of `qsub` and `qdel`, and what their user was told.

use std::{
    sync::atomic::{AtomicBool, Ordering},
    thread,
    time::Duration,
};

use fastrand::Rng;
use qorum_integration_tests::{Outcome, Sandbox};

/// Each run notes its name, node and time, before anything else.
pub const JOB: &str = r#"
read -r node </proc/sys/kernel/hostname
read -r time _ </proc/uptime
echo "$PBS_JOBNAME $node $time" >>"$PBS_O_WORKDIR/ledger"
sleep "$1"
exit 3
"#;
/// With the pause, these keep the nodes nearly full, so that a `qdel` finds some jobs queued and some running.
const JOB_SECONDS: [&str; 4] = ["0", "0.1", "0.4", "1.5"];
const LONGEST_PAUSE_MS: u64 = 300;
const GAVE_UP: Option<i32> = Some(255);
const HAS_FINISHED: Option<i32> = Some(35);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Plan {
    Run,
    RunOnce,
    Delete,
    /// A release after the deletion would start it, were the deletion lost.
    DeleteWhileHeld,
}

#[derive(Debug)]
pub struct Submission {
    /// No other has it.
    pub name: String,
    pub plan: Plan,
    pub qsub: Outcome,
    /// `qdel` succeeded, and after that it had still never been started.
    pub deleted_while_queued: bool,
}

impl Submission {
    pub fn id(&self) -> Option<&str> {
        self.qsub.stdout.lines().next()
    }
}

pub fn submit_until(stop: &AtomicBool, site: &Sandbox, number: usize, mut random: Rng) -> Vec<Submission> {
    let mut submissions = Vec::new();
    while !stop.load(Ordering::Relaxed) {
        let (plan, option) = match random.u8(..10) {
            0 => (Plan::DeleteWhileHeld, "-h"),
            1..=2 => (Plan::Delete, ""),
            3..=4 => (Plan::RunOnce, "-r n"),
            _ => (Plan::Run, ""),
        };
        let (name, seconds) =
            (format!("j{number}-{}", submissions.len()), random.choice(JOB_SECONDS).unwrap());
        let qsub =
            site.run(&format!("qsub -N {name} {option} -j oe -o /dev/null -- /bin/sh $PWD/job.sh {seconds}"));
        let mut submission = Submission { name, plan, qsub, deleted_while_queued: false };
        assert!(submission.id().is_some() || submission.qsub.code == GAVE_UP, "{submission:?}");
        thread::sleep(Duration::from_millis(random.u64(..LONGEST_PAUSE_MS)));
        if let (Some(id), Plan::Delete | Plan::DeleteWhileHeld) = (submission.id(), plan) {
            submission.deleted_while_queued = delete(site, id, plan);
        }
        submissions.push(submission);
    }
    submissions
}

/// Says whether it was deleted while queued.
fn delete(site: &Sandbox, id: &str, plan: Plan) -> bool {
    let qdel = site.run(&format!("qdel {id}"));
    match (qdel.code, plan) {
        (Some(0), Plan::DeleteWhileHeld) => {
            let qrls = site.run(&format!("qrls {id}"));
            assert!([HAS_FINISHED, GAVE_UP].contains(&qrls.code), "qrls {id}: {qrls:?}");
            true
        }
        (Some(0), _) => {
            let qstat = site.run(&format!("qstat -x -f {id}"));
            assert!([Some(0), GAVE_UP].contains(&qstat.code), "qstat {id}: {qstat:?}");
            qstat.code == Some(0) && !qstat.stdout.contains("run_count")
        }
        (GAVE_UP, _) | (HAS_FINISHED, Plan::Delete) => false,
        _ => panic!("qdel {id}: {qdel:?}"),
    }
}
