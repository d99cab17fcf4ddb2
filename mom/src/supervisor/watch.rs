//! Watching a job from its start until the last of its processes is gone.

use std::{mem, os::unix::process::ExitStatusExt, sync::mpsc::Receiver, time::Duration};

use bytes::Bytes;
use nix::sys::signal::Signal;
use qorum_common::{
    exit_status::{self, killed_for},
    resource,
    size::Size,
};
use qorum_proto::{End, Kill, RunUnderway, notice, traffic};

use super::{
    Supervisor,
    command_line::bytes,
    disks::Disks,
    job::Job,
    meter::Meter,
    spawn,
    waiting::{STALL_LIMIT, in_background},
};
use crate::{
    cgroup::{Cgroup, Controller},
    clock,
    process_tree::{self, KILL_PAUSE, ProcessTree},
    spool::Stream,
    table::News,
};

/// The MOM hears nothing of a shorter job but its end. From there the pause between looks doubles.
const FIRST_LOOK: Duration = Duration::from_millis(100);
const LOOK_INTERVAL: Duration = Duration::from_secs(1);
/// With the wait for the MOM's next ping, this keeps `resources_used` under five seconds old.
const LONGEST_LOOK_INTERVAL: Duration = Duration::from_millis(2500);
/// A look is followed by a pause this many times as long as it took.
const PAUSE_FACTOR: u32 = 20;
/// The kernel raises its alarm just before it counts its kill.
const OOM_DELAY: Duration = Duration::from_millis(200);
/// Lets the likes of `exec > >(tee log)` write out what they hold when a script ends.
const LEFTOVER_GRACE: Duration = Duration::from_millis(250);
/// How long to wait for processes that SIGKILL does not end, as on a hung device.
const UNKILLABLE_AFTER: Duration = Duration::from_secs(10);

/// The end of an interactive job whose terminal is gone.
pub fn hang_up(reason: &str) -> Kill {
    let exit_status = Some(exit_status::signalled(Signal::SIGHUP as i32));
    Kill { reason: format!("job killed: {reason}"), exit_status, delay_seconds: 2, ..Kill::default() }
}

struct Watch {
    meter: Meter,
    next_look: Duration,
    /// Until a look at them is under way, and when the next may begin.
    disks: Option<(Disks, Duration)>,
    disks_seen: Option<Receiver<(Disks, Duration)>>,
    in_shm: u64,
    expects_oom_until: Option<Duration>,
    suspended_since: Option<Duration>,
    last_notice: u64,
    /// For a sister: the script may still send it tasks, to tidy up with.
    awaits_script: bool,
    /// Set once the job is on its way out: when the next SIGKILL is due.
    kill_at: Option<Duration>,
    killing_since: Option<Duration>,
    /// The first reason that it was killed for, with the status for that.
    verdict: Option<(i32, String)>,
}

impl Watch {
    fn terminate(&mut self, delay: Duration) {
        if self.kill_at.is_none() && !delay.is_zero() {
            let tree = ProcessTree::scan();
            // A stopped process would not act on SIGTERM.
            for signal in [Signal::SIGTERM, Signal::SIGCONT] {
                tree.own_descendants().iter().for_each(|process| process.signal(signal));
            }
        }
        let time = clock::since_boot() + delay;
        self.kill_at = Some(self.kill_at.map_or(time, |planned| planned.min(time)));
    }

    fn condemn(&mut self, job: &mut Job, exit_status: i32, line: String, delay: Duration) {
        if self.verdict.is_none() {
            job.tell_owner(&line);
            self.verdict = Some((exit_status, line));
        }
        self.awaits_script = false;
        self.terminate(delay);
    }

    /// Time that it spends suspended does not count.
    fn walltime(&self, job: &Job, now: Duration) -> Duration {
        self.suspended_since.unwrap_or(now).saturating_sub(job.started)
    }

    fn walltime_ends(&self, job: &Job) -> Option<Duration> {
        let is_counting = self.kill_at.is_none() && self.suspended_since.is_none() && !job.launch.is_sister;
        Duration::from_secs(job.steer.walltime_seconds.filter(|_| is_counting)?).checked_add(job.started)
    }

