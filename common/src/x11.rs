//! What both ends of X11 forwarding need.

use std::{
    fs::File,
    io,
    os::fd::{AsFd, BorrowedFd},
    thread,
};

use rustix::net::{Shutdown, shutdown};

/// That of display 0.
pub const FIRST_PORT: u16 = 6000;
pub const COOKIE_KIND: &[u8] = b"MIT-MAGIC-COOKIE-1";

/// Carries bytes both ways between two sockets, until either closes.
pub fn splice(one: impl AsFd, other: impl AsFd) -> io::Result<()> {
    let carry = |from: BorrowedFd, to: BorrowedFd| {
        let _ =
            io::copy(&mut File::from(from.try_clone_to_owned()?), &mut File::from(to.try_clone_to_owned()?));
        [from, to].into_iter().for_each(|socket| _ = shutdown(socket, Shutdown::Both));
        Ok(())
    };
    let (one, other) = (one.as_fd(), other.as_fd());
    thread::scope(|scope| {
        thread::Builder::new().spawn_scoped(scope, || carry(one, other)).and_then(|_| carry(other, one))
    })
}
