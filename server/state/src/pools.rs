//! `resources_available` of the server and its queues: licences, and caps on what running jobs hold together.

use std::fmt;

use qorum_common::{
    attribute::{Attributes, Key, queue, server},
    resource::Resource,
};

use crate::{Class, Entity, Name, Property, Running, State};

/// Why the server or a queue has no room for a job.
pub struct Lack<'a> {
    owner: &'static str,
    want: Want<'a>,
}

enum Want<'a> {
    Property(&'a Property),
    Amount { resource: &'a Resource, wanted: u64, free: u64, offered: u64 },
}

impl Running {
    pub fn lack<'a>(&self, state: &State, class: &'a Class) -> Option<Lack<'a>> {
        let lack = |owner, attributes, key, queue| {
            Some(Lack { owner, want: self.want(attributes, key, queue, class)? })
        };
        let queue = state.queues.get(&class.queue);
        queue
            .and_then(|queue| lack("queue", queue, queue::RESOURCES_AVAILABLE, Some(&class.queue)))
            .or_else(|| lack("server", &state.attributes, server::RESOURCES_AVAILABLE, None))
    }

    /// What is not set there is not limited there.
    fn want<'a>(
        &self,
        attributes: &Attributes,
        key: Key,
        queue: Option<&Name>,
        class: &'a Class,
    ) -> Option<Want<'a>> {
        attributes.iter().find(|entry| entry.key == key)?;
        let (demand, held) = (&class.demand, self.of(&Entity::Everyone, queue).amounts);
        let unmet = demand.properties.iter().find(|it| {
            attributes.resource(key, &it.resource.name).is_some_and(|offered| !it.is_met_by(Some(offered)))
        });
        unmet.map(Want::Property).or_else(|| {
            demand.total.beside(&held).chain(demand.pooled.beside(&held)).find_map(
                |(resource, wanted, held)| {
                    let offered = resource.amount(attributes.resource(key, &resource.name)?)?;
                    let free = offered.saturating_sub(held);
                    (wanted > free).then_some(Want::Amount { resource, wanted, free, offered })
                },
            )
        })
    }
}

impl State {
    /// Whether anything but the nodes could keep a job of this class from starting.
    pub fn is_rationed(&self, class: &Class) -> bool {
        let has = |attributes: &Attributes, key| attributes.iter().any(|entry| entry.key == key);
        has(&self.attributes, server::RESOURCES_AVAILABLE)
            || self.queues.get(&class.queue).is_some_and(|queue| has(queue, queue::RESOURCES_AVAILABLE))
            || self.has_run_limits(class)
    }

    /// What will be held at some time if jobs end by their walltimes, with what reservations keep from a job
    /// that is not `within` them.
    pub fn running_at(&self, time: i64, now: i64, within: Option<u64>) -> Running {
        let mut running = self.running.clone();
        let ended = self.jobs.ends().iter().take_while(|(end, _)| time > now && *end <= time);
        ended
            .filter_map(|(_, id)| self.jobs.get(*id))
            .for_each(|job| running.count_job(job, u64::wrapping_sub));
        for reservation in self.reservations.iter().filter(|it| Some(it.number) != within) {
            if reservation
                .windows()
                .take_while(|window| window.start <= time)
                .any(|window| window.contains(time))
            {
                running.set_aside(&reservation.class);
            }
        }
        running
    }
}

impl fmt::Display for Lack<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.want {
            Want::Property(property) => write!(f, "The {} does not offer {property}", self.owner),
            Want::Amount { resource, wanted, free, offered } => {
                let [wanted, free, offered] =
                    [wanted, free, offered].map(|amount| resource.show_amount(amount));
                let (owner, name) = (self.owner, &resource.name);
                write!(
                    f,
                    "Insufficient amount of {owner} resource: {name} (needs {wanted}, {free} of {offered} free)"
                )
            }
        }
    }
}
