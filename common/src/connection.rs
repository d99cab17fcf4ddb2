//! A command's side of the relay's socket: blocking, with no runtime, and patient with a cluster that
//! is restarting or electing a leader.

use std::{
    collections::HashSet,
    env,
    ffi::OsStr,
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
    io::{self, BufReader, ErrorKind},
    mem,
    os::unix::{ffi::OsStrExt, net::UnixStream},
    path::{Path, PathBuf},
    thread,
    time::{Duration, Instant, SystemTime},
};

use nix::errno::Errno;
use qorum_proto::{Reply, Request, Row, administer::Kind, request::Body, viewing::Kind as Viewing};

use crate::{config, frame, limits};

const PATIENCE: Duration = Duration::from_secs(30);
const FIRST_PAUSE: Duration = Duration::from_millis(5);
const LONGEST_PAUSE: Duration = Duration::from_millis(100);

#[derive(Clone)]
pub struct Connection {
    socket: PathBuf,
    default_server: String,
}

#[derive(Debug, thiserror::Error)]
pub enum CallError {
    /// Shown as `COMMAND: ` and this text, with exit status 255. Tools look for the first line.
    #[error("cannot connect to server {server} (errno={errno})\n{reason}")]
    Unreachable { server: String, errno: i32, reason: String },
    /// From the caller's own handling of a reply.
    #[error(transparent)]
    Output(#[from] io::Error),
}

/// Why one attempt failed.
enum Failure {
    Connect(io::Error),
    Exchange(io::Error),
    NoHead(Box<Reply>),
    Output(io::Error),
}

/// What the attempts so far have done.
struct Progress {
    sent: bool,
    /// Hashes of the names of the rows handed over, which a listing that starts again leaves out.
    rows: Vec<u64>,
    /// Part of a backup was handed over, and another would not fit on to it.
    is_past_retry: bool,
    give_up_at: Instant,
}

impl Connection {
    pub fn at(socket: PathBuf) -> Self {
        Self { socket, default_server: String::new() }
    }

    /// The socket that `QORUM_SOCKET` names, or the one beside the link that this command was started
    /// through, or the host's.
    pub fn from_environment() -> Self {
        let beside_link = || {
            let program = Path::new(OsStr::from_bytes(rustix::param::linux_execfn().to_bytes()));
            Some(program.with_file_name(config::SOCKET_FILE)).filter(|socket| socket.is_symlink())
        };
        let named = env::var_os(config::SOCKET_VARIABLE).filter(|path| !path.is_empty()).map(PathBuf::from);
        let hosts = || Path::new(config::DEFAULT_RUN_DIR).join(config::SOCKET_FILE);
        Self::at(named.or_else(beside_link).unwrap_or_else(hosts))
    }

    /// For a PBS command: what names no server goes to the one in `PBS_DEFAULT` or `PBS_SERVER`.
    pub fn with_default_server(self) -> Self {
        let named = [config::DEFAULT_SERVER_VARIABLE, config::SERVER_VARIABLE]
            .into_iter()
            .find_map(|name| env::var(name).ok().filter(|value| !value.trim().is_empty()))
            .unwrap_or_default();
        // Torque lists the heads of one server.
        let first = named.split(',').map(str::trim).find(|name| !name.is_empty());
        Self { default_server: first.unwrap_or_default().into(), ..self }
    }

    /// For a command that has been told its server.
    pub fn drop_default_server(&mut self) {
        self.default_server.clear();
    }

    /// The socket for calls to running jobs, which is beside the relay's.
    pub fn switchboard(&self) -> PathBuf {
        self.socket.read_link().as_ref().unwrap_or(&self.socket).with_file_name(config::SWITCHBOARD_FILE)
    }

    /// For an answer that is small enough to hold: all of its replies as one.
    pub fn ask(&self, body: Body) -> Result<Reply, CallError> {
        let mut whole = Reply::default();
        self.call(body, |mut reply| {
            whole.rows.append(&mut reply.rows);
            whole.refusals.append(&mut reply.refusals);
            whole =
                Reply { rows: mem::take(&mut whole.rows), refusals: mem::take(&mut whole.refusals), ..reply };
            Ok(())
        })?;
        Ok(whole)
    }

