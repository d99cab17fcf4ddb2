//! Puts jobs into queues, and on through routing queues.

use std::{
    cmp::Reverse,
    collections::{BTreeSet, BinaryHeap},
    ops::Bound::{Excluded, Unbounded},
    sync::Arc,
};

use qorum_common::{
    attribute::{Attributes, Entry, job, queue, server},
    error,
    job_id::JobId,
    resource,
};
use qorum_proto::Refusal;

use crate::{Class, Event, Job, Name, Record, State, access, job::is_held, request};

/// Jobs that one command moves, and lines that the leader looks at in one go.
const ROUTED_AT_ONCE: usize = 512;
/// The one reason not to go to a peer that makes a job wait, where any other would end it.
const AWAITED: &str = "other jobs here depend on it";
const REASON_CHARACTERS: usize = 500;

/// Jobs in a routing queue that would go the same way, so that only the first need be tried.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Line {
    class: Arc<Class>,
    is_held: bool,
    is_early: bool,
    bounces: Option<Name>,
}

impl Line {
    pub(crate) fn of(job: &Job) -> Self {
        Self {
            class: Arc::clone(&job.class),
            is_held: job.held || job.blocked,
            is_early: job.early,
            bounces: job.attributes.text(job::BOUNCES).map(Name::from),
        }
    }
}

/// A job on its way into a queue.
pub(crate) struct Applicant<'a> {
    pub user: Name,
    pub groups: &'a str,
    /// For an array, its subjobs that wait.
    pub subjobs: Option<u32>,
    pub is_held: bool,
    pub is_early: bool,
    /// An operator's move passes access lists and `from_route_only`.
    pub is_escorted: bool,
    pub old: Option<&'a Job>,
}

pub(crate) struct Admitted {
    pub class: Arc<Class>,
    pub attributes: Attributes,
}

/// Where a job goes from a routing queue.
enum Stop {
    /// Nowhere, for now.
    Wait,
    In(Admitted),
    /// A peer's queue.
    Away(String),
}

struct Denial {
    refusal: Refusal,
    /// The queue is only full or closed.
    may_pass: bool,
}

impl From<Refusal> for Denial {
    fn from(refusal: Refusal) -> Self {
        Self { refusal, may_pass: false }
    }
}

impl<'a> Applicant<'a> {
    pub fn new(user: Name, groups: &'a str, asked: &Attributes, subjobs: Option<u32>, now: i64) -> Self {
        Self {
            user,
            groups,
            subjobs,
            is_held: is_held(asked) || asked.get(job::DEPEND).is_some(),
            is_early: asked.integer(job::EXECUTION_TIME).is_some_and(|time| time > now),
            is_escorted: false,
            old: None,
        }
    }

    pub fn from(job: &'a Job, groups: &'a str) -> Self {
        Self {
            user: job.class.user.clone(),
            groups,
            subjobs: job.array.as_ref().map(|array| array.waiting_count()),
            is_held: job.held || job.blocked,
            is_early: job.early,
            is_escorted: false,
            old: Some(job),
        }
    }
}

pub(crate) fn is_routing(queue: &Attributes) -> bool {
    queue.get(queue::TYPE) == Some(b"Route")
}

impl State {
    /// Takes a job as far as it can go now.
    pub(crate) fn admit(
        &self,
        who: &Applicant,
        asked: &Attributes,
        destination: &str,
    ) -> Result<Admitted, Refusal> {
        let name = match self.queue_in(destination)? {
            "" => self.attributes.text(server::DEFAULT_QUEUE).ok_or_else(|| {
                error::NO_DEFAULT_QUEUE
                    .because("name a queue with -q, or have the server's default_queue set")
            })?,
            name => name,
        };
        let mut admitted =
            self.enter(who, asked, name, &mut BTreeSet::new()).map_err(|denial| denial.refusal)?;
        if who.old.is_none() && *admitted.class.queue != *name {
            admitted.attributes.set(job::FIRST_QUEUE, name);
        }
        Ok(admitted)
    }

