//! Carrying one process's streams to and from its caller, on a thread of its own.

use std::{
    fs::File,
    io::{self, ErrorKind, Read, Write},
    os::{
        fd::{AsFd, BorrowedFd, OwnedFd},
        unix::{fs::fchown, net::UnixStream},
    },
    sync::mpsc,
};

use bstr::ByteSlice;
use bytes::{Buf, Bytes};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use qorum_common::{exit_status, frame, limits, owner::Owner};
use qorum_proto::{Nothing, Terminal, Traffic, WindowSize, traffic::Kind};
use rustix::{
    pipe::{PipeFlags, pipe_with},
    pty::{OpenptFlags, ioctl_tiocgptpeer, openpt, unlockpt},
    termios::{Winsize, tcsetwinsize},
};

use super::x11::Display;

const PIECE_BYTES: usize = 32 << 10;
/// More than a terminal can hold, so that one which something else still writes to has an end.
const LAST_PIECES: usize = 64;

pub fn send(stream: &UnixStream, kind: Kind) -> io::Result<()> {
    frame::write(stream, &Traffic { kind: Some(kind) })
}

pub fn accept(stream: &UnixStream) -> io::Result<()> {
    send(stream, Kind::Accepted(Nothing {}))
}

pub fn refuse(stream: &UnixStream, why: &str) {
    let _ = send(stream, Kind::Refusal(why.into()));
}

/// The supervisor's end of a session, for its own messages and at last the exit status.
pub struct Control(mpsc::Sender<Kind>, UnixStream);

impl Control {
    /// This never waits for the caller.
    pub fn tell(&self, kind: Kind) {
        let _ = self.0.send(kind);
        let _ = (&self.1).write(&[0]);
    }
}

pub struct Session {
    caller: UnixStream,
    told: mpsc::Receiver<Kind>,
    bell: UnixStream,
    is_terminal: bool,
    input: Option<File>,
    /// Standard output and error, until each is closed. A terminal has only the first.
    outputs: [Option<File>; 2],
    unwritten: Bytes,
    exit_status: Option<i32>,
    pub display: Option<Display>,
}

fn resize(terminal: impl AsFd, WindowSize { rows, columns }: WindowSize) {
    let _ = tcsetwinsize(
        terminal,
        Winsize { ws_row: rows as u16, ws_col: columns as u16, ws_xpixel: 0, ws_ypixel: 0 },
    );
}

impl Session {
    /// Gives the three streams for the process too.
    pub fn new(
        caller: &UnixStream,
        terminal: Option<&Terminal>,
        owner: &Owner,
    ) -> io::Result<(Self, Control, [OwnedFd; 3])> {
        let (input, outputs, streams) = match terminal {
            Some(terminal) => {
                let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
                let ours = openpt(flags)?;
                unlockpt(&ours)?;
                resize(&ours, terminal.size.unwrap_or_default());
                let theirs = ioctl_tiocgptpeer(&ours, flags)?;
                fchown(&theirs, owner.file_ids().0, None)?;
                (ours.try_clone()?, [Some(ours), None], [theirs.try_clone()?, theirs.try_clone()?, theirs])
            }
            None => {
                let pipe = || -> io::Result<_> {
                    let (reader, writer) = pipe_with(PipeFlags::CLOEXEC)?;
                    // So that the process can open it again as `/dev/stdout`.
                    fchown(&reader, owner.file_ids().0, None).map(|()| (reader, writer))
                };
                let (input, output, errors) = (pipe()?, pipe()?, pipe()?);
                (input.1, [Some(output.0), Some(errors.0)], [input.0, output.1, errors.1])
            }
        };
        outputs
            .iter()
            .flatten()
            .chain([&input])
            .try_for_each(|ours| rustix::io::ioctl_fionbio(ours, true))?;
        let ((sender, told), (ringer, bell)) = (mpsc::channel(), UnixStream::pair()?);
        ringer.set_nonblocking(true)?;
        let session = Self {
            caller: caller.try_clone()?,
            told,
            bell,
            is_terminal: terminal.is_some(),
            input: Some(input.into()),
            outputs: outputs.map(|output| output.map(File::from)),
            unwritten: Bytes::new(),
            exit_status: None,
            display: None,
        };
        Ok((session, Control(sender, ringer), streams))
    }

