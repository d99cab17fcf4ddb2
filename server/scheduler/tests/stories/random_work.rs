//! Any requests in any order leave the state whole.

use std::collections::BTreeSet;

use proptest::{prelude::*, test_runner::RngSeed};
use qorum_common::{attribute::server, job_id::JobId};
use qorum_proto::{Object, ask, end::Outcome, job_action, manage::Verb};
use qorum_state::{
    Event, Record, State,
    testing::{alteration, change_jobs, deletion, management, submission},
};

use crate::site::Site;

#[derive(Clone, Debug)]
enum Step {
    Submit(String),
    Delete(String, bool),
    Alter(String, String),
    Manage(Verb, Object, String, String),
    Place(String, job_action::Kind),
    End(usize, Outcome),
    Reserve(i64, i64, String),
    Cancel(String),
    Schedule,
}

fn step() -> impl Strategy<Value = Step> {
    let request = "(l.ncpus=[0-4]|l.select=[1-3]:ncpus=[1-3](\\+1:mem=[1-6]gb)?( l.place=(pack|scatter|excl|group=cluster))?|l.nodes=[12]:ppn=[12]:widgets=[01])?( l.seats=[1-3])?";
    let extras = "( array_indices_submitted=1-[1-6]( max_run_subjobs=[12])?)?( Hold_Types=u)?( Rerunable=n)?\
                  ( depend=(on:1|(after|afterok|afternotok|afterany|beforeok):[1-9](\\[2\\])?))?\
                  ( Execution_Time=1[0-3]00)?( Priority=[12])?( Mail_Points=abej)?( l.walltime=[1-9]0)?";
    let ids = "([1-9](\\[([1-3]|2-5)?\\])? ){1,3}";
    let outcome =
        prop::sample::select(&[Outcome::Exited, Outcome::Exited, Outcome::NotLaunched, Outcome::Lost][..]);
    let verb = prop::sample::select(&[Verb::Set, Verb::Create, Verb::Delete][..]);
    prop_oneof![
        4 => (request, extras).prop_map(|(request, extras)| Step::Submit(request + &extras)),
        1 => (ids, any::<bool>()).prop_map(|(ids, force)| Step::Delete(ids, force)),
        2 => (ids, prop_oneof![request, "Hold_Types[+-]=u|l.walltime(=[1-9])?|Resource_List|Job_Name(=x)?|depend(=afterany:[1-9])?|Priority=3"]).prop_map(|(ids, words)| Step::Alter(ids, words)),
        1 => (verb.clone(), "n[1-4]", "state=(free|offline)").prop_map(|(verb, name, words)| Step::Manage(verb, Object::Node, name, words)),
        1 => (verb.clone(), "workq|other", "queue_type=e enabled=t started=[tf]").prop_map(|(verb, name, words)| Step::Manage(verb, Object::Queue, name, words)),
        1 => (ids, "workq|other|R[1-9]").prop_map(|(ids, queue)| Step::Place(ids, job_action::Kind::Destination(queue))),
        1 => ("[1-9]", "[1-9]").prop_map(|(id, other)| Step::Place(id, job_action::Kind::SwapWith(other))),
        1 => (verb.clone(), "seats|widgets", "type=long flag=(q|nh)").prop_map(|(verb, name, words)| Step::Manage(verb, Object::Resource, name, words)),
        4 => (any::<usize>(), outcome).prop_map(|(which, outcome)| Step::End(which, outcome)),
        1 => (0..200_i64, 1..200_i64, request).prop_map(|(start, seconds, words)| Step::Reserve(start, seconds, words)),
        1 => "R[1-9]".prop_map(Step::Cancel),
        4 => Just(Step::Schedule),
    ]
}

