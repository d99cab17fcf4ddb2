//! Long-lived connections to the heads, and the current guess at which one leads.

use std::{
    sync::atomic::{AtomicUsize, Ordering},
    time::Duration,
};

use anyhow::{Context, Result};
use qorum_proto::head_client::HeadClient;
use tonic::{
    Status,
    transport::{Channel, Endpoint},
};

use crate::{config::Head, identity::Credentials, limits};

/// The metadata in which a follower gives the leader's Raft id.
pub const LEADER_METADATA: &str = "qorum-leader";
const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);
const PING_INTERVAL: Duration = Duration::from_secs(5);
const PING_TIMEOUT: Duration = Duration::from_secs(10);
/// What a stalled reader of one listing can leave unread here.
const STREAM_WINDOW_BYTES: u32 = 512 << 10;
/// The most that HTTP/2 allows, so that stalled streams never hold up the others.
const CONNECTION_WINDOW_BYTES: u32 = i32::MAX as u32;
pub const FRAME_BYTES: u32 = 256 << 10;

/// A client that connects on first use, and again after a failure. It needs a tokio runtime.
pub fn dial(head: &Head, credentials: &Credentials) -> Result<HeadClient<Channel>> {
    let endpoint = Endpoint::from_shared(format!("https://{}", head.address))
        .with_context(|| format!("`heads.address` is {:?}: give host:port", head.address))?
        .tls_config(credentials.client_tls().timeout(CONNECT_TIMEOUT))?
        .connect_timeout(CONNECT_TIMEOUT)
        .http2_keep_alive_interval(PING_INTERVAL)
        .keep_alive_timeout(PING_TIMEOUT)
        .initial_stream_window_size(STREAM_WINDOW_BYTES)
        .initial_connection_window_size(CONNECTION_WINDOW_BYTES)
        .max_frame_size(FRAME_BYTES);
    Ok(HeadClient::new(endpoint.connect_lazy()).max_decoding_message_size(limits::MESSAGE_BYTES))
}

pub struct Heads {
    clients: Vec<(u64, HeadClient<Channel>)>,
    guess: AtomicUsize,
}

/// Which head a call went to.
#[derive(Clone, Copy)]
pub struct Attempt(usize);

impl Heads {
    pub fn new(heads: &[Head], credentials: &Credentials) -> Result<Self> {
        let clients =
            heads.iter().map(|head| Ok((head.id, dial(head, credentials)?))).collect::<Result<_>>()?;
        Ok(Self { clients, guess: AtomicUsize::new(0) })
    }

    pub fn leader(&self) -> (HeadClient<Channel>, Attempt) {
        let guess = self.guess.load(Ordering::Relaxed);
        (self.clients[guess].1.clone(), Attempt(guess))
    }

    /// Moves on to the head that the failure names, or else the next. Many failures of one head move once.
    pub fn failed(&self, Attempt(tried): Attempt, status: &Status) {
        let named =
            status.metadata().get(LEADER_METADATA).and_then(|id| id.to_str().ok()?.parse::<u64>().ok());
        let next = self.clients.iter().position(|(id, _)| Some(*id) == named);
        let next = next.unwrap_or((tried + 1) % self.clients.len());
        let _ = self.guess.compare_exchange(tried, next, Ordering::Relaxed, Ordering::Relaxed);
    }
}
