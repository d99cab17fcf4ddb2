//! The switchboard carries calls to running jobs. `proto/qorum/calls.proto` describes them.
//!
//! Each daemon has one, as a process of its own. So gigabytes delay no heartbeat, and when the daemon dies
//! or is upgraded, its switchboard stops listening but carries the calls that it has to their end.

mod errands;
mod keeper;
mod trunk;

use std::{
    io::{self, ErrorKind, Write},
    os::fd::AsFd,
    path::PathBuf,
    pin::pin,
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, Result, anyhow, ensure};
use qorum_common::{
    config::{Config, SWITCHBOARD_FILE},
    frame,
    identity::{Identity, Role},
    limits,
};
use qorum_proto::{Call, Dial, Ticket, Traffic, call, traffic};
use tokio::{
    io::{AsyncWrite, AsyncWriteExt},
    net::{TcpListener, TcpStream, UnixStream, unix::pipe},
    task::JoinSet,
    time::{Instant, sleep, timeout},
};

use crate::relay::{accounts::Accounts, listen};
pub use keeper::keep;

pub const SUBCOMMAND: &str = "switchboard";
/// For the last one to notice that its daemon is gone, and let go of the port.
const TAKEOVER_PATIENCE: Duration = Duration::from_secs(3);
const PAUSE: Duration = Duration::from_millis(20);
const CALL_TIMEOUT: Duration = Duration::from_secs(10);

/// Finds the socket of the supervisor that has a job.
pub type FindDoor = fn(&Config, &str) -> Option<PathBuf>;

struct Switchboard {
    config: Config,
    own: Identity,
    find_door: FindDoor,
    accounts: Accounts,
    errands: errands::Shares,
}

/// The whole life of a switchboard. Its daemon sends tickets to its standard input, and waits for a line on
/// its standard output.
pub async fn run(config: Config, own: Identity, find_door: FindDoor) -> Result<()> {
    let (socket, address) = (config.run_dir.join(SWITCHBOARD_FILE), config.node.listen());
    let commands = once_free(async || listen(&socket))
        .await
        .with_context(|| format!("cannot listen on {}", socket.display()))?;
    let port = once_free(async || match own.role {
        Role::Node => TcpListener::bind(&address).await.map(Some),
        _ => Ok(None),
    });
    let port =
        port.await.with_context(|| format!("cannot listen on {address}, the `node.listen` address"))?;
    let mut daemon = pipe::Receiver::from_owned_fd(io::stdin().as_fd().try_clone_to_owned()?)?;
    let board = Arc::new(Switchboard {
        config,
        own,
        find_door,
        accounts: Accounts::new()?,
        errands: Default::default(),
    });
    writeln!(io::stdout())?;

    let (mut calls, mut errands) = (JoinSet::new(), JoinSet::new());
    let mut take_tickets = pin!(async {
        while let Ok(ticket) = frame::receive::<Ticket>(&mut daemon, limits::CALL_BYTES).await {
            errands.spawn(Arc::clone(&board).run_errand(ticket));
            while errands.try_join_next().is_some() {}
        }
        errands
    });
    let errands = loop {
        let accepted = tokio::select! {
            errands = &mut take_tickets => break errands,
            Some(_) = calls.join_next() => Ok(()),
            accepted = commands.accept() => accepted.map(|(command, _)| drop(calls.spawn(Arc::clone(&board).serve_command(command)))),
            Some(accepted) = async { Some(port.as_ref()?.accept().await) } => {
                accepted.map(|(host, _)| drop(calls.spawn(Arc::clone(&board).serve_host(host))))
            }
        };
        if let Err(error) = accepted {
            tracing::warn!(%error, "cannot accept a call");
            sleep(PAUSE).await;
        }
    };
    drop((commands, port));
    tokio::join!(calls.join_all(), errands.join_all());
    Ok(())
}

async fn once_free<T>(listen: impl AsyncFn() -> io::Result<T>) -> io::Result<T> {
    let give_up_at = Instant::now() + TAKEOVER_PATIENCE;
    loop {
        match listen().await {
            Err(error) if error.kind() == ErrorKind::AddrInUse && Instant::now() < give_up_at => {
                sleep(PAUSE).await
            }
            outcome => return outcome,
        }
    }
}

async fn refuse(mut caller: impl AsyncWrite + Unpin, why: anyhow::Error) {
    let refusal = Traffic { kind: Some(traffic::Kind::Refusal(format!("{why:#}"))) };
    let _ = caller.write_all(&frame::encode(&refusal)).await;
    let _ = caller.shutdown().await;
}

impl Switchboard {
    /// A call from this host. Who makes it, the kernel says.
    async fn serve_command(self: Arc<Self>, mut command: UnixStream) {
        let Ok(uid) = command.peer_cred().map(|peer| peer.uid()) else { return };
        let Some(mut share) = self.accounts.admit(uid) else {
            return refuse(command, anyhow!("this user has too many calls in progress on this host")).await;
        };
        let read = async {
            let length = frame::read_length(&mut command, limits::CALL_BYTES).await?;
            share.reserve(length).await;
            let dial: Dial = prost::Message::decode(frame::read_exactly(&mut command, length).await?)?;
            let user = self.accounts.find(uid).await.map_err(|refusal| anyhow!(refusal.advice))?.user;
            let call = Call { user, ..dial.call.unwrap_or_default() };
            ensure!(!matches!(call.kind, Some(call::Kind::Errand(_))), "only the leader gives errands");
            Ok((dial.node, dial.address, call))
        };
        let (node, address, call) = match timeout(CALL_TIMEOUT, read).await.map_err(Into::into).flatten() {
            Ok(dial) => dial,
            Err(error) => return refuse(command, error).await,
        };
        if self.own.role == Role::Node && node == self.own.host {
            share.release_bytes();
            match self.knock(call, &self.own).await {
                Ok(door) => trunk::carry(command, door).await,
                Err(error) => refuse(command, error).await,
            }
        } else {
            let dialled = trunk::dial(&self.config, &node, &address, call).await;
            share.release_bytes();
            match dialled {
                Ok(node) => trunk::carry(command, node).await,
                Err(error) => refuse(command, error).await,
            }
        }
    }

    /// A call from another host, which is trusted to name its own users.
    async fn serve_host(self: Arc<Self>, host: TcpStream) {
        let Ok(Ok((mut caller, identity))) = timeout(CALL_TIMEOUT, trunk::answer(&self.config, host)).await
        else {
            return;
        };
        let Ok(Ok(call)) = timeout(CALL_TIMEOUT, frame::receive(&mut caller, limits::CALL_BYTES)).await
        else {
            return;
        };
        match self.knock(call, &identity).await {
            Ok(door) => trunk::carry(door, caller).await,
            Err(error) => refuse(caller, error).await,
        }
    }

    async fn knock(&self, call: Call, from: &Identity) -> Result<UnixStream> {
        let absent = || format!("the job is not running on {}", self.own.host);
        let door = (self.find_door)(&self.config, &call.job).with_context(absent)?;
        let mut door = UnixStream::connect(door).await.ok().with_context(absent)?;
        let call = Call { host: from.host.clone(), is_from_head: from.role == Role::Head, ..call };
        door.write_all(&frame::encode(&call)).await?;
        Ok(door)
    }
}
