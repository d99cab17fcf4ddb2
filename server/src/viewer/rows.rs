//! A job's row in the viewer, from the same attributes that `qstat` shows.

use qorum_common::{
    attribute::{Entry, Key, entries, job},
    job_id::JobId,
    resource::{self, CPUPERCENT, MEM, NCPUS, NGPUS, WALLTIME},
    waste::{Amount, Waste},
};
use qorum_proto::Unasked;
use qorum_viewer::model::{Job, JobState, Resources, Subjobs};
use smol_str::SmolStr;

use super::sight::Moment;
use crate::{
    disk::Found,
    listing::{Archivist, Live},
};

const FIELDS: [Key; 13] = [
    job::NAME,
    job::USER,
    job::QUEUE,
    job::ACCOUNT,
    job::SUBSTATE,
    job::CTIME,
    job::STIME,
    job::HISTORY_TIMESTAMP,
    job::EXIT_STATUS,
    job::RESOURCES,
    job::RESOURCES_USED,
    job::EXEC_HOST,
    job::ARRAY_STATE_COUNT,
];
/// The rest is among the job's attributes.
const ACCOUNT_LETTERS: usize = 128;
/// A job that uses this much of a limit presses against it.
const PRESSING_PERCENT: f64 = 90.0;

pub struct Rows<'a> {
    moment: &'a Moment,
    describer: Archivist,
}

impl<'a> Rows<'a> {
    pub fn new(moment: &'a Moment) -> Self {
        Self {
            moment,
            describer: Archivist::of_fields(moment.view.state.name(), |it| FIELDS.contains(&it.key)),
        }
    }

    pub fn of(&mut self, found: &Found) -> Job {
        let view = &self.moment.view;
        let attributes = match found {
            Found::Record(job) if job.ending.is_none() => {
                let sample = view.samples.of(job);
                self.describer.live_attributes(
                    job,
                    Live { sample: sample.as_ref(), state: Some(&view.state), cause: None },
                )
            }
            Found::Record(job) => self.describer.attributes(job),
            Found::Archived(_, job) => &job.attributes,
        };
        self.moment.row(found.id(), attributes, found.unasked())
    }
}

impl Moment {
    pub(super) fn row(&self, id: JobId, attributes: &[u8], unasked: Unasked) -> Job {
        let mut row = Job::default();
        let [mut cpu, mut mem, mut walltime] = [Amount::default(); 3];
        for Entry { key, resource, value } in entries(attributes) {
            let text = || String::from_utf8_lossy(value);
            let amount = || resource::find(resource)?.amount(value);
            match (key, resource) {
                (job::NAME, _) => row.name = text().into(),
                (job::USER, _) => row.user = text().into(),
                (job::QUEUE, _) => row.queue = text().into(),
                (job::ACCOUNT, _) => row.account = text().chars().take(ACCOUNT_LETTERS).collect(),
                (job::SUBSTATE, _) => row.state = state_of(value),
                (job::CTIME, _) => row.submitted = text().parse().unwrap_or_default(),
                (job::STIME, _) => row.started = text().parse().ok(),
                (job::HISTORY_TIMESTAMP, _) => row.ended = text().parse().ok(),
                (job::EXIT_STATUS, _) => row.exit_status = text().parse().ok(),
                (job::EXEC_HOST, _) => row.nodes = nodes_in(&text()),
                (job::ARRAY_STATE_COUNT, _) => row.subjobs = Some(subjobs_in(&text())),
                (job::RESOURCES, NCPUS) => cpu.asked = amount().map(|cpus| cpus.saturating_mul(100)),
                (job::RESOURCES, NGPUS) => row.gpus = amount().map_or(0, narrowed),
                (job::RESOURCES, MEM) => mem.asked = amount(),
                (job::RESOURCES, WALLTIME) => walltime.asked = amount(),
                (job::RESOURCES_USED, CPUPERCENT) => cpu.used = amount(),
                (job::RESOURCES_USED, MEM) => mem.used = amount(),
                (job::RESOURCES_USED, WALLTIME) => walltime.used = amount(),
                _ => {}
            }
        }
        if walltime.used.is_some_and(|seconds| seconds >= self.sources.config.viewer.judge_after.as_secs()) {
            let waste = Waste::of(cpu, mem, walltime, row.exit_status.map(i64::from));
            let is_near = |amount: Amount| amount.percent().is_some_and(|used| used >= PRESSING_PERCENT);
            row.wastes = Resources {
                cpu: waste.ncpus.is_some(),
                mem: waste.mem_bytes.is_some(),
                time: waste.walltime_seconds.is_some(),
            };
            row.presses = Resources {
                // One busy CPU is right for most jobs whose owners thought about their request.
                cpu: unasked.cpus && unasked.mem && is_near(cpu),
                mem: unasked.mem && is_near(mem),
                time: unasked.walltime && is_near(walltime),
            };
        }
        Job {
            id: id.text(row.subjobs.is_some(), "").trim_end_matches('.').into(),
            cpus: narrowed(cpu.asked.unwrap_or(0) / 100),
            cpus_used: cpu.used.map(|hundredths| hundredths as f32 / 100.0),
            mem: mem.asked,
            mem_used: mem.used,
            walltime: walltime.asked.map(narrowed),
            walltime_used: walltime.used.map(narrowed),
            ..row
        }
    }
}

fn narrowed(number: u64) -> u32 {
    number.try_into().unwrap_or(u32::MAX)
}

fn state_of(substate: &[u8]) -> JobState {
    match substate {
        b"2" => JobState::Transit,
        b"20" | b"22" => JobState::Held,
        b"30" => JobState::Waiting,
        b"42" => JobState::Running,
        b"43" => JobState::Suspended,
        b"50" => JobState::Exiting,
        b"70" => JobState::Begun,
        b"91" => JobState::Deleted,
        b"92" => JobState::Succeeded,
        b"93" => JobState::Failed,
        b"94" => JobState::Moved,
        _ => JobState::Queued,
    }
}

fn nodes_in(exec_host: &str) -> Box<[SmolStr]> {
    let mut nodes: Vec<_> = exec_host.split('+').filter_map(|seat| seat.split('/').next()).collect();
    nodes.sort_unstable();
    nodes.dedup();
    nodes.into_iter().map(SmolStr::from).collect()
}

/// From `Queued:1 Running:2 Exiting:3 Expired:4`.
fn subjobs_in(counts: &str) -> Subjobs {
    let mut counts = counts.split([' ', ':']).flat_map(str::parse::<u32>);
    let [queued, running, exiting, finished] = std::array::from_fn(|_| counts.next().unwrap_or(0));
    Subjobs { queued, running: running + exiting, finished }
}
