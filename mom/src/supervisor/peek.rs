//! Showing a running job's output to its owner.

use std::{
    fs::File,
    io::{self, Read},
    os::{
        fd::{AsFd, AsRawFd},
        unix::net::UnixStream,
    },
};

use nix::poll::{PollFd, PollFlags, poll};
use qorum_common::owner::Owner;
use qorum_proto::traffic::Kind;

use super::session;

const PIECE_BYTES: u64 = 256 << 10;
const PAUSE_MILLIS: u16 = 100;

/// Sends what is there, and then whatever is added for as long as `follows` says.
pub fn serve(caller: &UnixStream, output: &File, owner: &Owner, follows: impl Fn() -> bool) {
    // The job's own descriptor is for appending, and its position is not ours to move.
    let reopen = || match output.metadata()?.is_file() {
        true => owner
            .assume()
            .map_err(io::Error::from)
            .and_then(|()| File::open(format!("/proc/self/fd/{}", output.as_raw_fd()))),
        false => Err(io::Error::other("it is not a file")),
    };
    match reopen() {
        Ok(file) => drop(show(caller, &file, follows)),
        Err(error) => session::refuse(caller, &format!("cannot read its output: {error}")),
    }
}

fn show(caller: &UnixStream, file: &File, follows: impl Fn() -> bool) -> io::Result<()> {
    session::accept(caller)?;
    let mut shown = 0;
    loop {
        let (is_last, end) = (!follows(), file.metadata()?.len());
        while shown < end {
            let mut piece = Vec::new();
            match file.take(PIECE_BYTES.min(end - shown)).read_to_end(&mut piece)? {
                0 => break,
                length => shown += length as u64,
            }
            session::send(caller, Kind::Output(piece.into()))?;
        }
        // A hang-up is reported whatever is asked for.
        if is_last || poll(&mut [PollFd::new(caller.as_fd(), PollFlags::empty())], PAUSE_MILLIS)? > 0 {
            return session::send(caller, Kind::ExitStatus(0));
        }
    }
}
