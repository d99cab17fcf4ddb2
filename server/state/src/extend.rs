//! `qextend`: more walltime for a running job, from its owner's quota.

use bstr::ByteSlice;
use qorum_common::{
    attribute::{Key, Kind, Privilege, server},
    duration::Seconds,
    entity_limits, error,
};
use qorum_proto::{Quota, Refusal};

use crate::{Actor, Event, Job, JobState, Record, State, Window, bulk::Target};

const WINDOW_SECONDS: i64 = 30 * 86_400;
const USUAL_COUNT: i64 = 20;
const USUAL_CPU_SECONDS: i64 = 2880 * 3600;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Extension {
    pub time: i64,
    pub cpu_seconds: u64,
}

impl State {
    pub fn quota(&self, user: &str, now: i64) -> Quota {
        let most = |key: Key, kind: Kind, usual| {
            let listed =
                self.attributes.get(key).and_then(|list| entity_limits::find(list.to_str().ok()?, 'u', user));
            listed.and_then(|(value, _)| kind.number(value.as_bytes())).unwrap_or(usual).unsigned_abs()
        };
        let counted =
            || self.extensions.get(user).into_iter().flatten().filter(|it| now < it.time + WINDOW_SECONDS);
        Quota {
            user: user.into(),
            most_count: most(server::EXTENSIONS, Kind::Count, USUAL_COUNT),
            used_count: counted().count() as u64,
            most_cpu_seconds: most(server::EXTENSION_TIME, Kind::Duration, USUAL_CPU_SECONDS),
            used_cpu_seconds: counted().map(|it| it.cpu_seconds).sum(),
            next_expiry: counted().map(|it| it.time + WINDOW_SECONDS).min(),
        }
    }

    /// An operator may raise any walltime anyway, and so is charged only for jobs of their own.
    pub(crate) fn extend(
        &mut self,
        actor: &Actor,
        target: Target,
        seconds: u64,
        events: &mut Vec<Event>,
    ) -> Result<(), Refusal> {
        let job = match (&target.job.array, &target.subjobs) {
            (None, None) => target.job,
            (Some(_), Some(named)) if named.count() == 1 => target
                .live_subjobs(self)
                .map_err(|_| error::BAD_STATE.because("it is not running"))?
                .remove(0),
            _ => return Err(error::INVALID_REQUEST.because("name one job or subjob")),
        };
        if !matches!(job.state(), JobState::Running | JobState::Suspended) {
            return Err(error::BAD_STATE.because("it is not running; qalter changes a job that waits"));
        }
        let old = job.class.walltime.ok_or_else(|| error::INVALID_REQUEST.because("it has no walltime"))?;
        let walltime: Seconds =
            (old.saturating_add(seconds).to_string().parse().ok()).filter(|_| seconds > 0).ok_or_else(
                || error::ILLEGAL_VALUE.because("give a second at the least, and less than 68 years"),
            )?;
        self.check_unreserved(&job, seconds)?;
        let (user, now) = (&job.class.user, self.now);
        if **user == *actor.caller.user || actor.privilege_over(user) < Privilege::Operator {
            let cpu_seconds = seconds.saturating_mul(self.cpus_of(&job).max(1));
            check(&self.quota(user, now), cpu_seconds)?;
            let extensions = self.extensions.entry(user.clone()).or_default();
            extensions.retain(|it| now < it.time + WINDOW_SECONDS);
            extensions.push(Extension { time: now, cpu_seconds });
        }
        let text = format!("requestor={} Resource_List.walltime={walltime}", actor.name());
        let job = self.change(&job, |job| {
            job.set_walltime(walltime);
            job.add_to_story(
                now,
                &format!("Job extended by {} to {walltime} at request of {}", Seconds(seconds), actor.name()),
            );
        });
        self.record(Record::note('a', &job, text), events);
        events.push(Event::Steered(job));
        Ok(())
    }

    /// The added time must take nothing from a reservation, and cannot outlast the job's own.
    fn check_unreserved(&self, job: &Job, seconds: u64) -> Result<(), Refusal> {
        let ends =
            self.now + (job.class.walltime.unwrap_or(0) as i64 - job.seconds_run(self.now) as i64).max(0);
        let added = Window::of(ends, Some(seconds));
        let own = job.class.reservation.and_then(|number| self.reservations.get(number));
        let advice =
            if let Some(own) = own.filter(|own| own.window().is_none_or(|window| window.end < added.end)) {
                format!("its reservation, {}, ends sooner: pbs_ralter changes that", own.id(self))
            } else if let Some((met, begins)) = self.reservation_met(job, added) {
                let left = Seconds((begins - ends).max(0) as u64);
                format!("it would run into reservation {}, which leaves it {left} more", met.id(self))
            } else {
                return Ok(());
            };
        Err(error::NO_ROOM.because(advice))
    }
}

fn check(quota: &Quota, cpu_seconds: u64) -> Result<(), Refusal> {
    let left = quota.most_cpu_seconds.saturating_sub(quota.used_cpu_seconds);
    let advice = if quota.used_count >= quota.most_count {
        format!("{} has had {} of {} extensions in 30 days", quota.user, quota.used_count, quota.most_count)
    } else if cpu_seconds > left {
        format!(
            "it takes {} of CPU time, and {} has {} left",
            Seconds(cpu_seconds),
            quota.user,
            Seconds(left)
        )
    } else {
        return Ok(());
    };
    Err(error::TOO_MUCH_ASKED
        .naming("would exceed the quota of extensions", format!("{advice}: see qextend info")))
}
