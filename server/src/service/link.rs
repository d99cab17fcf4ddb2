//! Carries one node's link between its gRPC stream and the core.

use std::{net::SocketAddr, sync::Arc};

use anyhow::Result;
use qorum_common::identity::Certificate;
use qorum_proto::{NodeFacts, Orders, Reports};
use qorum_state::Name;
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Status, Streaming};

use super::{Service, Streamed};
use crate::{
    handle::OrderQueue,
    head::{Input, LinkId, Order},
    orders::{self, Blobs},
};

const QUEUED_MESSAGES: usize = 4;
/// The next launch is likely to want the same script, but a large one is not worth keeping for each node.
const KEPT_BLOB_BYTES: usize = 64 << 10;

impl Service {
    pub(super) async fn link(
        self: &Arc<Self>,
        certificate: Certificate,
        origin: Option<SocketAddr>,
        mut reports: Streaming<Reports>,
    ) -> Result<Streamed<Orders>, Status> {
        let node = Name::from(certificate.identity.host.as_str());
        let mut first = reports.message().await?.unwrap_or_default();
        let mut hello =
            first.hello.take().ok_or_else(|| Status::invalid_argument("a link begins with a Hello"))?;
        locate(&mut hello.facts, &node, origin);
        self.handle.read().await?;
        tracing::info!(%node, runs = hello.runs.len(), "node connected");
        let (link, queue) = self.handle.open_link(node.clone(), hello);
        self.handle.send(Input::Reports(link, first));
        let (sender, stream) = mpsc::channel(QUEUED_MESSAGES);
        let service = Arc::clone(self);
        tokio::spawn(async move {
            let ended = tokio::select! {
                ended = service.pass_reports(link, reports, |facts| locate(facts, &node, origin)) => ended,
                ended = service.pass_orders(link, queue, sender) => ended,
                revoked = service.revocation_of(&certificate) => Err(revoked.into()),
            };
            tracing::info!(%node, cause = ended.err().map(tracing::field::display), "node disconnected");
            service.handle.send(Input::LinkClosed(link));
        });
        Ok(Box::pin(ReceiverStream::new(stream)))
    }

    async fn pass_reports(
        &self,
        link: LinkId,
        mut stream: Streaming<Reports>,
        locate: impl Fn(&mut Option<NodeFacts>),
    ) -> Result<()> {
        while let Some(mut reports) = stream.message().await? {
            locate(&mut reports.facts);
            self.handle.send(Input::Reports(link, reports));
        }
        Ok(())
    }

    async fn pass_orders(
        &self,
        link: LinkId,
        mut queue: OrderQueue,
        node: mpsc::Sender<Result<Orders, Status>>,
    ) -> Result<()> {
        let mut blobs = Blobs::new();
        while let Some((stamp, batch)) = queue.recv().await {
            self.fetch_blobs(&batch, &mut blobs).await?;
            let ends = orders::unlaunchable(&batch, &blobs);
            if !ends.is_empty() {
                self.handle.send(Input::Reports(link, Reports { ends, ..Reports::default() }));
            }
            for message in orders::encode(&self.handle.name, stamp, &batch, &blobs) {
                node.send(Ok(message)).await?;
            }
            if blobs.values().map(|content| content.len()).sum::<usize>() > KEPT_BLOB_BYTES {
                blobs.clear();
            }
        }
        Ok(())
    }

    async fn fetch_blobs(&self, batch: &[Order], blobs: &mut Blobs) -> Result<()> {
        for (shelf, digest) in orders::needed_blobs(batch) {
            if blobs.contains_key(&(shelf, digest)) {
                continue;
            }
            let disk = Arc::clone(&self.disk);
            let content = match disk.store.fresh_blob(shelf, digest) {
                Some(content) => Some(content),
                None => tokio::task::spawn_blocking(move || disk.store.blob(shelf, digest)).await??,
            };
            blobs.extend(content.map(|content| ((shelf, digest), content)));
        }
        Ok(())
    }
}

/// Gives a host to an address that has only its port.
fn locate(facts: &mut Option<NodeFacts>, node: &str, origin: Option<SocketAddr>) {
    let Some(NodeFacts { address, .. }) = facts else { return };
    let Some(port) = address.strip_prefix(':').and_then(|port| port.parse().ok()) else { return };
    *address = match origin.map(|origin| origin.ip().to_canonical()) {
        // A node on a head's own host is not at the loopback address of other hosts.
        Some(ip) if !ip.is_loopback() => SocketAddr::new(ip, port).to_string(),
        _ => format!("{node}:{port}"),
    };
}
