//! An administrator who adds, removes and replaces servers, one request at a time.

use qorum_proto::{Cluster, Member, ask, member::Suffrage};
use qorum_server::head::log::Position;
use qorum_state::{Answer, State};

use crate::{
    agenda::Event,
    commands::{Commands, Reply},
    network::{SERVER_NAMES, server_named},
    server::{Disk, Server},
    world::World,
};

/// A disk is destroyed only once every member is so far past the last change of membership. Until they
/// know that a change is committed, the survivors need a majority of the group as it was before.
const ENTRIES_BEFORE_REPLACING: u64 = 10;

#[derive(Clone, Copy)]
enum Awaited {
    Removal,
    Enlistment(usize),
    /// The cluster, which a new member starts from.
    Description(usize),
}

#[derive(Default)]
pub struct Administrator {
    /// With the number of its command.
    awaited: Option<(u64, Awaited)>,
}

pub fn member(server: usize) -> Member {
    let name = SERVER_NAMES[server];
    Member { name: name.into(), witness: name == "witness", ..Member::default() }
}

pub fn is_settled(cluster: &Cluster) -> bool {
    cluster.members.iter().all(|member| member.suffrage() == Suffrage::Voter && !member.leaving)
}

impl Administrator {
    /// Does nothing if the change that it draws would leave the cluster unable to go on.
    pub fn change_something(&mut self, world: &mut World, commands: &mut Commands, servers: &mut [Server]) {
        if self.awaited.is_some() {
            return;
        }
        let cluster = world.referee.state().cluster.clone();
        let server = match world.rng.bool() {
            true => world.rng.usize(..servers.len()),
            false => server_named(&cluster.members[world.rng.usize(..cluster.members.len())].name),
        };
        let name = SERVER_NAMES[server];
        let known_to_all = world.referee.last_change_of_membership + ENTRIES_BEFORE_REPLACING;
        let may_lose_one = cluster.members.len() >= 3
            && is_settled(&cluster)
            && (cluster.members.iter())
                .all(|member| servers[server_named(&member.name)].applied() >= Some(known_to_all));
        let has_other_head =
            cluster.voters().any(|voter| !voter.witness && !voter.leaving && voter.name != name);

        let (kind, awaited) = if cluster.members.iter().all(|member| member.name != name) {
            (ask::Kind::Enlist(member(server)), Awaited::Enlistment(server))
        } else if may_lose_one && world.rng.bool() {
            world.counts.count("disks destroyed");
            servers[server].wipe(world);
            (ask::Kind::Enlist(member(server)), Awaited::Enlistment(server))
        } else if has_other_head {
            (ask::Kind::Remove(name.into()), Awaited::Removal)
        } else {
            return;
        };
        note!(world, "the administrator asks for {kind:?}");
        let command = commands.ask(world, "root", kind);
        self.wait_for(commands, command, awaited);
    }

    fn wait_for(&mut self, commands: &mut Commands, command: u64, awaited: Awaited) {
        commands.insist(command);
        self.awaited = Some((command, awaited));
    }

    /// A command has ended with this reply.
    pub fn hear(
        &mut self,
        world: &mut World,
        commands: &mut Commands,
        servers: &mut [Server],
        (command, reply): (u64, Reply),
    ) {
        match (self.awaited.take_if(|(awaited, _)| *awaited == command), reply) {
            (Some((_, Awaited::Enlistment(server))), Reply::Answer(answer)) => {
                assert_eq!(answer, Answer::from(Ok(())), "the cluster has room for every host");
                let command = commands.read(world);
                self.wait_for(commands, command, Awaited::Description(server));
            }
            (Some((_, Awaited::Description(server))), Reply::Cluster(cluster)) => {
                let member = cluster.member_named(SERVER_NAMES[server]).expect("it has enlisted").id;
                let mut state = State::default();
                state.cluster = cluster;
                servers[server].wipe(world);
                servers[server].disk = Some(Disk::new(member, Position::default(), state));
                world.agenda.after(0, Event::Start(servers[server].host()));
            }
            _ => {}
        }
    }
}
