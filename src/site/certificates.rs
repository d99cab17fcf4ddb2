//! `qorum invite` and `qorum certify`: a head vouches for another host, with the CA's key on its own disk.

use std::{
    io::{self, Read},
    os::unix::net::UnixStream,
    path::PathBuf,
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use clap::Args;
use prost::Message;
use qorum_common::connection::Connection;
use qorum_common::{
    config::Config,
    duration::Seconds,
    heads,
    identity::{Authority, Certificate, Credentials, Identity, Role},
};
use qorum_proto::{Cluster, Invitation, invitation};

use super::{ConfigFile, host_name, local_time, say, status};

const TOKEN_BYTES: u64 = 64 << 10;
const LONGEST_INVITATION: Seconds = Seconds(7 * 86_400);

#[derive(Args)]
struct Guest {
    /// head, witness, node or login; or for `invite`, peer
    role: Role,
    /// The host's name in the cluster, or the peer's server name
    #[arg(value_parser = host_name)]
    name: String,
    #[command(flatten)]
    file: ConfigFile,
}

#[derive(Args)]
pub struct Invite {
    #[command(flatten)]
    guest: Guest,
    /// How long the token works
    #[arg(long, value_name = "HH:MM:SS", default_value = "01:00:00")]
    valid: Seconds,
}

#[derive(Args)]
pub struct Certify {
    #[command(flatten)]
    guest: Guest,
    /// A new folder, to be copied to `tls` in that host's data_dir
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
}

struct Host {
    config: Config,
    authority: Authority,
    cluster: Cluster,
}

impl Guest {
    fn host(&self) -> Result<Host> {
        let (config, own) = self.file.load()?;
        let authority = Authority::load(&config.tls_dir(), &own)?
            .context("only a head holds the CA's key: run this on one")?;
        // Hosts can be prepared before the head first starts.
        let cluster = match UnixStream::connect(config.socket()) {
            Ok(_) => status::fetch(&Connection::at(config.socket()))?.cluster,
            Err(_) => heads::saved_cluster(&config),
        };
        Ok(Host { config, authority, cluster: cluster.unwrap_or_default() })
    }

    fn terms(&self, host: &Host, lifetime: Duration) -> Certificate {
        let identity = Identity { role: self.role, host: self.name.clone() };
        host.authority.terms(identity, host.cluster.generation_of(&self.name), lifetime)
    }
}

impl Invite {
    pub fn run(self) -> Result<()> {
        ensure!(
            (Seconds(1)..=LONGEST_INVITATION).contains(&self.valid),
            "--valid: give from 1 second to {LONGEST_INVITATION}"
        );
        let host = self.guest.host()?;
        let terms =
            Certificate { is_invitation: true, ..self.guest.terms(&host, Duration::from_secs(self.valid.0)) };
        let credentials = host.authority.issue(&terms)?;
        let heads = host.config.heads_of(Some(&host.cluster)).into_iter();
        let heads = heads
            .map(|(address, name)| invitation::Head { name: name.into(), address: address.into() })
            .collect();
        let invitation = Invitation {
            ca_pem: credentials.ca_pem,
            host_pem: credentials.host_pem,
            heads,
            server: host.cluster.name,
        };
        say(BASE64_URL_SAFE_NO_PAD.encode(invitation.encode_to_vec()))
    }
}

/// From the token, or from standard input if that is `-`.
pub fn read_invitation(token: &str) -> Result<(Credentials, Invitation)> {
    let invitation = match token {
        "-" => {
            read_token(&io::read_to_string(io::stdin().take(TOKEN_BYTES)).context("cannot read the token")?)?
        }
        token => read_token(token)?,
    };
    let invited = Credentials::from_pem(invitation.ca_pem.clone(), invitation.host_pem.clone());
    let invited = invited.ok().context("the token is garbled")?;
    let expiry = local_time(invited.certificate.expires);
    ensure!(!invited.certificate.has_expired(), "the token expired at {expiry}: run `qorum invite` again");
    Ok((invited, invitation))
}

fn read_token(token: &str) -> Result<Invitation> {
    let bytes = BASE64_URL_SAFE_NO_PAD
        .decode(token.trim_start_matches('\u{feff}').split_whitespace().collect::<String>())
        .ok();
    let invitation = bytes
        .and_then(|bytes| Invitation::decode(&bytes[..]).ok())
        .filter(|invitation| !invitation.heads.is_empty());
    invitation.context("that is not a whole token from `qorum invite`")
}

impl Certify {
    pub fn run(self) -> Result<()> {
        ensure!(self.guest.role != Role::Peer, "a peer needs a token from `qorum invite`");
        ensure!(!self.out.exists(), "{} exists: name a new folder", self.out.display());
        let host = self.guest.host()?;
        host.authority
            .issue(&self.guest.terms(&host, host.config.server.certificate_lifetime))?
            .save(&self.out)?;
        if self.guest.role == Role::Head {
            host.authority.save(&self.out)?;
        }
        let next = if self.guest.role.speaks_raft() { ", and run `qorum resync` there" } else { "" };
        say(format_args!(
            "Move {} to `tls` in the data_dir of {}{next}.",
            self.out.display(),
            self.guest.name
        ))
    }
}