    /// False once no process is left.
    fn reap(&mut self, job: &mut Job) -> bool {
        loop {
            let reaped = match spawn::reap() {
                Ok(Some(reaped)) => reaped,
                Ok(None) => return true,
                Err(_) => return false,
            };
            self.meter.count(&reaped);
            let status = reaped
                .status
                .code()
                .or(reaped.status.signal().map(exit_status::signalled))
                .unwrap_or_default();
            job.tasks.end(reaped.pid, status);
            if job.leader.take_if(|leader| *leader == reaped.pid).is_some() {
                job.exit_status = status;
                // After a SIGTERM, the others keep the whole of their delay to tidy up in.
                self.kill_at.get_or_insert(clock::since_boot() + LEFTOVER_GRACE);
            }
        }
    }

    fn out_of_memory(&mut self, job: &mut Job, cgroup: &Cgroup) {
        let limit = cgroup.limits.mem_bytes;
        let charged = cgroup.peak_charge_bytes().unwrap_or(limit);
        let is_own_limit = !cgroup.has(Controller::Memory) || charged >= limit / 10 * 9;
        if is_own_limit {
            self.meter.usage.mem_bytes = self.meter.usage.mem_bytes.max(limit);
        }
        let (peak, asked) = (Size::in_kb(self.meter.usage.mem_bytes), Size::from_bytes(job.share.mem_bytes));
        let over = killed_for(resource::MEM, peak, Size::in_kb(limit));
        let line = match is_own_limit {
            false => format!("job killed: the node ran out of memory; its peak was {peak} of mem={asked}"),
            true if job.share.is_default_mem => format!(
                "{over}; mem={asked} was the default: ask for more with -l mem=SIZE, or mem= in its select"
            ),
            true => format!("{over}; it had mem={asked}"),
        };
        self.condemn(job, exit_status::OVER_MEM, line, Duration::ZERO);
    }

    /// Holds the job to the limits that only a look can tell it has passed.
    fn judge(&mut self, job: &mut Job, cgroup: &Cgroup) {
        let (Meter { usage, process_mem_bytes, threads, .. }, share) = (&self.meter, &job.share);
        let over = |name, used, limit: Option<u64>| {
            limit
                .filter(|limit| used > *limit)
                .map(|limit| killed_for(name, Size::in_kb(used), Size::in_kb(limit)))
        };
        let cput = share.cput_seconds.filter(|limit| usage.cput_millis > limit.saturating_mul(1000));
        let processes = u64::from(cgroup.limits.processes);
        let breaches = [
            (exit_status::OVER_MEM, over(resource::PMEM, *process_mem_bytes, share.pmem_bytes)),
            (exit_status::OVER_VMEM, over(resource::VMEM, usage.vmem_bytes, share.vmem_bytes)),
            (
                exit_status::OVER_CPUT,
                cput.map(|limit| killed_for(resource::CPUT, usage.cput_millis.div_ceil(1000), limit)),
            ),
            (
                exit_status::KILLED,
                (*threads > processes && !cgroup.has(Controller::Pids))
                    .then(|| killed_for("processes", threads, processes)),
            ),
        ];
        if !cgroup.has(Controller::Memory) && self.meter.sampled_mem_bytes > cgroup.limits.mem_bytes {
            self.out_of_memory(job, cgroup);
        } else if let Some((status, Some(line))) = breaches.into_iter().find(|(_, line)| line.is_some()) {
            let delay = if status == exit_status::KILLED { Duration::ZERO } else { job.kill_delay() };
            self.condemn(job, status, line, delay);
        }
    }

    fn take_disks(&mut self, job: &mut Job, mut disks: Disks, next: Duration) {
        if let Some(line) = disks.complaint.take() {
            self.condemn(job, exit_status::OVER_DISK, line, Duration::ZERO);
        }
        (self.in_shm, self.disks) = (disks.in_shm, Some((disks, next)));
    }
}

impl Job {
    fn kill_delay(&self) -> Duration {
        Duration::from_secs(self.launch.kill_delay_seconds.into())
    }
}

impl Supervisor {
    fn cgroup(&mut self) -> &mut Cgroup {
        self.cgroup.as_mut().expect("a job has one from its launch")
    }

