//! `-W depend`: ties a job to others, and frees or removes it as they start and end.

use std::{collections::BTreeSet, sync::Arc};

use qorum_common::{
    attribute::job,
    depend::{self, Condition, Dependency, Relation},
    error,
    job_id::{JobId, names_server},
    limits, unquoted,
};
use qorum_proto::{Precursor, Refusal, precursor::Fate};

use crate::{
    Actor, Event, Job, State,
    bulk::{STEP_WORK, Target},
};

/// A job's dependencies, checked and not yet in force.
#[derive(Default)]
pub(crate) struct Knot {
    awaited: Vec<(Condition, JobId)>,
    followers: Vec<(Condition, u64)>,
    rivals: Vec<u64>,
    on: u32,
    /// A job that has ended without meeting its condition.
    pub broken: Option<(JobId, Fate)>,
}

impl Knot {
    /// About what it takes in memory.
    pub fn bytes(&self) -> usize {
        128 * (self.awaited.len() + self.followers.len() + self.rivals.len())
    }
}

fn is_met(condition: Condition, fate: Fate) -> bool {
    match condition {
        Condition::Started | Condition::Ended => fate != Fate::NeverRan,
        Condition::Succeeded => fate == Fate::Succeeded,
        Condition::Failed => fate == Fate::Failed,
        Condition::Requeued => fate == Fate::NeverRan,
    }
}

pub(crate) fn precursor(precursors: &[Precursor], id: JobId) -> Option<&Precursor> {
    let found = precursors.binary_search_by_key(&(id.sequence, id.index), |it| (it.sequence, it.index));
    found.ok().map(|at| &precursors[at])
}

impl State {
    /// Whether it has yet to finish, which a subjob that waits has without a record.
    pub fn is_live(&self, id: JobId) -> bool {
        let waits = |index| self.jobs.get(id.array())?.array.as_ref().map(|array| array.is_waiting(index));
        self.jobs.get(id).is_some() || id.index.and_then(waits) == Some(true)
    }

    /// Whether a job has finished since the leader looked.
    pub(crate) fn has_overtaken(&self, precursors: &[Precursor]) -> bool {
        precursors.iter().any(|it| {
            it.fate() == Fate::Live && !self.is_live(JobId { sequence: it.sequence, index: it.index })
        })
    }

    pub(crate) fn knot(&self, actor: &Actor, job: &Job, precursors: &[Precursor]) -> Result<Knot, Refusal> {
        let Some(text) = job.attributes.text(job::DEPEND) else { return Ok(Knot::default()) };
        let parsed = depend::parse(text).map_err(|bad| error::ILLEGAL_VALUE.because(bad))?;
        let mut knot = Knot { on: parsed.on, ..Knot::default() };
        for Dependency { relation, job: id, named, servers } in parsed.jobs {
            let invalid =
                |why: &str| Err(error::BAD_DEPENDENCY.because(format!("{} {why}", unquoted(named))));
            let is_here = servers.iter().all(|server| names_server(server, self.name()));
            let fate = precursor(precursors, id).map(Precursor::fate).filter(|fate| *fate != Fate::Live);
            let live = self.jobs.get(id);
            match (relation, live, fate) {
                _ if !is_here || (fate.is_none() && !self.is_live(id)) => {
                    let advice = "it cannot depend on a job that never existed or has left history";
                    return Err(error::UNKNOWN_JOB.naming(format!(" {}", unquoted(named)), advice));
                }
                _ if fate == Some(Fate::Moved)
                    || self.jobs.get(id.array()).is_some_and(|it| it.departure.is_some()) =>
                {
                    return invalid("has left for another server");
                }
                _ if id.sequence == job.id.sequence => return invalid("is the job itself"),
                (Relation::After(Condition::Started), Some(other), _) if other.has_started() => {}
                (Relation::After(condition), _, None) => knot.awaited.push((condition, id)),
                (Relation::After(condition), _, Some(fate)) => {
                    knot.broken = knot.broken.or((!is_met(condition, fate)).then_some((id, fate)));
                }
                _ if id.index.is_some() => return invalid("is a subjob, which only after can name"),
                (_, None, _) => return invalid("has finished"),
                (Relation::Before(condition), Some(other), _) => {
                    actor.may_change(&other.class.user)?;
                    if self.ties.expected(id.sequence).is_none() {
                        return invalid("waits for no more jobs: submit it with -W depend=on:COUNT");
                    }
                    knot.followers.push((condition, id.sequence));
                }
                (Relation::RunOne, Some(other), _) => {
                    actor.may_change(&other.class.user)?;
                    if other.array.is_some() || job.array.is_some() {
                        return invalid("cannot be named by runone, which is not for arrays");
                    }
                    knot.rivals.push(id.sequence);
                }
            }
        }
        self.check_size_and_loops(job.id.sequence, &knot).map(|()| knot)
    }

