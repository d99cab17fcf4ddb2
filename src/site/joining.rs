//! `qorum join` and `qorum resync`: a host gets its certificate, and a server its place in the group.

use std::{sync::Arc, time::Duration};

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use qorum_common::{
    clock,
    config::{Config, Head},
    heads::{self, Client, Heads},
    identity::{Certificate, Credentials, Identity, Role},
};
use qorum_proto::{EnlistRequest, Enlisted, Invitation};
use qorum_server::disk::Folder;
use tokio::time;
use tonic::Code;

use super::{ConfigFile, NewHost, address, certificates::read_invitation, own_address, say};
use crate::daemon::{self, Kind};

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
    pub fn run(self) -> Result<()> {
        let (invited, heads) = self.invitation()?;
        let Identity { role, host } = &invited.certificate.identity;
        let is_new = !self.host.file.config.exists();
        let config = if is_new {
            self.host.config(heads.clone(), role.speaks_raft().then(|| self.host.as_head(host)).as_ref())?
        } else {
            Config::load(&self.host.file.config)?
        };
        check_same_host(&config, &invited.certificate)?;

        daemon::runtime()?.block_on(async {
            let dial =
                |head: &Head| Ok((head.address.clone(), heads::dial(&head.address, &invited, PATIENCE)?));
            let clients = heads.iter().map(dial).collect::<Result<Vec<_>>>()?;
            let credentials = heads::enrol(clients, &invited, Some(&config.tls_dir())).await?;
            if is_new {
                config.save()?;
            }
            let listed = config.listed_address(host).map(String::from);
            // The token may name heads that an older configuration lacks.
            let config = Config { heads: [heads, config.heads.clone()].concat(), ..config.clone() };
            if role.speaks_raft() && !Folder::within(&config.data_dir).path().exists() {
                // One that replaces a member of the same name need not be where that one was.
                let address = self.host.address.clone().or(listed);
                enlist(&config, credentials, address).await
            } else {
                let heads = Heads::new(&config, credentials)?;
                while_watching(&heads, leader(&heads)).await.map(drop)
            }
        })?;
        let (start, subcommand) =
            (if is_new { "Start" } else { "Restart" }, Kind::for_role(*role).subcommand());
        say(format_args!(
            "Joined as {role} {host}. {start} it with: qorum {subcommand} --config {}",
            config.file.display()
        ))
    }

    fn invitation(&self) -> Result<(Credentials, Vec<Head>)> {
        let (invited, Invitation { heads, .. }) = read_invitation(&self.token)?;
        ensure!(invited.certificate.identity.role != Role::Peer, "that token is for `qorum peer add`");
        Ok((invited, heads.into_iter().map(|head| Head { name: head.name, address: head.address }).collect()))
    }
}

/// The wrong token must not cost a host its identity, nor a head the only copy of a CA's key.
fn check_same_host(config: &Config, invited: &Certificate) -> Result<()> {
    let Ok(Credentials { certificate: own, .. }) = Credentials::load(&config.tls_dir()) else {
        return Ok(());
    };
    let (Identity { role, host }, data_dir) = (&own.identity, config.data_dir.display());
    let advice = format!("to start afresh, move {data_dir} and {} away", config.file.display());
    ensure!(own.cluster == invited.cluster, "the token is for another cluster than this host's: {advice}");
    ensure!(own.identity == invited.identity, "this host is {role} {host}, and the token is not: {advice}");
    Ok(())
}

impl Resync {
    pub fn run(self) -> Result<()> {
        let (config, credentials) = self.file.load_server()?;
        ensure!(
            !Folder::within(&config.data_dir).is_in_use(),
            "a server is running on this data: stop it first"
        );
        daemon::runtime()?.block_on(enlist(&config, credentials, self.address))?;
        say(format_args!("It fetches the data once started: qorum server --config {}", config.file.display()))
    }
}

/// What the heads announce meanwhile is saved for the daemon.
async fn while_watching<T>(heads: &Arc<Heads>, work: impl Future<Output = Result<T>>) -> Result<T> {
    tokio::select! {
        never = heads.run() => match never {},
        done = time::timeout(PATIENCE, work) => done.ok().with_context(|| {
            format!("the cluster did not answer: {}", heads.trouble().unwrap_or_else(|| "its leader is busy".into()))
        })?,
    }
}

async fn leader(heads: &Heads) -> Result<Client> {
    loop {
        if let Some((client, _)) = heads.leader().await {
            return Ok(client);
        }
    }
}

/// The old data is moved only once the others have agreed.
async fn enlist(config: &Config, credentials: Credentials, address: Option<String>) -> Result<()> {
    let name = credentials.certificate.identity.host.clone();
    let heads = Heads::new(config, credentials)?;
    let id = qorum_common::random();
    let ask = async {
        loop {
            let mut leader = leader(&heads).await?;
            let address = match &address {
                Some(address) => address.clone(),
                None => own_address(config, &heads::saved_cluster(config).unwrap_or_default(), &name)?,
            };
            match leader.enlist(EnlistRequest { id, address }).await {
                Ok(enlisted) => return Ok(enlisted.into_inner()),
                Err(status) if matches!(status.code(), Code::FailedPrecondition | Code::PermissionDenied) => {
                    bail!("the cluster refused: {}", status.message());
                }
                Err(_) => time::sleep(PAUSE).await,
            }
        }
    };
    let Enlisted { member, cluster } = while_watching(&heads, ask).await?;
    let folder = Folder::within(&config.data_dir);
    if let Some(aside) = folder.set_aside(clock::now())? {
        say(format_args!("The old data is in {}: remove it when you no longer want it.", aside.display()))?;
    }
    folder.create_empty(member, cluster.unwrap_or_default())
}
