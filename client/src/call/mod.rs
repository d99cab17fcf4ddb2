//! A command's side of a call to a running job.

pub mod terminal;
pub mod x11;

use std::{
    io::{self, BufReader, ErrorKind, Read, Write},
    net::Shutdown,
    os::unix::net::UnixStream,
    path::PathBuf,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering::Relaxed},
        mpsc,
    },
    thread,
    time::{Duration, Instant},
};

use qorum_common::{
    attribute::{Attributes, job, node},
    connection::Connection,
    error, frame,
    job_id::{JobRef, names_server},
    limits,
};
use qorum_proto::{Call, Dial, Nothing, Object, Query, Refusal, Traffic, call, request::Body, traffic::Kind};

use crate::{change_jobs::malformed_id, console::Console, failure::Failure, request};

/// As with rsh and ssh, for a failure of the command's own.
pub const FAILURE_STATUS: u8 = 255;
/// For a switchboard whose daemon is being restarted.
const PATIENCE: Duration = Duration::from_secs(15);
const PAUSE: Duration = Duration::from_millis(20);
/// How long a node may be silent once its job has finished.
const LAST_WORDS: Duration = Duration::from_secs(10);
const INPUT_BYTES: usize = 32 << 10;

/// One node of a running job, and the way to it.
#[derive(Clone)]
pub struct Target {
    pub switchboard: PathBuf,
    /// The whole id.
    pub job: String,
    pub node: String,
    pub address: String,
}

pub fn failure(cause: impl ToString) -> Failure {
    Failure::new(FAILURE_STATUS, cause, "")
}

/// The status of a process in a job, as a shell would give it.
pub fn shell_status(exit_status: i32) -> u8 {
    match exit_status {
        signalled @ 257.. => (128 + signalled % 256) as u8,
        status => status as u8,
    }
}

impl Console {
    /// The job's nodes, by chunk.
    pub fn nodes_of(job: &Attributes) -> Vec<&str> {
        let chunks = job.text(job::EXEC_HOST).into_iter().flat_map(|hosts| hosts.split('+'));
        chunks.filter_map(|chunk| chunk.split('/').next()).collect()
    }

    pub fn target(&self, job: String, node: &str) -> Result<Target, Failure> {
        let query =
            Query { operands: vec![node.into()], ..request::query(Object::Node, Some(&[node::ADDRESS])) };
        let row =
            Attributes::from_packed(self.ask(Body::Query(query))?.rows.pop().unwrap_or_default().attributes);
        let address = row.text(node::ADDRESS).unwrap_or_default().into();
        Ok(Target { switchboard: self.connection.switchboard(), job, node: node.into(), address })
    }

    /// Of a job that must be running: its first node, or the one named.
    pub fn running_target(&self, typed: &str, node: Option<&str>) -> Result<Target, Failure> {
        JobRef::parse(typed).map_err(|why| malformed_id(typed, why))?;
        let fields = [job::STATE, job::EXEC_HOST, job::ARRAY];
        let query = Query { operands: vec![typed.into()], ..request::query(Object::Job, Some(&fields)) };
        let mut reply = self.connection.ask(Body::Query(query))?;
        let refused = |refusal: &Refusal| {
            Failure::refused(
                refusal,
                format!("{} {}", refusal.message, request::whole_id(typed, &reply.server)),
            )
        };
        let row = match (reply.refusals.first(), reply.rows.len()) {
            (Some(refusal), _) => return Err(refused(refusal)),
            (None, 1) => reply.rows.swap_remove(0),
            (None, _) => return Err(refused(&error::INVALID_REQUEST.because("name one job or subjob"))),
        };
        let job = Attributes::from_packed(row.attributes);
        let nodes = Self::nodes_of(&job);
        let advice = match nodes.iter().find(|known| node.is_none_or(|named| names_server(named, known))) {
            Some(node) if matches!(job.text(job::STATE), Some("R" | "S" | "E")) => {
                return self.target(row.name, node);
            }
            _ if job.is_true(job::ARRAY) => "name one of its subjobs, such as 12[3]",
            None if !nodes.is_empty() => "that is not one of its nodes",
            _ => "it is not running",
        };
        Err(refused(&error::BAD_STATE.because(advice)))
    }
}

