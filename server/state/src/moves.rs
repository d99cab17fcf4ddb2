//! `qmove` and `qorder`.

use qorum_common::{
    attribute::{Privilege, job},
    error,
};
use qorum_proto::Refusal;

use crate::{
    Actor, Event, Job, State,
    bulk::Target,
    request,
    routing::{Admitted, Applicant},
};

pub(crate) fn check_not_in_transit(job: &Job) -> Result<(), Refusal> {
    match job.departure {
        Some(_) => Err(error::BAD_STATE.because(
            "it is on its way to a peer, which may have it already; qdel -W force drops it here alone",
        )),
        None => Ok(()),
    }
}

/// Its owner's, as far as they are known.
fn groups_of<'a>(actor: &'a Actor, job: &'a Job) -> &'a str {
    match *actor.caller.user == *job.class.user {
        true => &actor.caller.groups,
        false => job.attributes.text(job::OWNERS_GROUPS).unwrap_or(&job.class.group),
    }
}

impl State {
    pub(crate) fn move_to(
        &mut self,
        actor: &Actor,
        target: Target,
        destination: &str,
        events: &mut Vec<Event>,
    ) -> Result<(), Refusal> {
        let job = self.movable(&target)?;
        if self.peers.of(destination).is_some() {
            return self.depart(job, destination, groups_of(actor, job), false);
        }
        let admitted = self.readmit(actor, job, destination)?;
        self.settle_in(&target.job, admitted, &format!("moved at request of {}", actor.name()), events);
        Ok(())
    }

    /// Jobs of two queues change queues too.
    pub(crate) fn swap(
        &mut self,
        actor: &Actor,
        target: Target,
        other: &str,
        events: &mut Vec<Event>,
    ) -> Result<(), Refusal> {
        let other =
            self.target(other).map_err(|_| error::UNKNOWN_JOB.because("the second is not a live job"))?;
        actor.may_change(&other.job.class.user)?;
        let (first, second) = (self.movable(&target)?, self.movable(&other)?);
        let in_place_of = |job: &Job, other: &Job| {
            let moves = job.class.queue != other.class.queue;
            let admitted = moves.then(|| self.readmit(actor, job, &other.class.queue)).transpose()?;
            let follows = (other.rank > job.rank).then_some(other.id.sequence);
            Ok::<_, Refusal>((Job { rank: other.rank, follows, ..job.clone() }, admitted))
        };
        for (job, admitted) in [in_place_of(first, second)?, in_place_of(second, first)?] {
            match admitted {
                Some(admitted) => {
                    self.settle_in(&job, admitted, &format!("swapped at request of {}", actor.name()), events)
                }
                None => drop(self.change(&job, |_| {})),
            }
        }
        Ok(())
    }

    fn movable<'a>(&self, target: &'a Target) -> Result<&'a Job, Refusal> {
        let job = &target.job;
        check_not_in_transit(job)?;
        if target.subjobs.is_some() {
            return Err(error::INVALID_REQUEST.because("subjobs stay with their array: name the whole of it"));
        }
        if job.execution.is_some() || self.jobs.live_subjobs(job.id.sequence).next().is_some() {
            return Err(error::BAD_STATE.because("only a job that waits can change its place"));
        }
        Ok(job)
    }

    /// With the defaults of its new queue in place of those of the old.
    fn readmit(&self, actor: &Actor, job: &Job, destination: &str) -> Result<Admitted, Refusal> {
        let groups = groups_of(actor, job);
        let is_escorted = actor.privilege_over(&job.class.user) >= Privilege::Operator;
        let mut asked = request::as_asked(&job.attributes);
        asked.retain(|entry| entry.key != job::BOUNCES);
        self.admit(&Applicant { is_escorted, ..Applicant::from(job, groups) }, &asked, destination)
    }
}
