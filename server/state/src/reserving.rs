//! `pbs_rsub` and `pbs_ralter`.
//!
//! The leader drafts the reservation from a view, and has the scheduler find it nodes. Applying the request
//! drafts it again, and checks those nodes with the fit function.

use std::{collections::BTreeSet, sync::Arc};

use bstr::ByteSlice;
use qorum_common::{
    attribute::{
        Attributes, Change, Key, Kind, Object, Privilege, Until, job, policy, queue, reservation, server,
    },
    duration::Seconds,
    error, limits, one_word, quoted, resource,
};
use qorum_proto::{Caller, Refusal, Reserve, setting::Operation};

use crate::{
    Actor, Answer, Class, Event, Reservation, State, Window, fit,
    request::{self, Rules},
    reservation::occurrences,
    shape,
};

/// A start in the present minute has not passed.
const GRACE_SECONDS: i64 = 60;
/// The end of the year 9998, after which no command could show a time.
const LATEST: i64 = 253_370_764_800;
const TIMES: [Key; 3] = [reservation::START, reservation::END, reservation::DURATION];

/// A reservation as it would be, but for its nodes.
pub struct Draft {
    pub number: u64,
    pub class: Arc<Class>,
    pub windows: Vec<Window>,
    pub old: Option<Reservation>,
    /// Otherwise it keeps its nodes, or for maintenance takes those named, whatever else is there.
    pub needs_room: bool,
    /// It is under way, and cannot change the nodes of this occurrence.
    pub stays_running: bool,
    attributes: Attributes,
}

/// What the id begins with: `M` for maintenance, `S` for a standing reservation, and `R` for the rest.
pub fn letter_of(request: &Reserve) -> char {
    let new = if !request.hosts.is_empty() {
        'M'
    } else if request.starts.is_empty() {
        'R'
    } else {
        'S'
    };
    request.id.chars().next().unwrap_or(new)
}

fn bad_times(advice: &str) -> Refusal {
    error::BAD_TIMES.because(advice)
}

/// Any two of a start, an end and a duration give the third. A change to one keeps the start, or else the end.
fn window(given: &Attributes, old: Option<Window>) -> Result<Window, Refusal> {
    let [start, end, duration] = TIMES.map(|key| given.integer(key).map(|time| time.min(LATEST + 1)));
    let walltime = given.amount(reservation::RESOURCES, resource::WALLTIME).map(u64::cast_signed);
    if duration.zip(walltime).is_some_and(|(duration, walltime)| duration != walltime) {
        return Err(bad_times("give -D or a walltime, not both"));
    }
    let (start, end) = match (start, end, duration.or(walltime), old) {
        (Some(start), Some(end), Some(duration), _) if start + duration != end => {
            return Err(bad_times("the duration is not the time from the start to the end: leave one out"));
        }
        (Some(start), Some(end), ..) => (start, end),
        (Some(start), None, Some(duration), _) | (None, None, Some(duration), Some(Window { start, .. })) => {
            (start, start + duration)
        }
        (None, Some(end), Some(duration), _) => (end - duration, end),
        (start, end, _, Some(old)) => (start.unwrap_or(old.start), end.unwrap_or(old.end)),
        _ => return Err(bad_times("give two of a start (-R), an end (-E) and a duration (-D)")),
    };
    match end - start {
        ..=0 => Err(bad_times("it must end after it starts")),
        1..=0x7fff_ffff if end <= LATEST => Ok(Window { start, end }),
        _ => Err(bad_times("it must last less than 68 years, and end before the year 9999")),
    }
}

