//! Submits over gRPC, as the relays of many login hosts do.

use std::{
    collections::HashMap,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use anyhow::{Context, Result, bail, ensure};
use prost::Message;
use qorum_common::{heads::Heads, identity::Role};
use qorum_proto::{Change, Changed, Reply, changed::Outcome};
use tokio::{sync::mpsc, task::JoinSet, time::sleep};
use tokio_stream::wrappers::UnboundedReceiverStream;

use crate::{
    cluster::Cluster,
    workload::{Kind, Workload},
};

/// gRPC's status.
const UNAVAILABLE: i32 = 14;
const RETRY_PAUSE: Duration = Duration::from_millis(10);
const CONNECTIONS: u64 = 32;
const UNANSWERED_PER_CONNECTION: usize = 32;

/// Goes on while `wants_more` holds for the count sent so far, and gives the count that was accepted.
pub async fn submit(
    cluster: &Cluster,
    kind: Kind,
    wants_more: impl AsyncFn(u64) -> bool + Clone + 'static,
) -> Result<u64> {
    let (sent, mut tasks, local) =
        (Arc::new(AtomicU64::new(0)), JoinSet::new(), tokio::task::LocalSet::new());
    for number in 0..CONNECTIONS {
        let heads = cluster.connect(Role::Login, format!("login{number}"))?;
        let (sent, wants_more) = (Arc::clone(&sent), wants_more.clone());
        let take_turn = async move || wants_more(sent.fetch_add(1, Relaxed)).await;
        tasks
            .spawn_local_on(submit_through(heads, Workload::new(kind, fastrand::u64(..)), take_turn), &local);
    }
    local.run_until(tasks.join_all()).await.into_iter().sum()
}

async fn submit_through(
    heads: Arc<Heads>,
    mut workload: Workload,
    take_turn: impl AsyncFn() -> bool,
) -> Result<u64> {
    let (mut leader, _) = heads.leader().await.context("no head answers")?;
    let (requests, queue) = mpsc::unbounded_channel();
    let mut answers = leader.changes(UnboundedReceiverStream::new(queue)).await?.into_inner();
    let (mut accepted, mut latest, mut is_over) = (0, String::new(), false);
    let mut unanswered = HashMap::new();
    loop {
        while !is_over && unanswered.len() < UNANSWERED_PER_CONNECTION {
            is_over = !take_turn().await;
            if !is_over {
                let change = Change {
                    tag: accepted + unanswered.len() as u64,
                    forwarded: Some(workload.next(&latest)),
                };
                requests.send(unanswered.entry(change.tag).or_insert(change).clone())?;
            }
        }
        if unanswered.is_empty() {
            return Ok(accepted);
        }
        let Changed { tag, outcome } = answers.message().await?.context("the leader hung up")?;
        let reply = match outcome {
            Some(Outcome::Reply(reply)) => Reply::decode(reply)?,
            // The server is behind with its disk, and a command would try again too.
            Some(Outcome::Failure(failure)) if failure.code == UNAVAILABLE => {
                sleep(RETRY_PAUSE).await;
                requests.send(unanswered[&tag].clone())?;
                continue;
            }
            failure => bail!("a submission failed: {failure:?}"),
        };
        unanswered.remove(&tag);
        ensure!(!reply.job.is_empty(), "a submission was refused: {:?}", reply.refusals);
        (latest, accepted) = (reply.job, accepted + 1);
    }
}
