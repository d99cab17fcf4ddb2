//! What the scheduler promises, under random work in which every job takes its whole walltime.

use proptest::{prelude::*, test_runner::RngSeed};
use qorum_common::job_id::JobId;
use qorum_proto::Object;
use qorum_scheduler::Forecast;
use qorum_state::{Amounts, Entity, JobState, Window};

use crate::site::{HOUR, Site};

#[derive(Clone, Debug)]
enum Step {
    Submit(String, String),
    Reserve(i64, i64, String),
    Wait(i64),
}

fn steps() -> impl Strategy<Value = Vec<Step>> {
    let request =
        "l.select=[1-3]:ncpus=[1-4](:mem=[1-7]gb)?(:ngpus=1)?( l.place=(scatter|excl))?( l.seats=[1-3])?";
    let extras = " l.walltime=[0-5]:[1-5]0:00( array_indices_submitted=1-3)?( Priority=1)?";
    let step = prop_oneof![
        8 => ("ana|ben|cho", request, extras).prop_map(|(user, request, extras)| Step::Submit(user, request + &extras)),
        1 => (0..9 * HOUR, 1..3 * HOUR, request).prop_map(|(start, seconds, words)| Step::Reserve(start, seconds, words)),
        3 => (1..2 * HOUR).prop_map(Step::Wait),
    ];
    prop::collection::vec(step, 1..40)
}

/// With the jobs that it took.
fn site_after(steps: Vec<Step>, settings: &str, check: impl Fn(&Site)) -> (Site, Vec<JobId>) {
    let mut site = Site::with_nodes(3, 4);
    site.add_licences(3);
    site.set(Object::Node, "n3", "resources_available.ngpus=2");
    site.set(Object::Server, "", settings);
    let mut jobs = Vec::new();
    for step in steps {
        match step {
            Step::Submit(user, words) => jobs.extend(site.qsub_to(&user, "", &words).ok()),
            Step::Reserve(start, seconds, words) => drop(site.reserve("dee", start, seconds, &words)),
            Step::Wait(seconds) => site.advance(seconds),
        }
        site.catch_up();
        check(&site);
    }
    (site, jobs)
}

/// Running jobs and reservations together never have more than there is, now or later.
fn check_nothing_is_overcommitted(site: &Site) {
    let state = &site.state;
    for time in state
        .reservations
        .iter()
        .flat_map(|it| it.windows())
        .map(|it| it.start.max(site.time))
        .chain([site.time])
    {
        let jobs = || state.jobs.running().filter(|job| time < job.latest_end());
        let booked =
            || state.reservations.iter().filter(|it| it.window().is_some_and(|window| window.contains(time)));
        for node in state.nodes.values() {
            let bookings = state.calendar.during(&node.name, Window::of(time, Some(1))).map(|it| &it.load);
            let loads = Vec::from_iter(
                jobs().filter_map(|job| node.jobs.get(&job.id)).map(|it| &it.load).chain(bookings),
            );
            let sum = loads.iter().fold(Amounts::default(), |sum, load| sum + &load.assigned);
            assert!(
                sum.fits_in(&node.capacity) && (loads.len() < 2 || loads.iter().all(|load| !load.exclusive))
            );
        }
        let classes = jobs().map(|job| &job.class).chain(booked().map(|it| &it.class));
        assert!(classes.map(|class| class.demand.pooled.get("seats")).sum::<u64>() <= 3);
    }
    assert!(state.running.of(&Entity::Everyone, None).amounts.get("seats") <= 3);
}

fn waiting(site: &Site, jobs: &[JobId]) -> Vec<JobId> {
    jobs.iter().copied().filter(|id| site.status(*id) == JobState::Queued).collect()
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 150, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn nothing_is_overcommitted_and_every_job_starts_in_the_end(steps in steps(), depth in 0..4) {
        let (mut site, jobs) = site_after(steps, &format!("backfill_depth={depth}"), check_nothing_is_overcommitted);
        for _ in 0..100 {
            site.advance(8 * HOUR);
            check_nothing_is_overcommitted(&site);
        }
        prop_assert!(jobs.iter().all(|id| site.start_of(*id).is_some()));
        prop_assert_eq!(&site.state.jobs, &Default::default());
    }

    #[test]
    fn no_job_delays_a_planned_start(steps in steps(), depth in 1..4, limit in "( max_run_res\\.ncpus=\\[u:PBS_GENERIC=12\\])?") {
        let (mut site, jobs) = site_after(steps, &format!("backfill_depth={depth}{limit}"), |_| {});
        let planned = waiting(&site, &jobs).into_iter().filter_map(|id| Some((id, site.planned_start(id)?)));
        let planned = Vec::from_iter(planned);
        site.advance(800 * HOUR);
        for (id, start) in planned {
            prop_assert!(site.start_of(id).is_some_and(|real| real <= start), "{id:?} {start} {:?}", site.start_of(id));
        }
    }

    #[test]
    fn every_job_starts_exactly_when_showstart_said(steps in steps(), depth in 0..4) {
        let (mut site, jobs) = site_after(steps, &format!("backfill_depth={depth}"), |_| {});
        let (waiting, mut forecast) = (waiting(&site, &jobs), Forecast::new(site.scene()));
        let said = Vec::from_iter(waiting.iter().map(|id| forecast.estimate(site.job(*id)).start));
        for id in &waiting {
            let comment = site.comment(*id);
            prop_assert!(!comment.contains("its turn") && !comment.contains("about to start"), "{comment}");
        }
        site.advance(800 * HOUR);
        prop_assert_eq!(said, Vec::from_iter(waiting.iter().map(|id| site.start_of(*id))));
    }
}
