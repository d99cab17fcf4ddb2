//! Jobs that give way.

use qorum_proto::{Object, manage::Verb};
use qorum_state::{
    JobState::{Exiting, Queued, Running, Suspended},
    testing::management,
};

use crate::site::{HOUR, Site};

fn preemptive() -> Site {
    let mut site = Site::with_nodes(1, 4);
    site.set(Object::Sched, "", "preemptive_sched=True");
    site
}

#[test]
fn nothing_is_preempted_unless_the_site_asks() {
    let mut site = Site::with_nodes(1, 4);
    let normal = site.running("ana", "l.ncpus=4");
    site.use_queue("express", "Priority=200");
    let urgent = site.qsub("ben", "");
    site.pass();
    assert_eq!([normal, urgent].map(|id| site.status(id)), [Running, Queued]);
}

#[test]
fn the_latest_job_is_suspended_and_has_its_cpus_and_its_time_back() {
    let mut site = preemptive();
    let [older, newer] = [(); 2].map(|()| site.running("ana", "l.ncpus=2 l.walltime=3:00:00"));
    let waiting = site.qsub("ana", "");
    site.use_queue("express", "Priority=200");
    site.running("ben", "l.walltime=1:00:00");
    site.pass();
    assert_eq!([older, newer, waiting].map(|id| site.status(id)), [Running, Suspended, Queued]);
    assert!(
        site.comment(waiting).contains("kept for job 2.head, which is suspended"),
        "{}",
        site.comment(waiting)
    );
    site.advance(HOUR);
    assert_eq!((site.status(newer), site.job(newer).latest_end()), (Running, site.time + 3 * HOUR));
}

#[test]
fn where_suspending_frees_too_little_just_enough_jobs_are_requeued() {
    let mut site = preemptive();
    let jobs = ["l.mem=3gb", "l.mem=4gb Rerunable=n", "l.mem=100mb"].map(|words| site.running("ana", words));
    site.use_queue("express", "Priority=200");
    let urgent = site.qsub("ben", "l.mem=3gb");
    for _ in 0..3 {
        assert_eq!(site.pass(), [""; 0]);
        assert_eq!(jobs.map(|id| site.status(id)), [Exiting, Running, Running]);
    }
    site.catch_up();
    assert_eq!([jobs[0], urgent].map(|id| site.status(id)), [Queued, Running]);
}

#[test]
fn only_the_jobs_beyond_a_soft_limit_give_way_to_normal_ones() {
    let mut site = preemptive();
    site.set(Object::Sched, "", "preempt_order=R");
    site.set(Object::Server, "", "max_run_soft=[u:ana=3]");
    let jobs = [(); 4].map(|()| site.running("ana", ""));
    let others = [(); 2].map(|()| site.qsub("ben", ""));
    site.catch_up();
    assert_eq!(jobs.map(|id| site.status(id)), [Running, Running, Running, Queued]);
    assert_eq!(others.map(|id| site.status(id)), [Running, Queued]);
}

#[test]
fn nothing_is_preempted_for_a_job_that_a_reservation_keeps_from_its_licence() {
    let mut site = preemptive();
    site.add_licences(1);
    let normal = site.running("ana", "l.ncpus=4 l.walltime=1:00:00");
    site.must(
        "root",
        management(
            Verb::Create,
            Object::Node,
            "n2",
            "resources_available.ncpus=1 resources_available.mem=1gb",
        ),
    );
    site.bring_all_up();
    site.reserve("cho", HOUR, HOUR, "l.seats=1 l.host=n2").unwrap();
    site.use_queue("express", "Priority=200");
    site.qsub("ben", "l.ncpus=2 l.seats=1");
    assert_eq!((site.pass().len(), site.status(normal)), (0, Running));
}

#[test]
fn a_job_that_would_resume_into_a_reservation_is_requeued_instead() {
    let mut site = preemptive();
    let normal = site.running("ana", "l.ncpus=4 l.walltime=1:00:00");
    site.reserve("cho", HOUR, HOUR, "l.ncpus=4").unwrap();
    site.use_queue("express", "Priority=200");
    site.qsub("ben", "l.walltime=10:00");
    site.pass();
    assert_eq!(site.status(normal), Exiting);
}
