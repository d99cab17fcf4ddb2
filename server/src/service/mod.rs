//! The gRPC port. The handshake turns away anyone without a certificate from the cluster's CA, and each
//! call then checks the role in that certificate.

mod call;
mod link;
mod peers;
mod shares;

use std::{convert::Infallible, pin::Pin, sync::Arc, time::Duration};

use anyhow::{Context, Result, anyhow};
use qorum_common::{
    config::Config,
    heads,
    identity::{Credentials, Identity, Role},
    limits,
};
use qorum_proto::{
    EncodedReply, Forwarded, Orders, RaftClosed, RaftMessages, Reports,
    head_server::{self, HeadServer},
};
use tokio::net::TcpListener;
use tokio_stream::Stream;
use tonic::{
    Request, Response, Status, Streaming,
    transport::{Server, server::TcpIncoming},
};

use crate::{disk::Disk, head::Unavailable, runner::Handle};
pub use peers::Peers;

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
const PING_INTERVAL: Duration = Duration::from_secs(5);
const PING_TIMEOUT: Duration = Duration::from_secs(10);

type Streamed<T> = Pin<Box<dyn Stream<Item = Result<T, Status>> + Send>>;

struct Service {
    handle: Handle,
    disk: Arc<Disk>,
    /// This head's name.
    host: String,
    administrators: Vec<String>,
    members: Vec<(u64, String)>,
    shares: shares::Shares,
}

struct Port(Arc<Service>);

pub async fn serve(
    address: &str,
    handle: Handle,
    disk: Arc<Disk>,
    config: &Config,
    credentials: &Credentials,
) -> Result<Infallible> {
    let listener = TcpListener::bind(address).await.with_context(|| format!("cannot listen on {address}"))?;
    let service = Service {
        handle,
        disk,
        host: credentials.identity.host.clone(),
        administrators: config.server.administrators.clone(),
        members: config.heads.iter().map(|head| (head.id, head.name.clone())).collect(),
        shares: shares::Shares::default(),
    };
    Server::builder()
        .tls_config(credentials.server_tls().timeout(HANDSHAKE_TIMEOUT))?
        .http2_keepalive_interval(Some(PING_INTERVAL))
        .http2_keepalive_timeout(Some(PING_TIMEOUT))
        .max_frame_size(heads::FRAME_BYTES)
        .add_service(
            HeadServer::new(Port(Arc::new(service))).max_decoding_message_size(limits::MESSAGE_BYTES),
        )
        .serve_with_incoming(TcpIncoming::from(listener).with_nodelay(Some(true)))
        .await?;
    Err(anyhow!("the port at {address} has closed"))
}

fn peer<T>(request: &Request<T>, may: fn(Role) -> bool) -> Result<Identity, Status> {
    let identity = request.peer_certs().and_then(|chain| Identity::of(chain.first()?));
    identity
        .filter(|identity| may(identity.role))
        .ok_or_else(|| Status::permission_denied("this host's role may not do that"))
}

impl From<Unavailable> for Status {
    fn from(Unavailable { leader, may_take_effect }: Unavailable) -> Self {
        let why =
            if leader.is_some() { "the leader is changing or busy" } else { "the heads have no leader" };
        let mut status = if may_take_effect { Self::aborted(why) } else { Self::unavailable(why) };
        leader.map(|leader| status.metadata_mut().insert(heads::LEADER_METADATA, leader.into()));
        status
    }
}

#[tonic::async_trait]
impl head_server::Head for Port {
    type CallStream = Streamed<EncodedReply>;
    type LinkStream = Streamed<Orders>;

    async fn call(&self, request: Request<Forwarded>) -> Result<Response<Self::CallStream>, Status> {
        let relay = peer(&request, |_| true)?;
        self.0.call(relay, request.into_inner()).await.map(Response::new)
    }

    async fn link(&self, request: Request<Streaming<Reports>>) -> Result<Response<Self::LinkStream>, Status> {
        let node = peer(&request, |role| role == Role::Node)?;
        self.0.link(node.host.into(), request.into_inner()).await.map(Response::new)
    }

    async fn raft(&self, request: Request<Streaming<RaftMessages>>) -> Result<Response<RaftClosed>, Status> {
        let member = peer(&request, Role::speaks_raft)?;
        self.0.receive_raft(&member.host, request.into_inner()).await.map(|()| Response::new(RaftClosed {}))
    }
}