    pub(super) fn watch(&mut self, job: &mut Job) -> End {
        let mut watch = Watch {
            meter: Meter::default(),
            // The first node waits to hear that a sister is ready.
            next_look: job.started + if job.launch.is_sister { Duration::ZERO } else { FIRST_LOOK },
            disks: None,
            disks_seen: None,
            in_shm: 0,
            expects_oom_until: None,
            suspended_since: None,
            last_notice: 0,
            awaits_script: job.launch.is_sister,
            kill_at: None,
            killing_since: None,
            verdict: None,
        };
        watch.meter.usage.session_id = job.leader.map_or(0, |leader| leader.as_raw() as u32);
        watch.meter.usage.jobdir = Bytes::copy_from_slice(bytes(&job.jobdir));
        let is_gone = self.wait_for_processes(job, &mut watch);
        let walltime = watch.walltime(job, clock::since_boot());
        watch.meter.settle(self.cgroup());
        if self.cgroup().has_oom_kill() {
            watch.out_of_memory(job, self.cgroup());
        }
        self.look_at_disks_once_more(job, &mut watch);

        let unkilled = job.leader.map(|_| exit_status::KILLED);
        let (exit_status, note) =
            watch.verdict.unwrap_or((unkilled.unwrap_or(job.exit_status), String::new()));
        job.terminal.take().inspect(|terminal| terminal.tell(traffic::Kind::ExitStatus(exit_status)));
        let usage = Some(watch.meter.report(walltime));
        let mut end = End { run: Some(job.run.into()), exit_status, usage, note, ..End::default() };
        if !is_gone {
            self.is_spent = true;
            end.add_note(&format!("some of its processes on {} could not be killed", self.site.node));
        }
        end
    }

    /// Returns whether they are all gone. A sister waits for more until it is told to stop.
    fn wait_for_processes(&mut self, job: &mut Job, watch: &mut Watch) -> bool {
        loop {
            self.obey(job, watch);
            self.serve_calls(job, watch.killing_since.is_none(), watch.suspended_since.is_some());
            if !watch.reap(job) && (!watch.awaits_script || watch.killing_since.is_some()) {
                return true;
            }
            let now = clock::since_boot();
            if (watch.expects_oom_until.is_some() || now >= watch.next_look) && self.cgroup().has_oom_kill() {
                watch.expects_oom_until = None;
                watch.out_of_memory(job, self.cgroup());
            }
            if now >= watch.next_look {
                self.look(job, watch, now);
            }
            if let Some((disks, next)) = watch.disks_seen.as_ref().and_then(|seen| seen.try_recv().ok()) {
                watch.take_disks(job, disks, next);
            }
            if let Some(end) = watch.walltime_ends(job).filter(|end| *end <= now) {
                let (used, limit) = ((now - job.started).as_secs() + 1, (end - job.started).as_secs());
                watch.condemn(
                    job,
                    exit_status::OVER_WALLTIME,
                    killed_for(resource::WALLTIME, used, limit),
                    job.kill_delay(),
                );
            }
            if !self.kill_if_due(watch) {
                return false;
            }
            watch.expects_oom_until.take_if(|until| *until <= now);
            let oom_check = watch.expects_oom_until.map(|_| now + Duration::from_millis(1));
            let deadline = [Some(watch.next_look), watch.walltime_ends(job), watch.kill_at, oom_check];
            if self.listen(job, deadline.into_iter().flatten().min()) {
                watch.expects_oom_until = Some(clock::since_boot() + OOM_DELAY);
            }
        }
    }

    /// False once it is clear that what is left will not die.
    fn kill_if_due(&mut self, watch: &mut Watch) -> bool {
        let now = clock::since_boot();
        if watch.kill_at.is_none_or(|due| now < due) {
            return true;
        }
        self.cgroup().kill();
        ProcessTree::scan().kill_own_descendants();
        let spent = now - *watch.killing_since.get_or_insert(now);
        watch.kill_at = Some(now + spent.max(KILL_PAUSE));
        spent < UNKILLABLE_AFTER
    }

    fn look(&mut self, job: &mut Job, watch: &mut Watch, now: Duration) {
        if watch.suspended_since.is_some() {
            // Its owner may have woken it.
            process_tree::stop_descendants();
        }
        watch.meter.look(self.cgroup(), watch.in_shm);
        watch.judge(job, self.cgroup());
        let usage = Some(watch.meter.report(watch.walltime(job, now)));
        self.line.tell_if_room(News::Underway(RunUnderway { usage }));
        let usual = now.saturating_sub(job.started).clamp(FIRST_LOOK, LOOK_INTERVAL);
        watch.next_look =
            now + (PAUSE_FACTOR * (clock::since_boot() - now)).clamp(usual, LONGEST_LOOK_INTERVAL);

        if watch.disks_seen.is_none() && watch.disks.is_none() {
            let watches_shm = !self.cgroup().has(Controller::Memory);
            watch.disks = Some((self.disks(job, watches_shm), now));
        }
        if let Some((disks, _)) = watch.disks.take_if(|(_, due)| *due <= now) {
            let pids = watch.meter.pids.clone();
            let look = move || (disks.look(&pids), now + PAUSE_FACTOR * (clock::since_boot() - now));
            watch.disks_seen = in_background(look).ok();
        }
    }

