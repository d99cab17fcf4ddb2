//! The node agent: carries events to the job table, and its actions out to the world.

mod connection;
mod link;
mod node;
mod pool;
mod salvage;

use std::{convert::Infallible, sync::Arc, time::Duration};

use anyhow::{Context, Result};
use qorum_common::{config::Config, heads::Heads, job_id::Run};
use qorum_proto::end::Outcome;
use tokio::{
    task::{JoinSet, spawn_blocking},
    time::sleep,
};
use tracing::{error, info, warn};

use self::{link::Link, pool::Pool};
use crate::{
    clock,
    record::Record,
    site::Site,
    table::{Action, Event, News, Reading, Table, failure},
};

/// Runs the node agent, on a current-thread tokio runtime.
pub async fn run(config: &Config, heads: Arc<Heads>) -> Result<Infallible> {
    let site = Arc::new(Site::new(config, &heads.credentials().certificate.identity.host)?);
    site.make_folders()?;
    let stamp = node::lock_stamp(&site)?;
    let boot_id = node::boot_id(&site)?;
    let facts = node::facts(&config.node)?;
    let found = {
        let (site, boot_id) = (site.clone(), boot_id.clone());
        spawn_blocking(move || salvage::survey(&site, &boot_id))
            .await?
            .context("cannot read the run records")?
    };
    let runs: Vec<_> = found.iter().filter_map(salvage::Found::run).collect();
    info!(node = site.node, facts.ncpus, facts.mem_bytes, recovered_runs = runs.len(), "the MOM has started");
    let agent = Agent {
        table: Table::new(boot_id.clone(), facts, stamp.read(), runs),
        link: Link::new(heads),
        pool: Pool::new(site.clone(), boot_id, found),
        scans: JoinSet::new(),
        stamp,
        site,
    };
    Ok(agent.serve().await)
}

struct Agent {
    site: Arc<Site>,
    table: Table,
    link: Link,
    pool: Pool,
    stamp: Record,
    scans: JoinSet<Vec<(Run, Reading)>>,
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
                Some(readings) = self.scans.join_next() => Event::Measured(readings.unwrap_or_default()),
                () = sleep_until(self.table.next_tick()) => Event::Tick,
                event = self.link.next_event(self.table.has_reports()) => match event {
                    Some(event) => event,
                    None => {
                        self.link.send(self.table.take_reports(clock::since_boot()));
                        continue;
                    }
                },
            };
            self.handle(event);
        }
    }

    fn handle(&mut self, event: Event) {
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
            Action::Measure(runs) => drop(self.scans.spawn_blocking(self.pool.measurer(&runs))),
        }
    }
}
