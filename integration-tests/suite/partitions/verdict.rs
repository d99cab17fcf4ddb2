//! Holds what users were told against what the cluster remembers and what the jobs wrote.

use std::collections::BTreeMap;

use qorum_integration_tests::Sandbox;
use serde_json::Value;

use super::{
    faults::Fault,
    workload::{Plan, Submission},
};

/// How long after a fault is mended a node may still act on an order from before it.
const AFTERMATH_SECONDS: f64 = 3.0;

#[derive(Debug)]
struct Run<'a> {
    node: &'a str,
    began: f64,
}

pub fn check(site: &Sandbox, submissions: &[Submission], faults: &[Fault]) {
    let ledger = site.read("ledger");
    let mut runs: BTreeMap<&str, Vec<Run>> = BTreeMap::new();
    for line in ledger.lines() {
        let [name, node, began] = line.split(' ').collect::<Vec<_>>()[..] else { panic!("garbled: {line}") };
        runs.entry(name).or_default().push(Run { node, began: began.parse().unwrap() });
    }
    let (listing, mut jobs) = (site.json("qstat -x -f -F json"), BTreeMap::new());
    for (id, job) in listing["Jobs"].as_object().unwrap() {
        let twin = jobs.insert(job["Job_Name"].as_str().unwrap(), (id.as_str(), job));
        assert!(twin.is_none(), "one qsub made two jobs: {id} and {twin:?}");
    }

    let (mut counts, mut wrongs) = (BTreeMap::<String, usize>::new(), Vec::new());
    for submission in submissions {
        let (job, runs) = (jobs.remove(&submission.name[..]), runs.remove(&submission.name[..]));
        match fate(submission, job, runs.as_deref().unwrap_or_default(), faults) {
            Ok(fate) => *counts.entry(format!("jobs that {fate}")).or_default() += 1,
            Err(wrong) => wrongs.push(format!("{wrong}: {submission:?} {runs:?} {job:?}")),
        }
    }
    faults.iter().for_each(|fault| *counts.entry(format!("faults: {:?}", fault.kind)).or_default() += 1);
    println!("{} submissions, {} runs: {counts:#?}", submissions.len(), ledger.lines().count());
    assert!(wrongs.is_empty(), "{}", wrongs.join("\n"));
    assert!(jobs.is_empty() && runs.is_empty(), "nobody submitted {jobs:?} {runs:?}");
}

/// What became of one submission, or what is wrong with that.
fn fate(
    submission: &Submission,
    job: Option<(&str, &Value)>,
    runs: &[Run],
    faults: &[Fault],
) -> Result<&'static str, &'static str> {
    let job = match (submission.id(), job) {
        (Some(printed), Some((id, job))) if printed == id => job,
        (None, Some((_, job))) if submission.qsub.stderr.contains("may yet take effect") => job,
        (None, None) if runs.is_empty() => return Ok("were not accepted"),
        (None, _) => return Err("it took effect, though qsub said otherwise"),
        (Some(_), _) => return Err("its id is lost"),
    };
    if runs.len() as u64 > job["run_count"].as_u64().unwrap_or(0) {
        return Err("it ran more often than it was started");
    }
    if runs.len() > 1 && (submission.plan == Plan::RunOnce || !is_excused(runs, faults)) {
        return Err("it ran twice");
    }
    let lost_with_node = job["comment"].as_str().is_some_and(|comment| comment.contains("stopped answering"));
    match (submission.plan, runs.len()) {
        (_, 0) if submission.deleted_while_queued => Ok("were deleted while queued"),
        _ if submission.deleted_while_queued => Err("it ran after it was deleted"),
        (Plan::DeleteWhileHeld, 1..) => Err("it ran while it was held"),
        (Plan::Delete | Plan::DeleteWhileHeld, _) => Ok("were deleted later"),
        (Plan::RunOnce, _) if lost_with_node => Ok("could not be rerun, and were given up with their node"),
        (_, 0) => Err("it never ran"),
        _ if job["Exit_status"] != 3 => Err("its status is lost"),
        (_, 1) => Ok("ran once"),
        _ => Ok("ran again after a node was cut off"),
    }
}

/// All but one of a job's runs must have been on a node that met a fault between the first and the last.
fn is_excused(runs: &[Run], faults: &[Fault]) -> bool {
    let (first, last) = (runs[0].began, runs[runs.len() - 1].began);
    let meanwhile = faults
        .iter()
        .filter(|fault| fault.during.start <= last && first <= fault.during.end + AFTERMATH_SECONDS);
    runs.iter().filter(|run| !meanwhile.clone().any(|fault| fault.touches(run.node))).count() <= 1
}
