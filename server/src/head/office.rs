//! What a head has and does only while it leads, from its first applied entry of the term.

use std::sync::Arc;

use prost::Message as _;
use qorum_common::attribute::{job, server};
use qorum_proto::{Ask, Command, MailSent, RaiseVersion, RouteJobs, Stamp, StartRuns, command::Kind};
use qorum_scheduler::{Promises, Scene, schedule};
use qorum_state::{Digest, Event, Line, Record, State};
use raft::ReadState;

use super::{
    Output, Post, Ticket, Unavailable, View,
    attendance::Attendance,
    driver::{Driver, TICKS_PER_SECOND},
    group::Group,
    links::Links,
    log::{LogReader, Position},
    requests::{Reader, Requests},
    steward::Steward,
};

const LONGEST_EXPIRY_INTERVAL_SECONDS: i64 = 60;
/// As many as a failover may send twice.
const LETTERS_AT_ONCE: usize = 16;
/// How often reservations that have lost nodes are given others. A pass follows, for jobs that outlast their walltimes.
const RESEAT_INTERVAL_TICKS: u64 = 30 * TICKS_PER_SECOND;
const FIRST_CHECK_TICKS: u64 = 30 * TICKS_PER_SECOND;
const CHECK_INTERVAL_TICKS: u64 = 600 * TICKS_PER_SECOND;

#[derive(Default)]
pub struct Office {
    pub term: u64,
    pub requests: Requests,
    pub links: Links,
    pub steward: Steward,
    pub attendance: Attendance,
    pub worth_scheduling: bool,
    promises: Promises,
    /// At the last pass. A planned start on a node that has gone down keeps others waiting for nothing.
    nodes_up: usize,
    /// With their time, until any job starts.
    last_starts: (i64, StartRuns),
    is_pausing: bool,
    /// Commands of its own that are still to be proposed.
    backlog: Vec<Kind>,
    /// The index of the last start or bulk step. The next is decided only once that is applied.
    decided: u64,
    ticks: u64,
    next_expiry: u64,
    raised_version: u32,
    /// The last letter given out. More follow once it is committed as sent.
    mailing: u64,
    /// Something has happened that may let a job leave its routing queue.
    worth_routing: bool,
    /// How far a look at those jobs has got.
    routing: Option<Line>,
}

fn encode(time: i64, kind: Kind) -> Vec<u8> {
    Command { time, kind: Some(kind) }.encode_to_vec()
}

impl Office {
    pub fn new(term: u64) -> Self {
        Self { term, worth_routing: true, ..Self::default() }
    }

    /// Says whether Raft took it.
    pub fn ask<R: LogReader>(&mut self, driver: &mut Driver<R>, ticket: Ticket, ask: Ask, time: i64) -> bool {
        let key = Digest::from_bytes(&ask.key);
        driver.propose(encode(time, Kind::Ask(ask))).inspect(|_| self.requests.add_ask(key, ticket)).is_some()
    }

    pub fn tick<R: LogReader, T>(
        &mut self,
        driver: &mut Driver<R>,
        state: &State,
        group: &Group,
        time: i64,
        outputs: &mut Vec<Output<T>>,
    ) {
        self.ticks += 1;
        self.links.tick(state, outputs);
        let cluster = &state.cluster;
        if let Some(change) = self.steward.tick(driver, cluster, group) {
            driver.propose_suffrage(change, encode(time, Kind::SetSuffrage(change)));
        }
        let expiry_interval =
            (state.history_seconds() / 2).clamp(1, LONGEST_EXPIRY_INTERVAL_SECONDS) as u64 * TICKS_PER_SECOND;
        self.next_expiry = self.next_expiry.min(self.ticks + expiry_interval);
        if self.ticks >= self.next_expiry {
            self.next_expiry = self.ticks + expiry_interval;
            self.backlog.push(Kind::ExpireHistory(Default::default()));
        }
        if self.ticks % CHECK_INTERVAL_TICKS == FIRST_CHECK_TICKS && cluster.members.len() > 1 {
            self.backlog.push(Kind::CheckState(Default::default()));
        }
        let supported = cluster
            .members
            .iter()
            .map(|member| group.health(member.id).map_or(0, |health| health.supported_version));
        if let Some(version) =
            supported.min().filter(|version| *version > cluster.version.max(self.raised_version))
        {
            self.raised_version = version;
            self.backlog.push(Kind::RaiseVersion(RaiseVersion { version }));
        }
        if self.ticks.is_multiple_of(RESEAT_INTERVAL_TICKS) {
            self.backlog.extend(self.scene(state, time).reseats().into_iter().map(Kind::Reseat));
            self.worth_scheduling = true;
        }
        if self.ticks.is_multiple_of(TICKS_PER_SECOND) {
            self.worth_scheduling |=
                self.is_pausing || self.promises.are_stale(state) || self.nodes_up != self.links.up.len();
            self.backlog.extend(self.attendance.take_roll(state));
            // Raft drops the question if the membership changes under it. Asking twice is harmless.
            self.requests
                .open_round()
                .into_iter()
                .for_each(|round| driver.confirm_leadership(self.context(round)));
        }
    }