impl State {
    pub fn draft(&self, caller: &Caller, request: &Reserve, now: i64) -> Result<Draft, Refusal> {
        let old = (!request.id.is_empty()).then(|| self.reservation(&request.id)).transpose()?;
        let is_maintenance = old.map_or(!request.hosts.is_empty(), Reservation::is_maintenance);
        match old {
            None if request.force => return Err(error::INVALID_REQUEST.because("force is for a change")),
            _ if request.force => self.require(caller, Privilege::Manager)?,
            _ if is_maintenance => self.require(caller, Privilege::Operator)?,
            Some(old) if Actor::new(self, caller).privilege_over(&old.class.user) < Privilege::Owner => {
                return Err(
                    error::UNAUTHORIZED.because("only its owner or an operator may change a reservation")
                );
            }
            _ => self.may_reserve(caller)?,
        }
        let given = self.given(request, old.is_some())?;
        let windows = self.windows(request, &given, old, now)?;
        let changes_request =
            given.iter().any(|it| it.key == reservation::RESOURCES && it.resource != resource::WALLTIME);
        let stays_running = old.is_some_and(|old| old.is_running && windows[0].start <= now);
        if changes_request && (is_maintenance || request.force || stays_running) {
            return Err(error::INVALID_REQUEST
                .because("-l goes with neither maintenance, force nor a running reservation"));
        }
        let letter = letter_of(request);
        let is_free = |number: &u64| !self.queues.contains_key(format!("{letter}{number}").as_str());
        let number =
            old.map(|old| old.number).or((self.next_sequence..).find(is_free)).expect("queues are few");
        let queue = old.map_or(format!("{letter}{number}"), |old| old.class.queue.to_string());

        let mut asked = match old {
            Some(old) => request::as_asked(&old.attributes),
            None => self.origin(caller, request, now)?,
        };
        asked.retain(|old| {
            let replaces = |new: &str| shape::is_replaced_by(old.resource, new, &self.catalogue);
            old.key != reservation::RESOURCES || !given.iter().any(|new| replaces(new.resource))
        });
        let mut asked: Attributes =
            asked.iter().chain(given.iter()).filter(|it| !TIMES.contains(&it.key)).collect();
        let walltime = Seconds((windows[0].end - windows[0].start) as u64).to_string();
        asked.set_resource(reservation::RESOURCES, resource::WALLTIME, &walltime);
        let (nothing, user) = (Attributes::default(), old.map_or(&*caller.user, |old| &old.class.user));
        let server = if is_maintenance { &nothing } else { &self.attributes };
        let rules = Rules { queue_name: &queue, queue: &nothing, server, catalogue: &self.catalogue };
        let mut attributes = match old.filter(|_| !changes_request) {
            None => rules.complete(&asked)?,
            // It keeps the defaults that it was booked with.
            Some(old) => {
                let is_derived =
                    |key| [reservation::RESOURCES, reservation::SCHEDSELECT, job::ASKED].contains(&key);
                let derived = old.attributes.iter().filter(|entry| is_derived(entry.key));
                let mut kept: Attributes = asked.iter().chain(derived).collect();
                kept.set_resource(reservation::RESOURCES, resource::WALLTIME, walltime);
                rules.check_limits(&kept).map(|()| kept)?
            }
        };
        attributes.set(reservation::MTIME, now.to_string());
        let class = self.class_of_reservation(user, &queue, &attributes).ok_or(error::ILLEGAL_VALUE)?;
        self.check_bookings(caller, number, &class, &windows)?;
        let has_moved = old.is_none_or(|old| old.window() != Some(windows[0]));
        let needs_room = (has_moved || changes_request) && !is_maintenance && !request.force;
        Ok(Draft { number, class, windows, old: old.cloned(), needs_room, stays_running, attributes })
    }

    fn given(&self, request: &Reserve, exists: bool) -> Result<Attributes, Refusal> {
        let mut given = Attributes::default();
        for setting in &request.settings {
            let change = Change::check(Object::Reservation, setting, &self.catalogue)?;
            let is_fixed = change.attribute.writer > Privilege::Owner
                || (exists && change.attribute.until == Until::Submitted)
                || change.resource.as_ref().is_some_and(|it| it.role == resource::Role::Reported);
            if is_fixed || change.operation != Operation::Set {
                return Err(error::READ_ONLY.naming(format!(" {}", change.name()), ""));
            }
            if [resource::MIN_WALLTIME, resource::MAX_WALLTIME].contains(&change.resource_name()) {
                return Err(change.illegal("a reservation has one duration: give -D"));
            }
            change.apply(&mut given)?;
        }
        Ok(given)
    }

    fn windows(
        &self,
        request: &Reserve,
        given: &Attributes,
        old: Option<&Reservation>,
        now: i64,
    ) -> Result<Vec<Window>, Refusal> {
        let before =
            old.map(|old| old.window().ok_or_else(|| error::BAD_STATE.because("it is over"))).transpose()?;
        let first = window(given, before)?;
        let repeat =
            |start: &i64| Window { start: *start, end: start.saturating_add(first.end - first.start) };
        let windows: Vec<Window> = match old {
            Some(old) => [first].into_iter().chain(old.windows().skip(1)).collect(),
            None if request.starts.is_empty() => vec![first],
            None => request.starts.iter().map(repeat).collect(),
        };
        let moves_start = before.is_none_or(|before| before.start != first.start);
        let is_in_use =
            |old: &Reservation| old.is_running && self.jobs.states_in(&old.class.queue).next().is_some();
        if (moves_start && windows[0].start < now - GRACE_SECONDS) || windows[0].end <= now {
            Err(bad_times("that time has passed"))
        } else if moves_start && old.is_some_and(is_in_use) {
            Err(error::RESERVATION_IN_USE.because("it has begun, and has jobs"))
        } else if windows.len() > limits::OCCURRENCES || windows.iter().any(|window| window.end > LATEST) {
            Err(bad_times(&format!("give {} occurrences at most, before the year 9999", limits::OCCURRENCES)))
        } else if !windows.is_sorted_by(|earlier, later| earlier.end <= later.start) {
            Err(error::LATER_OCCURRENCE.because("each occurrence must end before the next begins"))
        } else {
            Ok(windows)
        }
    }

