//! Routing, limits and the quota of extensions.

use proptest::{prelude::*, test_runner::RngSeed};
use qorum_common::{error, job_id::JobId};
use qorum_proto::{Object, Peer, RemovePeer, ask, end::Outcome, job_action::Kind, manage::Verb};
use qorum_state::{
    JobState, State,
    testing::{Site, alteration, change_jobs, deletion, management, submission},
};

const OPEN: &str = "enabled=true started=true";
const USERS: [&str; 2] = ["ana", "ben"];
const DAY: i64 = 86_400;

fn create(site: &mut Site, queue: &str, words: &str) {
    site.must("root", management(Verb::Create, Object::Queue, queue, &format!("{OPEN} {words}")));
}

fn set_server(site: &mut Site, words: &str) {
    site.must("root", management(Verb::Set, Object::Server, "", words));
}

/// Each user has room for two jobs in `short` and four CPUs in `long`, and six jobs in all.
fn routed_site() -> Site {
    let mut site = Site::with_nodes(1, 8);
    create(&mut site, "short", "queue_type=e resources_max.walltime=60 max_queued=[u:PBS_GENERIC=2]");
    let long = "queue_type=e resources_min.walltime=61 max_queued_res.ncpus=[u:PBS_GENERIC=4]";
    create(&mut site, "long", long);
    create(&mut site, "entry", "queue_type=r route_destinations=short,long");
    set_server(&mut site, "default_queue=entry max_queued=[u:PBS_GENERIC=6] resources_default.walltime=30");
    site
}

fn queue_of(site: &Site, id: JobId) -> &str {
    &site.state.jobs.get(id).unwrap().class.queue
}

#[test]
fn jobs_go_on_in_order_as_room_appears_and_hold_up_nobody_else() {
    let mut site = routed_site();
    let ids = [(); 4].map(|()| site.qsub("ana", ""));
    assert_eq!(ids.map(|id| queue_of(&site, id)), ["short", "short", "entry", "entry"]);
    let others = [site.qsub("ben", ""), site.qsub("ana", "l.walltime=100")];
    assert_eq!(others.map(|id| queue_of(&site, id)), ["short", "long"]);
    site.must("ana", deletion("1", false));
    assert_eq!([ids[2], ids[3]].map(|id| queue_of(&site, id)), ["short", "entry"]);
    site.must("root", management(Verb::Set, Object::Queue, "short", "max_queued+=[u:ana=3]"));
    assert_eq!(queue_of(&site, ids[3]), "short");
}

#[test]
fn a_loop_is_refused_at_once_or_ends_the_jobs_that_were_waiting() {
    let mut site = Site::with_nodes(1, 8);
    create(&mut site, "there", "queue_type=r route_destinations=back started=false");
    create(&mut site, "back", "queue_type=r route_destinations=there");
    set_server(&mut site, "default_queue=there");
    let waiting = site.qsub("ana", "");
    site.must("root", management(Verb::Set, Object::Queue, "there", "started=true"));
    assert!(site.state.jobs.get(waiting).is_none());
    let refusal = site.refusal("ana", submission("")).unwrap();
    assert_eq!(refusal.code, error::UNROUTABLE.because("").code);
    assert!(refusal.advice.contains("comes here twice"), "{refusal:?}");
}

#[test]
fn a_refusal_names_the_limit_its_value_and_the_count() {
    let mut site = routed_site();
    let id = site.qsub("ana", "l.walltime=100 l.ncpus=3");
    assert_eq!(
        site.refusal("ana", alteration(&id.sequence.to_string(), "l.ncpus=5")).unwrap().advice,
        "max_queued_res.ncpus of queue long is 4 for user ana, who has 3 and asks for 2 more"
    );
    set_server(&mut site, "max_user_jobs=1");
    assert_eq!(
        site.refusal("ana", submission("")).unwrap().advice,
        "the server's max_user_jobs is 1, and user ana has 1 unfinished jobs"
    );
    set_server(&mut site, "max_user_jobs=9 max_user_bytes=1b");
    assert!(site.refusal("ben", submission("")).unwrap().advice.contains("max_user_bytes"));
}

#[test]
fn an_entry_for_a_user_outranks_one_for_a_host() {
    let mut site = Site::with_nodes(1, 8);
    set_server(&mut site, "acl_user_enable=true acl_users=*@login,-ana");
    assert_eq!(USERS.map(|user| site.refusal(user, submission("")).is_none()), [false, true]);
}

#[test]
fn a_job_that_others_need_stays_and_a_lost_peer_gives_the_rest_back_held() {
    let mut site = Site::with_nodes(1, 8);
    site.must("root", ask::Kind::AddPeer(Peer { name: "far".into(), ..Peer::default() }));
    create(&mut site, "away", "queue_type=r route_destinations=q@far route_held_jobs=true started=false");
    set_server(&mut site, "default_queue=away");
    let ids = ["", "depend=afterok:1", ""].map(|words| site.qsub("ana", words));
    site.must("root", management(Verb::Set, Object::Queue, "away", "started=true"));
    let states = |site: &Site| ids.map(|id| site.state.jobs.get(id).unwrap().state());
    assert_eq!(states(&site), [JobState::Queued, JobState::Held, JobState::Transit]);
    assert!(site.refusal("ana", submission("depend=runone:3")).unwrap().advice.contains("has left"));

    site.must("root", management(Verb::Set, Object::Queue, "away", "started=false route_destinations=workq"));
    let removal = |force| ask::Kind::RemovePeer(RemovePeer { name: "far".into(), force });
    assert!(site.refusal("root", removal(false)).unwrap().advice.contains("on their way"));
    site.must("root", removal(true));
    assert_eq!(states(&site), [JobState::Queued, JobState::Held, JobState::Held]);
}

