//! What is promised of each node in time to come, and the load that a job would meet there.
//!
//! The state's calendar has the reservations. A scheduling pass adds its planned starts to a copy.

use std::collections::BTreeMap;

use imbl::{OrdMap, OrdSet};
use qorum_common::{job_id::JobId, resource};

use crate::{Load, Name, Node, Tenancy};

/// The end of what has no walltime.
pub const NEVER: i64 = i64::MAX;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Window {
    pub start: i64,
    /// Not included.
    pub end: i64,
}

impl Window {
    pub fn of(start: i64, seconds: Option<u64>) -> Self {
        Self { start, end: seconds.map_or(NEVER, |seconds| start.saturating_add_unsigned(seconds.max(1))) }
    }

    pub fn contains(self, time: i64) -> bool {
        (self.start..self.end).contains(&time)
    }

    pub fn overlaps(self, other: Self) -> bool {
        self.start < other.end && other.start < self.end
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Holder {
    Reservation(u64),
    /// A planned start, and the reservation that it is in.
    Job(JobId, Option<u64>),
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Booking {
    pub window: Window,
    pub holder: Holder,
    pub load: Load,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Calendar(OrdMap<Name, OrdSet<Booking>>);

/// What a reservation has booked on a node at some moment, and what its jobs hold there.
#[derive(Default)]
struct Enclave {
    booked: Option<Load>,
    inside: Load,
}

impl Calendar {
    pub fn book(&mut self, node: &Name, booking: Booking) {
        self.0.entry(node.clone()).or_default().insert(booking);
    }

    pub fn cancel(&mut self, node: &Name, booking: &Booking) {
        if self.0.get_mut(node).is_some_and(|all| all.remove(booking).is_some() && all.is_empty()) {
            self.0.remove(node);
        }
    }

    /// In order of start.
    pub fn during(&self, node: &str, window: Window) -> impl Iterator<Item = &Booking> + Clone {
        let all: Vec<&Booking> = self
            .0
            .get(node)
            .into_iter()
            .flatten()
            .take_while(|booking| booking.window.start < window.end)
            .filter(|booking| booking.window.end > window.start)
            .collect();
        all.into_iter()
    }

    /// The most that a job would find on a node during a window, if `tenants` end by their walltimes. None for a
    /// job `within` a reservation that does not have the node then.
    pub fn peak<'a>(
        &self,
        node: &Node,
        tenants: impl Iterator<Item = &'a Tenancy>,
        now: i64,
        mut window: Window,
        within: Option<u64>,
    ) -> Option<Load> {
        let end_of = |number, time| {
            let mut bookings = self.during(&node.name, Window::of(time, Some(1)));
            Some(bookings.find(|it| it.holder == Holder::Reservation(number))?.window.end)
        };
        if let Some(number) = within {
            // Its jobs end with it.
            window.end = window.end.min(end_of(number, window.start)?);
        }
        let bookings = self.during(&node.name, window);
        let later =
            bookings.clone().map(|booking| booking.window.start).filter(|start| *start > window.start);
        let (tenants, mut peak) = (Vec::from_iter(tenants), Load::default());
        for time in [window.start].into_iter().chain(later) {
            let (mut load, mut enclaves) = (Load::default(), BTreeMap::<u64, Enclave>::new());
            // One that is overdue may end at any moment, but has not yet.
            for tenant in tenants.iter().filter(|tenant| time <= now || time < tenant.until) {
                match tenant.within {
                    None => load.join(&tenant.load),
                    Some(number) if time <= now || end_of(number, now).is_some_and(|end| time < end) => {
                        enclaves.entry(number).or_default().inside.join(&tenant.load)
                    }
                    Some(_) => {}
                }
            }
            for booking in bookings.clone().filter(|booking| booking.window.contains(time)) {
                match booking.holder {
                    Holder::Reservation(number) => {
                        enclaves.entry(number).or_default().booked = Some(booking.load.clone())
                    }
                    Holder::Job(_, Some(number)) => {
                        enclaves.entry(number).or_default().inside.join(&booking.load)
                    }
                    Holder::Job(_, None) => load.join(&booking.load),
                }
            }
            let mut barred_cpus = 0;
            for (number, Enclave { booked, mut inside }) in enclaves {
                match booked {
                    Some(own) if within == Some(number) => {
                        barred_cpus = node.capacity.ncpus().saturating_sub(own.assigned.ncpus())
                            + inside.assigned.ncpus();
                    }
                    Some(other) => inside.widen(&other),
                    None => {}
                }
                load.join(&inside);
            }
            let cpus = load.assigned.ncpus().max(barred_cpus);
            load.assigned = load.assigned.with(resource::NCPUS, cpus);
            peak.widen(&load);
        }
        Some(peak)
    }
}
