//! Connections to the heads of peers.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
    time::Duration,
};

use qorum_common::{
    heads::{self, Client},
    identity::Credentials,
};
use qorum_proto::{EncodedReply, Forwarded, Peer};
use tokio_stream::StreamExt;
use tonic::{Code, Status};

use super::Streamed;

/// A head that hangs is given up after twice this.
const PATIENCE: Duration = Duration::from_secs(2);

/// What a peer was dialled with, and its heads with the last that answered first.
type Dialled = (Arc<Peer>, Vec<Client>);

#[derive(Default)]
pub struct Embassy(Mutex<BTreeMap<String, Dialled>>);

impl Embassy {
    /// It fails with `PERMISSION_DENIED` if the peer turns this cluster away, and otherwise with `ABORTED`.
    pub async fn call(&self, peer: &Arc<Peer>, call: Forwarded) -> Result<Streamed<EncodedReply>, Status> {
        let mut heads =
            self.heads_of(peer).map_err(|error| Status::permission_denied(format!("{error:#}")))?;
        let mut faults = Vec::new();
        for _ in 0..heads.len() {
            let attempt = async {
                let mut replies = heads[0].call(call.clone()).await?.into_inner();
                // A head that does not lead may say so only now.
                Ok::<_, Status>(tokio_stream::iter(replies.message().await?.map(Ok)).chain(replies))
            };
            match attempt.await {
                Ok(replies) => {
                    self.0
                        .lock()
                        .expect("no holder panics")
                        .insert(peer.name.clone(), (Arc::clone(peer), heads));
                    return Ok(Box::pin(replies));
                }
                Err(status) if status.code() == Code::PermissionDenied => return Err(status),
                Err(status) => faults.push(heads::describe(&status)),
            }
            heads.rotate_left(1);
        }
        Err(Status::aborted(format!("the peer {} does not answer: {}", peer.name, faults.join("; "))))
    }

    fn heads_of(&self, peer: &Arc<Peer>) -> anyhow::Result<Vec<Client>> {
        let mut known = self.0.lock().expect("no holder panics");
        if let Some((_, heads)) = known.get(&peer.name).filter(|(dialled, _)| dialled == peer) {
            return Ok(heads.clone());
        }
        let credentials = Credentials::from_pem(peer.ca_pem.clone(), peer.host_pem.clone())?;
        let dial = |address: &String| heads::dial(address, &credentials, PATIENCE);
        let heads = peer.addresses.iter().map(dial).collect::<anyhow::Result<Vec<_>>>()?;
        known.insert(peer.name.clone(), (Arc::clone(peer), heads.clone()));
        Ok(heads)
    }
}
