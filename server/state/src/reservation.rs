//! Reservations, and their life: each begins, ends, and takes its queue and its jobs with it.

use std::sync::Arc;

use imbl::{OrdMap, OrdSet, Vector};
use qorum_common::{
    attribute::{Attributes, Privilege, queue, reservation},
    error,
    job_id::{JobId, names_server},
    one_word,
};
use qorum_proto::{Caller, Refusal, Reseat, SavedReservation, Seating, saved_reservation};

use crate::{
    Actor, Booking, Class, Event, Holder, Job, JobState, Name, Record, State, Window, bulk::STEP_WORK, fit,
};

#[derive(Clone, Debug, PartialEq)]
pub struct Reservation {
    pub number: u64,
    /// Its owner and its request. The queue is its own: `R`, `S` or `M`, and the number.
    pub class: Arc<Class>,
    pub attributes: Attributes,
    /// Those that are not over. With none, it only waits for its jobs to go.
    pub occurrences: Vector<Occurrence>,
    pub passed: u32,
    pub is_running: bool,
    /// When it next needs looking at.
    pub(crate) turn: i64,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Occurrence {
    pub window: Window,
    /// One for each chunk.
    pub nodes: Arc<[Name]>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Reservations {
    all: OrdMap<u64, Arc<Reservation>>,
    turns: OrdSet<(i64, u64)>,
    /// Counts changes to what is booked.
    pub revision: u64,
}

impl Reservation {
    pub fn id(&self, state: &State) -> String {
        format!("{}.{}", self.class.queue, state.name())
    }

    pub fn is_maintenance(&self) -> bool {
        self.class.queue.starts_with('M')
    }

    /// The present or next one.
    pub fn window(&self) -> Option<Window> {
        self.windows().next()
    }

    pub fn windows(&self) -> impl Iterator<Item = Window> {
        self.occurrences.iter().map(|occurrence| occurrence.window)
    }

    /// As in `resv_nodes`.
    pub fn seats_text(&self) -> String {
        let nodes = self.occurrences.front().into_iter().flat_map(|occurrence| occurrence.nodes.iter());
        let seats = nodes.zip(self.class.demand.each_chunk()).map(|(node, chunk)| chunk.on(node).to_string());
        seats.collect::<Vec<_>>().join("+")
    }

    fn bookings<'a>(&'a self, occurrence: &'a Occurrence) -> impl Iterator<Item = (&'a Name, Booking)> {
        let (window, holder) = (occurrence.window, Holder::Reservation(self.number));
        let loads = self.class.demand.loads(occurrence.nodes.iter());
        loads.into_iter().map(move |(node, load)| (node, Booking { window, holder, load }))
    }

    pub(crate) fn record(&self) -> SavedReservation {
        let mut last = None;
        let occurrences = self.occurrences.iter().map(|Occurrence { window, nodes }| {
            let is_new = last.replace(nodes) != Some(nodes);
            let seating =
                is_new.then(|| Seating { nodes: nodes.iter().map(|node| node.to_string()).collect() });
            saved_reservation::Occurrence { start: window.start, end: window.end, seating }
        });
        SavedReservation {
            queue: self.class.queue.to_string(),
            user: self.class.user.to_string(),
            attributes: self.attributes.packed().clone(),
            occurrences: occurrences.collect(),
            passed: self.passed,
            is_running: self.is_running,
            turn: self.turn,
        }
    }
}

/// A seating with no nodes repeats the one before.
pub(crate) fn occurrences<'a>(all: impl Iterator<Item = (Window, &'a [String])>) -> Vector<Occurrence> {
    let mut nodes: Arc<[Name]> = Arc::default();
    all.map(|(window, named)| {
        if !named.is_empty() {
            nodes = named.iter().map(|name| name.as_str().into()).collect();
        }
        Occurrence { window, nodes: Arc::clone(&nodes) }
    })
    .collect()
}

