//! What users ask for.

use bytes::Bytes;
use prost::Message;
use qorum_proto::{Blob, Program, Submission, ask, job_action::Kind};
use qorum_state::{
    Job,
    testing::{alteration, change_jobs, deletion, settings},
};

use crate::{commands::Commands, peer, world::World};

const USER: &str = "ana";
const REQUESTS: [&str; 6] = [
    "l.ncpus=1",
    "l.ncpus=1",
    "l.ncpus=2",
    "l.select=2:ncpus=1",
    "l.select=2:ncpus=1 l.place=scatter",
    "l.select=1:ncpus=1 l.place=excl",
];
/// Few, so that jobs share them, and each is dropped and added again.
const SCRIPTS: u8 = 8;
/// A few of these push older entries out of a head's memory, so that it reads them from its disk.
const LARGE_SCRIPT_BYTES: usize = 300 << 10;
/// More than one log entry handles.
const BULK_OPERANDS: usize = 4200;

pub struct Workload {
    has_large_scripts: bool,
    submitted: u64,
}

impl Workload {
    pub fn new(world: &mut World) -> Self {
        Self { has_large_scripts: world.chance(5), submitted: 0 }
    }

    pub fn issue_one(&mut self, world: &mut World, commands: &mut Commands) {
        let force = world.chance(30);
        let kind = match world.rng.u32(..200) {
            0..110 => self.submission(world),
            110..140 => deletion(&any_job(world), force),
            140 => deletion(&format!("{}{}", "0 ".repeat(BULK_OPERANDS), names(live_jobs(world))), force),
            141..152 => alteration(&any_job(world), "Hold_Types+=u"),
            152..170 => alteration(&any_job(world), "Hold_Types-=u"),
            170..175 => alteration(&any_job(world), "l.walltime=01:00:00"),
            175..183 => change_jobs(&any_job(world), Kind::Destination(peer::DESTINATION.into())),
            _ => {
                commands.read(world);
                return;
            }
        };
        commands.ask(world, USER, kind);
    }

    fn submission(&mut self, world: &mut World) -> ask::Kind {
        self.submitted += 1;
        let mut words =
            format!("Job_Name=j{} {}", self.submitted, REQUESTS[world.rng.usize(..REQUESTS.len())]);
        for (percent, word) in [
            (30, " Rerunable=False"),
            (15, " array_indices_submitted=1-3"),
            (5, " Hold_Types=u"),
            (20, " Mail_Points=abe"),
        ] {
            if world.chance(percent) {
                words += word;
            }
        }
        if world.chance(15) {
            let relation = ["after", "afterok", "afternotok", "afterany", "runone"][world.rng.usize(..5)];
            words += &format!(" depend={relation}:{}", any_job(world));
        }
        let bytes = if self.has_large_scripts && world.chance(15) { LARGE_SCRIPT_BYTES } else { 8 };
        let program = Program { script: vec![world.rng.u8(..SCRIPTS); bytes].into(), arguments: Vec::new() };
        let blob = |content: Bytes| Some(Blob { digest: qorum_server::digest(&[&content]).into(), content });
        ask::Kind::Submission(Submission {
            destination: if world.chance(8) { peer::ROUTING_QUEUE.into() } else { String::new() },
            settings: settings(&words),
            workdir: "/work".into(),
            program: blob(program.encode_to_vec().into()),
            environment: blob("A=1\0".into()),
            precursors: Vec::new(),
        })
    }
}

/// So that every job can end.
pub fn release_held_jobs(world: &mut World, commands: &mut Commands) {
    let held = names(live_jobs(world).filter(|job| job.held));
    if !held.is_empty() {
        commands.ask(world, USER, alteration(&held, "Hold_Types-=u"));
    }
}

fn live_jobs(world: &World) -> impl Iterator<Item = &Job> {
    world.referee.state().jobs.iter().map(|job| &**job)
}

fn names<'a>(jobs: impl Iterator<Item = &'a Job>) -> String {
    jobs.map(|job| job.id.text(job.array.is_some(), "") + "site ").collect()
}

/// A live job, array or subjob if there is one, and otherwise an unknown one.
fn any_job(world: &mut World) -> String {
    let count = live_jobs(world).count();
    let position = world.rng.usize(..count.max(1));
    if count == 0 { "0".into() } else { names(live_jobs(world).nth(position).into_iter()) }
}
