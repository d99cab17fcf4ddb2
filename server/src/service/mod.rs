//! The gRPC port. The handshake turns away anyone without a certificate from the cluster's CA, and each
//! call then checks the role in that certificate.

mod accounts;
mod addressing;
mod administer;
mod bounds;
mod call;
mod changes;
mod consult;
mod courier;
mod embassy;
mod enrolment;
mod filter;
mod forwarding;
mod inquiries;
mod link;
mod metered;
mod peers;
mod pieces;
mod placing;
mod port;
mod reserving;
mod shares;
mod viewing;

use std::{
    collections::BTreeMap,
    convert::Infallible,
    pin::Pin,
    sync::{Arc, Mutex},
};

use anyhow::Result;
use qorum_common::{
    config::{Config, ServerConfig},
    heads::Heads,
    identity::{Authority, Certificate, EXPIRED, Role},
};
use qorum_proto::{
    Announcement, Browse, Browsed, Change, Changed, Charts, ChartsRequest, EncodedReply, EnlistRequest,
    Enlisted, EnrolRequest, Enrolled, Forwarded, Orders, RaftClosed, RaftMessages, Reports, SnapshotPiece,
    WatchRequest, head_server,
};
use tokio::sync::mpsc;
use tokio_stream::{
    Stream, StreamExt,
    wrappers::{ReceiverStream, WatchStream},
};
use tonic::{Request, Response, Status, Streaming};

use crate::{disk::Disk, handle::Handle, head::Unavailable, viewer::Lookout};
pub use inquiries::answer as inquire;
pub use peers::Peers;

type Streamed<T> = Pin<Box<dyn Stream<Item = Result<T, Status>> + Send>>;

struct Service {
    handle: Handle,
    disk: Arc<Disk>,
    /// This head's name.
    host: String,
    config: ServerConfig,
    /// The witness has none.
    authority: Option<Authority>,
    /// Nor has it this.
    lookout: Option<Arc<Lookout>>,
    /// The latest from each host.
    watchers: Mutex<BTreeMap<String, Watcher>>,
    shares: shares::Shares,
    filter: filter::Filter,
    embassy: embassy::Embassy,
}

struct Watcher {
    certificate: Certificate,
    tickets: mpsc::Sender<Announcement>,
}

/// Beyond this many for one host, a ticket is dropped, and its node asks again.
const QUEUED_TICKETS: usize = 1024;

#[derive(Clone)]
struct Port(Arc<Service>);

pub async fn serve(
    handle: Handle,
    disk: Arc<Disk>,
    config: &Config,
    heads: Arc<Heads>,
) -> Result<Infallible> {
    let credentials = heads.credentials();
    let authority = Authority::load(&config.tls_dir(), &credentials)?;
    let watch = |authority| Lookout::start(&handle, &disk, &heads, config, authority);
    let lookout = authority.as_ref().map(watch).transpose()?;
    let service = Service {
        handle,
        disk,
        host: credentials.certificate.identity.host.clone(),
        config: config.server.clone(),
        authority,
        lookout,
        watchers: Mutex::default(),
        shares: shares::Shares::default(),
        filter: filter::Filter::default(),
        embassy: embassy::Embassy::default(),
    };
    let service = Arc::new(service);
    tokio::select! {
        failure = port::listen(&config.server.listen, Port(Arc::clone(&service)), &heads) => failure,
        never = service.run_couriers() => Ok(never),
    }
}

impl Service {
    /// A connection may outlast its certificate, so each call is checked afresh.
    fn certificate<T>(&self, request: &Request<T>) -> Result<Certificate, Status> {
        let certificate = request.peer_certs().and_then(|chain| Certificate::of(chain.first()?));
        let certificate =
            certificate.ok_or_else(|| Status::permission_denied("this is not a Qorum certificate"))?;
        self.check_current(&certificate).map(|()| certificate)
    }

    fn check_current(&self, certificate: &Certificate) -> Result<(), Status> {
        if certificate.has_expired() {
            return Err(Status::permission_denied(EXPIRED));
        }
        match self.handle.standing.borrow().cluster.generation_of(&certificate.identity.host) {
            current if certificate.generation < current => Err(revoked()),
            _ => Ok(()),
        }
    }

    fn holder<T>(&self, request: &Request<T>, may: fn(Role) -> bool) -> Result<Certificate, Status> {
        match self.certificate(request)? {
            certificate if !certificate.is_invitation && may(certificate.identity.role) => Ok(certificate),
            _ => Err(Status::permission_denied("this host's role may not do that")),
        }
    }

