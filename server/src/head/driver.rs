//! Drives raft-rs with writes that happen elsewhere: it hands out what to write and what to send, and
//! holds back each message that must wait for a sync.

use std::{collections::VecDeque, time::Duration};

use protobuf::Message as _;
use qorum_proto::{Cluster, SetSuffrage, member::Suffrage};
use raft::{
    RawNode, ReadState, SnapshotStatus, StateRole,
    eraftpb::{ConfChange, ConfChangeType, ConfState, Entry, HardState, Message, MessageType},
};

use super::{
    LogWrite,
    log::{Log, LogReader, Position, Terms},
};

pub const TICK: Duration = Duration::from_millis(50);
pub const TICKS_PER_SECOND: u64 = 20;
const HEARTBEAT_TICKS: usize = 2;
/// A leader that hears from no majority for this long steps down, and until then its followers vote for no other.
const LEASE_TICKS: usize = 14;
/// The member that is first in order of preference stands after this, and each other a little later.
/// raft-rs's own `priority` is a veto, and can leave a healthy majority without a leader.
const FIRST_ELECTION_TICKS: usize = 16;
const STAGGER_TICKS: usize = 3;
const LAST_RANK: usize = 8;
const STALL_TICKS: u64 = 2 * TICKS_PER_SECOND;
const MESSAGE_BYTES: u64 = 1 << 20;
const APPLY_BYTES: u64 = 256 << 10;
const UNCOMMITTED_BYTES: u64 = 256 << 20;

/// A Ready that raft-rs has not yet been told is on disk.
struct Unsynced {
    number: u64,
    /// The tick at which its write was handed out, if it has one.
    written: Option<u64>,
    vote: (u64, u64),
    messages: Vec<Message>,
}

pub struct Driver<R: LogReader> {
    node: RawNode<Log<R>>,
    unsynced: VecDeque<Unsynced>,
    synced_vote: (u64, u64),
    election_ticks: usize,
    ticks: u64,
    outbox: Vec<Message>,
}

/// What one round of Raft has settled.
#[derive(Default)]
pub struct Settled {
    pub write: Option<LogWrite>,
    /// Raft has taken a snapshot from the leader in place of its log.
    pub snapshot: Option<Position>,
    pub entries: Vec<Entry>,
    pub reads: Vec<ReadState>,
}

pub fn conf_state(cluster: &Cluster) -> ConfState {
    let with = |suffrage| {
        cluster.members.iter().filter(move |member| member.suffrage() == suffrage).map(|member| member.id)
    };
    ConfState::from((with(Suffrage::Voter), with(Suffrage::Learner)))
}

impl<R: LogReader> Driver<R> {
    pub fn new(
        id: u64,
        cluster: &Cluster,
        reader: R,
        snapshot: Position,
        mut hard_state: HardState,
        terms: Terms,
    ) -> raft::Result<Self> {
        let config = raft::Config {
            id,
            applied: snapshot.index,
            heartbeat_tick: HEARTBEAT_TICKS,
            election_tick: LEASE_TICKS,
            min_election_tick: FIRST_ELECTION_TICKS,
            max_election_tick: FIRST_ELECTION_TICKS + LAST_RANK * STAGGER_TICKS + 1,
            pre_vote: true,
            check_quorum: true,
            max_size_per_msg: MESSAGE_BYTES,
            max_committed_size_per_ready: APPLY_BYTES,
            max_uncommitted_size: UNCOMMITTED_BYTES,
            ..raft::Config::default()
        };
        hard_state.commit = hard_state.commit.max(snapshot.index);
        if hard_state.term < snapshot.term {
            (hard_state.term, hard_state.vote) = (snapshot.term, raft::INVALID_ID);
        }
        let synced_vote = (hard_state.term, hard_state.vote);
        let log = Log::new(reader, hard_state, conf_state(cluster), terms);
        let node = RawNode::new(&config, log, &slog::Logger::root(Warnings, slog::o!()))?;
        let mut driver = Self {
            node,
            unsynced: VecDeque::new(),
            synced_vote,
            election_ticks: 0,
            ticks: 0,
            outbox: Vec::new(),
        };
        driver.rank_in(cluster);
        if cluster.voters().map(|voter| voter.id).eq([id]) {
            driver.node.campaign()?;
        }
        Ok(driver)
    }

