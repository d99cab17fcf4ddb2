//! A host's view of the heads: a connection to each, what each has announced, and so which one leads.
//!
//! Every head is watched all the time. A leader that hangs closes no connection, but its successor's
//! announcement ends every call that is still waiting for it.

mod dial;
mod known;
mod renewal;

use std::{collections::BTreeMap, convert::Infallible, fs, sync::Arc, time::Duration};

use anyhow::{Context, Result};
use prost::Message;
use qorum_proto::{Cluster, Ticket, WatchRequest};
use tokio::{
    sync::{broadcast, watch},
    task::{AbortHandle, JoinSet},
    time,
};
use tonic::{Code, Status};

pub use dial::{Client, FRAME_BYTES, describe, dial, root_cause};
use known::{Fault, Known};
pub use renewal::enrol;

use crate::{
    config::Config,
    files,
    identity::{Credentials, EXPIRED},
};

const PATIENCE: Duration = Duration::from_secs(5);
/// Members notice a broken connection sooner, since a healed network does not wake TCP from its back-off.
const MEMBER_PATIENCE: Duration = Duration::from_millis(1500);
const FIRST_PAUSE: Duration = Duration::from_millis(2);
const LEADERLESS_PAUSE: Duration = Duration::from_millis(100);
const LAST_PAUSE: Duration = Duration::from_secs(1);
/// With no leader, a call waits this long for one before it goes to any head that answers.
const WAIT_FOR_LEADER: Duration = Duration::from_millis(500);
/// Beyond this many unread, the oldest is lost, and its node asks again.
const QUEUED_TICKETS: usize = 256;

pub struct Heads {
    config: Config,
    credentials: watch::Sender<Credentials>,
    known: watch::Sender<Known>,
    tickets: broadcast::Sender<Ticket>,
}

/// The address that a call went to.
#[derive(Clone, PartialEq, Eq)]
pub struct Attempt(Arc<str>);

/// The last that this host heard.
pub fn saved_cluster(config: &Config) -> Option<Cluster> {
    Cluster::decode(&fs::read(config.cluster_file()).ok()?[..]).ok()
}

impl Heads {
    /// It needs a tokio runtime, and learns nothing until [`Self::run`] runs.
    pub fn new(config: &Config, credentials: Credentials) -> Result<Arc<Self>> {
        let saved = saved_cluster(config);
        let mut known = Known::new(saved.filter(|cluster| cluster.id == credentials.certificate.cluster));
        known.connect(config, &credentials).context("cannot use `heads`")?;
        Ok(Arc::new(Self {
            config: config.clone(),
            credentials: watch::Sender::new(credentials),
            known: watch::Sender::new(known),
            tickets: broadcast::Sender::new(QUEUED_TICKETS),
        }))
    }

    /// Watches the heads, and renews this host's certificate in time.
    pub async fn run(self: &Arc<Self>) -> Infallible {
        tokio::select! {
            never = self.watch_all() => never,
            never = self.keep_certified() => never,
        }
    }

    pub fn credentials(&self) -> Credentials {
        self.credentials.borrow().clone()
    }

    pub fn watch_credentials(&self) -> watch::Receiver<Credentials> {
        self.credentials.subscribe()
    }

    /// The errands that the leader gives this host.
    pub fn tickets(&self) -> broadcast::Receiver<Ticket> {
        self.tickets.subscribe()
    }

    /// The name in job ids, or else that of the first head.
    pub fn server_name(&self) -> String {
        self.known
            .borrow()
            .cluster
            .as_ref()
            .map_or(&self.config.heads[0].name, |cluster| &cluster.name)
            .clone()
    }

    /// The leader, or after a short wait any head that answers, if only to say that this host is revoked.
    pub async fn leader(&self) -> Option<(Client, Attempt)> {
        if self.known.borrow().leader().is_none() {
            let _ = time::timeout(
                WAIT_FOR_LEADER,
                self.known.subscribe().wait_for(|known| known.leader().is_some()),
            )
            .await;
        }
        let known = self.known.borrow();
        let (address, contact) =
            known.leader().or_else(|| known.any_answering()).or_else(|| known.any_refusing())?;
        Some((contact.client.clone(), Attempt(Arc::clone(address))))
    }