    fn check_size_and_loops(&self, sequence: u64, knot: &Knot) -> Result<(), Refusal> {
        let mut rivals = BTreeSet::new();
        for rival in knot.rivals.iter().chain([&sequence]) {
            if rivals.insert(*rival) && !knot.rivals.is_empty() {
                rivals.extend(self.ties.rivals(*rival));
            }
        }
        if rivals.len() > limits::RIVALS {
            return Err(
                error::BAD_DEPENDENCY.because(format!("runone may tie {} jobs at most", limits::RIVALS))
            );
        }
        let followers_of =
            |job: u64| self.ties.targeting(JobId::whole(job)..=JobId::subjob(job, u32::MAX)).map(|it| it.2);
        let mut later: Vec<u64> = knot.followers.iter().map(|(_, follower)| *follower).collect();
        later.extend(followers_of(sequence).take(limits::DEPENDENCIES));
        let (mut seen, mut looks) = (BTreeSet::new(), 0);
        while let Some(follower) = later.pop().filter(|_| looks < limits::DEPENDENCIES) {
            if seen.insert(follower) {
                later.extend(
                    followers_of(follower).take(limits::DEPENDENCIES - looks).inspect(|_| looks += 1),
                );
            }
        }
        match knot.awaited.iter().map(|(_, id)| id.sequence).chain([sequence]).find(|job| seen.contains(job))
        {
            Some(job) => {
                Err(error::BAD_DEPENDENCY.because(format!("job {job} would wait for itself, through others")))
            }
            None => Ok(()),
        }
    }

    /// Replaces what a job waits for.
    pub(crate) fn tie(&mut self, id: JobId, knot: Knot, events: &mut Vec<Event>) {
        self.ties.release(id.sequence);
        self.ties.leave(id.sequence);
        knot.awaited
            .into_iter()
            .for_each(|(condition, target)| self.ties.link(id.sequence, condition, target));
        if knot.on > 0 {
            self.ties.expected.insert(id.sequence, knot.on);
        }
        for (condition, follower) in knot.followers {
            let is_new = Condition::ALL.into_iter().all(|known| !self.ties.has_link(follower, known, id));
            self.ties.link(follower, condition, id);
            if is_new && let Some(expected @ 2..) = self.ties.expected.remove(&follower) {
                self.ties.expected.insert(follower, expected - 1);
            }
        }
        knot.rivals.into_iter().for_each(|rival| self.ties.make_rivals(id.sequence, rival));
        let is_running =
            |job: &u64| self.jobs.get(JobId::whole(*job)).is_some_and(|job| job.execution.is_some());
        let running = self.ties.rivals(id.sequence).find(is_running);
        running.into_iter().for_each(|running| self.hold_rivals(JobId::whole(running)));
        self.reconsider(id.sequence);
        if let Some((target, fate)) = knot.broken {
            self.give_up(id.sequence, target, fate, events);
        }
    }

