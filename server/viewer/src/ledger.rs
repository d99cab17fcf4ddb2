//! A short row for each job, live or finished, to search without reading the disk; and what changed when.

use std::{collections::BTreeMap, sync::Arc};

use qorum_common::job_id::JobId;
use smol_str::SmolStr;

use crate::{
    Trouble, Visitor,
    model::{Changes, Job, JobState, Scope},
};

/// It holds the finished jobs among this many of the latest submitted.
pub const FINISHED_JOBS: u64 = 400_000;
pub const FINISHED_SUBJOBS: usize = 100_000;
/// A monitor that is further behind than this many removals starts again.
const REMOVALS: usize = 200_000;

struct Row {
    job: Arc<Job>,
    /// Zero for one that came from history.
    revision: u64,
}

enum Change {
    Put(JobId),
    Removed { id: SmolStr, user: SmolStr },
}

#[derive(Default)]
pub struct Ledger {
    /// Tells its cursors from those of another head, or of an earlier ledger.
    epoch: u64,
    live: BTreeMap<JobId, Row>,
    finished: BTreeMap<JobId, Row>,
    finished_subjobs: BTreeMap<JobId, Row>,
    revision: u64,
    /// The last change to each job, by revision.
    changes: BTreeMap<u64, Change>,
    removals: std::collections::VecDeque<u64>,
    /// Changes up to this one may have been let go.
    whole_after: u64,
}

impl JobState {
    pub fn is_finished(self) -> bool {
        self >= Self::Succeeded
    }

    pub fn is_underway(self) -> bool {
        self <= Self::Suspended
    }
}

impl Ledger {
    pub fn new(epoch: u64) -> Self {
        Self { epoch, ..Self::default() }
    }

    fn shelf(&mut self, id: JobId, job: &Job) -> &mut BTreeMap<JobId, Row> {
        match (job.state.is_finished(), id.index) {
            (false, _) => &mut self.live,
            (true, None) => &mut self.finished,
            (true, Some(_)) => &mut self.finished_subjobs,
        }
    }

    pub fn get(&self, id: JobId) -> Option<&Job> {
        let row =
            [&self.live, &self.finished, &self.finished_subjobs].into_iter().find_map(|rows| rows.get(&id));
        row.map(|row| &*row.job)
    }

    fn take(&mut self, id: JobId) -> Option<Arc<Job>> {
        let shelves = [&mut self.live, &mut self.finished, &mut self.finished_subjobs];
        let row = shelves.into_iter().find_map(|rows| rows.remove(&id))?;
        self.changes.remove(&row.revision);
        Some(row.job)
    }

    fn note(&mut self, change: Change) -> u64 {
        self.revision += 1;
        self.changes.insert(self.revision, change);
        self.revision
    }

    pub fn put(&mut self, id: JobId, job: Job) {
        if self.get(id) != Some(&job) {
            self.take(id);
            let revision = self.note(Change::Put(id));
            self.shelf(id, &job).insert(id, Row { job: Arc::new(job), revision });
        }
    }

    /// From history, so it is no news, and gives way to whatever is known already.
    pub fn recall(&mut self, id: JobId, job: Job) {
        if !self.live.contains_key(&id) {
            self.shelf(id, &job).entry(id).or_insert_with(|| Row { job: Arc::new(job), revision: 0 });
        }
    }

    /// With an array go its subjobs.
    pub fn remove(&mut self, id: JobId) {
        let subjobs = self.finished_subjobs.range(id..=JobId::subjob(id.sequence, u32::MAX));
        let subjobs: Vec<_> = subjobs.map(|(id, _)| *id).take_while(|_| id.index.is_none()).collect();
        for id in subjobs.into_iter().chain([id]) {
            if let Some(job) = self.take(id) {
                let revision = self.note(Change::Removed { id: job.id.clone(), user: job.user.clone() });
                self.removals.push_back(revision);
            }
        }
    }

    /// Lets go of what is past its limits.
    pub fn trim(&mut self, next_sequence: u64) {
        let oldest = JobId::whole(next_sequence.saturating_sub(FINISHED_JOBS));
        let jobs = self.finished.range(..oldest).map(|(id, _)| id);
        let subjobs =
            self.finished_subjobs.keys().take(self.finished_subjobs.len().saturating_sub(FINISHED_SUBJOBS));
        let rows = jobs.chain(subjobs).copied().collect::<Vec<_>>();
        for id in rows {
            let shelf = if id.index.is_some() { &mut self.finished_subjobs } else { &mut self.finished };
            let revision = shelf.remove(&id).map_or(0, |row| row.revision);
            self.let_go(revision);
        }
        while self.removals.len() > REMOVALS {
            let revision = self.removals.pop_front().unwrap_or_default();
            self.let_go(revision);
        }
    }

    fn let_go(&mut self, revision: u64) {
        self.changes.remove(&revision);
        self.whole_after = self.whole_after.max(revision);
    }

    /// As history does: a subjob stays as long as its array.
    pub fn expire(&mut self, before: i64) {
        let is_old = |row: &Row| row.job.ended.is_some_and(|ended| ended < before);
        let old: Vec<_> = self.finished.iter().filter(|(_, row)| is_old(row)).map(|(id, _)| *id).collect();
        old.into_iter().for_each(|id| self.remove(id));
    }

