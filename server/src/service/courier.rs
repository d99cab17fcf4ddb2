//! Takes jobs in state T to their peers, and the answers back to the log.

use std::{
    collections::BTreeSet,
    convert::Infallible,
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use prost::Message;
use qorum_common::{
    attribute::job,
    error, heads,
    job_id::{JobId, JobRef},
    random,
};
use qorum_proto::{
    Arrival, Ask, Forwarded, Peer, Program, Reply, Request, Settlement, Submit, ask, request::Body,
    settlement::Outcome,
};
use qorum_state::{Consignment, Name, Refusals, Shelf};
use tokio::{task::JoinSet, time};
use tokio_stream::StreamExt;
use tonic::Status;

use super::Service;
use crate::digest;

const SETTLED_AT_ONCE: usize = 64;
const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);
/// Less than a command waits for an answer.
const QMOVE_PATIENCE: Duration = Duration::from_secs(15);
const QMOVE_PAUSE: Duration = Duration::from_millis(5);

impl Service {
    /// One task for each peer, so that one that is down holds up no other.
    pub(super) async fn run_couriers(self: Arc<Self>) -> Infallible {
        let (mut standing, mut tasks) = (self.handle.standing.clone(), JoinSet::new());
        let mut busy = BTreeSet::new();
        loop {
            let owed =
                Some(standing.borrow_and_update()).filter(|now| now.leading).map(|now| now.owed.clone());
            for peer in owed.into_iter().flatten().filter(|peer| busy.insert(peer.clone())) {
                tasks.spawn(Arc::clone(&self).carry_all(peer));
            }
            tokio::select! {
                Some(done) = tasks.join_next() => drop(busy.take(&done.expect("a courier does not panic"))),
                Ok(()) = standing.changed() => {}
                else => std::future::pending().await,
            }
        }
    }

    async fn carry_all(self: Arc<Self>, peer: Name) -> Name {
        let mut pause = FIRST_PAUSE;
        let is_due =
            || Some(self.handle.standing.borrow()).is_some_and(|now| now.leading && now.owed.contains(&peer));
        while is_due() {
            let Err(error) = self.carry_some(&peer).await else {
                pause = FIRST_PAUSE;
                continue;
            };
            if pause == FIRST_PAUSE {
                tracing::warn!("jobs wait to go to {peer}: {error:#}");
            }
            time::sleep(pause).await;
            pause = LONGEST_PAUSE.min(2 * pause);
        }
        peer
    }

    async fn carry_some(&self, name: &str) -> Result<()> {
        let view = self.handle.read().await.map_err(Status::from)?;
        let peer = view.state.peers.known.get(name).context("it is no longer a peer")?;
        let consignments: Vec<_> = view.state.consignments(name).take(SETTLED_AT_ONCE).collect();
        let (mut outcomes, mut failure) = (Vec::new(), Ok(()));
        for consignment in consignments {
            failure = self.carry(peer, consignment).await.map(|outcome| outcomes.push(outcome));
            if failure.is_err() {
                break;
            }
        }
        if !outcomes.is_empty() {
            let kind = Some(ask::Kind::Settlement(Settlement { peer: name.into(), outcomes }));
            let key = digest([random().to_be_bytes()]).into();
            self.handle.ask(Ask { key, kind, ..Ask::default() }).await.map_err(Status::from)?;
        }
        failure
    }

    async fn carry(&self, peer: &Arc<Peer>, consignment: Consignment) -> Result<Outcome> {
        let Consignment { job, waybill, destination, settings, groups } = consignment;
        let (disk, blobs) = (
            Arc::clone(&self.disk),
            [(Shelf::Programs, job.program), (Shelf::Environments, job.environment)],
        );
        let read = move || {
            blobs.map(|(shelf, digest)| disk.store.blob(shelf, digest)?.context("a job has just ended"))
        };
        let [program, environment] = tokio::task::spawn_blocking(read).await?;
        let submit = Submit {
            destination,
            settings,
            program: Some(Program::decode(program?)?),
            environment: environment?,
            // The settings have both output paths.
            workdir: "/".into(),
            defaults: String::new(),
        };
        let number = waybill.number;
        let body = Some(Body::Arrival(Arrival { waybill: Some(waybill), submit: Some(submit) }));
        let request = Request { id: random(), body, ..Request::default() }.encode_to_vec().into();
        let (user, group) = (job.class.user.to_string(), job.class.group.to_string());
        let answer = async {
            let call = Forwarded { uid: u32::from(user != "root"), user, group, groups, request };
            self.embassy.call(peer, call).await?.next().await.transpose()
        };
        let answer = answer.await.map_err(|status| anyhow::Error::msg(heads::describe(&status)))?;
        let Reply { job, mut refusals, .. } = Reply::decode(answer.unwrap_or_default().reply)?;
        ensure!(JobRef::parse(&job).is_ok() || !refusals.is_empty(), "its answer is not understood");
        Ok(Outcome { number, job, refusal: refusals.pop() })
    }

    /// For `qmove`: adds a refusal for each job that has come back, or is still on its way.
    pub(super) async fn await_moves(&self, jobs: &[String], reply: &mut Reply) -> Result<(), Status> {
        if reply.refusals.iter().any(|refusal| refusal.operands.is_empty()) {
            return Ok(());
        }
        let refused: BTreeSet<u32> =
            reply.refusals.iter().flat_map(|refusal| refusal.operands.clone()).collect();
        let sent = jobs.iter().zip(0..).filter(|(_, position)| !refused.contains(position));
        let sent: Vec<_> = sent
            .filter_map(|(job, position)| Some((position, JobId::whole(JobRef::parse(job).ok()?.sequence))))
            .collect();
        let began = Instant::now();
        let view = loop {
            let view = self.handle.read().await.map_err(|_| Status::aborted("the leader has changed"))?;
            let is_leaving =
                |(_, id): &(u32, JobId)| view.state.jobs.get(*id).is_some_and(|job| job.departure.is_some());
            // The last to leave is the last to be settled.
            if !sent.iter().rev().any(is_leaving) || began.elapsed() >= QMOVE_PATIENCE {
                break view;
            }
            time::sleep(QMOVE_PAUSE.max(began.elapsed() / 10)).await;
        };
        let mut refusals = Refusals::default();
        for (position, job) in
            sent.into_iter().filter_map(|(position, id)| Some((position, view.state.jobs.get(id)?)))
        {
            let story = job.attributes.text(job::STORY).unwrap_or_default().lines().rev();
            let mut events = story.filter_map(|line| Some(line.split_once(' ')?.1));
            let refusal = match events.find(|event| event.starts_with("Job refused")) {
                Some(why) if job.departure.is_none() => error::UNROUTABLE.because(why),
                _ => error::NO_SERVER.naming(
                    " for",
                    "it stays in state T until the peer answers, and then moves or comes back",
                ),
            };
            refusals.add(position as usize, refusal);
        }
        reply.refusals.extend(refusals.0);
        Ok(())
    }
}