impl Target {
    /// Returns once the job has accepted the call.
    pub fn call(&self, kind: call::Kind) -> Result<Line, Failure> {
        let give_up_at = Instant::now() + PATIENCE;
        let stream = loop {
            match UnixStream::connect(&self.switchboard) {
                Err(error)
                    if matches!(error.kind(), ErrorKind::ConnectionRefused | ErrorKind::NotFound)
                        && Instant::now() < give_up_at =>
                {
                    thread::sleep(PAUSE)
                }
                stream => {
                    break stream.map_err(|error| {
                        failure(format!("cannot connect to {}: {error}", self.switchboard.display()))
                    })?;
                }
            }
        };
        let call = Call { job: self.job.clone(), kind: Some(kind), ..Call::default() };
        // A switchboard that refuses closes the socket, and its reason is still there to read.
        let _ = frame::write(
            &stream,
            &Dial { node: self.node.clone(), address: self.address.clone(), call: Some(call) },
        );
        match frame::read::<Traffic>(&stream, limits::CALL_BYTES).map(|answer| answer.kind) {
            Ok(Some(Kind::Accepted(_))) => Ok(Line { stream, target: self.clone() }),
            Ok(Some(Kind::Refusal(why))) => Err(failure(format!("{}: {why}", self.job))),
            _ => Err(failure(format!("{}: {} hung up", self.job, self.node))),
        }
    }
}

pub struct Line {
    pub stream: UnixStream,
    target: Target,
}

/// Several threads speak on one line.
#[derive(Clone)]
pub struct Speaker(Arc<Mutex<UnixStream>>);

impl Speaker {
    pub fn say(&self, kind: Kind) -> io::Result<()> {
        frame::write(&*self.0.lock().expect("no holder panics"), &Traffic { kind: Some(kind) })
    }
}

#[derive(Default)]
pub struct Streams {
    /// Otherwise the process finds its input at an end.
    pub sends_input: bool,
    pub is_terminal: bool,
    pub x11: Option<x11::Forwarding>,
}

impl Line {
    /// Joins this command's streams to those at the other end, and gives the exit status from there.
    pub fn converse(self, streams: Streams) -> Result<i32, Failure> {
        let lost = |cause: io::Error| {
            failure(format!("{}: the connection to {} was lost: {cause}", self.target.job, self.target.node))
        };
        let speaker = Speaker(Arc::new(Mutex::new(self.stream.try_clone().map_err(lost)?)));
        let _raw =
            streams.is_terminal.then(|| terminal::Raw::enter(speaker.clone())).transpose().map_err(lost)?;
        let (taken, turns) = mpsc::channel();
        if streams.sends_input {
            thread::Builder::new().spawn(move || send_input(&speaker, &turns)).map_err(lost)?;
        } else {
            let _ = speaker.say(Kind::EndOfInput(Nothing {}));
        }
        let heard = Arc::new(AtomicBool::new(true));
        if streams.is_terminal {
            let (job, stream, heard) =
                (self.target.job.clone(), self.stream.try_clone().map_err(lost)?, Arc::clone(&heard));
            thread::Builder::new().spawn(move || hang_up_after_end(job, &stream, &heard)).map_err(lost)?;
        }
        let mut stream = BufReader::new(&self.stream);
        loop {
            heard.store(true, Relaxed);
            match frame::read::<Traffic>(&mut stream, limits::CALL_BYTES).map_err(lost)?.kind {
                Some(Kind::Output(piece)) => {
                    io::stdout().lock().write_all(&piece).and_then(|()| io::stdout().flush())?
                }
                Some(Kind::Errors(piece)) => drop(io::stderr().write_all(&piece)),
                Some(Kind::InputTaken(_)) => drop(taken.send(())),
                Some(Kind::X11Client(_)) => {
                    streams.x11.iter().for_each(|x11| x11.collect_client(self.target.clone()))
                }
                Some(Kind::ExitStatus(status)) => return Ok(status),
                _ => {}
            }
        }
    }
}

/// A raw terminal has no key that ends this command, so a node that has frozen must not be waited for.
fn hang_up_after_end(job: String, stream: &UnixStream, heard: &AtomicBool) {
    let query = Query { operands: vec![job], await_end: true, ..request::query(Object::Job, Some(&[])) };
    while Connection::from_environment().ask(Body::Query(query.clone())).is_err() {
        thread::sleep(LAST_WORDS);
    }
    while heard.swap(false, Relaxed) {
        thread::sleep(LAST_WORDS);
    }
    let _ = stream.shutdown(Shutdown::Both);
}

fn send_input(speaker: &Speaker, turns: &mpsc::Receiver<()>) -> io::Result<()> {
    let mut piece = vec![0; INPUT_BYTES];
    while let Ok(length @ 1..) = io::stdin().read(&mut piece) {
        speaker.say(Kind::Input(piece[..length].to_vec().into()))?;
        turns.recv().map_err(io::Error::other)?;
    }
    speaker.say(Kind::EndOfInput(Nothing {}))
}
