use qorum_common::job_id::JobId;
use qorum_proto::{Forget, Kill, Launch, Order, Program, RunExited, RunUnderway, order::Kind};

use super::{orders::KILL_PATIENCE, *};

pub const BOOT: &str = "this boot";
pub const STAMP: Stamp = Stamp { cluster: 7, epoch: 1, term: 5 };
pub const FORGET: Kind = Kind::Forget(Forget {});
const RUN: Run = run(1);
const DELIVER: Action = Action::Instruct(RUN, Instruction::Deliver(DeliverOutput {}));

pub const fn run(sequence: u64) -> Run {
    Run { job: JobId::whole(sequence), number: 1 }
}

pub fn launch(boot_id: &str) -> Kind {
    Kind::Launch(Launch { boot_id: boot_id.into(), ..Launch::default() })
}

pub fn kill(superseded: bool) -> Kind {
    Kind::Kill(Kill { delay_seconds: 10, superseded, ..Kill::default() })
}

pub fn orders(stamp: Stamp, orders: impl IntoIterator<Item = (Run, Kind)>) -> Event {
    Event::Orders(Orders {
        stamp: Some(stamp),
        orders: orders
            .into_iter()
            .map(|(run, kind)| Order { run: Some(run.into()), kind: Some(kind) })
            .collect(),
        programs: vec![Program::default()],
        environments: vec![Default::default()],
        pong: None,
    })
}

pub fn pong(stamp: Stamp, ping: Option<u64>) -> Event {
    Event::Orders(Orders { stamp: Some(stamp), pong: ping, ..Orders::default() })
}

pub fn exited() -> News {
    News::Exited(RunExited { exit_status: 3, usage: None, awaits_delivery: true })
}

pub fn ended(run: Run) -> News {
    News::Ended(End { run: Some(run.into()), usage: Some(Usage::default()), ..End::default() })
}

struct Node {
    table: Table,
    now: Duration,
}

impl Node {
    fn recovering(runs: impl IntoIterator<Item = (Run, Option<End>)>) -> Self {
        Self { table: Table::new(BOOT.into(), NodeFacts::default(), Some(STAMP), runs), now: Duration::ZERO }
    }

    fn linked() -> Self {
        let mut node = Self::recovering([]);
        let ping = node.relink().ping;
        node.handle(pong(STAMP, ping));
        node
    }

    fn running() -> Self {
        let mut node = Self::linked();
        assert!(matches!(node.order(launch(BOOT))[..], [Action::Start(RUN, _)]));
        node
    }

    fn handle(&mut self, event: Event) -> Vec<Action> {
        self.table.handle(self.now, event)
    }

    fn order(&mut self, kind: Kind) -> Vec<Action> {
        self.handle(orders(STAMP, [(RUN, kind)]))
    }

    fn hear(&mut self, news: News) -> Vec<Action> {
        self.handle(Event::News(RUN, news))
    }

    fn relink(&mut self) -> Reports {
        self.handle(Event::LinkDown);
        self.handle(Event::LinkUp);
        self.reports()
    }

    fn reports(&mut self) -> Reports {
        self.table.take_reports(self.now).unwrap_or_default()
    }

    /// The next actions within a minute, while a leader answers every ping.
    fn tick(&mut self) -> Vec<Action> {
        let end = self.now + Duration::from_secs(60);
        while self.now < end {
            self.now = self.now.max(self.table.next_tick().expect("a tick is wanted"));
            let actions = self.handle(Event::Tick);
            let ping = self.reports().ping;
            self.handle(pong(STAMP, ping));
            if !actions.is_empty() {
                return actions;
            }
        }
        Vec::new()
    }
}

#[test]
fn a_run_starts_once_however_often_it_is_launched() {
    let mut node = Node::running();
    assert_eq!(node.order(launch(BOOT)), []);
    node.hear(ended(RUN));
    assert_eq!(node.order(launch(BOOT)), []);
    assert_eq!(node.order(FORGET), [Action::Release(RUN)]);
    assert_eq!(node.order(launch(BOOT)), []);
}

#[test]
fn a_launch_for_another_boot_is_ignored() {
    let mut node = Node::linked();
    assert_eq!(node.order(launch("an earlier boot")), []);
    assert_eq!(node.table.runs().count(), 0);
}

#[test]
fn a_deposed_or_foreign_leader_loses_its_link_and_starts_nothing() {
    for stamp in
        [Stamp { term: 4, ..STAMP }, Stamp { epoch: 0, term: 9, ..STAMP }, Stamp { cluster: 8, ..STAMP }]
    {
        let mut node = Node::linked();
        assert_eq!(node.handle(orders(stamp, [(RUN, launch(BOOT))])), [Action::DropLink]);
        assert_eq!(node.order(launch(BOOT)), [], "the rest of that link is dropped too");
    }
}

