//! One action on many jobs. The first log entry fixes the list; each later one does a bounded step of
//! it, so that other commands get through, and any leader can carry it on.

use std::{collections::BTreeSet, sync::Arc};

use qorum_common::{
    attribute::{Change, Object, Privilege},
    error,
    indices::Indices,
    job_id::{JobId, JobRef},
};
use qorum_proto::{Caller, ChangeJobs, Precursor, Refusal, job_action};

use crate::{Actor, Answer, Digest, Event, Job, Name, Refusals, State, depend, moves, steering::Steering};

/// About as many plain jobs as a few milliseconds delete.
pub(crate) const STEP_WORK: u64 = 4096;
/// Walking so many subjob indices costs about as much as one job.
const INDICES_PER_WORK: u64 = 64;
/// And so does going through so many bytes of a job's attributes.
const BYTES_PER_WORK: u64 = 1024;

#[derive(Clone, Debug, PartialEq)]
pub struct Bulk {
    pub key: Digest,
    pub caller: Arc<Caller>,
    pub change: Arc<ChangeJobs>,
    pub done: usize,
    pub refusals: Refusals,
}

/// A live job or array, or some subjobs of one.
pub struct Target {
    pub job: Arc<Job>,
    pub subjobs: Option<Indices>,
}

enum Action<'a> {
    Delete { how: job_action::Delete, by: Name },
    Run(&'a job_action::Run),
    Extend(u64),
    Move(&'a str),
    Swap(&'a str),
    Alter(Vec<Change>),
    Steer(Steering),
}

impl Target {
    /// The named indices that the array has.
    pub fn indices(&self) -> impl Iterator<Item = u32> {
        let both = self.subjobs.as_ref().zip(self.job.array.as_ref());
        both.into_iter().flat_map(|(named, array)| named.shared_with(&array.indices))
    }

    pub fn is_waiting(&self, index: u32) -> bool {
        self.job.array.as_ref().is_some_and(|array| array.is_waiting(index))
    }

    /// The named subjobs that have records of their own: at least one.
    pub fn live_subjobs(&self, state: &State) -> Result<Vec<Arc<Job>>, Refusal> {
        let sequence = self.job.id.sequence;
        let live: Vec<Arc<Job>> = match &self.subjobs {
            Some(named) if named.count() == 1 => {
                state.jobs.get(JobId::subjob(sequence, named.at(0))).into_iter().cloned().collect()
            }
            named => {
                let is_named = |index| named.as_ref().is_none_or(|named| named.position(index).is_some());
                state
                    .jobs
                    .live_subjobs(sequence)
                    .filter(|job| job.id.index.is_some_and(is_named))
                    .cloned()
                    .collect()
            }
        };
        if live.is_empty() { Err(error::UNKNOWN_JOB.into()) } else { Ok(live) }
    }
}

impl State {
    pub fn has_bulk_in_progress(&self) -> bool {
        !self.bulks.is_empty()
    }

    /// Whether a `ContinueBulk` at this time would have something to do.
    pub fn has_work_due(&self, now: i64) -> bool {
        self.has_bulk_in_progress()
            || !self.ties.news.is_empty()
            || self.jobs.due(now).is_some()
            || self.reservations.next_turn().is_some_and(|turn| turn <= now)
            || self.outbox.has_digests_due(now)
            || self.peers.has_pause_over(now)
    }

    /// When a job's `Execution_Time` comes next, or a reservation's start or end.
    pub fn next_appointment(&self) -> Option<i64> {
        self.jobs.next_due().into_iter().chain(self.reservations.next_turn()).min()
    }

    /// This follows every command. Dependents wait for a deletion to end, which may name them too.
    pub(crate) fn do_what_is_due(&mut self, events: &mut Vec<Event>) {
        self.wake_those_due();
        self.turn_reservations(events);
        if self.bulks.is_empty() {
            self.spread_news(events);
            if self.ties.news.is_empty() {
                self.outbox.close_digests(self.now);
            }
        }
    }

    /// Says of a user whether an unfinished change may be about to delete or hold their jobs, which
    /// should not start meanwhile. An ordinary user's change holds up no one else.
    pub fn awaits_bulk(&self) -> impl Fn(&str) -> bool {
        let callers: BTreeSet<&str> = self.bulks.iter().map(|bulk| bulk.caller.user.as_str()).collect();
        let reaches_all = self.bulks.iter().any(|bulk| self.privilege(&bulk.caller) >= Privilege::Operator);
        move |user| reaches_all || callers.contains(user)
    }

    pub(crate) fn begin_bulk(
        &mut self,
        key: Digest,
        caller: Caller,
        change: ChangeJobs,
        events: &mut Vec<Event>,
    ) {
        let (caller, change) = (Arc::new(caller), Arc::new(change));
        self.step(Bulk { key, caller, change, done: 0, refusals: Refusals::default() }, events);
    }

    pub(crate) fn continue_bulk(&mut self, events: &mut Vec<Event>) {
        // Here alone, since the leader looks at routing queues after this command.
        self.peers.end_pauses(self.now);
        if let Some(bulk) = self.bulks.pop_front() {
            self.step(bulk, events);
        }
    }

    fn step(&mut self, mut bulk: Bulk, events: &mut Vec<Event>) {
        let by = || Name::from(format!("{}@{}", bulk.caller.user, bulk.caller.host));
        let action = match bulk.change.action.as_ref().and_then(|action| action.kind.as_ref()) {
            Some(job_action::Kind::Delete(how)) => Ok(Action::Delete { how: *how, by: by() }),
            Some(job_action::Kind::Run(run)) => Ok(Action::Run(run)),
            Some(job_action::Kind::Extend(seconds)) => Ok(Action::Extend(*seconds)),
            Some(job_action::Kind::Destination(queue)) => Ok(Action::Move(queue)),
            Some(job_action::Kind::SwapWith(other)) => Ok(Action::Swap(other)),
            Some(job_action::Kind::Signal(name)) => name
                .parse()
                .map(Steering::Signal)
                .map(Action::Steer)
                .map_err(|bad| error::UNKNOWN_SIGNAL.because(bad)),
            Some(job_action::Kind::Message(message)) => {
                // A copy, since decoded bytes keep the whole log entry alive.
                let message = job_action::Message { text: message.text.to_vec().into(), ..*message };
                Ok(Action::Steer(Steering::Message(message)))
            }
            Some(job_action::Kind::Rerun(rerun)) => {
                Ok(Action::Steer(Steering::Rerun { force: rerun.force, by: by() }))
            }
            Some(job_action::Kind::Alter(alter)) => {
                let changes =
                    alter.settings.iter().map(|setting| Change::check(Object::Job, setting, &self.catalogue));
                changes.collect::<Result<_, _>>().map(Action::Alter)
            }
            None => Err(error::UNSUPPORTED.into()),
        };
        let actor = Actor::new(self, &bulk.caller);
        let mut work = 0;
        while let Some(name) = bulk.change.jobs.get(bulk.done)
            && work < STEP_WORK
        {
            let events_before = events.len();
            let precursors = &bulk.change.precursors;
            let target = self.target(name);
            let forgets = matches!(action, Ok(Action::Delete { how, .. }) if how.forget) && target.is_err();
            let finished = forgets.then(|| self.finished(name, precursors)).flatten();
            let forgotten = finished
                .map(|job| actor.may_change(&job.user).map(|_| events.push(Event::Forgotten(job.sequence))));
            let outcome = forgotten.unwrap_or_else(|| {
                let target = target?;
                actor.may_change(&target.job.class.user)?;
                let is_forced = matches!(action, Ok(Action::Delete { how, .. }) if how.force);
                if !(is_forced && target.subjobs.is_none()) {
                    moves::check_not_in_transit(&target.job)?;
                }
                let walked = target.subjobs.as_ref().zip(target.job.array.as_ref());
                work += walked.map_or(0, |(named, array)| named.count().min(array.indices.count()).into())
                    / INDICES_PER_WORK;
                let size = target.job.attributes.packed().len() as u64 / BYTES_PER_WORK;
                work += size;
                match action.as_ref().map_err(Refusal::clone)? {
                    Action::Delete { how, by } => {
                        let target = if how.forget { self.mark_forgotten(target)? } else { target };
                        self.delete(target, how.force, by, events)
                    }
                    Action::Move(queue) => {
                        work += 8 + size;
                        self.move_to(&actor, target, queue, events)
                    }
                    Action::Swap(other) => self.swap(&actor, target, other, events),
                    Action::Run(run) => self.run_now(&actor, target, run, events),
                    Action::Extend(seconds) => self.extend(&actor, target, *seconds, events),
                    Action::Steer(steering) => self.steer(&actor, target, steering, events),
                    Action::Alter(changes) => {
                        work += changes
                            .iter()
                            .map(|change| 2 + size + change.value.len() as u64 / 64)
                            .sum::<u64>();
                        work += precursors.len() as u64;
                        self.alter(&actor, target, changes, precursors, events)
                    }
                }
            });
            if let Err(refusal) = outcome {
                bulk.refusals.add(bulk.done, refusal);
            }
            work += 1.max(
                events[events_before..].iter().filter(|event| !matches!(event, Event::Recorded(..))).count(),
            ) as u64;
            bulk.done += 1;
        }
        if bulk.done < bulk.change.jobs.len() {
            self.bulks.push_back(bulk);
        } else {
            self.answer(bulk.key, Answer::Done(bulk.refusals.0.into()), events);
        }
    }

    fn finished<'a>(&self, name: &str, precursors: &'a [Precursor]) -> Option<&'a Precursor> {
        let named =
            JobRef::parse(name).ok().filter(|named| named.is_on(self.name()) && named.subjobs.is_none())?;
        depend::precursor(precursors, JobId::whole(named.sequence))
    }

    /// A job that is not live is unknown here. History may know better.
    pub(crate) fn target(&self, name: &str) -> Result<Target, Refusal> {
        let named =
            JobRef::parse(name).ok().filter(|named| named.is_on(self.name())).ok_or(error::UNKNOWN_JOB)?;
        let job = self.jobs.get(JobId::whole(named.sequence)).ok_or(error::UNKNOWN_JOB)?;
        Ok(Target { job: Arc::clone(job), subjobs: named.subjobs })
    }
}
