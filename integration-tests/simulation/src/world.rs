//! What every fake host shares: time, chance, the network, and whoever watches.

use std::collections::BTreeMap;

use fastrand::Rng;
use qorum_server::head::Standing;
use qorum_state::State;

use crate::{
    Bug, Counts, Options,
    agenda::{Agenda, Millis},
    network::{Host, Network},
    referee::Referee,
};

pub struct World {
    pub agenda: Agenda,
    pub rng: Rng,
    pub network: Network,
    pub referee: Referee,
    pub counts: Counts,
    pub trace: Option<String>,
    /// What each running server last announced.
    pub announced: BTreeMap<usize, Standing>,
    /// No fault begins or lasts after this.
    pub calm: Millis,
    planted: Option<Bug>,
}

impl World {
    pub fn new(mut rng: Rng, founded: State, options: Options) -> Self {
        Self {
            agenda: Agenda::default(),
            network: Network::default(),
            referee: Referee::new(founded),
            counts: Counts::default(),
            trace: options.trace.then(String::new),
            announced: BTreeMap::new(),
            calm: rng.u64(20_000..60_000),
            planted: options.planted,
            rng,
        }
    }

    pub fn now(&self) -> Millis {
        self.agenda.now()
    }

    pub fn is_calm(&self) -> bool {
        self.now() >= self.calm
    }

    pub fn has_bug(&self, bug: Bug) -> bool {
        self.planted == Some(bug)
    }

    pub fn chance(&mut self, percent: u32) -> bool {
        self.rng.u32(..100) < percent
    }

    /// Up to the longest, and as often a hundredth of it as a tenth: short times find races, and long ones timeouts.
    pub fn any_time(&mut self, longest: Millis) -> Millis {
        let scale = [1, 10, 100][self.rng.usize(..3)];
        self.rng.u64(..=longest / scale)
    }

    /// The server that a host would call. Now and then it acts on old news, and calls a deposed leader.
    pub fn find_leader(&mut self, from: Host) -> Option<usize> {
        let (is_misled, now) = (self.chance(30), self.now());
        let mut claimants = self.announced.iter().filter(|(_, standing)| standing.leading);
        let found = match is_misled {
            true => claimants.min_by_key(|(_, standing)| standing.term),
            false => (&mut claimants)
                .filter(|(server, _)| self.network.is_open(Host::Server(**server), from, now))
                .max_by_key(|(_, standing)| standing.term),
        };
        found.map(|(server, _)| *server)
    }
}