    /// `tried` has the routing queues on its way so far, and those that led nowhere.
    fn enter(
        &self,
        who: &Applicant,
        asked: &Attributes,
        name: &str,
        tried: &mut BTreeSet<Name>,
    ) -> Result<Admitted, Denial> {
        let (name, queue) = self.queues.get_key_value(name).ok_or_else(|| self.unknown_queue(name))?;
        let is_routed = !tried.is_empty();
        if tried.contains(name) {
            return Err(error::UNROUTABLE.because("the route comes here twice").into());
        }
        if queue.is_true(queue::FROM_ROUTE_ONLY) && !is_routed && !who.is_escorted {
            return Err(error::QUEUE_DENIED
                .because(format!("queue {name} takes jobs only from a routing queue"))
                .into());
        }
        if is_routed || !who.is_escorted {
            access::check_queue(
                name,
                queue,
                &who.user,
                asked.text(job::SUBMIT_HOST).unwrap_or_default(),
                who.groups,
            )?;
        }
        if let Some((count, most)) = who
            .subjobs
            .zip(queue.integer(queue::MAX_ARRAY_SIZE))
            .filter(|(count, most)| i64::from(*count) > *most)
        {
            let advice = format!("it has {count} subjobs, and max_array_size of queue {name} is {most}");
            return Err(error::ARRAY_TOO_LARGE.because(advice).into());
        }
        let mut attributes = self.rules(name).complete(asked)?;
        let class = self.class_of(who.user.clone(), name.clone(), &attributes)?;
        let for_now = |refusal| Denial { refusal, may_pass: true };
        if !queue.is_true(queue::ENABLED) {
            return Err(for_now(
                error::QUEUE_DISABLED
                    .because(format!("queue {name} takes no new jobs: name another with -q")),
            ));
        }
        self.check_room(&class, who.subjobs.unwrap_or(1).into(), who.old).map_err(for_now)?;
        if !class.is_routing {
            return Ok(Admitted { class, attributes });
        }
        attributes.set(job::OWNERS_GROUPS, who.groups);
        match self.onward(who, asked, name, tried)? {
            Stop::In(further) => Ok(further),
            Stop::Wait | Stop::Away(_) => Ok(Admitted { class, attributes }),
        }
    }

    fn onward(
        &self,
        who: &Applicant,
        asked: &Attributes,
        name: &Name,
        tried: &mut BTreeSet<Name>,
    ) -> Result<Stop, Refusal> {
        let queue = &self.queues[name];
        if !queue.is_true(queue::STARTED)
            || (who.is_held && !queue.is_true(queue::ROUTE_HELD_JOBS))
            || (who.is_early && !queue.is_true(queue::ROUTE_WAITING_JOBS))
        {
            return Ok(Stop::Wait);
        }
        tried.insert(name.clone());
        let asked = self.with_defaults_of(queue, asked);
        let (mut reasons, mut may_pass) = (Vec::new(), false);
        for destination in queue.text(queue::ROUTE_DESTINATIONS).unwrap_or_default().split(',') {
            if let Some(peer) = self.peers.of(destination) {
                let mut bounces = asked.text(job::BOUNCES).unwrap_or_default().lines();
                match bounces.find_map(|line| line.strip_prefix(destination)?.strip_prefix(": ")) {
                    Some(AWAITED) => may_pass = true,
                    Some(reason) => reasons.push(format!("{destination}: {reason}")),
                    // Some holds mean something only here.
                    None if who.is_held => may_pass = true,
                    None if self.peers.pauses.contains_key(&(destination.into(), who.user.clone())) => {
                        may_pass = true
                    }
                    None if self.peers.is_congested(&peer.name) => return Ok(Stop::Wait),
                    None => return Ok(Stop::Away(destination.into())),
                }
                continue;
            }
            match self
                .queue_in(destination)
                .map_err(Denial::from)
                .and_then(|next| self.enter(who, &asked, next, tried))
            {
                Ok(admitted) => return Ok(Stop::In(admitted)),
                Err(denial) if denial.may_pass => may_pass = true,
                Err(denial) => reasons.push(format!("{destination}: {}", denial.refusal.advice)),
            }
        }
        if may_pass { Ok(Stop::Wait) } else { Err(error::UNROUTABLE.because(reasons.join("\n"))) }
    }

    /// A routing queue's defaults stay with a job as if it had asked for them.
    fn with_defaults_of(&self, queue: &Attributes, asked: &Attributes) -> Attributes {
        let has = |name| asked.resource(job::RESOURCES, name).is_some();
        let has_chunks = [resource::SELECT, resource::NODES, resource::PROCS].into_iter().any(has);
        let applies = |entry: &Entry| match self.catalogue.find(entry.resource) {
            Some(resource) if resource.is_in_chunks() => !has_chunks,
            _ => entry.resource != resource::WALLTIME || !has(resource::MIN_WALLTIME),
        };
        let defaults = queue.iter().filter(|entry| entry.key == queue::RESOURCES_DEFAULT && applies(entry));
        defaults.map(|entry| Entry { key: job::RESOURCES, ..entry }).chain(asked.iter()).collect()
    }