    /// For ending a long stream.
    async fn revocation_of(&self, certificate: &Certificate) -> Status {
        let mut standing = self.handle.standing.clone();
        let _ = standing
            .wait_for(|now| certificate.generation < now.cluster.generation_of(&certificate.identity.host))
            .await;
        revoked()
    }

    fn announcements(&self, watcher: Certificate) -> Streamed<Announcement> {
        let (host, generation) = (watcher.identity.host.clone(), watcher.generation);
        let (tickets, queue) = mpsc::channel(QUEUED_TICKETS);
        let watcher = Watcher { certificate: watcher, tickets };
        self.watchers.lock().expect("no holder panics").insert(host.clone(), watcher);
        let member = self.handle.member;
        let standings = WatchStream::new(self.handle.standing.clone()).map(move |now| {
            match now.cluster.generation_of(&host) {
                current if generation < current => Err(revoked()),
                _ => Ok(Announcement {
                    cluster: Some((*now.cluster).clone()),
                    member,
                    term: now.term,
                    leading: now.leading,
                    ticket: None,
                }),
            }
        });
        Box::pin(standings.merge(ReceiverStream::new(queue).map(Ok)))
    }
}

fn revoked() -> Status {
    Status::permission_denied("this host's certificate is revoked")
}

impl From<Unavailable> for Status {
    fn from(Unavailable { knows_leader, may_take_effect }: Unavailable) -> Self {
        let why = if knows_leader { "the leader is changing or busy" } else { "no head leads" };
        if may_take_effect { Self::aborted(why) } else { Self::unavailable(why) }
    }
}

#[tonic::async_trait]
impl head_server::Head for Port {
    type WatchStream = Streamed<Announcement>;
    type CallStream = Streamed<EncodedReply>;
    type ChangesStream = Streamed<Changed>;
    type LinkStream = Streamed<Orders>;
    type ChartStream = Streamed<Charts>;

    async fn watch(&self, request: Request<WatchRequest>) -> Result<Response<Self::WatchStream>, Status> {
        Ok(Response::new(self.0.announcements(self.0.holder(&request, |role| role != Role::Peer)?)))
    }

    async fn call(&self, request: Request<Forwarded>) -> Result<Response<Self::CallStream>, Status> {
        let relay = self.0.holder(&request, |_| true)?;
        self.0.call(relay.identity, request.into_inner()).await.map(Response::new)
    }

    async fn changes(
        &self,
        request: Request<Streaming<Change>>,
    ) -> Result<Response<Self::ChangesStream>, Status> {
        let relay = self.0.holder(&request, |_| true)?;
        Ok(Response::new(self.0.changes(relay, request.into_inner())))
    }

    async fn link(&self, request: Request<Streaming<Reports>>) -> Result<Response<Self::LinkStream>, Status> {
        let node = self.0.holder(&request, |role| role == Role::Node)?;
        self.0.link(node, request.remote_addr(), request.into_inner()).await.map(Response::new)
    }

    async fn raft(&self, request: Request<Streaming<RaftMessages>>) -> Result<Response<RaftClosed>, Status> {
        let member = self.0.holder(&request, Role::speaks_raft)?;
        tokio::select! {
            closed = self.0.receive_raft(&member.identity.host, request.into_inner()) => closed.map(Response::new),
            revoked = self.0.revocation_of(&member) => Err(revoked),
        }
    }

    async fn install(
        &self,
        request: Request<Streaming<SnapshotPiece>>,
    ) -> Result<Response<RaftClosed>, Status> {
        let member = self.0.holder(&request, Role::speaks_raft)?;
        self.0.receive_snapshot(&member.identity.host, request.into_inner()).await.map(Response::new)
    }

    async fn view(&self, request: Request<Browse>) -> Result<Response<Browsed>, Status> {
        self.0.holder(&request, |role| role == Role::Head)?;
        self.0.lookout()?.answer(request.into_inner()).await.map(Response::new)
    }

    async fn chart(&self, request: Request<ChartsRequest>) -> Result<Response<Self::ChartStream>, Status> {
        self.0.holder(&request, |role| role == Role::Head)?;
        let pieces = self.0.lookout()?.charts_since(request.get_ref().since).await?;
        Ok(Response::new(Box::pin(tokio_stream::iter(pieces).map(Ok))))
    }

    async fn enrol(&self, request: Request<EnrolRequest>) -> Result<Response<Enrolled>, Status> {
        self.0.enrol(self.0.certificate(&request)?, request.into_inner()).map(Response::new)
    }

    async fn enlist(&self, request: Request<EnlistRequest>) -> Result<Response<Enlisted>, Status> {
        let member = self.0.holder(&request, Role::speaks_raft)?;
        self.0.enlist(member.identity, request.into_inner()).await.map(Response::new)
    }
}
