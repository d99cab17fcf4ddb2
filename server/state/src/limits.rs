//! `max_queued`, `max_run` and their kin, on the server and on queues.

use std::fmt;

use bstr::ByteSlice;
use qorum_common::{
    attribute::{self, Key, Kind, Object, policy::*, server},
    entity_limits, error,
    preemption::{OVER_QUEUE_LIMIT, OVER_SERVER_LIMIT},
    size::Size,
};
use qorum_proto::Refusal;

use crate::{Class, Entity, Holding, Job, Name, Running, State};

/// The jobs that a limit is on.
#[derive(Clone, Copy, PartialEq)]
enum Counted {
    All,
    Waiting,
    Running,
    RunningSoftly,
}

/// With the letter of whom it is for, if it is a plain number.
fn meaning(key: Key) -> Option<(Counted, Option<char>)> {
    Some(match key {
        MAX_QUEUED | MAX_QUEUED_RES => (Counted::All, None),
        MAX_QUEUABLE => (Counted::All, Some('o')),
        THRESHOLD | THRESHOLD_RES => (Counted::Waiting, None),
        MAX_RUN | MAX_RUN_RES => (Counted::Running, None),
        MAX_RUNNING => (Counted::Running, Some('o')),
        MAX_USER_RUN | MAX_USER_RES => (Counted::Running, Some('u')),
        MAX_GROUP_RUN | MAX_GROUP_RES => (Counted::Running, Some('g')),
        MAX_RUN_SOFT | MAX_RUN_RES_SOFT => (Counted::RunningSoftly, None),
        MAX_USER_RUN_SOFT | MAX_USER_RES_SOFT => (Counted::RunningSoftly, Some('u')),
        MAX_GROUP_RUN_SOFT | MAX_GROUP_RES_SOFT => (Counted::RunningSoftly, Some('g')),
        _ => return None,
    })
}

pub(crate) fn is_limit(key: Key) -> bool {
    meaning(key).is_some()
}

/// One limit, as it applies to one job.
struct Limit<'a> {
    key: Key,
    counted: Counted,
    queue: Option<&'a Name>,
    entity: Entity,
    is_own: bool,
    /// Empty for a limit on jobs.
    resource: &'a str,
    kind: Kind,
    most: u64,
}

pub struct Breach<'a> {
    limit: Limit<'a>,
    present: u64,
    wanted: u64,
}

