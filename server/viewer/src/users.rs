//! Sums each user's jobs.

use std::collections::HashMap;

use crate::{
    Share, Visitor,
    ledger::{Ledger, Row},
    model::{Job, JobState, Scope, User, UserKey},
};

const GIB: f64 = (1u64 << 30) as f64;

impl User {
    fn count(&mut self, job: &Job) {
        match job.subjobs {
            // Those that have started have rows of their own.
            Some(subjobs) => {
                return self.waiting += u64::from(subjobs.queued) * u64::from(job.ended.is_none());
            }
            None if job.state.is_finished() => self.finished += 1,
            None if job.state == JobState::Suspended => self.waiting += 1,
            None if job.state.is_underway() => {
                self.running += 1;
                self.cpus += u64::from(job.cpus);
                self.cpus_used += f64::from(job.cpus_used.unwrap_or(0.0));
                self.mem = self.mem.saturating_add(job.mem.unwrap_or(0));
                self.mem_used = self.mem_used.saturating_add(job.mem_used.unwrap_or(0));
            }
            // A subjob that waits again is in its array's count.
            None => return self.waiting += u64::from(!job.id.ends_with(']')),
        }
        self.wasteful += u32::from(job.wastes.is_any());
        self.pressing += u32::from(job.presses.is_any());
        let hours = f64::from(job.walltime_used.unwrap_or(0)) / 3600.0;
        let (cpus, cpus_used) = (f64::from(job.cpus), f64::from(job.cpus_used.unwrap_or(0.0)));
        let [mem, mem_used] = [job.mem, job.mem_used].map(|bytes| bytes.unwrap_or(0) as f64 / GIB);
        self.cpu_hours += cpus * hours;
        self.cpu_hours_used += cpus_used * hours;
        self.cpu_hours_wasted += (cpus - cpus_used).max(0.0) * hours;
        self.mem_hours += mem * hours;
        self.mem_hours_used += mem_used * hours;
        self.mem_hours_wasted += (mem - mem_used).max(0.0) * hours;
    }

    pub(crate) fn key(&self, key: UserKey) -> f64 {
        match key {
            UserKey::Name => 0.0,
            UserKey::Running => self.running.into(),
            UserKey::Waiting => self.waiting as f64,
            UserKey::Finished => self.finished.into(),
            UserKey::Wasteful => self.wasteful.into(),
            UserKey::Cpus => self.cpus as f64,
            UserKey::Mem => self.mem as f64,
            UserKey::CpuHours => self.cpu_hours,
            UserKey::CpuHoursWasted => self.cpu_hours_wasted,
            UserKey::MemHours => self.mem_hours,
            UserKey::MemHoursWasted => self.mem_hours_wasted,
            UserKey::Share => self.share,
        }
    }
}

pub fn sum(ledger: &Ledger, visitor: &Visitor, shares: &[Share], since: i64) -> Vec<User> {
    let mut users: HashMap<&str, User> = HashMap::new();
    for (_, Row { job, .. }) in ledger.rows(Scope::All, true) {
        if visitor.sees(&job.user) && job.ended.is_none_or(|ended| ended >= since) {
            users.entry(&job.user).or_default().count(job);
        }
    }
    for share in shares {
        let user = users.entry(&share.user).or_default();
        (user.share, user.share_target) = (share.used, share.target);
    }
    users.into_iter().map(|(name, user)| User { name: name.into(), ..user }).collect()
}

#[cfg(test)]
mod tests {
    use qorum_common::job_id::JobId;

    use super::*;
    use crate::model::Subjobs;

    #[test]
    fn waste_is_what_was_held_and_not_used_in_the_period() {
        let ran = |state, ended| Job {
            user: "alice".into(),
            state,
            ended,
            cpus: 8,
            cpus_used: Some(2.0),
            mem: Some(4 << 30),
            mem_used: Some(1 << 30),
            walltime_used: Some(1800),
            ..Job::default()
        };
        let subjobs = Some(Subjobs { queued: 40, running: 1, finished: 0 });
        let mut ledger = Ledger::new(0);
        ledger.put(JobId::whole(1), ran(JobState::Succeeded, Some(99)));
        ledger.put(JobId::whole(2), ran(JobState::Failed, Some(100)));
        ledger.put(JobId::whole(3), Job { subjobs, ..ran(JobState::Begun, None) });
        ledger.put(JobId::subjob(3, 0), ran(JobState::Running, None));
        ledger.put(JobId::whole(4), Job { user: "bob".into(), ..ran(JobState::Running, None) });
        let visitor = Visitor { grant: Default::default(), user: "alice".into(), sees_all: false };
        let [alice] = &sum(&ledger, &visitor, &[], 100)[..] else { panic!("bob is hidden") };
        assert_eq!((alice.running, alice.waiting, alice.finished, alice.cpus), (1, 40, 1, 8));
        assert_eq!([alice.cpu_hours, alice.cpu_hours_wasted, alice.mem_hours_wasted], [8.0, 6.0, 3.0]);
    }
}
