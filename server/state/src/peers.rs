//! Other clusters, and the jobs that leave for them.
//!
//! A job that leaves stays here in state T, unchanged, until the peer's answer is in the log. The peer gives
//! one answer to a move however often it is asked, so the job ends up in one place.

use std::sync::Arc;

use imbl::OrdMap;
use qorum_common::{
    attribute::{self, Object, Privilege, job, queue},
    error,
    job_id::{JobId, names_server},
    quoted,
};
use qorum_proto::{
    Caller, Departure, Peer, Refusal, RemovePeer, Setting, Settlement, Waybill, settlement::Outcome,
};

use crate::{Ending, Event, Job, Name, Record, State, request};

/// Routes that lead in a circle through several clusters end here.
const MOST_HOPS: u32 = 8;
/// Routing waits while so many are on their way, so that most jobs can still be changed while a peer is down.
const ROUTED_IN_TRANSIT: usize = 64;
const USUAL_RETRY_SECONDS: i64 = 30;
/// Numbers follow the clock, so that a cluster that is restored or founded anew uses none twice.
const NUMBERS_PER_SECOND: u64 = 1 << 24;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Peers {
    pub known: OrdMap<Name, Arc<Peer>>,
    /// By peer and number. None is empty.
    pub departures: OrdMap<Name, OrdMap<u64, Departure>>,
    pub(crate) last_departure: u64,
    /// Until when routing passes over a destination, for a user.
    pub(crate) pauses: OrdMap<(Name, Name), i64>,
}

/// What a peer is told of a job, but for its script and environment.
pub struct Consignment {
    pub job: Arc<Job>,
    pub waybill: Waybill,
    pub destination: String,
    pub settings: Vec<Setting>,
    pub groups: String,
}

impl Peers {
    pub fn named(&self, typed: &str) -> Option<&Arc<Peer>> {
        self.known.values().find(|peer| !typed.is_empty() && names_server(typed, &peer.name))
    }

    /// The peer in `queue@server`.
    pub fn of(&self, destination: &str) -> Option<&Arc<Peer>> {
        self.named(destination.split_once('@')?.1)
    }

    pub(crate) fn is_congested(&self, peer: &str) -> bool {
        self.departures.get(peer).is_some_and(|departures| departures.len() >= ROUTED_IN_TRANSIT)
    }

    pub(crate) fn has_pause_over(&self, now: i64) -> bool {
        self.pauses.values().any(|until| *until <= now)
    }

    pub(crate) fn end_pauses(&mut self, now: i64) {
        if self.has_pause_over(now) {
            self.pauses = self.pauses.clone().into_iter().filter(|(_, until)| *until > now).collect();
        }
    }

    pub(crate) fn add_departure(&mut self, departure: Departure) {
        self.departures
            .entry(departure.peer.as_str().into())
            .or_default()
            .insert(departure.number, departure);
    }

    pub(crate) fn forget(&mut self, number: u64) {
        let peer = self.departures.iter().find(|(_, departures)| departures.contains_key(&number));
        let Some(peer) = peer.map(|(peer, _)| peer.clone()) else { return };
        let departures = &mut self.departures[&peer];
        if departures.remove(&number).is_some() && departures.is_empty() {
            self.departures.remove(&peer);
        }
    }
}

fn hops(job: &Job) -> u32 {
    job.attributes.integer(job::HOPS).unwrap_or(0) as u32
}

impl State {
    pub(crate) fn add_peer(
        &mut self,
        caller: &Caller,
        peer: Peer,
        events: &mut Vec<Event>,
    ) -> Result<(), Refusal> {
        Self::may_administer(caller)?;
        let name = Name::from(peer.name.as_str());
        let namesake = self.peers.named(&name).filter(|known| known.name != peer.name);
        if names_server(&name, self.name()) || namesake.is_some() {
            let advice =
                format!("job ids could not tell {} from this server or another peer", quoted(&*name));
            return Err(error::INVALID_REQUEST.because(advice));
        }
        if self
            .peers
            .known
            .get(&name)
            .is_some_and(|old| (&old.ca_pem, &old.known_as) != (&peer.ca_pem, &peer.known_as))
        {
            self.check_nothing_leaves_for(&name)?;
        }
        self.record(Record::Configured(format!("{}@{}: add peer {name}", caller.user, caller.host)), events);
        self.peers.known.insert(name, Arc::new(peer));
        Ok(())
    }

