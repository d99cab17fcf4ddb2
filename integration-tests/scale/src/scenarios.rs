//! What is measured. `docs/performance.md` has each figure's target.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use tokio::{task::spawn_blocking, time};

use crate::{
    cluster::{Cluster, command, shell},
    measure::{Stopwatch, Times, report, resident_bytes, timed},
    nodes::{NCPUS, Nodes, until},
    submitter,
    workload::Kind,
};

const QSUB: &str = "qsub -h -- /bin/true";
const DUMP: &str = "qstat -x -f -F json";
/// A job goes with one that it depends on, and `qdel` then says that it has finished.
const DELETE_ALL: &str = r#"qselect | xargs qdel -W force 2>/dev/null; [ -z "$(qselect)" ]"#;
const DISTINCT: Kind = Kind { is_distinct: true, is_serial: false };
/// How far submissions run ahead of ends.
const BACKLOG: u64 = 50_000;
const ENDS_A_SECOND: u32 = 100;
const BULK: u64 = 100_000;
const BURST_PROCESSES: usize = 64;

async fn fill(cluster: &Cluster, kind: Kind, jobs: u64) -> Result<()> {
    let stopwatch = Stopwatch::start(cluster)?;
    let accepted = submitter::submit(cluster, kind, async move |sent| sent < jobs).await?;
    stopwatch.report_rate("submissions", accepted)
}

pub async fn submit(cluster: &Cluster, is_distinct: bool, period: Duration) -> Result<()> {
    let stopwatch = Stopwatch::start(cluster)?;
    let (kind, ends_at) = (Kind { is_distinct, ..Kind::default() }, stopwatch.began + period);
    let accepted = submitter::submit(cluster, kind, async move |_| Instant::now() < ends_at).await?;
    stopwatch.report_rate("submissions", accepted)
}

async fn join(cluster: &Cluster, count: usize, jobs_end_at_once: bool) -> Result<Nodes> {
    let stopwatch = Stopwatch::start(cluster)?;
    let nodes = Nodes::start(cluster, count, jobs_end_at_once).await?;
    stopwatch.report_rate("stand-in nodes joining", count as u64).map(|()| nodes)
}

pub async fn run(cluster: &Cluster, count: usize, period: Duration) -> Result<()> {
    let Nodes { counts, .. } = &join(cluster, count, true).await?;
    let stopwatch = Stopwatch::start(cluster)?;
    let (seen, ends_at) = (Arc::clone(counts), stopwatch.began + period);
    let keep_ahead = async move |sent: u64| {
        let has_room = || sent < seen.ended.load(Relaxed) + BACKLOG || Instant::now() >= ends_at;
        until("jobs end", has_room).await.is_ok() && Instant::now() < ends_at
    };
    submitter::submit(cluster, Kind::default(), keep_ahead).await?;
    stopwatch
        .report_rate("jobs submitted, started and ended on stand-in nodes", counts.ended.load(Relaxed))?;
    report("links that were lost meanwhile", (counts.links.load(Relaxed) - count as u64) as f64, "");
    if cluster.servers().count() > 1 {
        let links = counts.links.load(Relaxed);
        cluster.kill_leader()?;
        let (began, all) = (Instant::now(), count as u64);
        until("every node is back", || {
            counts.links.load(Relaxed) >= links + all && counts.linked.load(Relaxed) == all
        })
        .await?;
        report("all stand-in nodes back after a failover", began.elapsed().as_secs_f64(), "s");
    }
    Ok(())
}

/// Of a user who has few jobs.
fn time_commands(when: &str) -> Result<()> {
    let job = shell(QSUB)?;
    for line in [&format!("qstat {job}"), &format!("qstat -u {}", shell("id -un")?), QSUB] {
        Times::of(100, || command(line))?.report(&format!("{when}: {line}"));
    }
    shell("qselect -u $(id -un) | xargs qdel").map(drop)
}

/// Repeats `work` on another thread until `during` is over.
async fn beside<T: Send + 'static>(
    mut work: impl FnMut() -> Result<T> + Send + 'static,
    during: impl Future<Output = Result<()>>,
) -> Result<Vec<T>> {
    let is_over = Arc::new(AtomicBool::new(false));
    let seen = Arc::clone(&is_over);
    let repeating =
        spawn_blocking(move || std::iter::from_fn(|| (!seen.load(Relaxed)).then(&mut work)).collect());
    let outcome = during.await;
    is_over.store(true, Relaxed);
    outcome.and(repeating.await?)
}

