//! What goes wrong. Each seed has only some kinds of fault, since one kind often hides what another would find.

use crate::{
    agenda::Millis,
    cluster::Cluster,
    commands::Commands,
    network::{Host, Weather, server_named},
    world::World,
};

#[derive(Clone, Copy, Debug)]
pub enum Fault {
    CrashServer,
    CrashAllServers,
    PauseServer,
    StallDisk,
    FillDisk,
    JumpClock,
    IsolateServer,
    IsolateNode,
    Split,
    Storm,
    BreakLink,
    KillMom,
    PauseMom,
    RebootNode,
    HandOver,
    ChangeMembership,
}

/// The commoner ones are here twice.
const FAULTS: [Fault; 20] = {
    use Fault::*;
    [
        CrashServer,
        CrashServer,
        CrashAllServers,
        PauseServer,
        StallDisk,
        FillDisk,
        JumpClock,
        IsolateServer,
        IsolateNode,
        IsolateNode,
        Split,
        Storm,
        Storm,
        BreakLink,
        KillMom,
        PauseMom,
        RebootNode,
        HandOver,
        ChangeMembership,
        ChangeMembership,
    ]
};

#[derive(Debug)]
pub struct Faults {
    kinds: Vec<Fault>,
    pub longest_pause: Millis,
}

impl Faults {
    pub fn new(world: &mut World) -> Self {
        let kinds = FAULTS.into_iter().filter(|_| world.chance(60)).collect();
        Self { kinds, longest_pause: world.rng.u64(1000..9000) }
    }
}

impl Cluster {
    pub fn strike(&mut self) {
        let Some(&fault) = self.world.rng.choice(&self.faults.kinds) else { return };
        let (server, node) = (self.any_server(), self.world.rng.usize(..self.nodes.len()));
        let hosts = self.hosts();
        let world = &mut self.world;
        let lasts = match fault {
            Fault::IsolateNode | Fault::PauseMom => world.rng.u64(..20_000),
            _ if world.chance(40) => world.rng.u64(1000..5000),
            _ => world.any_time(15_000),
        };
        let until = world.calm.min(world.now() + lasts);
        let lasts = until - world.now();
        note!(
            world,
            "FAULT {fault:?} for {lasts} ms, aimed at {} or {}",
            Host::Server(server),
            Host::Node(node)
        );
        world.counts.count("faults");
        let disk = self.servers[server].disk.as_mut();
        match fault {
            Fault::CrashServer => self.servers[server].crash(world, lasts),
            Fault::CrashAllServers => self.servers.iter_mut().for_each(|server| {
                let down_for = world.rng.u64(..=lasts);
                server.crash(world, down_for)
            }),
            Fault::PauseServer => drop(self.paused_until.insert(Host::Server(server), until)),
            Fault::StallDisk => disk.into_iter().for_each(|disk| disk.stalled_until = until),
            Fault::FillDisk => disk.into_iter().for_each(|disk| disk.full_until = until),
            Fault::JumpClock => self.servers[server].clock_error_seconds = world.rng.i64(-86_400..86_400),
            Fault::IsolateServer => partition(world, &[Host::Server(server)], &hosts, until),
            Fault::IsolateNode => partition(world, &[Host::Node(node)], &hosts, until),
            Fault::Split => {
                // Some hosts are on neither side, and reach both.
                let [left, right] =
                    [(); 2].map(|()| hosts.iter().copied().filter(|_| world.rng.bool()).collect::<Vec<_>>());
                partition(world, &left, &right, until)
            }
            Fault::Storm => {
                let (drop_percent, double_percent) = (world.rng.u32(..40), world.rng.u32(..30));
                let longest_delay = world.rng.u64(50..4000);
                world.network.weather = Weather { until, drop_percent, double_percent, longest_delay };
            }
            Fault::BreakLink => self.nodes[node].break_link(world),
            Fault::KillMom => self.nodes[node].kill_mom(world, lasts),
            Fault::PauseMom => drop(self.paused_until.insert(Host::Node(node), until)),
            Fault::RebootNode => self.nodes[node].reboot(world, lasts),
            Fault::HandOver => {
                let voters: Vec<u64> = world.referee.state().cluster.voters().map(|voter| voter.id).collect();
                world.rng.choice(voters).into_iter().for_each(|voter| Commands::hand_over(world, voter));
            }
            Fault::ChangeMembership => {
                self.administrator.change_something(world, &mut self.commands, &mut self.servers)
            }
        }
    }

    /// A member, and most often the leader.
    fn any_server(&mut self) -> usize {
        let world = &mut self.world;
        let position = world.rng.usize(..world.referee.state().cluster.members.len());
        let member = server_named(&world.referee.state().cluster.members[position].name);
        world.find_leader(Host::Login).filter(|_| world.chance(40)).unwrap_or(member)
    }

    fn hosts(&self) -> Vec<Host> {
        let servers = self.servers.iter().map(|server| server.host());
        servers.chain(self.nodes.iter().map(|node| node.host())).chain([Host::Login]).collect()
    }
}

/// Cuts both ways, or only one.
fn partition(world: &mut World, left: &[Host], right: &[Host], until: Millis) {
    let ways = world.rng.u32(..4);
    for &near in left {
        for &far in right.iter().filter(|far| **far != near) {
            if ways != 0 {
                world.network.cut(near, far, until);
            }
            if ways != 1 {
                world.network.cut(far, near, until);
            }
        }
    }
}
