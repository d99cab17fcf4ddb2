//! A server's host: a disk that lasts, and a process that comes and goes.

mod disk;
mod inputs;
mod outputs;
mod store;

use std::collections::BTreeMap;

use qorum_server::head::{Head, Input, LinkId, Ticket, log::Position};
use qorum_state::State;
use raft::eraftpb::Entry;

pub use disk::Disk;
use disk::SyncedLog;
pub use store::Store;

use crate::{
    Bug,
    agenda::{Event, Millis},
    commands::Call,
    network::{Host, Packet, StreamId},
    outcome::Verdict,
    world::World,
};

const FOUNDING_TIME: i64 = 1_800_000_000;

pub enum Timer {
    Tick,
    Flush,
    Sync(u64),
    SaveSnapshot(Position, Box<State>),
    Input(Box<Input<Store>>),
    /// Just after a delicate step.
    Crash,
}

/// How one seed's servers behave.
#[derive(Clone, Copy, Debug)]
pub struct Temper {
    pub snapshot_interval_bytes: u64,
    pub longest_sync: Millis,
    /// How often a vote, an install or a change of membership is followed by a crash, and a kill by a cut.
    pub ambush_percent: u32,
}

pub struct Server {
    pub index: usize,
    /// None on a host that is no member.
    pub disk: Option<Disk>,
    pub clock_error_seconds: i64,
    process: Option<Process>,
    temper: Temper,
    lives: u64,
}

struct Process {
    head: Head<SyncedLog, Store>,
    /// Every entry that it has recovered or written, synced or not.
    entries: BTreeMap<u64, Entry>,
    calls: BTreeMap<Ticket, Call>,
    tickets: Ticket,
    links: BTreeMap<LinkId, Host>,
    is_syncing: bool,
    is_flush_due: bool,
}

/// A running server, with all that it can touch.
struct Running<'a> {
    index: usize,
    life: u64,
    /// By its own clock, in seconds since 1970.
    time: i64,
    temper: Temper,
    process: &'a mut Process,
    disk: &'a mut Disk,
    world: &'a mut World,
}

impl Server {
    pub fn new(index: usize, disk: Option<Disk>, temper: Temper) -> Self {
        Self { index, disk, clock_error_seconds: 0, process: None, temper, lives: 0 }
    }

    pub fn host(&self) -> Host {
        Host::Server(self.index)
    }

    /// None unless it is running.
    pub fn applied(&self) -> Option<u64> {
        self.process.as_ref().map(|process| process.head.applied().index)
    }

    fn running<'a>(&'a mut self, world: &'a mut World) -> Option<Running<'a>> {
        Some(Running {
            index: self.index,
            life: self.lives,
            time: FOUNDING_TIME + (world.now() / 1000) as i64 + self.clock_error_seconds,
            temper: self.temper,
            process: self.process.as_mut()?,
            disk: self.disk.as_mut()?,
            world,
        })
    }

    pub fn start(&mut self, world: &mut World) -> Verdict {
        let host = self.host();
        let Some(disk) = self.disk.as_mut().filter(|_| self.process.is_none()) else { return Ok(()) };
        let mut recovered = disk.recover()?;
        if world.has_bug(Bug::ForgetVote) {
            recovered.hard_state.vote = raft::INVALID_ID;
        }
        let (snapshot, last) = (recovered.snapshot.index, recovered.terms.last_index());
        note!(
            world,
            "{host} starts as member {} with {snapshot}..={last}, {:?}",
            disk.member,
            recovered.hard_state
        );
        let entries = qorum_server::head::log::LogReader::read(&disk.log, snapshot + 1, last + 1, u64::MAX);
        let mut head = Head::new(disk.log.clone(), recovered).expect("Raft's settings are valid");
        head.set_snapshot_interval(self.temper.snapshot_interval_bytes);
        world.announced.insert(self.index, head.standing());
        self.process = Some(Process {
            head,
            entries: entries.into_iter().map(|entry| (entry.index, entry)).collect(),
            calls: BTreeMap::new(),
            tickets: 0,
            links: BTreeMap::new(),
            is_syncing: false,
            is_flush_due: false,
        });
        self.wake(world, self.lives, Timer::Tick)
    }

    /// Stops it, and starts it again after a while.
    pub fn crash(&mut self, world: &mut World, down_for: Millis) {
        let Some((process, disk)) = self.process.take().zip(self.disk.as_mut()) else { return };
        if disk.crash(&mut world.rng) {
            world.counts.count("crashes that lost writes");
        }
        let from = self.host();
        note!(world, "{from} stops");
        self.lives += 1;
        world.announced.remove(&self.index);
        // A process that is killed has its sockets closed. A host that loses power says nothing.
        if world.rng.bool() {
            for (link, to) in process.links {
                world.stream(StreamId { link, from, to }, Packet::Closed(link));
            }
        }
        world.agenda.after(down_for, Event::Start(from));
    }

    /// Stops it for good.
    pub fn wipe(&mut self, world: &mut World) {
        self.crash(world, 0);
        self.disk = None;
    }

    pub fn wake(&mut self, world: &mut World, life: u64, timer: Timer) -> Verdict {
        let Some(mut running) = self.running(world).filter(|running| running.life == life) else {
            return Ok(());
        };
        match timer {
            Timer::Crash => {
                let down_for = world.any_time(2000);
                self.crash(world, down_for);
            }
            Timer::Tick if running.is_displaced() => self.wipe(world),
            timer => running.wake(timer)?,
        }
        Ok(())
    }

    pub fn receive(&mut self, world: &mut World, from: Host, packet: Packet) -> Verdict {
        let me = self.host();
        match (self.running(world), packet) {
            (Some(mut running), packet) => running.receive(from, packet)?,
            (None, Packet::Reports(link, _)) => {
                world.stream(StreamId { link, from: me, to: from }, Packet::Closed(link))
            }
            (None, Packet::Snapshot(message, transfer)) => {
                inputs::end_transfer(world, from, transfer.life, message.to, false)
            }
            (None, _) => {}
        }
        Ok(())
    }
}

impl Running<'_> {
    fn host(&self) -> Host {
        Host::Server(self.index)
    }

    fn after(&mut self, delay: Millis, timer: Timer) {
        self.world.agenda.after(delay, Event::Server { server: self.index, life: self.life, timer });
    }

    fn has_room(&self) -> bool {
        self.world.now() >= self.disk.full_until
    }

    /// Whether a server that it can hear has announced a cluster that has dropped it.
    fn is_displaced(&self) -> bool {
        self.world.announced.iter().any(|(server, standing)| {
            self.disk.member < standing.cluster.next_member
                && standing.cluster.member(self.disk.member).is_none()
                && self.world.network.is_open(Host::Server(*server), self.host(), self.world.now())
        })
    }
}
