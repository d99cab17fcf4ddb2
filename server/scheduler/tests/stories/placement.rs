//! Which nodes a job gets, and what keeps it from any.

use qorum_common::job_id::JobId;
use qorum_proto::{Object, command, end::Outcome, manage::Verb};
use qorum_state::testing::{deletion, management, request};

use crate::site::Site;

#[test]
fn like_jobs_start_in_order_of_submission_and_one_that_does_not_fit_is_passed_over() {
    let mut site = Site::with_nodes(1, 4);
    let jobs = [("ana", 2), ("ben", 3), ("cho", 1), ("ana", 2)]
        .map(|(user, ncpus)| site.qsub(user, &format!("l.ncpus={ncpus}")));
    assert_eq!(site.pass(), ["1:n1", "3:n1"]);
    assert_eq!(
        site.comment(jobs[1]),
        "Not Running: Insufficient amount of resource: ncpus (needs 3 on a node, 1 free); it is planned to start in 24:00:00"
    );
    site.end(jobs[0], Outcome::Exited, 0);
    assert_eq!(site.pass(), ["2:n1"]);
}

#[test]
fn a_queue_with_a_higher_priority_goes_first_and_a_stopped_one_not_at_all() {
    let mut site = Site::with_nodes(1, 1);
    site.qsub("ana", "");
    site.must("root", management(Verb::Create, Object::Queue, "fast", "queue_type=e enabled=t priority=5"));
    site.must("root", management(Verb::Set, Object::Server, "", "default_queue=fast"));
    let urgent = site.qsub("ana", "");
    assert_eq!(site.comment(urgent), "Not Running: Queue not started");
    site.must("root", management(Verb::Set, Object::Queue, "fast", "started=t"));
    assert_eq!(site.pass(), ["2:n1"]);
}

#[test]
fn a_pinned_chunk_keeps_its_node_from_the_jobs_other_chunks() {
    let mut site = Site::with_nodes(2, 4);
    site.qsub("ana", "l.select=1+1:host=n1 l.place=scatter");
    assert_eq!(site.pass(), ["1:n2+n1"]);
}

#[test]
fn an_exclusive_job_needs_an_idle_node_and_keeps_it() {
    let mut site = Site::with_nodes(2, 4);
    let jobs = ["", "l.select=1 l.place=excl", "l.select=1 l.place=excl", "l.host=n2"]
        .map(|words| site.qsub("ana", words));
    assert_eq!(site.pass(), ["1:n1", "2:n2"]);
    assert_eq!(
        site.comment(jobs[2]),
        "Not Running: It asks for a node to itself, and none is idle; it is planned to start in 24:00:00"
    );
    assert_eq!(site.comment(jobs[3]), "Not Running: Other jobs have the nodes to themselves");
}

#[test]
fn an_array_runs_no_more_subjobs_than_its_limit() {
    let mut site = Site::with_nodes(1, 4);
    site.qsub("ana", "array_indices_submitted=2-20:2 max_run_subjobs=2");
    site.qsub("ana", "");
    assert_eq!(site.pass(), ["1[2]:n1", "1[4]:n1", "2:n1"]);
    site.end(JobId::subjob(1, 4), Outcome::Exited, 0);
    assert_eq!(site.pass(), ["1[6]:n1"]);
}

#[test]
fn a_job_says_when_nodes_are_out_of_service_or_have_become_too_small() {
    let mut site = Site::with_nodes(2, 4);
    let job = site.qsub("ana", "l.select=2:ncpus=4");
    site.must("root", management(Verb::Set, Object::Node, "n2", "state=offline"));
    assert_eq!(site.pass(), [""; 0]);
    assert_eq!(
        site.comment(job),
        "Not Running: Not enough free nodes available (room for 1 of 2 chunks); 1 of 2 nodes down or offline"
    );
    site.must("root", management(Verb::Set, Object::Node, "", "resources_available.ncpus=2"));
    assert_eq!(site.comment(job), "Can Never Run: it asks for ncpus=4 on one node, and the most is ncpus=2");
}

#[test]
fn a_long_deletion_holds_up_only_the_jobs_that_it_could_reach() {
    for (deleter, started) in [("ana", &["2:n1"][..]), ("root", &[])] {
        let mut site = Site::with_nodes(1, 4);
        site.qsub("ana", "");
        site.qsub("ben", "");
        site.apply(command::Kind::Ask(request(0, deleter, deletion(&("9 ".repeat(5000) + "1"), false))));
        assert_eq!(site.pass(), started);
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
        assert_eq!(site.pass(), [seats]);
    }
}

#[test]
fn priority_reorders_only_its_owners_jobs() {
    let mut site = Site::with_nodes(1, 5);
    for (user, priority) in [("ana", 0), ("ben", -5), ("ana", 9), ("cho", 1000), ("ana", 0)] {
        site.qsub(user, &format!("Priority={priority}"));
    }
    assert_eq!(site.pass(), ["2:n1", "3:n1", "1:n1", "4:n1", "5:n1"]);
}

#[test]
fn one_pass_takes_no_more_licences_than_there_are() {
    let mut site = Site::with_nodes(1, 4);
    site.must("root", management(Verb::Create, Object::Resource, "seats", "type=float flag=q"));
    site.must("root", management(Verb::Set, Object::Server, "", "resources_available.seats=0.3"));
    let jobs = [(); 4].map(|()| site.qsub("ana", "l.seats=0.1"));
    assert_eq!(site.pass().len(), 3);
    assert_eq!(
        site.comment(jobs[3]),
        "Not Running: Insufficient amount of server resource: seats (needs 0.1, 0 of 0.3 free); it is planned to start in 24:00:00"
    );
    site.end(jobs[0], Outcome::Exited, 0);
    assert_eq!(site.pass(), ["4:n1"]);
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
    assert_eq!(site.pass().len(), 2);
    assert_eq!(
        site.comment(grouped),
        "Not Running: Not enough free nodes available in one cluster (room for 1 of 2 chunks); it is planned to start in 24:00:00"
    );
    site.end(first, Outcome::Exited, 0);
    assert_eq!(site.pass(), ["3:n1+n3"]);
}

#[test]
fn small_jobs_fill_the_fullest_plain_node_and_leave_scarce_ones_alone() {
    let mut site = Site::with_nodes(4, 4);
    site.set(Object::Node, "n1", "resources_available.ngpus=2");
    site.set(Object::Node, "n2", "resources_available.mem=512gb");
    site.running("ana", "l.select=1:ncpus=2:host=n4");
    for words in ["l.ncpus=2", "l.ncpus=4", "l.ncpus=4", "l.ncpus=4"] {
        site.qsub("ana", words);
    }
    assert_eq!(site.pass(), ["2:n4", "3:n3", "4:n2", "5:n1"]);
}
