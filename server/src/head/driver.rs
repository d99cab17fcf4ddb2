//! Drives raft-rs with writes that happen elsewhere: it hands out what to write and what to send, and
//! holds back each message that must wait for a sync.

use std::{collections::VecDeque, time::Duration};

use raft::{
    RawNode, ReadState, StateRole,
    eraftpb::{ConfState, Entry, HardState, Message},
};

use super::{
    LogWrite, Output,
    log::{Log, LogReader, Position, Terms},
};

pub const TICK: Duration = Duration::from_millis(50);
const HEARTBEAT_TICKS: usize = 2;
const ELECTION_TICKS: usize = 14;
/// Each member waits this much longer than the one before it, so the first in the list tends to lead.
/// raft-rs's own `priority` is a veto, and can leave a healthy majority without a leader.
const STAGGER_TICKS: usize = 4;
const MESSAGE_BYTES: u64 = 1 << 20;
const APPLY_BYTES: u64 = 256 << 10;
const UNCOMMITTED_BYTES: u64 = 256 << 20;

/// A Ready that raft-rs has not yet been told is on disk.
struct Unsynced {
    number: u64,
    written: bool,
    messages: Vec<Message>,
}

pub struct Driver<R: LogReader> {
    node: RawNode<Log<R>>,
    unsynced: VecDeque<Unsynced>,
}

/// What one round of Raft has settled.
#[derive(Default)]
pub struct Settled {
    pub entries: Vec<Entry>,
    pub reads: Vec<ReadState>,
}

impl<R: LogReader> Driver<R> {
    pub fn new(
        id: u64,
        voters: Vec<u64>,
        reader: R,
        snapshot: Position,
        mut hard_state: HardState,
        terms: Terms,
    ) -> raft::Result<Self> {
        let rank = voters.iter().position(|voter| *voter == id).unwrap_or(voters.len());
        let config = raft::Config {
            id,
            applied: snapshot.index,
            heartbeat_tick: HEARTBEAT_TICKS,
            election_tick: ELECTION_TICKS,
            min_election_tick: ELECTION_TICKS + rank * STAGGER_TICKS,
            max_election_tick: ELECTION_TICKS + (rank + 1) * STAGGER_TICKS,
            pre_vote: true,
            check_quorum: true,
            max_size_per_msg: MESSAGE_BYTES,
            max_committed_size_per_ready: APPLY_BYTES,
            max_uncommitted_size: UNCOMMITTED_BYTES,
            ..raft::Config::default()
        };
        // The commit index is not worth a write: the next leader tells it again.
        hard_state.commit = snapshot.index;
        hard_state.term = hard_state.term.max(snapshot.term);
        let alone = voters == [id];
        let log = Log::new(reader, hard_state, ConfState::from((voters, [])), terms);
        let mut node = RawNode::new(&config, log, &slog::Logger::root(Warnings, slog::o!()))?;
        if alone {
            node.campaign()?;
        }
        Ok(Self { node, unsynced: VecDeque::new() })
    }

    /// The term in which this member leads, if it does.
    pub fn leading(&self) -> Option<u64> {
        (self.node.raft.state == StateRole::Leader).then_some(self.node.raft.term)
    }

    pub fn leader(&self) -> Option<u64> {
        Some(self.node.raft.leader_id).filter(|id| *id != raft::INVALID_ID)
    }

    pub fn tick(&mut self) {
        self.node.tick();
    }

    pub fn step(&mut self, message: Message) {
        if let Err(error) = self.node.step(message) {
            tracing::debug!(%error, "ignored a Raft message");
        }
    }

    /// The entry's index, or None if too much is uncommitted already.
    pub fn propose(&mut self, data: Vec<u8>) -> Option<u64> {
        self.node.propose(Vec::new(), data).ok().map(|()| self.node.raft.raft_log.last_index())
    }

    pub fn confirm_leadership(&mut self, context: Vec<u8>) {
        self.node.read_index(context);
    }

    pub fn compact(&mut self, index: u64) {
        self.node.mut_store().compact(index);
    }

    pub fn has_work(&self) -> bool {
        self.node.has_ready()
    }

    /// The caller applies the entries, then calls [`Self::applied`].
    pub fn advance(&mut self, outputs: &mut Vec<Output>) -> Settled {
        if !self.node.has_ready() {
            return Settled::default();
        }
        let mut ready = self.node.ready();
        outputs.extend(ready.take_messages().into_iter().map(Output::Send));
        let settled = Settled { entries: ready.take_committed_entries(), reads: ready.take_read_states() };
        let (number, written) = (ready.number(), ready.must_sync());
        if written {
            let entries = ready.take_entries();
            self.node.mut_store().append(&entries);
            let vote = (self.node.raft.term, self.node.raft.vote);
            outputs.push(Output::Write(LogWrite { number, vote, entries }));
        }
        self.unsynced.push_back(Unsynced { number, written, messages: ready.take_persisted_messages() });
        self.node.advance_append_async(ready);
        self.synced(0, outputs);
        settled
    }

    pub fn applied(&mut self, index: u64) {
        self.node.advance_apply_to(index);
        self.node.mut_store().release(index);
    }

    /// Every write up to this number is on stable storage.
    pub fn synced(&mut self, number: u64, outputs: &mut Vec<Output>) {
        while let Some(done) = self.unsynced.pop_front_if(|next| !next.written || next.number <= number) {
            self.node.on_persist_ready(done.number);
            outputs.extend(done.messages.into_iter().map(Output::Send));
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
