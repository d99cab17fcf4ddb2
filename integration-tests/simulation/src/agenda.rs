//! The fake clock: what is to happen, in order.

use std::collections::BTreeMap;

use qorum_common::job_id::Run;
use qorum_proto::Admission;

use crate::{
    network::{Host, Packet, StreamId},
    node, server,
};

pub type Millis = u64;

pub enum Event {
    Arrival {
        from: Host,
        to: Host,
        packet: Box<Packet>,
    },
    /// The stream's next packet may be due.
    Pump(StreamId),
    Start(Host),
    /// For one life of a process, and ignored by any later one.
    Server {
        server: usize,
        life: u64,
        timer: server::Timer,
    },
    Mom {
        node: usize,
        life: u64,
        timer: node::Timer,
    },
    Supervisor {
        node: usize,
        run: Run,
        step: node::Step,
    },
    Retry {
        command: u64,
        attempt: u64,
    },
    Courier,
    AtPeer(Box<Admission>),
    Work,
    Fault,
    /// Has the cluster settled?
    Survey,
}

impl Event {
    /// The host whose pause holds this up. Supervisors go on while their MOM is paused.
    pub fn host(&self) -> Option<Host> {
        match *self {
            Self::Arrival { to, .. } | Self::Pump(StreamId { to, .. }) => Some(to),
            Self::Server { server, .. } => Some(Host::Server(server)),
            Self::Mom { node, .. } => Some(Host::Node(node)),
            _ => None,
        }
    }
}

#[derive(Default)]
pub struct Agenda {
    now: Millis,
    /// Events of one instant happen in the order in which they were added.
    events: BTreeMap<(Millis, u64), Event>,
    added: u64,
}

impl Agenda {
    pub fn now(&self) -> Millis {
        self.now
    }

    pub fn at(&mut self, time: Millis, event: Event) {
        self.added += 1;
        self.events.insert((time.max(self.now), self.added), event);
    }

    pub fn after(&mut self, delay: Millis, event: Event) {
        self.at(self.now + delay, event);
    }

    pub fn advance(&mut self) -> Event {
        let ((time, _), event) = self.events.pop_first().expect("a survey is always due");
        self.now = time;
        event
    }
}
