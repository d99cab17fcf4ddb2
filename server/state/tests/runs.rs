//! Runs on several nodes, under any order of ends, failures, signals and deletions.

use proptest::{prelude::*, test_runner::RngSeed};
use qorum_common::job_id::JobId;
use qorum_proto::{
    End, FailNode, Usage, command,
    end::Outcome,
    job_action::{Delete, Kind, Rerun},
};
use qorum_state::{
    Ending, Event, JobState, Load, State,
    testing::{Site, change_jobs},
};

const NODES: [&str; 3] = ["n1", "n2", "n3"];
const WIDE: &str = "l.select=3:ncpus=2 l.place=scatter";

fn end(outcome: Outcome, exit_status: i32, note: &str) -> End {
    let usage = Some(Usage { cput_millis: 1000, walltime_millis: 500, ..Usage::default() });
    End { outcome: outcome.into(), exit_status, note: note.into(), usage, ..End::default() }
}

fn ending(site: &Site) -> Option<Ending> {
    site.events.iter().find_map(|event| {
        if let Event::Finished(job) = event { job.ending.as_deref().cloned() } else { None }
    })
}

fn running(settings: &str) -> (Site, JobId) {
    let mut site = Site::with_nodes(3, 2);
    let id = site.qsub("ana", &format!("{WIDE} {settings}"));
    site.start(id, "n1 n2 n3");
    (site, id)
}

#[test]
fn the_first_fault_is_the_verdict_and_usage_is_summed() {
    let (mut site, id) = running("");
    site.end_on("n3", id, end(Outcome::Exited, -27, "too much"));
    let kill = site.state.kill_order(site.state.jobs.get(id).unwrap()).unwrap();
    assert_eq!(
        (kill.reason.as_str(), kill.exit_status, kill.superseded),
        ("too much (on n3)", Some(-27), false)
    );
    site.end_on("n1", id, end(Outcome::Exited, 271, "too much (on n3); output kept"));
    assert_eq!(site.state.nodes["n1"].load.chunks, 1, "it holds every node until the last has reported");
    site.end_on("n2", id, end(Outcome::Exited, 0, "files left"));
    let Ending { exit_status, usage, note, .. } = ending(&site).unwrap();
    assert_eq!(
        (exit_status, note.as_str()),
        (Some(-27), "too much (on n3); output kept; files left (on n2)")
    );
    assert_eq!(usage.map(|usage| (usage.cput_millis, usage.walltime_millis)), Some((3000, 500)));
}

#[test]
fn a_job_that_is_not_rerunnable_is_queued_again_only_if_its_script_never_started() {
    for (first, expected) in [(Outcome::NotLaunched, Some(JobState::Queued)), (Outcome::Exited, None)] {
        let (mut site, id) = running("Rerunable=n");
        site.apply(command::Kind::FailNode(FailNode { name: "n2".into() }));
        site.end_on("n1", id, end(first, 0, ""));
        site.end_on("n3", id, end(Outcome::Exited, 0, ""));
        assert_eq!(site.state.jobs.get(id).map(|job| job.state()), expected);
    }
}

#[derive(Clone, Debug)]
enum Step {
    Start(u64),
    End(u64, usize, Outcome, i32),
    Fail(usize),
    Act(u64, Kind),
}

fn step() -> impl Strategy<Value = Step> {
    let outcomes =
        prop::sample::select(vec![Outcome::Exited, Outcome::Exited, Outcome::Lost, Outcome::NotLaunched]);
    let mut actions =
        ["suspend", "suspend", "resume", "resume", "USR1"].map(|name| Kind::Signal(name.into())).to_vec();
    actions.extend(
        [false, true]
            .into_iter()
            .flat_map(|force| [Kind::Delete(Delete { force, forget: false }), Kind::Rerun(Rerun { force })]),
    );
    prop_oneof![
        4 => (1..4_u64).prop_map(Step::Start),
        5 => (1..4_u64, 0..3_usize, outcomes, 0..2).prop_map(|(job, node, outcome, status)| Step::End(job, node, outcome, status)),
        1 => (0..3_usize).prop_map(Step::Fail),
        4 => (1..4_u64, prop::sample::select(actions)).prop_map(|(job, action)| Step::Act(job, action)),
    ]
}

fn take(site: &mut Site, step: Step) {
    match step {
        Step::Start(job) => site.start(JobId::whole(job), "n1 n2 n3"),
        Step::End(job, node, outcome, status) => {
            site.end_on(NODES[node], JobId::whole(job), end(outcome, status, ""))
        }
        Step::Fail(node) => site.apply(command::Kind::FailNode(FailNode { name: NODES[node].into() })),
        Step::Act(job, action) => drop(site.refusal("root", change_jobs(&job.to_string(), action))),
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn no_node_is_overcommitted_no_run_is_stuck_and_a_snapshot_loses_nothing(steps in prop::collection::vec(step(), 0..60)) {
        let mut site = Site::with_nodes(3, 2);
        for settings in ["", "", "Rerunable=n"] {
            site.qsub("ana", &format!("{WIDE} {settings}"));
        }
        for step in steps {
            take(&mut site, step);
            prop_assert!(site.state.nodes.values().all(|node| node.load.assigned.ncpus() <= 2));
            let mut loaded = State::default();
            site.state.records().for_each(|record| loaded.load(record).unwrap());
            prop_assert_eq!(&loaded, &site.state);
        }
        (0..3).for_each(|node| take(&mut site, Step::Fail(node)));
        prop_assert!(site.state.nodes.values().all(|node| node.load == Load::default() && node.jobs.is_empty()));
    }
}
