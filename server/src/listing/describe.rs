//! A job's record as attributes. History stores the result, so a finished job reads the same for good.

use std::fmt::{self, Display};

use bstr::ByteSlice;
use bytes::Bytes;
use jiff::{Timestamp, tz::TimeZone};
use qorum_common::{
    attribute::{Attribute, Entry, Object, job},
    duration::Seconds,
    exit_status,
    job_id::JobId,
    limits, resource,
    size::Size,
};
use qorum_proto::{FinishedJob, Sample, Usage};
use qorum_state::{Array, BY_SERVER, Execution, Job, JobState, Name, Pace, State};

use super::row::{Row, joined};
use crate::orders::with_index;

pub const SUBSTATE_DELETED: i64 = 91;
pub const SUBSTATE_FINISHED: i64 = 92;

/// What is known of a job beside its record.
#[derive(Clone, Copy, Default)]
pub struct Live<'a> {
    pub sample: Option<&'a Sample>,
    /// For an array's subjobs, and for dependencies.
    pub state: Option<&'a State>,
    /// Why it waits.
    pub cause: Option<&'a str>,
}

impl Live<'_> {
    pub fn state(&self, job: &Job) -> JobState {
        match job.state() {
            JobState::Running if self.sample.is_some_and(|sample| sample.exit_status.is_some()) => {
                JobState::Exiting
            }
            state => state,
        }
    }
}

/// Everything but `job_state` and `Variable_List`.
pub fn describe(server: &str, job: &Job, live: Live, row: &mut Row) {
    let mut host: &[u8] = b"";
    let mut comment = None;
    let mut paths = [None, None];
    let mut queued = None;
    let ties = live
        .state
        .filter(|_| row.wants(job::DEPEND) && job.id.index.is_none())
        .and_then(|state| ties(state, job.id));
    let holds = job.blocked.then(|| {
        let stored = job.attributes.get(job::HOLDS).unwrap_or_default();
        stored.iter().filter(|hold| !b"ns".contains(hold)).chain(b"s").copied().collect::<Vec<u8>>()
    });
    let holds = holds.as_deref().map(|value| Entry { key: job::HOLDS, resource: "", value });
    let stored = job.attributes.iter().filter(|entry| {
        match entry.key {
            job::SUBMIT_HOST => host = entry.value,
            job::QTIME => return queued.replace(*entry).is_some(),
            job::HOLDS => return holds.is_none(),
            job::DEPEND => return ties.is_none() && job.id.index.is_none(),
            job::COMMENT => return comment.replace(entry.value).is_some(),
            job::INDICES | job::MAX_RUN_SUBJOBS | job::SUBMIT_ARGUMENTS => return job.id.index.is_none(),
            job::OUTPUT_PATH | job::ERROR_PATH if job.id.index.is_some() => {
                return paths[usize::from(entry.key == job::ERROR_PATH)].replace(*entry).is_some();
            }
            _ => {}
        }
        true
    });
    row.stored(stored.chain(holds));
    ties.into_iter().for_each(|ties| row.text(job::DEPEND, ties));
    if row.wants(job::OWNER) {
        row.text(job::OWNER, [job.class.user.as_bytes(), b"@", host].concat());
    }
    row.text(job::USER, &*job.class.user);
    row.text(job::QUEUE, &*job.class.queue);
    row.text(job::SERVER, server);
    row.integer(job::CTIME, job.submitted);
    match queued {
        Some(moved) => row.entry(moved),
        None => row.integer(job::QTIME, job.submitted),
    }
    row.integer(job::MTIME, job.modified);
    row.integer(job::ETIME, job.eligible);
    row.integer(job::RUN_COUNT, (job.run_count > 0).then_some(job.run_count.into()));
    row.integer(job::SUBSTATE, substate(job, live.state(job)));
    if let Some(index) = job.id.index {
        subjob_identity(server, job.id.sequence, index, paths.into_iter().flatten(), row);
    }
    if let Some(array) = &job.array {
        describe_array(job, array, live, row);
    }
    let ending = job.ending.as_deref();
    if let Some(execution) = &job.execution {
        let usage = ending
            .map_or(live.sample.and_then(|sample| sample.usage.as_ref()), |ending| ending.usage.as_ref());
        describe_run(job, execution, usage, row);
    }
    let exit_status =
        ending.map_or(live.sample.and_then(|sample| sample.exit_status), |ending| ending.exit_status);
    row.integer(job::EXIT_STATUS, exit_status.map(i64::from));
    row.integer(job::OBITTIME, ending.filter(|_| exit_status.is_some()).map(|ending| ending.at));
    row.integer(job::HISTORY_TIMESTAMP, ending.map(|ending| ending.at));
    match (comment, live.cause) {
        (None, Some(cause)) => row.text(job::COMMENT, cause),
        // Why it was queued again does not say why it waits now.
        (Some(_), Some(cause)) if job.has_started() && !job.held => {
            row.display(job::COMMENT, format_args!("{}; {cause}", story(job, comment)))
        }
        (None, None) if is_waiting(job) => {}
        _ => row.display(job::COMMENT, story(job, comment)),
    }
}

