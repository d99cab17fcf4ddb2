//! Chooses the running jobs that give way to one of a higher level.

use std::{cmp::Reverse, collections::BTreeMap, sync::Arc};

use qorum_common::{
    job_id::JobId,
    preemption::{EXPRESS, OVER_SHARE},
    resource,
};
use qorum_proto::start_runs::Preemption;
use qorum_state::{
    Class, Entity, Job, JobState, Load, NEVER, Pace, RUN_ATTEMPTS, Running, Tenancy, Window, fit,
};

use crate::{
    Scene,
    floor::Floor,
    plan::{Berth, Plan},
};

/// Zero is the highest. `passed` has the soft limits that it is over.
pub fn level(Scene { state, now, .. }: Scene, class: &Class, passed: u8) -> usize {
    let Some(preemption) = &state.policy.preemption else { return 0 };
    let named = preemption.levels.iter().fold(0, |all, level| all | level);
    let is_express = state.queue_priority(class) >= preemption.express_priority;
    let is_over_share =
        named & OVER_SHARE != 0 && state.is_over_share(&Entity::User(class.user.clone()), now);
    let status = (passed | (u8::from(is_express) * EXPRESS) | (u8::from(is_over_share) * OVER_SHARE)) & named;
    let first = |is_its: &dyn Fn(u8) -> bool| preemption.levels.iter().position(|level| is_its(*level));
    first(&|level| level == status)
        .or_else(|| first(&|level| level != 0 && level & status == level))
        .or_else(|| first(&|level| level == 0))
        .unwrap_or(0)
}

/// Running jobs with their levels, the first to give way first.
pub struct Victims<'a> {
    jobs: Vec<(usize, &'a Job)>,
    lowest: usize,
}

pub struct Clearance {
    pub seats: Vec<usize>,
    pub preemptions: Vec<Preemption>,
    /// Otherwise it must wait for jobs to leave.
    pub is_immediate: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Ouster {
    /// It gives up its CPUs.
    Suspend,
    Leave,
}

/// The plan, were some jobs to give way.
struct Trial<'a> {
    plan: &'a Plan<'a>,
    class: &'a Class,
    ousted: BTreeMap<JobId, (&'a Job, Ouster)>,
}

impl<'a> Victims<'a> {
    pub fn of(scene: Scene<'a>) -> Self {
        let state = scene.state;
        let mut jobs: Vec<&Job> = state
            .jobs
            .running()
            .take_while(|_| state.policy.preemption.is_some())
            .map(|job| &**job)
            .collect();
        jobs.sort_by_key(|job| Reverse((job.execution.as_ref().map(|run| run.started), job.id)));
        // Only as many of an owner's latest jobs as are beyond a soft limit count as over it.
        let mut rest = state.running.clone();
        let leveled = jobs.into_iter().map(|job| {
            let passed = state.soft_limits_passed(&rest, &job.class, true);
            if passed != 0 {
                rest.count_job(job, u64::wrapping_sub);
            }
            (level(scene, &job.class, passed), job)
        });
        let mut victims: Vec<_> = leveled.collect();
        victims.sort_by_key(|(level, job)| (job.state() == JobState::Running, Reverse(*level)));
        Self { lowest: victims.iter().map(|(level, _)| *level).max().unwrap_or(0), jobs: victims }
    }

    pub fn has_any_below(&self, level: usize) -> bool {
        self.lowest > level
    }