fn take(site: &mut Site, step: Step) {
    match step {
        Step::Submit(words) => drop(site.ask("ana", submission(&words))),
        Step::Delete(ids, force) => drop(site.ask("ana", deletion(&ids, force))),
        Step::Alter(ids, words) => drop(site.ask("ana", alteration(&ids, &words))),
        Step::Manage(verb, object, name, words) => {
            drop(site.ask("root", management(verb, object, &name, &words)))
        }
        Step::Place(ids, action) => drop(site.ask("ana", change_jobs(&ids, action))),
        Step::End(which, outcome) => {
            let running: Vec<JobId> =
                site.state.jobs.iter().filter(|job| job.execution.is_some()).map(|job| job.id).collect();
            if !running.is_empty() {
                site.end(running[which % running.len()], outcome, (which % 2) as i32);
            }
        }
        Step::Reserve(start, seconds, words) => drop(site.reserve("ana", start, seconds, &words)),
        Step::Cancel(id) => drop(site.ask("ana", ask::Kind::Cancel(id))),
        Step::Schedule => {
            site.settle();
            site.pass();
        }
    }
    site.bring_all_up();
    site.time += 7;
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 200, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn random_work_keeps_every_promise(steps in prop::collection::vec(step(), 0..60)) {
        let mut site = Site::with_nodes(3, 4);
        site.must("root", management(Verb::Create, Object::Resource, "seats", "type=long flag=q"));
        site.must("root", management(Verb::Create, Object::Resource, "widgets", "type=long flag=nh"));
        site.must("root", management(Verb::Set, Object::Server, "", "resources_available.seats=4"));
        site.must("root", management(Verb::Set, Object::Node, "n1 n2", "resources_available.widgets=2 resources_available.cluster=a"));
        for step in steps {
            take(&mut site, step);
            // Loading derives every index and load from the jobs alone.
            let mut reloaded = State::default();
            site.state.records().for_each(|record| reloaded.load(record).unwrap());
            prop_assert_eq!(&reloaded, &site.state);
            let seats = site.state.attributes.resource(server::RESOURCES_AVAILABLE, "seats");
            prop_assert!(seats.is_none() || site.state.catalogue.find("seats").is_some());
            for job in site.state.jobs.iter().filter(|job| job.id.index.is_none()) {
                let mut awaited = site.state.ties.awaited_by(job.id.sequence).peekable();
                let is_told = !site.state.has_work_due(site.state.time());
                prop_assert_eq!(job.blocked, awaited.peek().is_some() || site.state.ties.expected(job.id.sequence).is_some());
                prop_assert!(!is_told || awaited.all(|(_, other)| site.state.is_live(other)), "nobody waits for what is over");
            }
            for job in site.state.jobs.iter() {
                prop_assert!(job.execution.is_some() || site.scene().examine(job, false).cause.is_some());
            }
            for node in site.state.nodes.values() {
                prop_assert!(node.load.assigned.fits_in(&node.capacity));
                prop_assert!(!node.load.exclusive || node.jobs.len() == 1);
            }
        }

        let everything: Vec<String> = (1..site.state.next_sequence).map(|sequence| sequence.to_string()).collect();
        site.ask("ana", deletion(&everything.join(" "), true));
        prop_assert_eq!(&site.state.jobs, &Default::default());
        prop_assert_eq!((&site.state.ties, &site.state.running), (&Default::default(), &Default::default()));
        let (mut started, mut finished) = (BTreeSet::new(), BTreeSet::new());
        for event in &site.events {
            match event {
                Event::Started(job) => prop_assert!(started.insert(job.run()) && !finished.contains(&job.id)),
                Event::Finished(job) => prop_assert!(finished.insert(job.id)),
                _ => {}
            }
        }
        let queued = site.events.iter().filter_map(|event| match event {
            Event::Recorded(_, Record::Queued(job)) => Some(job.id),
            _ => None,
        });
        prop_assert_eq!(queued.collect::<BTreeSet<_>>(), finished.into_iter().filter(|id| id.index.is_none()).collect());
    }
}
