//! A job's priority. It is here, and not in the scheduler, since each job keeps what it had at submission.

use qorum_common::{
    attribute::{Attributes, Privilege, job, queue, sched},
    error,
    priority::{TERMS, Term},
    quoted,
};
use qorum_proto::{Caller, Refusal};

use crate::{Class, Entity, Job, Policy, State, access, policy::Terms};

/// For a job with no walltime.
const USUAL_SECONDS: u64 = 86_400;
/// Shorter runs and walltimes count as this long, so that a few trivial jobs buy a long one little.
const SHORTEST_SECONDS: f64 = 60.0;
const RUNS_COMPARED: usize = 3;
/// Enough to keep a planned start from an interactive job.
const STARVING_AND_PLANNED: f64 = 15.0;

/// What the jobs of a class have in common.
#[derive(Clone, Copy)]
pub struct Merit {
    factors: Terms,
    head_start: f64,
    /// Of any job of its user's.
    pub last_start: i64,
    /// Seconds. It only orders jobs: every promise goes by walltimes.
    pub predicted: f64,
    /// Its user's, in processor-seconds.
    pub usage: f64,
    pub flood: Flood,
}

/// Whether a user has far more work waiting than anyone should wait for.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Flood {
    #[default]
    No,
    /// Its jobs are starving only if none has started for that long.
    Waiting,
    /// Its user has also had more than the others who wait, so every start resets the wait of its jobs.
    Served,
}

/// The value of each factor.
pub struct Factors(pub Terms);

impl State {
    pub fn merit(&self, class: &Class, now: i64) -> Merit {
        let mut factors = [0.0; TERMS.len()];
        let names = [&class.user, &class.group, &class.account, &class.qos];
        let terms = [Term::User, Term::Group, Term::Account, Term::Qos];
        for ((term, name), scores) in terms.into_iter().zip(names).zip(&self.policy.credentials) {
            factors[term as usize] = scores.get(&**name).copied().unwrap_or(0.0);
        }
        factors[Term::Queue as usize] = self.queue_priority(class) as f64;
        let [user, group, project, everyone] = Entity::all_of(class);
        let (usage, total) = (self.usage(&user, now), self.usage(&everyone, now));
        factors[Term::UserShare as usize] = self.shortfall(&user, || usage, total);
        for (term, entity) in [(Term::GroupShare, group), (Term::ProjectShare, project)] {
            factors[term as usize] = self.shortfall(&entity, || self.usage(&entity, now), total);
        }
        let has_had_more = usage * self.jobs.users_ready() as f64 > total;
        let head_start = if has_had_more { 0.0 } else { self.policy.head_start };
        self.merit_like(
            &Merit {
                factors,
                head_start,
                last_start: self.fairshare.last_start(&user),
                predicted: 0.0,
                usage,
                flood: Flood::No,
            },
            class,
        )
    }

    /// From that of a class with the same queue and credentials.
    pub fn merit_like(&self, other: &Merit, class: &Class) -> Merit {
        let mut merit = Merit { predicted: self.predicted(class), ..*other };
        let is_favoured = class.is_interactive
            && class.demand.chunk_count() == 1
            && !self.jobs.has_interactive_run(&class.user);
        merit.factors[Term::Interactive as usize] = f64::from(is_favoured);
        merit.factors[Term::Procs as usize] = class.demand.total.ncpus() as f64;
        merit
    }

    pub fn queue_priority(&self, class: &Class) -> i64 {
        self.queues.get(&class.queue).and_then(|queue| queue.integer(queue::PRIORITY)).unwrap_or(0)
    }

    pub fn is_over_share(&self, entity: &Entity, now: i64) -> bool {
        self.shortfall(entity, || self.usage(entity, now), self.usage(&Entity::Everyone, now)) < 0.0
    }

    /// In percent, and below zero for one that has had too much.
    fn shortfall(&self, entity: &Entity, usage: impl FnOnce() -> f64, total: f64) -> f64 {
        let aims @ [target, floor, ceiling] = self.aims(entity);
        let percent = if total > 0.0 && aims != [None; 3] { 100.0 * usage() / total } else { 0.0 };
        let gap = |aim: Option<f64>| aim.map_or(0.0, |aim| aim - percent);
        gap(target) + gap(floor).max(0.0) + gap(ceiling).min(0.0)
    }

