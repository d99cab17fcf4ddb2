//! Reads the selectors, and finds the jobs that match them.

use std::{collections::BTreeSet, ops::RangeInclusive};

use glob::Pattern;
use nix::unistd::{User, geteuid};
use qorum_common::{
    BadValue,
    attribute::{Attributes, job},
    indices::Indices,
    job_id::{JobId, JobRef},
};
use qorum_proto::{Object, Query};

use crate::{arguments::Arguments, console::Console, failure::Failure, request};

pub struct Selectors {
    /// With the selectors that the server can test.
    query: Query,
    caller: String,
    name: Option<Pattern>,
    range: Option<RangeInclusive<u64>>,
}

#[derive(Clone, Copy)]
pub struct Chosen {
    pub id: JobId,
    pub is_array: bool,
}

#[derive(Default)]
pub struct Selection {
    /// In order, and never both an array and a subjob of it.
    pub jobs: Vec<Chosen>,
    /// Their owners, other than the caller.
    pub other_owners: BTreeSet<String>,
    pub server: String,
}

impl Selectors {
    pub fn parse(arguments: &Arguments) -> Result<Self, Failure> {
        let caller = caller()?;
        let mut query = request::query(Object::Job, Some(&[job::USER, job::NAME, job::STATE, job::INDICES]));
        query.filters.extend(match arguments.long_value("user") {
            Some(users) => request::owned_by_unless_all(users),
            None => Some(request::owned_by(caller.as_bytes())),
        });
        query.operands.extend(arguments.long_as("queue", request::queue_operand)?);
        if let Some(states) = arguments.long_as("state", states)? {
            query.filters.push(request::in_states(&states));
            query.subjobs = true;
        }
        Ok(Self {
            query,
            caller,
            name: arguments.long_as("name", pattern)?,
            range: arguments.long_as("range", range)?,
        })
    }

    pub fn select(&self, console: &mut Console) -> Result<Selection, Failure> {
        let mut selection = Selection::default();
        // The last array that is chosen subjob by subjob: its id, and how many of them have yet to match.
        let mut unmatched: Option<(JobId, u32)> = None;
        let mut reply = console.list(self.query.clone(), |_, _, row| {
            let attributes = Attributes::from_packed(row.attributes.clone());
            let text = |key| attributes.text(key).unwrap_or_default();
            let Ok(JobRef { sequence, subjobs, .. }) = JobRef::parse(&row.name) else { return };
            if self.range.as_ref().is_some_and(|range| !range.contains(&sequence))
                || self.name.as_ref().is_some_and(|pattern| !pattern.matches(text(job::NAME)))
            {
                return;
            }
            let id = JobId { sequence, index: subjobs.map(|one| one.at(0)) };
            let indices = attributes.text(job::INDICES).and_then(|indices| indices.parse::<Indices>().ok());
            // An array's own state says little of its subjobs: a held one may have some running.
            if let Some(indices) = indices.as_ref().filter(|_| self.query.subjobs && text(job::STATE) != "B")
            {
                unmatched = Some((id, indices.count()));
                return;
            }
            if text(job::USER) != self.caller {
                selection.other_owners.insert(text(job::USER).to_owned());
            }
            selection.add(Chosen { id, is_array: indices.is_some() });
            if let Some((array, left)) = unmatched.as_mut().filter(|(array, _)| *array == id.array()) {
                *left -= 1;
                if *left == 0 {
                    selection.add(Chosen { id: *array, is_array: true });
                }
            }
        })?;
        selection.server = reply.server;
        reply.refusals.pop().map_or(Ok(selection), |refusal| Err(refusal.into()))
    }
}

impl Selection {
    /// A whole array takes the place of its subjobs, whichever comes first.
    fn add(&mut self, job: Chosen) {
        while self.jobs.pop_if(|last| last.id.array() == job.id).is_some() {}
        if self.jobs.last().is_none_or(|last| last.id != job.id.array()) {
            self.jobs.push(job);
        }
    }
}

/// By the uid, as the relay names the caller, and not by `$USER`.
fn caller() -> Result<String, Failure> {
    let uid = geteuid();
    let user = User::from_uid(uid).ok().flatten();
    user.map(|user| user.name)
        .ok_or_else(|| Failure::new(1, format!("uid {uid} has no name on this host"), ""))
}

fn states(letters: &str) -> Result<String, BadValue> {
    let states = letters.to_ascii_uppercase().replace(',', "");
    match !states.is_empty() && states.chars().all(|letter| "QHWRSEBT".contains(letter)) {
        true => Ok(states),
        false => {
            Err(BadValue::new(letters, "a set of unfinished states", "give any of Q, H, W, R, S, E and B"))
        }
    }
}

fn pattern(text: &str) -> Result<Pattern, BadValue> {
    Pattern::new(text).map_err(|error| BadValue::new(text, "a pattern", error.msg))
}

fn range(text: &str) -> Result<RangeInclusive<u64>, BadValue> {
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    match (first.parse(), last.parse()) {
        (Ok(first), Ok(last)) if first <= last => Ok(first..=last),
        _ => Err(BadValue::new(
            text,
            "a range of job numbers",
            "give first-last with first at most last, such as 100-250",
        )),
    }
}
