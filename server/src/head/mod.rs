//! The head's synchronous core: inputs in, outputs out, with no I/O, clock or thread of its own.
//!
//! The caller gives it any number of [`Input`]s, calls [`Head::flush`], and carries out the [`Output`]s in
//! order. Whatever arrives during one disk sync shares the next.

mod attendance;
mod driver;
mod group;
mod io;
mod links;
pub mod log;
mod office;
mod requests;
mod samples;
mod silence;
mod steward;

use std::{cell::Cell, sync::Arc};

use prost::Message as _;
use qorum_proto::{ClusterStatus, Command, cluster_status::MemberStatus};
use qorum_state::{Event, State};
use raft::eraftpb::{Entry, EntryType, Message, MessageType};

use driver::Driver;
pub use driver::TICK;
use group::Group;
pub use io::{Fault, Input, Install, LogWrite, Output, Post, Recovered, Standing, Unavailable, View};
pub use links::{Launching, LinkId, Order};
use log::{LogReader, Position};
use office::Office;
use requests::Reader;
pub use requests::Ticket;
pub use samples::Samples;

/// The log may grow to this, or to the size of the last snapshot, before the next one.
const SNAPSHOT_INTERVAL_BYTES: u64 = 4 << 20;

thread_local! {
    /// The index of the entry being applied, so that a crash can name it.
    pub static APPLYING: Cell<Option<u64>> = const { Cell::new(None) };
}

pub struct Head<R: LogReader, T> {
    driver: Driver<R>,
    state: State,
    applied: Position,
    group: Group,
    office: Option<Office>,
    snapshots: Snapshots,
    /// A leader's snapshot that Raft has accepted and is about to hand over.
    incoming: Option<Install<T>>,
    is_digesting: bool,
    outputs: Vec<Output<T>>,
}

struct Snapshots {
    interval_bytes: u64,
    last: u64,
    last_bytes: u64,
    log_bytes_since: u64,
    saving: Option<u64>,
}

/// Applies one entry to the state. A leader's first is empty, as is the one after a change of membership.
pub fn apply(state: &mut State, entry: &Entry) -> Vec<Event> {
    let encoded = if entry.entry_type == EntryType::EntryNormal { &entry.data } else { &entry.context };
    let mut events = Vec::new();
    if !encoded.is_empty() {
        APPLYING.set(Some(entry.index));
        state.apply(Command::decode(encoded.clone()).expect("a head encoded this entry"), &mut events);
        APPLYING.set(None);
    }
    events
}

impl<R: LogReader, T> Head<R, T> {
    pub fn new(reader: R, recovered: Recovered) -> raft::Result<Self> {
        let Recovered { member, state, snapshot, snapshot_bytes, hard_state, terms } = recovered;
        let mut head = Self {
            driver: Driver::new(member, &state.cluster, reader, snapshot, hard_state, terms)?,
            state,
            applied: snapshot,
            group: Group::new(member),
            office: None,
            snapshots: Snapshots {
                interval_bytes: SNAPSHOT_INTERVAL_BYTES,
                last: snapshot.index,
                last_bytes: snapshot_bytes,
                log_bytes_since: 0,
                saving: None,
            },
            incoming: None,
            is_digesting: false,
            outputs: Vec::new(),
        };
        head.check_version();
        Ok(head)
    }

    /// A simulation takes snapshots far more often than a site.
    pub fn set_snapshot_interval(&mut self, bytes: u64) {
        self.snapshots.interval_bytes = bytes;
    }

    pub fn state(&self) -> &State {
        &self.state
    }

    pub fn applied(&self) -> Position {
        self.applied
    }

    pub fn standing(&self) -> Standing {
        let cluster = &self.state.cluster;
        let lacking = cluster
            .voters()
            .filter(|voter| self.group.health(voter.id).is_some_and(|health| !health.has_room));
        Standing {
            cluster: Arc::clone(cluster),
            attributes: self.state.attributes.clone(),
            owed: self.state.peers.departures.keys().cloned().collect(),
            term: self.driver.term(),
            leading: self.office.is_some(),
            could_hand_over: self.office.as_ref().is_some_and(|office| office.steward.has_fit_voter(cluster)),
            majority_lacks_room: cluster.voters().count() > 1
                && 2 * lacking.count() >= cluster.voters().count(),
        }
    }