    /// Midway, by ratio, between the walltime and the user's last runs: those with that walltime, if there are any.
    fn predicted(&self, class: &Class) -> f64 {
        let (runs, asked) = (self.fairshare.runs_of(class), class.walltime.unwrap_or(USUAL_SECONDS));
        let is_alike = |(walltime, _): &(u64, u64)| *walltime == class.walltime.unwrap_or(0);
        let any_alike = runs.clone().any(|run| is_alike(&run));
        let compared = runs.filter(|run| !any_alike || is_alike(run)).take(RUNS_COMPARED);
        let (count, sum) =
            compared.fold((0, 0), |(count, sum), (_, taken)| (count + 1, sum + taken.min(asked)));
        let usual = if count == 0 { asked as f64 } else { sum as f64 / f64::from(count) };
        (usual.max(SHORTEST_SECONDS) * (asked as f64).max(SHORTEST_SECONDS)).sqrt()
    }

    /// For a QOS that is newly asked for.
    pub(crate) fn check_qos(&self, caller: &Caller, attributes: &Attributes) -> Result<(), Refusal> {
        let Some(qos) = attributes.text(job::QOS) else { return Ok(()) };
        let known = &self.policy.credentials[3];
        match known.get(qos) {
            None => Err(error::ILLEGAL_VALUE.naming(
                " qos",
                match known.is_empty() {
                    true => "this site has no QOS".into(),
                    false => format!(
                        "{} is none of {}",
                        quoted(qos),
                        Vec::from_iter(known.keys().cloned()).join(", ")
                    ),
                },
            )),
            Some(points)
                if *points > 0.0
                    && self.privilege(caller) < Privilege::Operator
                    && !access::lists_user(&self.sched, sched::QOS_USERS, &caller.user, &caller.host) =>
            {
                Err(error::UNAUTHORIZED
                    .because(format!("qos_users does not let {} ask for {qos}", caller.user)))
            }
            Some(_) => Ok(()),
        }
    }
}

impl Merit {
    pub fn factors(&self, state: &State, job: &Job, now: i64, is_planned: bool) -> Factors {
        let mut factors = self.factors;
        let wait = job.eligible.map_or(0, |since| (now - since).max(0)) as f64;
        let unserved =
            if self.flood == Flood::No { wait } else { wait.min((now - self.last_start).max(0) as f64) };
        let (counted, head_start) =
            if self.flood == Flood::Served { (unserved, 0.0) } else { (wait, self.head_start) };
        factors[Term::QueueTime as usize] = counted / 60.0;
        factors[Term::Bypass as usize] =
            job.eligible.map_or(0, |_| state.backfills - job.backfills_before) as f64;
        factors[Term::Expansion as usize] = 1.0 + (counted + head_start) / self.predicted;
        factors[Term::Planned as usize] = f64::from(is_planned);
        let limit = state.policy.max_starve;
        if limit > 0.0 && unserved >= limit {
            let keeps_plan = is_planned && self.flood == Flood::No;
            factors[Term::Starving as usize] =
                unserved / limit + STARVING_AND_PLANNED * f64::from(keeps_plan);
        }
        Factors(factors)
    }

    /// One of its user's jobs is starting.
    pub fn note_start(&mut self, job: &Job, now: i64) {
        self.last_start = now;
        if job.interactive {
            self.factors[Term::Interactive as usize] = 0.0;
        }
    }
}

impl Factors {
    /// The points of each part, in the order of [`Term`].
    pub fn parts(&self, policy: &Policy) -> [f64; 4] {
        let weigh =
            |at: usize, value: f64| policy.weights[at] * value.clamp(-policy.caps[at], policy.caps[at]);
        let mut sums = [0.0; 4];
        for (at, term) in TERMS.iter().enumerate() {
            term.part.into_iter().for_each(|part| sums[part as usize] += weigh(at, self.0[at]));
        }
        std::array::from_fn(|at| weigh(at, sums[at]))
    }

    pub fn total(&self, policy: &Policy) -> f64 {
        self.parts(policy).iter().sum()
    }
}
