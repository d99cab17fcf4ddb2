//! Copying files between a job's first node and another host. `proto/qorum/calls.proto` has the messages.
//!
//! Everything here blocks, and is called on a thread that has the rights of the job's owner.

mod manifest;
mod tree;

use std::{
    ffi::OsStr,
    fs::{File, Permissions},
    io::{self, Read, Write},
    os::unix::{
        ffi::OsStrExt,
        fs::{OpenOptionsExt, PermissionsExt},
        net::UnixStream,
    },
    path::{Path, PathBuf},
};

use bytes::Bytes;
use nix::{
    fcntl::{FcntlArg, OFlag, fcntl},
    libc,
};
use qorum_proto::{FileRequest, Nothing, Parcel, file_request, parcel};

use crate::{frame, limits};
pub use manifest::Manifest;

const PIECE_BYTES: u64 = 256 << 10;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// Another attempt may do better.
    #[error("the connection failed: {0}")]
    Connection(io::Error),
    #[error("{0}")]
    File(String),
}

pub type Result<T> = std::result::Result<T, Error>;

/// For `map_err`.
fn at(path: &Path) -> impl Fn(io::Error) -> Error {
    move |error| Error::File(format!("{}: {error}", path.display()))
}

pub fn path_of(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}

fn bytes_of(path: &Path) -> Bytes {
    Bytes::copy_from_slice(path.as_os_str().as_bytes())
}

/// Either end of an errand.
pub struct Wire<'a> {
    stream: UnixStream,
    /// Told of each step. It fails once nobody wants the rest.
    progress: &'a dyn Fn() -> io::Result<()>,
    /// The other end is still sending.
    is_receiving: bool,
}

impl<'a> Wire<'a> {
    pub fn new(stream: UnixStream, progress: &'a dyn Fn() -> io::Result<()>) -> Self {
        Self { stream, progress, is_receiving: false }
    }

    pub fn put_output(&mut self, path: Bytes, output: file_request::Output, file: &File) -> Result<()> {
        self.request(path, file_request::Kind::PutOutput(output))?;
        self.hand_over(|wire| wire.send_data(file, Path::new("its spooled output")))
    }

    /// Gives what was sent, once the host has it on stable storage.
    pub fn put(&mut self, source: &Path, path: Bytes) -> Result<Manifest> {
        self.request(path, file_request::Kind::Put(Nothing {}))?;
        self.hand_over(|wire| tree::send(wire, source))
    }

    fn hand_over<T>(&mut self, send: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let sent = match self.sending(send) {
            Err(broken @ Error::Connection(_)) => return Err(broken),
            sent => sent,
        };
        let answer = self.receiving(|_| Ok(()));
        sent.and_then(|sent| answer.map(|()| sent))
    }

    /// Adds to `made` what was not there before.
    pub fn get(&mut self, path: Bytes, destination: &Path, made: &mut Manifest) -> Result<()> {
        self.request(path, file_request::Kind::Get(Nothing {}))?;
        self.receiving(|wire| tree::receive(wire, destination, made))
    }

    /// The host's side, until the node hangs up. `home_for` is asked about each path, and whether to write
    /// it. It gives the folder that relative paths start from, or a refusal.
    pub fn serve(mut self, home_for: impl Fn(&[u8], bool) -> std::result::Result<PathBuf, String>) {
        while let Ok(FileRequest { path, kind: Some(kind) }) = frame::read(&self.stream, limits::CALL_BYTES) {
            let writes = !matches!(kind, file_request::Kind::Get(_));
            let path = home_for(&path, writes).map(|home| home.join(path_of(&path))).map_err(Error::File);
            let outcome = match kind {
                file_request::Kind::Get(_) => self.sending(|wire| tree::send(wire, &path?)).map(drop),
                file_request::Kind::Put(_) => {
                    let received =
                        self.receiving(|wire| tree::receive(wire, &path?, &mut Manifest::default()));
                    self.sending(|_| received)
                }
                file_request::Kind::PutOutput(output) => {
                    let received = self.receiving(|wire| wire.receive_output(&path?, &output));
                    self.sending(|_| received)
                }
            };
            if matches!(outcome, Err(Error::Connection(_))) {
                return;
            }
        }
    }

    fn request(&mut self, path: Bytes, kind: file_request::Kind) -> Result<()> {
        frame::write(&self.stream, &FileRequest { path, kind: Some(kind) }).map_err(Error::Connection)
    }

    fn send(&mut self, kind: parcel::Kind) -> Result<()> {
        let sent = frame::write(&self.stream, &Parcel { kind: Some(kind) });
        sent.and_then(|()| (self.progress)()).map_err(Error::Connection)
    }

