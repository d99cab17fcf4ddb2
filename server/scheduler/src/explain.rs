//! Why a job waits, worked out when someone asks, from a pass like the scheduler's own.

use std::{cell::OnceCell, collections::BTreeMap, sync::Arc};

use qorum_common::{
    attribute::{job, queue, server},
    depend::Condition,
    duration::Seconds,
    place::Arrangement,
};
use qorum_proto::RuledOut;
use qorum_state::{
    Amounts, Booking, Calendar, ChunkDemand, Class, Holder, Job, Load, Node, State, Window, fit::Shortage,
};

use crate::{
    Scene,
    floor::{Floor, Obstacle},
    pass::Pass,
    plan::{Berth, Plan},
};

const NODES_NAMED: usize = 8;

/// Explains each class once.
pub struct Explainer<'a> {
    pub(crate) scene: Scene<'a>,
    pass: OnceCell<Pass<'a>>,
    known: BTreeMap<Arc<Class>, String>,
    of_one_job: String,
}

impl<'a> Explainer<'a> {
    pub fn new(scene: Scene<'a>) -> Self {
        Self { scene, pass: OnceCell::new(), known: BTreeMap::new(), of_one_job: String::new() }
    }

    pub(crate) fn pass(&self) -> &Pass<'a> {
        self.pass.get_or_init(|| Pass::new(self.scene))
    }

    pub fn planned_start(&self, job: &Job) -> Option<i64> {
        job.is_ready().then(|| self.pass().plan.planned_start(job.id))?
    }

    /// The jobs that hold planned starts.
    pub fn planned(&self) -> impl Iterator<Item = (&'a Job, i64)> {
        let waiting = self.scene.promises.holders.iter().filter_map(|id| self.scene.state.jobs.get(*id));
        waiting.filter_map(|job| Some((&**job, self.planned_start(job)?)))
    }

    /// The comment of a job that waits.
    pub fn comment(&mut self, job: &Job) -> &str {
        let state = self.scene.state;
        if job.held {
            return match job.attributes.get(job::HOLDS) {
                Some(b"u") => "Not Running: Held; qrls releases it",
                _ => "Not Running: Held by an operator or a manager",
            };
        }
        if job.blocked {
            self.of_one_job = dependencies(state, job);
            return &self.of_one_job;
        }
        if job.early {
            return "Not Running: Waiting for its Execution_Time";
        }
        if is_at_array_limit(state, job) {
            return "Not Running: Number of concurrent running subjobs limit reached";
        }
        if !self.known.contains_key(&job.class) {
            let comment = self.barrier(&job.class).unwrap_or_else(|| self.explain(&job.class));
            self.known.insert(Arc::clone(&job.class), comment);
        }
        let known = &self.known[&job.class];
        match self.pass.get().map(|pass| (pass.starts(job.id), pass.plan.planned_start(job.id))) {
            Some((true, _)) => "Not Running: It is about to start",
            Some((_, Some(start))) => {
                self.of_one_job =
                    format!("{known}; it is planned to start in {}", until(start, self.scene.now));
                &self.of_one_job
            }
            _ => known,
        }
    }

    /// What keeps a class from being considered at all.
    pub(crate) fn barrier(&self, class: &Class) -> Option<String> {
        let state = self.scene.state;
        let own = class.reservation.and_then(|number| state.reservations.get(number));
        let cause = if class.is_routing && state.queues[&class.queue].is_true(queue::STARTED) {
            "Waiting for room in a destination of its routing queue".into()
        } else if !class.is_routing && !state.is_on(server::SCHEDULING) {
            "Scheduling is turned off on the server".into()
        } else if let Some(own) = own.filter(|own| !self.scene.is_degraded(own) && !own.is_maintenance())
            && own.window().is_some()
            && !self.pass().plan.fits_when_idle(class)
        {
            return Some(format!("Can Never Run: it does not fit in what reservation {} has", own.id(state)));
        } else if let Some((own, window)) =
            own.filter(|own| !own.is_running).and_then(|own| Some((own, own.window()?)))
        {
            format!(
                "Waiting for reservation {}, which starts in {}",
                own.id(state),
                until(window.start, self.scene.now)
            )
        } else if class.is_routing || !state.is_starting(&class.queue) {
            "Queue not started".into()
        } else if let Some(reason) = state.impossibility(class) {
            return Some(format!("Can Never Run: {reason}"));
        } else {
            state.run_limit(&state.running, class)?.to_string()
        };
        Some(format!("Not Running: {cause}"))
    }

    fn explain(&self, class: &Class) -> String {
        let (state, plan) = (self.scene.state, &self.pass().plan);
        if let Some(breach) = state.run_limit(&plan.running, class) {
            return format!("Not Running: {breach}");
        }
        if let Some(lack) = plan.running.lack(state, class) {
            return format!("Not Running: {lack}");
        }
        let out_of_service = match state.nodes.len() - plan.berths.len() {
            0 => String::new(),
            count => format!("; {count} of {} nodes down or offline", state.nodes.len()),
        };
        format!("Not Running: {}{out_of_service}", obstacle(plan, class))
    }

    /// The nodes that could take none of the first chunk that finds no room.
    pub(crate) fn ruled_out(&self, job: &Job) -> Vec<RuledOut> {
        let class = &*job.class;
        let (Scene { state, up, now, .. }, plan) = (self.scene, &self.pass().plan);
        let window = Window::of(now, class.walltime);
        let chunk = blocked_chunk(class, &plan.place(class, window).err().unwrap_or_default());
        let present = Floor::new(plan, class, |berth| present_load(plan, berth, class));
        let (serves, nothing) = (state.serves(&class.queue), Amounts::default());
        let why = |node: &Node| {
            let Some(at) = plan.position(&node.name) else {
                return Some(if up.contains_key(&node.name) { "offline" } else { "down" }.to_owned());
            };
            if !serves(node) {
                return Some(format!("not for queue {}", class.queue));
            }
            Some(match present.room(at, &nothing, &present.volumes, &chunk) {
                Err(Shortage::Property(resource)) => {
                    let unmet = chunk.properties.iter().find(|it| it.resource == *resource)?;
                    format!("without {unmet}")
                }
                Err(Shortage::Amount(resource)) => {
                    let wanted = chunk.amounts.get(&resource.name);
                    let kind = if wanted > node.capacity.get(&resource.name) { "in all" } else { "free" };
                    format!("less than {} {kind}", resource.show(wanted))
                }
                Err(Shortage::Unreserved) => "not in its reservation".into(),
                Err(Shortage::Exclusive) => "another job has it to itself".into(),
                Err(Shortage::Shared) => "not idle".into(),
                Err(Shortage::Crowded) => "as many chunks as a node may hold".into(),
                Ok(_) => {
                    let mut wanted = Load::default();
                    wanted.add(&chunk.amounts, class.demand.place.exclusive);
                    let by = blocker(plan, &plan.calendar, &plan.berths[at], class, &wanted)?.holder;
                    (by != Holder::Job(job.id, class.reservation))
                        .then(|| format!("kept for {}", holder(state, by)))?
                }
            })
        };
        let mut reasons: BTreeMap<String, RuledOut> = BTreeMap::new();
        for (node, why) in state.nodes.values().filter_map(|node| Some((node, why(node)?))) {
            let reason =
                reasons.entry(why.clone()).or_insert_with(|| RuledOut { why, ..RuledOut::default() });
            reason.count += 1;
            reason.nodes.extend((reason.nodes.len() < NODES_NAMED).then(|| node.name.to_string()));
        }
        reasons.into_values().collect()
    }
}

