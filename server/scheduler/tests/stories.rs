//! What starts, and why the rest waits; then the same under random work.

use std::collections::BTreeSet;

use proptest::{prelude::*, test_runner::RngSeed};
use qorum_common::{
    attribute::{job, server},
    job_id::JobId,
};
use qorum_proto::{Object, StartRuns, command, end::Outcome, job_action, manage::Verb};
use qorum_scheduler::{Explainer, UpNodes, schedule};
use qorum_state::{
    Event, State,
    testing::{Site, alteration, change_jobs, deletion, management, request, submission},
};

fn all_up(site: &Site) -> UpNodes {
    site.state.nodes.keys().map(|name| (name.clone(), "boot".to_owned())).collect()
}

/// One pass, as `job:node+node` for each start. The state must accept every one.
fn pass(site: &mut Site) -> Vec<String> {
    let starts = schedule(&site.state, &all_up(site));
    let id = |sequence, index| JobId { sequence, index }.text(false, "").replace('.', "");
    let shown =
        starts.iter().map(|start| format!("{}:{}", id(start.sequence, start.index), start.nodes.join("+")));
    let (shown, before): (Vec<String>, usize) = (shown.collect(), site.events.len());
    site.apply(command::Kind::StartRuns(StartRuns { starts }));
    assert_eq!(
        site.events[before..].iter().filter(|event| matches!(event, Event::Started(_))).count(),
        shown.len()
    );
    shown
}

fn comment(site: &Site, id: JobId) -> String {
    Explainer::new(&site.state, &all_up(site)).comment(site.state.jobs.get(id).unwrap()).to_owned()
}

#[test]
fn jobs_start_in_order_of_submission_and_one_that_does_not_fit_is_passed_over() {
    let mut site = Site::with_nodes(1, 4);
    let jobs = [("ana", 2), ("ben", 3), ("cho", 1), ("ana", 2)]
        .map(|(user, ncpus)| site.qsub(user, &format!("l.ncpus={ncpus}")));
    assert_eq!(pass(&mut site), ["1:n1", "3:n1"]);
    assert_eq!(
        comment(&site, jobs[1]),
        "Not Running: Insufficient amount of resource: ncpus (needs 3 on a node, 1 free)"
    );
    site.end(jobs[0], Outcome::Exited, 0);
    assert_eq!(pass(&mut site), ["2:n1"]);
}

#[test]
fn a_queue_with_a_higher_priority_goes_first_and_a_stopped_one_not_at_all() {
    let mut site = Site::with_nodes(1, 1);
    site.qsub("ana", "");
    site.must("root", management(Verb::Create, Object::Queue, "fast", "queue_type=e enabled=t priority=5"));
    site.must("root", management(Verb::Set, Object::Server, "", "default_queue=fast"));
    let urgent = site.qsub("ana", "");
    assert_eq!(comment(&site, urgent), "Not Running: Queue not started");
    site.must("root", management(Verb::Set, Object::Queue, "fast", "started=t"));
    assert_eq!(pass(&mut site), ["2:n1"]);
}

#[test]
fn a_pinned_chunk_keeps_its_node_from_the_jobs_other_chunks() {
    let mut site = Site::with_nodes(2, 4);
    site.qsub("ana", "l.select=1+1:host=n1 l.place=scatter");
    assert_eq!(pass(&mut site), ["1:n2+n1"]);
}

#[test]
fn an_exclusive_job_needs_an_idle_node_and_keeps_it() {
    let mut site = Site::with_nodes(2, 4);
    let jobs = ["", "l.select=1 l.place=excl", "l.select=1 l.place=excl", "l.host=n2"]
        .map(|words| site.qsub("ana", words));
    assert_eq!(pass(&mut site), ["1:n1", "2:n2"]);
    assert_eq!(comment(&site, jobs[2]), "Not Running: It asks for a node to itself, and none is idle");
    assert_eq!(comment(&site, jobs[3]), "Not Running: Other jobs have the nodes to themselves");
}

#[test]
fn an_array_runs_no_more_subjobs_than_its_limit() {
    let mut site = Site::with_nodes(1, 4);
    site.qsub("ana", "array_indices_submitted=2-20:2 max_run_subjobs=2");
    site.qsub("ana", "");
    assert_eq!(pass(&mut site), ["1[2]:n1", "1[4]:n1", "2:n1"]);
    site.end(JobId::subjob(1, 4), Outcome::Exited, 0);
    assert_eq!(pass(&mut site), ["1[6]:n1"]);
}

#[test]
fn a_job_says_when_nodes_are_out_of_service_or_have_become_too_small() {
    let mut site = Site::with_nodes(2, 4);
    let job = site.qsub("ana", "l.select=2:ncpus=4");
    site.must("root", management(Verb::Set, Object::Node, "n2", "state=offline"));
    assert_eq!(pass(&mut site), [""; 0]);
    assert_eq!(
        comment(&site, job),
        "Not Running: Not enough free nodes available (room for 1 of 2 chunks); 1 of 2 nodes down or offline"
    );
    site.must("root", management(Verb::Set, Object::Node, "", "resources_available.ncpus=2"));
    assert_eq!(
        comment(&site, job),
        "Can Never Run: it asks for ncpus=4 on one node, and the most is ncpus=2"
    );
}

