//! Another cluster, as its real state machine, and the courier that takes jobs there.

use std::collections::BTreeSet;

use qorum_common::{attribute::job, error, job_id::JobId};
use qorum_proto::{
    Admission, Ask, Caller, Command, Object, Settlement, Submission, admission::Verdict as Decision, ask,
    command, manage::Verb, settlement::Outcome,
};
use qorum_state::{
    Answer, Consignment, State,
    testing::{self, Site, management},
};

use crate::{Bug, agenda::Event, commands::Commands, outcome::Verdict, world::World};

const NAME: &str = "head";
pub const DESTINATION: &str = "workq@head";
/// It sends jobs to the peer, and to `workq` while that refuses.
pub const ROUTING_QUEUE: &str = "away";

pub struct Peer {
    site: Site,
    /// The names of the jobs that it has accepted.
    taken: BTreeSet<String>,
}

/// Gives a new cluster its peer.
pub fn introduce(state: &mut State) {
    let peer = ask::Kind::AddPeer(qorum_proto::Peer { name: NAME.into(), ..Default::default() });
    let routes = format!(
        "queue_type=r enabled=true started=true route_retry_time=2 route_destinations={DESTINATION},workq"
    );
    for (kind, id) in
        [peer, management(Verb::Create, Object::Queue, ROUTING_QUEUE, &routes)].into_iter().zip(0..)
    {
        let kind = Some(command::Kind::Ask(testing::request(id, "root", kind)));
        state.apply(Command { time: 0, kind }, &mut Vec::new());
    }
}

fn settle(world: &mut World, commands: &mut Commands, outcome: Outcome) {
    commands.ask(
        world,
        "root",
        ask::Kind::Settlement(Settlement { peer: NAME.into(), outcomes: vec![outcome] }),
    );
}

/// A copy may be lost, or arrive long after its move is settled.
pub fn send_jobs(world: &mut World, commands: &mut Commands) {
    let consignments: Vec<_> = world.referee.state().consignments(NAME).collect();
    for Consignment { waybill, destination, settings, .. } in consignments {
        let is_lost = !world.is_calm() && world.chance(30);
        if is_lost && world.has_bug(Bug::GiveUpOnPeer) {
            let refusal = Some(error::NO_SERVER.into());
            settle(world, commands, Outcome { number: waybill.number, job: String::new(), refusal });
        } else if !is_lost {
            let ask::Kind::Submission(job) = testing::submission("") else { unreachable!("it is one") };
            let verdict = Some(Decision::Submission(Submission { destination, settings, ..job }));
            let delay = world.any_time(if world.is_calm() { 100 } else { 20_000 });
            world.agenda.after(delay, Event::AtPeer(Box::new(Admission { waybill: Some(waybill), verdict })));
        }
    }
    world.agenda.after(world.rng.u64(300..1500), Event::Courier);
}

impl Peer {
    /// With one node, so that it refuses for good the jobs that need two.
    pub fn new() -> Self {
        Self { site: Site::with_nodes(1, 4), taken: BTreeSet::new() }
    }

    pub fn receive(&mut self, world: &mut World, commands: &mut Commands, admission: Admission) -> Verdict {
        self.stir(world);
        let (number, first_new) =
            (admission.waybill.as_ref().map_or(0, |it| it.number), self.site.state.next_sequence);
        let caller = Some(Caller { from_peer: true, host: "site".into(), ..testing::caller("ana") });
        let request = testing::request(world.rng.u128(..), "ana", ask::Kind::Admission(admission));
        let answer = self.site.send(Ask { caller, ..request });
        if let Some(job) = self.site.state.jobs.get(JobId::whole(first_new)) {
            let name = job.attributes.text(job::NAME).unwrap_or_default();
            note!(world, "the peer takes {name}");
            require!(self.taken.insert(name.into()), MovedOnce, "the peer has {name} twice");
        }
        let outcome = match answer {
            Answer::Submitted { sequence, is_array } => {
                Outcome { number, job: JobId::whole(sequence).text(is_array, NAME), refusal: None }
            }
            Answer::Done(refusals) => {
                world.counts.count("moves refused");
                Outcome { number, job: String::new(), refusal: refusals.first().cloned() }
            }
        };
        if world.is_calm() || world.chance(60) {
            settle(world, commands, outcome);
        }
        Ok(())
    }

    /// Its queue opens and closes, so copies of a move would fare differently. It restarts from a snapshot,
    /// and so much time passes that it forgets ordinary answers.
    fn stir(&mut self, world: &mut World) {
        self.site.time += 60;
        let enabled = format!("enabled={}", world.chance(70));
        self.site.must("root", management(Verb::Set, Object::Queue, "workq", &enabled));
        if world.chance(20) {
            let mut loaded = State::default();
            self.site.state.records().for_each(|record| loaded.load(record).expect("it wrote them"));
            self.site.state = loaded;
        }
    }

    /// Once no job is on its way.
    pub fn check(&self, world: &World) -> Verdict {
        let (moved, dropped) = (&world.referee.moved, &world.referee.dropped_in_transit);
        let lost = moved.difference(&self.taken).next();
        require!(lost.is_none(), MovedOnce, "{lost:?} has left, and the peer lacks it");
        let doubled = self.taken.iter().find(|name| !moved.contains(*name) && !dropped.contains(*name));
        require!(doubled.is_none(), MovedOnce, "{doubled:?} is on the peer, and was kept here too");
        Ok(())
    }
}
