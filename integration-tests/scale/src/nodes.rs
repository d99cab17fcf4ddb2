//! Stand-in nodes. Each has a MOM's own job table and link, over its own TLS connections, and runs nothing.

use std::{
    collections::VecDeque,
    future,
    sync::{
        Arc, Mutex,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use anyhow::{Result, ensure};
use qorum_common::{heads::Heads, identity::Role, job_id::Run};
use qorum_mom::{
    Link,
    table::{Action, Event, News, Table},
};
use qorum_proto::{End, NodeFacts, RunUnderway, Usage};
use tokio::{
    sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel},
    time::{Instant, sleep, sleep_until},
};

use crate::cluster::Cluster;

pub const NCPUS: u32 = 4;
const JOINING_AT_ONCE: u64 = 200;
const PATIENCE: Duration = Duration::from_secs(300);

#[derive(Default)]
pub struct Counts {
    /// Nodes that the leader has answered on their present link.
    pub linked: AtomicU64,
    /// How often that has begun to hold.
    pub links: AtomicU64,
    pub started: AtomicU64,
    /// Those whose end the leader has committed.
    pub ended: AtomicU64,
    /// From an end that was asked for to the next start order on that node.
    pub turnovers: Mutex<Vec<Duration>>,
}

pub struct Nodes {
    pub counts: Arc<Counts>,
    enders: Vec<UnboundedSender<()>>,
}

pub async fn until(what: &str, holds: impl Fn() -> bool) -> Result<()> {
    let give_up_at = Instant::now() + PATIENCE;
    while !holds() {
        ensure!(Instant::now() < give_up_at, "still waiting until {what}");
        sleep(Duration::from_millis(5)).await;
    }
    Ok(())
}

impl Nodes {
    /// Jobs end as soon as they start, or else when [`Self::end_one`] says so.
    pub async fn start(cluster: &Cluster, count: usize, jobs_end_at_once: bool) -> Result<Self> {
        let (counts, mut enders) = (Arc::new(Counts::default()), Vec::new());
        for number in 0..count as u64 {
            until("nodes join", || counts.linked.load(Relaxed) + JOINING_AT_ONCE > number).await?;
            let (ender, ends) = unbounded_channel();
            let heads = cluster.connect(Role::Node, format!("n{number:05}"))?;
            tokio::spawn(serve(heads, Arc::clone(&counts), ends, jobs_end_at_once));
            enders.push(ender);
        }
        until("every node has joined", || counts.linked.load(Relaxed) == count as u64).await?;
        Ok(Self { counts, enders })
    }

    pub fn end_one(&self) {
        let _ = self.enders[fastrand::usize(..self.enders.len())].send(());
    }
}

fn usage() -> Option<Usage> {
    Some(Usage { walltime_millis: 1000, cput_millis: 900, mem_bytes: 50 << 20, ..Usage::default() })
}

fn ended(run: Run) -> Event {
    Event::News(run, News::Ended(End { run: Some(run.into()), usage: usage(), ..End::default() }))
}

async fn serve(
    heads: Arc<Heads>,
    counts: Arc<Counts>,
    mut ends: UnboundedReceiver<()>,
    jobs_end_at_once: bool,
) {
    let facts = NodeFacts { ncpus: NCPUS, physical_cpus: NCPUS, mem_bytes: 8 << 30, ..NodeFacts::default() };
    let (mut table, mut link, booted) =
        (Table::new("boot".into(), facts, None, []), Link::new(heads), Instant::now());
    let (mut running, mut freed) = (VecDeque::new(), VecDeque::new());
    loop {
        let (was_linked, next_tick) = (table.is_linked(), table.next_tick());
        let tick = async {
            match next_tick {
                Some(time) => sleep_until(booted + time).await,
                None => future::pending().await,
            }
        };
        let event = tokio::select! {
            biased;
            Some(()) = ends.recv() => running.pop_front().inspect(|_| freed.push_back(Instant::now())).map(ended),
            () = tick => Some(Event::Tick),
            event = link.next_event(table.has_reports()) => event.or_else(|| {
                link.send(table.take_reports(booted.elapsed()));
                None
            }),
        };
        let mut events = VecDeque::from_iter(event);
        while let Some(event) = events.pop_front() {
            for action in table.handle(booted.elapsed(), event) {
                match action {
                    Action::Start(run, _) => {
                        counts.started.fetch_add(1, Relaxed);
                        let turnover = freed.pop_front().map(|freed: Instant| freed.elapsed());
                        counts.turnovers.lock().expect("no holder panics").extend(turnover);
                        events.push_back(Event::News(run, News::Underway(RunUnderway { usage: usage() })));
                        if jobs_end_at_once { events.push_back(ended(run)) } else { running.push_back(run) }
                    }
                    Action::Release(_) => _ = counts.ended.fetch_add(1, Relaxed),
                    Action::DropLink => link.reject(),
                    Action::SaveStamp(_) | Action::Instruct(..) | Action::Abandon(_) => {}
                }
            }
        }
        match (was_linked, table.is_linked()) {
            (false, true) => {
                link.confirm();
                counts.linked.fetch_add(1, Relaxed);
                counts.links.fetch_add(1, Relaxed);
            }
            (true, false) => _ = counts.linked.fetch_sub(1, Relaxed),
            _ => {}
        }
    }
}
