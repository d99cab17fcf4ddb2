//! What the commands that question the scheduler share.

use std::ffi::OsString;

use qorum_common::{error, job_id::JobRef};
use qorum_proto::{Findings, Inquiry, Outlook, inquiry, request::Body};

use crate::{
    arguments::Arguments,
    change_jobs,
    console::Console,
    failure::Failure,
    output::{Output, clock::Clock},
    request,
};

/// Moab's way to write a time.
pub const MOMENT: &str = "%a %b %e %H:%M:%S";

impl Console {
    /// Hands over each page, and gives the last.
    pub fn inquire(
        &mut self,
        kind: inquiry::Kind,
        mut show: impl FnMut(&mut Output, &Findings),
    ) -> Result<Findings, Failure> {
        let (mut last, mut refusal) = (Findings::default(), None);
        self.connection.call(Body::Inquiry(Inquiry { kind: Some(kind) }), |mut reply| {
            refusal = reply.refusals.pop();
            if let Some(findings) = reply.findings {
                show(&mut self.out, &findings);
                last = findings;
            }
            self.out.flush_if_full()
        })?;
        refusal.map_or(Ok(last), |refusal| Err(refusal.into()))
    }
}

/// For a command that takes job ids and `--json`. One that cannot be examined does not stop the others.
pub fn of_each_job(
    words: Vec<OsString>,
    console: &mut Console,
    in_depth: bool,
    show: fn(&mut Output, &Findings, bool),
) -> Result<(), Failure> {
    let mut arguments = Arguments::parse_with_long(words, if in_depth { "v" } else { "" }, &["json"])?;
    let ids = arguments.take_names();
    if ids.is_empty() {
        return Err(Failure::usage("", "name a job"));
    }
    let mut all = Findings::default();
    for id in ids {
        if let Err(why) = JobRef::parse(&id) {
            console.report(change_jobs::malformed_id(&id, why));
            continue;
        }
        let kind = inquiry::Kind::Job(inquiry::Job { id: id.clone(), in_depth });
        let mut reply = console.connection.ask(Body::Inquiry(Inquiry { kind: Some(kind) }))?;
        match (reply.refusals.pop(), reply.findings.unwrap_or_default()) {
            (None, mut findings) => {
                all.jobs.append(&mut findings.jobs);
                all = Findings { jobs: all.jobs, ..findings };
            }
            (Some(mut refusal), _) => {
                if refusal.code == error::JOB_FINISHED.code {
                    refusal.advice = "tracejob and qstat -x tell of finished jobs".into();
                }
                let message =
                    format!("{} {}", refusal.message.trim_end(), request::whole_id(&id, &reply.server));
                console.report(Failure::refused(&refusal, message));
            }
        }
    }
    if !all.jobs.is_empty() {
        show(&mut console.out, &all, arguments.has_long("json"));
    }
    Ok(())
}

/// `{"time": ..., "jobs": [...]}`, written as the pages come.
#[derive(Default)]
pub struct JsonJobs {
    has_begun: bool,
    has_jobs: bool,
}

impl JsonJobs {
    pub fn page(&mut self, out: &mut Output, findings: &Findings) {
        if !std::mem::replace(&mut self.has_begun, true) {
            let Findings { time, weights, procs, nodes, active_procs, active_nodes, .. } = findings;
            let weights = serde_json::json!(weights);
            out.push(format!(
                "{{\"time\":{time},\"procs\":{procs},\"nodes\":{nodes},\"active_procs\":{active_procs},\
                 \"active_nodes\":{active_nodes},\"weights\":{weights},\"jobs\":["
            ));
        }
        for job in &findings.jobs {
            out.push(if std::mem::replace(&mut self.has_jobs, true) { ",\n" } else { "\n" });
            out.push(serde_json::to_vec(job).expect("its keys are text"));
        }
    }

    pub fn finish(self, out: &mut Output) {
        out.line("\n]}");
    }

    pub fn whole(out: &mut Output, findings: &Findings) {
        let mut document = Self::default();
        document.page(out, findings);
        document.finish(out);
    }
}

/// Without the server's name.
pub fn short_id(job: &Outlook) -> &str {
    job.id.split('.').next().unwrap_or_default()
}

/// As Moab writes a length of time: `4:00:00`, `00:05:00`, `1:00:00:00` or `INFINITY`.
pub fn span(seconds: impl Into<Option<u64>>) -> String {
    let Some(seconds) = seconds.into() else { return "INFINITY".into() };
    match (seconds / 86_400, seconds / 3600 % 24, format!("{:02}:{:02}", seconds / 60 % 60, seconds % 60)) {
        (0, 0, rest) => format!("00:{rest}"),
        (0, hours, rest) => format!("{hours}:{rest}"),
        (days, hours, rest) => format!("{days}:{hours:02}:{rest}"),
    }
}

pub fn from_now(time: i64, now: i64) -> String {
    span(time.saturating_sub(now).max(0) as u64)
}

/// `now`, or `in 1:00:00 on Sat Jan  2 18:00:00`.
pub fn when(clock: &Clock, time: i64, now: i64) -> String {
    if time <= now {
        "now".into()
    } else {
        format!("in {} on {}", from_now(time, now), clock.format(time, MOMENT))
    }
}

pub fn plural(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
