//! The seeds that every change must pass, and proof that the checks can fail.

use qorum_simulation::{Bug, Counts, Options, Rule, run};

const SEEDS: u64 = 300;

/// Half or less of what these seeds give, so that the simulation cannot become idle unnoticed.
const AT_LEAST: [(&str, u64); 17] = [
    ("changes of membership", 500),
    ("compactions", 5000),
    ("crashes that lost writes", 200),
    ("disks destroyed", 35),
    ("elections won", 800),
    ("entries amid a bulk change", 200),
    ("handovers", 180),
    ("jobs acknowledged", 7000),
    ("jobs moved to the peer", 200),
    ("moves refused", 200),
    ("orders from a deposed leader", 1),
    ("outputs withheld", 50),
    ("reads", 3500),
    ("requeued jobs placed again", 300),
    ("retries answered from memory", 1300),
    ("runs taken from a silent node", 70),
    ("snapshot installs", 170),
];

#[test]
fn every_rule_holds_while_much_goes_wrong() {
    let mut counts = Counts::default();
    for seed in 0..SEEDS {
        let outcome = run(seed, Options::default());
        if let Some(failure) = outcome.failure {
            panic!("{failure}");
        }
        counts.merge(outcome.counts);
    }
    for (what, least) in AT_LEAST {
        assert!(counts.of(what) >= least, "fewer than {least} {what}:\n{counts}");
    }
}

#[test]
fn a_seed_replays_to_the_same_trace() {
    let trace = |seed| run(seed, Options { trace: true, ..Options::default() }).trace;
    for seed in 0..8 {
        assert!(trace(seed) == trace(seed), "seed {seed} gave two traces");
    }
    assert!(trace(0) != trace(1), "the trace does not follow from the seed");
}

/// The first failure must be one that the bug explains.
#[track_caller]
fn assert_caught(bug: Bug, within_seeds: u64, by: &[Rule]) {
    let options = Options { planted: Some(bug), ..Options::default() };
    let failure = (0..within_seeds).find_map(|seed| run(seed, options).failure);
    let failure = failure.unwrap_or_else(|| panic!("{bug:?} passes {within_seeds} seeds"));
    println!("{failure}");
    assert!(by.contains(&failure.violation.rule), "{failure}");
}

#[test]
fn answering_before_the_sync_is_caught() {
    let by = [Rule::ReplicasAgree, Rule::NoHeadStops, Rule::OneVotePerTerm, Rule::OneLeaderPerTerm];
    assert_caught(Bug::AnswerBeforeSync, 50, &by);
}

#[test]
fn a_mom_that_ignores_the_term_is_caught() {
    assert_caught(
        Bug::IgnoreTerm,
        1000,
        &[Rule::NoLowerTerm, Rule::OnlyCommittedOrders, Rule::NoRunStartsTwice],
    );
}

#[test]
fn retrying_under_a_fresh_request_id_is_caught() {
    assert_caught(Bug::FreshRequestId, 50, &[Rule::NoJobDoubled]);
}

#[test]
fn forgetting_the_vote_on_restart_is_caught() {
    assert_caught(Bug::ForgetVote, 1000, &[Rule::OneVotePerTerm]);
}

#[test]
fn delivering_without_the_lease_is_caught() {
    assert_caught(Bug::DeliverWithoutLease, 1000, &[Rule::NoStaleOutput]);
}

#[test]
fn taking_a_job_back_from_a_silent_peer_is_caught() {
    assert_caught(Bug::GiveUpOnPeer, 200, &[Rule::MovedOnce]);
}