#[test]
fn extensions_cost_cpu_time_for_thirty_days() {
    let mut site = Site::with_nodes(1, 8);
    let id = site.qsub("ana", "l.ncpus=8 l.walltime=60");
    let extension = |hours: u64| change_jobs("1", Kind::Extend(hours * 3600));
    assert!(site.refusal("ana", extension(1)).unwrap().advice.contains("not running"));
    site.start(id, "n1");
    assert_eq!(site.refusal("ben", extension(1)).unwrap().code, error::UNAUTHORIZED.because("").code);
    site.must("ana", extension(359));
    site.time += DAY;
    assert!(site.refusal("ana", extension(2)).unwrap().advice.contains("has 08:00:00 left"));
    site.must("ana", extension(1));
    assert_eq!(site.state.jobs.get(id).unwrap().class.walltime, Some(60 + 360 * 3600));
    assert!(site.refusal("ana", alteration("1", "l.walltime=9999999")).is_some());
    site.must("root", extension(1));
    let used = |days| {
        let quota = site.state.quota("ana", site.time + days * DAY);
        (quota.used_count, quota.used_cpu_seconds / 3600)
    };
    assert_eq!([used(28), used(29), used(30)], [(2, 2880), (1, 8), (0, 0)]);
}

#[derive(Clone, Debug)]
enum Step {
    Submit { user: usize, ncpus: u32, walltime: u32, is_held: bool },
    On(u64, Action),
}

#[derive(Clone, Debug)]
enum Action {
    Alter(String),
    Move(&'static str),
    Extend(u64),
    Delete,
    Start,
    End,
}

fn step() -> impl Strategy<Value = Step> {
    let walltime = || prop::sample::select(vec![30, 100]);
    let action = prop_oneof![
        (1..6).prop_map(|ncpus| Action::Alter(format!("l.ncpus={ncpus}"))),
        walltime().prop_map(|seconds| Action::Alter(format!("l.walltime={seconds}"))),
        Just(Action::Alter("Hold_Types-=u".into())),
        prop::sample::select(vec!["short", "long", "entry"]).prop_map(Action::Move),
        (0..2_000_000_u64).prop_map(Action::Extend),
        Just(Action::Delete),
        Just(Action::Start),
        Just(Action::End),
    ];
    prop_oneof![
        1 => (0..USERS.len(), 1..4_u32, walltime(), prop::bool::weighted(0.2))
            .prop_map(|(user, ncpus, walltime, is_held)| Step::Submit { user, ncpus, walltime, is_held }),
        3 => (1..12_u64, action).prop_map(|(job, action)| Step::On(job, action)),
    ]
}

fn take(site: &mut Site, step: Step) {
    let (sequence, action) = match step {
        Step::Submit { user, ncpus, walltime, is_held } => {
            let hold = if is_held { "Hold_Types=u" } else { "" };
            site.ask(USERS[user], submission(&format!("l.ncpus={ncpus} l.walltime={walltime} {hold}")));
            return;
        }
        Step::On(sequence, action) => (sequence, action),
    };
    let (id, name) = (JobId::whole(sequence), sequence.to_string());
    let Some(job) = site.state.jobs.get(id).cloned() else { return };
    let mut ask = |kind| drop(site.ask(&job.class.user, kind));
    match action {
        Action::Alter(words) => ask(alteration(&name, &words)),
        Action::Move(queue) => ask(change_jobs(&name, Kind::Destination(queue.into()))),
        Action::Extend(seconds) => ask(change_jobs(&name, Kind::Extend(seconds))),
        Action::Delete => ask(deletion(&name, false)),
        Action::Start => site.start(id, "n1"),
        Action::End if job.execution.is_some() => site.end(id, Outcome::Exited, 0),
        Action::End => {}
    }
    site.settle();
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, cases: 64, ..Default::default() })]

    #[test]
    fn no_limit_is_passed_no_job_waits_needlessly_and_a_snapshot_loses_nothing(steps in prop::collection::vec(step(), 0..120)) {
        let mut site = routed_site();
        for step in steps {
            take(&mut site, step);
            for user in USERS {
                let own = || site.state.jobs.iter().filter(|job| &*job.class.user == user);
                let within = |queue: &'static str| own().filter(move |job| &*job.class.queue == queue);
                let long_cpus: u64 = within("long").map(|job| job.class.demand.total.ncpus()).sum();
                prop_assert!(own().count() <= 6 && within("short").count() <= 2 && long_cpus <= 4);
                for job in within("entry").filter(|job| job.state() != JobState::Held) {
                    prop_assert!(job.execution.is_none());
                    let is_full = match job.class.walltime {
                        Some(..=60) => within("short").count() == 2,
                        _ => long_cpus + job.class.demand.total.ncpus() > 4,
                    };
                    prop_assert!(is_full);
                }
                let quota = site.state.quota(user, site.time);
                prop_assert!(quota.used_cpu_seconds <= quota.most_cpu_seconds);
            }
        }
        let mut loaded = State::default();
        site.state.records().for_each(|record| loaded.load(record).unwrap());
        prop_assert_eq!(&loaded, &site.state);
    }
}
