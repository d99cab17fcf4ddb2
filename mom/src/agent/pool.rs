//! The node's supervisors, started ahead of need and used for job after job.
//!
//! A supervisor has one record, so it stays with its run until the leader has committed the End.

use std::{collections::BTreeMap, fs, os::unix::net::UnixStream, sync::Arc, time::Duration};

use anyhow::{Context, Result};
use qorum_common::{frame, job_id::Run};
use qorum_proto::{
    End, ProcessMark, RetireSupervisor, RunAssignment, RunPlan, SupervisorOrder, end::Outcome,
};
use tokio::{
    sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel},
    task::spawn_blocking,
};
use tracing::warn;

use super::{
    connection::{converse, start_supervisor},
    salvage::{self, Found},
    sleep_until,
};
use crate::{
    clock,
    record::Record,
    site::{Site, Slot},
    table::{Instruction, News, failure},
};

/// Idle supervisors beyond this many are retired after `SURPLUS_LIFETIME`.
const KEPT_IDLE: usize = 2;
const SURPLUS_LIFETIME: Duration = Duration::from_secs(10);
/// The kernel counts a supervisor's peak memory in that of each later job, so one that has held a larger
/// launch is not used again.
const REUSABLE_LAUNCH_BYTES: usize = 256 << 10;

enum Message {
    News(News),
    /// The supervisor is gone and cleared up after. This is the End of the last run on its record.
    Gone(Option<End>),
}

struct Supervisor {
    process: ProcessMark,
    record: Record,
    /// Closed once the supervisor is gone. A run takes only a few frames, so it needs no bound.
    frames: UnboundedSender<Vec<u8>>,
    run: Option<Run>,
    is_reusable: bool,
    is_cleared: bool,
}

pub struct Pool {
    site: Arc<Site>,
    boot_id: String,
    supervisors: BTreeMap<Slot, Supervisor>,
    slots: BTreeMap<Run, Slot>,
    /// With when each became idle, the longest idle first.
    idle: Vec<(Slot, Duration)>,
    next_slot: Slot,
    post: UnboundedSender<(Slot, Message)>,
    inbox: UnboundedReceiver<(Slot, Message)>,
}

fn encode(instruction: Instruction) -> Vec<u8> {
    frame::encode(&SupervisorOrder { kind: Some(instruction) })
}

impl Pool {
    pub fn new(site: Arc<Site>, boot_id: String, found: Vec<Found>) -> Self {
        let (post, inbox) = unbounded_channel();
        let next_slot = found.iter().map(|found| found.slot.wrapping_add(1)).max().unwrap_or(0);
        let (supervisors, slots, idle) = Default::default();
        let mut pool = Self { site, boot_id, supervisors, slots, idle, next_slot, post, inbox };
        for found in found {
            let run = found.run().map(|(run, _)| run);
            pool.slots.extend(run.map(|run| (run, found.slot)));
            let process = found.assignment.supervisor.unwrap_or_default();
            let supervisor = pool.add(found.slot, process, found.record, found.stream);
            // It may be of an older version.
            (supervisor.run, supervisor.is_reusable) = (run, false);
        }
        pool.keep_one_ready();
        pool
    }

    /// With no stream, the supervisor is gone and only its record is left.
    fn add(
        &mut self,
        slot: Slot,
        process: ProcessMark,
        record: Record,
        stream: Option<UnixStream>,
    ) -> &mut Supervisor {
        let (frames, queue) = unbounded_channel();
        let is_cleared = stream.is_none();
        if let Some(stream) = stream {
            let (site, boot_id, post) = (self.site.clone(), self.boot_id.clone(), self.post.clone());
            tokio::spawn(async move {
                let _ = converse(stream, queue, |news| drop(post.send((slot, Message::News(news))))).await;
                let end = spawn_blocking(move || salvage::clear_up(&site, slot, &boot_id)).await;
                let _ = post.send((slot, Message::Gone(end.ok().flatten())));
            });
        }
        let supervisor = Supervisor { process, record, frames, run: None, is_reusable: true, is_cleared };
        self.supervisors.entry(slot).or_insert(supervisor)
    }

    fn start_idle(&mut self) -> Result<Slot> {
        let slot = self.next_slot;
        self.next_slot = slot.wrapping_add(1);
        let path = self.site.record(slot);
        let record = Record::open(&path).with_context(|| format!("cannot make {}", path.display()));
        let started = record.and_then(|record| {
            let (process, stream) =
                start_supervisor(&self.site, slot).context("cannot start a supervisor")?;
            self.add(slot, process, record, Some(stream));
            Ok(slot)
        });
        started.inspect_err(|_| {
            salvage::remove_run_files(&self.site, slot);
            let _ = fs::remove_file(path);
        })
    }