    /// Where a job in a routing queue would go now.
    fn next_stop(&self, job: &Job) -> Result<Stop, Refusal> {
        let who = Applicant::from(job, job.attributes.text(job::OWNERS_GROUPS).unwrap_or_default());
        self.onward(&who, &request::as_asked(&job.attributes), &job.class.queue, &mut BTreeSet::new())
    }

    /// Looks at some of the lines after this one, and gives the first jobs of those that can move. It leaves
    /// None after the last.
    pub fn routable(&self, after: &mut Option<Line>) -> Vec<u64> {
        let start = after.take().map_or(Unbounded, Excluded);
        let lines: Vec<_> = self.jobs.lines().range((start, Unbounded)).take(ROUTED_AT_ONCE).collect();
        *after = lines.get(ROUTED_AT_ONCE - 1).map(|(line, _)| Line::clone(line));
        let firsts = lines.into_iter().filter_map(|(_, jobs)| self.jobs.get(jobs.get_min()?.1));
        firsts
            .filter(|job| !matches!(self.next_stop(job), Ok(Stop::Wait)))
            .map(|job| job.id.sequence)
            .collect()
    }

    pub(crate) fn route(&mut self, sequences: &[u64], events: &mut Vec<Event>) {
        let named = sequences.iter().filter_map(|sequence| self.jobs.get(JobId::whole(*sequence)));
        let mut next: BinaryHeap<_> = named
            .filter(|job| job.class.is_routing && job.departure.is_none())
            .map(|job| Reverse((job.rank, job.id)))
            .collect();
        for _ in 0..2 * ROUTED_AT_ONCE {
            let Some(job) = next.pop().and_then(|Reverse((_, id))| self.jobs.get(id)).cloned() else {
                return;
            };
            match self.next_stop(&job) {
                Ok(Stop::Wait) => continue,
                Ok(Stop::In(admitted)) => self.settle_in(&job, admitted, "routed", events),
                Ok(Stop::Away(destination)) => {
                    let groups = job.attributes.text(job::OWNERS_GROUPS).unwrap_or_default();
                    if self.is_tied(&job) {
                        let (now, story) = (self.now, format!("Job kept from {destination}: {AWAITED}"));
                        let job = self.change(&job, |job| job.add_to_story(now, &story));
                        self.bounce(&job, &destination, &error::BAD_STATE.because(AWAITED));
                    } else if let Err(refusal) = self.depart(&job, &destination, groups, true) {
                        self.bounce(&job, &destination, &refusal);
                    }
                }
                Err(refusal) => {
                    let comment = format!("{}: {}", refusal.message, refusal.advice.replace('\n', "; "));
                    self.discard(&job, comment, events);
                }
            }
            next.extend(
                self.jobs.lines().get(&Line::of(&job)).and_then(|jobs| jobs.get_min()).copied().map(Reverse),
            );
        }
    }

    /// Routing is not to try this destination again, until the job is altered or moved.
    pub(crate) fn bounce(&mut self, job: &Job, destination: &str, refusal: &Refusal) {
        let reason = if refusal.advice.is_empty() { &refusal.message } else { &refusal.advice };
        let earlier = job.attributes.text(job::BOUNCES).unwrap_or_default();
        let bounces = format!(
            "{earlier}{destination}: {:.REASON_CHARACTERS$}\n",
            reason.replace(char::is_control, " ")
        );
        self.change(job, |job| job.attributes.set(job::BOUNCES, bounces));
    }

    pub(crate) fn settle_in(
        &mut self,
        old: &Job,
        Admitted { class, mut attributes }: Admitted,
        how: &str,
        events: &mut Vec<Event>,
    ) {
        attributes.set(job::QTIME, self.now.to_string());
        attributes.set(job::FIRST_QUEUE, old.attributes.text(job::FIRST_QUEUE).unwrap_or(&old.class.queue));
        let (now, story) = (self.now, format!("Job {how} from queue {} to {}", old.class.queue, class.queue));
        let backfills = self.backfills;
        let job = self.change(old, |job| {
            job.forfeit_age(now, backfills);
            (job.class, job.attributes) = (class, attributes);
            job.add_to_story(now, &story);
        });
        self.record(Record::Queued(job), events);
    }
}
