//! `qorum init`, `qorum restore` and `qorum recover`: the three ways in which one head becomes a cluster.

use std::{
    io::{self, IsTerminal, Write},
    path::PathBuf,
};

use anyhow::{Context, Result, ensure};
use clap::Args;
use qorum_common::{
    clock,
    config::{Config, Head},
    identity::{Authority, Identity, Role},
};
use qorum_proto::Member;
use qorum_server::disk::{
    Folder,
    offline::{self, NewStart, Survivor},
};
use qorum_state::State;

use super::{ConfigFile, NewHost, host_name, local_time, own_address, say};

#[derive(Args)]
struct FirstHead {
    /// This head's name [default: the host name]
    #[arg(long, value_parser = host_name)]
    name: Option<String>,
    #[command(flatten)]
    host: NewHost,
}

#[derive(Args)]
pub struct Init {
    #[command(flatten)]
    head: FirstHead,
    /// The name that ends each job id [default: this head's]
    #[arg(long, value_name = "NAME", value_parser = host_name)]
    server_name: Option<String>,
}

#[derive(Args)]
struct Gap {
    /// Job ids to leave out, since jobs that are now unknown may have had them
    #[arg(long, value_name = "N", default_value_t = 1_000_000, value_parser = clap::value_parser!(u64).range(..1 << 40))]
    skip_ids: u64,
}

#[derive(Args)]
pub struct Restore {
    /// A file from `qorum backup`
    backup: PathBuf,
    #[command(flatten)]
    head: FirstHead,
    #[command(flatten)]
    gap: Gap,
}

#[derive(Args)]
pub struct Recover {
    #[command(flatten)]
    file: ConfigFile,
    /// Leave out a log entry that crashes every server; the crash names it
    #[arg(long, value_name = "INDEX")]
    skip_entry: Vec<u64>,
    #[command(flatten)]
    gap: Gap,
    /// Do not ask
    #[arg(long)]
    yes: bool,
}

pub fn new_cluster_id() -> u64 {
    qorum_common::random()
}

impl FirstHead {
    fn plan(&self) -> Result<(Config, Member)> {
        let this_host = || Ok::<_, anyhow::Error>(host_name(&nix::unistd::gethostname()?.to_string_lossy())?);
        let Head { name, address } = self.host.as_head(&self.name.clone().map_or_else(this_host, Ok)?);
        let config =
            self.host.config(Vec::new(), Some(&Head { name: name.clone(), address: address.clone() }))?;
        for taken in [&config.file, &config.tls_dir(), Folder::within(&config.data_dir).path()] {
            ensure!(
                !taken.exists(),
                "{} exists, so this host is set up already: move it away first",
                taken.display()
            );
        }
        Ok((config, Member { name, address, ..Member::default() }))
    }
}

/// The configuration comes last, as the sign that the rest is there.
fn equip(config: &Config, authority: &Authority, host: String, generation: u32) -> Result<()> {
    let terms =
        authority.terms(Identity { role: Role::Head, host }, generation, config.server.certificate_lifetime);
    authority.issue(&terms)?.save(&config.tls_dir())?;
    authority.save(&config.tls_dir())?;
    config.save()?;
    say(format_args!("Start this head with: qorum server --config {}", config.file.display()))
}

fn new_start(member: Member, gap: &Gap) -> NewStart {
    NewStart { member, time: clock::now(), skipped_ids: gap.skip_ids }
}

fn describe(state: &State) -> String {
    let jobs = state.jobs.iter().filter(|job| job.id.index.is_none()).count();
    format!(
        "as of {}, with {jobs} unfinished jobs and job ids up to {}",
        local_time(state.time()),
        state.next_sequence - 1
    )
}

const AFTERWARDS: &str = "Scheduling is off. Look over the queue, since a job that ended after that time may be queued again,\n\
                          then turn it on with: qmgr -c 'set server scheduling = True'";

impl Init {
    pub fn run(self) -> Result<()> {
        let (config, member) = self.head.plan()?;
        let (id, name) = (new_cluster_id(), member.name.clone());
        let state = State::found(id, self.server_name.as_deref().unwrap_or(&name), vec![member]);
        Folder::within(&config.data_dir).found(state.cluster.members[0].id, &state)?;
        equip(&config, &Authority::generate(id)?, name, 0)
    }
}

impl Restore {
    pub fn run(self) -> Result<()> {
        let (config, member) = self.head.plan()?;
        let backup = offline::inspect_backup(&self.backup)
            .with_context(|| format!("cannot use the backup {}", self.backup.display()))?;
        let (cluster, name) = (&backup.state.cluster, member.name.clone());
        let authority = match &backup.authority {
            Some(pem) => Authority::from_pem(cluster.id, pem)?,
            None => Authority::generate(cluster.id)?,
        };
        offline::restore(&self.backup, &Folder::within(&config.data_dir), new_start(member, &self.gap))?;
        say(format_args!(
            "Restored {} {}. Later changes are lost.\n{AFTERWARDS}",
            cluster.name,
            describe(&backup.state)
        ))?;
        say(match backup.authority {
            Some(_) => {
                "Other hosts keep their certificates: list this head under `heads` in their configuration."
            }
            None => "The backup had no CA key, so there is a new CA: every other host must join again.",
        })?;
        equip(&config, &authority, name.clone(), cluster.generation_of(&name))
    }
}

impl Recover {
    pub fn run(self) -> Result<()> {
        qorum_server::name_crashing_entries();
        let (config, own) = self.file.load_server()?;
        let folder = Folder::within(&config.data_dir);
        let survivor = Survivor::replay(&folder, &self.skip_entry)
            .with_context(|| format!("cannot recover from {}", folder.path().display()))?;
        let cluster = &survivor.state.cluster;
        ensure!(
            cluster.id == own.certificate.cluster,
            "{} belongs to another cluster",
            folder.path().display()
        );
        let Identity { role, host: name } = own.certificate.identity;
        let address = own_address(&config, cluster, &name)?;
        let me = Member { name, address, witness: role == Role::Witness, ..Member::default() };
        let names = cluster.members.iter().map(|member| member.name.as_str());
        let others: Vec<&str> = names.filter(|name| *name != me.name).collect();
        say(format_args!(
            "{} holds the cluster {} (log entry {}).",
            me.name,
            describe(&survivor.state),
            survivor.position.index
        ))?;
        if !others.is_empty() {
            let others = others.join(", ");
            say(format_args!(
                "Whatever the others ({others}) acknowledged after that will be lost, submitted jobs included."
            ))?;
            say("Stop them first. They can come back only through `qorum resync`.")?;
        }
        if let Some(reason) = folder.retirement() {
            say(format_args!(
                "This copy was given up, since {reason}. Another server may hold a better one."
            ))?;
        }
        if me.witness {
            say("A witness has no CA key, so no host can join or renew until a head is back.")?;
        }
        if !self.skip_entry.is_empty() {
            say(format_args!("What was asked in the skipped entries {:?} will be lost.", self.skip_entry))?;
        }
        ensure!(self.yes || confirmed()?, "nothing was changed; --yes goes ahead without asking");
        survivor.take_over(new_start(me, &self.gap))?;
        say(format_args!(
            "{AFTERWARDS}\nStart this server with: qorum server --config {}",
            config.file.display()
        ))
    }
}

fn confirmed() -> Result<bool> {
    if !io::stdin().is_terminal() {
        return Ok(false);
    }
    write!(io::stderr(), "Make this server the whole cluster? Type yes: ")?;
    let mut answer = String::new();
    io::stdin().read_line(&mut answer)?;
    Ok(answer.trim().eq_ignore_ascii_case("yes"))
}
