//! The state machine, one rule at a time.

use qorum_common::{
    attribute::job,
    error::{self, PbsError},
    job_id::JobId,
};
use qorum_proto::{Object, ask, command, end::Outcome, manage::Verb};
use qorum_state::{
    Answer, Event, Job, JobState,
    testing::{Site, alteration, caller, deletion, management, request, submission},
};

fn state_of(site: &Site, id: JobId) -> Option<JobState> {
    site.state.jobs.get(id).map(|job| job.state())
}

fn finished(site: &Site, id: JobId) -> &Job {
    let mut jobs = site
        .events
        .iter()
        .filter_map(|event| if let Event::Finished(job) = event { Some(job) } else { None });
    jobs.find(|job| job.id == id).expect("the job has finished")
}

fn exit_status(site: &Site, id: JobId) -> Option<i32> {
    finished(site, id).ending.as_ref().unwrap().exit_status
}

fn resources(site: &Site, id: JobId) -> String {
    let list = site.state.jobs.get(id).unwrap().attributes.iter().filter(|entry| entry.key == job::RESOURCES);
    list.map(|entry| format!("{}={}", entry.resource, str::from_utf8(entry.value).unwrap()))
        .collect::<Vec<_>>()
        .join(" ")
}

#[track_caller]
fn refused(site: &mut Site, user: &str, kind: ask::Kind, expected: PbsError) -> String {
    let refusal = site.refusal(user, kind).expect("it is refused");
    assert_eq!(refusal.code, expected.code, "{refusal:?}");
    refusal.advice
}

#[test]
fn a_request_is_completed_from_the_defaults() {
    let mut site = Site::with_nodes(2, 4);
    let plain = site.qsub("ana", "");
    assert_eq!(
        resources(&site, plain),
        "mem=400mb ncpus=1 nodect=1 place=pack select=1:ncpus=1 walltime=24:00:00"
    );
    let chunks = site.qsub("ana", "l.select=2:ncpus=2:mem=512mb+1 l.walltime=90");
    assert_eq!(
        resources(&site, chunks),
        "mem=1424mb ncpus=5 nodect=3 place=free select=2:ncpus=2:mem=512mb+1 walltime=00:01:30"
    );
}

#[test]
fn a_default_above_the_queues_maximum_is_lowered_but_a_request_is_refused() {
    let mut site = Site::with_nodes(1, 4);
    site.must("root", management(Verb::Set, Object::Queue, "workq", "resources_max.walltime=600"));
    let job = site.qsub("ana", "");
    assert!(resources(&site, job).ends_with("walltime=00:10:00"));
    let advice = refused(&mut site, "ana", submission("l.walltime=601"), error::EXCEEDS_LIMITS);
    assert_eq!(advice, "it asks for walltime=00:10:01, and the most in queue workq is 00:10:00");
}

#[test]
fn what_no_node_could_hold_is_refused_with_the_most_there_is() {
    let mut site = Site::with_nodes(2, 4);
    for (words, reason) in [
        ("l.ncpus=5", "ncpus=5 on one node, and the most is ncpus=4"),
        ("l.select=3:ncpus=3", "3 such chunks, and the nodes can hold 2"),
        ("l.select=3 l.place=scatter", "3 chunks cannot be scattered over 2 nodes"),
        ("l.select=1:host=n9", "no node has host=n9"),
        ("l.select=2:ncpus=4+1:ncpus=1", "ncpus=9 in all, and the nodes have ncpus=8"),
    ] {
        let advice = refused(&mut site, "ana", submission(words), error::EXCEEDS_LIMITS);
        assert!(advice.contains(reason), "{advice}");
    }
    assert_eq!(site.state.next_sequence, 1);
    Site::with_nodes(0, 0).qsub("ana", "l.ncpus=500");
}

