//! `qorum peer`: lets this cluster call another, with a certificate from that one's CA.

use std::time::Duration;

use anyhow::{Result, ensure};
use clap::Subcommand;
use qorum_common::{heads, identity::Role};
use qorum_proto::{Invitation, Peer, RemovePeer, administer::Kind};

use super::{Relay, accepted, certificates::read_invitation, host_name, request, say};
use crate::daemon;

const PATIENCE: Duration = Duration::from_secs(30);

#[derive(Subcommand)]
pub enum Task {
    /// Let this cluster's users and queues reach another, with a token from `qorum invite peer` there
    Add {
        /// The token, or - to read it from standard input, where other users cannot see it
        token: String,
        #[command(flatten)]
        relay: Relay,
    },
    /// Stop calling a peer. `qorum revoke` stops its calls to this cluster
    Remove {
        /// Its server name
        #[arg(value_parser = host_name)]
        name: String,
        /// Take back the jobs that are on their way there, and hold them: it may have them too
        #[arg(long)]
        force: bool,
        #[command(flatten)]
        relay: Relay,
    },
}

impl Task {
    pub fn run(self) -> Result<()> {
        let (relay, kind, done) = match self {
            Self::Add { token, relay } => {
                let peer = enrol(&token)?;
                let done = format!("Jobs can go to queue@{}.", peer.name);
                (relay, Kind::AddPeer(peer), done)
            }
            Self::Remove { name, force, relay } => (
                relay,
                Kind::RemovePeer(RemovePeer { name: name.clone(), force }),
                format!("{name} is no longer a peer."),
            ),
        };
        accepted(relay.connect()?.ask(request(kind))?)?;
        say(done)
    }
}

fn enrol(token: &str) -> Result<Peer> {
    let (invited, Invitation { heads, server, .. }) = read_invitation(token)?;
    ensure!(invited.certificate.identity.role == Role::Peer, "that token is for `qorum join`");
    let addresses: Vec<String> = heads.into_iter().map(|head| head.address).collect();
    let own = daemon::runtime()?.block_on(async {
        let dial = |address: &String| Ok((address.clone(), heads::dial(address, &invited, PATIENCE)?));
        heads::enrol(addresses.iter().map(dial).collect::<Result<Vec<_>>>()?, &invited, None).await
    })?;
    Ok(Peer {
        name: server,
        ca_pem: own.ca_pem,
        host_pem: own.host_pem,
        addresses,
        known_as: own.certificate.identity.host,
    })
}
