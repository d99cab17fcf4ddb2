//! The job table: every decision of a node, with no I/O, clock or async.
//!
//! Give each [`Event`] to [`Table::handle`] and carry out the [`Action`]s in order. Send what
//! [`Table::take_reports`] has whenever the link has room, and give a `Tick` at [`Table::next_tick`].
//! Times count from the machine's boot.
//!
//! The table starts no run twice, lets a run deliver its output only while it is known to be current, and
//! reports each End once on every link until the leader says to forget it.

mod orders;
#[cfg(test)]
mod properties;
#[cfg(test)]
mod tests;

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    mem,
    time::Duration,
};

use qorum_common::{
    job_id::Run,
    link::{DOWN_AFTER, PING_INTERVAL},
};
use qorum_proto::{
    DeliverOutput, End, Hello, NodeFacts, Orders, Reports, RunExited, RunPlan, Sample, Stamp, Usage,
    end::Outcome,
};
pub use qorum_proto::{supervisor_news::Kind as News, supervisor_order::Kind as Instruction};

#[derive(Clone, Debug)]
pub enum Event {
    /// A new link is being opened. The next reports begin with its Hello.
    LinkUp,
    LinkDown,
    /// From the latest link only.
    Orders(Orders),
    /// From the run's supervisor, or on behalf of one that is gone.
    News(Run, News),
    /// Why the node should take no new jobs, or nothing once it is well.
    Ailment(String),
    Tick,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    /// Put this on stable storage before going on.
    SaveStamp(Stamp),
    /// The other end is silent, or not this cluster's leader: seek it again. The table counts the link as down.
    DropLink,
    /// Record the run, then hand it to a supervisor. A failure comes back as news of its End.
    Start(Run, RunPlan),
    Instruct(Run, Instruction),
    /// The supervisor has not obeyed a Kill: kill it and its job. News of the End follows.
    Abandon(Run),
    /// The run's record and supervisor are free for another.
    Release(Run),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Link {
    Down,
    /// Up, but the leader has yet to say which runs are no longer current.
    Opening,
    Current,
}

#[derive(Debug, Default)]
enum Stage {
    #[default]
    Launched,
    Underway,
    Exited {
        exit_status: i32,
        awaits_delivery: bool,
    },
    Ended(End),
}

#[derive(Debug, Default)]
struct Entry {
    stage: Stage,
    superseded: bool,
    usage: Option<Usage>,
}

#[derive(Debug)]
pub struct Table {
    boot_id: String,
    facts: NodeFacts,
    stamp: Option<Stamp>,
    link: Link,
    runs: BTreeMap<Run, Entry>,
    /// The latest runs to be forgotten, oldest first.
    forgotten: VecDeque<Run>,
    hello_is_due: bool,
    /// None while a ping is due.
    next_ping: Option<Duration>,
    /// When the link came up, or the latest ping that was answered on it was sent.
    answered: Duration,
    /// Until then, no run held here is repeated elsewhere without a Kill that says so.
    lease_ends: Duration,
    unreported: BTreeSet<Run>,
    /// When each killed run should be long gone.
    kill_deadlines: BTreeSet<(Duration, Run)>,
    /// Runs with newer usage, which goes with the next ping.
    sampled: BTreeSet<Run>,
    facts_are_due: bool,
}

/// The End of a run that has no exit status.
pub fn failure(run: Run, outcome: Outcome, note: impl Into<String>) -> End {
    End { run: Some(run.into()), outcome: outcome.into(), note: note.into(), ..End::default() }
}

impl Table {
    /// `recovered` is every run on record: with its End, or with a supervisor that will send news of it.
    pub fn new(
        boot_id: String,
        facts: NodeFacts,
        stamp: Option<Stamp>,
        recovered: impl IntoIterator<Item = (Run, Option<End>)>,
    ) -> Self {
        let entry =
            |end: Option<End>| Entry { stage: end.map_or(Stage::Launched, Stage::Ended), ..Entry::default() };
        Self {
            boot_id,
            facts,
            stamp,
            link: Link::Down,
            runs: recovered.into_iter().map(|(run, end)| (run, entry(end))).collect(),
            forgotten: VecDeque::new(),
            hello_is_due: false,
            next_ping: None,
            answered: Duration::ZERO,
            lease_ends: Duration::ZERO,
            unreported: BTreeSet::new(),
            kill_deadlines: BTreeSet::new(),
            sampled: BTreeSet::new(),
            facts_are_due: false,
        }
    }

    pub fn handle(&mut self, now: Duration, event: Event) -> Vec<Action> {
        let mut actions = Vec::new();
        match event {
            Event::LinkUp => {
                self.link = Link::Opening;
                self.hello_is_due = true;
                (self.next_ping, self.answered, self.lease_ends) = (None, now, Duration::ZERO);
                self.unreported = self.runs().collect();
            }
            Event::LinkDown => self.link = Link::Down,
            Event::Orders(orders) => self.obey(now, orders, &mut actions),
            Event::News(run, news) => self.hear(now, run, news, &mut actions),
            Event::Ailment(ailment) => {
                self.facts_are_due |= ailment != self.facts.ailment;
                self.facts.ailment = ailment;
            }
            Event::Tick => self.tick(now, &mut actions),
        }
        actions
    }

