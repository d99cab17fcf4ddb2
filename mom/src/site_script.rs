//! The site's prologue, epilogue and health check, which run with the MOM's own rights.

use std::{
    fs::File,
    io,
    os::unix::{
        fs::{FileExt, MetadataExt},
        process::CommandExt,
    },
    path::Path,
    process::{Command, Stdio},
    time::Duration,
};

use bstr::ByteSlice;
use nix::{
    sys::signal::{SigSet, Signal, killpg},
    unistd::{Pid, geteuid},
};
use rustix::fs::{MemfdFlags, memfd_create};

use crate::clock;

const PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";
/// How much of the end of its output is searched for the reason.
const REASON_BYTES: u64 = 400;

pub struct Ran {
    /// Both of its streams.
    pub output: Option<File>,
    /// Names the script, says how it failed, and quotes its last line.
    pub failure: Option<String>,
}

pub struct Script<'a> {
    /// Such as "prologue".
    pub role: &'a str,
    pub command: Command,
    pub time_limit: Duration,
}

impl<'a> Script<'a> {
    pub fn new(role: &'a str, path: &Path, time_limit: Duration) -> Self {
        let mut command = Command::new(path);
        command.env_clear().env("PATH", PATH).current_dir("/").stdin(Stdio::null()).process_group(0);
        #[allow(unsafe_code)]
        // SAFETY: the closure makes one system call. It neither allocates nor takes a lock.
        unsafe {
            command.pre_exec(|| Ok(SigSet::empty().thread_set_mask()?))
        };
        Self { role, command, time_limit }
    }

    /// `pause` sleeps until the script may have ended, or at most until the time that it is given. If it
    /// says not to go on, the script is killed, and that is no failure.
    pub fn run(mut self, pause: impl FnMut(Duration) -> bool) -> Ran {
        let output = memfd_create("output", MemfdFlags::CLOEXEC).map(File::from).ok();
        let trouble = self
            .supervise(output.as_ref(), pause)
            .unwrap_or_else(|error| Some(format!("cannot be run: {error}")));
        let failure = trouble.map(|trouble| {
            let said =
                output.as_ref().and_then(last_line).map(|line| format!(": {line}")).unwrap_or_default();
            format!("the {} {} {trouble}{said}", self.role, self.command.get_program().display())
        });
        Ran { output, failure }
    }

    fn supervise(
        &mut self,
        output: Option<&File>,
        mut pause: impl FnMut(Duration) -> bool,
    ) -> io::Result<Option<String>> {
        let file = Path::new(self.command.get_program()).metadata()?;
        if file.mode() & 0o022 != 0 || ![0, geteuid().as_raw()].contains(&file.uid()) {
            return Err(io::Error::other("other users could change it"));
        }
        let stream = || output.map_or(Ok(Stdio::null()), |file| file.try_clone().map(Stdio::from));
        let mut child = self.command.stdout(stream()?).stderr(stream()?).spawn()?;
        let deadline = clock::since_boot() + self.time_limit;
        let trouble = loop {
            match child.try_wait()? {
                Some(status) => return Ok((!status.success()).then(|| format!("failed ({status})"))),
                None if clock::since_boot() >= deadline => {
                    break Some(format!("took over {} seconds", self.time_limit.as_secs()));
                }
                None if pause(deadline) => {}
                None => break None,
            }
        };
        // It is not reaped, so the id is still its own.
        let _ = killpg(Pid::from_raw(child.id().cast_signed()), Signal::SIGKILL);
        // One that is stuck in the kernel, on a dead file system, must not take its caller with it.
        let _ = std::thread::Builder::new().spawn(move || child.wait());
        Ok(trouble)
    }
}

fn last_line(output: &File) -> Option<String> {
    let mut end = vec![0; REASON_BYTES as usize];
    let length = output.read_at(&mut end, output.metadata().ok()?.len().saturating_sub(REASON_BYTES)).ok()?;
    let line = end[..length].lines().map(<[u8]>::trim_ascii).rfind(|line| !line.is_empty())?;
    Some(line.to_str_lossy().replace(char::is_control, " "))
}