    /// Fails if the caller goes away before the end.
    pub fn run(mut self) -> io::Result<()> {
        accept(&self.caller)?;
        loop {
            // As with ssh, pipes are read until all who have them are done, and a terminal only while its shell lives.
            if let Some(status) =
                self.exit_status.filter(|_| self.is_terminal || self.outputs.iter().all(Option::is_none))
            {
                self.drain()?;
                return send(&self.caller, Kind::ExitStatus(status));
            }
            let [caller, bell, input, output, errors, x11] = self.ready()?;
            for (at, _) in [output, errors].into_iter().enumerate().filter(|(_, is_ready)| *is_ready) {
                self.pass_output(at)?;
            }
            if bell {
                self.hear_supervisor()?;
            }
            if caller {
                self.hear_caller()?;
            }
            if input {
                self.pass_input()?;
            }
            if x11 && self.display.as_ref().is_some_and(Display::accept) {
                send(&self.caller, Kind::X11Client(Nothing {}))?;
            }
        }
    }

    fn ready(&self) -> io::Result<[bool; 6]> {
        let reading = |source| Some((source?, PollFlags::POLLIN));
        let sources: [Option<(BorrowedFd, PollFlags)>; 6] = [
            reading(Some(self.caller.as_fd())),
            reading(self.exit_status.is_none().then(|| self.bell.as_fd())),
            self.input
                .as_ref()
                .filter(|_| !self.unwritten.is_empty())
                .map(|input| (input.as_fd(), PollFlags::POLLOUT)),
            reading(self.outputs[0].as_ref().map(File::as_fd)),
            reading(self.outputs[1].as_ref().map(File::as_fd)),
            reading(self.display.as_ref().map(|display| display.listener.as_fd())),
        ];
        let mut watched: Vec<_> =
            sources.iter().flatten().map(|(source, wanted)| PollFd::new(*source, *wanted)).collect();
        poll(&mut watched, PollTimeout::NONE)?;
        let mut events = watched.iter().map(|source| source.any().unwrap_or(true));
        Ok(sources.map(|source| source.is_some() && events.next() == Some(true)))
    }

    /// Says whether there was any.
    fn pass_output(&mut self, at: usize) -> io::Result<bool> {
        let mut piece = vec![0; PIECE_BYTES];
        match self.outputs[at].as_ref().map(|mut output| output.read(&mut piece)) {
            Some(Ok(length @ 1..)) => {
                piece.truncate(length);
                return send(&self.caller, [Kind::Output, Kind::Errors][at](piece.into())).map(|()| true);
            }
            Some(Err(error)) if error.kind() == ErrorKind::WouldBlock => {}
            _ => self.outputs[at] = None,
        }
        Ok(false)
    }

    fn drain(&mut self) -> io::Result<()> {
        for _ in 0..LAST_PIECES {
            if !self.pass_output(0)? {
                break;
            }
        }
        Ok(())
    }

    fn hear_supervisor(&mut self) -> io::Result<()> {
        let is_gone = (&self.bell).read(&mut [0; 64])? == 0;
        while let Ok(kind) = self.told.try_recv() {
            match kind {
                Kind::ExitStatus(status) => self.exit_status = Some(status),
                // The caller's terminal is raw.
                Kind::Errors(text) if self.is_terminal => {
                    self.drain()?;
                    send(
                        &self.caller,
                        Kind::Output([b"\r\n", &text.replace("\n", "\r\n")[..]].concat().into()),
                    )?
                }
                kind => send(&self.caller, kind)?,
            }
        }
        if is_gone {
            self.exit_status.get_or_insert(exit_status::KILLED);
        }
        Ok(())
    }

    fn hear_caller(&mut self) -> io::Result<()> {
        match frame::read::<Traffic>(&self.caller, limits::CALL_BYTES)?.kind {
            Some(Kind::Input(_)) if !self.unwritten.is_empty() => return Err(ErrorKind::InvalidData.into()),
            Some(Kind::Input(input)) => {
                self.unwritten = input;
                return self.pass_input();
            }
            Some(Kind::EndOfInput(_)) if !self.is_terminal => self.input = None,
            Some(Kind::Resize(size)) => self.input.iter().for_each(|terminal| resize(terminal, size)),
            _ => {}
        }
        Ok(())
    }

    fn pass_input(&mut self) -> io::Result<()> {
        match self.input.as_ref().map(|mut input| input.write(&self.unwritten)) {
            Some(Ok(length)) => self.unwritten.advance(length),
            Some(Err(error))
                if error.kind() == ErrorKind::WouldBlock
                    && (!self.is_terminal || self.outputs[0].is_some()) => {}
            // Nothing will read any more, so the caller is not asked for more.
            _ => self.input = None,
        }
        if self.input.is_some() && self.unwritten.is_empty() {
            send(&self.caller, Kind::InputTaken(Nothing {}))
        } else {
            Ok(())
        }
    }
}