    /// Proposes what the leader does of its own accord.
    pub fn propose<R: LogReader>(&mut self, driver: &mut Driver<R>, state: &State, applied: u64, time: i64) {
        self.backlog.extend(self.links.take_proposals());
        // In order: a node's failure must not be overtaken by a start on it after its return.
        let taken = self
            .backlog
            .iter()
            .take_while(|kind| driver.propose(encode(time, (*kind).clone())).is_some())
            .count();
        self.backlog.drain(..taken);

        if applied >= self.decided && self.backlog.is_empty() {
            let starts = std::mem::take(&mut self.worth_scheduling).then(|| self.pass(state, time)).flatten();
            let bulk_step = state.has_work_due(time).then(|| Kind::ContinueBulk(Default::default()));
            let is_routing = self.routing.is_some() || std::mem::take(&mut self.worth_routing);
            let routes =
                is_routing.then(|| state.routable(&mut self.routing)).filter(|jobs| !jobs.is_empty());
            let routes = routes.map(|sequences| Kind::RouteJobs(RouteJobs { sequences }));
            self.worth_routing |= routes.is_some() || bulk_step.is_some();
            for decision in starts.into_iter().chain(routes).chain(bulk_step) {
                match driver.propose(encode(time, decision)) {
                    Some(index) => self.decided = index,
                    None => (self.worth_scheduling, self.last_starts.0) = (true, 0),
                }
            }
        }
        if let Some(round) = self.requests.begin_round() {
            driver.confirm_leadership(self.context(round));
        }
    }

    fn scene<'a>(&'a self, state: &'a State, now: i64) -> Scene<'a> {
        Scene { state, up: &self.links.up, promises: &self.promises, now }
    }

    fn pass(&mut self, state: &State, now: i64) -> Option<Kind> {
        let (decisions, promises) = schedule(self.scene(state, now));
        (self.promises, self.nodes_up) = (promises, self.links.up.len());
        // A start that the state turns down would otherwise be proposed again without a pause.
        self.is_pausing = self.last_starts.0 == now && self.last_starts.1 == decisions;
        (!self.is_pausing && decisions != Default::default()).then(|| {
            self.last_starts = (now, decisions.clone());
            Kind::StartRuns(decisions)
        })
    }

    pub fn note_mailed(&mut self, through: u64) {
        self.backlog.push(Kind::MailSent(MailSent { through }));
    }

    fn next_post(&mut self, state: &State) -> Option<Post> {
        let outbox = &state.outbox;
        (outbox.sent >= self.mailing && !outbox.letters.is_empty()).then(|| {
            let letters: Vec<_> = outbox.letters.iter().take(LETTERS_AT_ONCE).cloned().collect();
            self.mailing = outbox.sent + letters.len() as u64;
            let [mailer, sender] = [server::MAILER, server::MAIL_FROM]
                .map(|key| state.setting(key).unwrap_or_default().to_vec());
            Post { mailer, sender, letters, through: self.mailing }
        })
    }

    fn context(&self, round: u64) -> Vec<u8> {
        [self.term.to_be_bytes(), round.to_be_bytes()].concat()
    }

    pub fn follow<T>(&mut self, state: &State, events: &[Event], outputs: &mut Vec<Output<T>>) {
        self.worth_scheduling = true;
        for event in events {
            self.links.follow(state, event);
            self.worth_routing |= match event {
                Event::Recorded(_, Record::Queued(job)) => {
                    job.class.is_routing && job.attributes.get(job::DEPEND).is_some()
                }
                Event::Recorded(..) | Event::Finished(_) => true,
                // A job that is bound for a peer, or back from one, waits in its routing queue for this.
                Event::Answered(..) => !state.peers.known.is_empty(),
                _ => false,
            };
            if matches!(event, Event::Started(_)) {
                self.last_starts.0 = 0;
            }
            if let Event::Started(job) = event
                && job.interactive
            {
                outputs.push(Output::InteractiveStarted(job.id));
            }
            if let Event::Answered(key, answer) = event {
                outputs.extend(
                    self.requests
                        .take_asks(*key)
                        .into_iter()
                        .map(|ticket| Output::Answer(ticket, answer.clone())),
                );
            }
        }
    }

    /// Answers the readers that Raft has confirmed, and sends the nodes what has gathered for them.
    pub fn speak<T>(
        &mut self,
        state: &State,
        position: Position,
        reads: &[ReadState],
        outputs: &mut Vec<Output<T>>,
    ) {
        let context =
            self.requests.open_round().filter(|_| !reads.is_empty()).map(|round| self.context(round));
        if let Some(read) = reads.iter().find(|read| Some(&read.request_ctx) == context.as_ref()) {
            self.requests.confirm(read.index);
        }
        let mut view = None;
        for reader in std::iter::from_fn(|| self.requests.take_answerable(position.index)).flatten() {
            match reader {
                Reader::Ping(link, ping) => self.links.pong(link, ping),
                Reader::View(ticket) => {
                    let view = view.get_or_insert_with(|| {
                        let (up, samples) = (self.links.up.clone(), self.links.samples.clone());
                        Arc::new(View {
                            position,
                            state: state.clone(),
                            up,
                            promises: self.promises.clone(),
                            samples,
                            loads: self.links.loads.clone(),
                        })
                    });
                    outputs.push(Output::View(ticket, Arc::clone(view)));
                }
            }
        }
        outputs.extend(self.next_post(state).map(Output::Mail));
        let stamp = Stamp { cluster: state.cluster.id, epoch: state.cluster.epoch, term: self.term };
        outputs.extend(
            self.links.take_orders().into_iter().map(|(link, orders)| Output::Orders(link, stamp, orders)),
        );
    }

    pub fn leave<T>(self, knows_leader: bool, outputs: &mut Vec<Output<T>>) {
        self.links.close_all(outputs);
        let (asks, reads) = self.requests.abandon();
        let tickets = asks.map(|ask| (ask, true)).chain(reads.map(|read| (read, false)));
        outputs.extend(tickets.map(|(ticket, may_take_effect)| {
            Output::Unavailable(ticket, Unavailable { knows_leader, may_take_effect })
        }));
    }
}
