//! Who goes first.

use qorum_common::{error, job_id::JobId};
use qorum_proto::{Object, Priority, ask, job_action, manage::Verb};
use qorum_state::{
    Entity,
    JobState::{Queued, Running},
    testing::{alteration, change_jobs, management, submission},
};

use crate::site::{HOUR, Site};

const DAY: i64 = 24 * HOUR;

/// With `examples/moab-policy.qmgr`.
fn moab_site(ncpus: u32) -> Site {
    let mut site = Site::with_nodes(1, ncpus);
    site.set(Object::Server, "", "default_chunk.mem resources_default.walltime");
    let script = include_bytes!("../../../../examples/moab-policy.qmgr");
    for (_, change) in qorum_client::changes_in(&script[..]).unwrap() {
        site.must("root", ask::Kind::Manage(change));
    }
    site
}

/// Starts a job for each user that takes so many processor-hours, within 20 hours.
fn use_up(site: &mut Site, uses: &[(&str, f64)]) {
    for (user, hours) in uses.iter().filter(|(_, hours)| *hours > 0.0) {
        let ncpus = (hours / 20.0).ceil();
        site.running(user, &format!("l.ncpus={ncpus} l.walltime={:.0}", hours * 3600.0 / ncpus));
    }
}

fn priority(site: &Site, id: JobId) -> Priority {
    site.checkjob(id).priority.unwrap()
}

#[test]
fn the_daily_figures_of_a_moab_site_give_its_shares() {
    let totals = [9344.2, 12212.2, 12949.5, 12733.6, 12645.3, 12186.2, 12100.5];
    let first = [1.11, 4.17, 2.96, 2.73, 2.18, 5.34, 3.11];
    let second = [12.18, 16.83, 56.42, 13.55, 0.0, 0.0, 0.0];
    let mut site = moab_site(1000);
    for age in (0..7).rev() {
        site.advance(DAY - site.time % DAY);
        let [first, second] = [first, second].map(|percents| percents[age] * totals[age] / 100.0);
        use_up(&mut site, &[("user1", first), ("user2", second), ("others", totals[age] - first - second)]);
    }
    site.advance(21 * HOUR);
    let shares =
        site.scene().shares(|entity| matches!(entity, Entity::User(name) if name.starts_with("user")));
    let rounded =
        |figures: &[f64], by: f64| Vec::from_iter(figures.iter().map(|figure| (figure * by).round() / by));
    assert!(shares.totals.iter().zip(totals).all(|(found, given)| (found - given).abs() < 0.2));
    assert_eq!([0, 1].map(|at| format!("{:.2}", shares.shares[at].percent)), ["3.14", "14.52"]);
    assert_eq!(
        (rounded(&shares.shares[1].windows, 100.0), shares.shares[1].floor),
        (second.into(), Some(25.0))
    );
}

#[test]
fn the_weights_of_a_moab_site_give_its_priorities() {
    let mut site = moab_site(1000);
    // The table rounds these to 24.8, 17.9 and 20.5 below the floor.
    use_up(&mut site, &[("ana", 17.83), ("ben", 705.17), ("cho", 447.0), ("others", 8830.0)]);
    site.advance(DAY);
    site.set(Object::Node, "n1", "state=offline");
    let mut jobs = Vec::new();
    for (user, ncpus, minutes_to_next) in
        [("ben", 60, 4039 - 2989), ("ana", 200, 2989 - 2358), ("cho", 200, 2358)]
    {
        jobs.push(site.qsub(user, &format!("l.ncpus={ncpus}")));
        site.advance(minutes_to_next * 60);
    }
    site.state.backfills += 96;
    assert_eq!([1, 0, 2].map(|at| priority(&site, jobs[at]).total.round()), [67_684.0, 61_536.0, 61_272.0]);
}