    pub(crate) fn jobs(&self, scope: Scope, with_subjobs: bool) -> impl Iterator<Item = (JobId, &Arc<Job>)> {
        let shelves = [
            (scope != Scope::Finished).then_some(&self.live),
            (scope != Scope::Live).then_some(&self.finished),
            (scope != Scope::Live && with_subjobs).then_some(&self.finished_subjobs),
        ];
        let rows = shelves.into_iter().flatten().flatten();
        rows.filter(move |(id, _)| with_subjobs || id.index.is_none()).map(|(id, row)| (*id, &row.job))
    }

    /// A cursor is the epoch, the last revision given, and the revision at which the monitor began. Of what
    /// happened before that, it needs only the live jobs.
    pub(crate) fn changes(
        &self,
        visitor: &Visitor,
        since: Option<&str>,
        limit: usize,
    ) -> Result<Changes, Trouble> {
        let read = |cursor: &str| {
            let numbers = cursor.split('.').map(|part| u64::from_str_radix(part, 16).ok());
            let numbers = numbers.collect::<Option<Vec<_>>>().and_then(|all| <[u64; 3]>::try_from(all).ok());
            numbers.ok_or_else(|| Trouble::BadRequest("since is not a cursor that this API gave".into()))
        };
        let known = since.map(read).transpose()?;
        let known =
            known.filter(|[epoch, last, began]| *epoch == self.epoch && *last.max(began) >= self.whole_after);
        let [_, mut last, began] = known.unwrap_or([self.epoch, 0, self.revision]);
        let mut changes = Changes { reset: known.is_none(), ..Changes::default() };
        for (revision, change) in self.changes.range(last.saturating_add(1)..) {
            if changes.jobs.len() + changes.removed.len() >= limit {
                changes.more = true;
                break;
            }
            last = *revision;
            match change {
                Change::Put(id) => {
                    let is_wanted =
                        |job: &&Job| visitor.sees(&job.user) && (last > began || !job.state.is_finished());
                    changes.jobs.extend(self.get(*id).filter(is_wanted).cloned())
                }
                Change::Removed { id, user } if last > began && visitor.sees(user) => {
                    changes.removed.push(id.to_string())
                }
                Change::Removed { .. } => {}
            }
        }
        Ok(Changes { cursor: format!("{:x}.{last:x}.{began:x}", self.epoch), ..changes })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn job(sequence: u64, state: JobState, cpus: u32) -> Job {
        let user = if sequence.is_multiple_of(3) { "bob" } else { "alice" };
        Job { id: sequence.to_string().into(), user: user.into(), state, cpus, ..Job::default() }
    }

    fn alice() -> Visitor {
        Visitor { grant: Default::default(), user: "alice".into(), sees_all: false }
    }

    #[test]
    fn a_cursor_of_another_ledger_starts_the_monitor_again() {
        let mut ledger = Ledger::new(7);
        ledger.put(JobId::whole(1), job(1, JobState::Queued, 1));
        ledger.put(JobId::whole(2), job(2, JobState::Succeeded, 1));
        let first = ledger.changes(&alice(), Some("8.5.0"), 10).unwrap();
        assert_eq!((first.reset, first.jobs.len()), (true, 1));
        let second = ledger.changes(&alice(), Some(&first.cursor), 10).unwrap();
        assert_eq!((second.reset, second.jobs.len()), (false, 0));
        assert!(matches!(ledger.changes(&alice(), Some("yesterday"), 10), Err(Trouble::BadRequest(_))));
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_monitor_that_follows_the_changes_knows_the_live_jobs_that_it_may_see(
            steps in prop::collection::vec((0..6, 1..12u64, 1..4u32), 0..80),
        ) {
            let (mut ledger, mut known, mut cursor) = (Ledger::new(1), BTreeMap::new(), None::<String>);
            let mut poll = |ledger: &Ledger, limit| {
                let changes = ledger.changes(&alice(), cursor.as_deref(), limit).unwrap();
                known.retain(|id: &SmolStr, _| !changes.reset && !changes.removed.contains(&id.to_string()));
                known.extend(changes.jobs.into_iter().map(|job| (job.id.clone(), job)));
                cursor = Some(changes.cursor);
            };
            let mut removed = Vec::new();
            for (step, sequence, size) in steps {
                let id = JobId::whole(sequence);
                match step {
                    // A number is never used again.
                    _ if removed.contains(&sequence) => {}
                    0 | 1 => ledger.put(id, job(sequence, JobState::Running, size)),
                    2 => ledger.put(id, job(sequence, JobState::Failed, size)),
                    3 => {
                        removed.push(sequence);
                        ledger.remove(id)
                    }
                    4 => ledger.trim(FINISHED_JOBS + sequence),
                    _ => poll(&ledger, size as usize),
                }
            }
            poll(&ledger, 100);
            known.retain(|_, job| !job.state.is_finished());
            let live = ledger.jobs(Scope::Live, true).filter(|(_, job)| job.user == "alice");
            prop_assert_eq!(known, live.map(|(_, job)| (job.id.clone(), Job::clone(job))).collect());
        }
    }
}