    /// Ends whatever `send` sends with how it went.
    fn sending<T>(&mut self, send: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let outcome = send(self);
        self.send(parcel::Kind::Done(outcome.as_ref().err().map(Error::to_string).unwrap_or_default()))?;
        outcome
    }

    /// Reads to the end even if `receive` fails, so that the other side gets to hear why.
    fn receiving(&mut self, receive: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        self.is_receiving = true;
        let outcome = receive(self);
        let mut rest = Ok(());
        while self.is_receiving {
            rest = self.next().map(drop);
        }
        outcome.and(rest)
    }

    fn read(&mut self) -> Result<Option<parcel::Kind>> {
        let parcel: io::Result<Parcel> = frame::read(&self.stream, limits::CALL_BYTES);
        parcel.and_then(|parcel| (self.progress)().map(|()| parcel.kind)).map_err(Error::Connection)
    }

    /// Waits until the receiver has dealt with all that was sent.
    fn catch_up(&mut self) -> Result<()> {
        self.send(parcel::Kind::Mark(Nothing {}))?;
        self.read().map(drop)
    }

    /// None after the last.
    fn next(&mut self) -> Result<Option<parcel::Kind>> {
        self.is_receiving = false;
        let mut kind = self.read()?;
        while let Some(mark @ parcel::Kind::Mark(_)) = kind {
            self.send(mark)?;
            kind = self.read()?;
        }
        match kind {
            Some(parcel::Kind::Done(failure)) if failure.is_empty() => Ok(None),
            Some(parcel::Kind::Done(failure)) => Err(Error::File(failure)),
            None => Err(Error::Connection(io::ErrorKind::InvalidData.into())),
            kind => {
                self.is_receiving = true;
                Ok(kind)
            }
        }
    }

    fn send_data(&mut self, file: &File, name: &Path) -> Result<()> {
        // A file that keeps growing still has an end.
        let mut left = file.metadata().map_err(at(name))?.len();
        while left > 0 {
            let mut piece = Vec::with_capacity(left.min(PIECE_BYTES) as usize);
            match file.take(left.min(PIECE_BYTES)).read_to_end(&mut piece).map_err(at(name))? {
                0 => break,
                length => left -= length as u64,
            }
            self.send(parcel::Kind::Data(piece.into()))?;
        }
        Ok(())
    }

    /// Gives what follows the data.
    fn receive_data(&mut self, mut file: &File, name: &Path) -> Result<Option<parcel::Kind>> {
        /// Syncing as it goes keeps the last sync short, which the node could take for a stall.
        const UNSYNCED_BYTES: usize = 64 << 20;
        let is_regular = file.metadata().map_err(at(name))?.is_file();
        let sync = move || if is_regular { file.sync_data().map_err(at(name)) } else { Ok(()) };
        let mut unsynced = 0;
        loop {
            match self.next()? {
                Some(parcel::Kind::Data(piece)) => {
                    file.write_all(&piece).map_err(at(name))?;
                    unsynced += piece.len();
                    if unsynced > UNSYNCED_BYTES {
                        (unsynced, ()) = (1, sync()?);
                    }
                }
                next if unsynced == 0 => return Ok(next),
                next => return sync().map(|()| next),
            }
        }
    }

    fn receive_output(&mut self, path: &Path, output: &file_request::Output) -> Result<()> {
        let unnamed = |error: io::Error| Error::File(error.to_string());
        let (file, path) = open_output(path, output).map_err(unnamed)?;
        self.receive_data(&file, &path).map(drop)
    }
}

/// Opens the file that a job's output goes to, in place. Gives its path too, since `path` may be its folder.
pub fn open_output(path: &Path, output: &file_request::Output) -> io::Result<(File, PathBuf)> {
    let name = Path::new(&output.name).file_name().filter(|_| path.is_dir());
    let (append, mode) = (output.append && name.is_none(), output.mode & 0o666);
    let path = name.map_or_else(|| path.to_owned(), |name| path.join(name));
    let mut options = File::options();
    options.write(true).create(true).append(append).truncate(!append).mode(mode);
    // A FIFO that nobody reads fails at once.
    let file = options.custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY).open(&path)?;
    if file.metadata()?.is_file() {
        // A file that is someone else's keeps its mode.
        let _ = file.set_permissions(Permissions::from_mode(mode));
    }
    fcntl(&file, FcntlArg::F_SETFL(OFlag::O_APPEND))?;
    Ok((file, path))
}
