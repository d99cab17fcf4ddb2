//! Ends runs. A run is over once each of its nodes has said so, or has been given up on.

use std::sync::Arc;

use qorum_common::{
    attribute::{Kind, job, node, server},
    exit_status,
    job_id::{JobId, Run},
};
use qorum_proto::{End, Kill, end::Outcome};

use crate::{Ending, Event, Job, Name, Record, State};

/// Launches in a row that may fail before the job is held.
const LAUNCH_ATTEMPTS: u32 = 5;
/// A job that takes down every node it runs on is held after so many runs.
pub const RUN_ATTEMPTS: u32 = 20;
const NOTE_BYTES: usize = 16 << 10;

pub(crate) fn lost(note: String) -> End {
    End { outcome: Outcome::Lost.into(), note, ..End::default() }
}

fn shorten(note: &mut String) {
    note.retain(|character| character != '\0');
    note.truncate(note.floor_char_boundary(NOTE_BYTES));
}

impl State {
    /// What the nodes that still hold a job's run should be told, if it is on its way out.
    pub fn kill_order(&self, job: &Job) -> Option<Kill> {
        let execution = job.execution.as_ref()?;
        let mut kill = Kill {
            delay_seconds: self.kill_delay(job),
            superseded: execution.is_superseded,
            script_may_run: execution.verdict.is_none() && !execution.has_script_ended,
            ..Kill::default()
        };
        let Some(verdict) = &execution.verdict else { return job.deleted_by.is_some().then_some(kill) };
        if job.first_node().is_some_and(|first| job.is_held_by(first)) && !verdict.note.is_empty() {
            kill.reason = verdict.note.clone();
            kill.exit_status = (verdict.outcome() == Outcome::Exited).then_some(verdict.exit_status);
        }
        Some(kill)
    }

    /// The same for one node.
    pub fn kill_order_for(&self, job: &Job, node: &Name) -> Option<Kill> {
        let is_done = job.execution.as_ref()?.has_script_ended && job.first_node() != Some(node);
        self.kill_order(job)
            .or(is_done.then(|| Kill { delay_seconds: self.kill_delay(job), ..Kill::default() }))
    }

    pub(crate) fn end_script(&mut self, run: Run, events: &mut Vec<Event>) {
        let is_news = |job: &&Arc<Job>| {
            job.run() == run && job.execution.as_ref().is_some_and(|it| !it.has_script_ended)
        };
        let Some(job) = self.jobs.get(run.job).filter(is_news).cloned() else { return };
        let job = self.change_run(&job, |execution| execution.has_script_ended = true);
        let holders = job.execution.iter().flat_map(|execution| execution.holders.keys());
        for node in holders.filter(|node| job.first_node() != Some(node)) {
            events.extend(self.kill_order_for(&job, node).map(|kill| Event::Kill {
                node: node.clone(),
                run,
                kill,
            }));
        }
    }

    /// To every node that still holds the run.
    pub(crate) fn order_kill(&self, job: &Job, kill: Option<Kill>, events: &mut Vec<Event>) {
        let Some((execution, kill)) = job.execution.as_ref().zip(kill) else { return };
        let order = |node: &Name| Event::Kill { node: node.clone(), run: job.run(), kill: kill.clone() };
        events.extend(execution.holders.keys().map(order));
    }

    /// A node repeats an end until it is acknowledged, so duplicates and earlier runs are normal.
    pub(crate) fn end(&mut self, node: &str, mut end: End, events: &mut Vec<Event>) {
        let run = Run::from(end.run.take().unwrap_or_default());
        events.push(Event::RunOver { node: Name::from(node), run });
        let is_current = |job: &&Arc<Job>| job.run() == run && job.is_held_by(node);
        let Some(old) = self.jobs.get(run.job).filter(is_current).cloned() else { return };
        self.nodes[node].last_used = Some(self.now);
        if !end.node_fault.is_empty() {
            self.take_offline(node, std::mem::take(&mut end.node_fault));
        }
        let is_first = old.first_node().is_some_and(|first| **first == *node);
        let mut execution = (**old.execution.as_ref().expect("a node holds it")).clone();
        let was_settled = execution.verdict.is_some();
        execution.holders.remove(node);
        if let Some(usage) = end.usage.take() {
            execution.used.get_or_insert_default().add(&usage, is_first);
        }
        // A sister has no status of its own: it ends quietly when told to, and otherwise with a fault.
        let is_quiet = !is_first
            && match end.outcome() {
                Outcome::Exited => end.exit_status == 0,
                Outcome::Lost | Outcome::NotLaunched => execution.has_script_ended,
            };
        match end.outcome() {
            Outcome::NotLaunched => end.note = format!("it could not be launched on {node}: {}", end.note),
            Outcome::Lost => end.note = format!("its run on {node} was lost: {}", end.note),
            Outcome::Exited if is_first || end.note.is_empty() => {}
            Outcome::Exited => end.note = format!("{} (on {node})", end.note),
        }
        shorten(&mut end.note);
        match &mut execution.verdict {
            None if is_quiet || (!is_first && old.deleted_by.is_some()) => {
                let parts = [&*execution.remarks, &end.note];
                execution.remarks =
                    parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("; ");
                shorten(&mut execution.remarks);
            }
            None => {
                execution.is_superseded |= end.outcome() != Outcome::Exited && old.is_rerunnable();
                execution.verdict = Some(end);
            }
            // Only the first node knows whether anything ran.
            Some(verdict) if is_first && end.outcome() == Outcome::NotLaunched => {
                verdict.set_outcome(Outcome::NotLaunched);
            }
            Some(verdict) if end.outcome() == Outcome::Exited => {
                if is_first && verdict.outcome() == Outcome::NotLaunched {
                    verdict.set_outcome(Outcome::Lost);
                }
                verdict.add_note(&end.note);
                shorten(&mut verdict.note);
            }
            Some(_) => {}
        }
        if execution.holders.is_empty() {
            let mut verdict = execution.verdict.unwrap_or_default();
            verdict.add_note(&execution.remarks);
            return self.conclude(old, verdict, execution.used, events);
        }
        let job = self.change_run(&old, |run| *run = execution);
        if !was_settled && job.execution.as_ref().is_some_and(|run| run.verdict.is_some()) {
            self.order_kill(&job, self.kill_order(&job), events);
        }
    }

