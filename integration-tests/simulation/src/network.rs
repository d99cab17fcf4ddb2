//! The fake network. A packet on its own may be dropped, delayed, doubled and overtaken. One in a stream
//! keeps its place, and waits for as long as the way is cut.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    fmt,
    rc::Rc,
};

use qorum_proto::{Health, Orders, Reports};
use qorum_server::head::{Install, LinkId};
use raft::eraftpb::Message;

use crate::{
    agenda::{Event, Millis},
    commands::{Call, Reply},
    server::Store,
    world::World,
};

pub const SERVER_NAMES: [&str; 6] = ["head1", "head2", "witness", "head3", "head4", "head5"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Host {
    Server(usize),
    Node(usize),
    Login,
}

impl fmt::Display for Host {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Server(server) => f.write_str(SERVER_NAMES[*server]),
            Self::Node(node) => write!(f, "node{node}"),
            Self::Login => f.write_str("login"),
        }
    }
}

pub fn server_named(name: &str) -> usize {
    SERVER_NAMES.iter().position(|known| *known == name).expect("every member has a host")
}

#[derive(Clone)]
#[expect(clippy::large_enum_variant, reason = "packets are boxed where they wait")]
pub enum Packet {
    Raft(Message),
    Health(u64, Health),
    Snapshot(Message, Transfer),
    /// The sender now leads.
    Announcement,
    Call(Call),
    Reply(Call, Reply),
    Reports(LinkId, Reports),
    Orders(LinkId, Orders),
    Closed(LinkId),
}

/// A snapshot on its way, and the life of its sender that waits to hear of it.
#[derive(Clone)]
pub struct Transfer {
    pub install: Rc<Install<Store>>,
    pub life: u64,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct StreamId {
    pub link: LinkId,
    pub from: Host,
    pub to: Host,
}

#[derive(Default)]
pub struct Weather {
    pub until: Millis,
    pub drop_percent: u32,
    pub double_percent: u32,
    pub longest_delay: Millis,
}

#[derive(Default)]
pub struct Network {
    pub weather: Weather,
    /// Until when nothing passes from the first host to the second.
    cuts: BTreeMap<(Host, Host), Millis>,
    /// A stream is here exactly while a pump of it is on the agenda.
    streams: BTreeMap<StreamId, VecDeque<Packet>>,
    links: LinkId,
    broken: BTreeSet<LinkId>,
}

impl Network {
    pub fn cut(&mut self, from: Host, to: Host, until: Millis) {
        self.cuts.insert((from, to), until);
    }

    pub fn is_open(&self, from: Host, to: Host, now: Millis) -> bool {
        self.cuts.get(&(from, to)).is_none_or(|until| *until <= now)
    }

    pub fn new_link(&mut self) -> LinkId {
        self.links += 1;
        self.links
    }

    /// Nothing more passes on it, either way.
    pub fn break_link(&mut self, link: LinkId) {
        self.broken.insert(link);
        self.empty_streams(|stream| stream.link == link);
    }

    /// Loses what is in flight on these streams.
    pub fn empty_streams(&mut self, which: impl Fn(&StreamId) -> bool) {
        self.streams.iter_mut().filter(|(id, _)| which(id)).for_each(|(_, queue)| queue.clear());
    }
}

impl World {
    fn is_stormy(&self) -> bool {
        self.now() < self.network.weather.until
    }

    fn latency(&mut self) -> Millis {
        let delay = if self.is_stormy() { self.any_time(self.network.weather.longest_delay) } else { 0 };
        delay + self.rng.u64(..3)
    }

    /// Says whether it will arrive.
    pub fn send(&mut self, from: Host, to: Host, packet: Packet) -> bool {
        let Weather { drop_percent, double_percent, .. } = self.network.weather;
        if !self.network.is_open(from, to, self.now()) || (self.is_stormy() && self.chance(drop_percent)) {
            return false;
        }
        let double = (self.is_stormy() && self.chance(double_percent)).then(|| packet.clone());
        for packet in double.into_iter().chain([packet]) {
            let latency = self.latency();
            self.agenda.after(latency, Event::Arrival { from, to, packet: Box::new(packet) });
        }
        true
    }

    pub fn stream(&mut self, id: StreamId, packet: Packet) {
        if self.network.broken.contains(&id.link) {
            return;
        }
        if !self.network.streams.contains_key(&id) {
            let latency = self.latency();
            self.agenda.after(latency, Event::Pump(id));
        }
        self.network.streams.entry(id).or_default().push_back(packet);
    }

    /// The stream's next packet, if it gets through now.
    pub fn pump(&mut self, id: StreamId) -> Option<Packet> {
        let is_open = self.network.is_open(id.from, id.to, self.now());
        // Like TCP, it backs off, so an old connection may come through after a newer one.
        let pause = if is_open { self.latency() / 4 } else { self.rng.u64(200..3000) };
        let queue = self.network.streams.get_mut(&id)?;
        let packet = queue.pop_front_if(|_| is_open);
        if queue.is_empty() {
            self.network.streams.remove(&id);
        } else {
            self.agenda.after(pause, Event::Pump(id));
        }
        packet
    }
}