#[test]
fn altering_a_request_derives_it_afresh() {
    let mut site = Site::with_nodes(2, 4);
    let job = site.qsub("ana", "l.ncpus=2 l.walltime=60");
    site.must("ana", alteration("1", "l.mem=1gb"));
    assert_eq!(
        resources(&site, job),
        "mem=1gb ncpus=2 nodect=1 place=pack select=1:mem=1gb:ncpus=2 walltime=00:01:00"
    );
    site.must("ana", alteration("1", "l.select=2:ncpus=3"));
    assert_eq!(
        resources(&site, job),
        "mem=800mb ncpus=6 nodect=2 place=free select=2:ncpus=3 walltime=00:01:00"
    );
    refused(&mut site, "ana", alteration("1", "l.ncpus=1"), error::JOB_WIDE_WITH_SELECT);
}

#[test]
fn a_retry_gets_the_first_answer_and_an_old_one_is_refused() {
    let mut site = Site::with_nodes(1, 4);
    let ask = request(99, "ana", submission(""));
    let first = site.send(ask.clone());
    // A clock that leaps does not make it forget.
    site.time += 86_400;
    assert_eq!(site.send(ask.clone()), first);
    assert_eq!(site.state.jobs.iter().count(), 1);
    for _ in 0..11 {
        site.time += 60;
        site.apply(command::Kind::ExpireHistory(Default::default()));
    }
    assert!(
        matches!(site.send(qorum_proto::Ask { age_seconds: 660, ..ask }), Answer::Done(refusals) if refusals.len() == 1)
    );
    assert_eq!(site.state.jobs.iter().count(), 1);
}

#[test]
fn a_start_that_no_longer_fits_is_skipped() {
    let mut site = Site::with_nodes(1, 4);
    let [first, second, held] =
        ["l.ncpus=3", "l.ncpus=2", "Hold_Types=u"].map(|words| site.qsub("ana", words));
    for job in [first, first, second, held] {
        site.start(job, "n1");
    }
    let states = [first, second, held].map(|job| state_of(&site, job).unwrap());
    assert_eq!(states, [JobState::Running, JobState::Queued, JobState::Held]);
    assert_eq!(site.state.nodes["n1"].load.assigned.ncpus(), 3);
}

#[test]
fn a_deleted_job_holds_its_cpus_until_its_node_reports() {
    let mut site = Site::with_nodes(1, 4);
    let job = site.qsub("ana", "");
    site.start(job, "n1");
    refused(&mut site, "ben", deletion("1", false), error::UNAUTHORIZED);
    site.must("ana", deletion("1", false));
    assert_eq!((state_of(&site, job), site.state.nodes["n1"].load.chunks), (Some(JobState::Exiting), 1));
    site.end(job, Outcome::Exited, 271);
    assert_eq!((exit_status(&site, job), site.state.nodes["n1"].load.chunks), (Some(271), 0));
}

#[test]
fn a_lost_run_is_repeated_only_if_the_job_is_rerunnable() {
    let mut site = Site::with_nodes(1, 4);
    let [again, once] = ["", "Rerunable=n"].map(|words| site.qsub("ana", words));
    for job in [again, once] {
        site.start(job, "n1");
        site.end(job, Outcome::Lost, 0);
    }
    assert_eq!((state_of(&site, again), exit_status(&site, once)), (Some(JobState::Queued), Some(-4)));
}

#[test]
fn a_subjob_that_cannot_be_launched_is_held_alone_with_the_cause() {
    let mut site = Site::with_nodes(1, 4);
    let array = site.qsub("ana", "array_indices_submitted=1-2");
    let subjob = JobId::subjob(array.sequence, 1);
    while state_of(&site, subjob) != Some(JobState::Held) {
        site.start(subjob, "n1");
        site.end(subjob, Outcome::NotLaunched, 0);
    }
    let held = site.state.jobs.get(subjob).unwrap();
    assert_eq!(held.run_count, 5);
    assert_eq!(
        held.attributes.text(job::COMMENT),
        Some("Job held after too many attempts: it could not be launched on n1: why")
    );
    assert!(site.state.jobs.get(array).unwrap().is_ready());
    site.must("ana", alteration("1[]", "Hold_Types-=u"));
    assert_eq!(state_of(&site, subjob), Some(JobState::Queued));
}