    /// Waits until another head has announced that it leads.
    pub async fn superseded(&self, Attempt(tried): &Attempt) {
        let _ = self
            .known
            .subscribe()
            .wait_for(|known| known.leader().is_some_and(|(address, _)| address != tried))
            .await;
    }

    /// For a user: why there is no leader. None if there is one.
    pub fn trouble(&self) -> Option<String> {
        let trouble = self.known.borrow().trouble()?;
        Some(if self.credentials.borrow().certificate.has_expired() { EXPIRED.into() } else { trouble })
    }

    /// A connection of its own, for Raft.
    pub fn dial_member(&self, id: u64) -> Result<Client> {
        let known = self.known.borrow();
        let member =
            known.cluster.as_ref().and_then(|cluster| cluster.member(id)).context("it is not a member")?;
        dial(
            self.config.address_of(member).context("its address is unknown")?,
            &self.credentials.borrow(),
            MEMBER_PATIENCE,
        )
    }

    /// Takes note of a description of the cluster, if it is the newest yet.
    pub fn learn(&self, cluster: Cluster) {
        let is_own = cluster.id == self.credentials.borrow().certificate.cluster;
        if !is_own || self.known.borrow().cluster.as_ref().is_some_and(|known| !cluster.is_newer_than(known))
        {
            return;
        }
        // A host must find the heads again after all those in its configuration have been replaced.
        if let Err(error) = files::write_private(&self.config.cluster_file(), cluster.encode_to_vec()) {
            tracing::warn!(%error, "cannot save the list of heads");
        }
        self.known.send_modify(|known| {
            known.cluster = Some(cluster);
            if let Err(error) = known.connect(&self.config, &self.credentials.borrow()) {
                tracing::warn!("cannot reach a head: {error:#}");
            }
        });
    }

    /// Waits until the newest description of the cluster gives a result.
    pub async fn wait_for<T>(&self, check: impl Fn(&Cluster) -> Option<T>) -> T {
        let mut known = self.known.subscribe();
        loop {
            if let Some(result) = known.borrow_and_update().cluster.as_ref().and_then(&check) {
                return result;
            }
            let _ = known.changed().await;
        }
    }

    /// Keeps one task on each connection.
    async fn watch_all(self: &Arc<Self>) -> Infallible {
        let (mut known, mut tasks) = (self.known.subscribe(), JoinSet::new());
        let mut watched: BTreeMap<u64, AbortHandle> = BTreeMap::new();
        loop {
            let contacts = known.borrow_and_update().contacts.clone();
            watched
                .extract_if(.., |serial, _| contacts.values().all(|contact| contact.serial != *serial))
                .for_each(|(_, task)| task.abort());
            for (address, contact) in contacts {
                watched
                    .entry(contact.serial)
                    .or_insert_with(|| tasks.spawn(Arc::clone(self).watch_one(address, contact.client)));
            }
            while tasks.try_join_next().is_some() {}
            let _ = known.changed().await;
        }
    }

    async fn watch_one(self: Arc<Self>, address: Arc<str>, mut client: Client) {
        let mut pause = FIRST_PAUSE;
        loop {
            let listen = async {
                let mut announcements = client.watch(WatchRequest {}).await?.into_inner();
                while let Some(announcement) = announcements.message().await? {
                    pause = FIRST_PAUSE;
                    if let Some(ticket) = announcement.ticket {
                        let _ = self.tickets.send(ticket);
                        continue;
                    }
                    announcement.cluster.iter().for_each(|cluster| self.learn(cluster.clone()));
                    self.known.send_modify(|known| known.hear(&address, Ok(announcement)));
                }
                Ok(())
            };
            let failed = |status: Status| Fault {
                text: describe(&status),
                is_refusal: status.code() == Code::PermissionDenied,
            };
            let fault = listen.await.map_or_else(failed, |()| "it hung up".into());
            self.known.send_modify(|known| known.hear(&address, Err(fault)));
            time::sleep(pause).await;
            pause = (2 * pause).min(if self.known.borrow().leader().is_some() {
                LAST_PAUSE
            } else {
                LEADERLESS_PAUSE
            });
        }
    }
}