    pub(crate) fn remove_peer(
        &mut self,
        caller: &Caller,
        RemovePeer { name: typed, force }: &RemovePeer,
        events: &mut Vec<Event>,
    ) -> Result<(), Refusal> {
        Self::may_administer(caller)?;
        let peer = self.peers.named(typed).cloned().ok_or_else(|| error::other_server(typed, self.name()))?;
        if !force {
            self.check_nothing_leaves_for(&peer.name)?;
        }
        for (name, queue) in &self.queues {
            let mut destinations = queue.text(queue::ROUTE_DESTINATIONS).unwrap_or_default().split(',');
            if destinations.any(|destination| self.peers.of(destination) == Some(&peer)) {
                return Err(error::INVALID_REQUEST.because(format!("queue {name} routes to {}", peer.name)));
            }
        }
        self.record(
            Record::Configured(format!("{}@{}: remove peer {}", caller.user, caller.host, peer.name)),
            events,
        );
        self.peers.known.remove(peer.name.as_str());
        let now = self.now;
        for departure in self.peers.departures.remove(peer.name.as_str()).unwrap_or_default().values() {
            let job = self.leaving(departure);
            self.change(&job, |job| {
                let mut attributes = job.attributes.clone();
                attributes.set(job::HOLDS, "u");
                job.departure = None;
                job.set_attributes(attributes, now);
                job.add_to_story(now, &format!("Job taken back and held: {} may have it too", peer.name));
            });
        }
        Ok(())
    }

    fn leaving(&self, departure: &Departure) -> Arc<Job> {
        Arc::clone(self.jobs.get(JobId::whole(departure.sequence)).expect("its end ends its departure"))
    }

    fn check_nothing_leaves_for(&self, peer: &str) -> Result<(), Refusal> {
        match self.peers.departures.contains_key(peer) {
            true => {
                Err(error::BAD_STATE
                    .because(format!("jobs are on their way to {peer}: qselect -s T lists them")))
            }
            false => Ok(()),
        }
    }

    /// `destination` names a peer.
    pub(crate) fn depart(
        &mut self,
        job: &Job,
        destination: &str,
        groups: &str,
        is_routed: bool,
    ) -> Result<(), Refusal> {
        if let Some(obstacle) = self.obstacle_to_leaving(job) {
            return Err(error::BAD_STATE.because(format!("it cannot go to another server, since {obstacle}")));
        }
        let peer = self.peers.of(destination).expect("the caller has checked").name.clone();
        let number =
            (self.peers.last_departure + 1).max(self.now.unsigned_abs().saturating_mul(NUMBERS_PER_SECOND));
        self.peers.last_departure = number;
        let (sequence, destination, groups) = (job.id.sequence, destination.into(), groups.into());
        self.peers.add_departure(Departure { number, sequence, peer, destination, groups, is_routed });
        self.change(job, |job| job.departure = Some(number));
        Ok(())
    }

    pub(crate) fn is_tied(&self, job: &Job) -> bool {
        job.blocked
            || self.ties.targeting(job.id..=JobId::subjob(job.id.sequence, u32::MAX)).next().is_some()
            || self.ties.rivals(job.id.sequence).next().is_some()
    }