pub fn is_waiting(job: &Job) -> bool {
    matches!(job.state(), JobState::Queued | JobState::Held | JobState::Waiting)
}

/// What a live job still waits for, and what waits for it, as far as one `depend` could name.
fn ties(state: &State, id: JobId) -> Option<String> {
    let ties = &state.ties;
    let after = ties
        .awaited_by(id.sequence)
        .filter_map(|(condition, other)| Some((("after", condition.suffix()?), other)));
    let before = ties
        .waiting_for(id)
        .filter_map(|(condition, other)| Some((("before", condition.suffix()?), JobId::whole(other))));
    let rivals = ties.rivals(id.sequence).map(|other| (("runone", ""), JobId::whole(other)));
    let mut text = ties.expected(id.sequence).map(|count| format!("on:{count}")).unwrap_or_default();
    let mut last = None;
    for (word, other) in after.chain(rivals).chain(before).take(limits::DEPENDENCIES) {
        if last.replace(word) != Some(word) {
            text.extend([if text.is_empty() { "" } else { "," }, word.0, word.1]);
        }
        text.extend([":", &state.jobs.name_of(other, state.name()), "@", state.name()]);
    }
    (!text.is_empty()).then_some(text)
}

pub fn subjob_identity<'a>(
    server: &str,
    sequence: u64,
    index: u32,
    paths: impl Iterator<Item = Entry<'a>>,
    row: &mut Row,
) {
    for path in paths {
        if row.wants(path.key) {
            row.text(path.key, with_index(path.value, Some(index)));
        }
    }
    if row.wants(job::ARRAY_ID) {
        row.text(job::ARRAY_ID, JobId::whole(sequence).text(true, server));
    }
    row.integer(job::ARRAY_INDEX, i64::from(index));
}

fn substate(job: &Job, state: JobState) -> i64 {
    match state {
        JobState::Queued => 10,
        JobState::Held if job.blocked => 22,
        JobState::Held => 20,
        JobState::Waiting => 30,
        JobState::Running => 42,
        JobState::Suspended => 43,
        JobState::Exiting => 50,
        JobState::Begun => 70,
        JobState::Transit => 2,
        JobState::Finished if job.attributes.get(job::MOVED_TO).is_some() => 94,
        JobState::Finished if job.deleted_by.is_some() => SUBSTATE_DELETED,
        JobState::Finished if job.ending.as_ref().is_some_and(|ending| ending.exit_status == Some(0)) => {
            SUBSTATE_FINISHED
        }
        JobState::Finished => 93,
    }
}

fn describe_array(job: &Job, array: &Array, live: Live, row: &mut Row) {
    row.text(job::ARRAY, "True");
    row.integer(job::STIME, array.began);
    match array.waiting_count() {
        0 => row.text(job::INDICES_REMAINING, "-"),
        _ => row.display(job::INDICES_REMAINING, joined(",", || array.waiting_spans())),
    }
    if row.wants(job::ARRAY_STATE_COUNT) {
        let (mut queued, mut running, mut exiting) = (array.waiting_count(), 0, 0);
        for subjob in live.state.into_iter().flat_map(|state| state.jobs.live_subjobs(job.id.sequence)) {
            match subjob.state() {
                JobState::Running | JobState::Suspended => running += 1,
                JobState::Exiting => exiting += 1,
                _ => queued += 1,
            }
        }
        let expired = array.indices.count() - queued - running - exiting;
        let counts = format_args!("Queued:{queued} Running:{running} Exiting:{exiting} Expired:{expired}");
        row.display(job::ARRAY_STATE_COUNT, counts);
    }
}

