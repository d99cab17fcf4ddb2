//! What a supervisor knows of the job in hand.

use std::{
    collections::VecDeque,
    ffi::OsStr,
    fs::File,
    io::Write,
    os::unix::{ffi::OsStrExt, net::UnixStream},
    path::{Path, PathBuf},
    time::Duration,
};

use bytes::Bytes;
use nix::unistd::Pid;
use qorum_common::{environment, job_id::Run, owner::Account, transfer::Manifest};
use qorum_proto::{Call, Kill, Launch, OutputFile, Share, Steer, call, traffic};

use super::{
    session::{self, Control},
    tasks::Tasks,
};
use crate::{clock, scratch, spool::Stream};

pub struct Output {
    pub stream: Stream,
    pub file: File,
    pub plan: OutputFile,
    /// Where it is being written in place. Otherwise it is spooled.
    pub in_place: Option<PathBuf>,
}

pub struct Job {
    pub run: Run,
    pub launch: Launch,
    pub share: Share,
    pub submitted: Bytes,
    pub account: Account,
    pub shell: PathBuf,
    pub jobdir: PathBuf,
    pub tmpdir: PathBuf,
    pub scratch: Vec<scratch::Folder>,
    pub staged_in: Vec<Manifest>,
    /// Those that are not thrown away.
    pub outputs: Vec<Output>,
    /// The CPUs that it is pinned to, or that its processes are started on where nothing else would hold them.
    pub cpus: Vec<u32>,
    pub needs_affinity: bool,
    /// Positions among the node's.
    pub gpus: Vec<usize>,

    pub started: Duration,
    /// The first process, until it ends.
    pub leader: Option<Pid>,
    pub exit_status: i32,
    /// To the session of `qsub -I`.
    pub terminal: Option<Control>,
    pub tasks: Tasks,
    /// The last errand's connection, and its host.
    pub wire: Option<(String, UnixStream)>,
    pub silent_hosts: Vec<String>,
    pub needs_epilogue: bool,
    pub node_fault: Option<String>,
    /// Lines for its error file that a full disk did not take.
    pub untold: String,

    // What has come from the MOM and the door, for whichever stage is able to act on it.
    pub kills: Vec<Kill>,
    pub is_superseded: bool,
    pub may_deliver: bool,
    pub steer: Steer,
    pub calls: VecDeque<(Call, UnixStream)>,
    pub is_over: bool,
}

impl Job {
    pub fn new(
        run: Run,
        mut launch: Launch,
        submitted: Bytes,
        account: Account,
        shell: PathBuf,
        tmpdir: PathBuf,
    ) -> Self {
        Self {
            run,
            share: launch.share.take().unwrap_or_default(),
            jobdir: jobdir(&launch, &submitted, &account.home),
            submitted,
            shell,
            account,
            tmpdir,
            scratch: Vec::new(),
            staged_in: Vec::new(),
            outputs: Vec::new(),
            cpus: Vec::new(),
            needs_affinity: false,
            gpus: Vec::new(),
            started: clock::since_boot(),
            leader: None,
            exit_status: 0,
            terminal: None,
            tasks: Tasks::default(),
            wire: None,
            silent_hosts: Vec::new(),
            needs_epilogue: false,
            node_fault: None,
            untold: String::new(),
            kills: Vec::new(),
            is_superseded: false,
            may_deliver: false,
            steer: Steer { walltime_seconds: launch.walltime_seconds, ..Steer::default() },
            calls: VecDeque::new(),
            is_over: false,
            launch,
        }
    }

    /// The file that takes a stream, which may be joined to the other.
    pub fn file(&self, stream: Stream) -> Option<&File> {
        let is_joined =
            if stream == Stream::Output { &self.launch.output } else { &self.launch.errors }.is_none();
        self.outputs.iter().find(|output| (output.stream == stream) != is_joined).map(|output| &output.file)
    }

    /// Says whether it was written.
    pub fn write(&self, stream: Stream, text: &[u8]) -> bool {
        if let Some(terminal) = &self.terminal {
            terminal.tell(traffic::Kind::Errors(Bytes::copy_from_slice(text)));
        }
        self.file(stream).is_none_or(|mut file| file.write_all(text).is_ok())
    }

    /// Adds a line to the job's error file.
    pub fn tell_owner(&mut self, line: &str) {
        let line = format!("=>> PBS: {line}\n");
        if !self.write(Stream::Error, line.as_bytes()) {
            self.untold.push_str(&line);
        }
    }

    pub fn take_call(
        &mut self,
        is_wanted: impl Fn(&Call, &call::Kind) -> bool,
    ) -> Option<(Call, UnixStream)> {
        let at = self
            .calls
            .iter()
            .position(|(call, _)| call.kind.as_ref().is_some_and(|kind| is_wanted(call, kind)))?;
        self.calls.remove(at)
    }

    /// Once its processes are gone. From then on only errands are let in.
    pub fn turn_callers_away(&mut self) {
        self.is_over = true;
        self.calls.drain(..).for_each(|(_, stream)| session::refuse(&stream, "the job has ended"));
        self.tasks = Tasks::default();
    }
}

fn jobdir(launch: &Launch, submitted: &[u8], home: &Path) -> PathBuf {
    let workdir = || environment::variables(submitted).find(|(name, _)| *name == b"PBS_O_WORKDIR");
    match launch.starts_in_workdir.then(workdir).flatten() {
        _ if launch.has_sandbox => home.join(format!("pbs.{}.x8z", launch.job)),
        _ if !launch.start_folder.is_empty() => OsStr::from_bytes(&launch.start_folder).into(),
        Some((_, workdir)) => OsStr::from_bytes(workdir).into(),
        None => home.into(),
    }
}
