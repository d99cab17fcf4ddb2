//! The calls that a running job serves: its terminal, tasks from `pbsdsh` or `qorum attach`, and `qpeek`.

use std::{
    collections::BTreeMap,
    io,
    net::TcpStream,
    os::{fd::AsFd, unix::net::UnixStream},
    sync::{
        Arc, Mutex,
        mpsc::{self, Receiver},
    },
    thread,
};

use anyhow::{Context, Result, ensure};
use nix::{
    sys::signal::{Signal, killpg},
    unistd::Pid,
};
use qorum_proto::{Call, Task, call, traffic};

use super::{
    Supervisor,
    command_line::{CommandLine, bytes},
    job::Job,
    peek,
    process::Started,
    session::{self, Control, Session},
    variables::Variables,
    waiting::wake,
    x11::{self, Display},
};
use crate::spool::Stream;

/// Each takes a thread and seven descriptors.
const MOST_CALLERS: usize = 2048;

const WAITING_X11_CLIENTS: usize = 64;

#[derive(Default)]
pub struct Tasks {
    /// Those that are not reaped, so their ids are still their own.
    running: BTreeMap<Pid, Control>,
    started: u64,
    /// The processes whose callers have gone. Those who follow the job's output see its end by this being dropped.
    hang_ups: Arc<Mutex<Vec<Pid>>>,
    x11_clients: Vec<Receiver<TcpStream>>,
}

impl Tasks {
    pub fn end(&mut self, pid: Pid, exit_status: i32) {
        self.running.remove(&pid).inspect(|task| task.tell(traffic::Kind::ExitStatus(exit_status)));
    }

    /// Hangs up on the tasks whose callers have gone, and says whether the leader's has.
    pub fn take_hang_ups(&self, leader: Option<Pid>) -> bool {
        let gone = std::mem::take(&mut *self.hang_ups.lock().expect("no holder panics"));
        for pid in gone.iter().filter(|pid| self.running.contains_key(pid)) {
            [Signal::SIGHUP, Signal::SIGCONT].into_iter().for_each(|signal| _ = killpg(*pid, signal));
        }
        leader.is_some_and(|leader| gone.contains(&leader))
    }
}

impl Supervisor {
    pub(super) fn serve_calls(&mut self, job: &mut Job, may_start: bool, is_suspended: bool) {
        // Nodes stop and go on at different moments, so the tasks that the job itself asks for wait.
        let nodefile =
            if is_suspended && !job.calls.is_empty() { job.launch.nodefile.clone() } else { String::new() };
        let waits = |call: &Call, kind: &call::Kind| {
            matches!(kind, call::Kind::Task(Task { terminal: None, .. }))
                && nodefile.lines().any(|node| node == call.host)
        };
        job.calls.retain(|(call, _)| call.kind.is_some());
        while let Some((call, stream)) = job.take_call(|call, kind| !waits(call, kind)) {
            self.callers.retain(|thread| !thread.is_finished());
            let served = match call.kind {
                _ if self.callers.len() >= MOST_CALLERS => {
                    Err(anyhow::anyhow!("the job has {MOST_CALLERS} calls in progress on that node"))
                }
                Some(call::Kind::Task(task)) if may_start && !is_suspended => {
                    self.start_task(job, &task, &stream).map(|started| {
                        if let (Some(pid), control) = started {
                            job.tasks.running.insert(pid, control);
                        }
                    })
                }
                Some(call::Kind::Task(_)) => Err(anyhow::anyhow!("the job is suspended, or is being killed")),
                Some(call::Kind::Peek(wanted)) => self.start_peek(job, wanted, &stream),
                Some(call::Kind::X11(_)) => self.start_x11(job, &stream),
                _ => Err(anyhow::anyhow!("the job is not waiting for such a call")),
            };
            if let Err(error) = served {
                session::refuse(&stream, &format!("{error:#}"));
            }
        }
    }

    fn serve_caller(&mut self, serve: impl FnOnce() + Send + 'static) -> io::Result<()> {
        self.callers.push(thread::Builder::new().spawn(serve)?);
        // Its memory would count in the peak of the next job.
        self.is_spent = true;
        Ok(())
    }

