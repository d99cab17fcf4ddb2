//! The table's promises hold under any mix of repeated, stale and lost messages.

use proptest::{prelude::*, test_runner::RngSeed};
use qorum_common::link::LEASE;
use qorum_proto::{RunUnderway, order::Kind};

use super::{tests::*, *};

#[derive(Clone, Debug)]
enum Step {
    Relink,
    LoseLink,
    RestartMom,
    Orders {
        term: u64,
        orders: Vec<(Run, Kind)>,
    },
    News(Run, News),
    Wait(u64),
    /// Answers a ping from so many seconds ago.
    Pong(u64),
}

fn step() -> impl Strategy<Value = Step> {
    let any_run = || (0..6_u64).prop_map(run);
    let kinds =
        vec![launch(BOOT), launch(BOOT), launch(BOOT), launch("other"), kill(false), kill(true), FORGET];
    let batch = prop::collection::vec((any_run(), prop::sample::select(kinds)), 0..3);
    let news = |run| prop::sample::select(vec![News::Underway(RunUnderway::default()), exited(), ended(run)]);
    prop_oneof![
        3 => Just(Step::Relink),
        1 => Just(Step::LoseLink),
        1 => Just(Step::RestartMom),
        6 => (0..12_u64, batch).prop_map(|(term, orders)| Step::Orders { term: term.min(3), orders }),
        6 => any_run().prop_flat_map(move |run| news(run).prop_map(move |news| Step::News(run, news))),
        1 => (0..12_u64).prop_map(Step::Wait),
        3 => (0..8_u64).prop_map(Step::Pong),
    ]
}

/// What an observer of the node knows.
#[derive(Default)]
struct World {
    now: Duration,
    saved: Option<Stamp>,
    is_up: bool,
    lease_ends: Duration,
    /// The runs on record, and whether each has ended.
    recorded: BTreeMap<Run, bool>,
    started: BTreeSet<Run>,
    superseded: BTreeSet<Run>,
    reported_on_link: BTreeSet<Run>,
}

impl World {
    fn table(&self) -> Table {
        let end = |run| End { run: Some(Run::into(run)), ..End::default() };
        let runs = self.recorded.iter().map(|(run, has_ended)| (*run, has_ended.then(|| end(*run))));
        Table::new(BOOT.into(), NodeFacts::default(), self.saved, runs)
    }

    fn take(&mut self, table: &mut Table, step: Step) {
        let mut is_obeyed = false;
        let event = match step {
            Step::Relink => {
                (self.is_up, self.lease_ends) = (true, Duration::ZERO);
                self.reported_on_link.clear();
                Event::LinkUp
            }
            Step::LoseLink | Step::RestartMom => {
                if matches!(step, Step::RestartMom) {
                    *table = self.table();
                    // A leader repeats its Kills to a new MOM, and launches nothing that it has forgotten.
                    self.superseded.clear();
                    self.started.retain(|run| self.recorded.contains_key(run));
                }
                self.is_up = false;
                Event::LinkDown
            }
            Step::Orders { term, orders: batch } => {
                is_obeyed = self.is_up && self.saved.is_none_or(|saved| saved.term <= term);
                self.is_up = is_obeyed;
                let superseding = batch.iter().filter(|(_, kind)| is_obeyed && *kind == kill(true));
                self.superseded.extend(superseding.map(|(run, _)| *run));
                orders(Stamp { term, ..STAMP }, batch)
            }
            Step::News(run, news) => {
                let Some(has_ended) = self.recorded.get_mut(&run) else { return };
                *has_ended |= matches!(news, News::Ended(_));
                Event::News(run, news)
            }
            Step::Pong(age) => {
                let sent = self.now.saturating_sub(Duration::from_secs(age));
                self.lease_ends = sent + LEASE;
                pong(self.saved.unwrap_or(Stamp { term: 0, ..STAMP }), Some(sent.as_millis() as u64))
            }
            Step::Wait(seconds) => {
                self.now += Duration::from_secs(seconds);
                Event::Tick
            }
        };
        for action in table.handle(self.now, event) {
            self.check(action, is_obeyed);
        }
        for end in table.take_reports(self.now).unwrap_or_default().ends {
            assert!(self.is_up && self.reported_on_link.insert(end.run.unwrap().into()));
        }
        for (run, has_ended) in &self.recorded {
            assert!(table.runs().any(|held| held == *run), "{run} was dropped");
            assert!(
                !(self.is_up && *has_ended) || self.reported_on_link.contains(run),
                "{run}'s End is withheld"
            );
        }
    }

    fn check(&mut self, action: Action, is_obeyed: bool) {
        match action {
            Action::SaveStamp(stamp) => self.saved = Some(stamp),
            Action::Start(run, plan) => {
                assert!(is_obeyed && plan.launch.unwrap().boot_id == BOOT);
                assert!(self.started.insert(run), "{run} started twice");
                self.recorded.insert(run, false);
            }
            Action::Instruct(run, Instruction::Deliver(_)) => {
                assert!(
                    self.is_up && self.now < self.lease_ends && !self.superseded.contains(&run),
                    "{run} may not be current"
                );
            }
            Action::Instruct(..) => assert!(is_obeyed),
            Action::Release(run) => assert!(is_obeyed && self.recorded.remove(&run) != Some(false)),
            Action::DropLink => {
                assert!(!is_obeyed);
                self.is_up = false;
            }
            Action::Abandon(run) => assert!(!self.recorded[&run]),
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn no_run_starts_twice_delivers_when_stale_or_loses_its_end(steps in prop::collection::vec(step(), 0..120)) {
        let mut world = World::default();
        let mut table = world.table();
        steps.into_iter().for_each(|step| world.take(&mut table, step));
    }
}
