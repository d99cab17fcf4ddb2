//! The nodes and the pools from now on: running jobs to the end of their walltimes, reservations, and what this
//! pass has started and planned.

use std::{
    cell::{OnceCell, RefCell},
    collections::{BTreeMap, BTreeSet},
};

use qorum_common::{job_id::JobId, resource};
use qorum_state::{
    Amounts, Booking, Calendar, Class, Demand, Holder, Load, NEVER, Node, Running, State, Tenancy, Window,
};

use crate::{
    Scene,
    floor::{Floor, Obstacle},
};

/// A job is planned around so many occurrences of reservations.
const MOST_OCCURRENCES: usize = 64;
/// Its limits and pools are checked at so many moments.
const MOST_MOMENTS: usize = 256;

pub struct Plan<'a> {
    pub state: &'a State,
    pub now: i64,
    /// The nodes that may be given jobs, by name.
    pub berths: Vec<Berth<'a>>,
    /// The CPUs that they have.
    pub procs: u64,
    /// On all of them together.
    free: Amounts,
    pub running: Running,
    pub calendar: Calendar,
    pub planned: Vec<Planned<'a>>,
    /// With their latest ends.
    started: Vec<(&'a Class, i64)>,
    order: OnceCell<Vec<usize>>,
    /// By time, and by the reservation that it is seen from.
    running_later: RefCell<BTreeMap<(i64, Option<u64>), Running>>,
}

pub struct Berth<'a> {
    pub node: &'a Node,
    pub load: Load,
    /// Beyond what the node has: this pass's starts, and the CPUs that suspended jobs are to have back.
    pub joined: Vec<(JobId, Tenancy)>,
}

pub struct Planned<'a> {
    pub job: JobId,
    pub class: &'a Class,
    pub window: Window,
}

/// The greatest number from `good` and below `bad` of which something holds, if it then holds of all less.
pub fn greatest(mut good: u64, mut bad: u64, holds: impl Fn(u64) -> bool) -> Option<u64> {
    if good >= bad || !holds(good) {
        return None;
    }
    while bad - good > 1 {
        let middle = good + (bad - good) / 2;
        *(if holds(middle) { &mut good } else { &mut bad }) = middle;
    }
    Some(good)
}

impl Berth<'_> {
    pub fn tenants(&self) -> impl Iterator<Item = (&JobId, &Tenancy)> {
        self.node.jobs.iter().chain(self.joined.iter().map(|(id, tenant)| (id, tenant)))
    }

    fn join(&mut self, job: JobId, tenant: Tenancy) {
        self.load.join(&tenant.load);
        self.joined.push((job, tenant));
    }
}

impl<'a> Plan<'a> {
    pub fn new(Scene { state, up, now, .. }: Scene<'a>) -> Self {
        // Both are in order of name, which spares a search for each node.
        let mut up = up.keys().peekable();
        let open = state.nodes.values().filter(|node| {
            while up.next_if(|name| **name < node.name).is_some() {}
            up.next_if_eq(&&node.name).is_some() && !node.offline
        });
        let berths: Vec<_> =
            open.map(|node| Berth { node, load: node.load.clone(), joined: Vec::new() }).collect();
        let mut plan = Self {
            state,
            now,
            procs: berths.iter().map(|berth| berth.node.capacity.ncpus()).sum(),
            free: berths
                .iter()
                .fold(Amounts::default(), |free, it| free + &(it.node.capacity.clone() - &it.load.assigned)),
            berths,
            running: state.running.clone(),
            calendar: state.calendar.clone(),
            planned: Vec::new(),
            started: Vec::new(),
            order: OnceCell::new(),
            running_later: RefCell::default(),
        };
        for job in state.jobs.resuming().iter().filter_map(|id| state.jobs.get(*id)) {
            for (name, load) in job.class.demand.loads(job.holdings().map(|(seat, _)| &seat.node)) {
                let assigned = Amounts::default().with(resource::NCPUS, load.assigned.ncpus());
                let owed = Tenancy {
                    load: Load { assigned, ..Load::default() },
                    until: NEVER,
                    within: job.class.reservation,
                };
                plan.position(name).into_iter().for_each(|at| plan.berths[at].join(job.id, owed.clone()));
            }
        }
        plan
    }

    pub fn position(&self, name: &str) -> Option<usize> {
        self.berths.binary_search_by(|berth| (*berth.node.name).cmp(name)).ok()
    }