impl Reservations {
    pub fn is_empty(&self) -> bool {
        self.all.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = &Reservation> {
        self.all.values().map(|reservation| &**reservation)
    }

    pub fn get(&self, number: u64) -> Option<&Reservation> {
        self.all.get(&number).map(|reservation| &**reservation)
    }

    pub fn of_queue(&self, queue: &str) -> Option<&Reservation> {
        self.get(queue.get(1..)?.parse().ok()?).filter(|reservation| *reservation.class.queue == *queue)
    }

    pub(crate) fn next_turn(&self) -> Option<i64> {
        self.turns.get_min().map(|(time, _)| *time)
    }
}

impl State {
    /// By `R7`, `R7.server` or `R7.server@server`.
    pub fn reservation(&self, id: &str) -> Result<&Reservation, Refusal> {
        let id = self.queue_in(id)?;
        let (queue, server) = id.split_once('.').unwrap_or((id, ""));
        let found = self.reservations.of_queue(queue).filter(|_| names_server(server, self.name()));
        found.ok_or_else(|| error::UNKNOWN_RESERVATION.because("pbs_rstat lists the reservations"))
    }

    /// In order of start. A standing one may come more than once.
    pub fn reservations_on(&self, node: &str, window: Window) -> impl Iterator<Item = &Reservation> {
        self.calendar.during(node, window).filter_map(|booking| match booking.holder {
            Holder::Reservation(number) => self.reservations.get(number),
            Holder::Job(..) => None,
        })
    }

    /// Whether a reservation's next occurrence has lost a node to maintenance.
    pub fn is_in_conflict(&self, reservation: &Reservation) -> bool {
        reservation.occurrences.front().filter(|_| !reservation.is_maintenance()).is_some_and(|next| {
            next.nodes
                .iter()
                .flat_map(|node| self.reservations_on(node, next.window))
                .any(Reservation::is_maintenance)
        })
    }

    /// The first reservation that a running job would take something from, were it to go on for a window, and when.
    pub(crate) fn reservation_met(&self, job: &Job, added: Window) -> Option<(&Reservation, i64)> {
        let on_node = |name: &Name| {
            let node = &self.nodes[name];
            let others = || node.jobs.iter().filter(|(id, _)| **id != job.id).map(|(_, tenant)| tenant);
            match self.calendar.blocker(
                node,
                others,
                self.now,
                added,
                job.class.reservation,
                &node.jobs[&job.id].load,
            )? {
                Booking { holder: Holder::Reservation(number), window, .. } => {
                    Some((self.reservations.get(*number)?, window.start))
                }
                _ => None,
            }
        };
        let nodes = job.execution.iter().flat_map(|run| run.holders.keys());
        nodes.filter_map(on_node).chain(self.pool_reserved(&job.class, added)).min_by_key(|(_, time)| *time)
    }

    /// A reservation of licences that leaves a job too few during a window, and when.
    pub(crate) fn pool_reserved(&self, class: &Class, window: Window) -> Option<(&Reservation, i64)> {
        const MOST_MOMENTS: usize = 256;
        let contests = |it: &&Reservation| {
            let mut amounts = class.demand.pooled.beside(&it.class.demand.pooled);
            Some(it.number) != class.reservation
                && amounts.any(|(_, wanted, booked)| wanted > 0 && booked > 0)
        };
        let moments = self.reservations.iter().filter(contests).flat_map(|it| {
            it.windows()
                .filter(move |own| own.overlaps(window))
                .map(move |own| (it, own.start.max(window.start)))
        });
        moments
            .take(MOST_MOMENTS)
            .find(|(_, time)| self.running_at(*time, self.now, class.reservation).lack(self, class).is_some())
    }

    /// A copy in which a reservation has booked nothing, and its jobs hold nothing, to find it room in.
    pub fn without_reservation(&self, number: u64) -> Self {
        let mut state = self.clone();
        state.withdraw(number);
        self.jobs
            .running()
            .filter(|job| job.class.reservation == Some(number))
            .for_each(|job| state.vacate(job));
        state.jobs.forget_ends_in(number);
        state
    }

    fn withdraw(&mut self, number: u64) {
        let Some(old) = self.reservations.all.remove(&number) else { return };
        self.reservations.turns.remove(&(old.turn, number));
        old.occurrences.iter().for_each(|occurrence| self.unbook(&old, occurrence));
    }

    fn unbook(&mut self, of: &Reservation, occurrence: &Occurrence) {
        of.bookings(occurrence).for_each(|(node, booking)| self.calendar.cancel(node, &booking));
    }