    /// Hands over each reply as it arrives.
    pub fn call(&self, body: Body, mut each: impl FnMut(Reply) -> io::Result<()>) -> Result<(), CallError> {
        let changes = match &body {
            Body::Administer(order) => !matches!(order.kind, Some(Kind::Status(_) | Kind::Backup(_))),
            Body::Viewing(order) => !matches!(order.kind, Some(Viewing::Link(_) | Viewing::ListTokens(_))),
            body => !matches!(
                body,
                Body::Query(_)
                    | Body::Consult(_)
                    | Body::Report(_)
                    | Body::QuotaOf(_)
                    | Body::Inquiry(_)
                    | Body::Trial(_)
            ),
        };
        let default_server = self.default_server.clone();
        let mut request = Request { id: crate::random(), age_seconds: 0, body: Some(body), default_server };
        // The wall clock goes on while the host sleeps, and a retry after that really is old.
        let began = SystemTime::now();
        let mut progress = Progress {
            sent: false,
            rows: Vec::new(),
            is_past_retry: false,
            give_up_at: Instant::now() + PATIENCE,
        };
        let mut pause = FIRST_PAUSE;
        loop {
            let Err(failure) = self.attempt(&request, &mut progress, &mut each) else { return Ok(()) };
            if !failure.may_pass() || progress.is_past_retry || Instant::now() >= progress.give_up_at {
                return Err(failure.explain(&self.socket, changes && progress.sent));
            }
            thread::sleep(pause);
            pause = LONGEST_PAUSE.min(pause * 2);
            request.age_seconds =
                began.elapsed().map_or(0, |age| age.as_secs().try_into().unwrap_or(u32::MAX));
        }
    }

    fn attempt(
        &self,
        request: &Request,
        progress: &mut Progress,
        each: &mut impl FnMut(Reply) -> io::Result<()>,
    ) -> Result<(), Failure> {
        let stream = UnixStream::connect(&self.socket).map_err(Failure::Connect)?;
        // The server sends an empty reply now and then during a long wait, so silence means trouble.
        stream.set_read_timeout(Some(PATIENCE)).map_err(Failure::Connect)?;
        stream.set_write_timeout(Some(PATIENCE)).map_err(Failure::Connect)?;
        // A relay that refuses a request closes the socket, and its reason is still there to read.
        let written = frame::write(&stream, request);
        let sent_before = progress.sent;
        progress.sent |= written.is_ok();
        let mut stream = BufReader::new(stream);
        let earlier: HashSet<u64> = progress.rows.iter().copied().collect();
        loop {
            let mut reply: Reply =
                frame::read(&mut stream, limits::MESSAGE_BYTES).map_err(Failure::Exchange)?;
            if !reply.unavailable.is_empty() {
                progress.sent = sent_before || reply.may_take_effect;
                return Err(Failure::NoHead(Box::new(reply)));
            }
            let last = reply.last;
            if !earlier.is_empty() {
                reply.rows.retain(|row| !earlier.contains(&fingerprint(row)));
            }
            progress.rows.extend(reply.rows.iter().map(fingerprint));
            progress.is_past_retry |= !reply.backup.is_empty();
            each(reply).map_err(Failure::Output)?;
            if last {
                return Ok(());
            }
            progress.give_up_at = Instant::now() + PATIENCE;
        }
    }
}

fn fingerprint(row: &Row) -> u64 {
    BuildHasherDefault::<DefaultHasher>::new().hash_one(&row.name)
}

impl Failure {
    /// A dead relay leaves its socket behind, so a missing one means that there is no cluster.
    fn may_pass(&self) -> bool {
        match self {
            Self::Connect(error) => {
                matches!(error.kind(), ErrorKind::ConnectionRefused | ErrorKind::WouldBlock)
            }
            Self::Exchange(_) | Self::NoHead(_) => true,
            Self::Output(_) => false,
        }
    }

    fn explain(self, socket: &Path, may_take_effect: bool) -> CallError {
        let socket = socket.display();
        let (server, error, mut reason) = match self {
            Self::Output(error) => return CallError::Output(error),
            Self::NoHead(reply) => (reply.server, None, reply.unavailable),
            Self::Connect(error) if error.kind() == ErrorKind::NotFound => {
                let reason =
                    format!("there is no relay at {socket}; `qorum local` starts a cluster on this machine");
                (String::new(), error.raw_os_error(), reason)
            }
            Self::Connect(error) | Self::Exchange(error) => (
                String::new(),
                error.raw_os_error(),
                format!("no answer from the relay at {socket}: {error}"),
            ),
        };
        if may_take_effect {
            reason.push_str("\nthe request may yet take effect: look before you repeat it");
        }
        let this_host = || nix::unistd::gethostname().unwrap_or_default().to_string_lossy().into_owned();
        let server = if server.is_empty() { this_host() } else { server };
        CallError::Unreachable { server, errno: error.unwrap_or(Errno::ECONNREFUSED as i32), reason }
    }
}
