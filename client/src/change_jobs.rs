//! What `qdel`, `qhold`, `qrls` and `qalter` share: one action on many jobs, and a message for each refused.

use std::io;

use bstr::ByteSlice;
use qorum_common::{BadValue, error, job_id::JobRef};
use qorum_proto::{ChangeJobs, JobAction, Reply, job_action, request::Body};

use crate::{console::Console, failure::Failure, input, request};

/// Room for millions of ids.
const STDIN_BYTES: usize = 256 << 20;

/// Among the operands, `-` stands for the ids on standard input.
pub fn run(console: &mut Console, operands: Vec<String>, action: job_action::Kind) -> Result<(), Failure> {
    if operands.is_empty() {
        return Err(Failure::usage("", "name at least one job, or give - to read ids from standard input"));
    }
    let ids = with_stdin(operands)?;
    let mut rest = ids.as_slice();
    loop {
        let malformed = rest.iter().enumerate().find_map(|(at, id)| Some((at, JobRef::parse(id).err()?)));
        let well_formed = malformed.as_ref().map_or(rest, |(at, _)| &rest[..*at]);
        request::batches(well_formed).try_for_each(|batch| change(console, batch, &action))?;
        let Some((at, why)) = malformed else { return Ok(()) };
        console.report(malformed_id(&rest[at], why));
        rest = &rest[at + 1..];
    }
}

pub fn malformed_id(typed: &str, why: BadValue) -> Failure {
    Failure::new(1, format!("illegally formed job identifier: {typed}"), why)
}

fn with_stdin(mut operands: Vec<String>) -> Result<Vec<String>, Failure> {
    if let Some(at) = operands.iter().position(|operand| operand == "-") {
        let unreadable =
            |why: &dyn ToString| Failure::new(1, "cannot read job ids from standard input", why.to_string());
        let text = input::read_at_most(io::stdin(), STDIN_BYTES)
            .map_err(|error| unreadable(&error))?
            .ok_or_else(|| unreadable(&format!("give at most {} MiB of ids at a time", STDIN_BYTES >> 20)))?;
        operands
            .splice(at..=at, text.fields_with(char::is_whitespace).map(|id| id.to_str_lossy().into_owned()));
    }
    Ok(operands)
}

fn change(console: &mut Console, ids: &[String], action: &job_action::Kind) -> Result<(), Failure> {
    let reply = console.connection.ask(body(ids, action))?;
    report_refusals(console, &reply, ids, action);
    Ok(())
}

pub fn body(ids: &[String], action: &job_action::Kind) -> Body {
    Body::ChangeJobs(ChangeJobs {
        jobs: ids.to_vec(),
        action: Some(JobAction { kind: Some(action.clone()) }),
        ..ChangeJobs::default()
    })
}

pub fn report_refusals(console: &mut Console, reply: &Reply, ids: &[String], action: &job_action::Kind) {
    let deleting = matches!(action, job_action::Kind::Delete(_));
    for (typed, refusal) in request::refusals_of_each(reply, ids) {
        let id = request::whole_id(typed, &reply.server);
        console.report(if refusal.code == error::JOB_FINISHED.code && !deleting {
            // PBS's line does not say which job.
            Failure { advice: format!("{id} can no longer be changed"), ..refusal.clone().into() }
        } else {
            Failure::refused(refusal, format!("{} {id}", refusal.message))
        });
    }
}
