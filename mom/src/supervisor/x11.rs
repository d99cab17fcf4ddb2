//! The node's end of X11 forwarding: a display on the loopback address, whose clients `qsub -X` collects.

use std::{
    fs, io,
    net::{Ipv4Addr, TcpListener, TcpStream},
    os::unix::net::UnixStream,
    path::{Path, PathBuf},
    sync::mpsc::SyncSender,
};

use anyhow::{Context, Result};
use qorum_common::x11::{self, FIRST_PORT};

use super::session;

/// The lower ones are left to real X servers and to ssh.
const NUMBERS: std::ops::Range<u16> = 50..1000;
/// An entry for any host.
const FAMILY_WILD: [u8; 2] = [0xff, 0xff];

pub struct Display {
    pub listener: TcpListener,
    pub name: String,
    pub authority: PathBuf,
    clients: SyncSender<TcpStream>,
}

impl Display {
    /// Call it with the rights of the job's owner, who is to read the cookie from a file in `folder`.
    pub fn open(folder: &Path, cookie: &[u8], clients: SyncSender<TcpStream>) -> Result<Self> {
        let bind =
            |number| Some((TcpListener::bind((Ipv4Addr::LOCALHOST, FIRST_PORT + number)).ok()?, number));
        let (listener, number) = NUMBERS.into_iter().find_map(bind).context("no X display is free")?;
        listener.set_nonblocking(true)?;
        let mut entry = FAMILY_WILD.to_vec();
        for field in [&b""[..], number.to_string().as_bytes(), x11::COOKIE_KIND, cookie] {
            entry.extend([&(field.len() as u16).to_be_bytes(), field].concat());
        }
        let authority = folder.join(format!(".Xauthority.{number}"));
        fs::write(&authority, entry).with_context(|| format!("cannot write {}", authority.display()))?;
        Ok(Self { listener, name: format!("127.0.0.1:{number}.0"), authority, clients })
    }

    /// Says whether a client is waiting now.
    pub fn accept(&self) -> bool {
        self.listener.accept().is_ok_and(|(client, _)| self.clients.try_send(client).is_ok())
    }
}

pub fn connect(caller: &UnixStream, client: &TcpStream) -> io::Result<()> {
    client.set_nodelay(true)?;
    session::accept(caller)?;
    x11::splice(caller, client)
}
