//! Filters and sorts the jobs of the ledger.

use std::sync::Arc;

use qorum_common::{job_id::JobId, quoted};
use serde::{Deserialize, de::value::StrDeserializer};

use crate::{
    Trouble, Visitor,
    ledger::Ledger,
    model::{Job, JobKey, JobQuery, JobState, Mark, Resources},
    paging::{Page, Words, names},
};

impl Resources {
    pub fn is_any(self) -> bool {
        self.cpu || self.mem || self.time
    }
}

impl Job {
    pub(crate) fn searched_texts(&self) -> [&str; 5] {
        [&self.id, &self.name, &self.user, &self.queue, &self.account]
    }
}

fn state_named(name: &str) -> Result<JobState, Trouble> {
    JobState::deserialize(StrDeserializer::<serde::de::value::Error>::new(&name.to_lowercase())).map_err(
        |error| {
            Trouble::BadRequest(format!(
                "state {}: give {}",
                quoted(name),
                error.to_string().split(", expected ").last().unwrap_or_default()
            ))
        },
    )
}

/// A folded array stands for its subjobs.
fn is_in(job: &Job, state: JobState) -> bool {
    let subjobs = job.subjobs.filter(|_| job.state == JobState::Begun).unwrap_or_default();
    job.state == state
        || (state == JobState::Running && subjobs.running > 0)
        || (state == JobState::Queued && subjobs.queued > 0)
}

/// It is kept beside each match, so that sorting reads no job again. What is unknown is least.
fn key(job: &Job, key: JobKey) -> (Option<i64>, &str) {
    let number = match key {
        JobKey::Name => return (None, &job.name),
        JobKey::User => return (None, &job.user),
        JobKey::Queue => return (None, &job.queue),
        JobKey::Id => None,
        JobKey::State => Some(job.state as i64),
        JobKey::Submitted => Some(job.submitted),
        JobKey::Started => job.started,
        JobKey::Ended => job.ended,
        JobKey::Cpus => Some(job.cpus.into()),
        JobKey::CpusUsed => job.cpus_used.map(|cpus| (cpus * 100.0 + 0.5) as i64),
        JobKey::Gpus => Some(job.gpus.into()),
        JobKey::Mem => job.mem.map(u64::cast_signed),
        JobKey::MemUsed => job.mem_used.map(u64::cast_signed),
        JobKey::Walltime => job.walltime.map(i64::from),
        JobKey::WalltimeUsed => job.walltime_used.map(i64::from),
    };
    (number, "")
}

/// How many match, and a page of them.
pub fn search(
    ledger: &Ledger,
    visitor: &Visitor,
    query: &JobQuery,
) -> Result<(usize, Vec<Arc<Job>>), Trouble> {
    let page = Page::new(query.offset, query.limit, query.format, [100, 10_000])?;
    let words = Words::new(query.q.as_deref())?;
    let states = names("state", &query.state)?.into_iter().map(state_named).collect::<Result<Vec<_>, _>>()?;
    let (users, queues) = (names("user", &query.user)?, names("queue", &query.queue)?);
    let nodes = names("node", &query.node)?;
    let lists = |names: &[&str], name: &str| names.binary_search(&name).is_ok();
    // A test that is not asked for must not touch the job, since fetching it is most of the cost.
    let is_wanted = |id: JobId, job: &Job| {
        query.array.is_none_or(|array| id.sequence == array && id.index.is_some())
            && (visitor.sees_all || visitor.sees(&job.user))
            && (users.is_empty() || lists(&users, &job.user))
            && (queues.is_empty() || lists(&queues, &job.queue))
            && (states.is_empty() || states.iter().any(|state| is_in(job, *state)))
            && (nodes.is_empty() || job.nodes.iter().any(|node| lists(&nodes, node)))
            && query
                .mark
                .is_none_or(|mark| if mark == Mark::Wasteful { job.wastes } else { job.presses }.is_any())
            && (query.q.is_none() || words.are_in(&job.searched_texts()))
    };
    let unfolds = !nodes.is_empty() || query.mark.is_some() || query.array.is_some();
    let (rows, sketch) = (ledger.rows(query.scope.unwrap_or_default(), unfolds), words.sketch());
    let rows = rows.filter(|(id, row)| row.sketch.may_hold(&sketch) && is_wanted(*id, &row.job));
    let (sort, order) = (query.sort.unwrap_or_default(), query.order.unwrap_or_default());
    let matches = rows.map(|(id, row)| (key(&row.job, sort), id, &row.job));
    let (total, found) = page.of_sorted(matches, order, |a, b| (a.0, a.1).cmp(&(b.0, b.1)));
    Ok((total, found.into_iter().map(|(.., job)| Arc::clone(job)).collect()))
}
