//! Which daemons a local cluster has, and the folder, configuration and credentials of each.

use std::{
    fs::{self, DirBuilder, File, TryLockError},
    net::Ipv4Addr,
    os::unix::fs::DirBuilderExt,
    path::{self, Path, PathBuf},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, anyhow, bail, ensure};
use nix::unistd::{User, geteuid, gethostname};
use qorum_common::{
    config::{Config, Head, NodeConfig, ScratchConfig, ServerConfig, ViewerConfig},
    files, heads,
    identity::{Authority, Identity, Role},
    size::Size,
};
use qorum_proto::Member;
use qorum_server::disk::Folder;
use qorum_state::State;
use tokio::net::TcpSocket;

use super::{
    Shape,
    daemons::Daemon,
    run_folder::{LOGIN, RunFolder},
};
use crate::{daemon::Kind, site::new_cluster_id};

const DATA: &str = "data";
/// Open MPI names its shared memory after the host, so two nodes on one would overwrite each other's.
const MPI_ON_ONE_HOST: [(&str, &str); 3] = [
    ("OMPI_MCA_btl", "self,tcp"),
    ("OMPI_MCA_btl_tcp_if_include", "lo"),
    ("OMPI_MCA_oob_tcp_if_include", "lo"),
];

/// Jobs on a local cluster are short.
const JUDGE_AFTER: Duration = Duration::from_secs(5);

/// Long enough for the keeper of a `local` that was just killed to finish.
const LOCK_PATIENCE: Duration = Duration::from_secs(2);
const LOCK_PAUSE: Duration = Duration::from_millis(10);

/// What a cluster holds against other clusters for as long as it runs.
pub struct Claims {
    _lock: File,
    _ports: Vec<TcpSocket>,
}

impl Shape {
    /// The members of the Raft group, in order of preference as leader.
    pub fn servers(&self) -> Vec<Identity> {
        let heads =
            (1..=self.heads).map(|number| Identity { role: Role::Head, host: format!("head{number}") });
        let witness =
            self.heads.is_multiple_of(2).then(|| Identity { role: Role::Witness, host: "witness".into() });
        heads.chain(witness).collect()
    }

    pub fn node_names(&self) -> impl Iterator<Item = String> {
        (1..=self.nodes).map(|number| format!("node{number:02}"))
    }
}

pub fn this_user() -> Result<User> {
    let uid = geteuid();
    User::from_uid(uid)?.with_context(|| format!("user id {uid} has no account here, and jobs run under one"))
}

/// Writes every daemon's files, and starts none.
pub fn prepare(shape: &Shape, run_folder: &RunFolder) -> Result<(Vec<Daemon>, Claims)> {
    let dir = path::absolute(shape.dir.clone().unwrap_or_else(|| run_folder.temporary_dir()))?;
    let lock = lock(&dir).with_context(|| format!("cannot use the folder {}", dir.display()))?;
    let host = gethostname()?.into_string().map_err(|name| anyhow!("the host name {name:?} is not text"))?;

    let (mut heads, mut ports, mut members) = (Vec::new(), Vec::new(), Vec::new());
    for identity in shape.servers() {
        let port = reserve_port().context("cannot reserve a port on 127.0.0.1")?;
        heads.push(Head { name: identity.host.clone(), address: port.local_addr()?.to_string() });
        ports.push(port);
        members.push((identity.host.clone(), identity));
    }
    members.push((LOGIN.to_owned(), Identity { role: Role::Login, host: host.clone() }));
    members.extend(shape.node_names().map(|name| (name.clone(), Identity { role: Role::Node, host: name })));

    let administrators = vec![format!("{}@{host}", this_user()?.name)];
    // Each start has a new one, so nothing from an earlier start can join this one.
    let authority = Authority::generate(cluster_in(&dir, shape, &host)?)?;
    let mut daemons = Vec::new();
    for (name, identity) in members {
        let kind = Kind::for_role(identity.role);
        let folder = dir.join(&name);
        let daemon = Daemon::new(name.clone(), kind, folder.clone());
        let listen = heads.iter().find(|head| head.name == name).map(|head| head.address.clone());
        let server = listen.map(|listen| ServerConfig {
            listen,
            administrators: administrators.clone(),
            ..ServerConfig::default()
        });
        let mut node = NodeConfig { commands_dir: Some(run_folder.commands()), ..NodeConfig::default() };
        if kind == Kind::Mom {
            let port = reserve_port().context("cannot reserve a port on 127.0.0.1")?;
            node = NodeConfig {
                listen: Some(port.local_addr()?.to_string()),
                ..node_config(shape, run_folder, &dir, &name)?
            };
            ports.push(port);
        }
        let mut viewer = ViewerConfig::default();
        if identity.role == Role::Head {
            let port = reserve_port().context("cannot reserve a port on 127.0.0.1")?;
            viewer = ViewerConfig { listen: Some(port.local_addr()?), judge_after: JUDGE_AFTER, ..viewer };
            ports.push(port);
        }
        let config = Config {
            file: daemon.config_file(),
            data_dir: make_data_dir(folder.join(DATA), kind)?,
            run_dir: run_folder.of_daemon(&name),
            heads: heads.clone(),
            log: Default::default(),
            server: server.unwrap_or_default(),
            node,
            viewer,
        };
        fs::create_dir(&config.run_dir)?;
        let generation =
            heads::saved_cluster(&config).map_or(0, |cluster| cluster.generation_of(&identity.host));
        let is_head = identity.role == Role::Head;
        authority
            .issue(&authority.terms(identity, generation, config.server.certificate_lifetime))?
            .save(&config.tls_dir())?;
        if is_head {
            authority.save(&config.tls_dir())?;
        }
        config.save()?;
        daemons.push(daemon);
    }
    Ok((daemons, Claims { _lock: lock, _ports: ports }))
}

