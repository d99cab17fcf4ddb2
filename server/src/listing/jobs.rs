//! Finds the jobs that a query names, each exactly once: in the view if it is live there, or else in history.

use std::{collections::HashSet, sync::Arc};

use anyhow::Result;
use bstr::ByteSlice;
use bytes::Bytes;
use qorum_common::{
    attribute::{Object, entries, job, server},
    error,
    indices::Indices,
    job_id::{JobId, JobRef},
};
use qorum_proto::{Caller, FinishedJob, Query, Refusal};
use qorum_state::{Actor, Refusals, State};

use super::{
    Archivist, Stop,
    describe::{SUBSTATE_DELETED, subjob_identity},
    job_rows::JobRows,
    pages::Pages,
    row::Row,
};
use crate::{
    disk::{Found, Store, merge},
    head::View,
};

struct Listing<'a, 'b> {
    state: &'a State,
    store: &'a Store,
    query: &'a Query,
    rows: JobRows<'a>,
    pages: &'a mut Pages<'b>,
    sees_others: bool,
}

pub fn list(
    view: &View,
    store: &Store,
    caller: &Caller,
    query: &Query,
    pages: &mut Pages,
) -> Result<(), Stop> {
    let state = &view.state;
    if query.history && !state.shows_history() {
        return Err(error::NO_HISTORY.because("a manager can set the server's job_history_enable").into());
    }
    let rows = JobRows::new(view, store, Actor::new(state, caller), query)?;
    let mut listing =
        Listing { state, store, query, rows, pages, sees_others: state.is_on(server::QUERY_OTHER_JOBS) };
    if query.operands.is_empty() {
        return listing.all("");
    }
    for (position, operand) in query.operands.iter().enumerate() {
        let is_job = operand.starts_with(|first: char| first.is_ascii_digit());
        match if is_job { listing.named(operand) } else { listing.in_queue(operand) } {
            Err(Stop::Refused(refusal)) => listing.pages.refusals.add(position, refusal),
            listed => listed?,
        }
    }
    Ok(())
}

impl Listing<'_, '_> {
    fn in_queue(&mut self, destination: &str) -> Result<(), Stop> {
        match self.state.queue_in(destination)? {
            queue if queue.is_empty() || self.state.queues.contains_key(queue) => self.all(queue),
            queue => Err(self.state.unknown_queue(queue).into()),
        }
    }

    fn all(&mut self, queue: &str) -> Result<(), Stop> {
        let state = self.state;
        let users: Option<Vec<String>> = self
            .rows
            .filters
            .required(job::USER)
            .map(|users| users.map(|user| user.to_str_lossy().into()).collect());
        let wanted = |user: &str, its_queue: &str| {
            (queue.is_empty() || queue == its_queue)
                && users.as_ref().is_none_or(|users| users.iter().any(|u| u == user))
        };
        let one_user = users.as_deref().filter(|users| users.len() == 1).map(|users| users[0].as_str());
        let live: Box<dyn Iterator<Item = _>> = match one_user {
            Some(user) => Box::new(state.jobs.of_user(user)),
            None => Box::new(state.jobs.iter()),
        };
        let live = live.filter(|job| job.id.index.is_none() && wanted(&job.class.user, &job.class.queue));
        let finished = self.query.history.then(|| self.store.jobs(one_user, 0)).into_iter().flatten();
        for found in merge(live.map(|job| Ok(Found::Record(Arc::clone(job)))), finished) {
            let found = found?;
            if found.id().sequence >= state.next_sequence {
                break;
            }
            match wanted(found.user(), found.queue()) && (self.sees_others || self.rows.is_privileged(&found))
            {
                true => self.whole(&found)?,
                false => self.pages.skip()?,
            }
        }
        Ok(())
    }