pub fn is_at_array_limit(state: &State, job: &Job) -> bool {
    (job.array.is_some() || job.id.index.is_some()) && state.subjob_allowance(job.id.sequence) == 0
}

fn until(time: i64, now: i64) -> Seconds {
    Seconds(time.saturating_sub(now).max(0) as u64)
}

fn dependencies(state: &State, job: &Job) -> String {
    let mut awaited = state.ties.awaited_by(job.id.sequence);
    let Some((condition, id)) = awaited.next() else {
        let count = state.ties.expected(job.id.sequence).unwrap_or(0);
        return format!("Not Running: Waiting to be named in the before dependencies of {count} more jobs");
    };
    let (id, others) = (
        state.jobs.name_of(id, state.name()),
        if awaited.next().is_some() { ", and for others" } else { "" },
    );
    match condition {
        Condition::Started => format!("Not Running: Waiting for job {id} to start{others}"),
        Condition::Succeeded => format!("Not Running: Waiting for job {id} to succeed{others}"),
        Condition::Failed => format!("Not Running: Waiting for job {id} to fail{others}"),
        Condition::Ended => format!("Not Running: Waiting for job {id} to end{others}"),
        Condition::Requeued => format!("Not Running: Job {id} runs in its place"),
    }
}

/// What is running, and for a job in a reservation how much of the node that has.
fn present_load(plan: &Plan, berth: &Berth, class: &Class) -> Option<Load> {
    match class.reservation {
        None => Some(berth.load.clone()),
        own => {
            let mut alone = Calendar::default();
            let moment = Window::of(plan.now, Some(1));
            let bookings = plan.calendar.during(&berth.node.name, moment);
            bookings
                .filter(|it| Some(it.holder) == own.map(Holder::Reservation))
                .for_each(|it| alone.book(&berth.node.name, it.clone()));
            plan.peak(&alone, berth, moment, own)
        }
    }
}

