//! `qdel` with selectors in place of ids: list, ask if need be, and delete in as few requests as will do.

mod consent;
mod progress;
mod selectors;

use std::collections::HashSet;

use qorum_common::{error, job_id::JobId, quoted};
use qorum_proto::{Reply, job_action::Kind};

use self::selectors::{Chosen, Selection, Selectors};
use crate::{arguments::Arguments, change_jobs, console::Console, failure::Failure, request, spans};

pub const OPTIONS: &[&str] = &["user=", "queue=", "state=", "name=", "range=", "dry-run", "yes"];

/// What the server says of a job that ended after it was listed. Without history it is unknown.
const GONE: [u32; 3] = [error::JOB_FINISHED.code, error::SUBJOB_FINISHED.code, error::UNKNOWN_JOB.code];

pub fn delete(console: &mut Console, mut arguments: Arguments, action: &Kind) -> Result<(), Failure> {
    if arguments.long.iter().all(|(_, value)| value.is_empty()) {
        let message = format!("option '--{}' needs a selector", arguments.long[0].0);
        return Err(Failure::usage(message, "give --user, --queue, --state, --name or --range, and no ids"));
    }
    if let Some(operand) = arguments.take_names().first() {
        let advice = format!("{} follows no option; put a pattern in quotes", quoted(operand));
        return Err(Failure::usage("selectors cannot be mixed with job ids", advice));
    }
    let selectors = Selectors::parse(&arguments)?;
    let mut selection = selectors.select(console)?;
    let is_dry_run = arguments.has_long("dry-run");
    if !selection.other_owners.is_empty() && !is_dry_run && !arguments.has_long("yes") {
        consent::ask(&selection)?;
        // An answer may take minutes, in which jobs start and others are submitted.
        let agreed: HashSet<JobId> = selection.jobs.iter().map(|job| job.id).collect();
        selection = selectors.select(console)?;
        selection.jobs.retain(|job| agreed.contains(&job.id) || agreed.contains(&job.id.array()));
    }
    if selection.jobs.is_empty() {
        console.note(if arguments.has_long("user") { "no job matches" } else { "no job of yours matches" });
    } else if is_dry_run {
        ids(&selection).iter().for_each(|id| console.out.line(id));
    } else {
        send(console, &selection, action)?;
    }
    Ok(())
}

fn send(console: &mut Console, selection: &Selection, action: &Kind) -> Result<(), Failure> {
    let ids = ids(selection);
    let ask = |batch| (batch, console.connection.ask(change_jobs::body(batch, action)));
    let mut answers = Vec::new();
    // Refusals are reported afterwards, so that they do not run into the bar.
    let outcome = progress::show_during(&console.connection, selection, || {
        request::batches(&ids)
            .map(ask)
            .try_for_each(|(batch, reply)| reply.map(|reply| answers.push((batch, reply))))
    });
    for (batch, reply) in answers {
        let refusals = reply.refusals.into_iter().filter(|refusal| !GONE.contains(&refusal.code)).collect();
        change_jobs::report_refusals(console, &Reply { refusals, ..reply }, batch, action);
    }
    Ok(outcome?)
}

/// Neighbouring subjobs share an id.
fn ids(Selection { jobs, server, .. }: &Selection) -> Vec<String> {
    let mut ids = Vec::new();
    for family in jobs.chunk_by(|a, b| a.id.sequence == b.id.sequence) {
        let Chosen { id, is_array } = family[0];
        if id.index.is_none() {
            ids.push(id.text(is_array, server));
            continue;
        }
        let mut subjobs = Vec::new();
        family.iter().filter_map(|job| job.id.index).for_each(|index| spans::push(&mut subjobs, index));
        ids.extend(subjobs.iter().map(|span| format!("{}[{span}].{server}", id.sequence)));
    }
    ids
}