    /// So that it does not depend on the timing of looks whether a job that wrote too much has failed.
    fn look_at_disks_once_more(&mut self, job: &mut Job, watch: &mut Watch) {
        let config = &self.site.config;
        let has_limit =
            !job.scratch.is_empty() || config.tmp_limit.is_some() || config.output_limit.is_some();
        if watch.verdict.is_some()
            || watch.kill_at.is_some_and(|_| job.is_superseded)
            || !(has_limit || job.exit_status != 0)
        {
            return;
        }
        let disks = self.disks(job, false);
        let disks = if job.exit_status == 0 { disks.with_limits_only() } else { disks };
        job.is_over = true;
        if !disks.is_empty()
            && let Ok(disks) = self.patiently(job, STALL_LIMIT / 3, move |_| disks.look(&[]))
        {
            watch.take_disks(job, disks, Duration::ZERO);
        }
    }

    /// Acts on what the MOM has ordered since the last time.
    fn obey(&mut self, job: &mut Job, watch: &mut Watch) {
        if job.tasks.take_hang_ups(job.leader) {
            job.kills.push(hang_up("its qsub went away"));
        }
        for kill in mem::take(&mut job.kills) {
            let delay = Duration::from_secs(kill.delay_seconds.into());
            match kill.exit_status {
                _ if job.launch.is_sister || kill.reason.is_empty() || watch.verdict.is_some() => {}
                Some(exit_status) => watch.condemn(job, exit_status, kill.reason, delay),
                None if watch.kill_at.is_none() => job.tell_owner(&format!("job killed: {}", kill.reason)),
                None => {}
            }
            // An interactive shell ignores SIGTERM.
            if job.terminal.is_some() {
                job.leader.inspect(|leader| _ = nix::sys::signal::kill(*leader, Signal::SIGHUP));
            }
            watch.terminate(delay);
            watch.awaits_script &= kill.script_may_run;
        }
        match (job.steer.is_suspended && watch.kill_at.is_none(), watch.suspended_since) {
            (true, None) => {
                process_tree::stop_descendants();
                self.claims.release_cpus();
                watch.suspended_since = Some(clock::since_boot());
            }
            (false, Some(since)) => {
                if watch.kill_at.is_none() {
                    self.pin_again(job);
                }
                // Children first, so that no shell finds one of its own stopped.
                ProcessTree::scan()
                    .own_descendants()
                    .iter()
                    .rev()
                    .for_each(|process| process.signal(Signal::SIGCONT));
                (job.started, watch.suspended_since) = (job.started + (clock::since_boot() - since), None);
            }
            _ => {}
        }
        for notice in mem::take(&mut job.steer.notices).into_iter().filter(|_| !job.launch.is_sister) {
            if notice.number > watch.last_notice {
                watch.last_notice = notice.number;
                let wakes = |kind: &_| {
                    watch.suspended_since.is_some() && *kind == notice::Kind::Signal(Signal::SIGCONT as u32)
                };
                notice.kind.into_iter().filter(|kind| !wakes(kind)).for_each(|kind| give_notice(job, kind));
            }
        }
    }
}

fn give_notice(job: &Job, notice: notice::Kind) {
    match notice {
        notice::Kind::Signal(number) => ProcessTree::scan()
            .own_descendants()
            .iter()
            .for_each(|process| process.send(number.cast_signed())),
        notice::Kind::Message(message) => {
            let line = [&message.text, &b"\n"[..]].concat();
            // Joined streams, or a terminal, get it once.
            let is_one_stream = job.launch.output.is_none() || job.launch.errors.is_none();
            if message.to_output {
                job.write(Stream::Output, &line);
            }
            if message.to_errors && !(message.to_output && is_one_stream) {
                job.write(Stream::Error, &line);
            }
        }
    }
}
