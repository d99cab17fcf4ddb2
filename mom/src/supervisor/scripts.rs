//! The prologue and the epilogue, with the arguments that PBS gives them.

use std::{
    io::{Read, Seek},
    path::Path,
};

use anyhow::{Result, bail};
use nix::sys::prctl;
use qorum_common::{duration::Seconds, environment, size::Size, transfer::path_of};
use qorum_proto::End;

use super::{Supervisor, job::Job};
use crate::{site_script::Script, spool::Stream};

/// How much of what a script prints goes to the job's output.
const SHOWN_BYTES: u64 = 1 << 20;

impl Supervisor {
    pub(super) fn run_prologue(&mut self, job: &mut Job) -> Result<()> {
        if let Some(path) = self.site.config.prologue.clone() {
            self.run_script(job, "prologue", &path, &[]);
            if let Some(fault) = &job.node_fault {
                bail!("{fault}");
            }
        }
        job.needs_epilogue = true;
        job.check_wanted()
    }

    pub(super) fn run_epilogue(&mut self, job: &mut Job, end: &End) {
        let Some(path) = self.site.config.epilogue.clone().filter(|_| job.needs_epilogue) else { return };
        let variable = |name: &str| {
            let found = environment::variables(&job.launch.job_variables)
                .find(|(known, _)| *known == name.as_bytes());
            found.map_or("null".into(), |(_, value)| String::from_utf8_lossy(value).into_owned())
        };
        let usage = end.usage.clone().unwrap_or_default();
        let (cput, walltime) = (Seconds(usage.cput_seconds()), Seconds(usage.walltime_millis / 1000));
        let [mem, vmem] = [usage.mem_bytes, usage.vmem_bytes].map(Size::in_kb);
        let more = [
            variable("PBS_JOBNAME"),
            usage.session_id.to_string(),
            job.launch.requested.clone(),
            format!("cput={cput},mem={mem},vmem={vmem},walltime={walltime}"),
            variable("PBS_QUEUE"),
            variable("PBS_ACCOUNT"),
            end.exit_status.to_string(),
        ];
        self.tell_exited(end, false);
        self.run_script(job, "epilogue", &path, &more);
    }

    /// A failure is the node's.
    fn run_script(&mut self, job: &mut Job, role: &str, path: &Path, more: &[String]) {
        let mut script = Script::new(role, path, self.site.config.script_time_limit());
        let command = script.command.args([&job.launch.job, &job.launch.user, &job.launch.group]).args(more);
        command.envs(
            environment::variables(&job.launch.job_variables)
                .map(|(name, value)| (path_of(name), path_of(value))),
        );
        command
            .env("PBS_NODEFILE", &self.folder.nodefile)
            .env("PBS_JOBDIR", &job.jobdir)
            .env("PBS_TMPDIR", &job.tmpdir);
        command.env("QORUM_IS_SISTER", if job.launch.is_sister { "1" } else { "0" });
        command.envs(job.scratch.first().map(|scratch| ("SCRATCHDIR", &scratch.path)));
        // What the script leaves running is not the job's.
        let _ = prctl::set_child_subreaper(false);
        let ran = script.run(|deadline| {
            self.listen(job, Some(deadline));
            job.is_over || job.kills.is_empty()
        });
        let _ = prctl::set_child_subreaper(true);
        let mut printed = Vec::new();
        if let Some(mut output) = ran.output.filter(|_| ran.failure.is_none()) {
            let _ = output.rewind().and_then(|()| output.take(SHOWN_BYTES).read_to_end(&mut printed));
        }
        job.write(Stream::Output, &printed);
        // One that was killed may not be reaped yet, and would be taken for a process of the next job.
        self.is_spent |= ran.failure.is_some();
        job.node_fault = ran.failure.map(|failure| format!("{failure} (for job {})", job.launch.job));
    }
}
