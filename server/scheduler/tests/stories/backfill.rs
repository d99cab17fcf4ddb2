//! Planned starts, and the jobs that may and may not pass them.

use qorum_proto::{Object, Reserve};
use qorum_state::JobState::{Queued, Running};

use crate::site::{HOUR, Site};

#[test]
fn a_short_job_backfills_without_delaying_the_wide_job() {
    let mut site = Site::with_nodes(2, 8);
    site.running("ana", "l.select=1:ncpus=8 l.walltime=2:00:00");
    let wide = site.qsub("ben", "l.select=2:ncpus=8 l.walltime=4:00:00");
    site.pass();
    let long = site.qsub("cho", "l.select=1:ncpus=8 l.walltime=3:00:00");
    site.pass();
    assert_eq!(
        site.comment(long),
        "Not Running: It would delay job 2.head, which is planned to start in 02:00:00"
    );
    assert_eq!(
        site.comment(wide),
        "Not Running: Not enough free nodes available (room for 1 of 2 chunks); it is planned to start in 02:00:00"
    );
    site.running("cho", "l.select=1:ncpus=8 l.walltime=1:50:00");
    site.advance(2 * HOUR);
    assert_eq!([wide, long].map(|id| site.status(id)), [Running, Queued]);
}

#[test]
fn a_long_job_may_have_what_the_planned_one_leaves() {
    let mut site = Site::with_nodes(1, 8);
    site.running("ana", "l.ncpus=4 l.walltime=1:00:00");
    site.qsub("ana", "l.ncpus=6 l.walltime=1:00:00");
    let jobs = [(); 3].map(|()| site.qsub("ana", "l.walltime=9:00:00"));
    site.pass();
    assert_eq!(jobs.map(|id| site.status(id)), [Running, Running, Queued]);
    assert_eq!(site.state.backfills, 2);
}

#[test]
fn a_planned_start_keeps_its_memory_licences_and_place_under_a_limit() {
    for (running, planned, lower) in [
        ("l.mem=4gb", "l.mem=8gb", "l.mem=1gb"),
        ("l.seats=1", "l.seats=2", "l.seats=1"),
        ("l.mem=7gb", "l.ncpus=3 l.mem=2gb", "l.ncpus=2"),
    ] {
        let mut site = Site::with_nodes(1, 8);
        site.add_licences(2);
        site.set(Object::Server, "", "max_run_res.ncpus=[u:ana=4]");
        site.running("ana", &format!("{running} l.walltime=1:00:00"));
        let planned = site.qsub("ana", &format!("{planned} l.walltime=1:00:00"));
        let long = site.qsub("ana", &format!("{lower} l.walltime=5:00:00"));
        assert_eq!(site.pass(), [""; 0], "{lower}");
        assert!(site.comment(long).contains("would delay job 2.head"), "{}", site.comment(long));
        site.advance(HOUR);
        assert_eq!(site.status(planned), Running);
    }
}

#[test]
fn backfill_depth_says_how_many_hold_planned_starts() {
    for (depth, planned) in [(0, [None; 3]), (2, [Some(1), Some(2), None]), (9, [1, 2, 3].map(Some))] {
        let mut site = Site::with_nodes(1, 4);
        site.set(Object::Server, "", &format!("backfill_depth={depth}"));
        let [_, jobs @ ..] = [(); 4].map(|()| site.qsub("ana", "l.ncpus=3 l.walltime=1:00:00"));
        site.pass();
        assert_eq!(jobs.map(|id| site.planned_start(id).map(|start| (start - site.time) / HOUR)), planned);
    }
}

#[test]
fn a_job_that_cannot_be_planned_keeps_nobody_waiting() {
    let mut site = Site::with_nodes(2, 4);
    site.running("ana", "l.select=1:ncpus=2:host=n1 l.walltime=1:00:00");
    let [wide, next] = ["l.select=2:ncpus=4", "l.ncpus=4"].map(|words| site.qsub("ben", words));
    site.up.remove("n2");
    site.pass();
    assert_eq!([wide, next].map(|id| site.planned_start(id)), [None, Some(site.time + HOUR)]);
    assert_eq!(site.checkjob(wide).estimate.unwrap().start, None);
}

#[test]
fn a_planned_start_is_lost_only_to_a_request() {
    let mut site = Site::with_nodes(1, 4);
    site.running("ana", "l.ncpus=4 l.walltime=10:00:00");
    let long = site.qsub("ben", "l.ncpus=4 l.walltime=9:00:00");
    site.pass();
    let shorter = site.qsub("cho", "l.ncpus=4 l.walltime=2:00:00");
    site.advance(9 * HOUR);
    assert!(site.checkjob(shorter).priority.unwrap().total > site.checkjob(long).priority.unwrap().total);
    assert_eq!(site.planned_start(long), Some(site.time + HOUR));
    site.qsub("dee", "l.ncpus=4");
    assert_eq!(site.planned_start(shorter), Some(site.time + HOUR));
}

#[test]
fn jobs_that_wait_for_a_node_that_is_down_or_under_maintenance_leave_others_their_planned_starts() {
    for is_down in [true, false] {
        let mut site = Site::with_nodes(2, 4);
        site.running("ana", "l.select=1:ncpus=2:host=n1 l.walltime=1:00:00");
        if is_down {
            site.up.remove("n2");
        } else {
            site.request("root", Reserve { hosts: vec!["n2".into()], ..site.booking(0, 700 * HOUR, "") })
                .unwrap();
        }
        (60..200).for_each(|seconds| _ = site.qsub("ana", &format!("l.host=n2 l.walltime={seconds}")));
        let wide = site.qsub("ben", "l.ncpus=4 l.walltime=9:00:00");
        site.pass();
        assert_eq!(site.planned_start(wide), Some(site.time + HOUR));
    }
}

#[test]
fn a_starving_job_is_planned_though_another_has_long_held_the_only_planned_start() {
    let mut site = Site::with_nodes(2, 4);
    site.running("ana", "l.select=1:ncpus=4:host=n2 l.walltime=700:00:00");
    site.running("ana", "l.select=1:ncpus=2:host=n1 l.walltime=60:00:00");
    site.qsub("ana", "l.host=n2");
    let wide = site.qsub("ben", "l.ncpus=4 l.walltime=30:00:00");
    site.advance(47 * HOUR);
    assert_eq!(site.planned_start(wide), None);
    site.advance(HOUR);
    assert_eq!(site.planned_start(wide), Some(site.time + 12 * HOUR));
}

#[test]
fn a_job_with_a_least_walltime_shrinks_to_the_gap() {
    let mut site = Site::with_nodes(1, 4);
    site.reserve("ben", 3 * HOUR, HOUR, "l.ncpus=4").unwrap();
    let jobs =
        [4, 2].map(|least| site.qsub("ana", &format!("l.min_walltime={least}:00:00 l.max_walltime=9:00:00")));
    site.pass();
    assert_eq!(
        jobs.map(|id| (site.status(id), site.job(id).class.walltime)),
        [(Queued, Some(9 * 3600)), (Running, Some(3 * 3600))]
    );
}
