//! `qorum status`, `qorum handover` and `qorum backup`.

use std::{sync::Arc, time::Duration};

use prost::Message;
use qorum_common::{attribute::Privilege, clock, error, identity::Authority};
use qorum_proto::{
    Caller, Cluster, EncodedReply, Health, Refusal, Reply, cluster_status::HostCertificate, member::Suffrage,
};
use qorum_state::State;
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tonic::Status;

use super::{
    Service, Streamed, Watcher,
    pieces::{Pieces, QUEUED_PIECES},
};
use crate::{disk::snapshot::Item, head::Input};

const LAST_ANSWER: Duration = Duration::from_millis(300);

pub(super) fn refused(refusal: Refusal) -> Reply {
    Reply { refusals: vec![refusal], ..Reply::default() }
}

fn encoded(reply: &Reply) -> Result<EncodedReply, Status> {
    Ok(EncodedReply { reply: reply.encode_to_vec().into() })
}

impl Service {
    /// From the leader if there is one, and otherwise from whoever is asked.
    pub(super) async fn status(&self) -> Result<Reply, Status> {
        let confirmed = self.handle.read().await;
        let mut status = self.handle.status().await;
        if let Err(why) = confirmed.as_ref().map_err(|why| *why)
            && status.leader != 0
        {
            return Err(why.into());
        }
        let (cluster, now) = (status.cluster.clone().unwrap_or_default(), clock::now());
        for (host, Watcher { certificate, .. }) in self.watchers.lock().expect("no holder panics").iter() {
            let overdue = now >= certificate.overdue_at();
            if certificate.generation >= cluster.generation_of(host)
                && (overdue || cluster.member_named(host).is_some())
            {
                status.certificates.push(HostCertificate {
                    host: host.clone(),
                    expires: certificate.expires,
                    overdue,
                });
            }
        }
        status.time_millis = clock::now_millis();
        Ok(Reply { status: Some(status), ..Reply::default() })
    }

    /// Only begins it. The caller watches for the result.
    pub(super) async fn hand_over(&self, caller: &Caller, to: &str) -> Result<Reply, Status> {
        let view = self.handle.read().await?;
        let reports = self.handle.status().await.members;
        let answers = |id| reports.iter().any(|report| report.id == id && report.answering);
        Ok(match State::may_administer(caller).and_then(|()| view.state.known_member(to)) {
            // An attempt holds up every change until it fails.
            Ok(member) if !answers(member.id) => {
                refused(error::INVALID_REQUEST.because(format!("{to} is not answering")))
            }
            Ok(member) if member.suffrage() == Suffrage::Voter => {
                self.handle.send(Input::HandOver(member.id));
                Reply::default()
            }
            Ok(_) => refused(error::INVALID_REQUEST.because(format!("{to} is still catching up"))),
            Err(refusal) => refused(refusal),
        })
    }

    /// It has nothing to save, so it only waits for its answer to leave.
    pub(super) async fn terminate(&self, caller: &Caller) -> Result<Reply, Status> {
        if let Err(refusal) = self.handle.read().await?.state.require(caller, Privilege::Manager) {
            return Ok(refused(refusal));
        }
        tracing::info!("stopping at the request of {}@{}", caller.user, caller.host);
        tokio::spawn(async {
            tokio::time::sleep(LAST_ANSWER).await;
            std::process::exit(0)
        });
        Ok(Reply::default())
    }

    /// Whether this is a witness that will soon hand the lead back.
    async fn stands_in_for_a_head(&self, cluster: &Cluster) -> bool {
        let is_head = |id| cluster.voters().any(|voter| voter.id == id && !voter.witness);
        let is_fit = |health: &Health| health.has_room && !health.stalled;
        !is_head(self.handle.member)
            && self.handle.status().await.members.iter().any(|report| {
                // A head that keeps up with the log is there, even if its first report is still to come.
                let is_there = report.answering || report.lag == 0;
                is_head(report.id) && is_there && report.health.as_ref().is_none_or(is_fit)
            })
    }

    pub(super) async fn backup(&self, caller: &Caller) -> Result<Streamed<EncodedReply>, Status> {
        if let Err(refusal) = State::may_administer(caller) {
            return Ok(self.only(refused(refusal)));
        }
        let pin = self.disk.store.pin().await;
        let view = self.handle.read().await?;
        if self.stands_in_for_a_head(&view.state.cluster).await {
            // The command tries again, and finds a head within ten seconds.
            return Err(Status::unavailable("the witness leads for now, and it lacks the CA's key"));
        }
        let (queue, pieces) = mpsc::channel(QUEUED_PIECES);
        let (disk, authority) =
            (Arc::clone(&self.disk), self.authority.as_ref().map(Authority::to_pem).map(Item::Authority));
        tokio::task::spawn_blocking(move || {
            let out = Pieces {
                queue: queue.clone(),
                wrap: |backup| encoded(&Reply { backup, ..Reply::default() }),
            };
            let exported = disk.export(out, view.position, &view.state, authority);
            drop(pin);
            let refusals =
                exported.err().map(|cause| error::SYSTEM.because(format!("{cause:#}"))).into_iter().collect();
            let _ = queue.blocking_send(encoded(&Reply { refusals, last: true, ..Reply::default() }));
        });
        Ok(Box::pin(ReceiverStream::new(pieces)))
    }
}