    pub fn rank_in(&mut self, cluster: &Cluster) {
        let mut voters: Vec<_> = cluster.voters().collect();
        voters.sort_by_key(|voter| voter.witness);
        let rank = voters.iter().position(|voter| voter.id == self.node.raft.id).unwrap_or(LAST_RANK);
        self.election_ticks = FIRST_ELECTION_TICKS + rank.min(LAST_RANK) * STAGGER_TICKS;
    }

    pub fn term(&self) -> u64 {
        self.node.raft.term
    }

    /// The term in which this member leads, if it does.
    pub fn leading(&self) -> Option<u64> {
        (self.node.raft.state == StateRole::Leader).then_some(self.term())
    }

    pub fn leader(&self) -> Option<u64> {
        Some(self.node.raft.leader_id).filter(|id| *id != raft::INVALID_ID)
    }

    pub fn ticks(&self) -> u64 {
        self.ticks
    }

    pub fn last_index(&self) -> u64 {
        self.node.raft.raft_log.last_index()
    }

    /// How far a member's log is known to match this leader's.
    pub fn matched(&self, member: u64) -> u64 {
        self.node.raft.prs().get(member).map_or(0, |progress| progress.matched)
    }

    pub fn is_sending_snapshot(&self) -> bool {
        self.leading().is_some()
            && self.node.raft.prs().iter().any(|(_, progress)| progress.pending_snapshot != 0)
    }

    pub fn is_stalled(&self) -> bool {
        self.unsynced
            .front()
            .and_then(|oldest| oldest.written)
            .is_some_and(|since| self.ticks - since >= STALL_TICKS)
    }

    pub fn tick(&mut self) {
        self.ticks += 1;
        // Ranks keep members from standing together, so chance is not needed, and a simulation can replay.
        self.node.raft.set_randomized_election_timeout(self.election_ticks);
        if !self.would_lead_unsynced() {
            self.node.tick();
        }
    }

    /// raft-rs counts on a new leader's log being synced, since the requests for votes waited for that.
    /// A sole voter sends none.
    fn would_lead_unsynced(&self) -> bool {
        let raft = &self.node.raft;
        self.leading().is_none() && raft.prs().is_singleton() && raft.raft_log.persisted < self.last_index()
    }

    /// Whether a leader counts on entries that this member acknowledged and no longer has.
    pub fn shows_lost_entries(&self, message: &Message) -> bool {
        message.msg_type == MessageType::MsgHeartbeat
            && message.to == self.node.raft.id
            && message.term >= self.term()
            && message.commit > self.last_index()
    }

    pub fn step(&mut self, message: Message) {
        if message.msg_type == MessageType::MsgTimeoutNow && self.would_lead_unsynced() {
            return;
        }
        // A member that this one's id has replaced may still be written to at this address.
        if message.to == self.node.raft.id
            && let Err(error) = self.node.step(message)
        {
            tracing::debug!(%error, "ignored a Raft message");
        }
    }

    /// Whether Raft has accepted the snapshot at this index, and has yet to hand it over.
    pub fn is_installing(&self, index: u64) -> bool {
        self.node.snap().is_some_and(|snapshot| snapshot.get_metadata().index == index)
    }

    /// The entry's index. None if too much is uncommitted, or the lead is being handed over.
    pub fn propose(&mut self, data: Vec<u8>) -> Option<u64> {
        self.leading()?;
        self.node.propose(Vec::new(), data).ok().map(|()| self.last_index())
    }

    /// Unless another is still to be applied. `command` is what the state applies along with it.
    pub fn propose_suffrage(&mut self, change: SetSuffrage, command: Vec<u8>) {
        let change_type = match change.suffrage() {
            Suffrage::None => ConfChangeType::RemoveNode,
            Suffrage::Learner => ConfChangeType::AddLearnerNode,
            Suffrage::Voter => ConfChangeType::AddNode,
        };
        if !self.node.raft.has_pending_conf() {
            let change = ConfChange { change_type, node_id: change.member, ..ConfChange::default() };
            let _ = self.node.propose_conf_change(command, change);
        }
    }