pub async fn queue(cluster: &Cluster, jobs: u64) -> Result<()> {
    time_commands("idle")?;
    let leader = cluster.leader()?;
    let before = resident_bytes(&leader)?;
    let probe = || timed(|| command(QSUB)).inspect(|_| thread::sleep(Duration::from_millis(100)));
    Times::from(beside(probe, fill(cluster, DISTINCT, jobs)).await?)
        .report("qsub meanwhile, through snapshots");
    shell("qselect -u $(id -un) | xargs qdel")?;
    report("server memory for each job", (resident_bytes(&leader)? - before) / jobs as f64, "bytes");
    report(
        "disk for each job",
        shell(&format!("du -sb {}/head1 | cut -f 1", cluster.dir.display()))?.parse::<f64>()? / jobs as f64,
        "bytes",
    );
    time_commands("queued")?;
    cluster.kill_leader()?;
    let name = if cluster.servers().count() > 1 { "a failover" } else { "a restart" };
    // Each attempt waits for half a minute.
    let next_qsub = || (0..20).find_map(|_| command(QSUB).ok()).context("the cluster did not come back");
    report(&format!("the next qsub after {name}"), timed(next_qsub)?.as_secs_f64(), "s");
    ensure!(shell("qselect | wc -l")?.parse::<u64>()? > jobs, "jobs were lost");
    Ok(())
}

pub async fn turnover(cluster: &Cluster, jobs: u64, count: usize, period: Duration) -> Result<()> {
    let slots = count as u64 * u64::from(NCPUS);
    fill(cluster, Kind { is_serial: true, ..Kind::default() }, jobs + slots).await?;
    let nodes = join(cluster, count, false).await?;
    until("the nodes are full", || nodes.counts.started.load(Relaxed) >= slots).await?;
    let (stopwatch, mut ticks) =
        (Stopwatch::start(cluster)?, time::interval(Duration::from_secs(1) / ENDS_A_SECOND));
    while stopwatch.began.elapsed() < period {
        ticks.tick().await;
        nodes.end_one();
    }
    stopwatch.report_rate("ends on stand-in nodes", nodes.counts.ended.load(Relaxed))?;
    until("they are full again", || {
        nodes.counts.started.load(Relaxed) >= slots + nodes.counts.ended.load(Relaxed)
    })
    .await?;
    let turnovers = nodes.counts.turnovers.lock().expect("no holder panics").clone();
    Times::from(turnovers).report("from an end to the next start order");
    Ok(())
}

fn burst(count: usize) -> Result<Times> {
    let submit = || (0..count / BURST_PROCESSES).map(|_| timed(|| command(QSUB))).collect::<Result<Vec<_>>>();
    let each = thread::scope(|scope| {
        let threads: Vec<_> = (0..BURST_PROCESSES).map(|_| scope.spawn(submit)).collect();
        threads
            .into_iter()
            .map(|thread| thread.join().expect("it does not panic"))
            .collect::<Result<Vec<_>>>()
    });
    Ok(each?.concat().into())
}

pub async fn history(cluster: &Cluster, finished: u64, count: usize) -> Result<()> {
    let seconds = |line: &str| timed(|| shell(line)).map(|time| time.as_secs_f64());
    let bulk = BULK.min(finished);
    fill(cluster, DISTINCT, bulk).await?;
    report(&format!("qselect of {bulk}"), seconds("qselect >/dev/null")?, "s");
    report("qselect | xargs qdel -W force", seconds(DELETE_ALL)?, "s");
    fill(cluster, DISTINCT, finished - bulk).await?;
    shell(DELETE_ALL)?;

    let leader = cluster.leader()?;
    let before = resident_bytes(&leader)?;
    let sample = move || resident_bytes(&leader).inspect(|_| thread::sleep(Duration::from_millis(20)));
    let dump = async {
        let began = Instant::now();
        let bytes: f64 = spawn_blocking(|| shell(&format!("{DUMP} | wc -c"))).await??.parse()?;
        report(DUMP, bytes / 1e6 / began.elapsed().as_secs_f64(), &format!("MB/s, of {:.0} MB", bytes / 1e6));
        let floor = seconds(&format!("head -c {bytes} /dev/zero | wc -c"))?;
        report("floor: the same bytes through a pipe", bytes / 1e6 / floor, "MB/s");
        Ok(())
    };
    let most = beside(sample, dump).await?.into_iter().fold(before, f64::max);
    report("the server's growth meanwhile", (most - before) / 1e6, "MB");
    let children = nix::sys::resource::getrusage(nix::sys::resource::UsageWho::RUSAGE_CHILDREN)?;
    report("the most memory of any command so far, at most", children.max_rss() as f64 / 1e3, "MB");

    burst(count)?.report(&format!("qsub from {BURST_PROCESSES} processes"));
    let stopwatch = Stopwatch::start(cluster)?;
    let submit = async {
        spawn_blocking(move || burst(count))
            .await?
            .map(|times| times.report("the same, beside that dump in a loop"))
    };
    beside(|| command(DUMP), submit).await?;
    stopwatch.report_rate("submissions, until the last dump ended", count as u64)
}