    /// Finishes a job whose run is over, or queues it again.
    pub(crate) fn conclude(
        &mut self,
        job: Arc<Job>,
        verdict: End,
        usage: Option<qorum_proto::Usage>,
        events: &mut Vec<Event>,
    ) {
        let wanted = job.deleted_by.is_none();
        let failures = job.failed_launches + 1;
        let exit_status = match verdict.outcome() {
            Outcome::Exited => Some(verdict.exit_status),
            // Nobody would wait at a terminal for a held job.
            Outcome::NotLaunched if wanted && !(job.interactive && failures >= LAUNCH_ATTEMPTS) => {
                return self.requeue(&job, failures, failures >= LAUNCH_ATTEMPTS, &verdict.note, events);
            }
            Outcome::NotLaunched => None,
            Outcome::Lost if wanted && job.is_rerunnable() => {
                let ending = Ending {
                    at: self.now,
                    exit_status: Some(exit_status::RERUN),
                    usage,
                    note: String::new(),
                };
                self.record(
                    Record::Rerun(Arc::new(Job { ending: Some(Box::new(ending)), ..Job::clone(&job) })),
                    events,
                );
                return self.requeue(&job, 0, job.run_count >= RUN_ATTEMPTS, &verdict.note, events);
            }
            Outcome::Lost => Some(exit_status::LOST),
        };
        let id = job.id;
        // With no other holder, finishing it copies nothing.
        drop(job);
        self.finish(id, None, Ending { at: self.now, exit_status, usage, note: verdict.note }, events);
    }

    fn take_offline(&mut self, name: &str, mut reason: String) {
        shorten(&mut reason);
        let node = &mut self.nodes[name];
        if node.attributes.text(node::STATE) != Some("offline") {
            let mut attributes = node.attributes.clone();
            attributes.set(node::STATE, "offline");
            attributes.set(node::COMMENT, reason);
            node.define(attributes, node.facts.clone(), &self.catalogue);
        }
    }

    /// The job is not queued again until its other nodes have stopped it, or have failed too: while the
    /// first one's lease lasts, it could deliver output over that of a rerun.
    pub(crate) fn fail_node(&mut self, name: &str, events: &mut Vec<Event>) {
        let jobs = self.nodes.get(name).map(|node| node.jobs.clone()).unwrap_or_default();
        for id in jobs.keys() {
            let Some(run) = self.jobs.get(*id).filter(|job| job.is_held_by(name)).map(|job| job.run()) else {
                continue;
            };
            events.push(Event::WrittenOff { node: name.into(), run });
            self.end(
                name,
                End { run: Some(run.into()), ..lost(format!("node {name} stopped answering")) },
                events,
            );
        }
        events.push(Event::NodeFailed(name.into()));
    }

    /// Seconds of silence after which a node's runs are lost. None is never.
    pub fn node_fail_seconds(&self) -> Option<u64> {
        let seconds = self.setting(server::NODE_FAIL_REQUEUE).and_then(|value| Kind::Count.number(value));
        seconds.filter(|seconds| *seconds != 0).map(|seconds| seconds.max(1).unsigned_abs())
    }

    pub(crate) fn abandon(&mut self, sequence: u64, events: &mut Vec<Event>) {
        let id = JobId::whole(sequence);
        if self.jobs.unstarted_interactive().contains(&id) {
            self.finish(id, None, Ending { note: "its qsub went away".into(), ..Ending::default() }, events);
        }
    }

    fn requeue(
        &mut self,
        job: &Job,
        failed_launches: u32,
        give_up: bool,
        why: &str,
        events: &mut Vec<Event>,
    ) {
        let array =
            self.jobs.get(JobId::whole(job.id.sequence)).filter(|array| job.id.index.is_some() && array.held);
        let mut holds =
            array.map_or(job, |array| array).attributes.text(job::HOLDS).unwrap_or_default().replace('n', "");
        // A user hold, since it is most often the owner who can mend the cause.
        if give_up && !holds.contains('u') {
            holds.push('u');
        }
        let mut attributes = job.attributes.clone();
        attributes.set(job::HOLDS, if holds.is_empty() { "n" } else { &holds });
        let what = if give_up { "held after too many attempts" } else { "requeued" };
        let comment = format!("Job {what}: {why}");
        attributes.set(job::COMMENT, &comment);
        if give_up {
            self.mail_hold(job, &comment);
        }
        let (now, run) = (
            self.now,
            job.execution.as_ref().map(|run| (run.started, format!("Job Run on {}", run.seats[0].node))),
        );
        self.change(job, |job| {
            (job.execution, job.failed_launches) = (None, failed_launches);
            job.set_attributes(attributes, now);
            run.into_iter().for_each(|(started, text)| job.add_to_story(started, &text));
            job.add_to_story(now, &comment);
        });
        self.tell_of_requeue(job.id);
        events.push(Event::Requeued(job.id));
    }
}