    pub(crate) fn reconsider(&mut self, waiter: u64) {
        let is_blocked = self.ties.blocks(waiter);
        if let Some(job) =
            self.jobs.get(JobId::whole(waiter)).filter(|job| job.blocked != is_blocked).cloned()
        {
            self.change(&job, |job| job.blocked = is_blocked);
        }
    }

    fn hold_rivals(&mut self, running: JobId) {
        for rival in self.ties.rivals(running.sequence).collect::<Vec<_>>() {
            if self.jobs.get(JobId::whole(rival)).is_some_and(|job| job.execution.is_none()) {
                self.ties.link(rival, Condition::Requeued, running);
                self.reconsider(rival);
            }
        }
    }

    /// Its rivals are held at once, since the same command may try to start them too.
    pub(crate) fn tell_of_start(&mut self, id: JobId) {
        if !self.ties.is_empty() {
            self.ties.announce(id, Fate::Live);
            self.hold_rivals(id);
        }
    }

    pub(crate) fn tell_of_requeue(&mut self, id: JobId) {
        for rival in self.ties.rivals(id.sequence).collect::<Vec<_>>() {
            self.ties.unlink(rival, Condition::Requeued, id);
            self.reconsider(rival);
        }
    }

    pub(crate) fn tell_of_end(&mut self, job: &Job) {
        if !self.ties.is_empty() {
            self.ties.announce(job.id, job.fate());
            if job.id.index.is_none() {
                self.ties.release(job.id.sequence);
                self.ties.leave(job.id.sequence);
            }
        }
    }

    /// Just before the subjobs that have no record are deleted.
    pub(crate) fn tell_of_dropped_subjobs(&mut self, target: &Target) {
        let sequence = target.job.id.sequence;
        let awaited = || {
            self.ties
                .targeting(JobId::subjob(sequence, 0)..=JobId::subjob(sequence, u32::MAX))
                .filter_map(|(id, ..)| id.index)
        };
        let indices: BTreeSet<u32> = match &target.subjobs {
            _ if target.job.waiting_count() == 0 || awaited().next().is_none() => return,
            Some(_) => target.indices().collect(),
            None => awaited().collect(),
        };
        for index in indices.into_iter().filter(|index| target.is_waiting(*index)) {
            self.ties.announce(JobId::subjob(sequence, index), Fate::NeverRan);
        }
    }

    /// Does a bounded part of it: a chain may be of any length.
    pub(crate) fn spread_news(&mut self, events: &mut Vec<Event>) {
        let mut work = 0;
        while let Some(&(target, fate)) = self.ties.news.front().filter(|_| work < STEP_WORK) {
            work += 1;
            let next = self.ties.waiting_for(target).next();
            match next.filter(|(condition, _)| fate != Fate::Live || *condition == Condition::Started) {
                None => drop(self.ties.news.pop_front()),
                Some((condition, waiter)) if is_met(condition, fate) => {
                    self.ties.unlink(waiter, condition, target);
                    self.reconsider(waiter);
                }
                Some((_, waiter)) => {
                    work += self.ties.release(waiter) as u64;
                    self.give_up(waiter, target, fate, events);
                }
            }
        }
    }

    fn give_up(&mut self, waiter: u64, target: JobId, fate: Fate, events: &mut Vec<Event>) {
        let Some(job) = self.jobs.get(JobId::whole(waiter)).map(Arc::clone) else { return };
        let comment = format!("Job deleted as result of dependency on job {}", self.epitaph(target, fate));
        self.discard(&job, comment, events);
    }

    pub(crate) fn epitaph(&self, job: JobId, fate: Fate) -> String {
        let what = match fate {
            Fate::Succeeded => "succeeded",
            Fate::Failed => "failed",
            Fate::Moved => "moved",
            Fate::NeverRan | Fate::Live => "never ran",
        };
        format!("{}, which {what}", job.text(false, self.name()))
    }
}