    pub fn berth(&self, name: &str) -> Option<&Berth<'a>> {
        self.position(name).map(|at| &self.berths[at])
    }

    pub fn names(&self, seats: &[usize]) -> Vec<String> {
        seats.iter().map(|at| self.berths[*at].node.name.to_string()).collect()
    }

    /// The order in which to try nodes: those with GPUs, a site's consumables or much memory last, and among
    /// like ones the fullest first, which keeps large holes.
    pub fn order(&self) -> &[usize] {
        self.order.get_or_init(|| {
            let mut order = Vec::from_iter(0..self.berths.len());
            order.sort_by_cached_key(|at| {
                let Berth { node: Node { capacity, .. }, load, .. } = &self.berths[*at];
                let of_site = capacity.iter().count() - resource::CONSUMED;
                // Nodes of one size report a little less than a power of two, and not all the same.
                let memory = (capacity.get(resource::MEM) / 3).checked_ilog2();
                let free = capacity.ncpus().saturating_sub(load.assigned.ncpus());
                (capacity.get(resource::NGPUS) > 0, of_site, memory, free)
            });
            order
        })
    }

    /// A quick test that rules out nearly everything on a full cluster.
    pub fn has_enough_in_all(&self, demand: &Demand) -> bool {
        demand.total.fits_in(&self.free)
    }

    /// The most that a job would find on a node, by some calendar.
    pub fn peak(
        &self,
        calendar: &Calendar,
        berth: &Berth,
        window: Window,
        within: Option<u64>,
    ) -> Option<Load> {
        if window.start <= self.now
            && within.is_none()
            && calendar.during(&berth.node.name, window).next().is_none()
        {
            return Some(berth.load.clone());
        }
        calendar.peak(berth.node, berth.tenants().map(|(_, tenant)| tenant), self.now, window, within)
    }

    pub fn place(&self, class: &Class, window: Window) -> Result<Vec<usize>, Obstacle> {
        let demand = &class.demand;
        let skips_full = window.start <= self.now
            && demand.total.shared_scratch() == 0
            && demand.chunks.iter().all(|chunk| chunk.amounts.ncpus() > 0);
        let load =
            |berth: &Berth| match skips_full && berth.load.assigned.ncpus() >= berth.node.capacity.ncpus() {
                true => None,
                false => self.peak(&self.calendar, berth, window, class.reservation),
            };
        Floor::new(self, class, load).place()
    }

    /// A job in a reservation ends with it.
    fn end_of_own(&self, class: &Class) -> i64 {
        class
            .reservation
            .and_then(|number| self.state.reservations.get(number)?.window())
            .map_or(NEVER, |own| own.end)
    }

    /// The first moment of a window at which `is_short` holds of what will be running.
    pub fn shortfall(
        &self,
        class: &Class,
        window: Window,
        is_short: impl Fn(&Running, i64) -> bool,
    ) -> Option<i64> {
        if !self.state.is_rationed(class) {
            return None;
        }
        let window = Window { end: window.end.min(self.end_of_own(class)), ..window };
        let booked =
            self.state.reservations.iter().flat_map(|it| it.windows().take_while(|it| it.start < window.end));
        let starts = self.planned.iter().map(|it| it.window).chain(booked).map(|it| it.start);
        let moments: BTreeSet<i64> =
            starts.filter(|start| window.contains(*start)).chain([window.start]).collect();
        let mut known = self.running_later.borrow_mut();
        if known.len() > MOST_MOMENTS {
            known.clear();
        }
        moments.into_iter().take(MOST_MOMENTS).find(|&time| {
            if time <= self.now && self.state.reservations.is_empty() {
                return is_short(&self.running, time);
            }
            is_short(
                known.entry((time, class.reservation)).or_insert_with(|| {
                    let mut running = self.state.running_at(time, self.now, class.reservation);
                    let started =
                        self.started.iter().filter(|(_, until)| time < *until).map(|(class, _)| *class);
                    let planned =
                        self.planned.iter().filter(|it| it.window.contains(time)).map(|it| it.class);
                    started.chain(planned).for_each(|class| running.take(class));
                    running
                }),
                time,
            )
        })
    }

    /// The first moment at which the limits or the pools would have no room for one more of a class.
    pub fn first_refusal(&self, class: &Class, window: Window) -> Option<i64> {
        self.shortfall(class, window, |running, _| self.refuses(running, class))
    }

    pub fn refuses(&self, running: &Running, class: &Class) -> bool {
        running.lack(self.state, class).is_some() || self.state.run_limit(running, class).is_some()
    }

    /// Whether the nodes in service could hold it at all, or for a job in a reservation the ones that it has.
    pub fn fits_when_idle(&self, class: &Class) -> bool {
        let own = class.reservation.and_then(|number| self.state.reservations.get(number));
        let booked = own.and_then(|own| Some(own.class.demand.loads(own.occurrences.front()?.nodes.iter())));
        let load = |Berth { node, .. }: &Berth| {
            let open = booked
                .as_ref()
                .map_or(Some(node.capacity.ncpus()), |all| Some(all.get(&node.name)?.assigned.ncpus()))?;
            let assigned =
                Amounts::default().with(resource::NCPUS, node.capacity.ncpus().saturating_sub(open));
            Some(Load { assigned, ..Load::default() })
        };
        Floor::new(self, class, load).place().is_ok()
    }

    /// For a job with a `min_walltime` that cannot have all it asks: the longest window from now that it can.
    pub fn shrunk(&self, class: &Class) -> Option<(Window, Vec<usize>)> {
        let (least, most) = (class.least_walltime?, class.walltime?);
        let attempt = |seconds| {
            let window = Window::of(self.now, Some(seconds));
            Some((window, self.seats(class, window)?))
        };
        attempt(greatest(least, most, |seconds| attempt(seconds).is_some())?)
    }

    /// Where a job could run for all of a window.
    pub fn seats(&self, class: &Class, window: Window) -> Option<Vec<usize>> {
        let may_fit = window.start > self.now || self.has_enough_in_all(&class.demand);
        (may_fit && self.first_refusal(class, window).is_none()).then(|| self.place(class, window).ok())?
    }

    /// When and where a job that cannot start now could.
    ///
    /// Room comes only when something ends. Waiting longer costs room only when it brings the job's end past the
    /// start of a booking, so between two such moments the first end that will do is found by halving.
    pub fn earliest(&self, class: &Class) -> Option<(i64, Vec<usize>)> {
        let seconds = class.walltime.map_or(NEVER, u64::cast_signed);
        let (soonest, horizon) = (self.enough_cpus_by(class), self.end_of_own(class));
        let mut booked: Vec<Window> =
            self.state.reservations.iter().flat_map(|it| it.windows().take(MOST_OCCURRENCES)).collect();
        booked.sort_unstable();
        booked.truncate(MOST_OCCURRENCES);
        booked.extend(self.planned.iter().map(|it| it.window));

        let running = self.state.jobs.ends().iter().map(|(end, _)| *end);
        let ends =
            running.chain(self.started.iter().map(|(_, end)| *end)).chain(booked.iter().map(|it| it.end));
        let mut ends: Vec<i64> =
            ends.filter(|end| (soonest..horizon).contains(end)).map(|end| end.max(self.now + 1)).collect();
        ends.sort();
        ends.dedup();
        let mut brinks: Vec<i64> = booked.iter().map(|it| it.start.saturating_sub(seconds)).collect();
        brinks.sort_unstable();
        let stretch = |end: &i64| brinks.partition_point(|brink| brink < end);
        ends.chunk_by(|a, b| stretch(a) == stretch(b)).find_map(|ends| {
            let attempt = |start: i64| Some((start, self.seats(class, Window::of(start, class.walltime))?));
            // Most jobs need only the next end.
            attempt(ends[0]).or_else(|| {
                let (last, between) = ends[1..].split_last()?;
                let latest = attempt(*last)?;
                let first = between.partition_point(|end| attempt(*end).is_none());
                between.get(first).map_or(Some(latest), |end| attempt(*end))
            })
        })
    }

    /// No earlier end leaves enough CPUs free on all nodes together, which spares a look at each.
    fn enough_cpus_by(&self, class: &Class) -> i64 {
        let ncpus = |class: &Class| class.demand.total.ncpus();
        let mut free = self.free.ncpus() + self.started.iter().map(|(class, _)| ncpus(class)).sum::<u64>();
        // The jobs of a reservation may end before their walltimes.
        if free >= ncpus(class) || self.state.reservations.iter().any(|it| it.is_running) {
            return i64::MIN;
        }
        let last = self.state.jobs.running().find(|job| {
            free = free.saturating_add(ncpus(&job.class));
            free >= ncpus(class)
        });
        last.map_or(NEVER, |job| job.latest_end())
    }

    /// Loads the nodes with a job that starts now.
    pub fn take(&mut self, job: JobId, class: &'a Class, window: Window, seats: &[usize]) {
        for (at, load) in class.demand.loads(seats) {
            self.berths[*at].join(job, Tenancy { load, until: window.end, within: class.reservation });
        }
        self.free -= &class.demand.total;
        self.running.take(class);
        self.started.push((class, window.end));
        self.count_later(class, window);
    }

    /// Keeps the nodes and the pools for a job that starts later.
    pub fn book(&mut self, job: JobId, class: &'a Class, start: i64, seats: &[usize]) {
        let (window, holder) = (Window::of(start, class.walltime), Holder::Job(job, class.reservation));
        for (at, load) in class.demand.loads(seats) {
            self.calendar.book(&self.berths[*at].node.name, Booking { window, holder, load });
        }
        self.planned.push(Planned { job, class, window });
        self.count_later(class, window);
    }

    fn count_later(&mut self, class: &Class, window: Window) {
        for ((time, _), running) in self.running_later.get_mut() {
            if window.contains(*time) {
                running.take(class);
            }
        }
    }

    pub fn planned_start(&self, job: JobId) -> Option<i64> {
        self.planned.iter().find(|it| it.job == job).map(|it| it.window.start)
    }
}
