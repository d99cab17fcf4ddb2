//! A short row for each job, live or finished, to search without reading the disk; and what changed when.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    sync::Arc,
};

use qorum_common::job_id::JobId;
use smol_str::SmolStr;

use crate::{
    Trouble, Visitor,
    model::{Changes, Job, JobState, Scope},
    paging::Sketch,
};

/// Past these, those that ended first give way.
pub const FINISHED_JOBS: usize = 400_000;
pub const FINISHED_SUBJOBS: usize = 100_000;
/// A monitor that is further behind than this many removals starts again.
const REMOVALS: usize = 200_000;

pub(crate) struct Row {
    pub job: Arc<Job>,
    pub sketch: Sketch,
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
    /// Of finished jobs, and of finished subjobs.
    ends: [BTreeSet<(i64, JobId)>; 2],
    revision: u64,
    /// The last change to each job, by revision.
    changes: BTreeMap<u64, Change>,
    removals: VecDeque<u64>,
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

    fn insert(&mut self, id: JobId, job: Job, revision: u64) {
        let shelf = match (job.state.is_finished(), id.index) {
            (false, _) => &mut self.live,
            (true, None) => &mut self.finished,
            (true, Some(_)) => &mut self.finished_subjobs,
        };
        let end = job.state.is_finished().then_some((job.ended.unwrap_or(0), id));
        self.ends[usize::from(id.index.is_some())].extend(end);
        shelf.insert(id, Row { sketch: Sketch::of(job.searched_texts()), job: Arc::new(job), revision });
    }

    pub fn get(&self, id: JobId) -> Option<&Job> {
        let row =
            [&self.live, &self.finished, &self.finished_subjobs].into_iter().find_map(|rows| rows.get(&id));
        row.map(|row| &*row.job)
    }

    fn take(&mut self, id: JobId) -> Option<Row> {
        let shelves = [&mut self.live, &mut self.finished, &mut self.finished_subjobs];
        let row = shelves.into_iter().find_map(|rows| rows.remove(&id))?;
        self.changes.remove(&row.revision);
        self.ends[usize::from(id.index.is_some())].remove(&(row.job.ended.unwrap_or(0), id));
        Some(row)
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
            self.insert(id, job, revision);
        }
    }

    /// From history, so it is no news, and gives way to whatever is known already.
    pub fn recall(&mut self, id: JobId, job: Job) {
        if self.get(id).is_none() {
            self.insert(id, job, 0);
        }
    }

    /// With an array go its subjobs.
    pub fn remove(&mut self, id: JobId) {
        let subjobs = self.finished_subjobs.range(id..=JobId::subjob(id.sequence, u32::MAX));
        let subjobs: Vec<_> = subjobs.map(|(id, _)| *id).take_while(|_| id.index.is_none()).collect();
        for id in subjobs.into_iter().chain([id]) {
            if let Some(Row { job, .. }) = self.take(id) {
                let revision = self.note(Change::Removed { id: job.id.clone(), user: job.user.clone() });
                self.removals.push_back(revision);
            }
        }
    }

    /// Lets go of what is past its limits, and of what has left history. There a subjob stays as long as its array.
    pub fn trim(&mut self, ended_before: i64) {
        while let Some(&(_, id)) = self.ends[0].first().filter(|(ended, _)| *ended < ended_before) {
            self.remove(id);
        }
        self.keep([FINISHED_JOBS, FINISHED_SUBJOBS, REMOVALS]);
    }

    fn keep(&mut self, [jobs, subjobs, removals]: [usize; 3]) {
        for (kind, most) in [jobs, subjobs].into_iter().enumerate() {
            while let Some(&(_, id)) = self.ends[kind].first().filter(|_| self.ends[kind].len() > most) {
                self.whole_after = self.take(id).map_or(0, |row| row.revision).max(self.whole_after);
            }
        }
        for revision in self.removals.drain(..self.removals.len().saturating_sub(removals)) {
            self.changes.remove(&revision);
            self.whole_after = self.whole_after.max(revision);
        }
    }

    /// Mostly the newest first, as pages want them.
    pub(crate) fn rows(&self, scope: Scope, with_subjobs: bool) -> impl Iterator<Item = (JobId, &Row)> {
        let shelves = [
            (scope != Scope::Finished).then_some(&self.live),
            (scope != Scope::Live).then_some(&self.finished),
            (scope != Scope::Live && with_subjobs).then_some(&self.finished_subjobs),
        ];
        let rows = shelves.into_iter().flatten().flat_map(|rows| rows.iter().rev());
        rows.filter(move |(id, _)| with_subjobs || id.index.is_none()).map(|(id, row)| (*id, row))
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
        // One who comes to see more jobs, or fewer, starts again.
        let own = self.epoch ^ u64::from(visitor.sees_all);
        let known = since.map(read).transpose()?;
        let known =
            known.filter(|[epoch, last, began]| *epoch == own && *last.max(began) >= self.whole_after);
        let [_, mut last, began] = known.unwrap_or([own, 0, self.revision]);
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
        Ok(Changes { cursor: format!("{:x}.{last:x}.{began:x}", own), ..changes })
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

    #[test]
    fn a_monitor_starts_again_when_it_may_see_more() {
        let ledger = Ledger::new(7);
        let cursor = ledger.changes(&alice(), None, 10).unwrap().cursor;
        assert!(ledger.changes(&Visitor { sees_all: true, ..alice() }, Some(&cursor), 10).unwrap().reset);
    }

    #[test]
    fn an_old_job_that_ends_late_is_kept_and_told() {
        let mut ledger = Ledger::new(7);
        ledger.put(JobId::whole(1), job(1, JobState::Running, 1));
        ledger.put(JobId::whole(2), Job { ended: Some(10), ..job(2, JobState::Succeeded, 1) });
        let cursor = ledger.changes(&alice(), None, 10).unwrap().cursor;
        let late = Job { ended: Some(20), ..job(1, JobState::Succeeded, 1) };
        ledger.put(JobId::whole(1), late.clone());
        ledger.keep([1, 1, 1]);
        let changes = ledger.changes(&alice(), Some(&cursor), 10).unwrap();
        assert_eq!((changes.reset, changes.jobs, ledger.get(JobId::whole(2))), (false, vec![late], None));
        ledger.trim(21);
        assert_eq!(ledger.changes(&alice(), Some(&changes.cursor), 10).unwrap().removed, ["1"]);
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
                    4 => ledger.keep([size as usize, 0, size as usize]),
                    _ => poll(&ledger, size as usize),
                }
            }
            poll(&ledger, 100);
            known.retain(|_, job| !job.state.is_finished());
            let live = ledger.rows(Scope::Live, true).map(|(id, row)| (id, &row.job)).filter(|(_, job)| job.user == "alice");
            prop_assert_eq!(known, live.map(|(_, job)| (job.id.clone(), Job::clone(job))).collect());
        }
    }
}
