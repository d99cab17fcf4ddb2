//! `checkjob`, `showstart`, `showq` and `showbf`.

use qorum_proto::{Object, inquiry};
use qorum_scheduler::{Forecast, Roll};
use qorum_state::{JobState, testing::alteration};

use crate::site::{HOUR, Site};

/// One node of 8 CPUs is busy for two hours, and the other is kept for job 2.
fn draining() -> Site {
    let mut site = Site::with_nodes(2, 8);
    site.running("ana", "l.select=1:ncpus=8 l.walltime=2:00:00");
    site.qsub("ben", "l.select=2:ncpus=8 l.walltime=1:00:00");
    site.pass();
    site
}

#[test]
fn the_advice_starts_the_job_when_it_is_taken() {
    let mut site = draining();
    let job = site.qsub("cho", "l.select=1:ncpus=4 l.walltime=5:00:00");
    site.pass();
    let outlook = site.checkjob(job);
    assert_eq!(outlook.estimate.unwrap().start, Some(site.time + 3 * HOUR));
    let ruled_out = outlook.ruled_out.iter().map(|it| format!("{}: {}", it.why, it.nodes.concat()));
    assert_eq!(Vec::from_iter(ruled_out), ["kept for job 2.head: n2", "less than ncpus=4 free: n1"]);
    let advice = Vec::from_iter(outlook.advice.iter().map(|it| (&*it.change, it.start)));
    assert_eq!(advice, [("walltime=01:59:00", site.time)]);
    site.advance(30);
    site.must("cho", alteration("3", "l.walltime=01:59:00"));
    assert_eq!(site.pass(), ["3:n2"]);
}

#[test]
fn a_job_is_told_how_much_less_would_fit() {
    let mut site = Site::with_nodes(1, 8);
    site.running("ana", "l.ncpus=3 l.mem=1gb");
    for (words, expected) in [
        ("l.ncpus=8", "select=1:ncpus=5"),
        ("l.select=1:mem=8gb", "select=1:mem=7gb"),
        ("l.select=4:ncpus=2", "select=2:ncpus=2"),
    ] {
        let job = site.qsub("ben", words);
        assert_eq!(site.checkjob(job).advice[0].change, expected);
    }
}

#[test]
fn estimates_follow_limits_and_dependencies_and_say_when_there_is_none() {
    let mut site = Site::with_nodes(1, 8);
    site.set(Object::Server, "", "max_user_run=1");
    site.running("ana", "l.walltime=1:00:00");
    let jobs =
        [("ana", ""), ("ben", "depend=afterok:2"), ("ben", "Hold_Types=u"), ("cho", "depend=afterok:4")]
            .map(|(user, words)| site.qsub(user, &format!("l.walltime=2:00:00 {words}")));
    let mut forecast = Forecast::new(site.scene());
    let waits = jobs.map(|id| forecast.estimate(site.job(id)).start.map(|start| (start - site.time) / HOUR));
    assert_eq!(waits, [Some(1), Some(3), None, None]);
}

#[test]
fn a_job_behind_an_overdue_one_is_not_said_to_start_now() {
    let mut site = Site::with_nodes(1, 1);
    site.running("ana", "l.walltime=60");
    let job = site.qsub("ben", "");
    site.time += 600;
    assert_eq!(site.checkjob(job).estimate.unwrap().start, Some(site.time + 1));
}

#[test]
fn past_what_can_be_scheduled_in_time_an_estimate_is_rough() {
    let mut site = Site::with_nodes(1, 4);
    site.qsub("ana", "array_indices_submitted=1-100000 l.walltime=1:00:00");
    let last = site.qsub("ana", "l.walltime=1:00:00");
    let estimate = site.scene().examine(site.job(last), false).estimate.unwrap();
    assert_eq!((estimate.start, estimate.is_rough), (Some(site.time + 25_000 * HOUR), true));
}

#[test]
fn the_roll_has_every_job_once_and_eligible_ones_in_turn() {
    let mut site = draining();
    for words in ["l.walltime=9:00:00", "Hold_Types=u", "l.walltime=3:00:00"] {
        site.qsub("cho", words);
    }
    let (wanted, mut rows) =
        (inquiry::Roll { active: true, eligible: true, blocked: true, ..Default::default() }, Vec::new());
    Roll::new(site.scene()).call(
        &wanted,
        |_| true,
        |job| {
            rows.push(format!(
                "{} {}{}",
                job.id,
                job.status,
                if job.planned_start.is_some() { "*" } else { "" }
            ));
            true
        },
    );
    assert_eq!(
        rows,
        ["1.head active", "2.head eligible*", "5.head eligible", "3.head eligible", "4.head blocked"]
    );
}

#[test]
fn a_job_of_a_gaps_size_starts_at_once() {
    let mut site = draining();
    let gaps = site.scene().gaps(&"workq".into());
    assert_eq!(
        Vec::from_iter(gaps.iter().map(|gap| (gap.procs, gap.nodes, gap.seconds))),
        [(8, 1, Some(7200))]
    );
    let job = site.running("cho", "l.ncpus=8 l.walltime=7200");
    assert_eq!((site.status(job), site.scene().gaps(&"workq".into())), (JobState::Running, Vec::new()));
}