fn node_config(shape: &Shape, run_folder: &RunFolder, dir: &Path, name: &str) -> Result<NodeConfig> {
    // Each kind offers most of the one disk, so that any request which the disk could hold is taken.
    let disk = rustix::fs::statvfs(dir)?;
    let size = Some(Size::from_bytes(((disk.f_bavail * disk.f_frsize / 10 * 8) >> 30).max(1) << 30));
    let scratch = |root: PathBuf| Some(ScratchConfig { root: Some(root), size });
    Ok(NodeConfig {
        ncpus: shape.ncpus,
        mem: shape.mem,
        // Several nodes would each pin jobs to the same CPUs.
        pin_cpus: Some(shape.nodes == 1),
        tmp_dir: Some(run_folder.of_daemon(name).join("tmp")),
        shared_paths: Some(vec!["/".into()]),
        commands_dir: Some(run_folder.commands()),
        job_socket: Some(run_folder.socket()),
        environment: MPI_ON_ONE_HOST
            .iter()
            .filter(|_| shape.nodes > 1)
            .map(|(name, value)| (name.to_string(), value.to_string()))
            .collect(),
        scratch_local: scratch(dir.join(name).join("scratch")),
        scratch_ssd: scratch(dir.join(name).join("scratch.ssd")),
        scratch_shared: scratch(dir.join("scratch.shared")),
        scratch_shm: scratch(run_folder.in_memory().join(name)),
        ..NodeConfig::default()
    })
}

/// The id of the cluster in a folder, which is founded if there is none.
fn cluster_in(dir: &Path, shape: &Shape, name: &str) -> Result<u64> {
    let file = dir.join("cluster");
    if let Ok(text) = fs::read_to_string(&file) {
        let read = text
            .split_once(' ')
            .and_then(|(id, heads)| Some((id.parse().ok()?, heads.trim().parse::<u32>().ok()?)));
        let (id, heads) = read.with_context(|| format!("{} is garbled", file.display()))?;
        ensure!(heads == shape.heads, "the cluster in {} was made with --heads {heads}", dir.display());
        return Ok(id);
    }
    let members = shape.servers().into_iter();
    let members = members.map(|server| Member {
        name: server.host,
        witness: server.role == Role::Witness,
        ..Member::default()
    });
    let state = State::found(new_cluster_id(), name, members.collect());
    for member in &state.cluster.members {
        fs::create_dir_all(dir.join(&member.name))?;
        let data_dir = make_data_dir(dir.join(&member.name).join(DATA), Kind::Server)?;
        Folder::within(&data_dir).found(member.id, &state)?;
    }
    files::write_private(&file, format!("{} {}\n", state.cluster.id, shape.heads))?;
    Ok(state.cluster.id)
}

fn make_data_dir(path: PathBuf, kind: Kind) -> Result<PathBuf> {
    // Users fetch from a node's the output that it could not deliver.
    let mode = if kind == Kind::Mom { 0o711 } else { 0o700 };
    let made = DirBuilder::new().recursive(true).mode(mode).create(&path);
    made.with_context(|| format!("cannot create {}", path.display()))?;
    Ok(path)
}

fn lock(dir: &Path) -> Result<File> {
    dir.to_str().context("its name is not UTF-8, which a configuration file needs")?;
    fs::create_dir_all(dir)?;
    let file = File::options().create(true).append(true).open(dir.join("lock"))?;
    let give_up_at = Instant::now() + LOCK_PATIENCE;
    loop {
        match file.try_lock() {
            Ok(()) => return Ok(file),
            Err(TryLockError::WouldBlock) if Instant::now() < give_up_at => thread::sleep(LOCK_PAUSE),
            Err(TryLockError::WouldBlock) => bail!("another `qorum local` is running in it"),
            Err(TryLockError::Error(error)) => return Err(error.into()),
        }
    }
}

/// Bound but not listening: the kernel gives the port to no one else, and a daemon can still take it.
fn reserve_port() -> Result<TcpSocket> {
    let socket = TcpSocket::new_v4()?;
    socket.set_reuseaddr(true)?;
    socket.bind((Ipv4Addr::LOCALHOST, 0).into())?;
    Ok(socket)
}
