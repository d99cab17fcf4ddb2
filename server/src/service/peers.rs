//! Traffic between members: a stream of Raft messages each way between each pair, and snapshots.

use std::{collections::HashMap, io::Write, sync::Arc, time::Duration};

use anyhow::{Context, Result, ensure};
use protobuf::Message as _;
use qorum_common::heads::Heads;
use qorum_proto::{Health, RaftClosed, RaftMessages, SnapshotPiece};
use qorum_state::State;
use raft::eraftpb::Message;
use tokio::{
    sync::mpsc,
    task::{JoinHandle, spawn_blocking},
    time,
};
use tokio_stream::{StreamExt, wrappers::ReceiverStream};
use tonic::{Status, Streaming};

use super::{
    Service,
    pieces::{Pieces, QUEUED_PIECES},
};
use crate::{
    disk::{Disk, snapshot},
    handle::Handle,
    head::{Input, Install, log::Position},
};

/// Past this, messages are dropped, and Raft sends them again.
const QUEUED_MESSAGES: usize = 1024;
const RECONNECT_PAUSE: Duration = Duration::from_millis(50);
const SNAPSHOT_RETRY_PAUSE: Duration = Duration::from_secs(2);
const PIECE_TIMEOUT: Duration = Duration::from_secs(60);

pub struct Peers {
    heads: Arc<Heads>,
    handle: Handle,
    streams: HashMap<u64, (mpsc::Sender<RaftMessages>, JoinHandle<()>)>,
}

impl Peers {
    pub fn new(heads: Arc<Heads>, handle: Handle) -> Self {
        Self { heads, handle, streams: HashMap::new() }
    }

    pub fn send(&mut self, message: &Message) {
        self.post(message.to, self.batch(Some(message)));
    }

    pub fn send_health(&mut self, member: u64, health: Health) {
        self.post(member, RaftMessages { health: Some(health), ..self.batch(None) });
    }

    fn batch(&self, message: Option<&Message>) -> RaftMessages {
        let messages =
            message.map(|message| message.write_to_bytes().expect("every field is optional").into());
        let stamp = Some(self.handle.standing.borrow().stamp());
        RaftMessages {
            stamp,
            from: self.handle.member,
            messages: messages.into_iter().collect(),
            health: None,
        }
    }

    fn post(&mut self, member: u64, batch: RaftMessages) {
        self.streams.retain(|_, (_, call)| !call.is_finished());
        let (stream, _) = self.streams.entry(member).or_insert_with(|| {
            let (stream, queue) = mpsc::channel(QUEUED_MESSAGES);
            let heads = Arc::clone(&self.heads);
            let call = tokio::spawn(async move {
                if let Ok(mut client) = heads.dial_member(member) {
                    let _ = client.raft(ReceiverStream::new(queue)).await;
                }
                time::sleep(RECONNECT_PAUSE).await;
            });
            (stream, call)
        });
        let _ = stream.try_send(batch);
    }

    pub fn send_snapshot(&self, message: &Message, disk: Arc<Disk>, position: Position, state: State) {
        let (member, heads, handle) = (message.to, Arc::clone(&self.heads), self.handle.clone());
        let first =
            SnapshotPiece { announcement: Some(self.batch(Some(message))), ..SnapshotPiece::default() };
        tokio::spawn(async move {
            let send = async {
                let mut client = heads.dial_member(member)?;
                let (queue, pieces) = mpsc::channel(QUEUED_PIECES);
                let pieces = tokio_stream::once(first).chain(ReceiverStream::new(pieces));
                let out = Pieces { queue, wrap: |data| SnapshotPiece { announcement: None, data } };
                // If this fails, the other end finds no checksum.
                spawn_blocking(move || disk.export(out, position, &state, None));
                anyhow::Ok(client.install(pieces).await?)
            };
            let sent = send.await;
            match &sent {
                Ok(_) => tracing::info!(member, position.index, "sent a snapshot"),
                Err(error) => {
                    tracing::warn!(member, "cannot send a snapshot: {error}");
                    time::sleep(SNAPSHOT_RETRY_PAUSE).await;
                }
            }
            handle.send(Input::SnapshotSent(member, sent.is_ok()));
        });
    }
}

impl Service {
    /// The messages of a batch, if its sender is who it says.
    fn admit(&self, host: &str, batch: &RaftMessages) -> Result<Vec<Message>, Status> {
        let standing = self.handle.standing.borrow();
        let cluster = &standing.cluster;
        if batch.stamp.is_none_or(|stamp| (stamp.cluster, stamp.epoch) != (cluster.id, cluster.epoch)) {
            return Err(Status::failed_precondition("this server is of another cluster or epoch"));
        }
        // A member that has yet to catch up may not know the newest ones.
        let is_sender = cluster
            .member(batch.from)
            .map_or(batch.from >= cluster.next_member, |member| member.name == host);
        let messages =
            batch.messages.iter().map(Message::parse_from_carllerche_bytes).collect::<Result<Vec<_>, _>>();
        match messages.map_err(|error| Status::invalid_argument(error.to_string()))? {
            messages if is_sender && messages.iter().all(|message| message.from == batch.from) => {
                Ok(messages)
            }
            _ => Err(Status::permission_denied("only a member speaks Raft, and only for itself")),
        }
    }

    pub(super) async fn receive_raft(
        &self,
        host: &str,
        mut stream: Streaming<RaftMessages>,
    ) -> Result<RaftClosed, Status> {
        while let Some(batch) = stream.message().await? {
            self.admit(host, &batch)?.into_iter().for_each(|message| self.handle.send(Input::Raft(message)));
            batch.health.into_iter().for_each(|health| self.handle.send(Input::Health(batch.from, health)));
        }
        Ok(RaftClosed {})
    }

    pub(super) async fn receive_snapshot(
        &self,
        host: &str,
        mut stream: Streaming<SnapshotPiece>,
    ) -> Result<RaftClosed, Status> {
        let announcement = stream.message().await?.and_then(|first| first.announcement).unwrap_or_default();
        let message = self.admit(host, &announcement)?.pop().unwrap_or_default();
        if message.to != self.handle.member {
            return Err(Status::failed_precondition("that member is no longer at this address"));
        }
        let (queue, mut pieces) = mpsc::channel::<bytes::Bytes>(QUEUED_PIECES);
        let disk = Arc::clone(&self.disk);
        let storing = spawn_blocking(move || {
            let (file, mut bytes) = (disk.incoming_file()?, 0);
            let mut paced = snapshot::Paced::new(&file);
            while let Some(piece) = pieces.blocking_recv() {
                bytes += piece.len() as u64;
                // It is about to be copied into the store, which takes more room than the file does.
                ensure!(
                    disk.space.has_room_to_spare(2 * bytes),
                    "this server's disk has no room for the snapshot"
                );
                paced.write_all(&piece)?;
            }
            let loaded = snapshot::read(&file, |_| Ok(())).context("the snapshot did not arrive whole")?;
            Ok(Install { position: loaded.position, state: Box::new(loaded.state), store: file })
        });
        while let Ok(piece) = time::timeout(PIECE_TIMEOUT, stream.message()).await
            && let Some(piece) = piece?
            && queue.send(piece.data).await.is_ok()
        {}
        drop(queue);
        let install = storing
            .await
            .map_err(anyhow::Error::from)
            .flatten()
            .map_err(|error| Status::internal(format!("{error:#}")))?;
        if install.position.index != message.get_snapshot().get_metadata().index {
            return Err(Status::invalid_argument("the snapshot is not the one that was announced"));
        }
        self.handle.send(Input::Snapshot(message, install));
        Ok(RaftClosed {})
    }
}