#[test]
fn an_array_ends_with_1_if_a_subjob_failed_and_2_if_one_was_deleted() {
    for (statuses, deleted, expected) in [([0, 0], "", 0), ([3, 0], "", 1), ([3, 0], ",9", 2)] {
        let mut site = Site::with_nodes(1, 4);
        let array = site.qsub("ana", &format!("array_indices_submitted=1-2{deleted}"));
        site.refusal("ana", deletion("1[5-20]", false));
        for (index, status) in (1..).zip(statuses) {
            site.start(JobId::subjob(1, index), "n1");
            site.end(JobId::subjob(1, index), Outcome::Exited, status);
        }
        assert_eq!(exit_status(&site, array), Some(expected));
        assert!(site.events.iter().any(|event| matches!(event, Event::ProgramDropped(_))));
    }
}

#[test]
fn a_long_deletion_goes_in_steps_with_other_commands_between() {
    let mut site = Site::with_nodes(1, 4);
    let ids: Vec<String> = (0..5000).map(|_| site.qsub("ana", "").sequence.to_string()).collect();
    site.apply(command::Kind::Ask(request(0, "ana", deletion(&(ids.join(" ") + " 9999 9998"), false))));
    assert!(site.state.has_bulk_in_progress() && site.state.jobs.iter().count() < 5000);
    site.apply(command::Kind::Ask(request(1 << 64, "ben", submission(""))));
    let Answer::Done(refusals) = site.send(request(0, "ana", deletion("", false))) else {
        panic!("it is a deletion")
    };
    assert_eq!((refusals.len(), &refusals[0].operands[..]), (1, &[5000, 5001][..]));
    assert_eq!(site.state.jobs.iter().map(|job| job.id.sequence).collect::<Vec<_>>(), [5001]);
}

#[test]
fn a_few_very_large_jobs_fill_a_step() {
    let mut site = Site::with_nodes(1, 4);
    site.qsub("ana", &format!("Submit_arguments={}", "a".repeat(200_000)));
    site.apply(command::Kind::Ask(request(0, "ana", alteration(&"1 ".repeat(20), "Priority=1"))));
    assert!(site.state.has_bulk_in_progress());
}

#[test]
fn rights_from_a_compute_node_need_its_own_name_and_root_needs_acl_roots() {
    use qorum_common::attribute::Privilege;
    let mut site = Site::with_nodes(1, 4);
    site.must("root", management(Verb::Set, Object::Server, "", "managers=ana@* operators=ben@n1"));
    let on_node =
        |user| qorum_proto::Caller { host: "n1".into(), on_node: true, administrator: false, ..caller(user) };
    let privileges = [caller("ana"), on_node("ana"), on_node("ben"), on_node("root")]
        .map(|caller| site.state.privilege(&caller));
    assert_eq!(privileges, [Privilege::Manager, Privilege::Anyone, Privilege::Operator, Privilege::Anyone]);

    let as_root =
        |number| qorum_proto::Ask { caller: Some(on_node("root")), ..request(number, "", submission("")) };
    assert!(
        matches!(site.send(as_root(50)), Answer::Done(refusals) if refusals[0].code == error::BAD_USER.code)
    );
    site.must("ana", management(Verb::Set, Object::Server, "", "acl_roots+=root@n1"));
    assert!(matches!(site.send(as_root(51)), Answer::Submitted { .. }));
}

#[test]
fn a_job_that_loses_a_later_node_is_requeued_once_its_first_node_lets_go() {
    let mut site = Site::with_nodes(2, 1);
    let id = site.qsub("ana", "l.select=2:ncpus=1");
    site.start(id, "n1 n2");
    site.apply(command::Kind::FailNode(qorum_proto::FailNode { name: "n2".into() }));
    assert!(
        site.events.iter().any(
            |event| matches!(event, Event::Kill { node, kill, .. } if &**node == "n1" && kill.superseded)
        )
    );
    assert_eq!(state_of(&site, id), Some(JobState::Exiting));
    site.end(id, Outcome::Exited, 0);
    assert_eq!(state_of(&site, id), Some(JobState::Queued));
}