    /// None if no jobs of a lower level would make room.
    pub fn clear_for(&self, plan: &Plan, class: &Class, level: usize) -> Option<Clearance> {
        let order = &plan.state.policy.preemption.as_ref()?.order;
        let lower = self
            .jobs
            .iter()
            .filter(|(other, job)| *other > level && job.class.reservation == class.reservation);
        let lower: Vec<&Job> = lower.map(|(_, job)| *job).collect();
        let suspends = |job: &Job| order.contains('S') && !would_resume_into_reservation(plan, job, class);
        order.chars().filter(|method| "SR".contains(*method) && !lower.is_empty()).find_map(|method| {
            let ouster = |job: &Job| match job.state() {
                JobState::Exiting => Some(Ouster::Leave),
                // One more run, and it would be held as a job that keeps failing.
                _ if method == 'R' && job.is_rerunnable() && job.run_count < RUN_ATTEMPTS => {
                    Some(Ouster::Leave)
                }
                _ => suspends(job).then_some(Ouster::Suspend),
            };
            let willing: Vec<_> = lower.iter().filter_map(|job| Some((*job, ouster(job)?))).collect();
            fewest(plan, class, &willing, |job| order.starts_with('S') && suspends(job))
        })
    }
}

/// Whether the rest of a job, once another has had its walltime, would meet a reservation on its nodes.
fn would_resume_into_reservation(plan: &Plan, job: &Job, preemptor: &Class) -> bool {
    let left = job.class.walltime.map(|seconds| seconds.saturating_sub(job.seconds_run(plan.now)));
    let window = Window::of(plan.now, preemptor.walltime.zip(left).map(|(first, then)| first + then));
    let nodes = job.execution.iter().flat_map(|run| run.holders.keys());
    nodes
        .flat_map(|node| plan.state.reservations_on(node, window))
        .any(|it| Some(it.number) != job.class.reservation)
}

fn fewest(
    plan: &Plan,
    class: &Class,
    willing: &[(&Job, Ouster)],
    would_rather_suspend: impl Fn(&Job) -> bool,
) -> Option<Clearance> {
    let with_first = |count: usize| {
        let mut trial = Trial { plan, class, ousted: BTreeMap::new() };
        willing[..count].iter().for_each(|(job, how)| trial.oust(job, Some(*how)));
        let seats =
            trial.has_pools().then(|| Floor::new(plan, class, |berth| trial.load(berth)).place().ok())??;
        Some((trial, seats))
    };
    with_first(willing.len())?;
    let count = Vec::from_iter(0..willing.len()).partition_point(|count| with_first(*count).is_none());
    let (mut trial, seats) = with_first(count).filter(|_| count > 0)?;
    let wanted = class.demand.loads(&seats);
    for (job, how) in willing[..count].iter().rev() {
        let is_in_the_way =
            job.holdings().filter_map(|(seat, _)| plan.position(&seat.node)).collect::<Vec<_>>();
        let softer =
            (would_rather_suspend(job) && job.state() != JobState::Exiting).then_some(Some(Ouster::Suspend));
        for spared in [None].into_iter().chain(softer).chain([Some(*how)]) {
            trial.oust(job, spared);
            let has_room = |at: &usize| {
                let fits = |wanted| {
                    trial
                        .load(&plan.berths[*at])
                        .is_some_and(|load| fit::has_room_for(plan.berths[*at].node, &load, wanted))
                };
                wanted.get(at).is_none_or(fits)
            };
            // Shared scratch is freed by jobs on other nodes too.
            let frees_volume =
                class.demand.total.shared_scratch() > 0 && job.class.demand.total.shared_scratch() > 0;
            if !frees_volume && trial.has_pools() && is_in_the_way.iter().all(has_room) {
                break;
            }
        }
    }
    let is_immediate = !trial.ousted.values().any(|(_, how)| *how == Ouster::Leave);
    let preemption = |(job, _): &(&Job, Ouster)| {
        let requeue = trial.ousted.get(&job.id)?.1 == Ouster::Leave;
        let is_needed = if requeue {
            job.state() != JobState::Exiting
        } else {
            is_immediate && job.state() == JobState::Running
        };
        is_needed.then(|| Preemption { victim: Some(job.run().into()), requeue, ..Preemption::default() })
    };
    Some(Clearance {
        preemptions: willing[..count].iter().filter_map(preemption).collect(),
        seats,
        is_immediate,
    })
}

impl<'a> Trial<'a> {
    /// With None, it stays after all.
    fn oust(&mut self, job: &'a Job, how: Option<Ouster>) {
        match how {
            Some(how) => self.ousted.insert(job.id, (job, how)),
            None => self.ousted.remove(&job.id),
        };
    }

    /// For all of its walltime.
    fn has_pools(&self) -> bool {
        let (plan, class) = (self.plan, self.class);
        let is_short = |running: &Running, time: i64| {
            let mut running = running.clone();
            for (job, how) in self.ousted.values() {
                if time <= plan.now || time < job.latest_end() {
                    running.count_job(job, u64::wrapping_sub);
                }
                if *how == Ouster::Suspend {
                    let mut job = Job::clone(job);
                    job.execution.iter_mut().for_each(|run| Arc::make_mut(run).pace = Pace::Suspended);
                    running.count_job(&job, u64::wrapping_add);
                }
            }
            plan.refuses(&running, class)
        };
        plan.shortfall(class, Window::of(plan.now, class.walltime), is_short).is_none()
    }

    fn load(&self, berth: &Berth) -> Option<Load> {
        let left = berth.tenants().filter_map(|(id, tenant)| match self.ousted.get(id).map(|(_, how)| how) {
            None => Some(tenant.clone()),
            Some(Ouster::Suspend) => {
                let assigned = tenant.load.assigned.clone().with(resource::NCPUS, 0);
                Some(Tenancy { load: Load { assigned, ..tenant.load }, until: NEVER, ..*tenant })
            }
            Some(Ouster::Leave) => None,
        });
        let (plan, window) = (self.plan, Window::of(self.plan.now, self.class.walltime));
        plan.calendar.peak(berth.node, Vec::from_iter(left).iter(), plan.now, window, self.class.reservation)
    }
}
