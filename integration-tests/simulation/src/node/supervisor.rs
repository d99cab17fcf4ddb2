//! A fake supervisor and its job, which shows the referee what really happens on a node.

use qorum_common::job_id::Run;
use qorum_mom::table::{Instruction, News, failure};
use qorum_proto::{End, RunExited, RunPlan, RunUnderway, end::Outcome};

use crate::{
    Bug,
    agenda::{Event, Millis},
    network::Host,
    outcome::Verdict,
    world::World,
};

/// Well within the two seconds between the end of a lease and the earliest rerun.
const LONGEST_DELIVERY: Millis = 500;
/// It outlasts the MOM's patience with a kill.
const DEAF_JOB_MILLIS: Millis = 40_000;

#[derive(Clone, Copy)]
pub enum Step {
    FailToLaunch,
    Announce,
    Exit,
    Deliver,
    Die,
}

enum Stage {
    Launching,
    Running,
    /// As a sister, which runs nothing of its own.
    Ready,
    Exited(End),
    Ended(End),
}

pub struct Supervisor {
    node: usize,
    run: Run,
    stage: Stage,
    is_superseded: bool,
    /// It obeys no kill.
    is_deaf: bool,
    pub latest_news: Option<News>,
}

impl Supervisor {
    pub fn launch(world: &mut World, node: usize, run: Run, plan: &RunPlan) -> Verdict<Self> {
        let is_deaf = !world.is_calm() && world.rng.u32(..300) == 0;
        let mut supervisor =
            Self { node, run, stage: Stage::Launching, is_superseded: false, is_deaf, latest_news: None };
        if world.chance(3) {
            supervisor.after(world, 1, Step::FailToLaunch);
            return Ok(supervisor);
        }
        if plan.launch.as_ref().is_some_and(|launch| launch.is_sister) {
            world.counts.count("sisters launched");
            world.referee.runs.see_sister(Host::Node(node), run)?;
            supervisor.stage = Stage::Ready;
            let takes = world.any_time(2000);
            supervisor.after(world, takes, Step::Announce);
            return Ok(supervisor);
        }
        note!(world, "{} starts {run}", Host::Node(node));
        world.counts.count("runs started");
        world.referee.runs.see_start(Host::Node(node), run, plan)?;
        supervisor.stage = Stage::Running;
        let here = Host::Node(node).to_string();
        let mut hosts = plan.launch.iter().flat_map(|launch| launch.nodefile.lines());
        let lasts = match hosts.any(|host| host != here) && !world.is_calm() {
            _ if is_deaf => DEAF_JOB_MILLIS,
            // Long enough for another of its nodes to fall silent.
            true => world.rng.u64(8000..20_000),
            false => world.any_time(15_000),
        };
        supervisor.after(world, 100, Step::Announce);
        supervisor.after(world, lasts, Step::Exit);
        Ok(supervisor)
    }

    fn after(&self, world: &mut World, delay: Millis, step: Step) {
        world.agenda.after(delay, Event::Supervisor { node: self.node, run: self.run, step });
    }

    pub fn end(&self) -> Option<End> {
        if let Stage::Ended(end) = &self.stage { Some(end.clone()) } else { None }
    }

    pub fn obey(&mut self, world: &mut World, instruction: Instruction) -> Verdict {
        match instruction {
            Instruction::Kill(kill) => {
                note!(world, "{} kills {}: {kill:?}", Host::Node(self.node), self.run);
                world.referee.runs.see_kill(self.run)?;
                self.is_superseded |= kill.superseded;
                let delay = world.any_time(u64::from(kill.delay_seconds) * 1000 + 100);
                match self.stage {
                    Stage::Running if !self.is_deaf => self.after(world, delay, Step::Exit),
                    Stage::Ready => self.after(world, delay, Step::Exit),
                    Stage::Exited(_) if self.is_superseded => self.after(world, 0, Step::Deliver),
                    _ => {}
                }
            }
            Instruction::Deliver(_) => {
                let takes = world.any_time(LONGEST_DELIVERY);
                self.after(world, takes, Step::Deliver);
            }
            _ => {}
        }
        Ok(())
    }

    pub fn abandon(&self, world: &mut World) {
        world.counts.count("supervisors abandoned");
        self.after(world, 10, Step::Die);
    }

    pub fn lose_power(&mut self, world: &mut World) {
        self.stage = Stage::Ended(self.die(world));
        self.latest_news = None;
    }

    /// The End that is salvaged from its record.
    fn die(&self, world: &mut World) -> End {
        if matches!(self.stage, Stage::Running) {
            world.referee.runs.see_exit(self.run, None);
        }
        match &self.stage {
            Stage::Exited(end) | Stage::Ended(end) => end.clone(),
            Stage::Launching | Stage::Running | Stage::Ready => {
                failure(self.run, Outcome::Lost, "its supervisor is gone")
            }
        }
    }

    /// Gives what it tells the MOM.
    pub fn step(&mut self, world: &mut World, step: Step) -> Verdict<Option<News>> {
        let run = self.run;
        let news = match (&self.stage, step) {
            (Stage::Launching, Step::FailToLaunch) => {
                News::Ended(failure(run, Outcome::NotLaunched, "no home"))
            }
            (Stage::Running | Stage::Ready, Step::Announce) => News::Underway(RunUnderway::default()),
            (Stage::Ready, Step::Exit) => News::Ended(End { run: Some(run.into()), ..End::default() }),
            (Stage::Running, Step::Exit) => self.exit(world),
            (Stage::Running, Step::Die) => News::Ended(self.die(world)),
            (Stage::Exited(end), Step::Deliver) => {
                if self.is_superseded {
                    world.counts.count("outputs withheld");
                } else {
                    note!(world, "{} delivers the output of {run}", Host::Node(self.node));
                    world.referee.runs.see_delivery(run)?;
                }
                News::Ended(end.clone())
            }
            _ => return Ok(None),
        };
        if let News::Ended(end) = &news {
            self.stage = Stage::Ended(end.clone());
        }
        self.latest_news = Some(news);
        Ok(self.latest_news.clone())
    }

    fn exit(&mut self, world: &mut World) -> News {
        // No two runs of a job have the same status.
        let exit_status = self.run.number as i32;
        note!(world, "{} sees {} exit", Host::Node(self.node), self.run);
        world.referee.runs.see_exit(self.run, Some(exit_status));
        let end = End { run: Some(self.run.into()), exit_status, ..End::default() };
        let has_output = world.chance(80);
        if !has_output {
            return News::Ended(end);
        }
        self.stage = Stage::Exited(end);
        if self.is_superseded || world.has_bug(Bug::DeliverWithoutLease) {
            self.after(world, 1, Step::Deliver);
        }
        News::Exited(RunExited { exit_status, usage: None, awaits_delivery: true })
    }
}