/// What a job would run into on a node. Where a planned start and a reservation meet, the first is to blame.
fn blocker<'a>(
    plan: &Plan,
    calendar: &'a Calendar,
    berth: &Berth,
    class: &Class,
    wanted: &Load,
) -> Option<&'a Booking> {
    let (node, window) = (berth.node, Window::of(plan.now, class.walltime));
    let tenants = || berth.tenants().map(|(_, tenant)| tenant);
    let blocker = calendar.blocker(node, tenants, plan.now, window, class.reservation, wanted)?;
    let is_reserved =
        || plan.state.calendar.blocker(node, tenants, plan.now, window, class.reservation, wanted).is_some();
    let mut then = calendar.during(&node.name, Window::of(blocker.window.start.max(plan.now), Some(1)));
    Some(then.find(|it| matches!(it.holder, Holder::Job(..))).filter(|_| !is_reserved()).unwrap_or(blocker))
}

fn holder(state: &State, holder: Holder) -> String {
    match holder {
        Holder::Job(job, _) => format!("job {}", state.jobs.name_of(job, state.name())),
        Holder::Reservation(number) => {
            format!(
                "reservation {}",
                state.reservations.get(number).map(|it| it.id(state)).unwrap_or_default()
            )
        }
    }
}

fn in_the_way(plan: &Plan, by: Holder, start: i64) -> String {
    let (name, wait) = (holder(plan.state, by), until(start, plan.now));
    match by {
        Holder::Job(..) => format!("It would delay {name}, which is planned to start in {wait}"),
        Holder::Reservation(_) if wait.0 == 0 => format!("What it needs is kept for {name}"),
        Holder::Reservation(_) => format!("It would run into {name}, which starts in {wait}"),
    }
}

