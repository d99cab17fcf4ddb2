//! What running and waiting jobs add up to, for each user, group, project and queue.
//!
//! Sums wrap, so taking a job out undoes putting it in, however much it asked for.

use std::fmt;

use imbl::OrdMap;
use qorum_common::{entity_limits, resource};

use crate::{Amounts, Class, Job, Name};

pub(crate) type Operation = fn(u64, u64) -> u64;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Entity {
    User(Name),
    Group(Name),
    Project(Name),
    Everyone,
}

impl Entity {
    pub fn all_of(class: &Class) -> [Self; 4] {
        [
            Self::User(class.user.clone()),
            Self::Group(class.group.clone()),
            Self::Project(class.project.clone()),
            Self::Everyone,
        ]
    }

    /// As in a list of limits.
    pub fn spelling(&self) -> (char, &str) {
        match self {
            Self::User(name) => ('u', name),
            Self::Group(name) => ('g', name),
            Self::Project(name) => ('p', name),
            Self::Everyone => ('o', entity_limits::EVERYONE),
        }
    }

    pub(crate) fn spelled(letter: &str, name: &str) -> Option<Self> {
        let all =
            [Self::User(name.into()), Self::Group(name.into()), Self::Project(name.into()), Self::Everyone];
        all.into_iter().find(|entity| letter.starts_with(entity.spelling().0))
    }

    pub fn kind(&self) -> &'static str {
        match self {
            Self::User(_) => "user",
            Self::Group(_) => "group",
            Self::Project(_) => "project",
            Self::Everyone => "",
        }
    }
}

impl fmt::Display for Entity {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Everyone => f.write_str("everyone"),
            _ => write!(f, "{} {}", self.kind(), self.spelling().1),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Holding {
    pub jobs: u64,
    pub chunks: u64,
    pub amounts: Amounts,
}

impl Holding {
    /// Of so many jobs of a class.
    pub(crate) fn of(class: &Class, jobs: u64) -> Self {
        let demand = &class.demand;
        Self {
            jobs,
            chunks: demand.chunk_count() * jobs,
            amounts: (demand.total.clone() + &demand.pooled).times(jobs),
        }
    }

    /// With no resource, its jobs.
    pub(crate) fn measure(&self, resource: &str) -> u64 {
        match resource {
            "" => self.jobs,
            resource::NODECT => self.chunks,
            _ => self.amounts.get(resource),
        }
    }

    pub(crate) fn combine(&mut self, other: &Self, operation: Operation) {
        (self.jobs, self.chunks) = (operation(self.jobs, other.jobs), operation(self.chunks, other.chunks));
        self.amounts.combine(&other.amounts, operation);
    }
}

/// What running jobs hold, in each queue and with none in all.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Running(OrdMap<(Entity, Option<Name>), Holding>);

impl Running {
    pub fn of(&self, entity: &Entity, queue: Option<&Name>) -> Holding {
        self.0.get(&(entity.clone(), queue.cloned())).cloned().unwrap_or_default()
    }

    /// Counts a job that is about to start.
    pub fn take(&mut self, class: &Class) {
        self.count(class, &Holding::of(class, 1), u64::wrapping_add);
    }

    /// Counts against the server what a reservation has that its jobs do not hold.
    pub(crate) fn set_aside(&mut self, reservation: &Class) {
        let unused = Holding::of(reservation, 1).amounts
            - &self.of(&Entity::Everyone, Some(&reservation.queue)).amounts;
        self.0.entry((Entity::Everyone, None)).or_default().amounts += &unused;
    }

    pub fn count_job(&mut self, job: &Job, operation: Operation) {
        if job.execution.is_some() {
            let whole = Holding::of(&job.class, 1);
            self.count(&job.class, &Holding { amounts: job.held_of(&whole.amounts), ..whole }, operation);
        }
    }

    fn count(&mut self, class: &Class, held: &Holding, operation: Operation) {
        for entity in Entity::all_of(class) {
            for key in [(entity.clone(), Some(class.queue.clone())), (entity, None)] {
                let sum = self.0.entry(key.clone()).or_default();
                sum.combine(held, operation);
                if sum.jobs == 0 {
                    self.0.remove(&key);
                }
            }
        }
    }
}

/// What waiting jobs ask for, and the bytes charged to all. One sum for each user, queue, group and project
/// keeps deleting a job cheap, and the rest is added up only where a limit asks.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Waiting(OrdMap<[Name; 4], (Holding, u64)>);

impl Waiting {
    pub(crate) fn count_job(&mut self, job: &Job, operation: Operation) {
        let (class, jobs) = (&job.class, job.waiting_count());
        if jobs == 0 && job.charged_bytes == 0 {
            return;
        }
        let key = || [&class.user, &class.queue, &class.group, &class.project].map(Name::clone);
        let (sum, bytes) = self.0.entry(key()).or_default();
        sum.combine(&Holding::of(class, jobs), operation);
        *bytes = operation(*bytes, job.charged_bytes.into());
        if (sum.jobs, *bytes) == (0, 0) {
            self.0.remove(&key());
        }
    }

    /// With the bytes.
    pub(crate) fn of(&self, entity: &Entity, queue: Option<&Name>) -> (Holding, u64) {
        let user = if let Entity::User(user) = entity { Some(user) } else { None };
        let first = [user.cloned().unwrap_or_default(), Name::default(), Name::default(), Name::default()];
        let (mut sum, mut all_bytes) = (Holding::default(), 0);
        for ([owner, its_queue, group, project], (holding, bytes)) in self.0.range(first..) {
            match entity {
                Entity::User(user) if user != owner => break,
                Entity::Group(name) if name != group => {}
                Entity::Project(name) if name != project => {}
                _ if queue.is_some_and(|queue| queue != its_queue) => {}
                _ => {
                    sum.combine(holding, u64::saturating_add);
                    all_bytes += bytes;
                }
            }
        }
        (sum, all_bytes)
    }
}
