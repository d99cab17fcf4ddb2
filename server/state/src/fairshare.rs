//! What users, groups and projects have been charged, in rolling windows.
//!
//! A running job is charged at a fixed rate, so an account is brought up to date only when its rate changes,
//! and reading one adds what has accrued since.

use imbl::OrdMap;
use qorum_common::resource;
use qorum_proto::SavedAccount;

use crate::{Class, Entity, Job, State, policy::Windows};

/// Rates and charges are in thousandths, so that sums are exact.
const SCALE: f64 = 1000.0;
const RUNS_REMEMBERED: usize = 8;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Fairshare {
    accounts: OrdMap<Entity, Account>,
    users: u64,
}

#[derive(Clone, Debug, Default, PartialEq)]
struct Account {
    rate: u64,
    as_of: i64,
    /// When each window began, and its charge.
    charges: Vec<(i64, u64)>,
    /// The walltime of each of a user's last runs, and how long it took.
    runs: Vec<(u64, u64)>,
    last_start: i64,
}

impl Windows {
    fn start_of(self, time: i64) -> i64 {
        time - time.rem_euclid(self.seconds)
    }

    fn earliest(self, now: i64) -> i64 {
        self.start_of(now) - (self.depth - 1) * self.seconds
    }

    /// Zero for the latest, and for one that a clock set back has yet to reach.
    fn age(self, start: i64, now: i64) -> usize {
        ((self.start_of(now) - self.start_of(start)).max(0) / self.seconds) as usize
    }
}

impl Account {
    fn accrued(&self, windows: Windows, now: i64) -> impl Iterator<Item = (i64, u64)> + use<> {
        let (rate, from) = (self.rate, self.as_of.max(windows.earliest(now)));
        let until = if rate > 0 && from < now { now } else { i64::MIN };
        (windows.start_of(from)..until).step_by(windows.seconds as usize).map(move |start| {
            (start, rate.saturating_mul((now.min(start + windows.seconds) - from.max(start)) as u64))
        })
    }

    fn settle(&mut self, windows: Windows, now: i64) {
        for (start, charge) in self.accrued(windows, now) {
            match self.charges.last_mut().filter(|(last, _)| *last == start) {
                Some((_, sum)) => *sum = sum.saturating_add(charge),
                None => self.charges.push((start, charge)),
            }
        }
        self.charges.retain(|(start, _)| *start >= windows.earliest(now));
        self.as_of = now;
    }
}

impl Fairshare {
    fn open(&mut self, entity: Entity) -> &mut Account {
        self.accounts.entry(entity.clone()).or_insert_with(|| {
            self.users += u64::from(matches!(entity, Entity::User(_)));
            Account::default()
        })
    }

    pub fn entities(&self) -> impl Iterator<Item = &Entity> {
        self.accounts.keys().filter(|entity| **entity != Entity::Everyone)
    }

    /// The latest first.
    pub(crate) fn runs_of(&self, class: &Class) -> impl Iterator<Item = (u64, u64)> + Clone {
        let account = self.accounts.get(&Entity::User(class.user.clone()));
        account.into_iter().flat_map(|account| account.runs.iter().rev().copied())
    }

    pub(crate) fn last_start(&self, user: &Entity) -> i64 {
        self.accounts.get(user).map_or(0, |account| account.last_start)
    }

    pub(crate) fn note_start(&mut self, class: &Class, now: i64) {
        self.open(Entity::User(class.user.clone())).last_start = now;
    }

    pub(crate) fn records(&self) -> impl Iterator<Item = SavedAccount> {
        self.accounts.iter().map(|(entity, account)| {
            let ((starts, charges), (asked, taken)) =
                (account.charges.iter().copied().unzip(), account.runs.iter().copied().unzip());
            let (letter, name) = entity.spelling();
            SavedAccount {
                letter: letter.into(),
                name: name.into(),
                as_of: account.as_of,
                last_start: account.last_start,
                starts,
                charges,
                asked,
                taken,
            }
        })
    }

    /// After the jobs, which give it its rate.
    pub(crate) fn load(&mut self, saved: SavedAccount) -> Option<()> {
        let account = self.open(Entity::spelled(&saved.letter, &saved.name)?);
        (account.as_of, account.last_start) = (saved.as_of, saved.last_start);
        account.charges = saved.starts.into_iter().zip(saved.charges).collect();
        account.runs = saved.asked.into_iter().zip(saved.taken).collect();
        Some(())
    }
}

impl State {
    /// Each window's age, with processor-seconds in it. An age may come twice.
    pub fn charges(&self, entity: &Entity, now: i64) -> impl Iterator<Item = (usize, f64)> {
        let (windows, account) = (self.policy.windows, self.fairshare.accounts.get(entity));
        let all = account
            .into_iter()
            .flat_map(move |it| it.charges.iter().copied().chain(it.accrued(windows, now)));
        all.map(move |(start, charge)| (windows.age(start, now), charge as f64 / SCALE))
            .filter(move |(age, _)| *age < windows.depth as usize)
    }

    /// In processor-seconds, decayed.
    pub fn usage(&self, entity: &Entity, now: i64) -> f64 {
        // Not `powi`, whose rounding may differ between heads.
        let decayed = |(age, charge)| (0..age).fold(charge, |charge, _| charge * self.policy.windows.decay);
        self.charges(entity, now).map(decayed).fold(0.0, |sum, charge| sum + charge)
    }

    /// Its target, floor and ceiling. A user with none aims at an equal share.
    pub fn aims(&self, entity: &Entity) -> [Option<f64>; 3] {
        match (self.policy.aims(entity), entity) {
            ([None, None, None], Entity::User(_)) => {
                [Some(100.0 / self.fairshare.users.max(1) as f64), None, None]
            }
            (aims, _) => aims,
        }
    }

    /// For a job that is about to start.
    pub(crate) fn rate_of(&self, job: &Job) -> u64 {
        let ([cpu, gb, gpu], total) = (self.policy.rates, &job.class.demand.total);
        let gigabytes = total.get(resource::MEM) as f64 / f64::from(1 << 30);
        let rate = cpu * self.cpus_of(job) as f64 + gb * gigabytes + gpu * total.get(resource::NGPUS) as f64;
        (rate * SCALE).round() as u64
    }

    /// Begins or ends the charge for a job, unless it is suspended.
    pub(crate) fn meter(&mut self, job: &Job, operation: fn(u64, u64) -> u64) {
        let Some(run) = job.execution.as_ref().filter(|run| run.pace == crate::Pace::Running) else { return };
        for entity in Entity::all_of(&job.class) {
            let account = self.fairshare.open(entity);
            account.settle(self.policy.windows, self.now);
            account.rate = operation(account.rate, run.rate);
        }
    }

    pub(crate) fn remember_run(&mut self, job: &Job) {
        let Some(run) = &job.execution else { return };
        let runs = &mut self.fairshare.open(Entity::User(job.class.user.clone())).runs;
        runs.drain(..runs.len().saturating_sub(RUNS_REMEMBERED - 1));
        runs.push((job.class.walltime.unwrap_or(0), run.seconds_by(self.now)));
    }

    /// Closes the accounts that have nothing left in any window, and no running job.
    pub(crate) fn close_idle_accounts(&mut self) {
        let earliest = self.policy.windows.earliest(self.now);
        for (entity, account) in self.fairshare.accounts.clone() {
            if account.as_of < earliest && self.running.of(&entity, None).jobs == 0 {
                self.fairshare.users -= u64::from(matches!(entity, Entity::User(_)));
                self.fairshare.accounts.remove(&entity);
            }
        }
    }
}
