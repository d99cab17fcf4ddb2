//! What is promised of each node in time to come, and the load that a job would meet there.
//!
//! The state's calendar has the reservations. A scheduling pass adds its planned starts to a copy.

use std::collections::BTreeMap;

use imbl::{OrdMap, OrdSet};
use qorum_common::{job_id::JobId, resource};

use crate::{Load, Name, Node, Tenancy, fit};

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

/// Something that is on a node at some moment.
struct Presence<'a> {
    until: i64,
    load: &'a Load,
    within: Option<u64>,
    /// It is that reservation itself, and not one of its jobs.
    is_booked: bool,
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
    pub fn during<'a>(&'a self, node: &str, window: Window) -> impl Iterator<Item = &'a Booking> + use<'a> {
        let begun = self.0.get(node).into_iter().flatten().take_while(move |it| it.window.start < window.end);
        begun.filter(move |it| it.window.end > window.start)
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
        // One that is overdue may end at any moment, but has not yet. One in a reservation ends with that.
        let leaves = |tenant: &Tenancy| {
            let closes = tenant.within.map_or(NEVER, |number| end_of(number, now).unwrap_or(now));
            tenant.until.min(closes).max(now + 1)
        };
        let mut present: Vec<Presence> = tenants
            .map(|it| Presence { until: leaves(it), load: &it.load, within: it.within, is_booked: false })
            .collect();
        let (mut bookings, mut peak) = (self.during(&node.name, window).peekable(), Load::default());
        let mut next = Some(window.start);
        while let Some(time) = next {
            while let Some(Booking { window, holder, load }) = bookings.next_if(|it| it.window.start <= time)
            {
                let (within, is_booked) = match *holder {
                    Holder::Reservation(number) => (Some(number), true),
                    Holder::Job(_, within) => (within, false),
                };
                present.push(Presence { until: window.end, load, within, is_booked });
            }
            present.retain(|it| time < it.until);
            peak.widen(&sum(node, &present, within));
            next = bookings.peek().map(|it| it.window.start);
        }
        Some(peak)
    }

    /// The booking at whose start a node that has room for `wanted` now no longer would.
    pub fn blocker<'a, I: Iterator<Item = &'a Tenancy>>(
        &self,
        node: &Node,
        tenants: impl Fn() -> I,
        now: i64,
        window: Window,
        within: Option<u64>,
        wanted: &Load,
    ) -> Option<&Booking> {
        let others = Vec::from_iter(
            self.during(&node.name, window).filter(|it| Some(it.holder) != within.map(Holder::Reservation)),
        );
        let fits_until = |booking: &&Booking| {
            let so_far = Window { end: booking.window.start.max(window.start) + 1, ..window };
            self.peak(node, tenants(), now, so_far, within)
                .is_some_and(|load| fit::has_room_for(node, &load, wanted))
        };
        others.get(others.partition_point(fits_until)).copied()
    }

    pub fn bookings(&self) -> u64 {
        self.0.values().map(|all| all.len() as u64).sum()
    }
}

/// A reservation counts as what it has booked or what its jobs hold, whichever is more. A job `within` it has only
/// the rest of its CPUs.
fn sum(node: &Node, present: &[Presence], within: Option<u64>) -> Load {
    let (mut load, mut enclaves) = (Load::default(), BTreeMap::<u64, (Option<&Load>, Load)>::new());
    for presence in present {
        match presence.within {
            None => load.join(presence.load),
            Some(number) if presence.is_booked => enclaves.entry(number).or_default().0 = Some(presence.load),
            Some(number) => enclaves.entry(number).or_default().1.join(presence.load),
        }
    }
    let mut barred_cpus = 0;
    for (number, (booked, mut inside)) in enclaves {
        match booked {
            Some(own) if within == Some(number) => {
                barred_cpus =
                    node.capacity.ncpus().saturating_sub(own.assigned.ncpus()) + inside.assigned.ncpus();
            }
            Some(other) => inside.widen(other),
            None => {}
        }
        load.join(&inside);
    }
    let cpus = load.assigned.ncpus().max(barred_cpus);
    Load { assigned: load.assigned.with(resource::NCPUS, cpus), ..load }
}