    /// Who asks for a new one, and for maintenance its chunks.
    fn origin(&self, caller: &Caller, request: &Reserve, now: i64) -> Result<Attributes, Refusal> {
        let mut attributes = Attributes::default();
        attributes.set(reservation::OWNER, format!("{}@{}", caller.user, caller.host));
        attributes.set(reservation::GROUP, &caller.group);
        attributes.set(reservation::SUBMIT_HOST, &caller.host);
        attributes.set(reservation::CTIME, now.to_string());
        let mut named = BTreeSet::new();
        let chunk = |host: &String| match self.nodes.get(host.as_str()) {
            None => Err(error::UNKNOWN_NODE.because(format!("there is no node {}", quoted(host)))),
            Some(node) if named.insert(&node.name) => {
                Ok(format!("host={host}:ncpus={}", node.capacity.ncpus()))
            }
            Some(_) => Err(error::DUPLICATE.because(format!("{host} is named twice"))),
        };
        let chunks: Vec<String> = request.hosts.iter().map(chunk).collect::<Result<_, _>>()?;
        if !chunks.is_empty() {
            attributes.set_resource(reservation::RESOURCES, resource::SELECT, chunks.join("+"));
            attributes.set_resource(reservation::RESOURCES, resource::PLACE, "exclhost");
        }
        Ok(attributes)
    }

    /// Keeps one user from booking the cluster for good, or from slowing the scheduler.
    fn check_bookings(
        &self,
        caller: &Caller,
        number: u64,
        class: &Class,
        windows: &[Window],
    ) -> Result<(), Refusal> {
        let is_operator = self.privilege(caller) >= Privilege::Operator;
        let others = self
            .reservations
            .iter()
            .filter(|it| !is_operator && it.class.user == class.user && it.number != number);
        let others = others.flat_map(|it| it.windows().map(|window| (&*it.class, window)));
        let (bookings, seconds) = windows.iter().map(|window| (class, *window)).chain(others).fold(
            (0, 0),
            |(bookings, seconds), (class, window)| {
                (bookings + class.demand.chunk_count(), seconds + window.end.abs_diff(window.start))
            },
        );
        let most = if is_operator { limits::CHUNKS } else { limits::BOOKINGS };
        let longest = self
            .setting(server::MAX_USER_RESV_TIME)
            .and_then(|it| Kind::Duration.number(it))
            .unwrap_or(0)
            .unsigned_abs();
        let advice = if bookings > most {
            format!("chunks times occurrences would come to {bookings}, and the limit is {most}")
        } else if !is_operator && seconds > longest {
            let [seconds, longest] = [seconds, longest].map(Seconds);
            format!(
                "your reservations would last {seconds} in all, and the server's max_user_resv_time is {longest}"
            )
        } else if !is_operator && class.demand.chunks.iter().any(|chunk| chunk.amounts.ncpus() == 0) {
            "each chunk of a reservation needs a CPU".into()
        } else {
            return Ok(());
        };
        Err(error::INVALID_REQUEST.because(advice))
    }

    /// The job of a running reservation that holds more than it booked, and that would take that from another
    /// reservation if this one were lengthened.
    pub fn overhang(&self, draft: &Draft) -> Option<String> {
        let (start, end) =
            (draft.old.as_ref().filter(|_| draft.stays_running)?.window()?.end, draft.windows[0].end);
        let mut longer = self.clone();
        let mut reservation = draft.old.clone()?;
        reservation.occurrences[0].window.end = end;
        longer.revise(reservation);
        self.jobs.running().filter(|job| job.class.reservation == Some(draft.number)).find_map(|job| {
            let added = Some(Window { start, end: end.min(job.latest_end()) })
                .filter(|added| added.start < added.end)?;
            let (met, _) = longer.reservation_met(job, added)?;
            Some(format!(
                "job {} would run into reservation {}",
                job.id.text(false, self.name()),
                met.id(self)
            ))
        })
    }

