//! One seed's cluster: founds it, hands each event to its host, and sees that it settles once faults stop.

use std::collections::BTreeMap;

use fastrand::Rng;
use qorum_common::attribute::server::NODE_FAIL_REQUEUE;
use qorum_server::head::log::Position;
use qorum_state::State;

use crate::{
    Options,
    agenda::{Event, Millis},
    commands::Commands,
    faults::Faults,
    membership::{self, Administrator},
    network::{Host, Packet, SERVER_NAMES, server_named},
    node::{MOST_NODES, Node},
    outcome::Verdict,
    peer::{self, Peer},
    referee::{FOUNDING_INDEX, check_has_every_job},
    server::{Disk, Server, Temper},
    workload::{self, Workload},
    world::World,
};

/// After the last fault. It allows for a long queue of jobs, and for a witness that has backed off.
const TIME_TO_SETTLE: Millis = 400_000;

pub struct Cluster {
    pub world: World,
    pub servers: Vec<Server>,
    pub nodes: Vec<Node>,
    pub commands: Commands,
    pub administrator: Administrator,
    pub faults: Faults,
    pub paused_until: BTreeMap<Host, Millis>,
    workload: Workload,
    peer: Peer,
}

impl Cluster {
    pub fn new(seed: u64, options: Options) -> Self {
        let mut rng = Rng::with_seed(seed);
        let founders = [1, 3, 3, 5][rng.usize(..4)];
        let mut state = State::found(1, "site", (0..founders).map(membership::member).collect());
        state.attributes.set(NODE_FAIL_REQUEUE, rng.u32(1..10).to_string());
        peer::introduce(&mut state);
        let temper = Temper {
            snapshot_interval_bytes: [500, 3000, 20_000, 4 << 20][rng.usize(..4)],
            longest_sync: [5, 50, 300][rng.usize(..3)],
            ambush_percent: [0, 10, 40][rng.usize(..3)],
        };
        let servers = (0..SERVER_NAMES.len()).map(|server| {
            let position = Position { index: FOUNDING_INDEX, term: 1 };
            let disk = (server < founders).then(|| Disk::new(server as u64 + 1, position, state.clone()));
            Server::new(server, disk, temper)
        });
        let servers = servers.collect();
        let nodes = (0..rng.usize(2..=MOST_NODES)).map(|node| Node::new(node, rng.u32(2..=4))).collect();
        let mut world = World::new(rng, state, options);
        let (faults, workload) = (Faults::new(&mut world), Workload::new(&mut world));
        note!(world, "{founders} servers, calm after {} ms, {temper:?}, {faults:?}", world.calm);
        let (commands, administrator, paused_until) = Default::default();
        Self {
            world,
            servers,
            nodes,
            commands,
            administrator,
            faults,
            paused_until,
            workload,
            peer: Peer::new(),
        }
    }

    pub fn run(&mut self) -> Verdict {
        let hosts = self.servers.iter().map(Server::host).chain(self.nodes.iter().map(Node::host));
        let agenda = &mut self.world.agenda;
        hosts.for_each(|host| agenda.after(self.world.rng.u64(..300), Event::Start(host)));
        agenda.after(1000, Event::Work);
        agenda.after(1000, Event::Fault);
        agenda.after(1000, Event::Courier);
        agenda.at(self.world.calm, Event::Survey);
        loop {
            let event = self.world.agenda.advance();
            let resumes = event.host().and_then(|host| self.paused_until.get(&host).copied());
            match resumes.filter(|resumes| *resumes > self.world.now()) {
                // A process that resumes reads its connections in any order.
                Some(resumes) if matches!(event, Event::Arrival { .. }) => {
                    self.world.agenda.at(resumes + self.world.rng.u64(..20), event)
                }
                Some(resumes) => self.world.agenda.at(resumes, event),
                None if matches!(event, Event::Survey) && self.unsettled().is_none() => {
                    return self.check_stores().and_then(|()| self.peer.check(&self.world));
                }
                None => self.handle(event)?,
            }
        }
    }