#[test]
fn a_higher_stamp_is_saved_before_it_is_obeyed() {
    let restored = Stamp { epoch: 2, term: 1, ..STAMP };
    let actions = Node::linked().handle(orders(restored, [(RUN, launch(BOOT))]));
    assert!(matches!(actions[..], [Action::SaveStamp(saved), Action::Start(..)] if saved == restored));
}

#[test]
fn an_end_is_reported_once_on_each_link_until_it_is_forgotten() {
    let mut node = Node::running();
    node.hear(ended(RUN));
    assert_eq!(node.reports().ends.len(), 1);
    node.hear(ended(RUN));
    assert!(!node.table.has_reports());
    assert_eq!(node.relink().ends.len(), 1);
    node.order(FORGET);
    assert_eq!(node.relink().ends, []);
}

#[test]
fn a_restarted_mom_lists_its_runs_and_sends_their_ends_with_the_hello() {
    let lost = failure(run(2), Outcome::Lost, "");
    let reports = Node::recovering([(RUN, None), (run(2), Some(lost.clone()))]).relink();
    assert_eq!(reports.hello.unwrap().runs, [RUN.into(), run(2).into()]);
    assert_eq!(reports.ends, [lost]);
}

#[test]
fn forget_does_not_stop_a_run() {
    let mut node = Node::running();
    assert_eq!(node.order(FORGET), []);
    assert_eq!(node.table.runs().collect::<Vec<_>>(), [RUN]);
}

#[test]
fn a_run_killed_before_it_arrives_ends_unlaunched() {
    let mut node = Node::linked();
    assert_eq!(node.order(kill(false)), []);
    assert_eq!(node.order(launch(BOOT)), []);
    assert_eq!(node.reports().ends[0].outcome(), Outcome::NotLaunched);
}

#[test]
fn output_waits_until_a_leader_has_answered_a_ping() {
    let mut node = Node::running();
    node.handle(Event::LinkDown);
    assert_eq!(node.hear(exited()), []);
    let hello = node.relink();
    assert_eq!(hello.samples[0].exit_status, Some(3));
    assert_eq!(node.handle(orders(STAMP, [])), []);
    assert_eq!(node.handle(pong(STAMP, hello.ping)), [DELIVER]);
}

#[test]
fn a_node_that_was_paused_past_its_lease_delivers_nothing_and_seeks_the_leader_again() {
    let mut node = Node::running();
    node.now += DOWN_AFTER;
    assert_eq!(node.hear(exited()), []);
    assert_eq!(node.handle(pong(STAMP, Some(1))), [], "that answers a ping from before the pause");
    node.now += PING_INTERVAL;
    assert_eq!(node.handle(Event::Tick), [Action::DropLink]);
}

#[test]
fn a_restored_cluster_may_use_a_run_number_again() {
    let mut node = Node::running();
    node.hear(ended(RUN));
    node.order(FORGET);
    let actions = node.handle(orders(Stamp { epoch: 2, ..STAMP }, [(RUN, launch(BOOT))]));
    assert!(matches!(actions[..], [Action::SaveStamp(_), Action::Start(..)]));
}

#[test]
fn a_deleted_run_delivers_and_a_superseded_one_does_not() {
    for (superseded, expected) in [(false, vec![DELIVER]), (true, vec![])] {
        let mut node = Node::running();
        assert!(matches!(node.order(kill(superseded))[..], [Action::Instruct(RUN, Instruction::Kill(_))]));
        assert_eq!(node.hear(exited()), expected);
    }
}

#[test]
fn a_supervisor_that_ignores_a_kill_is_abandoned() {
    let mut node = Node::running();
    node.order(kill(false));
    assert_eq!(node.tick(), [Action::Abandon(RUN)]);
    assert_eq!(node.now, Duration::from_secs(10) + KILL_PATIENCE);
}

#[test]
fn the_first_sample_goes_at_once_and_later_ones_with_a_ping() {
    let mut node = Node::running();
    let used =
        |cput_millis| News::Underway(RunUnderway { usage: Some(Usage { cput_millis, ..Usage::default() }) });
    node.hear(used(1));
    assert_eq!(node.reports().samples.len(), 1);
    node.hear(used(2));
    assert!(!node.table.has_reports());
    node.now += PING_INTERVAL;
    node.handle(Event::Tick);
    assert_eq!(node.reports().samples[0].usage.as_ref().unwrap().cput_millis, 2);
}

#[test]
fn an_ailment_is_reported_when_it_changes() {
    let mut node = Node::linked();
    for (ailment, reported) in [("", None), ("no disk", Some("no disk")), ("no disk", None), ("", Some(""))] {
        node.handle(Event::Ailment(ailment.into()));
        assert_eq!(node.reports().facts.map(|facts| facts.ailment).as_deref(), reported);
    }
}
