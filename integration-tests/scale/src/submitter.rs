//! Submits over gRPC, as the relays of many login hosts do.

use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering::Relaxed},
};

use anyhow::{Context, Result, bail, ensure};
use prost::Message;
use qorum_common::{heads::Heads, identity::Role};
use qorum_proto::{Change, Reply, changed::Outcome};
use tokio::{sync::mpsc, task::JoinSet};
use tokio_stream::wrappers::UnboundedReceiverStream;

use crate::{
    cluster::Cluster,
    workload::{Kind, Workload},
};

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
    let (mut sent, mut accepted, mut latest, mut is_over) = (0, 0, String::new(), false);
    loop {
        while !is_over && sent - accepted < UNANSWERED_PER_CONNECTION as u64 {
            is_over = !take_turn().await;
            if !is_over {
                requests.send(Change { tag: sent, forwarded: Some(workload.next(&latest)) })?;
                sent += 1;
            }
        }
        if accepted == sent {
            return Ok(accepted);
        }
        let reply = match answers.message().await?.and_then(|changed| changed.outcome) {
            Some(Outcome::Reply(reply)) => Reply::decode(reply)?,
            failure => bail!("a submission failed: {failure:?}"),
        };
        ensure!(!reply.job.is_empty(), "a submission was refused: {:?}", reply.refusals);
        (latest, accepted) = (reply.job, accepted + 1);
    }
}