impl State {
    fn limits<'a>(&'a self, class: &'a Class, counted: &'a [Counted]) -> impl Iterator<Item = Limit<'a>> {
        let of_queue = self.queues.get(&class.queue).into_iter().flat_map(|queue| queue.iter());
        let entries = of_queue
            .map(|entry| (Some(&class.queue), entry))
            .chain(self.attributes.iter().map(|entry| (None, entry)));
        let rules = entries.filter_map(|(queue, entry)| {
            Some((queue, entry, meaning(entry.key).filter(|it| counted.contains(&it.0))?))
        });
        rules.flat_map(move |(queue, entry, (counted, plain))| {
            Entity::all_of(class).into_iter().filter_map(move |entity| {
                let ((letter, name), text) = (entity.spelling(), entry.value.to_str().ok()?);
                let (value, is_own) = match plain {
                    Some(whom) => (whom == letter).then_some((text, letter == 'o'))?,
                    None => entity_limits::find(text, letter, name)?,
                };
                let kind = self.catalogue.find(entry.resource).map_or(Kind::Count, |resource| resource.kind);
                let most = kind.number(value.as_bytes())?.unsigned_abs();
                Some(Limit {
                    key: entry.key,
                    counted,
                    queue,
                    entity,
                    is_own,
                    resource: entry.resource,
                    kind,
                    most,
                })
            })
        })
    }

    /// The limit that one more running job of this class would pass.
    pub fn run_limit<'a>(&'a self, running: &Running, class: &'a Class) -> Option<Breach<'a>> {
        self.limits(class, &[Counted::Running]).find_map(|limit| {
            let present = running.of(&limit.entity, limit.queue).measure(limit.resource);
            let wanted = Holding::of(class, 1).measure(limit.resource);
            limit.breach(present, wanted)
        })
    }

    /// Whether the server or a queue has any at all.
    pub fn has_limits(&self, queue: &str) -> bool {
        self.queues
            .get(queue)
            .into_iter()
            .chain([&self.attributes])
            .flat_map(|it| it.iter())
            .any(|it| is_limit(it.key))
    }

    pub(crate) fn has_run_limits(&self, class: &Class) -> bool {
        self.limits(class, &[Counted::Running]).next().is_some()
    }

    /// As [`qorum_common::preemption`] has them. A job that is running is counted already.
    pub fn soft_limits_passed(&self, running: &Running, class: &Class, is_running: bool) -> u8 {
        let passed = self.limits(class, &[Counted::RunningSoftly]).filter(|limit| {
            let present = running.of(&limit.entity, limit.queue).measure(limit.resource);
            let own = Holding::of(class, 1).measure(limit.resource);
            own > 0 && present.saturating_add(if is_running { 0 } else { own }) > limit.most
        });
        passed.fold(0, |bits, limit| bits | limit.queue.map_or(OVER_SERVER_LIMIT, |_| OVER_QUEUE_LIMIT))
    }

    /// For so many waiting jobs of a class, in place of `old`. A change that adds nothing passes.
    pub(crate) fn check_room(&self, class: &Class, jobs: u64, old: Option<&Job>) -> Result<(), Refusal> {
        let breach = self.limits(class, &[Counted::All, Counted::Waiting]).find_map(|limit| {
            let is_counted = |old: &&Job| {
                limit.queue.is_none_or(|queue| *queue == old.class.queue)
                    && Entity::all_of(&old.class).contains(&limit.entity)
            };
            let former = old
                .filter(is_counted)
                .map_or(0, |old| Holding::of(&old.class, old.waiting_count()).measure(limit.resource));
            let wanted = Holding::of(class, jobs)
                .measure(limit.resource)
                .checked_sub(former)
                .filter(|more| *more > 0)?;
            let mut present = self.jobs.waiting().of(&limit.entity, limit.queue).0;
            if limit.counted == Counted::All {
                present.combine(&self.running.of(&limit.entity, limit.queue), u64::saturating_add);
            }
            let present = present.measure(limit.resource);
            limit.breach(present, wanted)
        });
        breach.map_or(Ok(()), |breach| Err(breach.refusal()))
    }

    /// Keeps one user's runaway script from exhausting the server.
    pub(crate) fn check_share(&self, job: &Job) -> Result<(), Refusal> {
        let user = Entity::User(job.class.user.clone());
        let (waiting, bytes) = self.jobs.waiting().of(&user, None);
        let jobs = waiting.jobs + self.running.of(&user, None).jobs;
        let most = |key, kind: Kind| {
            self.setting(key).and_then(|value| kind.number(value)).unwrap_or(0).unsigned_abs()
        };
        let (most_jobs, most_bytes) =
            (most(server::MAX_USER_JOBS, Kind::Count), most(server::MAX_USER_BYTES, Kind::Size));
        let advice = if jobs + job.waiting_count() > most_jobs {
            format!("the server's max_user_jobs is {most_jobs}, and {user} has {jobs} unfinished jobs")
        } else if bytes + u64::from(job.charged_bytes) > most_bytes {
            let (most, taken) = (Size::from_bytes(most_bytes), Size::in_kb(bytes));
            format!(
                "the server's max_user_bytes is {most}, and the scripts and environments of {user} take {taken}"
            )
        } else {
            return Ok(());
        };
        Err(error::TOO_MANY_JOBS.naming("would exceed complex's per-user limit", advice))
    }
}

impl<'a> Limit<'a> {
    fn breach(self, present: u64, wanted: u64) -> Option<Breach<'a>> {
        (wanted > 0 && present.saturating_add(wanted) > self.most).then_some(Breach {
            limit: self,
            present,
            wanted,
        })
    }
}

impl Breach<'_> {
    /// In PBS's words, which tools look for.
    fn refusal(&self) -> Refusal {
        let Limit { queue, entity, is_own, resource, counted, .. } = &self.limit;
        let place = queue.map_or("complex".into(), |queue| format!("queue {queue}"));
        let state = if *counted == Counted::Waiting { " in 'Q' state" } else { "" };
        let (kind, of_jobs) = (entity.kind(), if state.is_empty() { "" } else { " of jobs" });
        let message = match (entity, is_own, *resource) {
            (Entity::Everyone, _, "") => format!("Maximum number of jobs{state} already in {place}"),
            (_, true, "") => format!("Maximum number of jobs{state} for {entity} already in {place}"),
            (_, false, "") if queue.is_some() && !state.is_empty() => {
                format!("would exceed queue generic's per-{kind} limit{of_jobs}{state}")
            }
            (_, false, "") => format!("would exceed {place}'s per-{kind} limit{of_jobs}{state}"),
            (Entity::Everyone, ..) => format!("would exceed limit on resource {resource} in {place}"),
            (_, true, _) => format!("would exceed {entity}'s limit on resource {resource} in {place}"),
            (_, false, _) => format!("would exceed per-{kind} limit on resource {resource} in {place}"),
        };
        if resource.is_empty() { error::TOO_MANY_JOBS } else { error::TOO_MUCH_ASKED }.naming(message, self)
    }
}

impl fmt::Display for Breach<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Limit { key, queue, entity, resource, kind, most, .. } = &self.limit;
        let name = attribute::by_key(Object::Server, *key).map_or("", |attribute| attribute.name);
        let place = queue.map_or("the server".into(), |queue| format!("queue {queue}"));
        let dot = if resource.is_empty() { "" } else { "." };
        let [most, present, wanted] =
            [*most, self.present, self.wanted].map(|it| kind.show_number(it.try_into().unwrap_or(i64::MAX)));
        write!(
            f,
            "{name}{dot}{resource} of {place} is {most} for {entity}, who has {present} and asks for {wanted} more"
        )
    }
}
