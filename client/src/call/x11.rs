//! This end of X11 forwarding. The job gets a cookie made for it, so the display's own never leaves this host.

use std::{
    env,
    io::{self, Read, Write},
    net::TcpStream,
    os::{fd::OwnedFd, unix::net::UnixStream},
    process::{Command, Stdio},
    thread,
};

use qorum_common::x11::{COOKIE_KIND, FIRST_PORT, splice};
use qorum_proto::{Nothing, call};

use super::Target;
use crate::failure::Failure;

const HEADER_BYTES: usize = 12;

#[derive(Clone)]
pub struct Forwarding {
    /// Empty for this host's Unix socket.
    host: String,
    number: u16,
    /// Empty if the display needs none.
    real_cookie: Vec<u8>,
    pub cookie: [u8; 16],
}

impl Forwarding {
    pub fn from_environment() -> Result<Self, Failure> {
        let display = env::var("DISPLAY").unwrap_or_default();
        let parts = display
            .rsplit_once(':')
            .and_then(|(host, rest)| Some((host, rest.split('.').next()?.parse::<u16>().ok()?)));
        let (host, number) = parts
            .ok_or_else(|| Failure::new(1, "DISPLAY not set", "-X needs a display here, as after ssh -X"))?;
        let mut cookie = [0; 16];
        getrandom::fill(&mut cookie).map_err(|error| Failure::new(1, "cannot make an X11 cookie", error))?;
        // ssh files its cookie under the name of the Unix socket.
        let name = if host == "localhost" { format!("unix:{number}") } else { display.clone() };
        let real_cookie = listed_cookie(&name).or_else(|| listed_cookie(&display)).unwrap_or_default();
        Ok(Self { host: if host == "unix" { "" } else { host }.into(), number, real_cookie, cookie })
    }

    pub fn collect_client(&self, target: Target) {
        let this = self.clone();
        let _ = thread::Builder::new().spawn(move || {
            let client = target.call(call::Kind::X11(Nothing {})).ok()?.stream;
            this.carry(&client).ok()
        });
    }

    fn carry(&self, client: &UnixStream) -> io::Result<()> {
        let greeting = self.vetted_greeting(client)?;
        let server: OwnedFd = match self.host.as_str() {
            "" => UnixStream::connect(format!("/tmp/.X11-unix/X{}", self.number))?.into(),
            host => TcpStream::connect((host, FIRST_PORT.saturating_add(self.number)))?.into(),
        };
        std::fs::File::from(server.try_clone()?).write_all(&greeting)?;
        splice(client, server)
    }

    /// A client starts with its byte order, the protocol's version, and the name and value of its cookie.
    fn vetted_greeting(&self, mut client: impl Read) -> io::Result<Vec<u8>> {
        let mut header = [0; HEADER_BYTES];
        client.read_exact(&mut header)?;
        let greeting = |cookie: &[u8]| {
            let kind = if cookie.is_empty() { b"" } else { COOKIE_KIND };
            let length = |field: &[u8]| {
                (if header[0] == b'B' { u16::to_be_bytes } else { u16::to_le_bytes })(field.len() as u16)
            };
            let padded =
                |field: &[u8]| [field, &[0; 3][..field.len().next_multiple_of(4) - field.len()]].concat();
            [&header[..6], &length(kind), &length(cookie), &header[10..], &padded(kind), &padded(cookie)]
                .concat()
        };
        let expected = greeting(&self.cookie);
        if expected[..HEADER_BYTES] != header {
            return Err(io::ErrorKind::PermissionDenied.into());
        }
        let mut rest = vec![0; expected.len() - HEADER_BYTES];
        client.read_exact(&mut rest)?;
        // Every byte is compared, so that the time taken tells nothing.
        let shown = rest.iter().rev().zip(self.cookie.iter().rev());
        match shown.fold(0, |differences, (shown, own)| differences | (shown ^ own)) {
            0 => Ok(greeting(&self.real_cookie)),
            _ => Err(io::ErrorKind::PermissionDenied.into()),
        }
    }
}

fn listed_cookie(display: &str) -> Option<Vec<u8>> {
    let listed = Command::new("xauth").args(["list", display]).stdin(Stdio::null()).output().ok()?.stdout;
    let mut words =
        str::from_utf8(&listed).ok()?.split_whitespace().skip_while(|word| word.as_bytes() != COOKIE_KIND);
    words
        .nth(1)?
        .as_bytes()
        .chunks(2)
        .map(|digits| u8::from_str_radix(str::from_utf8(digits).ok()?, 16).ok())
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn greeting(cookie: &[u8]) -> Vec<u8> {
        [b"l\0\x0b\0\0\0\x12\0\x10\0\0\0", COOKIE_KIND, b"\0\0", cookie].concat()
    }

    #[test]
    fn only_the_jobs_cookie_is_let_through_and_it_is_swapped_for_the_real_one() {
        let mut x11 =
            Forwarding { host: String::new(), number: 0, real_cookie: vec![2; 16], cookie: [1; 16] };
        assert_eq!(x11.vetted_greeting(&greeting(&[1; 16])[..]).unwrap(), greeting(&[2; 16]));
        assert!(x11.vetted_greeting(&greeting(&[2; 16])[..]).is_err());
        let with_none = b"l\0\x0b\0\0\0\0\0\0\0\0\0";
        assert!(x11.vetted_greeting(&with_none[..]).is_err());
        x11.real_cookie.clear();
        assert_eq!(x11.vetted_greeting(&greeting(&[1; 16])[..]).unwrap(), with_none);
    }
}
