//! `qorum join` and `qorum resync`: a host gets its certificate, and a server its place in the group.

use std::{
    hash::{BuildHasher, RandomState},
    io::{self, Read},
    time::Duration,
};

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use qorum_common::{
    clock,
    config::{Config, Head},
    heads::{self, Heads},
    identity::{Credentials, Identity},
};
use qorum_proto::{EnlistRequest, Enlisted};
use qorum_server::disk::Folder;
use tokio::time;
use tonic::Code;

use super::{ConfigFile, NewHost, address, certificates::read_token, local_time, say};
use crate::daemon::{self, Kind};

const TOKEN_BYTES: u64 = 64 << 10;
const PATIENCE: Duration = Duration::from_secs(30);
const PAUSE: Duration = Duration::from_millis(100);

#[derive(Args)]
pub struct Join {
    /// The token, or - to read it from standard input, where other users cannot see it
    token: String,
    #[command(flatten)]
    host: NewHost,
}

#[derive(Args)]
pub struct Resync {
    #[command(flatten)]
    file: ConfigFile,
    /// Where the other hosts reach this server [default: where they did]
    #[arg(long, value_name = "HOST:PORT", value_parser = address)]
    address: Option<String>,
}

impl Join {
    /// A host that is set up already keeps its configuration and data, and gets only a new certificate.
    pub fn run(mut self) -> Result<()> {
        if self.token == "-" {
            self.token.clear();
            io::stdin().take(TOKEN_BYTES).read_to_string(&mut self.token).context("cannot read the token")?;
        }
        let invitation = read_token(&self.token)?;
        let invited =
            Credentials::from_pem(invitation.ca_pem, invitation.host_pem).context("the token is garbled")?;
        let expires = invited.certificate.expires;
        ensure!(
            expires >= clock::now(),
            "the token expired at {}: run `qorum invite` again",
            local_time(expires)
        );
        let Identity { role, host } = invited.certificate.identity.clone();
        let heads: Vec<Head> = invitation
            .heads
            .into_iter()
            .map(|head| Head { name: head.name, address: head.address })
            .collect();
        let own = role.speaks_raft().then(|| self.host.as_head(&host));
        let is_new = !self.host.file.config.exists();
        let config = if is_new {
            self.host.config(heads.clone(), own.as_ref())?
        } else {
            Config::load(&self.host.file.config)?
        };

        daemon::runtime()?.block_on(async {
            let dial =
                |head: &Head| Ok((head.address.clone(), heads::dial(&head.address, &invited, PATIENCE)?));
            let clients = heads.iter().map(dial).collect::<Result<Vec<_>>>()?;
            let credentials = heads::enrol(clients, &invited, &config.tls_dir()).await?;
            if is_new {
                config.save()?;
            }
            match own {
                Some(own) if !Folder::within(&config.data_dir).path().exists() => {
                    enlist(&Config { heads, ..config.clone() }, credentials, own.address).await
                }
                _ => Ok(()),
            }
        })?;
        let start = Kind::for_role(role).subcommand();
        say(format_args!(
            "Joined as {role} {host}. Start it with: qorum {start} --config {}",
            config.file.display()
        ))
    }
}

impl Resync {
    pub fn run(self) -> Result<()> {
        let (config, credentials) = self.file.load()?;
        let role = credentials.certificate.identity.role;
        ensure!(
            role.speaks_raft(),
            "this host is a {role}, and only a head or a witness holds the cluster's data"
        );
        ensure!(
            !Folder::within(&config.data_dir).is_in_use(),
            "a server is running on this data: stop it first"
        );
        let enlisting = enlist(&config, credentials, self.address.unwrap_or_default());
        daemon::runtime()?.block_on(enlisting)?;
        say(format_args!("It fetches the data once started: qorum server --config {}", config.file.display()))
    }
}

/// The old data is moved only once the others have agreed.
async fn enlist(config: &Config, credentials: Credentials, address: String) -> Result<()> {
    let name = credentials.certificate.identity.host.clone();
    let heads = Heads::new(config, credentials)?;
    let id = RandomState::new().hash_one(());
    let ask = async {
        loop {
            if let Some((mut leader, _)) = heads.leader().await {
                // A server that a recovery dropped is no longer listed, but its own configuration says where it is.
                let is_listed = heads.wait_for(|cluster| Some(cluster.member_named(&name).is_some())).await;
                let own = config
                    .heads
                    .iter()
                    .find(|head| head.name == name)
                    .filter(|_| address.is_empty() && !is_listed);
                let address = own.map_or(&address, |own| &own.address).clone();
                match leader.enlist(EnlistRequest { id, address }).await {
                    Ok(enlisted) => return Ok(enlisted.into_inner()),
                    Err(status)
                        if matches!(status.code(), Code::FailedPrecondition | Code::PermissionDenied) =>
                    {
                        bail!("the cluster refused: {}", status.message());
                    }
                    Err(_) => {}
                }
            }
            time::sleep(PAUSE).await;
        }
    };
    let Enlisted { member, cluster } = tokio::select! {
        never = heads.run() => match never {},
        enlisted = time::timeout(PATIENCE, ask) => enlisted.ok().with_context(|| {
            format!("the cluster did not answer: {}", heads.trouble().unwrap_or_else(|| "its leader is busy".into()))
        })??,
    };
    let folder = Folder::within(&config.data_dir);
    if let Some(aside) = folder.set_aside(clock::now())? {
        say(format_args!("The old data is in {}: remove it when you no longer want it.", aside.display()))?;
    }
    folder.create_empty(member, cluster.unwrap_or_default())
}