    /// `time` is in seconds since 1970.
    pub fn handle(&mut self, input: Input<T>, time: i64) {
        let unavailable =
            Unavailable { knows_leader: self.driver.leader().is_some(), may_take_effect: false };
        match (input, &mut self.office) {
            (Input::Tick { free_bytes, has_room }, _) => self.tick(free_bytes, has_room, time),
            (Input::Raft(message), _) if self.driver.shows_lost_entries(&message) => {
                self.outputs.push(Output::Stop(Fault::LostEntries))
            }
            (Input::Raft(message), _) if message.msg_type == MessageType::MsgSnapshot => {}
            (Input::Raft(message), _) => self.driver.step(message),
            (Input::Health(member, health), _) => self.group.hear(member, health),
            (Input::Snapshot(message, install), _) => {
                self.driver.step(message);
                if self.driver.is_installing(install.position.index) {
                    self.incoming = Some(install);
                }
            }
            (Input::SnapshotSent(member, arrived), _) => self.driver.snapshot_sent(member, arrived),
            (Input::Synced(number), _) => self.driver.synced(number),
            (Input::SnapshotSaved(bytes), _) => self.snapshot_saved(bytes),
            (Input::Digested(index, digest), _) => {
                self.is_digesting = false;
                self.group.set_digest(index, digest);
            }
            (Input::Status(ticket), _) => self.outputs.push(Output::Status(ticket, self.status())),
            (Input::Ask(ticket, ask), Some(office)) => {
                if !office.ask(&mut self.driver, ticket, ask, time) {
                    self.outputs.push(Output::Unavailable(ticket, unavailable));
                }
            }
            (Input::Read(ticket), Some(office)) => office.requests.add_reader(Reader::View(ticket)),
            (Input::HandOver(member), Some(_)) => self.driver.hand_over(member),
            (Input::LinkOpened(link, name, hello), Some(office)) => {
                office.links.open(&self.state, link, name, hello, &mut self.outputs);
                office.worth_scheduling = true;
            }
            (Input::Reports(link, reports), Some(office)) => {
                reports
                    .ping
                    .into_iter()
                    .for_each(|ping| office.requests.add_reader(Reader::Ping(link, ping)));
                office.links.report(&self.state, link, reports);
            }
            (Input::Attended(job), Some(office)) => office.attendance.hear(job),
            (Input::Mailed(through), Some(office)) => office.note_mailed(through),
            (Input::LinkClosed(link), Some(office)) => office.links.close(link),
            (Input::Ask(ticket, _) | Input::Read(ticket), None) => {
                self.outputs.push(Output::Unavailable(ticket, unavailable))
            }
            (Input::LinkOpened(link, ..), None) => self.outputs.push(Output::CloseLink(link)),
            (
                Input::HandOver(_)
                | Input::Reports(..)
                | Input::LinkClosed(_)
                | Input::Attended(_)
                | Input::Mailed(_),
                None,
            ) => {}
        }
        self.check_office();
    }

    /// Does a bounded amount of work. Call it again while [`Self::has_work`].
    pub fn flush(&mut self, time: i64) -> Vec<Output<T>> {
        self.propose(time);
        let settled = self.driver.advance();
        let install = settled.snapshot.map(|_| self.install());
        if let Some(LogWrite { number, vote, entries, commit, .. }) = settled.write {
            self.outputs.push(Output::Write(LogWrite { number, vote, install, entries, commit }));
        }
        self.send_messages();
        if !settled.entries.is_empty() {
            settled.entries.iter().for_each(|entry| self.apply(entry));
            self.driver.applied(self.applied);
            self.consider_snapshot();
        }
        if let Some(office) = &mut self.office {
            office.speak(&self.state, self.applied, &settled.reads, &mut self.outputs);
        }
        self.propose(time);
        std::mem::take(&mut self.outputs)
    }

    pub fn has_work(&self) -> bool {
        self.driver.has_work()
    }

    fn propose(&mut self, time: i64) {
        if let Some(office) = &mut self.office {
            office.propose(&mut self.driver, &self.state, self.applied.index, time);
        }
    }

    fn tick(&mut self, free_bytes: u64, has_room: bool, time: i64) {
        self.driver.tick();
        self.check_office();
        let own = &mut self.group.own;
        (own.applied, own.free_bytes, own.has_room, own.stalled) =
            (self.applied.index, free_bytes, has_room, self.driver.is_stalled());
        if self.group.tick() {
            let others = self.state.cluster.members.iter().filter(|member| member.id != self.group.me);
            self.outputs.extend(others.map(|member| Output::SendHealth(member.id, self.group.own.clone())));
            if self.group.is_outvoted(&self.state.cluster) {
                self.outputs.push(Output::Stop(Fault::Diverged));
            }
        }
        if let Some(office) = &mut self.office {
            office.tick(&mut self.driver, &self.state, &self.group, time, &mut self.outputs);
        }
    }

    fn send_messages(&mut self) {
        for message in self.driver.take_messages() {
            let output = if message.msg_type == MessageType::MsgSnapshot {
                self.snapshot_for(message)
            } else {
                Output::Send(message)
            };
            self.outputs.push(output);
        }
    }