    fn start_peek(&mut self, job: &Job, wanted: qorum_proto::Peek, stream: &UnixStream) -> Result<()> {
        ensure!(!job.launch.is_interactive, "an interactive job's output goes to its terminal");
        let file = job
            .file(if wanted.errors { Stream::Error } else { Stream::Output })
            .context("the job throws that output away")?;
        let (file, stream, owner) = (file.try_clone()?, stream.try_clone()?, job.account.owner.clone());
        let life = Arc::downgrade(&job.tasks.hang_ups);
        Ok(self.serve_caller(move || {
            peek::serve(&stream, &file, &owner, || wanted.follow && life.strong_count() > 0)
        })?)
    }

    fn start_x11(&mut self, job: &Job, stream: &UnixStream) -> Result<()> {
        let client = job.tasks.x11_clients.iter().find_map(|clients| clients.try_recv().ok());
        let (client, stream) = (client.context("no X client is waiting")?, stream.try_clone()?);
        Ok(self.serve_caller(move || _ = x11::connect(&stream, &client))?)
    }

    pub(super) fn start_terminal(&mut self, job: &mut Job, task: Task, stream: UnixStream) -> Result<()> {
        let (leader, control) = self.start_task(job, &task, &stream)?;
        job.leader = leader;
        job.terminal = Some(control);
        Ok(())
    }

    /// Gives no process if its program cannot be run, which the caller has been told then.
    fn start_task(
        &mut self,
        job: &mut Job,
        task: &Task,
        caller: &UnixStream,
    ) -> Result<(Option<Pid>, Control)> {
        let (mut session, control, streams) =
            Session::new(caller, task.terminal.as_ref(), &job.account.owner)
                .context("cannot open its streams")?;
        if !task.x11_cookie.is_empty() {
            let (sender, clients) = mpsc::sync_channel(WAITING_X11_CLIENTS);
            let (path, cookie) = (job.tmpdir.clone(), task.x11_cookie.clone());
            session.display =
                Some(self.as_owner(job, move |_| Display::open(&path, &cookie, sender)).flatten()?);
            job.tasks.x11_clients.push(clients);
        }
        job.tasks.started += 1;
        let is_leader = job.launch.is_interactive && !job.launch.is_sister && job.tasks.started == 1;
        let mut variables = Variables::new(&self.site, job, &self.folder.nodefile);
        let number = job.tasks.started + u64::from(!job.launch.is_interactive);
        variables.set("PBS_TASKNUM", number.to_string().into_bytes());
        variables.set(
            "PBS_NODENUM",
            task.node_number.unwrap_or_else(|| self.first_line(job)).to_string().into_bytes(),
        );
        task.terminal.iter().for_each(|terminal| variables.set("TERM", &terminal.name[..]));
        if let Some(display) = &session.display {
            variables.set("DISPLAY", display.name.clone().into_bytes());
            variables.set("XAUTHORITY", bytes(&display.authority).to_vec());
        }
        let commands_dir = self.site.config.commands_dir.as_deref();
        commands_dir.into_iter().for_each(|folder| variables.put_first_on_path(folder));
        let command = match &task.arguments[..] {
            [] => CommandLine::for_session(&job.shell, commands_dir),
            words if task.is_shell_text => CommandLine::for_shell_text(&job.shell, words),
            words => CommandLine::for_program(words, variables.path()),
        };
        let streams =
            if task.is_detached { self.batch_streams(job) } else { streams.each_ref().map(AsFd::as_fd) };
        let pid = match self.start_process(job, &command, &variables, streams, task.terminal.is_some())? {
            Started::Process(_) if task.is_detached && !is_leader => {
                control.tell(traffic::Kind::ExitStatus(0));
                None
            }
            Started::Process(pid) => Some(pid),
            Started::Unrunnable { complaint, exit_status } => {
                control.tell(traffic::Kind::Errors(format!("=>> PBS: {complaint}\n").into()));
                control.tell(traffic::Kind::ExitStatus(exit_status));
                job.exit_status = if is_leader { exit_status } else { job.exit_status };
                None
            }
        };
        let hang_ups = Arc::downgrade(&job.tasks.hang_ups);
        self.serve_caller(move || {
            if let (Err(_), Some(hang_ups)) = (session.run(), hang_ups.upgrade()) {
                hang_ups.lock().expect("no holder panics").extend(pid);
                wake();
            }
        })?;
        Ok((pid, control))
    }

    /// This node's, in PBS_NODEFILE.
    fn first_line(&self, job: &Job) -> u32 {
        let chunks = job.launch.nodefile.lines().zip(&job.launch.ranks);
        chunks.take_while(|(node, _)| *node != self.site.node).map(|(_, ranks)| ranks).sum()
    }
}