    fn handle(&mut self, event: Event) -> Verdict {
        let world = &mut self.world;
        match event {
            Event::Arrival { from, to, packet } => self.deliver(from, to, *packet)?,
            Event::Pump(stream) => {
                if let Some(packet) = world.pump(stream) {
                    self.deliver(stream.from, stream.to, packet)?;
                }
            }
            Event::Start(Host::Server(server)) => self.servers[server].start(world)?,
            Event::Start(Host::Node(node)) => self.nodes[node].start_mom(world),
            Event::Start(Host::Login) => unreachable!("the login host never stops"),
            Event::Server { server, life, timer } => self.servers[server].wake(world, life, timer)?,
            Event::Mom { node, life, timer } => self.nodes[node].wake(world, life, timer)?,
            Event::Supervisor { node, run, step } => self.nodes[node].step(world, run, step)?,
            Event::Retry { command, attempt } => self.commands.retry(world, command, attempt),
            Event::Courier => peer::send_jobs(world, &mut self.commands),
            Event::AtPeer(admission) => self.peer.receive(world, &mut self.commands, *admission)?,
            Event::Work | Event::Fault if world.is_calm() => {}
            Event::Work => {
                self.workload.issue_one(world, &mut self.commands);
                let pause = world.any_time(2500);
                world.agenda.after(pause, Event::Work);
            }
            Event::Fault => {
                world.agenda.after(world.rng.u64(..self.faults.longest_pause), Event::Fault);
                self.strike();
            }
            Event::Survey => {
                workload::release_held_jobs(world, &mut self.commands);
                world.agenda.after(1000, Event::Survey);
                let has_time = world.now() < world.calm + TIME_TO_SETTLE;
                require!(has_time, Settles, "{}", self.unsettled().unwrap_or_default());
            }
        }
        Ok(())
    }

    fn deliver(&mut self, from: Host, to: Host, packet: Packet) -> Verdict {
        let world = &mut self.world;
        match (to, packet) {
            (Host::Server(server), packet) => self.servers[server].receive(world, from, packet),
            (Host::Node(node), packet) => {
                self.nodes.get_mut(node).map_or(Ok(()), |node| node.receive(world, from, packet))
            }
            (Host::Login, Packet::Reply(call, reply)) => {
                if self.commands.receive(world, &call, &reply)? {
                    self.administrator.hear(
                        world,
                        &mut self.commands,
                        &mut self.servers,
                        (call.command, reply),
                    );
                }
                Ok(())
            }
            (Host::Login, _) => unreachable!("the login host is sent only replies"),
        }
    }

    fn members(&self) -> impl Iterator<Item = &Server> {
        let members = self.world.referee.state().cluster.members.iter();
        members.map(|member| &self.servers[server_named(&member.name)])
    }

    /// What is still to come to rest.
    fn unsettled(&self) -> Option<String> {
        let (state, last_index) = (self.world.referee.state(), self.world.referee.last_index());
        let leader = self.world.announced.iter().find(|(_, standing)| standing.leading);
        let Some((&leader, _)) = leader else { return Some("no server leads".into()) };
        if membership::member(leader).witness {
            Some("the witness leads".into())
        } else if !membership::is_settled(&state.cluster) {
            Some(format!("the members are {:?}", state.cluster.members))
        } else if let Some(behind) = self.members().find(|server| server.applied() != Some(last_index)) {
            Some(format!("{} has applied {:?} of {last_index} entries", behind.host(), behind.applied()))
        } else if let Some(job) = state.jobs.iter().next() {
            Some(format!("{} is still {:?}", job.run(), job.state()))
        } else if let Some(node) = self.nodes.iter().find(|node| !node.is_idle()) {
            Some(format!("{} is cut off, or holds a run", node.host()))
        } else {
            (!self.commands.is_idle()).then(|| "a command is waiting".into())
        }
    }

    fn check_stores(&self) -> Verdict {
        let disks = self.members().filter_map(|server| Some((server.host(), server.disk.as_ref()?)));
        disks
            .into_iter()
            .try_for_each(|(host, disk)| check_has_every_job(host, self.world.referee.state(), &disk.store))
    }
}