#[test]
fn usage_is_charged_as_jobs_run_by_the_sites_rates_and_fades() {
    let mut site = Site::with_nodes(2, 4);
    site.set(
        Object::Sched,
        "",
        "fairshare_interval=1:00:00 fairshare_depth=3 fairshare_decay=0.5 fairshare_gb_rate=0.25",
    );
    site.advance(HOUR - site.time);
    site.running("ana", "l.select=1:ncpus=1:mem=4gb l.place=excl l.walltime=1:00:00");
    let usage = [HOUR / 2, HOUR / 2, HOUR, HOUR].map(|seconds| {
        site.advance(seconds);
        site.state.usage(&Entity::User("ana".into()), site.time) / 3600.0
    });
    assert_eq!(usage, [2.5, 2.5, 1.25, 0.0]);
    site.advance(2 * HOUR);
    assert_eq!(site.state.fairshare, Default::default());
}

#[test]
fn a_floor_only_adds_and_a_ceiling_only_takes() {
    let mut site = Site::with_nodes(1, 4);
    site.running("ana", "l.ncpus=3 project=x");
    site.running("ben", "l.ncpus=1 project=y");
    site.advance(HOUR);
    let jobs = [("ana", "project=x"), ("ben", "project=y")].map(|(user, words)| site.qsub(user, words));
    for (attribute, expected) in
        [("target", [-25.0, 25.0]), ("floor", [0.0, 25.0]), ("ceiling", [-25.0, 0.0])]
    {
        site.set(
            Object::Sched,
            "",
            &format!("fairshare_target fairshare_floor fairshare_{attribute}=[p:PBS_GENERIC=50]"),
        );
        assert_eq!(jobs.map(|id| priority(&site, id).factors["project_share"]), expected, "{attribute}");
    }
}

#[test]
fn credentials_count_up_to_their_caps_and_a_high_qos_needs_leave() {
    let mut site = Site::with_nodes(1, 1);
    site.set(Object::Sched, "", "user_priority=ana=10 group_priority=staff=200 account_priority=lab=3000 qos_priority=high=40000,low=-1");
    assert_eq!(site.refusal("ana", submission("qos=high")).unwrap().code, error::UNAUTHORIZED.code);
    assert_eq!(site.refusal("ana", submission("qos=other")).unwrap().code, error::ILLEGAL_VALUE.code);
    let job = site.qsub("ana", "Account_Name=lab qos=low");
    assert!(site.refusal("ana", alteration("1", "qos=high")).is_some());
    site.set(Object::Sched, "", "qos_users=ana");
    site.must("ana", alteration("1", "qos=high"));
    assert_eq!(priority(&site, job).parts["credentials"], 43_210.0);
    site.set(Object::Sched, "", "priority_caps=qos=500,credentials=3700 priority_weights=credentials=2");
    assert_eq!(priority(&site, job).parts["credentials"], 7400.0);
    site.set(Object::Sched, "", "priority_caps-=credentials");
    assert_eq!(priority(&site, job).parts["credentials"], 7420.0);
    for words in
        ["priority_weights=luck=1", "fairshare_decay=2", "fairshare_target=[u:ana=101]", "preempt_prio=kings"]
    {
        assert!(site.refusal("root", management(Verb::Set, Object::Sched, "", words)).is_some(), "{words}");
    }
}

#[test]
fn a_held_job_does_not_age() {
    let mut site = Site::with_nodes(1, 1);
    site.running("cho", "l.walltime=100:00:00");
    let held = site.qsub("ana", "Hold_Types=u");
    site.advance(3 * DAY);
    let fresh = site.qsub("ben", "");
    site.must("ana", alteration("2", "Hold_Types=n"));
    assert_eq!(priority(&site, held).total, priority(&site, fresh).total);
}

#[test]
fn qorder_puts_a_long_job_before_its_owners_short_one_and_before_nobody_elses() {
    let mut site = Site::with_nodes(1, 1);
    let [short, _, long] = [("ana", 1), ("ben", 2), ("ana", 3)]
        .map(|(user, hours)| site.qsub(user, &format!("l.walltime={hours}:00:00")));
    site.must("ana", change_jobs("1", job_action::Kind::SwapWith("3".into())));
    site.advance(DAY);
    assert_eq!([long, short].map(|id| site.start_of(id).unwrap() - 1000), [2 * HOUR, 5 * HOUR]);
}