    /// In place of all that the reservation with its number had.
    fn book(&mut self, new: &Reservation) {
        self.withdraw(new.number);
        for (node, booking) in new.occurrences.iter().flat_map(|it| new.bookings(it)) {
            self.calendar.book(node, booking);
        }
    }

    /// Leaves the calendar as it is.
    fn put_reservation(&mut self, reservation: Reservation) {
        let (number, turn) = (reservation.number, reservation.turn);
        if let Some(old) = self.reservations.all.insert(number, Arc::new(reservation)) {
            self.reservations.turns.remove(&(old.turn, number));
        }
        self.reservations.turns.insert((turn, number));
    }

    /// Adds a reservation, or replaces the one with its number.
    pub(crate) fn revise(&mut self, reservation: Reservation) {
        self.book(&reservation);
        self.restate(reservation);
    }

    /// With its queue and its next turn put right.
    fn restate(&mut self, mut reservation: Reservation) {
        let (queue, window) = (&mut self.queues[&reservation.class.queue], reservation.window());
        let word = |holds| if holds { "True" } else { "False" };
        queue.set(queue::STARTED, word(reservation.is_running));
        queue.set(queue::ENABLED, word(window.is_some()));
        reservation.turn =
            window.map_or(self.now, |it| if reservation.is_running { it.end } else { it.start });
        self.reservations.revision += 1;
        self.put_reservation(reservation);
    }

    pub(crate) fn load_reservation(&mut self, saved: SavedReservation) -> Option<()> {
        let attributes = crate::saved::owned(&saved.attributes);
        let all = saved.occurrences.iter().map(|it| {
            (
                Window { start: it.start, end: it.end },
                it.seating.as_ref().map_or(&[][..], |seating| &seating.nodes),
            )
        });
        let reservation = Reservation {
            number: saved.queue.get(1..)?.parse().ok()?,
            occurrences: occurrences(all),
            class: self.class_of_reservation(&saved.user, &saved.queue, &attributes)?,
            attributes,
            passed: saved.passed,
            is_running: saved.is_running,
            turn: saved.turn,
        };
        self.book(&reservation);
        self.put_reservation(reservation);
        Some(())
    }

    pub(crate) fn class_of_reservation(
        &self,
        user: &str,
        queue: &str,
        attributes: &Attributes,
    ) -> Option<Arc<Class>> {
        let request = attributes
            .iter()
            .filter(|it| [reservation::RESOURCES, reservation::SCHEDSELECT].contains(&it.key));
        let class = Class::of(user.into(), queue.into(), &request.collect(), self)?;
        Some(Arc::new(Class { reservation: None, ..class }))
    }

    pub(crate) fn record_reservation(
        &self,
        letter: char,
        of: &Reservation,
        text: String,
        events: &mut Vec<Event>,
    ) {
        self.record(Record::Reservation { letter, id: of.id(self), text }, events);
    }

    /// `pbs_rdel`.
    pub(crate) fn cancel(
        &mut self,
        caller: &Caller,
        id: &str,
        events: &mut Vec<Event>,
    ) -> Result<(), Refusal> {
        let (old, actor) = (self.reservation(id)?.clone(), Actor::new(self, caller));
        if actor.privilege_over(&old.class.user) < Privilege::Owner {
            return Err(error::UNAUTHORIZED.because("only its owner or an operator may delete a reservation"));
        }
        if old.window().is_some() {
            let letter = if *old.class.user == *caller.user { 'k' } else { 'K' };
            self.record_reservation(letter, &old, format!("requestor={}", actor.name()), events);
            self.mail_reservation(&old, b'a', &format!("Reservation removed at request of {}", actor.name()));
            self.revise(Reservation { occurrences: Vector::new(), is_running: false, ..old });
        }
        Ok(())
    }

    /// A decision of the scheduler's.
    pub(crate) fn reseat(&mut self, Reseat { number, nodes }: Reseat, events: &mut Vec<Event>) {
        let Some(mut moved) = self.reservations.get(number).filter(|it| !it.is_running).cloned() else {
            return;
        };
        let Some(next) = moved.occurrences.front_mut() else { return };
        if fit::holds(&self.without_reservation(number), &moved.class, &nodes, next.window) {
            next.nodes = nodes.into_iter().map(Name::from).collect();
            self.record_confirmation(&moved, events);
            self.revise(moved);
        }
    }

