//! What goes into the core, and what comes out.

use std::sync::Arc;

use imbl::OrdMap;
use qorum_common::{attribute::Attributes, job_id::JobId};
use qorum_proto::{Ask, Cluster, ClusterStatus, Health, Hello, Letter, NodeLoad, Reports, Stamp};
use qorum_scheduler::{Promises, Scene, UpNodes};
use qorum_state::{Answer, Digest, Event, Name, State};
use raft::eraftpb::{Entry, HardState, Message};

use super::{
    LinkId, Order, Samples, Ticket,
    log::{Position, Terms},
};

/// What a head finds on its disk.
pub struct Recovered {
    pub member: u64,
    pub state: State,
    /// The entry that the state is as of.
    pub snapshot: Position,
    pub snapshot_bytes: u64,
    pub hard_state: HardState,
    pub terms: Terms,
}

/// `T` is a received snapshot's history and blobs, wherever the caller keeps them.
#[derive(Debug)]
pub enum Input<T> {
    /// Once every [`super::TICK`], with the state of the disk.
    Tick {
        free_bytes: u64,
        has_room: bool,
    },
    /// Only from this cluster and epoch.
    Raft(Message),
    Health(u64, Health),
    /// A snapshot has arrived whole, with the message that came before it.
    Snapshot(Message, Install<T>),
    /// Whether the snapshot for this member arrived.
    SnapshotSent(u64, bool),
    /// Every [`LogWrite`] up to this number is on stable storage.
    Synced(u64),
    /// The size of the snapshot that was asked for, or None if it could not be saved.
    SnapshotSaved(Option<u64>),
    Digested(u64, Digest),
    Ask(Ticket, Ask),
    Read(Ticket),
    /// Any member answers this, from what it knows.
    Status(Ticket),
    HandOver(u64),
    LinkOpened(LinkId, Name, Hello),
    Reports(LinkId, Reports),
    LinkClosed(LinkId),
    /// Its `qsub -I` is still waiting.
    Attended(JobId),
    /// The letters up to this number are dealt with.
    Mailed(u64),
}

#[derive(Debug)]
pub enum Output<T> {
    Write(LogWrite<T>),
    Send(Message),
    SendHealth(u64, Health),
    /// Send the message, this state and the store, then answer with [`Input::SnapshotSent`].
    SendSnapshot(Message, Position, Box<State>),
    /// What applying the entry at this index did to history, scripts and environments.
    Store(u64, Vec<Event>),
    /// Sync the store, save this state unless a later one is saved, then answer with [`Input::SnapshotSaved`].
    SaveSnapshot(Position, Box<State>),
    /// Remove the log up to this index.
    Compact(u64),
    /// Hash this state, and answer with [`Input::Digested`].
    Digest(u64, Box<State>),
    Answer(Ticket, Answer),
    View(Ticket, Arc<View>),
    Status(Ticket, ClusterStatus),
    Unavailable(Ticket, Unavailable),
    Orders(LinkId, Stamp, Vec<Order>),
    CloseLink(LinkId),
    InteractiveStarted(JobId),
    /// Send these, and answer with [`Input::Mailed`].
    Mail(Post),
    /// This member must not go on.
    Stop(Fault),
}

#[derive(Debug)]
pub struct Post {
    pub mailer: Vec<u8>,
    pub sender: Vec<u8>,
    pub letters: Vec<Letter>,
    /// The number of the last.
    pub through: u64,
}

#[derive(Debug)]
pub struct Install<T> {
    pub position: Position,
    pub state: Box<State>,
    pub store: T,
}

/// To be stored in the order of its fields.
#[derive(Debug)]
pub struct LogWrite<T = std::convert::Infallible> {
    pub number: u64,
    /// The term, and whom this member voted for in it.
    pub vote: (u64, u64),
    /// It replaces the snapshot and the whole log.
    pub install: Option<Install<T>>,
    /// They replace any from the first one's index on.
    pub entries: Vec<Entry>,
    /// See [`Self::commit_before`].
    pub commit: u64,
}

impl<T> LogWrite<T> {
    /// The commit index to store just before an entry, which matters only for the membership.
    ///
    /// Stored before each change, it tells a restarted member of all but the last one, so that it cannot form
    /// a majority of its own. Stored before the empty entry that follows a change, it tells of the last one
    /// too, so that the member does not wait for a majority of a group that is no more.
    pub fn commit_before(&self, entry: &Entry) -> Option<u64> {
        let is_change = entry.entry_type != raft::eraftpb::EntryType::EntryNormal;
        (is_change || entry.data.is_empty()).then(|| self.commit.min(entry.index - 1))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Fault {
    #[error("its log lacks entries that it had acknowledged")]
    LostEntries,
    #[error("its state differs from that of most servers")]
    Diverged,
    #[error("the cluster has moved to version {0}, which needs a later release of Qorum")]
    TooOld(u32),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Unavailable {
    pub knows_leader: bool,
    pub may_take_effect: bool,
}

/// What a reader sees: every change that was acknowledged before it asked.
#[derive(Debug)]
pub struct View {
    pub position: Position,
    pub state: State,
    pub up: UpNodes,
    pub promises: Promises,
    pub samples: Samples,
    pub loads: OrdMap<Name, NodeLoad>,
}

impl View {
    pub fn scene(&self, now: i64) -> Scene<'_> {
        Scene { state: &self.state, up: &self.up, promises: &self.promises, now }
    }
}

/// What a member announces, and what its services check callers against.
#[derive(Clone, Debug, PartialEq)]
pub struct Standing {
    pub cluster: Arc<Cluster>,
    /// The server's.
    pub attributes: Attributes,
    /// The peers that jobs are on their way to.
    pub owed: Vec<Name>,
    pub term: u64,
    pub leading: bool,
    /// Another voter has room and is caught up, so a full disk here is a reason to retry, not to refuse.
    pub could_hand_over: bool,
    /// So many voters are short of disk that the rest are no majority.
    pub majority_lacks_room: bool,
}

impl Standing {
    pub fn stamp(&self) -> Stamp {
        Stamp { cluster: self.cluster.id, epoch: self.cluster.epoch, term: self.term }
    }
}
