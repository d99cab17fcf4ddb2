//! The head's synchronous core: inputs in, outputs out, with no I/O, clock or thread of its own.
//!
//! The caller gives it any number of [`Input`]s, calls [`Head::flush`], and carries out the [`Output`]s in
//! order. Whatever arrives during one disk sync shares the next.

mod driver;
mod links;
pub mod log;
mod requests;

use std::sync::Arc;

use imbl::OrdMap;
use prost::Message as _;
use qorum_common::job_id::JobId;
use qorum_proto::{Ask, Command, Hello, Reports, Sample, Stamp, StartRuns, command};
use qorum_scheduler::UpNodes;
use qorum_state::{Answer, Digest, Event, Name, State};
use raft::eraftpb::{Entry, HardState, Message};

use driver::Driver;
pub use driver::TICK;
use links::Links;
pub use links::{LinkId, Order};
use log::{LogReader, Position, Terms};
use requests::Requests;
pub use requests::Ticket;

/// The log may grow to this, or to the size of the last snapshot, before the next one.
const LEAST_SNAPSHOT_INTERVAL_BYTES: u64 = 4 << 20;
const LONGEST_EXPIRY_INTERVAL_SECONDS: i64 = 60;

/// What a head finds on its disk.
pub struct Recovered {
    pub state: State,
    /// The entry that the state is as of.
    pub snapshot: Position,
    pub snapshot_bytes: u64,
    pub hard_state: HardState,
    pub terms: Terms,
}

#[derive(Debug)]
pub enum Input {
    /// Once every [`TICK`].
    Tick,
    Raft(Message),
    /// Every [`LogWrite`] up to this number is on stable storage.
    Synced(u64),
    /// The size of the snapshot that was asked for, or None if it could not be saved.
    SnapshotSaved(Option<u64>),
    Ask(Ticket, Ask),
    Read(Ticket),
    LinkOpened(LinkId, Name, Hello),
    Reports(LinkId, Reports),
    LinkClosed(LinkId),
}

#[derive(Debug)]
pub enum Output {
    Write(LogWrite),
    Send(Message),
    /// What applying the entry at this index did to history, scripts and environments.
    Store(u64, Vec<Event>),
    /// Sync the store, save this state, then answer with [`Input::SnapshotSaved`].
    SaveSnapshot(Position, Box<State>),
    /// Remove the log up to this index.
    Compact(u64),
    Answer(Ticket, Answer),
    View(Ticket, Arc<View>),
    Unavailable(Ticket, Unavailable),
    Orders(LinkId, Stamp, Vec<Order>),
    CloseLink(LinkId),
}

#[derive(Debug)]
pub struct LogWrite {
    pub number: u64,
    /// The term, and whom this member voted for in it.
    pub vote: (u64, u64),
    /// They replace any from the first one's index on.
    pub entries: Vec<Entry>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Unavailable {
    pub leader: Option<u64>,
    pub may_take_effect: bool,
}

/// What a reader sees: every change that was acknowledged before it asked.
#[derive(Debug)]
pub struct View {
    pub state: State,
    pub up: UpNodes,
    pub samples: OrdMap<JobId, Arc<Sample>>,
}

pub struct Head<R: LogReader> {
    driver: Driver<R>,
    state: State,
    applied: Position,
    office: Option<Office>,
    snapshots: Snapshots,
    outputs: Vec<Output>,
}

/// What a head has only while it leads, from its first applied entry of the term.
#[derive(Default)]
struct Office {
    term: u64,
    requests: Requests,
    links: Links,
    /// Commands of its own that Raft had no room for.
    backlog: Vec<command::Kind>,
    /// The index of the last start or bulk step. The next is decided only once that is applied.
    decided: u64,
    worth_scheduling: bool,
    last_expiry: i64,
}

struct Snapshots {
    last: u64,
    last_bytes: u64,
    log_bytes_since: u64,
    saving: Option<u64>,
}

impl<R: LogReader> Head<R> {
    pub fn new(id: u64, reader: R, recovered: Recovered) -> raft::Result<Self> {
        let Recovered { state, snapshot, snapshot_bytes, hard_state, terms } = recovered;
        let voters = state.members.iter().map(|member| member.id).collect();
        Ok(Self {
            driver: Driver::new(id, voters, reader, snapshot, hard_state, terms)?,
            state,
            applied: snapshot,
            office: None,
            snapshots: Snapshots {
                last: snapshot.index,
                last_bytes: snapshot_bytes,
                log_bytes_since: 0,
                saving: None,
            },
            outputs: Vec::new(),
        })
    }

