//! Takes the samples for the charts, keeps them on disk, and fetches those that another head took.

use std::{collections::BTreeMap, convert::Infallible, fs, io::ErrorKind, sync::Arc, time::Duration};

use anyhow::Result;
use prost::Message;
use qorum_common::{clock, files};
use qorum_proto::{Charts, ChartsRequest};
use qorum_viewer::charts::{MINUTE, Point, Subject};
use tokio::{task::spawn_blocking, time};

use super::{Sources, sight::Moment};

/// Runs are sampled, and other heads asked, this often.
const TICK: Duration = Duration::from_secs(5);
const FETCH_PATIENCE: Duration = Duration::from_secs(30);
/// A sample is stamped earlier than it is taken, and by another host's clock.
const OVERLAP: i64 = 2 * MINUTE;
const CHARTS_IN_A_PIECE: usize = 128;

impl Sources {
    pub(super) fn load_charts(&self) {
        let file = self.disk.folder.charts();
        let saved = match fs::read(&file) {
            Err(error) if error.kind() == ErrorKind::NotFound => return,
            read => read.map_err(anyhow::Error::from).and_then(|bytes| Ok(Charts::decode(&*bytes)?)),
        };
        match saved {
            Ok(saved) => self.import(saved),
            // No job depends on them, and another head may have them whole.
            Err(error) => {
                let kept = file.with_extension("damaged");
                tracing::error!(kept = %kept.display(), "cannot read the viewer's charts: {error}");
                let _ = fs::rename(file, kept);
            }
        }
    }

    fn import(&self, piece: Charts) {
        let mut charts = self.charts.write().expect("no holder panics");
        piece.charts.into_iter().for_each(|chart| charts.import(chart));
    }

    pub(super) fn pieces(&self, since: i64) -> Vec<Charts> {
        let charts = self.charts.read().expect("no holder panics");
        let mut rest = charts.export(since);
        let piece =
            || Some(rest.by_ref().take(CHARTS_IN_A_PIECE).collect::<Vec<_>>()).filter(|it| !it.is_empty());
        let pieces = std::iter::from_fn(piece).chain([Vec::new()]);
        pieces.map(|charts| Charts { url: self.config.viewer.url(), charts }).collect()
    }

    pub(super) async fn keep_charts(self: &Arc<Self>) -> Result<Infallible> {
        let (mut saved, mut was_leading) = (self.last_sample(), false);
        loop {
            let (sources, moment) = (Arc::clone(self), self.look().await.ok());
            // A new leader has yet to hear from its nodes, and would find nothing free.
            let is_settled = std::mem::replace(&mut was_leading, moment.is_some());
            let work = move || {
                sources.tend_index(moment.as_ref());
                moment.inspect(|it| it.sample(is_settled && sources.last_sample() / MINUTE < it.now / 60));
                let last = sources.last_sample();
                if last != saved
                    && let Err(error) = sources.save_charts()
                {
                    tracing::warn!("cannot save the viewer's charts: {error}");
                }
                last
            };
            saved = spawn_blocking(work).await?;
            time::sleep(TICK).await;
        }
    }

    fn last_sample(&self) -> i64 {
        self.charts.read().expect("no holder panics").last_sample()
    }

    fn save_charts(&self) -> std::io::Result<()> {
        self.charts.write().expect("no holder panics").tidy(clock::now() * 1000);
        let charts = self.charts.read().expect("no holder panics").export(0).collect();
        let bytes = Charts { url: String::new(), charts }.encode_to_vec();
        match self.disk.space.has_room_for_job(bytes.len() as u64) {
            true => files::write_private(&self.disk.folder.charts(), bytes),
            false => Err(ErrorKind::StorageFull.into()),
        }
    }

    pub(super) async fn fetch_charts(&self) -> Infallible {
        let mut fetched: BTreeMap<u64, i64> = BTreeMap::new();
        loop {
            let cluster = self.cluster();
            let others = cluster.members.iter().filter(|it| !it.witness && it.id != self.handle.member);
            let mut pause = TICK;
            for member in others.map(|member| member.id) {
                let (since, now) =
                    (fetched.get(&member).map_or(0, |last| last - OVERLAP), clock::now() * 1000);
                match time::timeout(FETCH_PATIENCE, self.fetch_from(member, since)).await {
                    Ok(Ok(())) => drop(fetched.insert(member, now)),
                    // It may be starting, and browsers need its address.
                    _ if since == 0 => pause = TICK / 10,
                    _ => {}
                }
            }
            time::sleep(pause).await;
        }
    }

    async fn fetch_from(&self, member: u64, since: i64) -> Result<()> {
        let mut pieces = self.heads.dial_member(member)?.chart(ChartsRequest { since }).await?.into_inner();
        while let Some(piece) = pieces.message().await? {
            self.urls.lock().expect("no holder panics").insert(member, piece.url.clone());
            self.import(piece);
        }
        Ok(())
    }
}

impl Moment {
    fn sample(&self, with_nodes: bool) {
        let time = self.now * 1000;
        let nodes = self.view.state.nodes.values().take_while(|_| with_nodes);
        let mut charts = self.sources.charts.write().expect("no holder panics");
        let mut all = Point { time, ..Point::default() };
        for node in nodes {
            let [cpus, mem, _] = self.free_on(node);
            charts.add(Subject::Node(node.name.to_string()), Point { time, cpus, mem });
            (all.cpus, all.mem) = (all.cpus + cpus, all.mem.saturating_add(mem));
        }
        if with_nodes {
            charts.add(Subject::Cluster, all);
        }
        for job in self.view.state.jobs.running() {
            let (Some(run), Some(usage)) = (&job.execution, self.usage_of(job)) else { continue };
            // By the node's own count, since a sample may be seconds old.
            let time =
                ((run.started + run.paused_seconds) * 1000).saturating_add_unsigned(usage.walltime_millis);
            charts.add(
                Subject::Run(job.run()),
                Point { time, cpus: usage.cput_millis, mem: usage.present_mem_bytes },
            );
        }
    }
}