    /// The state as it is now, which may be later than when Raft asked for it.
    fn snapshot_for(&self, mut message: Message) -> Output<T> {
        let metadata = message.mut_snapshot().mut_metadata();
        (metadata.index, metadata.term) = (self.applied.index, self.applied.term);
        metadata.set_conf_state(driver::conf_state(&self.state.cluster));
        Output::SendSnapshot(message, self.applied, Box::new(self.state.clone()))
    }

    fn install(&mut self) -> Install<T> {
        let install = self.incoming.take().expect("Raft is shown a snapshot only together with its state");
        tracing::info!(index = install.position.index, "taking the leader's snapshot");
        (self.state, self.applied) = ((*install.state).clone(), install.position);
        (self.snapshots.last, self.snapshots.log_bytes_since) = (install.position.index, 0);
        self.driver.rank_in(&self.state.cluster);
        self.check_version();
        install
    }

    fn check_office(&mut self) {
        let leading = self.driver.leading();
        if let Some(office) = self.office.take_if(|office| Some(office.term) != leading) {
            tracing::info!(term = office.term, "no longer the leader");
            office.leave(self.driver.leader().is_some(), &mut self.outputs);
        }
        if self.office.is_none() && leading == Some(self.applied.term) {
            tracing::info!(term = self.applied.term, "now the leader");
            self.office = Some(Office::new(self.applied.term));
        }
    }

    fn check_version(&mut self) {
        if self.state.cluster.version > qorum_state::VERSION {
            self.outputs.push(Output::Stop(Fault::TooOld(self.state.cluster.version)));
        }
    }

    fn apply(&mut self, entry: &Entry) {
        self.applied = Position { index: entry.index, term: entry.term };
        self.snapshots.log_bytes_since += log::weight(entry) as u64;
        let mut events = apply(&mut self.state, entry);
        if entry.entry_type != EntryType::EntryNormal {
            self.driver.apply_suffrage(entry);
            self.driver.rank_in(&self.state.cluster);
        }
        self.check_version();
        self.check_office();
        if events.iter().any(|event| matches!(event, Event::CheckState))
            && !std::mem::replace(&mut self.is_digesting, true)
        {
            self.outputs.push(Output::Digest(entry.index, Box::new(self.state.clone())));
        }
        // The store comes first, so that whoever is told of a change finds all of it.
        let first_output = self.outputs.len();
        if let Some(office) = &mut self.office {
            office.follow(&self.state, &events, &mut self.outputs);
        }
        events.retain(Event::changes_store);
        if !events.is_empty() {
            self.outputs.insert(first_output, Output::Store(entry.index, events));
        }
    }

    fn consider_snapshot(&mut self) {
        let snapshots = &mut self.snapshots;
        if snapshots.saving.is_none()
            && snapshots.log_bytes_since > snapshots.last_bytes.max(snapshots.interval_bytes)
        {
            (snapshots.saving, snapshots.log_bytes_since) = (Some(self.applied.index), 0);
            self.outputs.push(Output::SaveSnapshot(self.applied, Box::new(self.state.clone())));
        }
    }

    fn snapshot_saved(&mut self, bytes: Option<u64>) {
        let saved = self.snapshots.saving.take().zip(bytes);
        let Some((index, bytes)) = saved.filter(|(index, _)| *index > self.snapshots.last) else { return };
        // In a group, the log goes back one snapshot further, for a member that is a little behind.
        let compacted = if self.state.cluster.members.len() > 1 { self.snapshots.last } else { index };
        (self.snapshots.last, self.snapshots.last_bytes) = (index, bytes);
        // A member that is being sent a snapshot will need the entries after it.
        if !self.driver.is_sending_snapshot() {
            self.driver.compact(compacted);
            self.outputs.push(Output::Compact(compacted));
        }
    }

    fn status(&self) -> ClusterStatus {
        let cluster = &self.state.cluster;
        let applied = |id| self.group.last_health(id).map_or(0, |health| health.applied);
        let furthest = cluster.members.iter().map(|member| applied(member.id)).max().unwrap_or(0);
        let members = cluster.members.iter().map(|member| MemberStatus {
            id: member.id,
            health: self.group.last_health(member.id).cloned(),
            answering: self.group.health(member.id).is_some(),
            lag: match self.office {
                Some(_) => self.applied.index.saturating_sub(self.driver.matched(member.id)),
                None => furthest - applied(member.id),
            },
        });
        ClusterStatus {
            cluster: Some((**cluster).clone()),
            term: self.driver.term(),
            leader: self.driver.leader().unwrap_or(0),
            answered_by: self.group.me,
            members: members.collect(),
            ..ClusterStatus::default()
        }
    }
}
