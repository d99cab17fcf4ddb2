//! The relay: takes a command's identity from the kernel, and passes its request to the leader over a
//! connection that is already authenticated.

pub(crate) mod accounts;
mod changes;

use std::{
    convert::Infallible,
    fs,
    io::{self, ErrorKind},
    os::unix::fs::PermissionsExt,
    path::Path,
    pin::{Pin, pin},
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, Result};
use bytes::{Buf, Bytes};
use qorum_common::{
    config::Config,
    error, frame,
    heads::{self, Client, Heads},
    limits,
};
use qorum_proto::{Forwarded, Refusal, Reply};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt, BufReader},
    net::{
        UnixListener, UnixSocket, UnixStream,
        unix::{ReadHalf, WriteHalf},
    },
    time,
};
use tonic::{Code, Status};

use accounts::Accounts;
use changes::Changes;

const REQUEST_TIMEOUT: Duration = Duration::from_secs(20);
const ACCEPT_PAUSE: Duration = Duration::from_millis(50);
const BACKLOG: u32 = 4096;

struct Relay {
    heads: Arc<Heads>,
    accounts: Accounts,
    changes: Changes,
}

/// Serves commands until the process ends.
pub async fn serve(config: &Config, heads: Arc<Heads>) -> Result<Infallible> {
    let socket = config.socket();
    let listener = listen(&socket).with_context(|| format!("cannot listen on {}", socket.display()))?;
    let relay = Arc::new(Relay { heads, accounts: Accounts::new()?, changes: Changes::default() });
    loop {
        match listener.accept().await {
            Ok((stream, _)) => drop(tokio::spawn(Arc::clone(&relay).serve_command(stream))),
            Err(error) => {
                tracing::warn!(%error, "cannot accept a command");
                time::sleep(ACCEPT_PAUSE).await;
            }
        }
    }
}

/// Replaces a dead relay's socket in one step, so that a waiting command never finds none.
pub(crate) fn listen(socket: &Path) -> io::Result<UnixListener> {
    if std::os::unix::net::UnixStream::connect(socket).is_ok() {
        return Err(io::Error::new(ErrorKind::AddrInUse, "another daemon is serving it"));
    }
    socket.parent().map(fs::create_dir_all).transpose()?;
    let fresh = socket.with_extension("new");
    let _ = fs::remove_file(&fresh);
    let listener = UnixSocket::new_stream()?;
    listener.bind(&fresh)?;
    let listener = listener.listen(BACKLOG)?;
    fs::set_permissions(&fresh, fs::Permissions::from_mode(0o666))?;
    fs::rename(&fresh, socket)?;
    Ok(listener)
}

impl Relay {
    async fn serve_command(self: Arc<Self>, mut stream: UnixStream) -> io::Result<()> {
        let uid = stream.peer_cred()?.uid();
        let (reader, mut writer) = stream.split();
        let mut reader = BufReader::new(reader);
        let Some(mut share) = self.accounts.admit(uid) else {
            let unavailable = "this user has too many commands in progress on this host".into();
            return self.reply(&mut writer, Reply { unavailable, ..Reply::default() }).await;
        };
        let read = async {
            let length = frame::read_length(&mut reader, limits::REQUEST_BYTES).await?;
            share.reserve(length).await;
            frame::read_exactly(&mut reader, length).await
        };
        let request = match time::timeout(REQUEST_TIMEOUT, read).await? {
            Ok(request) => request,
            Err(cause) if cause.kind() == ErrorKind::InvalidData => {
                return self.refuse(&mut writer, error::INVALID_REQUEST.because(cause)).await;
            }
            Err(cause) => return Err(cause),
        };
        let account = match self.accounts.find(uid).await {
            Ok(account) => account,
            Err(refusal) => return self.refuse(&mut writer, refusal).await,
        };
        let forwarded =
            Forwarded { uid, user: account.user, group: account.group, groups: account.groups, request };
        tokio::select! {
            biased;
            result = self.forward(forwarded, &mut writer) => result,
            () = hung_up(&mut reader) => Ok(()),
        }
    }

    async fn forward(&self, forwarded: Forwarded, command: &mut WriteHalf<'_>) -> io::Result<()> {
        let Some((head, attempt)) = self.heads.leader().await else {
            return self.unavailable(command, "no head answers".into(), false).await;
        };
        let superseded = pin!(self.heads.superseded(&attempt));
        let status = if changes::suits(&forwarded.request) {
            match unless(superseded, self.changes.ask(head, &attempt, forwarded)).await {
                Ok(reply) => return write_reply(command, reply).await,
                Err(status) => status,
            }
        } else {
            let Err(status) = pass_on(head, forwarded, superseded, command).await? else { return Ok(()) };
            status
        };
        let cause = heads::root_cause(&status);
        let may_take_effect = match (status.code(), cause.map(|cause| cause.downcast_ref::<io::Error>())) {
            (Code::InvalidArgument | Code::PermissionDenied, None) => {
                return self.refuse(command, error::INVALID_REQUEST.because(status.message())).await;
            }
            // The head itself says that it took nothing on.
            (Code::Unavailable, None) => false,
            (_, cause) => cause.flatten().is_none_or(|cause| cause.kind() != ErrorKind::ConnectionRefused),
        };
        self.unavailable(command, heads::describe(&status), may_take_effect).await
    }

    async fn unavailable(
        &self,
        command: &mut WriteHalf<'_>,
        cause: String,
        may_take_effect: bool,
    ) -> io::Result<()> {
        let unavailable = self.heads.trouble().unwrap_or(cause);
        self.reply(command, Reply { unavailable, may_take_effect, ..Reply::default() }).await
    }

    async fn refuse(&self, command: &mut WriteHalf<'_>, refusal: Refusal) -> io::Result<()> {
        self.reply(command, Reply { refusals: vec![refusal], ..Reply::default() }).await
    }

    async fn reply(&self, command: &mut WriteHalf<'_>, reply: Reply) -> io::Result<()> {
        command
            .write_all(&frame::encode(&Reply { server: self.heads.server_name(), last: true, ..reply }))
            .await
    }
}

/// The outer error is the command's, and the inner one the head's. A reply is never left half written.
async fn pass_on(
    mut head: Client,
    forwarded: Forwarded,
    mut superseded: Pin<&mut impl Future<Output = ()>>,
    command: &mut WriteHalf<'_>,
) -> io::Result<Result<(), Status>> {
    let mut replies = match unless(superseded.as_mut(), head.call(forwarded)).await {
        Ok(replies) => replies.into_inner(),
        Err(status) => return Ok(Err(status)),
    };
    loop {
        match unless(superseded.as_mut(), replies.message()).await {
            Ok(Some(encoded)) => write_reply(command, encoded.reply).await?,
            ended => return Ok(ended.map(drop)),
        }
    }
}

async fn unless<T>(
    superseded: Pin<&mut impl Future<Output = ()>>,
    step: impl Future<Output = Result<T, Status>>,
) -> Result<T, Status> {
    tokio::select! {
        biased;
        done = step => done,
        () = superseded => Err(Status::aborted("the leader has changed")),
    }
}

async fn write_reply(command: &mut WriteHalf<'_>, reply: Bytes) -> io::Result<()> {
    command.write_all_buf(&mut Buf::chain(&frame::header(reply.len())[..], reply)).await
}

/// A command sends nothing after its request, so anything more means that it has gone.
async fn hung_up(command: &mut BufReader<ReadHalf<'_>>) {
    let _ = command.read_u8().await;
}