    /// Every run that is held here, running or ended.
    pub fn runs(&self) -> impl Iterator<Item = Run> {
        self.runs.keys().copied()
    }

    /// Whether the leader has answered on the latest link.
    pub fn is_linked(&self) -> bool {
        self.link == Link::Current
    }

    pub fn next_tick(&self) -> Option<Duration> {
        let link = [self.next_ping, Some(self.answered + DOWN_AFTER)]
            .into_iter()
            .flatten()
            .filter(|_| self.link != Link::Down);
        link.chain(self.kill_deadlines.first().map(|(deadline, _)| *deadline)).min()
    }

    pub fn has_reports(&self) -> bool {
        self.link != Link::Down
            && (self.next_ping.is_none() || self.facts_are_due || !self.unreported.is_empty())
    }

    /// Everything that the leader has not yet been told on this link.
    pub fn take_reports(&mut self, now: Duration) -> Option<Reports> {
        if !self.has_reports() {
            return None;
        }
        let hello = mem::take(&mut self.hello_is_due).then(|| Hello {
            boot_id: self.boot_id.clone(),
            facts: Some(self.facts.clone()),
            runs: self.runs().map(Into::into).collect(),
        });
        let ping = self.next_ping.is_none().then_some(now.as_millis() as u64);
        self.next_ping.get_or_insert(now + PING_INTERVAL);
        let facts = (mem::take(&mut self.facts_are_due) && hello.is_none()).then(|| self.facts.clone());
        let mut reports = Reports { hello, ping, facts, ..Reports::default() };
        if ping.is_some() {
            let is_underway = |run: &Run| self.runs.get(run).is_some_and(Entry::is_running);
            self.unreported.extend(mem::take(&mut self.sampled).into_iter().filter(is_underway));
        }
        for run in mem::take(&mut self.unreported) {
            let Entry { stage, usage, .. } = &self.runs[&run];
            let sample = |exit_status| Sample { run: Some(run.into()), usage: usage.clone(), exit_status };
            match stage {
                Stage::Launched => {}
                Stage::Underway => reports.samples.push(sample(None)),
                Stage::Exited { exit_status, .. } => reports.samples.push(sample(Some(*exit_status))),
                Stage::Ended(end) => reports.ends.push(end.clone()),
            }
        }
        Some(reports)
    }

    fn hear(&mut self, now: Duration, run: Run, news: News, actions: &mut Vec<Action>) {
        let Some(entry) = self.runs.get_mut(&run) else { return };
        match (&entry.stage, news) {
            (Stage::Launched, News::Underway(news)) => {
                (entry.stage, entry.usage) = (Stage::Underway, news.usage)
            }
            (Stage::Underway, News::Underway(news)) => {
                entry.usage = news.usage;
                self.sampled.insert(run);
                return;
            }
            (Stage::Ended(_), _) | (_, News::Underway(_)) => return,
            (_, News::Exited(RunExited { exit_status, usage, awaits_delivery })) => {
                (entry.stage, entry.usage) = (Stage::Exited { exit_status, awaits_delivery }, usage);
                if self.link == Link::Current && now < self.lease_ends {
                    actions.extend(entry.grant_delivery(run));
                }
            }
            (_, News::Ended(end)) => {
                entry.stage = Stage::Ended(End { usage: end.usage.or(entry.usage.take()), ..end })
            }
        }
        self.unreported.insert(run);
    }

    fn tick(&mut self, now: Duration, actions: &mut Vec<Action>) {
        self.next_ping.take_if(|due| *due <= now);
        if self.link != Link::Down && now >= self.answered + DOWN_AFTER {
            self.link = Link::Down;
            actions.push(Action::DropLink);
        }
        while let Some(&(_, run)) = self.kill_deadlines.first().filter(|(deadline, _)| *deadline <= now) {
            self.kill_deadlines.pop_first();
            if self.runs.get(&run).is_some_and(Entry::is_running) {
                actions.push(Action::Abandon(run));
            }
        }
    }
}

impl Entry {
    fn is_running(&self) -> bool {
        matches!(self.stage, Stage::Launched | Stage::Underway)
    }

    fn has_ended(&self) -> bool {
        matches!(self.stage, Stage::Ended(_))
    }

    /// Call this only while the link is current and the lease lasts.
    fn grant_delivery(&mut self, run: Run) -> Option<Action> {
        match &mut self.stage {
            Stage::Exited { awaits_delivery: awaits @ true, .. } if !self.superseded => {
                *awaits = false;
                Some(Action::Instruct(run, Instruction::Deliver(DeliverOutput {})))
            }
            _ => None,
        }
    }
}
