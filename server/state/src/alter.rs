//! Changes the attributes of jobs: `qalter`, `qhold` and `qrls`.

use std::sync::Arc;

use qorum_common::{
    attribute::{Attributes, Change, Entry, Key, Kind, Privilege, Until, job},
    error,
    job_id::JobId,
    path_variables,
    resource::{self, Role},
};
use qorum_proto::{Caller, Precursor, Refusal, setting::Operation};

use crate::{Actor, Class, Event, Job, Record, State, bulk::Target, depend::Knot, request, shape};

/// One change to a job's attributes, at submission or later, if the caller may make it.
pub fn set(
    change: &Change,
    caller: &Caller,
    privilege: Privilege,
    attributes: &mut Attributes,
) -> Result<(), Refusal> {
    let key = change.attribute.key;
    if matches!(change.operation, Operation::Add | Operation::Subtract) && key != job::HOLDS {
        return Err(change.illegal("give the whole value"));
    }
    if change.attribute.writer > privilege {
        return Err(error::READ_ONLY.naming(format!(" {}", change.name()), ""));
    }
    if let Some(shown) = change.resource.as_ref().filter(|resource| resource.role == Role::Reported) {
        let advice =
            format!("{} is only reported, and cannot be asked for or limited: leave it out", shown.name);
        return Err(error::READ_ONLY.naming(format!(" {}", change.name()), advice));
    }
    let is_output = [job::OUTPUT_PATH, job::ERROR_PATH].contains(&key);
    if is_output && change.operation == Operation::Unset {
        return Err(change.illegal("a path can be changed, but not unset"));
    }
    let old_holds = attributes.get(job::HOLDS).unwrap_or_default().to_vec();
    change.apply(attributes)?;
    if key == job::START_FOLDER && change.value.first().is_some_and(|first| *first != b'/') {
        return Err(change.illegal("give an absolute path"));
    }
    if is_output && change.value.starts_with(b"/") {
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

/// What can be done only once all the settings are in.
pub fn check_and_expand(
    attributes: &mut Attributes,
    owner: &str,
    sequence: u64,
    is_array: bool,
    server: &str,
) -> Result<(), Refusal> {
    if !is_array && attributes.get(job::MAX_RUN_SUBJOBS).is_some() {
        return Err(error::ILLEGAL_VALUE.because("max_run_subjobs is for arrays: add -J"));
    }
    let has_folder = attributes.get(job::START_FOLDER).is_some()
        || attributes.resource(job::RESOURCES, resource::WD) == Some(b"True");
    if has_folder && attributes.get(job::SANDBOX) == Some(b"PRIVATE") {
        return Err(
            error::ILLEGAL_VALUE.because("a job starts in one folder: give sandbox=PRIVATE, or -d or -l wd")
        );
    }
    let users = attributes.text(job::USER_LIST).into_iter().flat_map(|list| list.split(','));
    if users.map(without_host).any(|user| user != owner) {
        return Err(error::BAD_USER.because("a job runs as the user who submits it: leave out -u"));
    }
    for key in [job::OUTPUT_PATH, job::ERROR_PATH] {
        let Some(path) = attributes.get(key).filter(|path| path.contains(&b'$')) else { continue };
        let path = path_variables::expand(path, |name| match name {
            b"PBS_JOBID" if is_array => Some(format!("{sequence}[^array_index^].{server}").into()),
            b"PBS_JOBID" => Some(JobId::whole(sequence).text(false, server).into()),
            b"PBS_JOBNAME" => Some(attributes.get(job::NAME).unwrap_or(b"STDIN").into()),
            b"PBS_ARRAYID" | b"PBS_ARRAY_INDEX" if is_array => Some("^array_index^".into()),
            _ => None,
        });
        attributes.set(key, Kind::Path.canonical(&path).map_err(|bad| error::ILLEGAL_VALUE.because(bad))?);
    }
    Ok(())
}

pub fn without_host(item: &str) -> &str {
    item.split_once('@').map_or(item, |(name, _)| name)
}

/// A running job's new walltime also stands if it is queued and altered again.
fn with_walltime_asked(attributes: &Attributes) -> Attributes {
    let is_time = |entry: &Entry| {
        [resource::WALLTIME, resource::MIN_WALLTIME, resource::MAX_WALLTIME].contains(&entry.resource)
    };
    let new =
        attributes.iter().filter(|entry| entry.key == job::RESOURCES && entry.resource == resource::WALLTIME);
    let others = attributes.iter().filter(|entry| entry.key != job::ASKED || !is_time(entry));
    others.chain(new.map(|entry| Entry { key: job::ASKED, ..entry })).collect()
}

/// The `s` hold of a job that waits for others is theirs, so a manager who lifts it ends the wait.
fn lifts_system_hold(change: &Change, actor: &Actor, job: &Job) -> bool {
    let lifts = match change.operation {
        Operation::Subtract => change.value.contains(&b's'),
        Operation::Add => false,
        Operation::Set | Operation::Unset => !change.value.contains(&b's'),
    };
    job.blocked
        && change.attribute.key == job::HOLDS
        && lifts
        && actor.privilege_over(&job.class.user) >= Privilege::Manager
}

impl State {
    pub(crate) fn alter(
        &mut self,
        actor: &Actor,
        target: Target,
        changes: &[Change],
        precursors: &[Precursor],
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
        let knot = match changes.iter().any(|change| change.attribute.key == job::DEPEND) {
            true => Some(self.new_knot(actor, &altered[0], precursors)?),
            false => {
                changes.iter().any(|change| lifts_system_hold(change, actor, &jobs[0])).then(Knot::default)
            }
        };
        let told = changes.iter().map(|change| format!(" {change}")).collect::<String>();
        for (old, mut new) in jobs.iter().zip(altered) {
            new.add_to_story(self.now, &format!("Job Modified at request of {}:{told}", actor.name()));
            self.record(Record::note('a', &new, format!("requestor={}{told}", actor.name())), events);
            let new = self.put(new);
            if new.execution.is_some() && new.class.walltime != old.class.walltime {
                events.push(Event::Steered(new));
            }
        }
        knot.into_iter().for_each(|knot| self.tie(jobs[0].id, knot, events));
        Ok(())
    }

    fn new_knot(&self, actor: &Actor, job: &Job, precursors: &[Precursor]) -> Result<Knot, Refusal> {
        if job.id.index.is_some() || (job.array.is_some() && job.has_started()) {
            return Err(error::JOB_IS_RUNNING.naming(" depend", "its array has begun"));
        }
        let knot = self.knot(actor, job, precursors)?;
        match knot.broken {
            Some((id, fate)) => Err(error::BAD_DEPENDENCY
                .because(format!("it would wait for ever for {}", self.epitaph(id, fate)))),
            None => Ok(knot),
        }
    }

    fn altered(&self, actor: &Actor, old: &Job, changes: &[Change]) -> Result<Job, Refusal> {
        let privilege = actor.may_change(&old.class.user)?;
        let running = old.execution.is_some();
        let changes_any = |keys: &[Key]| changes.iter().any(|change| keys.contains(&change.attribute.key));
        let changes_request = changes_any(&[job::RESOURCES, job::NODE_EXCLUSIVE]);
        let mut attributes = old.attributes.clone();
        attributes.retain(|entry| entry.key != job::BOUNCES);
        if changes_request && !running {
            let set = || {
                changes.iter().filter(|change| change.operation == Operation::Set).map(Change::resource_name)
            };
            attributes = request::as_asked(&attributes);
            attributes.retain(|entry| {
                entry.key != job::RESOURCES
                    || !set().any(|new| shape::is_replaced_by(entry.resource, new, &self.catalogue))
            });
        }
        for change in changes {
            check_timing(change, running)?;
            set(change, actor.caller, privilege, &mut attributes)?;
        }
        if changes_any(&[job::QOS]) {
            self.check_qos(actor.caller, &attributes)?;
        }
        let is_array = old.array.is_some() || old.id.index.is_some();
        check_and_expand(&mut attributes, &old.class.user, old.id.sequence, is_array, self.name())?;

        let mut job = Job { modified: self.now, ..old.clone() };
        let (user, queue) = (old.class.user.clone(), old.class.queue.clone());
        if changes_request && !running {
            attributes = self.rules(&queue).complete(&attributes)?;
            old.attributes
                .get(job::OWNERS_GROUPS)
                .into_iter()
                .for_each(|groups| attributes.set(job::OWNERS_GROUPS, groups));
            job.class = self.class_of(user, queue, &attributes)?;
        } else if changes_request || changes_any(&[job::PRIORITY, job::PROJECT, job::ACCOUNT, job::QOS]) {
            if changes_request {
                self.rules(&queue).check_limits(&attributes)?;
                attributes = with_walltime_asked(&attributes);
            }
            let class = Class::of(user, queue, &attributes, self).ok_or(error::ILLEGAL_VALUE)?;
            if privilege < Privilege::Operator
                && class.walltime.unwrap_or(u64::MAX) > old.class.walltime.unwrap_or(u64::MAX)
            {
                return Err(
                    error::UNAUTHORIZED.because("only an operator may raise a running job's walltime")
                );
            }
            job.class = self.jobs.shared(class);
        }
        let seconds = |job: &Job| job.class.walltime.unwrap_or(u64::MAX);
        if !running
            && privilege < Privilege::Operator
            && (job.class.demand != old.class.demand || seconds(&job) > seconds(old))
        {
            job.forfeit_age(self.now, self.backfills);
        }
        if job.class != old.class {
            self.check_room(&job.class, old.waiting_count(), Some(old))?;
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