    fn obstacle_to_leaving(&self, job: &Job) -> Option<&'static str> {
        let holds = job.attributes.get(job::HOLDS).unwrap_or_default();
        if job.interactive || job.attributes.is_true(job::BLOCK) {
            Some("its qsub waits for it here")
        } else if self.is_tied(job) {
            Some("dependencies tie it to other jobs here")
        } else if holds.contains(&b'o') || holds.contains(&b's') {
            Some("an operator or manager holds it")
        } else {
            (hops(job) >= MOST_HOPS).then_some("it has changed servers 8 times")
        }
    }

    /// For the jobs on their way to a peer, in order.
    pub fn consignments(&self, peer: &str) -> impl Iterator<Item = Consignment> {
        let departures = self.peers.departures.get(peer);
        let floor = departures.and_then(|all| all.get_min()).map_or(0, |(number, _)| *number);
        departures.into_iter().flat_map(|all| all.values()).map(move |departure| {
            let job = self.leaving(departure);
            let origin = self.jobs.name_of(job.id, self.name());
            Consignment {
                waybill: Waybill { number: departure.number, floor, origin, hops: hops(&job) },
                destination: departure.destination.clone(),
                settings: settings_of(&job),
                groups: departure.groups.clone(),
                job,
            }
        })
    }

    pub(crate) fn settle_moves(
        &mut self,
        Settlement { peer, outcomes }: Settlement,
        events: &mut Vec<Event>,
    ) {
        for Outcome { number, job: new_id, refusal } in outcomes {
            let departure = self.peers.departures.get(peer.as_str()).and_then(|all| all.get(&number));
            let Some(departure) = departure.cloned() else { continue };
            let job = self.leaving(&departure);
            match refusal {
                Some(refusal) => self.take_back(&job, &departure, &refusal),
                None => {
                    let destination = &departure.destination;
                    let job = self.change(&job, |job| {
                        job.attributes
                            .set(job::COMMENT, format!("Job has been moved to {destination} as {new_id}"));
                        job.attributes.set(job::MOVED_TO, new_id);
                    });
                    self.record(Record::note('M', &job, format!("destination={destination}")), events);
                    self.finish(job.id, None, Ending::default(), events);
                }
            }
        }
    }

    fn take_back(&mut self, job: &Job, departure: &Departure, refusal: &Refusal) {
        const PASSING: [error::PbsError; 4] =
            [error::QUEUE_DISABLED, error::TOO_MANY_JOBS, error::TOO_MUCH_ASKED, error::SYSTEM];
        let (destination, now) = (departure.destination.as_str(), self.now);
        self.peers.forget(departure.number);
        let job = self.change(job, |job| {
            job.departure = None;
            job.add_to_story(
                now,
                &format!("Job refused by {destination}: {}; {}", refusal.message.trim(), refusal.advice),
            );
        });
        if !departure.is_routed {
            return;
        }
        if PASSING.iter().any(|error| error.code == refusal.code) {
            let seconds =
                self.queues[&job.class.queue].integer(queue::ROUTE_RETRY_TIME).unwrap_or(USUAL_RETRY_SECONDS);
            self.peers
                .pauses
                .insert((destination.into(), job.class.user.clone()), now.saturating_add(seconds.max(1)));
        } else {
            self.bounce(&job, destination, refusal);
        }
    }
}

/// As its owner could have given them to `qsub`. An array takes along the subjobs that have yet to run.
fn settings_of(job: &Job) -> Vec<Setting> {
    let mut asked = request::as_asked(&job.attributes);
    if let Some(array) = &job.array {
        asked.set(
            job::INDICES,
            array.waiting_spans().map(|span| span.to_string()).collect::<Vec<_>>().join(","),
        );
    }
    let settings = asked.iter().filter(|entry| entry.key != job::DEPEND).filter_map(|entry| {
        let attribute =
            attribute::by_key(Object::Job, entry.key).filter(|it| it.writer <= Privilege::Owner)?;
        let (resource, value) = (entry.resource.into(), entry.value.to_vec().into());
        Some(Setting { attribute: attribute.name.into(), resource, value, ..Setting::default() })
    });
    settings.collect()
}