    /// None if the nodes that the leader chose no longer do, so that it looks again.
    pub(crate) fn reserve(
        &mut self,
        caller: &Caller,
        request: &Reserve,
        events: &mut Vec<Event>,
    ) -> Option<Answer> {
        let draft = match self.draft(caller, request, self.now) {
            Ok(draft) => draft,
            Err(refusal) => return Some(Answer::refused(refusal)),
        };
        let is_denied = draft.needs_room && !request.denial.is_empty();
        let named: Vec<Vec<String>> = match &draft.old {
            _ if draft.needs_room => request.seatings.iter().map(|seating| seating.nodes.clone()).collect(),
            Some(old) => {
                old.record().occurrences.into_iter().map(|it| it.seating.unwrap_or_default().nodes).collect()
            }
            None => draft.windows.iter().map(|_| request.hosts.clone()).collect(),
        };
        let new = Reservation {
            number: draft.number,
            occurrences: occurrences(draft.windows.iter().copied().zip(named.iter().map(Vec::as_slice))),
            passed: draft.old.as_ref().map_or(0, |old| old.passed),
            is_running: draft.stays_running,
            class: Arc::clone(&draft.class),
            attributes: draft.attributes.clone(),
            turn: 0,
        };
        if draft.needs_room && !is_denied {
            let rest = self.without_reservation(new.number);
            let is_kept = |it| {
                draft
                    .old
                    .as_ref()
                    .is_some_and(|old| old.class.demand == new.class.demand && old.occurrences.contains(it))
            };
            let mut changed = new.occurrences.iter().filter(|it| !is_kept(*it));
            let from_now = |window: Window| Window { start: window.start.max(self.now), ..window };
            if request.revision != self.reservations.revision
                || self.overhang(&draft).is_some()
                || named.len() != draft.windows.len()
                || !changed.all(|it| fit::holds(&rest, &new.class, &it.nodes, from_now(it.window)))
            {
                return None;
            }
        }
        let requestor = format!("requestor={}@{}", caller.user, caller.host);
        if draft.old.is_none() {
            self.next_sequence = new.number + 1;
            let rule = new
                .attributes
                .get(reservation::RULE)
                .map(|rule| format!(" recurrence_rrule={}", one_word(rule)));
            self.record_reservation('U', &new, requestor + &rule.unwrap_or_default(), events);
        }
        if is_denied {
            if draft.old.is_none() {
                self.record_reservation('K', &new, format!("requestor=Server@{}", self.name()), events);
            }
            return Some(Answer::refused(error::DENIED.naming(new.id(self), &request.denial)));
        }
        if draft.needs_room || draft.old.as_ref().is_none_or(|old| old.window() != new.window()) {
            self.record_confirmation(&new, events);
            self.mail_reservation(&new, b'c', "Reservation transitioned from state UNCONFIRMED to CONFIRMED");
        }
        self.queues.insert(new.class.queue.clone(), self.queue_for(&new));
        self.revise(new);
        Some(Answer::Submitted { sequence: draft.number, is_array: false })
    }

    /// With whatever else a manager has set on it.
    fn queue_for(&self, of: &Reservation) -> Attributes {
        let mut queue = self.queues.get(&of.class.queue).cloned().unwrap_or_default();
        queue.retain(|entry| ![queue::RESOURCES_MAX, queue::RESOURCES_AVAILABLE].contains(&entry.key));
        queue.set(queue::TYPE, "Execution");
        queue.set(queue::RESERVATION, of.id(self));
        let list = |key| of.attributes.text(key).map(str::to_owned);
        let users = match (list(reservation::USERS), list(reservation::GROUPS)) {
            (Some(users), _) => Some(format!("{users},{}", of.class.user)),
            (None, groups) => groups.is_none().then(|| of.class.user.to_string()),
        };
        for (names, list, enable) in [
            (users, policy::ACL_USERS, policy::ACL_USER_ENABLE),
            (list(reservation::GROUPS), policy::ACL_GROUPS, policy::ACL_GROUP_ENABLE),
            (list(reservation::HOSTS), policy::ACL_HOSTS, policy::ACL_HOST_ENABLE),
        ] {
            queue.retain(|entry| ![list, enable].contains(&entry.key));
            if let Some(names) = names {
                queue.set(list, names);
                queue.set(enable, "True");
            }
        }
        // Memory that it has only by default is no limit: its jobs may take more where the nodes have it.
        let asks_for_mem = of.attributes.iter().any(|entry| {
            entry.key == job::ASKED
                && (entry.resource.ends_with(resource::MEM)
                    || entry.value.to_ascii_lowercase().contains_str("mem="))
        });
        let demand = &of.class.demand;
        for (resource, amount) in (demand.total.clone() + &demand.pooled).iter() {
            if amount > 0 && (asks_for_mem || resource.name != resource::MEM) {
                for key in [queue::RESOURCES_MAX, queue::RESOURCES_AVAILABLE] {
                    queue.set_resource(key, &resource.name, resource.show_amount(amount));
                }
            }
        }
        queue
    }
}