    fn named(&mut self, operand: &str) -> Result<(), Stop> {
        let named = JobRef::parse(operand).ok().filter(|named| named.is_on(self.state.name()));
        let named = named.ok_or_else(|| Refusal::from(error::UNKNOWN_JOB))?;
        let found = find(self.state, self.store, named.sequence)?;
        let was_awaited = self.query.await_end || self.query.await_start;
        let found = found.filter(|found| !found.is_finished() || self.state.shows_history() || was_awaited);
        let found = found.ok_or_else(|| Refusal::from(error::UNKNOWN_JOB))?;
        if !self.sees_others && !self.rows.is_privileged(&found) {
            return Err(error::UNAUTHORIZED.because("this server shows users only their own jobs").into());
        }
        let subjobs = named.subjobs.map(|named| {
            indices_of(&found).filter(|all| named.shared_with(all).next().is_some()).map(|_| named)
        });
        match subjobs {
            Some(None) => Err(Refusal::from(error::UNKNOWN_JOB).into()),
            _ if found.is_finished() && !self.query.history && !was_awaited => {
                Err(Refusal::from(error::JOB_FINISHED).into())
            }
            Some(Some(named)) => self.subjobs(&found, Some(&named)),
            None => self.whole(&found),
        }
    }

    fn whole(&mut self, found: &Found) -> Result<(), Stop> {
        self.rows.write(found, self.pages)?;
        if self.query.subjobs && found.is_array() { self.subjobs(found, None) } else { Ok(()) }
    }

    fn subjobs(&mut self, array: &Found, named: Option<&Indices>) -> Result<(), Stop> {
        let (sequence, Some(all)) = (array.id().sequence, indices_of(array)) else { return Ok(()) };
        // A few are quicker looked up one by one, and many by reading through.
        let few = named.is_some_and(|named| named.count() < all.count() / 8 + 2);
        let mut finished = (!few).then(|| self.store.subjobs(sequence)).into_iter().flatten().peekable();
        let mut template = None;
        for index in named.unwrap_or(&all).shared_with(&all) {
            let id = JobId::subjob(sequence, index);
            let mut found = match (self.state.jobs.get(id), array) {
                (Some(live), _) => Some(Found::Record(Arc::clone(live))),
                (_, Found::Record(job))
                    if job.array.as_ref().is_some_and(|array| array.is_waiting(index)) =>
                {
                    Some(Found::Record(Arc::new(job.subjob(index))))
                }
                _ if few => self.store.job(id)?,
                _ => None,
            };
            while let Some(next) = finished.next_if(|next| !next.as_ref().is_ok_and(|next| next.id() > id)) {
                found = found.or(Some(next?).filter(|next| next.id() == id));
            }
            let found = found.unwrap_or_else(|| {
                let template = template.get_or_insert_with(|| NeverRan::of(self.state.name(), array));
                template.subjob(self.state.name(), id)
            });
            self.rows.write(&found, self.pages)?;
        }
        Ok(())
    }
}

/// A job or array, as of this state.
pub fn find(state: &State, store: &Store, sequence: u64) -> Result<Option<Found>> {
    match state.jobs.get(JobId::whole(sequence)) {
        Some(live) => Ok(Some(Found::Record(Arc::clone(live)))),
        None if sequence < state.next_sequence => store.job(JobId::whole(sequence)),
        None => Ok(None),
    }
}

pub(super) fn indices_of(found: &Found) -> Option<Arc<Indices>> {
    match found {
        Found::Record(job) => job.array.as_ref().map(|array| Arc::clone(&array.indices)),
        Found::Archived(_, job) => {
            let indices = entries(&job.attributes).find(|entry| entry.key == job::INDICES)?;
            indices.value.to_str().ok()?.parse().ok().map(Arc::new)
        }
    }
}

/// Subjobs that were deleted before they started have no record: their rows come from their array's.
struct NeverRan {
    array: FinishedJob,
    row: Row,
}

impl NeverRan {
    fn of(server: &str, array: &Found) -> Self {
        let array = match array {
            Found::Record(job) => Archivist::new(server).record(job),
            Found::Archived(_, job) => job.clone(),
        };
        Self { array, row: Row::new(Object::Job, |_| true) }
    }

