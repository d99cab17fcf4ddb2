//! Changes the attributes of jobs: `qalter`, `qhold` and `qrls`.

use std::sync::Arc;

use qorum_common::{
    attribute::{Attributes, Change, Kind, Privilege, Until, job},
    error,
    resource::{self, Role},
};
use qorum_proto::{Caller, Refusal, setting::Operation};

use crate::{
    Actor, Class, Event, Job, State,
    bulk::Target,
    request::{self, Rules},
};

/// One change to a job's attributes, at submission or later, if the caller may make it.
pub fn set(
    change: &Change,
    caller: &Caller,
    privilege: Privilege,
    attributes: &mut Attributes,
) -> Result<(), Refusal> {
    let key = change.attribute.key;
    if change.attribute.writer > privilege {
        return Err(error::READ_ONLY.naming(format!(" {}", change.name()), ""));
    }
    if let Some(shown) = change.resource.filter(|resource| resource.role == Role::Reported) {
        let advice =
            format!("{} is only reported, and cannot be asked for or limited: leave it out", shown.name);
        return Err(error::READ_ONLY.naming(format!(" {}", change.name()), advice));
    }
    if change.attribute.kind == Kind::Path && change.operation == Operation::Unset {
        return Err(change.illegal("a path can be changed, but not unset"));
    }
    let old_holds = attributes.get(job::HOLDS).unwrap_or_default().to_vec();
    change.apply(attributes)?;
    if change.attribute.kind == Kind::Path && change.value.starts_with(b"/") {
        attributes.set(key, [caller.host.as_bytes(), b":", &change.value].concat());
    }
    if key == job::HOLDS {
        let new_holds = attributes.get(job::HOLDS).unwrap_or_default();
        for (hold, needed) in [(b'o', Privilege::Operator), (b's', Privilege::Manager)] {
            let touched =
                change.value.contains(&hold) || old_holds.contains(&hold) != new_holds.contains(&hold);
            if touched && privilege < needed {
                return Err(
                    error::UNAUTHORIZED.because("an o hold needs an operator, and an s hold a manager")
                );
            }
        }
    }
    Ok(())
}

pub fn check_plain_job(attributes: &Attributes) -> Result<(), Refusal> {
    match attributes.get(job::MAX_RUN_SUBJOBS) {
        Some(_) => Err(error::ILLEGAL_VALUE.because("max_run_subjobs is for arrays: add -J")),
        None => Ok(()),
    }
}

impl State {
    pub(crate) fn alter(
        &mut self,
        actor: &Actor,
        target: Target,
        changes: &[Change],
        events: &mut Vec<Event>,
    ) -> Result<(), Refusal> {
        let jobs: Vec<Arc<Job>> = match &target.subjobs {
            // An array's holds also cover the subjobs that ran and wait again.
            None if changes.iter().all(|change| change.attribute.key == job::HOLDS) => {
                let requeued =
                    self.jobs.live_subjobs(target.job.id.sequence).filter(|job| job.execution.is_none());
                [&target.job].into_iter().chain(requeued).cloned().collect()
            }
            None => vec![target.job],
            Some(indices) if target.indices().any(|index| target.is_waiting(index)) => {
                let advice = format!("subjobs {indices} have not all started: change the whole array");
                return Err(error::INVALID_REQUEST.because(advice));
            }
            Some(_) => target.live_subjobs(self)?,
        };
        let altered: Vec<Job> =
            jobs.iter().map(|job| self.altered(actor, job, changes)).collect::<Result<_, _>>()?;
        for (old, new) in jobs.iter().zip(altered) {
            let new = self.put(new);
            if new.execution.is_some() && new.class.walltime != old.class.walltime {
                events.push(Event::Steered(new));
            }
        }
        Ok(())
    }

    fn altered(&self, actor: &Actor, old: &Job, changes: &[Change]) -> Result<Job, Refusal> {
        let privilege = actor.may_change(&old.class.user)?;
        let running = old.execution.is_some();
        let changes_resource = |name| {
            changes
                .iter()
                .any(|change| change.attribute.key == job::RESOURCES && change.resource_name() == name)
        };
        let changes_request = changes.iter().any(|change| change.attribute.key == job::RESOURCES);
        let mut attributes = match changes_request && !running {
            true => {
                request::as_asked(&old.attributes, old.implicit_select, changes_resource(resource::SELECT))
            }
            false => old.attributes.clone(),
        };
        for change in changes {
            check_timing(change, running)?;
            set(change, actor.caller, privilege, &mut attributes)?;
        }
        if old.array.is_none() && old.id.index.is_none() {
            check_plain_job(&attributes)?;
        }

        let mut job = Job { modified: self.now, ..old.clone() };
        if changes_request {
            let (user, queue) = (old.class.user.clone(), old.class.queue.clone());
            let rules =
                Rules { queue_name: &old.class.queue, queue: &self.queues[&queue], server: &self.attributes };
            job.default_walltime &= !changes_resource(resource::WALLTIME);
            if running {
                let walltime = attributes.amount(job::RESOURCES, resource::WALLTIME);
                if privilege < Privilege::Operator
                    && walltime.unwrap_or(u64::MAX) > old.class.walltime.unwrap_or(u64::MAX)
                {
                    return Err(
                        error::UNAUTHORIZED.because("only an operator may raise a running job's walltime")
                    );
                }
                rules.check_limits(&attributes)?;
                job.class = Arc::new(Class { walltime, ..(*old.class).clone() });
            } else {
                let completed = rules.complete(&attributes)?;
                job.class = self.class_of(user, queue, &completed.attributes)?;
                job.implicit_select = completed.implicit_select;
                job.default_walltime |= completed.default_walltime;
                attributes = completed.attributes;
            }
        }
        job.set_attributes(attributes, self.now);
        if old.held && !job.held && job.failed_launches > 0 {
            job.failed_launches = 0;
            job.attributes.retain(|entry| entry.key != job::COMMENT);
        }
        Ok(job)
    }
}

fn check_timing(change: &Change, running: bool) -> Result<(), Refusal> {
    let until = match (change.attribute.key, change.resource_name()) {
        (job::RESOURCES, name) if name != resource::WALLTIME => Until::Started,
        _ => change.attribute.until,
    };
    let named = || format!(" {}", change.name());
    match until {
        Until::Submitted => Err(error::READ_ONLY.naming(named(), "it can be given only to qsub")),
        Until::Started if running => Err(error::JOB_IS_RUNNING.naming(named(), "")),
        _ => Ok(()),
    }
}
