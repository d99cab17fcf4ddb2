//! Which jobs wait for which. It is kept beside the jobs, so that one with many ties costs no more to change.

use std::ops::RangeInclusive;

use imbl::{OrdMap, OrdSet, Vector};
use qorum_common::{depend::Condition, job_id::JobId};
use qorum_proto::{SavedTie, precursor::Fate, saved_tie};

const FIRST: JobId = JobId::whole(0);
const LAST: JobId = JobId::subjob(u64::MAX, u32::MAX);

/// A waiter is always a whole job or array, and so goes by its sequence number.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Ties {
    by_target: OrdSet<(JobId, Condition, u64)>,
    by_waiter: OrdSet<(u64, Condition, JobId)>,
    /// How many more jobs must name each with a `before`.
    pub(crate) expected: OrdMap<u64, u32>,
    /// Each job's `runone` set, and each set's jobs.
    set_of: OrdMap<u64, u64>,
    sets: OrdSet<(u64, u64)>,
    /// What waiters have yet to hear. [`Fate::Live`] says that the job has started.
    pub(crate) news: Vector<(JobId, Fate)>,
}

impl Ties {
    pub fn awaited_by(&self, waiter: u64) -> impl Iterator<Item = (Condition, JobId)> {
        let all = (waiter, Condition::Started, FIRST)..=(waiter, Condition::Requeued, LAST);
        self.by_waiter.range(all).map(|(_, condition, target)| (*condition, *target))
    }

    /// Those that wait for its start come first.
    pub fn waiting_for(&self, target: JobId) -> impl Iterator<Item = (Condition, u64)> {
        self.targeting(target..=target).map(|(_, condition, waiter)| (*condition, *waiter))
    }

    pub(crate) fn targeting(
        &self,
        targets: RangeInclusive<JobId>,
    ) -> impl Iterator<Item = &(JobId, Condition, u64)> {
        self.by_target.range(
            (*targets.start(), Condition::Started, 0)..=(*targets.end(), Condition::Requeued, u64::MAX),
        )
    }

    pub fn expected(&self, waiter: u64) -> Option<u32> {
        self.expected.get(&waiter).copied()
    }

    /// The others in its `runone` set.
    pub fn rivals(&self, job: u64) -> impl Iterator<Item = u64> {
        let members =
            self.set_of.get(&job).into_iter().flat_map(|set| self.sets.range((*set, 0)..=(*set, u64::MAX)));
        members.map(|(_, member)| *member).filter(move |member| *member != job)
    }

    pub(crate) fn blocks(&self, waiter: u64) -> bool {
        self.expected.contains_key(&waiter) || self.awaited_by(waiter).next().is_some()
    }

    pub(crate) fn has_link(&self, waiter: u64, condition: Condition, target: JobId) -> bool {
        self.by_waiter.contains(&(waiter, condition, target))
    }

    pub(crate) fn link(&mut self, waiter: u64, condition: Condition, target: JobId) {
        self.by_target.insert((target, condition, waiter));
        self.by_waiter.insert((waiter, condition, target));
    }

    pub(crate) fn unlink(&mut self, waiter: u64, condition: Condition, target: JobId) {
        self.by_target.remove(&(target, condition, waiter));
        self.by_waiter.remove(&(waiter, condition, target));
    }

    /// It waits for nothing any more. Says how many links that undid.
    pub(crate) fn release(&mut self, waiter: u64) -> usize {
        self.expected.remove(&waiter);
        let links: Vec<_> = self.awaited_by(waiter).collect();
        links.iter().for_each(|(condition, target)| self.unlink(waiter, *condition, *target));
        links.len()
    }

    /// Makes one set of theirs.
    pub(crate) fn make_rivals(&mut self, job: u64, other: u64) {
        let set = self.set_of.get(&other).copied().unwrap_or(other);
        if self.set_of.get(&job) != Some(&set) {
            let joining: Vec<u64> = self.rivals(job).chain([job, other]).collect();
            joining.into_iter().for_each(|member| self.join(member, set));
        }
    }

    fn join(&mut self, job: u64, set: u64) {
        self.leave(job);
        self.set_of.insert(job, set);
        self.sets.insert((set, job));
    }

    pub(crate) fn leave(&mut self, job: u64) {
        if let Some(set) = self.set_of.remove(&job) {
            self.sets.remove(&(set, job));
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.by_target.is_empty() && self.expected.is_empty() && self.set_of.is_empty()
    }

    pub(crate) fn announce(&mut self, job: JobId, fate: Fate) {
        if self.waiting_for(job).next().is_some() {
            self.news.push_back((job, fate));
        }
    }

    pub(crate) fn records(&self) -> impl Iterator<Item = SavedTie> {
        use saved_tie::Kind;
        let link = |(target, condition, waiter): &(JobId, Condition, u64)| {
            (*target, Kind::Link(saved_tie::Link { waiter: *waiter, condition: *condition as u32 }))
        };
        let ties = (self.by_target.iter().map(link))
            .chain(self.expected.iter().map(|(job, count)| (JobId::whole(*job), Kind::Expected(*count))))
            .chain(self.set_of.iter().map(|(job, set)| (JobId::whole(*job), Kind::Rivals(*set))))
            .chain(self.news.iter().map(|(job, fate)| (*job, Kind::News((*fate).into()))));
        ties.map(|(JobId { sequence, index }, kind)| SavedTie { sequence, index, kind: Some(kind) })
    }

    pub(crate) fn load(&mut self, SavedTie { sequence, index, kind }: SavedTie) -> Option<()> {
        let job = JobId { sequence, index };
        match kind? {
            saved_tie::Kind::Link(link) => {
                self.link(link.waiter, *Condition::ALL.get(link.condition as usize)?, job)
            }
            saved_tie::Kind::Expected(count) => drop(self.expected.insert(sequence, count)),
            saved_tie::Kind::Rivals(set) => self.join(sequence, set),
            saved_tie::Kind::News(fate) => self.news.push_back((job, fate.try_into().ok()?)),
        }
        Some(())
    }
}
