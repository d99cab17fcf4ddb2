//! Raft messages between heads: a stream each way between each pair.

use std::{collections::HashMap, time::Duration};

use anyhow::Result;
use protobuf::Message as _;
use qorum_common::{config::Config, heads, identity::Credentials};
use qorum_proto::{RaftMessages, Stamp, head_client::HeadClient};
use raft::eraftpb::Message;
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Status, Streaming, transport::Channel};

use super::Service;
use crate::head::Input;

/// Past this, messages are dropped, and Raft sends them again.
const QUEUED_MESSAGES: usize = 1024;
const RECONNECT_PAUSE: Duration = Duration::from_millis(50);

pub struct Peers(HashMap<u64, Peer>);

struct Peer {
    client: HeadClient<Channel>,
    stream: Option<mpsc::Sender<RaftMessages>>,
}

impl Peers {
    pub fn new(me: u64, config: &Config, credentials: &Credentials) -> Result<Self> {
        let others = config.heads.iter().filter(|head| head.id != me);
        let peers =
            others.map(|head| Ok((head.id, Peer { client: heads::dial(head, credentials)?, stream: None })));
        Ok(Self(peers.collect::<Result<_>>()?))
    }

    pub fn send(&mut self, stamp: Stamp, message: Message) {
        let Some(peer) = self.0.get_mut(&message.to) else { return };
        peer.stream.take_if(|stream| stream.is_closed());
        let stream = peer.stream.get_or_insert_with(|| {
            let (stream, queue) = mpsc::channel(QUEUED_MESSAGES);
            let mut client = peer.client.clone();
            tokio::spawn(async move {
                tokio::time::sleep(RECONNECT_PAUSE).await;
                client.raft(ReceiverStream::new(queue)).await
            });
            stream
        });
        let message = message.write_to_bytes().expect("every field is optional").into();
        let _ = stream.try_send(RaftMessages { stamp: Some(stamp), messages: vec![message] });
    }
}

impl Service {
    pub(super) async fn receive_raft(
        &self,
        host: &str,
        mut stream: Streaming<RaftMessages>,
    ) -> Result<(), Status> {
        while let Some(batch) = stream.message().await? {
            if batch.stamp.is_none_or(|stamp| stamp.cluster != self.handle.cluster) {
                return Err(Status::failed_precondition("this head belongs to another cluster"));
            }
            for bytes in &batch.messages {
                let message = Message::parse_from_carllerche_bytes(bytes)
                    .map_err(|error| Status::invalid_argument(error.to_string()))?;
                if !self.members.iter().any(|(id, name)| *id == message.from && name == host) {
                    return Err(Status::permission_denied("a member speaks only for itself"));
                }
                self.handle.send(Input::Raft(message));
            }
        }
        Ok(())
    }
}
