//! `showstart`.

use std::ffi::OsString;

use qorum_proto::{Estimate, Findings, Outlook};

use crate::{
    console::{Console, Manual},
    failure::Failure,
    findings::{self, JsonJobs, MOMENT, plural, span, when},
    output::{Output, clock::Clock, visible},
};

pub const MANUAL: Manual = Manual {
    name: "showstart",
    summary: "Estimate when jobs will start",
    usage: "showstart [--json] job_identifier...",
    help: "\
It schedules a copy of the cluster, on which every job takes its whole walltime and no new one comes.
A job starts sooner if others end early, and later if jobs with a higher priority arrive.

Example:
  showstart 12
",
};

pub fn run(words: Vec<OsString>, console: &mut Console) -> Result<(), Failure> {
    findings::of_each_job(words, console, false, show)
}

fn show(out: &mut Output, findings: &Findings, as_json: bool) {
    if as_json {
        return JsonJobs::whole(out, findings);
    }
    for (position, job) in findings.jobs.iter().enumerate() {
        out.push(if position == 0 { "" } else { "\n" });
        out.line(format!(
            "job {} requires {} for {}\n",
            job.id,
            plural(job.procs, "proc"),
            span(job.walltime)
        ));
        times(out, job, findings.time);
        job.cause.iter().for_each(|cause| out.line(visible(cause.as_bytes())));
    }
}

/// When it starts and ends, or that this is not known.
pub fn times(out: &mut Output, job: &Outlook, now: i64) {
    let clock = Clock::default();
    match (job.started, job.estimate.unwrap_or_default()) {
        (Some(started), _) => {
            out.line(format!("Started on {}", clock.format(started, MOMENT)));
            match job.ends {
                Some(end) if end <= now => out.line("Its time is over"),
                Some(end) => out.line(format!("It ends {} at the latest", when(&clock, end, now))),
                None => {}
            }
        }
        (None, Estimate { start: Some(start), is_rough }) => {
            let how = if is_rough { " (rough: from the amount of work ahead of it)" } else { "" };
            out.line(format!("Estimated start {}{how}", when(&clock, start, now)));
            let end = job.walltime.map(|seconds| start.saturating_add_unsigned(seconds));
            end.into_iter()
                .for_each(|end| out.line(format!("Estimated completion {}", when(&clock, end, now))));
            if let Some(planned) = job.planned_start.filter(|planned| *planned < start && !is_rough) {
                let planned = clock.format(planned, MOMENT);
                out.line(format!("It holds a planned start on {planned}, which a job of higher priority is expected to take"));
            }
        }
        (None, _) if job.status == "eligible" => {
            out.line("No estimate is possible: no walltime or reservation that ends would leave it room")
        }
        (None, _) => out.line("No estimate is possible: it waits for something other than time"),
    }
}