    pub fn apply_suffrage(&mut self, entry: &Entry) {
        let change = ConfChange::parse_from_bytes(&entry.data).expect("a head encoded this entry");
        self.node.apply_conf_change(&change).expect("the leader never removes the last voter");
        // No leader proposes its own leaving, but one may inherit it. raft-rs would let it lead on.
        if self.leading().is_some() && !self.node.raft.promotable() {
            self.node.raft.become_follower(self.term(), raft::INVALID_ID);
        }
        // See `LogWrite::commit_before`. Unlike a proposal, this is not dropped during a handover.
        if self.leading().is_some() && self.node.raft.append_entry(&mut [Entry::default()]) {
            self.node.raft.bcast_append();
        }
    }

    pub fn confirm_leadership(&mut self, context: Vec<u8>) {
        self.node.read_index(context);
    }

    pub fn hand_over(&mut self, member: u64) {
        self.node.transfer_leader(member);
    }

    pub fn snapshot_sent(&mut self, member: u64, arrived: bool) {
        self.node
            .report_snapshot(member, if arrived { SnapshotStatus::Finish } else { SnapshotStatus::Failure });
    }

    pub fn compact(&mut self, index: u64) {
        self.node.mut_store().compact(index);
    }

    pub fn has_work(&self) -> bool {
        self.node.has_ready()
    }

    pub fn take_messages(&mut self) -> Vec<Message> {
        std::mem::take(&mut self.outbox)
    }

    /// The caller applies the entries, then calls [`Self::applied`].
    pub fn advance(&mut self) -> Settled {
        if !self.node.has_ready() {
            return Settled::default();
        }
        let mut ready = self.node.ready();
        let (number, vote) = (ready.number(), (self.term(), self.node.raft.vote));
        self.outbox.extend(ready.take_messages());
        // The answer to a heartbeat promises nothing about the log, so a slow disk need not cost the leader its lease.
        let is_prompt = |message: &Message| {
            message.msg_type == MessageType::MsgHeartbeatResponse && vote == self.synced_vote
        };
        let (prompt, messages): (Vec<_>, _) =
            ready.take_persisted_messages().into_iter().partition(is_prompt);
        self.outbox.extend(prompt);

        let mut settled = Settled {
            entries: ready.take_committed_entries(),
            reads: ready.take_read_states(),
            ..Settled::default()
        };
        if !ready.snapshot().is_empty() {
            let metadata = ready.snapshot().get_metadata();
            let position = Position { index: metadata.index, term: metadata.term };
            self.node.mut_store().reset(position);
            // Before it stands, raft-rs reads the entries after this mark. Its own setter waits for the sync.
            self.node.raft.raft_log.applied = position.index;
            settled.snapshot = Some(position);
        }
        if ready.must_sync() {
            let entries = ready.take_entries();
            self.node.mut_store().append(&entries);
            let commit = self.node.raft.raft_log.committed;
            settled.write = Some(LogWrite { number, vote, commit, install: None, entries });
        }
        self.unsynced.push_back(Unsynced {
            number,
            written: ready.must_sync().then_some(self.ticks),
            vote,
            messages,
        });
        self.node.advance_append_async(ready);
        self.synced(0);
        settled
    }

    pub fn applied(&mut self, position: Position) {
        self.node.advance_apply_to(position.index);
        self.node.mut_store().set_applied(position);
    }

    /// Every write up to this number is on stable storage.
    pub fn synced(&mut self, number: u64) {
        while let Some(done) =
            self.unsynced.pop_front_if(|next| next.written.is_none() || next.number <= number)
        {
            self.node.on_persist_ready(done.number);
            self.synced_vote = done.vote;
            self.outbox.extend(done.messages);
        }
    }
}

/// Passes on what raft-rs has to say when something is wrong.
struct Warnings;

impl slog::Drain for Warnings {
    type Ok = ();
    type Err = slog::Never;

    fn log(&self, record: &slog::Record, _: &slog::OwnedKVList) -> Result<(), slog::Never> {
        if record.level().is_at_least(slog::Level::Warning) {
            tracing::warn!(target: "raft", "{}", record.msg());
        }
        Ok(())
    }
}
