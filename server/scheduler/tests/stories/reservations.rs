//! Reservations, from the request to the last job.

use qorum_common::error;
use qorum_proto::{Object, Reserve, ask, command, job_action, manage::Verb};
use qorum_state::{
    JobState::{Finished, Queued, Running},
    testing::{caller, change_jobs, management, settings},
};

use crate::site::{HOUR, Site};

fn change(id: &str, words: &str) -> Reserve {
    Reserve { id: id.into(), settings: settings(words), ..Reserve::default() }
}

#[test]
fn its_jobs_wait_for_it_keep_within_it_and_end_with_it() {
    let mut site = Site::with_nodes(2, 4);
    let queue = site.reserve("ana", HOUR, HOUR, "l.select=1:ncpus=2:host=n2 Authorized_Users=ben").unwrap();
    assert_eq!(site.qsub_to("cho", &queue, "").unwrap_err().code, error::UNAUTHORIZED.code);
    let jobs = ["ana", "ben", "ben"].map(|user| site.qsub_to(user, &queue, "").unwrap());
    assert_eq!(
        site.comment(jobs[0]),
        "Not Running: Waiting for reservation R1.head, which starts in 01:00:00"
    );
    assert_eq!(site.checkjob(jobs[0]).estimate.unwrap().start, Some(site.time + HOUR));
    site.running("cho", "l.select=1:ncpus=2:host=n2");
    let outside = site.qsub("cho", "l.select=1:ncpus=1:host=n2");
    assert!(site.comment(outside).contains("would run into reservation R1.head, which starts in 01:00:00"));
    site.advance(HOUR);
    assert_eq!(jobs.map(|id| site.status(id)), [Running, Running, Queued]);
    assert_eq!(site.job(jobs[0]).first_node().map(|node| &**node), Some("n2"));
    site.advance(HOUR + 5);
    assert_eq!((jobs.map(|id| site.status(id)), site.status(outside)), ([Finished; 3], Running));
    assert!(site.state.reservations.is_empty() && !site.state.queues.contains_key(&*queue));
}

#[test]
fn a_standing_one_takes_other_nodes_where_it_must_and_keeps_waiting_jobs() {
    let mut site = Site::with_nodes(2, 4);
    site.reserve("ben", 3 * HOUR, HOUR, "l.select=1:ncpus=4:host=n1").unwrap();
    let starts = [1, 3, 5].map(|hours| site.time + hours * HOUR).into();
    let queue = site.request("ana", Reserve { starts, ..site.booking(HOUR, HOUR, "l.ncpus=4") }).unwrap();
    let nodes = site.state.reservation(&queue).unwrap().occurrences.iter().map(|it| it.nodes[0].to_string());
    assert_eq!(Vec::from_iter(nodes), ["n1", "n2", "n2"]);
    let jobs = [(); 3].map(|()| site.qsub_to("ana", &queue, "l.ncpus=4").unwrap());
    let too_long = site.request("ana", change(&queue, "reserve_duration=9000"));
    assert_eq!(too_long.unwrap_err().code, error::LATER_OCCURRENCE.code);
    site.advance(7 * HOUR);
    assert_eq!(jobs.map(|id| (site.start_of(id).unwrap() - 1000) / HOUR), [1, 3, 5]);
}

#[test]
fn a_running_one_is_lengthened_around_its_own_jobs_but_not_into_another() {
    let mut site = Site::with_nodes(1, 4);
    let queue = site.reserve("ana", 0, HOUR, "l.ncpus=4").unwrap();
    let job = site.qsub_to("ana", &queue, "l.ncpus=4").unwrap();
    site.reserve("ben", 3 * HOUR, HOUR, "l.ncpus=1").unwrap();
    site.advance(60);
    assert_eq!(
        site.request("ana", change(&queue, "reserve_duration=14000")).unwrap_err().code,
        error::DENIED.code
    );
    site.request("ana", change(&queue, "reserve_duration=10800")).unwrap();
    let later = site.request("ana", change(&queue, "reserve_start=2000"));
    assert_eq!(later.unwrap_err().code, error::RESERVATION_IN_USE.code);
    site.advance(2 * HOUR);
    assert_eq!(site.status(job), Running);
}

#[test]
fn licences_are_reserved_too() {
    let mut site = Site::with_nodes(1, 8);
    site.add_licences(2);
    let queue = site.reserve("ana", HOUR, HOUR, "l.seats=2").unwrap();
    assert_eq!(site.reserve("ben", HOUR + 60, HOUR, "l.seats=1").unwrap_err().code, error::DENIED.code);
    let long = site.qsub("ben", "l.seats=1");
    let short = site.running("ben", "l.seats=1 l.walltime=1:00:00");
    assert!(site.comment(long).contains("would run into reservation R1.head"), "{}", site.comment(long));
    assert!(
        site.refusal("ben", change_jobs(&short.sequence.to_string(), job_action::Kind::Extend(1))).is_some()
    );
    let inside = site.qsub_to("ana", &queue, "l.seats=2").unwrap();
    site.advance(HOUR);
    assert_eq!([inside, long].map(|id| site.status(id)), [Running, Queued]);
}

