//! A supervisor's end of its socket, which one MOM after another connects to.

use std::{
    io::{self, BufReader, Write},
    os::{
        fd::{AsFd, BorrowedFd},
        unix::net::{UnixListener, UnixStream},
    },
    time::Duration,
};

use nix::poll::{PollFd, PollFlags, ppoll};
use qorum_common::{frame, limits};
use qorum_proto::{SupervisorNews, SupervisorOrder};

use crate::{
    clock,
    table::{Instruction, News},
};

#[expect(clippy::large_enum_variant, reason = "only one exists at a time")]
pub enum Wake {
    Instruction(Instruction),
    /// The MOM is gone.
    Closed,
    /// The other descriptor at this position can be read.
    Other(usize),
    /// The deadline has come, or there was nothing for the caller.
    Nothing,
}

pub struct Line {
    listener: UnixListener,
    mom: Option<BufReader<UnixStream>>,
    /// As a frame, to repeat to the next MOM.
    latest_news: Vec<u8>,
}

impl Line {
    /// The MOM that starts a supervisor gives it a listening socket, and has already connected to it.
    pub fn from_stdin() -> io::Result<Self> {
        let listener = UnixListener::from(io::stdin().as_fd().try_clone_to_owned()?);
        let mom = Some(BufReader::new(listener.accept()?.0));
        Ok(Self { listener, mom, latest_news: Vec::new() })
    }

    pub fn tell(&mut self, news: News) {
        self.latest_news = frame::encode(&SupervisorNews { kind: Some(news) });
        self.send_latest_news();
    }

    fn send_latest_news(&mut self) {
        if let Some(mom) = &mut self.mom {
            // Reading notices a MOM that is gone, after whatever it sent last.
            let _ = mom.get_mut().write_all(&self.latest_news);
        }
    }

    /// For news that the next will replace. A MOM that is paused must not hold up the supervisor.
    pub fn tell_if_room(&mut self, news: News) {
        let has_room = |mom: &BufReader<UnixStream>| {
            let mut socket = [PollFd::new(mom.get_ref().as_fd(), PollFlags::POLLOUT)];
            ppoll(&mut socket, Some(Duration::ZERO.into()), None) == Ok(1)
        };
        if self.mom.as_ref().is_none_or(has_room) {
            self.tell(news);
        }
    }

    /// Sleeps until the MOM speaks, one of `others` can be read, or the clock reaches `deadline`.
    pub fn wait(&mut self, others: &[BorrowedFd], deadline: Option<Duration>) -> Wake {
        if self.mom.as_ref().is_some_and(|mom| !mom.buffer().is_empty()) {
            return self.receive();
        }
        let socket = self.mom.as_ref().map_or(self.listener.as_fd(), |mom| mom.get_ref().as_fd());
        let mut watched: Vec<_> =
            [&socket].into_iter().chain(others).map(|fd| PollFd::new(*fd, PollFlags::POLLIN)).collect();
        // Distant deadlines would overflow the kernel's type.
        let timeout =
            deadline.map(|at| at.saturating_sub(clock::since_boot()).min(Duration::from_secs(86_400)));
        let _ = ppoll(&mut watched, timeout.map(Into::into), None);
        match watched.iter().position(|fd| fd.any().unwrap_or(false)) {
            Some(0) => self.receive(),
            Some(other) => Wake::Other(other - 1),
            None => Wake::Nothing,
        }
    }

    fn receive(&mut self) -> Wake {
        let Some(mom) = &mut self.mom else {
            self.mom = self.listener.accept().ok().map(|(stream, _)| BufReader::new(stream));
            self.send_latest_news();
            return Wake::Nothing;
        };
        match frame::read(mom, limits::MESSAGE_BYTES) {
            Ok(SupervisorOrder { kind: Some(instruction) }) => {
                if matches!(instruction, Instruction::Launch(_)) {
                    self.latest_news.clear();
                }
                Wake::Instruction(instruction)
            }
            Ok(SupervisorOrder { kind: None }) => Wake::Nothing,
            Err(_) => {
                self.mom = None;
                Wake::Closed
            }
        }
    }
}
