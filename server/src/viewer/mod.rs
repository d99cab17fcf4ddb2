//! What the viewer reads. All of it runs on threads of its own, at a low priority, from clones of the state.

mod chronicle;
mod cluster;
mod index;
mod rows;
mod sight;
mod waits;

use std::{
    collections::BTreeMap,
    convert::Infallible,
    future,
    sync::{Arc, Mutex, RwLock},
    time::Duration,
};

use anyhow::Result;
use qorum_common::{clock, config::Config, heads::Heads, identity::Authority};
use qorum_proto::{Browse, Browsed, Charts, Grant};
pub use qorum_viewer::Signer;
use qorum_viewer::{Port, Sight, Source, Trouble, Viewer, charts};
use tokio::{runtime, time};
use tonic::Status;

use crate::{disk::Disk, handle::Handle};
use index::Index;

/// Not the lowest, or a busy head would give it no time at all.
const NICENESS: i32 = 10;
/// Many may be waiting for history to be read.
const BLOCKING_THREADS: usize = 128;
/// For the leader to answer a call that is passed to it.
const PATIENCE: Duration = Duration::from_secs(30);

/// The viewer, as the rest of the server sees it.
pub(crate) struct Lookout {
    sources: Arc<Sources>,
    viewer: Arc<Viewer>,
    signer: Signer,
    runtime: runtime::Handle,
}

struct Sources {
    handle: Handle,
    disk: Arc<Disk>,
    heads: Arc<Heads>,
    config: Config,
    /// Only while the viewer is in use.
    index: Mutex<Option<Arc<Index>>>,
    waits: Mutex<waits::RecentWaits>,
    charts: RwLock<charts::Charts>,
    /// Those of the other heads, by member id.
    urls: Mutex<BTreeMap<u64, String>>,
}

impl Lookout {
    /// A head without a viewer of its own still keeps the charts, and answers for the others.
    pub fn start(
        handle: &Handle,
        disk: &Arc<Disk>,
        heads: &Arc<Heads>,
        config: &Config,
        authority: &Authority,
    ) -> Result<Arc<Self>> {
        let port = Port::open(&config.viewer)?;
        let sources = Arc::new(Sources {
            handle: handle.clone(),
            disk: Arc::clone(disk),
            heads: Arc::clone(heads),
            config: config.clone(),
            index: Mutex::default(),
            waits: Mutex::default(),
            charts: RwLock::default(),
            urls: Mutex::default(),
        });
        let (signer, cluster) =
            (Signer::new(authority.key_pem().as_bytes()), handle.standing.borrow().cluster.id);
        let source = Arc::new(Shared(Arc::clone(&sources)));
        let viewer = Viewer::new(source, signer.clone(), cluster, &config.viewer.url());
        let runtime = runtime::Builder::new_current_thread()
            .enable_all()
            .max_blocking_threads(BLOCKING_THREADS)
            .on_thread_start(step_back)
            .thread_name("viewer")
            .build()?;
        let lookout = Arc::new(Self { sources, viewer, signer, runtime: runtime.handle().clone() });
        let own = Arc::clone(&lookout);
        handle.spawn("viewer", move |_| {
            step_back();
            match runtime.block_on(own.run(port))? {}
        })?;
        Ok(lookout)
    }

    async fn run(&self, port: Option<Port>) -> Result<Infallible> {
        self.sources.load_charts();
        let serve = async {
            match port {
                Some(port) => port.serve(&self.viewer).await,
                None => future::pending().await,
            }
        };
        tokio::select! {
            failure = serve => failure,
            failure = self.sources.keep_charts() => failure,
            never = self.sources.fetch_charts() => Ok(never),
        }
    }

    /// To this head's viewer, or if it has none to another's.
    pub fn link(&self, grant: Grant, now: i64) -> Option<String> {
        self.sources.urls().first().map(|url| self.signer.link(url, grant, now))
    }

    pub async fn answer(&self, browse: Browse) -> Result<Browsed, Status> {
        let answered = self.runtime.spawn(Arc::clone(&self.viewer).answer(browse)).await;
        answered.map_err(anyhow::Error::from).flatten().map_err(|error| Status::internal(error.to_string()))
    }

    pub async fn charts_since(&self, since: i64) -> Result<Vec<Charts>, Status> {
        let sources = Arc::clone(&self.sources);
        let pieces = self.runtime.spawn(async move { sources.pieces(since) }).await;
        pieces.map_err(|error| Status::internal(error.to_string()))
    }
}

/// On Linux this lowers the priority of the calling thread alone. It fails only if that is lower already.
fn step_back() {
    let _ = rustix::process::setpriority_process(None, NICENESS);
}

impl Sources {
    /// Its own first.
    fn urls(&self) -> Vec<String> {
        let (cluster, known) = (self.cluster(), self.urls.lock().expect("no holder panics"));
        let others = cluster.members.iter().filter_map(|member| known.get(&member.id).cloned());
        let mut urls: Vec<_> = [self.config.viewer.url()].into_iter().chain(others).collect();
        urls.retain(|url| !url.is_empty());
        urls.dedup();
        urls
    }

    fn cluster(&self) -> Arc<qorum_proto::Cluster> {
        Arc::clone(&self.handle.standing.borrow().cluster)
    }

    async fn look(self: &Arc<Self>) -> Result<sight::Moment, Trouble> {
        let view = self.handle.read().await.map_err(|why| unavailable(why.into()))?;
        let status = self.handle.status().await;
        Ok(sight::Moment { sources: Arc::clone(self), view, status, now: clock::now() })
    }
}

fn unavailable(status: Status) -> Trouble {
    Trouble::Unavailable(qorum_common::heads::describe(&status))
}

struct Shared(Arc<Sources>);

#[tonic::async_trait]
impl Source for Shared {
    fn leads(&self) -> bool {
        self.0.handle.standing.borrow().leading
    }

    fn urls(&self) -> Vec<String> {
        self.0.urls()
    }

    async fn look(&self) -> Result<Box<dyn Sight>, Trouble> {
        Ok(Box::new(self.0.look().await?))
    }

    async fn ask_leader(&self, browse: Browse) -> Result<Browsed, Trouble> {
        let (heads, changing) =
            (&self.0.heads, || Trouble::Unavailable("the leader is changing or busy".into()));
        let (mut leader, attempt) = heads.leader().await.ok_or_else(changing)?;
        tokio::select! {
            browsed = leader.view(browse) => browsed.map(tonic::Response::into_inner).map_err(unavailable),
            _ = time::timeout(PATIENCE, heads.superseded(&attempt)) => Err(changing()),
        }
    }

    fn expect_searches(&self) {
        let sources = Arc::clone(&self.0);
        tokio::spawn(async move {
            let is_wanted =
                sources.index.try_lock().is_ok_and(|it| it.as_ref().is_none_or(|it| it.lacks_history()));
            if is_wanted && let Ok(moment) = sources.look().await {
                tokio::task::spawn_blocking(move || moment.ledger(true).is_ok());
            }
        });
    }
}