#[test]
fn a_long_deletion_holds_up_only_the_jobs_that_it_could_reach() {
    for (deleter, started) in [("ana", &["2:n1"][..]), ("root", &[])] {
        let mut site = Site::with_nodes(1, 4);
        site.qsub("ana", "");
        site.qsub("ben", "");
        site.apply(command::Kind::Ask(request(0, deleter, deletion(&("9 ".repeat(5000) + "1"), false))));
        assert_eq!(pass(&mut site), started);
    }
}

#[test]
fn unlike_chunks_find_the_one_way_that_they_fit() {
    for (words, seats) in [
        ("l.select=3:ncpus=2:mem=1gb+3:ncpus=1:mem=6gb", "1:n1+n2+n3+n1+n2+n3"),
        ("l.select=1:ncpus=2:vnode=^n3+1:ncpus=1:host=n1 l.place=scatter", "1:n2+n1"),
        ("l.nodes=n1:ppn=2+n1:ppn=2", "1:n1+n1"),
    ] {
        let mut site = Site::with_nodes(3, 4);
        site.qsub("ana", words);
        assert_eq!(pass(&mut site), [seats]);
    }
}

#[test]
fn priority_reorders_only_its_owners_jobs() {
    let mut site = Site::with_nodes(1, 5);
    for (user, priority) in [("ana", 0), ("ben", -5), ("ana", 9), ("cho", 1000), ("ana", 0)] {
        site.qsub(user, &format!("Priority={priority}"));
    }
    assert_eq!(pass(&mut site), ["2:n1", "3:n1", "1:n1", "4:n1", "5:n1"]);
}

#[test]
fn one_pass_takes_no_more_licences_than_there_are() {
    let mut site = Site::with_nodes(1, 4);
    site.must("root", management(Verb::Create, Object::Resource, "seats", "type=float flag=q"));
    site.must("root", management(Verb::Set, Object::Server, "", "resources_available.seats=0.3"));
    let jobs = [(); 4].map(|()| site.qsub("ana", "l.seats=0.1"));
    assert_eq!(pass(&mut site).len(), 3);
    assert_eq!(
        comment(&site, jobs[3]),
        "Not Running: Insufficient amount of server resource: seats (needs 0.1, 0 of 0.3 free)"
    );
    site.end(jobs[0], Outcome::Exited, 0);
    assert_eq!(pass(&mut site), ["4:n1"]);
}

#[test]
fn a_grouped_job_waits_for_one_group_to_have_room() {
    let mut site = Site::with_nodes(4, 1);
    for (nodes, cluster) in [("n1 n3", "east"), ("n2 n4", "west")] {
        site.must(
            "root",
            management(Verb::Set, Object::Node, nodes, &format!("resources_available.cluster={cluster}")),
        );
    }
    let [first, _] = ["l.host=n1", "l.host=n2"].map(|words| site.qsub("ana", words));
    let grouped = site.qsub("ana", "l.select=2 l.place=group=cluster");
    assert_eq!(pass(&mut site).len(), 2);
    assert_eq!(
        comment(&site, grouped),
        "Not Running: Not enough free nodes available in one cluster (room for 1 of 2 chunks)"
    );
    site.end(first, Outcome::Exited, 0);
    assert_eq!(pass(&mut site), ["3:n1+n3"]);
}

#[derive(Clone, Debug)]
enum Step {
    Submit(String),
    Delete(String, bool),
    Alter(String, String),
    Manage(Verb, Object, String, String),
    Place(String, job_action::Kind),
    End(usize, Outcome),
    Schedule,
}

fn step() -> impl Strategy<Value = Step> {
    let request = "(l.ncpus=[0-4]|l.select=[1-3]:ncpus=[1-3](\\+1:mem=[1-6]gb)?( l.place=(pack|scatter|excl|group=cluster))?|l.nodes=[12]:ppn=[12]:widgets=[01])?( l.seats=[1-3])?";
    let extras = "( array_indices_submitted=1-[1-6]( max_run_subjobs=[12])?)?( Hold_Types=u)?( Rerunable=n)?\
                  ( depend=(on:1|(after|afterok|afternotok|afterany|beforeok):[1-9](\\[2\\])?))?\
                  ( Execution_Time=1[0-3]00)?( Priority=[12])?( Mail_Points=abej)?";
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
        1 => (ids, "workq|other").prop_map(|(ids, queue)| Step::Place(ids, job_action::Kind::Destination(queue))),
        1 => ("[1-9]", "[1-9]").prop_map(|(id, other)| Step::Place(id, job_action::Kind::SwapWith(other))),
        1 => (verb.clone(), "seats|widgets", "type=long flag=(q|nh)").prop_map(|(verb, name, words)| Step::Manage(verb, Object::Resource, name, words)),
        4 => (any::<usize>(), outcome).prop_map(|(which, outcome)| Step::End(which, outcome)),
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
        Step::Schedule => {
            site.settle();
            let started = pass(site);
            // A start may free the jobs that waited for it.
            if !started.is_empty()
                && site.state.jobs.iter().any(|job| job.attributes.get(job::DEPEND).is_some())
            {
                return;
            }
            assert_eq!(pass(site), [""; 0], "one pass starts all that can start");
        }
    }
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
        prop_assert_eq!(finished.iter().filter(|id| id.index.is_none()).count(), everything.len());
    }
}
