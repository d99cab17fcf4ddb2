//! What the job table does with the leader's orders.

use std::time::Duration;

use bytes::Bytes;
use qorum_common::{job_id::Run, link::LEASE};
use qorum_proto::{Kill, Launch, Order, Orders, Program, RunPlan, Stamp, end::Outcome, order::Kind};

use super::{Action, Entry, Instruction, Link, Stage, Table, failure};

/// A leader never sends a Launch after its Forget. Should one be repeated all the same, it is ignored
/// within this many runs.
const FORGOTTEN_RUNS_KEPT: usize = 256;
/// How long after its SIGKILL was due a run may go on before its supervisor counts as stuck.
pub(super) const KILL_PATIENCE: Duration = Duration::from_secs(20);

impl Table {
    pub(super) fn obey(&mut self, now: Duration, batch: Orders, actions: &mut Vec<Action>) {
        if self.link == Link::Down {
            return;
        }
        let Some(stamp) = batch.stamp.filter(|stamp| self.accepts(stamp)) else {
            self.link = Link::Down;
            return actions.push(Action::DropLink);
        };
        // A restored cluster does not know of the latest runs, and numbers some of them again.
        if self.stamp.is_some_and(|seen| seen.epoch != stamp.epoch) {
            self.forgotten.clear();
        }
        if self.stamp.replace(stamp) != Some(stamp) {
            actions.push(Action::SaveStamp(stamp));
        }
        for order in batch.orders {
            let Order { run: Some(run), kind: Some(kind) } = order else { continue };
            let run = Run::from(run);
            actions.extend(match kind {
                Kind::Launch(launch) => self.launch(run, launch, &batch.programs, &batch.environments),
                Kind::Kill(kill) => self.kill(now, run, kill),
                Kind::Steer(steer) => (self.runs.get(&run).is_some_and(Entry::is_running))
                    .then_some(Action::Instruct(run, Instruction::Steer(steer))),
                Kind::Forget(_) => self.forget(run),
            });
        }
        self.link = Link::Current;
        if let Some(sent) = batch.pong.map(Duration::from_millis).filter(|sent| *sent <= now) {
            (self.answered, self.lease_ends) = (self.answered.max(sent), sent + LEASE);
            if now < self.lease_ends {
                actions.extend(self.runs.iter_mut().filter_map(|(run, entry)| entry.grant_delivery(*run)));
            }
        }
    }

    fn accepts(&self, stamp: &Stamp) -> bool {
        self.stamp.is_none_or(|seen| {
            stamp.cluster == seen.cluster && (stamp.epoch, stamp.term) >= (seen.epoch, seen.term)
        })
    }

    fn is_new(&self, run: Run) -> bool {
        !self.runs.contains_key(&run) && !self.forgotten.contains(&run)
    }

    fn launch(
        &mut self,
        run: Run,
        launch: Launch,
        programs: &[Program],
        environments: &[Bytes],
    ) -> Option<Action> {
        if launch.boot_id != self.boot_id || !self.is_new(run) {
            return None;
        }
        let program = programs.get(launch.program as usize).cloned();
        let environment = environments.get(launch.environment as usize).cloned();
        let (Some(_), Some(environment)) = (&program, environment) else {
            self.refuse(run, "the order to start it came without its program or environment");
            return None;
        };
        self.runs.insert(run, Entry::default());
        let plan = RunPlan { run: Some(run.into()), launch: Some(launch), program, environment };
        Some(Action::Start(run, plan))
    }

    fn kill(&mut self, now: Duration, run: Run, kill: Kill) -> Option<Action> {
        if self.is_new(run) {
            // The leader waits for an End, and a late Launch must find the run over.
            self.refuse(run, "it was stopped before it reached the node");
        }
        let entry = self.runs.get_mut(&run).filter(|entry| !entry.has_ended())?;
        entry.superseded |= kill.superseded;
        self.kill_deadlines
            .insert((now + Duration::from_secs(kill.delay_seconds.into()) + KILL_PATIENCE, run));
        Some(Action::Instruct(run, Instruction::Kill(kill)))
    }

    fn refuse(&mut self, run: Run, note: &str) {
        let stage = Stage::Ended(failure(run, Outcome::NotLaunched, note));
        self.runs.insert(run, Entry { stage, ..Entry::default() });
        self.unreported.insert(run);
    }

    /// Only a Kill stops a run. One that is still going is kept, and its End draws another Forget.
    fn forget(&mut self, run: Run) -> Option<Action> {
        self.runs.get(&run).filter(|entry| entry.has_ended())?;
        self.runs.remove(&run);
        self.unreported.remove(&run);
        if self.forgotten.len() == FORGOTTEN_RUNS_KEPT {
            self.forgotten.pop_front();
        }
        self.forgotten.push_back(run);
        Some(Action::Release(run))
    }
}