#[test]
fn an_interactive_job_gets_the_next_cpu_past_a_flood_of_any_age() {
    for days in [0, 5] {
        let mut site = Site::with_nodes(1, 4);
        // It is ben who has used the most.
        site.running("ben", "l.ncpus=4 l.walltime=200:00:00");
        site.qsub("ana", "array_indices_submitted=1-100000 l.walltime=10:00");
        site.advance(days * DAY + 60);
        let [first, second] = [(); 2].map(|()| site.qsub("ben", "interactive=True"));
        site.finish(JobId::whole(1));
        assert_eq!(site.pass()[0], "3:n1");
        assert_eq!([first, second].map(|id| site.status(id)), [Running, Queued]);
    }
}

#[test]
fn splitting_work_into_short_jobs_gains_no_larger_share() {
    let mut site = Site::with_nodes(1, 8);
    site.qsub("ana", "array_indices_submitted=1-100000 l.walltime=10:00");
    site.advance(DAY);
    site.qsub("ben", "array_indices_submitted=1-100 l.walltime=8:00:00");
    site.advance(5 * DAY);
    let usage = ["ana", "ben"].map(|user| site.state.usage(&Entity::User(user.into()), site.time));
    assert!(usage[0] < 1.1 * usage[1], "{usage:?}");
}

#[test]
fn a_stream_of_short_jobs_does_not_starve_a_wide_one() {
    let mut site = Site::with_nodes(1, 8);
    site.running("ben", "l.ncpus=8 l.walltime=24:00:00");
    let wide = site.qsub("ben", "l.ncpus=8 l.walltime=100:00:00");
    for step in 0..5 * 24 * 6 {
        site.qsub(["ana", "cho", "dee"][step % 3], "l.ncpus=2 l.walltime=35:00");
        site.advance(600);
    }
    assert!(site.start_of(wide).is_some());
}

#[test]
fn one_interactive_job_of_a_user_goes_first_however_they_differ() {
    let mut site = Site::with_nodes(1, 2);
    site.qsub("ben", "");
    (1..4).for_each(|hours| _ = site.qsub("ana", &format!("interactive=True l.walltime=10{hours}:00:00")));
    assert_eq!(site.pass(), ["2:n1", "1:n1"]);
}

#[test]
fn a_placeholder_loses_its_age_when_it_is_moved_or_changed_but_not_when_it_is_shortened() {
    let mut site = Site::with_nodes(1, 4);
    site.use_queue("parked", "started=f");
    let jobs = [(); 3].map(|()| site.qsub("ana", ""));
    site.advance(DAY);
    site.must("ana", change_jobs("1", job_action::Kind::Destination("workq".into())));
    site.must("ana", alteration("2", "l.ncpus=4"));
    site.must("ana", alteration("3", "l.walltime=60"));
    assert_eq!(jobs.map(|id| priority(&site, id).factors["qtime"]), [0.0, 0.0, 1440.0]);
}

#[test]
fn trivial_runs_do_not_make_a_long_job_look_trivial() {
    let mut site = Site::with_nodes(1, 4);
    let trivial = site.running("ana", "");
    site.finish(trivial);
    let job = site.qsub("ana", "");
    assert_eq!(priority(&site, job).predicted_run, 2276);
}

#[test]
fn a_newcomer_does_not_wait_for_a_backlog_nor_the_backlog_for_ever() {
    let mut site = Site::with_nodes(1, 4);
    let backlog = [(); 20].map(|()| site.qsub("ana", "l.ncpus=4 l.walltime=10:00:00"));
    site.advance(65 * HOUR);
    let newcomer = site.qsub("ben", "l.ncpus=4 l.walltime=10:00:00");
    site.advance(15 * HOUR);
    assert!(site.start_of(newcomer).is_some());
    let started = |site: &Site| backlog.iter().filter(|id| site.start_of(**id).is_some()).count();
    let before = started(&site);
    for step in 0..3 * 24 {
        site.qsub(["ben", "cho", "dee"][step % 3], "l.ncpus=3 l.walltime=1:00:00");
        site.advance(HOUR);
    }
    assert!(started(&site) > before);
}
