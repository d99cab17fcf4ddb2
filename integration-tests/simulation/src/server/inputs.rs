//! What reaches a running head, as the runner and the services would pass it on.

use qorum_proto::ask;
use qorum_server::head::{Input, Install, TICK};

use super::{Running, Store, Timer, disk::reloaded};
use crate::{
    Bug,
    agenda::Event,
    commands::{Call, Reply, Request},
    network::{Host, Packet, StreamId},
    outcome::Verdict,
    world::World,
};

const SNAPSHOT_RETRY_PAUSE: u64 = 2000;

/// Tells the sender of a snapshot how it fared.
pub fn end_transfer(world: &mut World, sender: Host, life: u64, member: u64, arrived: bool) {
    let Host::Server(server) = sender else { unreachable!("only servers send snapshots") };
    let timer = Timer::Input(Box::new(Input::SnapshotSent(member, arrived)));
    world.agenda.after(if arrived { 1 } else { SNAPSHOT_RETRY_PAUSE }, Event::Server { server, life, timer });
}

impl Running<'_> {
    pub(super) fn wake(&mut self, timer: Timer) -> Verdict {
        let stall = self.disk.stalled_until.saturating_sub(self.world.now());
        match timer {
            Timer::Tick => {
                let lateness = self.world.rng.u64(..3);
                self.after(TICK.as_millis() as u64 + lateness, Timer::Tick);
                self.give(Input::Tick { free_bytes: 0, has_room: self.has_room() })
            }
            Timer::Flush => self.flush(),
            Timer::Sync(_) | Timer::SaveSnapshot(..) if stall > 0 => {
                self.after(stall, timer);
                Ok(())
            }
            Timer::Sync(number) => {
                self.disk.sync(number);
                self.process.is_syncing = false;
                self.begin_sync();
                if self.world.has_bug(Bug::AnswerBeforeSync) {
                    Ok(())
                } else {
                    self.give(Input::Synced(number))
                }
            }
            Timer::SaveSnapshot(position, state) => {
                let is_saved = self.has_room() && self.disk.save_snapshot(position, *state);
                self.give(Input::SnapshotSaved(is_saved.then_some(0)))
            }
            Timer::Input(input) => self.give(*input),
            Timer::Crash => unreachable!("a crash is the host's business"),
        }
    }

    pub(super) fn begin_sync(&mut self) {
        if let Some(number) = self.disk.last_unsynced().filter(|_| !self.process.is_syncing) {
            self.process.is_syncing = true;
            let takes = self.world.any_time(self.temper.longest_sync);
            self.after(takes, Timer::Sync(number));
        }
    }

    pub(super) fn receive(&mut self, from: Host, packet: Packet) -> Verdict {
        match packet {
            Packet::Raft(message) if self.admits(message.from) => self.give(Input::Raft(message)),
            Packet::Health(member, health) if self.admits(member) => self.give(Input::Health(member, health)),
            Packet::Snapshot(message, transfer) => {
                let arrived = self.admits(message.from) && message.to == self.disk.member && self.has_room();
                end_transfer(self.world, from, transfer.life, message.to, arrived);
                let Install { position, ref state, ref store } = *transfer.install;
                let install = Install { position, state: Box::new(reloaded(state)), store: store.clone() };
                if arrived { self.give(Input::Snapshot(message, install)) } else { Ok(()) }
            }
            Packet::Call(call) => self.take_call(call),
            // The service confirms the lead before it opens a link. The cores must be safe without that.
            Packet::Reports(link, mut reports) => {
                if let Some(hello) = reports.hello.take() {
                    note!(
                        self.world,
                        "{} is greeted by {from} on link {link}: {hello:?}",
                        Host::Server(self.index)
                    );
                    self.process.links.insert(link, from);
                    self.process
                        .head
                        .handle(Input::LinkOpened(link, from.to_string().into(), hello), self.time);
                } else if !self.process.links.contains_key(&link) {
                    self.world.stream(StreamId { link, from: self.host(), to: from }, Packet::Closed(link));
                }
                self.give(Input::Reports(link, reports))
            }
            Packet::Closed(link) => {
                self.process.links.remove(&link);
                self.give(Input::LinkClosed(link))
            }
            _ => Ok(()),
        }
    }

    /// A member that is behind may not know the newest ones.
    fn admits(&self, member: u64) -> bool {
        let cluster = &self.process.head.state().cluster;
        cluster.member(member).is_some() || member >= cluster.next_member
    }

    fn take_call(&mut self, call: Call) -> Verdict {
        self.process.tickets += 1;
        let ticket = self.process.tickets;
        let input = match &call.request {
            Request::Ask(ask) if matches!(ask.kind, Some(ask::Kind::Submission(_))) && !self.has_room() => {
                self.reply(call, Reply::Unavailable);
                return Ok(());
            }
            Request::Ask(ask) => Input::Ask(ticket, (**ask).clone()),
            Request::Read { .. } => Input::Read(ticket),
            Request::HandOver(member) => return self.give(Input::HandOver(*member)),
        };
        self.process.calls.insert(ticket, call);
        self.give(input)
    }

    pub(super) fn reply(&mut self, call: Call, reply: Reply) {
        self.world.send(self.host(), Host::Login, Packet::Reply(call, reply));
    }

    /// Some inputs are flushed at once, and some together with whatever comes next.
    fn give(&mut self, input: Input<Store>) -> Verdict {
        self.process.head.handle(input, self.time);
        if self.process.is_flush_due {
            Ok(())
        } else if self.world.chance(85) {
            self.flush()
        } else {
            self.flush_soon();
            Ok(())
        }
    }

    pub(super) fn flush_soon(&mut self) {
        self.process.is_flush_due = true;
        let delay = self.world.rng.u64(..3);
        self.after(delay, Timer::Flush);
    }
}