fn describe_run(job: &Job, execution: &Execution, usage: Option<&Usage>, row: &mut Row) {
    row.integer(job::STIME, execution.started);
    let hosts = || {
        execution.seats.iter().zip(job.class.demand.each_chunk()).map(|(seat, chunk)| {
            fmt::from_fn(move |f| match chunk.amounts.ncpus() {
                1 => write!(f, "{}/{}", seat.node, seat.slot),
                ncpus => write!(f, "{}/{}*{ncpus}", seat.node, seat.slot),
            })
        })
    };
    row.display(job::EXEC_HOST, joined("+", hosts));
    row.display(job::EXEC_VNODE, exec_vnode(job, execution));
    let Some(usage) = usage else { return };
    row.resource(job::RESOURCES_USED, resource::CPUPERCENT, usage.cpu_percent());
    row.resource(job::RESOURCES_USED, resource::CPUT, Seconds(usage.cput_seconds()));
    row.resource(job::RESOURCES_USED, resource::MEM, Size::in_kb(usage.mem_bytes));
    row.resource(job::RESOURCES_USED, resource::NCPUS, job.class.demand.total.ncpus());
    row.resource(job::RESOURCES_USED, resource::VMEM, Size::in_kb(usage.vmem_bytes));
    row.resource(job::RESOURCES_USED, resource::WALLTIME, Seconds(usage.walltime_millis / 1000));
    if usage.session_id != 0 {
        row.integer(job::SESSION_ID, i64::from(usage.session_id));
        row.text(job::JOBDIR, &usage.jobdir);
    }
}

fn exec_vnode<'a>(job: &'a Job, execution: &'a Execution) -> impl Display {
    joined("+", || {
        execution.seats.iter().zip(job.class.demand.each_chunk()).map(|(seat, chunk)| chunk.on(&seat.node))
    })
}

/// The comment: where the job ran, or what someone wrote instead, and then how it ended.
fn story<'a>(job: &'a Job, written: Option<&'a [u8]>) -> impl Display {
    fmt::from_fn(move |f| {
        match (written, &job.execution, job.array.as_ref().and_then(|array| array.began)) {
            (Some(comment), ..) => write!(f, "{}", comment.as_bstr())?,
            _ if job.departure.is_some() => f.write_str("Job sent to a peer, which has not answered")?,
            (_, Some(run), _) => {
                write!(f, "Job run at {} on {}", short_time(run.started), exec_vnode(job, run))?
            }
            (_, _, Some(began)) => write!(f, "Job Array Began at {}", short_time(began))?,
            _ => f.write_str("Job never ran")?,
        }
        let Some(ending) = &job.ending else {
            let is_resuming = job.execution.as_ref().is_some_and(|run| run.pace == Pace::Resuming);
            return f.write_str(if is_resuming { "; suspended until its CPUs are free again" } else { "" });
        };
        match (&job.deleted_by, ending.exit_status) {
            (Some(user), _) if **user == *BY_SERVER => {}
            (Some(user), _) => write!(f, " and terminated by {user}")?,
            _ if job.attributes.get(job::MOVED_TO).is_some() => {}
            (_, Some(0)) => f.write_str(" and finished")?,
            (_, Some(exit_status::OVER_WALLTIME)) if job.has_default_walltime() => {
                f.write_str(" and exceeded resource walltime, which was the default: ask for more with -l walltime=HH:MM:SS")?;
            }
            (_, status) => match status.and_then(exit_status::exceeded) {
                Some(resource) => write!(f, " and exceeded resource {resource}")?,
                None => f.write_str(" and failed")?,
            },
        }
        if ending.note.is_empty() { Ok(()) } else { write!(f, "; {}", ending.note) }
    })
}

fn short_time(seconds: i64) -> impl Display {
    Timestamp::from_second(seconds)
        .unwrap_or_default()
        .to_zoned_datetime(TimeZone::system())
        .strftime("%a %b %d at %H:%M")
}

/// Turns finished jobs into what history keeps.
pub struct Archivist {
    server: Name,
    row: Row,
}

impl Archivist {
    pub fn new(server: &str) -> Self {
        Self::of_fields(server, |_| true)
    }

    pub fn of_fields(server: &str, wanted: impl Fn(&Attribute) -> bool) -> Self {
        Self { server: server.into(), row: Row::new(Object::Job, wanted) }
    }

    /// Packed.
    pub fn attributes(&mut self, job: &Job) -> &[u8] {
        self.live_attributes(job, Live::default())
    }

    pub fn live_attributes(&mut self, job: &Job, live: Live) -> &[u8] {
        self.row.clear();
        describe(&self.server, job, live, &mut self.row);
        self.row.packed()
    }

    pub fn record(&mut self, job: &Job) -> FinishedJob {
        FinishedJob {
            attributes: Bytes::copy_from_slice(self.attributes(job)),
            user: job.class.user.to_string(),
            queue: job.class.queue.to_string(),
            environment: job.environment.into(),
            is_array: job.array.is_some(),
            ended: job.ending.as_ref().map_or(0, |ending| ending.at),
            unasked: Some(job.unasked()),
        }
    }
}