    pub fn state(&self) -> &State {
        &self.state
    }

    pub fn stamp(&self) -> Stamp {
        Stamp {
            cluster: self.state.cluster,
            epoch: self.state.epoch,
            term: self.office.as_ref().map_or(0, |office| office.term),
        }
    }

    /// `time` is in seconds since 1970.
    pub fn handle(&mut self, input: Input, time: i64) {
        let unavailable = Unavailable { leader: self.driver.leader(), may_take_effect: false };
        match (input, &mut self.office) {
            (Input::Tick, _) => self.driver.tick(),
            (Input::Raft(message), _) => self.driver.step(message),
            (Input::Synced(number), _) => self.driver.synced(number, &mut self.outputs),
            (Input::SnapshotSaved(bytes), _) => self.snapshot_saved(bytes),
            (Input::Ask(ticket, ask), Some(office)) => {
                let key = Digest::from_bytes(&ask.key);
                match self
                    .driver
                    .propose(Command { time, kind: Some(command::Kind::Ask(ask)) }.encode_to_vec())
                {
                    Some(_) => office.requests.add_ask(key, ticket),
                    None => self.outputs.push(Output::Unavailable(ticket, unavailable)),
                }
            }
            (Input::Read(ticket), Some(office)) => office.requests.add_read(ticket),
            (Input::LinkOpened(link, name, hello), Some(office)) => {
                office.links.open(&self.state, link, name, hello, &mut self.outputs);
                office.worth_scheduling = true;
            }
            (Input::Reports(link, reports), Some(office)) => office.links.report(&self.state, link, reports),
            (Input::LinkClosed(link), Some(office)) => office.links.close(link),
            (Input::Ask(ticket, _) | Input::Read(ticket), None) => {
                self.outputs.push(Output::Unavailable(ticket, unavailable))
            }
            (Input::LinkOpened(link, ..), None) => self.outputs.push(Output::CloseLink(link)),
            (Input::Reports(..) | Input::LinkClosed(_), None) => {}
        }
        self.check_office();
    }

    /// Does a bounded amount of work. Call it again while [`Self::has_work`].
    pub fn flush(&mut self, time: i64) -> Vec<Output> {
        self.lead(time);
        let settled = self.driver.advance(&mut self.outputs);
        if !settled.entries.is_empty() {
            settled.entries.into_iter().for_each(|entry| self.apply(entry));
            self.driver.applied(self.applied.index);
            self.consider_snapshot();
            self.lead(time);
        }
        let stamp = self.stamp();
        if let Some(office) = &mut self.office {
            for read in settled.reads {
                let round =
                    read.request_ctx.strip_prefix(&office.term.to_be_bytes()).and_then(<[u8]>::first_chunk);
                round
                    .into_iter()
                    .for_each(|round| office.requests.confirm(u64::from_be_bytes(*round), read.index));
            }
            while let Some(tickets) = office.requests.take_answerable_reads(self.applied.index) {
                let (up, samples) = (office.links.up.clone(), office.links.samples.clone());
                let view = Arc::new(View { state: self.state.clone(), up, samples });
                self.outputs
                    .extend(tickets.into_iter().map(|ticket| Output::View(ticket, Arc::clone(&view))));
            }
            let orders = office.links.take_orders().into_iter();
            self.outputs.extend(orders.map(|(link, orders)| Output::Orders(link, stamp, orders)));
        }
        std::mem::take(&mut self.outputs)
    }

    pub fn has_work(&self) -> bool {
        self.driver.has_work()
    }