    fn keep_one_ready(&mut self) {
        if self.idle.is_empty() {
            match self.start_idle() {
                Ok(slot) => self.idle.push((slot, clock::since_boot())),
                Err(error) => warn!("{error:#}"),
            }
        }
    }

    pub fn start(&mut self, run: Run, plan: RunPlan) -> Result<()> {
        self.idle.retain(|(slot, _)| self.supervisors.get(slot).is_some_and(|idle| !idle.frames.is_closed()));
        let slot = match self.idle.pop() {
            Some((slot, _)) => slot,
            None => self.start_idle()?,
        };
        let supervisor = self.supervisors.get_mut(&slot).expect("an idle supervisor is in the pool");
        self.slots.insert(run, slot);
        supervisor.run = Some(run);
        // The record comes first: a run that the next MOM does not find would be launched again.
        let assignment = RunAssignment {
            run: plan.run,
            job: plan.launch.as_ref().map(|launch| launch.job.clone()).unwrap_or_default(),
            boot_id: self.boot_id.clone(),
            supervisor: Some(supervisor.process),
            user: plan.launch.as_ref().map(|launch| launch.user.clone()).unwrap_or_default(),
        };
        supervisor.record.write(&assignment).context("cannot record the run")?;
        let frame = encode(Instruction::Launch(plan));
        supervisor.is_reusable = frame.len() <= REUSABLE_LAUNCH_BYTES;
        let _ = supervisor.frames.send(frame);
        self.keep_one_ready();
        Ok(())
    }

    fn supervisor_of(&self, run: Run) -> Option<&Supervisor> {
        self.supervisors.get(self.slots.get(&run)?)
    }

    pub fn instruct(&self, run: Run, instruction: Instruction) {
        if let Some(supervisor) = self.supervisor_of(run) {
            let _ = supervisor.frames.send(encode(instruction));
        }
    }

    pub fn abandon(&mut self, run: Run) {
        if let Some(supervisor) = self.slots.get(&run).and_then(|slot| self.supervisors.get_mut(slot)) {
            supervisor.is_reusable = false;
            let process = supervisor.process;
            spawn_blocking(move || salvage::kill_supervisor(process));
        }
    }

    pub fn release(&mut self, run: Run) {
        let Some(slot) = self.slots.remove(&run) else { return };
        let Some(supervisor) = self.supervisors.get_mut(&slot) else { return };
        supervisor.run = None;
        if supervisor.is_cleared {
            self.remove(slot);
        } else if supervisor.is_reusable {
            self.idle.push((slot, clock::since_boot()));
        } else {
            self.retire(slot);
        }
    }

    fn retire(&self, slot: Slot) {
        if let Some(supervisor) = self.supervisors.get(&slot) {
            let _ = supervisor.frames.send(encode(Instruction::Retire(RetireSupervisor {})));
        }
    }

    fn remove(&mut self, slot: Slot) {
        self.supervisors.remove(&slot);
        let _ = fs::remove_file(self.site.record(slot));
    }

    /// Retires the surplus meanwhile. This is cancel safe.
    pub async fn next_news(&mut self) -> (Run, News) {
        loop {
            let surplus = self.idle.first().filter(|_| self.idle.len() > KEPT_IDLE);
            tokio::select! {
                biased;
                Some((slot, message)) = self.inbox.recv() => {
                    if let Some(news) = self.receive(slot, message) {
                        return news;
                    }
                }
                () = sleep_until(surplus.map(|(_, since)| *since + SURPLUS_LIFETIME)) => {
                    let (slot, _) = self.idle.remove(0);
                    self.retire(slot);
                }
            }
        }
    }

    fn receive(&mut self, slot: Slot, message: Message) -> Option<(Run, News)> {
        let supervisor = self.supervisors.get_mut(&slot)?;
        match (supervisor.run, message) {
            // An earlier MOM recorded this run but never sent it. Clearing up says so.
            (Some(run), Message::News(News::Ended(end))) if end.run != Some(run.into()) => {
                self.retire(slot);
                None
            }
            (Some(run), Message::News(news)) => Some((run, news)),
            (Some(run), Message::Gone(end)) => {
                supervisor.is_cleared = true;
                let end = end.filter(|end| end.run == Some(run.into()));
                let end = end.unwrap_or_else(|| failure(run, Outcome::Lost, "its record cannot be read"));
                Some((run, News::Ended(end)))
            }
            (None, Message::News(_)) => None,
            (None, Message::Gone(_)) => {
                self.remove(slot);
                None
            }
        }
    }
}