    pub(crate) fn record_confirmation(&self, of: &Reservation, events: &mut Vec<Event>) {
        let Some(Window { start, end }) = of.window() else { return };
        let count = of.attributes.get(reservation::RULE).map(|_| format!(" count={}", of.occurrences.len()));
        let (server, nodes, count) = (self.name(), of.seats_text(), count.unwrap_or_default());
        let text = format!("requestor=Scheduler@{server} start={start} end={end} nodes={nodes}{count}");
        self.record_reservation('Y', of, text, events);
    }

    /// Does a bounded part of what is due.
    pub(crate) fn turn_reservations(&mut self, events: &mut Vec<Event>) {
        const AT_ONCE: usize = 4;
        for _ in 0..AT_ONCE {
            let Some(&(_, number)) = self.reservations.turns.get_min().filter(|(time, _)| *time <= self.now)
            else {
                return;
            };
            let reservation = Reservation::clone(&self.reservations.all[&number]);
            match reservation.window() {
                None => self.clear_away(reservation, events),
                Some(window) if self.now < window.end => self.begin_occurrence(reservation, window, events),
                Some(_) => self.end_occurrence(reservation, events),
            }
        }
    }

    fn begin_occurrence(&mut self, of: Reservation, Window { start, end }: Window, events: &mut Vec<Event>) {
        let word = |key| one_word(of.attributes.get(key).unwrap_or(b"NULL")).to_string();
        let [owner, name, made] = [reservation::OWNER, reservation::NAME, reservation::CTIME].map(word);
        let (queue, duration, nodes) = (&of.class.queue, end - start, of.seats_text());
        let mut text = format!(
            "owner={owner} name={name} queue={queue} ctime={made} start={start} end={end} duration={duration} nodes={nodes}"
        );
        for entry in of.attributes.iter().filter(|entry| entry.key == reservation::RESOURCES) {
            text += &format!(" Resource_List.{}={}", entry.resource, one_word(entry.value));
        }
        self.record_reservation('B', &of, text, events);
        self.mail_reservation(&of, b'b', "Reservation period starting");
        self.restate(Reservation { is_running: true, ..of });
    }

    /// Jobs that have not started wait for the next, if there is one.
    fn end_occurrence(&mut self, mut of: Reservation, events: &mut Vec<Event>) {
        let inside = self.jobs.running().filter(|job| job.class.reservation == Some(of.number));
        self.discard_for(&of, inside.map(|job| job.id).collect(), events);
        of.occurrences.pop_front().into_iter().for_each(|over| self.unbook(&of, &over));
        self.mail_reservation(&of, b'e', "Reservation period ended");
        if of.occurrences.is_empty() {
            self.record_reservation('K', &of, format!("requestor=Server@{}", self.name()), events);
        }
        self.restate(Reservation { is_running: false, passed: of.passed + 1, ..of });
    }

    fn clear_away(&mut self, of: Reservation, events: &mut Vec<Event>) {
        let mut turn = self.now + 1;
        if self.jobs.states_in(&of.class.queue).any(|state| state != JobState::Exiting) {
            let inside = self.jobs.iter().filter(|job| job.class.reservation == Some(of.number));
            let left = inside
                .filter(|job| job.id.index.is_none() && job.deleted_by.is_none() && job.departure.is_none());
            let left: Vec<JobId> = left.map(|job| job.id).take(STEP_WORK as usize).collect();
            turn -= i64::from(!left.is_empty());
            self.discard_for(&of, left, events);
        }
        if self.jobs.states_in(&of.class.queue).next().is_some() {
            return self.put_reservation(Reservation { turn, ..of });
        }
        self.withdraw(of.number);
        self.remove_queue(&of.class.queue);
    }

    fn discard_for(&mut self, of: &Reservation, jobs: Vec<JobId>, events: &mut Vec<Event>) {
        for id in jobs {
            if let Some(job) = self.jobs.get(id).filter(|job| job.deleted_by.is_none()).cloned() {
                self.discard(&job, format!("Job deleted at the end of reservation {}", of.id(self)), events);
            }
        }
    }
}