    fn check_office(&mut self) {
        let leading = self.driver.leading();
        if let Some(mut office) = self.office.take_if(|office| Some(office.term) != leading) {
            tracing::info!(term = office.term, "no longer the leader");
            office.links.close_all(&mut self.outputs);
            let leader = self.driver.leader();
            let (asks, reads) = office.requests.abandon();
            for (ticket, may_take_effect) in
                asks.map(|ask| (ask, true)).chain(reads.map(|read| (read, false)))
            {
                self.outputs.push(Output::Unavailable(ticket, Unavailable { leader, may_take_effect }));
            }
        }
        if self.office.is_none() && leading == Some(self.applied.term) {
            tracing::info!(term = self.applied.term, "now the leader");
            self.office = Some(Office { term: self.applied.term, ..Office::default() });
        }
    }

    fn apply(&mut self, entry: Entry) {
        self.applied = Position { index: entry.index, term: entry.term };
        self.snapshots.log_bytes_since += log::weight(&entry) as u64;
        // A new leader's first entry is empty.
        if entry.data.is_empty() {
            return self.check_office();
        }
        let command =
            Command::decode(entry.data).expect("a head encoded this entry, and the log is checksummed");
        let mut events = Vec::new();
        self.state.apply(command, &mut events);
        // The store comes first, so that whoever is told of a change finds all of it.
        let first_output = self.outputs.len();
        if let Some(office) = &mut self.office {
            office.worth_scheduling = true;
            for event in &events {
                office.links.follow(&self.state, event);
                if let Event::Answered(key, answer) = event {
                    let tickets = office.requests.take_asks(*key).into_iter();
                    self.outputs.extend(tickets.map(|ticket| Output::Answer(ticket, answer.clone())));
                }
            }
        }
        events.retain(Event::changes_store);
        if !events.is_empty() {
            self.outputs.insert(first_output, Output::Store(entry.index, events));
        }
    }

    /// Proposes what the leader does of its own accord.
    fn lead(&mut self, time: i64) {
        let Some(office) = &mut self.office else { return };
        let mut propose = |kind| self.driver.propose(Command { time, kind: Some(kind) }.encode_to_vec());
        office.backlog.extend(office.links.take_proposals());
        office.backlog.retain(|kind| propose(kind.clone()).is_none());

        if self.applied.index >= office.decided {
            let decision = if self.state.has_bulk_in_progress() {
                Some(command::Kind::ContinueBulk(Default::default()))
            } else if std::mem::take(&mut office.worth_scheduling) {
                let starts = qorum_scheduler::schedule(&self.state, &office.links.up);
                (!starts.is_empty()).then_some(command::Kind::StartRuns(StartRuns { starts }))
            } else {
                None
            };
            match decision.map(&mut propose) {
                Some(Some(index)) => office.decided = index,
                Some(None) => office.worth_scheduling = true,
                None => {}
            }
        }

        if time != office.last_expiry {
            let interval = (self.state.history_seconds() / 2).clamp(1, LONGEST_EXPIRY_INTERVAL_SECONDS);
            if (time - office.last_expiry).abs() >= interval {
                office.last_expiry = time;
                propose(command::Kind::ExpireHistory(Default::default()));
            }
        }
        if let Some(round) = office.requests.begin_round() {
            self.driver.confirm_leadership([office.term.to_be_bytes(), round.to_be_bytes()].concat());
        }
    }

    fn consider_snapshot(&mut self) {
        let snapshots = &mut self.snapshots;
        if snapshots.saving.is_none()
            && snapshots.log_bytes_since > snapshots.last_bytes.max(LEAST_SNAPSHOT_INTERVAL_BYTES)
        {
            (snapshots.saving, snapshots.log_bytes_since) = (Some(self.applied.index), 0);
            self.outputs.push(Output::SaveSnapshot(self.applied, Box::new(self.state.clone())));
        }
    }

    fn snapshot_saved(&mut self, bytes: Option<u64>) {
        let Some((index, bytes)) = self.snapshots.saving.take().zip(bytes) else { return };
        // In a group, the log goes back one snapshot further, for a member that is a little behind.
        let compacted = if self.state.members.len() > 1 { self.snapshots.last } else { index };
        (self.snapshots.last, self.snapshots.last_bytes) = (index, bytes);
        self.driver.compact(compacted);
        self.outputs.push(Output::Compact(compacted));
    }
}
