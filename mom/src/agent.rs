//! The node agent: carries events to the job table, and its actions out to the world.

mod boot;
mod connection;
mod health;
pub mod link;
mod pool;
mod salvage;

use std::{convert::Infallible, path::Path, sync::Arc, thread, time::Duration};

use anyhow::{Context, Result};
use qorum_common::{config::Config, heads::Heads};
use qorum_proto::{NodeFacts, Reports, end::Outcome, scratch::Kind};
use tokio::{task::spawn_blocking, time::sleep};
use tracing::{error, info, warn};

use self::{health::Health, link::Link, pool::Pool};
use crate::{
    cgroup, clock, disk,
    hardware::{detect_cpus, gpus, system},
    record::Record,
    scratch,
    site::Site,
    table::{Action, Event, News, Table, failure},
};

const SWEEP_INTERVAL: Duration = Duration::from_secs(60);
/// Every node that has it sweeps it.
const SHARED_SWEEP_INTERVAL: Duration = Duration::from_secs(3600);

/// Runs the node agent, on a current-thread tokio runtime.
pub async fn run(config: &Config, heads: Arc<Heads>, started: impl FnOnce()) -> Result<Infallible> {
    let site = Site::new(config, &heads.credentials().certificate.identity.host);
    site.make_folders()?;
    let stamp = boot::lock_stamp(&site)?;
    let boot_id = boot::boot_id(&site)?;
    let (site, facts, found) = {
        let boot_id = boot_id.clone();
        spawn_blocking(move || survey(site, &boot_id)).await??
    };
    let health = Health::start(Arc::clone(&site)).await?;
    keep_sweeping(&site)?;
    let runs: Vec<_> = found.iter().filter_map(salvage::Found::run).collect();
    info!(
        node = site.node,
        facts.ncpus,
        facts.mem_bytes,
        facts.enforced,
        recovered_runs = runs.len(),
        "the MOM has started"
    );
    let mut agent = Agent {
        table: Table::new(boot_id.clone(), facts, stamp.read(), runs),
        link: Link::new(heads),
        pool: Pool::new(site.clone(), boot_id, found),
        health,
        stamp,
        site,
    };
    agent.check_health();
    started();
    Ok(agent.serve().await)
}

/// Finds what the node has, and what an earlier MOM has left.
fn survey(mut site: Site, boot_id: &str) -> Result<(Arc<Site>, NodeFacts, Vec<salvage::Found>)> {
    site.cpus = detect_cpus().context("cannot read this machine's CPUs")?;
    site.gpus = site.config.gpus.clone().unwrap_or_else(|| gpus::detect(Path::new("/")));
    site.cgroups = cgroup::Roots::discover(&site.config, boot::token(boot_id));
    site.scratch = scratch::detect(&site.config);
    site.has_own_tmp = disk::is_on_own_disk(&site.tmp());
    site.save()?;
    let missing = site.cgroups.missing(!site.gpus.is_empty());
    if !missing.is_empty() && site.config.cgroups != Some(false) {
        warn!("jobs run without these parts of cgroups, which this MOM cannot use: {}", missing.join(", "));
    }
    let found = salvage::survey(&site, boot_id).context("cannot read the run records")?;
    site.cgroups.remove_all_but(|slot| found.iter().any(|found| found.slot == slot));
    let facts = system::facts(&site)?;
    Ok((Arc::new(site), facts, found))
}

/// A thread for each root, so that one that hangs holds up no other.
fn keep_sweeping(site: &Arc<Site>) -> Result<()> {
    for root in site.scratch.clone() {
        let site = Arc::clone(site);
        let interval = if root.kind() == Kind::Shared { SHARED_SWEEP_INTERVAL } else { SWEEP_INTERVAL };
        let interval = interval.min(site.config.leftover_lifetime()).max(Duration::from_secs(1));
        thread::Builder::new().name("sweeper".into()).spawn(move || {
            loop {
                root.sweep(&site, 0, None);
                thread::sleep(interval);
            }
        })?;
    }
    Ok(())
}

struct Agent {
    site: Arc<Site>,
    table: Table,
    link: Link,
    pool: Pool,
    stamp: Record,
    health: Health,
}

async fn sleep_until(time: Option<Duration>) {
    match time {
        Some(time) => sleep(time.saturating_sub(clock::since_boot())).await,
        None => std::future::pending().await,
    }
}

impl Agent {
    async fn serve(mut self) -> Infallible {
        loop {
            // Reports go last, so that one batch takes all the news that has come in.
            let event = tokio::select! {
                biased;
                (run, news) = self.pool.next_news() => Event::News(run, news),
                () = sleep_until(self.table.next_tick()) => Event::Tick,
                event = self.link.next_event(self.table.has_reports()) => match event {
                    Some(event) => event,
                    None => {
                        self.report();
                        continue;
                    }
                },
            };
            self.handle(event);
        }
    }

    fn report(&mut self) {
        let with_load =
            |reports: Reports| Reports { load: reports.ping.and_then(|_| system::load()), ..reports };
        self.link.send(self.table.take_reports(clock::since_boot()).map(with_load));
    }

    fn check_health(&mut self) {
        if let Some(ailment) = self.health.change() {
            self.handle(Event::Ailment(ailment));
        }
    }

    fn handle(&mut self, event: Event) {
        // Before the End, so that a node that cannot start jobs is offline by the time this one is queued again.
        if matches!(&event, Event::News(_, News::Ended(end)) if end.outcome() == Outcome::NotLaunched)
            || matches!(event, Event::Tick | Event::LinkUp)
        {
            self.check_health();
        }
        if let Event::News(run, News::Ended(end)) = &event
            && !end.note.is_empty()
        {
            info!(%run, note = ?end.note, "a run has ended");
        }
        for action in self.table.handle(clock::since_boot(), event) {
            self.act(action);
        }
        if self.table.is_linked() {
            self.link.confirm();
        }
    }

    fn act(&mut self, action: Action) {
        match action {
            Action::SaveStamp(stamp) => {
                // The space is claimed beforehand, so only a broken disk fails. Kills must go on even then.
                if let Err(error) = self.stamp.write(&stamp).and_then(|()| self.stamp.0.sync_data()) {
                    error!(%error, "cannot save the leader's term in {}", self.site.stamp().display());
                }
            }
            Action::DropLink => self.link.reject(),
            Action::Start(run, plan) => {
                if let Err(error) = self.pool.start(run, plan) {
                    let end = failure(run, Outcome::NotLaunched, format!("{error:#}"));
                    self.handle(Event::News(run, News::Ended(end)));
                }
            }
            Action::Instruct(run, instruction) => self.pool.instruct(run, instruction),
            Action::Abandon(run) => {
                warn!(%run, "killing a supervisor that has not ended its job as ordered");
                self.pool.abandon(run);
            }
            Action::Release(run) => self.pool.release(run),
        }
    }
}
