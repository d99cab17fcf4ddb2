//! Picks faults, makes them, and mends them.

use std::{ops::Range, thread, time::Duration};

use fastrand::Rng;
use qorum_integration_tests::{faults::SERVERS, network::Cut};

use super::{
    hosts::{HOSTS, Hosts, NODES, TO_SERVER},
    now,
};

const SHORT_MS: Range<u64> = 200..3000;
/// Long enough for a silent node to lose its jobs.
const LONG_MS: Range<u64> = 9000..12_000;
const ROUNDS_PER_LONG: usize = 5;
const LONGEST_CALM_MS: u64 = 1500;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Kill,
    Pause,
    /// The host, and by chance some that are no servers, from all the rest.
    Split,
    /// The host from one server, while both reach all the others.
    CutLink,
    /// Packets to some hosts, or from them, but not both.
    OneWay,
    /// Connections that the host opens, or those opened to it, but not both.
    OneWayCalls,
}

const KINDS: [Kind; 6] =
    [Kind::Kill, Kind::Pause, Kind::Split, Kind::CutLink, Kind::OneWay, Kind::OneWayCalls];

pub struct Fault {
    pub kind: Kind,
    host: &'static str,
    cuts: Vec<Cut>,
    pub during: Range<f64>,
}

impl Fault {
    fn new(kind: Kind, host: &'static str, random: &mut Rng) -> Self {
        let all = |from, to| Cut { from, to, only: "" };
        let both_ways = |one, other| [all(one, other), all(other, one)];
        let others = HOSTS.into_iter().filter(|other| *other != host);
        let outwards = random.bool();
        let directed = |other| if outwards { (host, other) } else { (other, host) };
        let cuts = match kind {
            Kind::Kill | Kind::Pause => Vec::new(),
            Kind::Split => {
                let joins =
                    |other: &&str| *other == host || (!SERVERS.contains(other) && random.u8(..4) == 0);
                let (near, far): (Vec<_>, Vec<_>) = HOSTS.into_iter().partition(joins);
                near.iter().flat_map(|near| far.iter().flat_map(|far| both_ways(*near, *far))).collect()
            }
            Kind::CutLink => {
                let servers: Vec<_> = others.filter(|other| SERVERS.contains(other)).collect();
                both_ways(host, random.choice(servers).unwrap()).into()
            }
            Kind::OneWay => {
                others.filter(|_| random.u8(..4) != 0).map(directed).map(|(from, to)| all(from, to)).collect()
            }
            Kind::OneWayCalls => {
                // Only servers take calls.
                let calls =
                    others.map(|other| if SERVERS.contains(&host) { directed(other) } else { (host, other) });
                calls.map(|(from, to)| Cut { from, to, only: TO_SERVER }).collect()
            }
        };
        Self { kind, host, cuts, during: now()..f64::INFINITY }
    }

    /// Whether it stops the node's MOM, or comes between the node and any server.
    pub fn touches(&self, node: &str) -> bool {
        let joins = |one, other| one == node && SERVERS.contains(&other);
        self.host == node || self.cuts.iter().any(|cut| joins(cut.from, cut.to) || joins(cut.to, cut.from))
    }
}

/// In rounds of one fault or two at once. Two may leave no majority.
pub fn inflict(site: &Hosts, count: usize, random: &mut Rng) -> Vec<Fault> {
    let (mut faults, mut deck) = (Vec::<Fault>::new(), Vec::new());
    for round in 1.. {
        let (first, is_long) = (faults.len(), round % ROUNDS_PER_LONG == 0);
        if first == count {
            break;
        }
        let leader = site.await_leader();
        let leader = SERVERS.into_iter().find(|server| *server == leader).unwrap();
        let mut hosts = [0, 1].map(|_| if random.bool() { leader } else { random.choice(HOSTS).unwrap() });
        if round % (2 * ROUNDS_PER_LONG) == ROUNDS_PER_LONG {
            hosts[0] = random.choice(NODES).unwrap();
        }
        let at_once = if hosts[0] != hosts[1] && random.bool() { 2 } else { 1 };
        for host in hosts.into_iter().take(at_once.min(count - first)) {
            // Dealt like cards, so that even a short run has every kind.
            if deck.is_empty() {
                deck.extend(KINDS);
                random.shuffle(&mut deck);
            }
            faults.push(Fault::new(deck.pop().unwrap(), host, random));
        }
        let length = Duration::from_millis(random.u64(if is_long { LONG_MS } else { SHORT_MS }));
        let named: Vec<_> = faults[first..].iter().map(|fault| (fault.kind, fault.host)).collect();
        println!("{:.2}: {leader} leads; {named:?} for {length:?}", now());
        hold(site, &mut faults[first..], length);
        thread::sleep(Duration::from_millis(random.u64(..LONGEST_CALM_MS)));
    }
    faults
}

fn hold(site: &Hosts, faults: &mut [Fault], length: Duration) {
    site.network.cut(&Vec::from_iter(faults.iter().flat_map(|fault| fault.cuts.clone())));
    for fault in &*faults {
        match fault.kind {
            Kind::Kill => site.kill(fault.host),
            Kind::Pause => site.signal(fault.host, "STOP"),
            _ => {}
        }
    }
    thread::sleep(length);
    site.network.cut(&[]);
    for fault in faults {
        match fault.kind {
            Kind::Kill => site.start(fault.host),
            Kind::Pause => site.signal(fault.host, "CONT"),
            _ => {}
        }
        fault.during.end = now();
    }
}