/// The first of these that stops it: running jobs, suspended ones, reservations, planned starts.
pub fn obstacle(plan: &Plan, class: &Class) -> String {
    let (state, window) = (plan.state, Window::of(plan.now, class.walltime));
    let present = Floor::new(plan, class, |berth| present_load(plan, berth, class));
    let mut seats = match present.place() {
        Ok(seats) => seats,
        Err(obstacle) => {
            let resuming = state.jobs.resuming();
            let unowed = Floor::new(plan, class, |berth| {
                let owed = berth.joined.iter().filter(|(id, _)| resuming.contains(id));
                let load = present_load(plan, berth, class)?;
                Some(Load {
                    assigned: owed.fold(load.assigned, |sum, (_, it)| sum - &it.load.assigned),
                    ..load
                })
            });
            let seats = (!resuming.is_empty()).then(|| unowed.place().ok()).flatten().unwrap_or_default();
            return match seats
                .iter()
                .flat_map(|at| &plan.berths[*at].joined)
                .find(|(id, _)| resuming.contains(id))
            {
                Some((id, _)) => format!(
                    "The free CPUs are kept for job {}, which is suspended",
                    id.text(false, state.name())
                ),
                None => shortage(plan, class, &present, &obstacle),
            };
        }
    };
    for calendar in [&state.calendar, &plan.calendar] {
        let load = |berth: &Berth| plan.peak(calendar, berth, window, class.reservation);
        if let Ok(other) = Floor::new(plan, class, load).place() {
            seats = other;
            continue;
        }
        let wanted = class.demand.loads(&seats);
        let blockers = wanted
            .iter()
            .filter_map(|(at, wanted)| blocker(plan, calendar, &plan.berths[**at], class, wanted));
        let named =
            blockers.min_by_key(|it| it.window).map(|it| in_the_way(plan, it.holder, it.window.start));
        return named.unwrap_or("The shared scratch that it needs is booked".into());
    }
    let Some(time) = plan.first_refusal(class, window) else {
        return "Waiting for its turn in the scheduler".into();
    };
    let shares_pool = |other: &Class| {
        class.demand.pooled.beside(&other.demand.pooled).any(|(_, own, other)| own > 0 && other > 0)
    };
    let planned = plan.planned.iter().map(|it| (it.class, Holder::Job(it.job, None), it.window));
    let reserved = state.reservations.iter().filter(|it| Some(it.number) != class.reservation);
    let reserved = reserved
        .flat_map(|it| it.windows().map(|window| (&*it.class, Holder::Reservation(it.number), window)));
    let claims = planned.chain(reserved).filter(|(.., window)| window.contains(time));
    let culprit = claims.max_by_key(|(other, _, window)| (shares_pool(other), window.start));
    culprit.map_or("A limit or a pool has no room for it".into(), |(_, by, window)| {
        in_the_way(plan, by, window.start)
    })
}

fn blocked_chunk(class: &Class, obstacle: &Obstacle) -> ChunkDemand {
    match class.demand.place.arrangement {
        Arrangement::Pack => class.demand.packed(),
        _ => class.demand.chunks[obstacle.chunk].clone(),
    }
}

/// What the nodes are short of.
pub fn shortage(
    plan: &Plan,
    class: &Class,
    floor: &Floor<impl Fn(&Berth) -> Option<Load>>,
    obstacle: &Obstacle,
) -> String {
    let (chunk, serves) = (blocked_chunk(class, obstacle), plan.state.serves(&class.queue));
    let within =
        class.demand.place.group.as_ref().map(|resource| format!(" in one {resource}")).unwrap_or_default();
    if obstacle.placed > 0 {
        return format!(
            "Not enough free nodes available{within} (room for {} of {} chunks)",
            obstacle.placed, chunk.count
        );
    }
    let mut shortages: BTreeMap<Shortage, Vec<usize>> = BTreeMap::new();
    for node in (0..plan.berths.len()).filter(|node| serves(plan.berths[*node].node)) {
        match floor.room(node, &Amounts::default(), &floor.volumes, &chunk) {
            Ok(_) => {
                return format!("Not enough free nodes available{within} for all of its chunks together");
            }
            Err(Shortage::Property(_) | Shortage::Unreserved) => {}
            Err(shortage) => shortages.entry(shortage).or_default().push(node),
        }
    }
    match shortages.into_iter().max_by_key(|(_, nodes)| nodes.len()) {
        Some((Shortage::Amount(resource), nodes)) => {
            let name = &resource.name;
            let free = nodes.iter().map(|node| floor.free(*node).get(name)).max().unwrap_or(0);
            let [wanted, free] = [chunk.amounts.get(name), free].map(|amount| resource.show_amount(amount));
            format!("Insufficient amount of resource: {name} (needs {wanted} on a node, {free} free)")
        }
        Some((Shortage::Exclusive, _)) => "Other jobs have the nodes to themselves".into(),
        Some((Shortage::Shared, _)) => "It asks for a node to itself, and none is idle".into(),
        Some((Shortage::Crowded, _)) => "The nodes hold as many chunks as they may".into(),
        _ if class.reservation.is_some() => "No suitable node of its reservation is in service".into(),
        _ => "No suitable node is in service".into(),
    }
}
