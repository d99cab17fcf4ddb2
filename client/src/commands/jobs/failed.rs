//! `--failed`: the subjobs of an array that need running again.

use qorum_common::{
    attribute::{Attributes, job},
    job_id::JobRef,
};
use qorum_proto::{Object, Query};

use crate::{change_jobs::malformed_id, console::Console, failure::Failure, request, spans};

/// It exited with 0 and nobody deleted it. `Exit_status` would miss a job that obeys SIGTERM cleanly.
const SUBSTATE_SUCCEEDED: i64 = 92;

pub fn print(console: &mut Console, typed: &str) -> Result<(), Failure> {
    let no_array = || Failure::new(1, format!("{typed} is not an array"), "give one such as 12 or 12[]");
    if JobRef::parse(typed).map_err(|why| malformed_id(typed, why))?.subjobs.is_some() {
        return Err(no_array());
    }
    let fields = [job::STATE, job::SUBSTATE, job::ARRAY_INDEX];
    let query = Query {
        operands: vec![typed.into()],
        history: true,
        subjobs: true,
        ..request::query(Object::Job, Some(&fields))
    };
    let (mut failed, mut subjobs, mut unfinished) = (Vec::new(), 0, 0);
    let reply = console.list(query, |_, _, row| {
        let attributes = Attributes::from_packed(row.attributes.clone());
        let Some(index) = attributes.integer(job::ARRAY_INDEX) else { return };
        subjobs += 1;
        match (attributes.text(job::STATE), attributes.integer(job::SUBSTATE)) {
            (Some("M"), _) | (Some("F" | "X"), Some(SUBSTATE_SUCCEEDED)) => {}
            (Some("F" | "X"), _) => spans::push(&mut failed, index as u32),
            _ => unfinished += 1,
        }
    })?;
    if let Some(refusal) = reply.refusals.first() {
        return Err(Failure::refused(refusal, format!("{} {typed}", refusal.message)));
    }
    if subjobs == 0 {
        return Err(no_array());
    }
    if unfinished > 0 {
        console.note(format!("{typed} is not finished: {unfinished} of its {subjobs} subjobs may yet fail"));
    }
    if failed.is_empty() {
        console.note(format!("no subjob of {typed} has failed"));
    } else {
        console.out.line(spans::text(&failed));
    }
    Ok(())
}