    fn subjob(&mut self, server: &str, id: JobId) -> Found {
        const PATHS: [qorum_common::attribute::Key; 2] = [job::OUTPUT_PATH, job::ERROR_PATH];
        const THE_ARRAYS_OWN: [qorum_common::attribute::Key; 12] = [
            job::DEPEND,
            job::STIME,
            job::OBITTIME,
            job::SUBSTATE,
            job::COMMENT,
            job::EXIT_STATUS,
            job::SUBMIT_ARGUMENTS,
            job::ARRAY,
            job::ARRAY_STATE_COUNT,
            job::INDICES,
            job::INDICES_REMAINING,
            job::MAX_RUN_SUBJOBS,
        ];
        let (inherited, row) = (entries(&self.array.attributes), &mut self.row);
        row.clear();
        let copied = inherited
            .clone()
            .filter(|entry| !THE_ARRAYS_OWN.contains(&entry.key) && !PATHS.contains(&entry.key));
        copied.for_each(|entry| row.entry(entry));
        let paths = inherited.filter(|entry| PATHS.contains(&entry.key));
        subjob_identity(server, id.sequence, id.index.unwrap_or_default(), paths, row);
        row.integer(job::SUBSTATE, SUBSTATE_DELETED);
        let has_moved = entries(&self.array.attributes).any(|entry| entry.key == job::MOVED_TO);
        row.text(
            job::COMMENT,
            if has_moved { "Subjob left with its array, unless deleted" } else { "Subjob terminated" },
        );
        let attributes = Bytes::copy_from_slice(row.packed());
        Found::Archived(id, FinishedJob { attributes, is_array: false, ..self.array.clone() })
    }
}

/// With advice, it is about another job, which that names.
pub fn is_of_unknown_operand(refusal: &Refusal) -> bool {
    refusal.code == error::UNKNOWN_JOB.code && refusal.advice.is_empty()
}

/// The state calls any job that is not live unknown. With history, some of those have finished, and
/// some were only named twice in one request.
pub fn tell_finished_from_unknown(
    state: &State,
    store: &Store,
    jobs: &[String],
    refusals: &[Refusal],
) -> Result<Vec<Refusal>> {
    let refused: HashSet<u32> =
        refusals.iter().flat_map(|refusal| refusal.operands.iter().copied()).collect();
    let done = jobs.iter().zip(0..).filter(|(_, position)| !refused.contains(position));
    let done = done.filter_map(|(job, _)| JobRef::parse(job).ok());
    let done: HashSet<(u64, Option<String>)> =
        done.map(|job| (job.sequence, job.subjobs.map(|named| named.to_string()))).collect();

    let (unknown, mut others): (Vec<_>, Vec<_>) = refusals.iter().cloned().partition(is_of_unknown_operand);
    let mut told = Refusals::default();
    for position in unknown.iter().flat_map(|refusal| &refusal.operands).map(|position| *position as usize) {
        let named = jobs
            .get(position)
            .and_then(|job| JobRef::parse(job).ok())
            .filter(|named| named.is_on(state.name()));
        let Some(JobRef { sequence, subjobs, .. }) = named else {
            told.add(position, error::UNKNOWN_JOB.into());
            continue;
        };
        if done.contains(&(sequence, None))
            || done.contains(&(sequence, subjobs.as_ref().map(Indices::to_string)))
        {
            continue;
        }
        let found = find(state, store, sequence)?;
        let existed = found.as_ref().is_some_and(|found| match &subjobs {
            _ if found.is_finished() && !state.shows_history() => false,
            Some(named) => indices_of(found).is_some_and(|all| named.shared_with(&all).next().is_some()),
            None => found.is_finished(),
        });
        let error = match found.filter(|_| existed) {
            Some(found) if found.is_finished() => error::JOB_FINISHED,
            Some(_) => error::SUBJOB_FINISHED,
            None => error::UNKNOWN_JOB,
        };
        told.add(position, error.into());
    }
    others.extend(told.0);
    Ok(others)
}
