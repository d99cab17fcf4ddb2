//! `checkjob`.

use std::{collections::BTreeMap, ffi::OsString};

use qorum_common::priority::{TERMS, Term};
use qorum_proto::{Findings, Outlook, Priority, RuledOut};

use super::showstart;
use crate::{
    console::{Console, Manual},
    failure::Failure,
    findings::{self, JsonJobs, MOMENT, from_now, plural, span, when},
    output::{Output, clock::Clock, visible},
};

pub const MANUAL: Manual = Manual {
    name: "checkjob",
    summary: "Say why jobs wait, and what would start them sooner",
    usage: "checkjob [-v] [--json] job_identifier...",
    help: "\
Shows the cause, the estimated start, the priority in parts, the nodes that are ruled out, and changes
that have been tried on a copy of the cluster. qalter -l makes such a change.
  -v  the same: nothing is left out without it

Example:
  checkjob 12
",
};

pub fn run(words: Vec<OsString>, console: &mut Console) -> Result<(), Failure> {
    findings::of_each_job(words, console, true, show)
}

pub fn show(out: &mut Output, findings: &Findings, as_json: bool) {
    if as_json {
        return JsonJobs::whole(out, findings);
    }
    for (position, job) in findings.jobs.iter().enumerate() {
        out.push(if position == 0 { "" } else { "\n" });
        describe(out, job, findings);
    }
}

fn line(out: &mut Output, text: impl AsRef<str>) {
    out.line(visible(text.as_ref().as_bytes()));
}

fn describe(out: &mut Output, job: &Outlook, Findings { time: now, weights, .. }: &Findings) {
    let (clock, now) = (Clock::default(), *now);
    let Outlook { id, state, status, user, group, queue, qos, .. } = job;
    out.line(if id.is_empty() { "This job has not been submitted.\n".into() } else { format!("job {id}\n") });
    out.line(format!("State: {state} ({status})"));
    line(
        out,
        format!(
            "Creds: user:{user}  group:{group}  class:{queue}{}{qos}",
            if qos.is_empty() { "" } else { "  qos:" }
        ),
    );
    out.line(format!(
        "Request: {} in {} for {}",
        plural(job.procs, "proc"),
        plural(job.nodes, "chunk"),
        span(job.walltime)
    ));
    if job.started.is_none() && !id.is_empty() {
        out.line(format!(
            "Waiting: {}, since {}",
            from_now(now, job.queued),
            clock.format(job.queued, MOMENT)
        ));
    }
    job.cause
        .iter()
        .for_each(|cause| line(out, format!("Cause: {}", cause.trim_start_matches("Not Running: "))));
    showstart::times(out, job, now);
    job.priority.iter().for_each(|it| priority(out, it, weights));
    if !job.ruled_out.is_empty() {
        out.line("\nNodes ruled out:");
    }
    for RuledOut { why, count, nodes } in &job.ruled_out {
        let more = if *count > nodes.len() as u64 {
            format!(" and {} more", count - nodes.len() as u64)
        } else {
            String::new()
        };
        line(out, format!("  {why}: {}{more}", nodes.join(", ")));
    }
    let is_starting = job.estimate.is_some_and(|estimate| estimate.start == Some(now));
    if job.advice.is_empty() && status == "eligible" && !is_starting {
        out.line("\nNo smaller request that was tried would start sooner.");
    }
    for (position, advice) in job.advice.iter().enumerate() {
        out.push(if position == 0 { "\n" } else { "" });
        line(out, format!("With {} it would start {}", advice.change, when(&clock, advice.start, now)));
    }
}

/// Each part, with the factors that count in it.
fn priority(out: &mut Output, priority: &Priority, weights: &BTreeMap<String, f64>) {
    let value = |values: &BTreeMap<String, f64>, term: Term| values.get(term.name()).copied().unwrap_or(0.0);
    out.line(format!("\nPriority: {:.0}, and {:.0} at submission", priority.total, priority.at_submission));
    for part in TERMS.iter().filter(|it| it.part.is_none()).map(|it| it.term) {
        let factors = TERMS
            .iter()
            .filter(|it| it.part == Some(part))
            .map(|it| (it.term, value(&priority.factors, it.term)));
        let counted = factors.filter(|(term, factor)| *factor != 0.0 && value(weights, *term) != 0.0);
        let shown: Vec<_> = counted
            .map(|(term, factor)| format!("{} {factor:.1} x {}", term.name(), value(weights, term)))
            .collect();
        out.push(format!("  {:12}{:10.0}   {}", part.name(), value(&priority.parts, part), shown.join(", ")));
        out.end_row();
    }
    out.line(format!("  It is predicted to run for {}.", span(priority.predicted_run)));
    priority.held_back.iter().for_each(|why| out.line(format!("  Note: {why}.")));
}
