//! Holds what really happens on the nodes against what the log says of each run.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use prost::Message;
use qorum_common::{
    attribute::job,
    job_id::{JobId, Run},
};
use qorum_proto::RunPlan;
use qorum_state::{Event, Job, Name, State};

use crate::{Counts, network::Host, outcome::Verdict};

/// The statuses that the server gives a job itself.
const LOST: i32 = -4;
const FORCED: i32 = 265;

#[derive(Default)]
pub struct Runs {
    /// As the log has them.
    placed: BTreeMap<Run, Arc<Job>>,
    killed: BTreeSet<Run>,
    superseded: BTreeSet<Run>,
    /// Their CPUs were given away without waiting for their nodes.
    written_off: BTreeSet<Run>,
    capacities: BTreeMap<Name, u64>,
    /// As the nodes have them.
    started: BTreeSet<Run>,
    running: BTreeSet<Run>,
    sisters: BTreeSet<(Run, String)>,
    statuses: BTreeMap<Run, i32>,
}

fn runs_of(job: JobId) -> std::ops::RangeInclusive<Run> {
    Run { job, number: 0 }..=Run { job, number: u32::MAX }
}

/// The CPUs that a job holds on a node.
fn share(job: &Job, node: &str) -> u64 {
    let seats = job.execution.iter().flat_map(|execution| execution.seats.iter());
    let chunks = seats.zip(job.class.demand.each_chunk()).filter(|(seat, _)| *seat.node == *node);
    chunks.map(|(_, chunk)| chunk.amounts.ncpus()).sum()
}

/// From the jobs, not from the loads that the state keeps.
pub fn check_loads(state: &State) -> Verdict {
    for node in state.nodes.values() {
        let held: u64 = state.jobs.iter().map(|job| share(job, &node.name)).sum();
        let is_right = held <= node.capacity.ncpus() && held == node.load.assigned.ncpus();
        require!(
            is_right,
            NoOvercommit,
            "jobs hold {held} CPUs of {}, whose load is {:?}",
            node.name,
            node.load
        );
    }
    Ok(())
}

impl Runs {
    pub fn follow(&mut self, state: &State, event: &Event, counts: &mut Counts) -> Verdict {
        match event {
            Event::Started(job) => {
                let run = job.run();
                require!(!self.placed.contains_key(&run), NoRunStartsTwice, "{run} is placed twice");
                self.placed.insert(run, Arc::clone(job));
                self.capacities
                    .extend(state.nodes.values().map(|node| (node.name.clone(), node.capacity.ncpus())));
                if run.number > 1 {
                    counts.count("requeued jobs placed again");
                }
            }
            Event::Kill { run, kill, .. } => {
                self.killed.insert(*run);
                self.superseded.extend(kill.superseded.then_some(*run));
            }
            Event::WrittenOff { node, run } => {
                counts.count("runs taken from a silent node");
                self.killed.insert(*run);
                if self.placed[run].first_node() == Some(node) {
                    self.superseded.insert(*run);
                    self.written_off.insert(*run);
                }
            }
            Event::Finished(job) if job.execution.is_some() => self.check_ending(job)?,
            _ => {}
        }
        Ok(())
    }

    fn check_ending(&mut self, job: &Job) -> Verdict {
        let (run, status) = (job.run(), job.ending.as_ref().and_then(|ending| ending.exit_status));
        let is_true = match status {
            None => !self.started.contains(&run),
            Some(LOST) => true,
            Some(FORCED) => {
                self.written_off.insert(run);
                self.killed.contains(&run)
            }
            Some(status) => self.statuses.get(&run) == Some(&status) && !self.superseded.contains(&run),
        };
        require!(is_true, NoStaleStatus, "{run} ends with status {status:?}");
        Ok(())
    }

    pub fn see_start(&mut self, host: Host, run: Run, plan: &RunPlan) -> Verdict {
        let here = host.to_string();
        let placed = self.placed.get(&run).filter(|job| job.first_node().is_some_and(|node| **node == here));
        require!(
            placed.is_some(),
            OnlyCommittedOrders,
            "{host} starts {run}, which the log has not put there"
        );
        let job = &self.placed[&run];
        let program = qorum_server::digest(&[plan.program.clone().unwrap_or_default().encode_to_vec()]);
        require!(program == job.program, ScriptIsStored, "{run} starts with another job's script");

        let mut sisters = job.execution.iter().flat_map(|execution| execution.holders.keys());
        let are_ready = sisters.all(|node| **node == here || self.sisters.contains(&(run, node.to_string())));
        require!(are_ready, OnlyCommittedOrders, "{host} starts {run} before all of its sisters have it");

        require!(!self.started.contains(&run), NoRunStartsTwice, "{host} starts {run} again");
        let may_start = job.attributes.get(job::RERUNNABLE) != Some(b"False")
            || self.started.range(runs_of(run.job)).next().is_none();
        require!(may_start, NoRunStartsTwice, "{run} is the second run of a job that is not rerunnable");
        self.started.insert(run);
        self.running.insert(run);

        for (node, capacity) in &self.capacities {
            let counted = self.running.difference(&self.written_off);
            let used: u64 = counted.map(|run| share(&self.placed[run], node)).sum();
            require!(
                used <= *capacity,
                NoOvercommit,
                "with {run}, {used} of {node}'s {capacity} CPUs are in use"
            );
        }
        Ok(())
    }

    pub fn see_sister(&mut self, host: Host, run: Run) -> Verdict {
        let here = host.to_string();
        let is_placed = self.placed.get(&run).is_some_and(|job| job.is_held_by(&here));
        require!(is_placed, OnlyCommittedOrders, "{host} joins {run}, which the log has not put there");
        self.sisters.insert((run, here));
        Ok(())
    }

    pub fn see_kill(&self, run: Run) -> Verdict {
        require!(
            self.killed.contains(&run),
            OnlyCommittedOrders,
            "{run} is killed, though the log does not say so"
        );
        Ok(())
    }

    /// With no status, it died with its supervisor.
    pub fn see_exit(&mut self, run: Run, status: Option<i32>) {
        self.running.remove(&run);
        self.statuses.extend(status.map(|status| (run, status)));
    }

    pub fn see_delivery(&self, run: Run) -> Verdict {
        let latest = self.placed.range(runs_of(run.job)).next_back().map_or(run, |(latest, _)| *latest);
        require!(latest == run, NoStaleOutput, "{run} delivers its output after {latest} was started");
        Ok(())
    }
}