#[test]
fn qextend_stops_where_a_reservation_needs_the_node() {
    let mut site = Site::with_nodes(1, 4);
    site.running("ana", "l.ncpus=2 l.walltime=1:00:00");
    site.reserve("ben", HOUR, HOUR, "l.ncpus=2").unwrap();
    site.reserve("ben", 3 * HOUR, HOUR, "l.ncpus=3").unwrap();
    site.must("ana", change_jobs("1", job_action::Kind::Extend(5400)));
    let refusal = site.refusal("ana", change_jobs("1", job_action::Kind::Extend(3600))).unwrap();
    assert_eq!(refusal.advice, "it would run into reservation R3.head, which leaves it 00:30:00 more");
}

#[test]
fn one_that_loses_a_node_to_maintenance_or_failure_is_given_another() {
    let mut site = Site::with_nodes(3, 4);
    let queue = site.reserve("ana", HOUR, HOUR, "l.ncpus=4").unwrap();
    site.request("root", Reserve { hosts: vec!["n1".into()], ..site.booking(HOUR, HOUR, "") }).unwrap();
    for node in ["n2", "n3"] {
        let [reseat] = &site.scene().reseats()[..] else { panic!("one has lost a node") };
        site.apply(command::Kind::Reseat(reseat.clone()));
        assert_eq!(
            site.state.reservation(&queue).unwrap().seats_text(),
            format!("({node}:ncpus=4:mem=409600kb)")
        );
        site.up.remove(node);
    }
    for (object, name) in [(Object::Node, "n3"), (Object::Queue, &queue)] {
        let refusal = site.refusal("root", management(Verb::Delete, object, name, "")).unwrap();
        assert_eq!(refusal.code, error::OBJECT_BUSY.code);
    }
}

#[test]
fn nodes_that_were_taken_after_the_leader_looked_are_not_booked() {
    let mut site = Site::with_nodes(1, 4);
    let mut request = site.booking(HOUR, HOUR, "l.ncpus=4");
    let draft = site.state.draft(&caller("ana"), &request, site.time).unwrap();
    request.seatings = site.scene().find_room(&draft).unwrap();
    site.running("ben", "");
    assert_eq!(site.refusal("ana", ask::Kind::Reserve(request)).unwrap().code, error::OVERTAKEN.code);
}

#[test]
fn a_start_decided_before_a_reservation_is_dropped() {
    let mut site = Site::with_nodes(1, 4);
    let job = site.qsub("ben", "");
    site.reserve("ana", HOUR, HOUR, "l.ncpus=4").unwrap();
    site.start(job, "n1");
    assert_eq!(site.status(job), Queued);
}

#[test]
fn it_is_not_lengthened_where_one_of_its_jobs_holds_what_another_has_booked() {
    let mut site = Site::with_nodes(1, 4);
    let queue = site.reserve("ana", 0, HOUR, "l.ncpus=1").unwrap();
    site.qsub_to("ana", &queue, "l.select=1 l.place=excl").unwrap();
    site.advance(1);
    site.reserve("ben", HOUR, HOUR, "l.ncpus=3").unwrap();
    let refusal = site.request("ana", change(&queue, "reserve_duration=7200")).unwrap_err();
    assert_eq!(refusal.advice, "job 2.head would run into reservation R3.head");
}

#[test]
fn a_comment_names_the_reservation_that_is_really_in_the_way() {
    let mut site = Site::with_nodes(2, 4);
    let queue = site.reserve("ana", HOUR, HOUR, "l.host=n1").unwrap();
    site.reserve("ana", 5 * HOUR, HOUR, "l.ncpus=4 l.host=n1").unwrap();
    let outside = site.qsub("ben", "l.host=n1");
    assert_eq!(
        site.comment(outside),
        "Not Running: It would run into reservation R2.head, which starts in 05:00:00; it is planned to start in 06:00:00"
    );
    let inside = site.qsub_to("ana", &queue, "l.host=n2").unwrap();
    assert_eq!(site.comment(inside), "Can Never Run: it does not fit in what reservation R1.head has");
}

#[test]
fn only_an_operator_may_book_for_more_than_a_month() {
    let mut site = Site::with_nodes(1, 4);
    site.reserve("ana", HOUR, 700 * HOUR, "").unwrap();
    assert!(
        site.reserve("ana", HOUR, 21 * HOUR, "")
            .unwrap_err()
            .advice
            .contains("max_user_resv_time is 720:00:00")
    );
    site.reserve("root", HOUR, 9000 * HOUR, "").unwrap();
}
