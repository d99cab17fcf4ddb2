//! Finding the supervisors of an earlier MOM, and clearing up after one that is gone. All of it blocks.

use std::{
    ffi::OsStr,
    fs, io,
    os::unix::net::UnixStream,
    path::Path,
    sync::mpsc,
    thread,
    time::{Duration, Instant},
};

use nix::sys::signal::Signal;
use qorum_common::job_id::Run;
use qorum_proto::{End, ProcessMark, RunAssignment, RunProgress, end::Outcome};

use super::boot::is_same_kernel;
use crate::{
    disk,
    job_folder::JobFolder,
    process_tree::{KILL_PAUSE, Process, ProcessTree},
    record::Record,
    site::{Site, Slot},
    spool::Spool,
    table::failure,
};

/// How long to go on killing processes that do not die.
const KILL_PATIENCE: Duration = Duration::from_secs(10);

/// A record that names a run.
pub struct Found {
    pub slot: Slot,
    pub record: Record,
    pub assignment: RunAssignment,
    /// To its supervisor, if that is still there.
    pub stream: Option<UnixStream>,
    end: Option<End>,
}

impl Found {
    pub fn run(&self) -> Option<(Run, Option<End>)> {
        Some((self.assignment.run?.into(), self.end.clone()))
    }
}

pub fn survey(site: &Site, boot_id: &str) -> io::Result<Vec<Found>> {
    let mut found = Vec::new();
    for entry in fs::read_dir(site.records())? {
        let entry = entry?;
        let Some(slot) = entry.file_name().to_str().and_then(|name| name.parse().ok()) else { continue };
        let record = (entry.metadata()?.len() > 0).then(|| Record::open(&entry.path())).transpose()?;
        let assignment = record.as_ref().and_then(Record::read::<RunAssignment>);
        let Some((record, assignment)) = record.zip(assignment) else {
            remove_run_files(site, slot);
            fs::remove_file(entry.path())?;
            continue;
        };
        let stream = (assignment.boot_id == boot_id).then(|| UnixStream::connect(site.socket(slot)));
        let stream = stream.and_then(Result::ok);
        let end = if stream.is_none() { clear_up(site, slot, boot_id) } else { None };
        found.push(Found { slot, record, assignment, stream, end });
    }
    Ok(found)
}

/// Leaves nothing of a supervisor but its record, and returns the End of the last run that it was given.
pub fn clear_up(site: &Site, slot: Slot, boot_id: &str) -> Option<End> {
    let end = Record::open(&site.record(slot)).ok().and_then(|record| settle(site, slot, boot_id, &record));
    remove_run_files(site, slot);
    end
}

pub fn remove_run_files(site: &Site, slot: Slot) {
    site.cgroups.remove(slot);
    let _ = fs::remove_file(site.socket(slot));
    let _ = fs::remove_file(site.door(slot));
    JobFolder::of(site, slot).remove();
}

fn settle(site: &Site, slot: Slot, boot_id: &str, record: &Record) -> Option<End> {
    let assignment: RunAssignment = record.read()?;
    let run = Run::from(assignment.run?);
    let progress = record.read().filter(|progress: &RunProgress| progress.run == assignment.run);
    let mut end = match progress {
        Some(RunProgress { end: Some(end), .. }) => end,
        // Records are not synced, so after a reboot one may be behind.
        progress if assignment.boot_id != boot_id => {
            if is_same_kernel(&assignment.boot_id, boot_id) {
                assignment.supervisor.into_iter().for_each(kill_supervisor);
                kill_strays(
                    progress.and_then(|progress| progress.leader),
                    &JobFolder::of(site, slot).nodefile,
                );
            }
            failure(run, Outcome::Lost, "the node restarted")
        }
        Some(progress) => {
            kill_strays(progress.leader, &JobFolder::of(site, slot).nodefile);
            failure(run, Outcome::Lost, "its supervisor was killed")
        }
        None => failure(run, Outcome::NotLaunched, "its supervisor or MOM ended before starting it"),
    };
    // Before the End is reported, and its CPUs and GPUs go to another job.
    site.cgroups.remove(slot);
    disk::remove_as_owner(&site.tmpdir(run));
    finish_scratch(site, &assignment.job, &mut end);
    Spool { site, slot }.keep_undelivered(&assignment.job, run, &mut end);
    let _ = record.write(&RunProgress { run: assignment.run, leader: None, end: Some(end.clone()) });
    Some(end)
}

/// A shared file system that hangs must not hold up the node.
fn finish_scratch(site: &Site, job: &str, end: &mut End) {
    for root in &site.scratch {
        let (root, its_site, job) = (root.clone(), site.clone(), job.to_owned());
        let (sender, left) = mpsc::channel();
        thread::spawn(move || sender.send(root.finish_lost(&its_site, &job)));
        let note = left.recv_timeout(KILL_PATIENCE).ok().flatten().map(|path| site.note_of_scratch(&path));
        note.filter(|note| !end.note.contains(note)).inspect(|note| end.add_note(note));
    }
}

fn family<'a>(tree: &'a ProcessTree, head: &'a Process) -> impl Iterator<Item = &'a Process> {
    [head].into_iter().chain(tree.descendants(head.pid)).filter(|process| !process.is_dead)
}

pub fn kill_supervisor(supervisor: ProcessMark) {
    let tree = ProcessTree::scan();
    let victims = tree.find(supervisor).into_iter().flat_map(|head| family(&tree, head));
    victims.for_each(|victim| victim.signal(Signal::SIGKILL));
}

/// Kills a job whose supervisor is gone: the processes that have its node file in their environment, those
/// in its session once that is shown to be still the job's, and the descendants of both.
fn kill_strays(leader: Option<ProcessMark>, nodefile: &Path) {
    let has_nodefile = |process: &Process| {
        let variables = procfs::process::Process::new(process.pid).and_then(|process| process.environ());
        variables.is_ok_and(|all| all.get(OsStr::new("PBS_NODEFILE")).is_some_and(|path| path == nodefile))
    };
    let (mut session, started) = (None, Instant::now());
    while started.elapsed() < KILL_PATIENCE {
        let tree = ProcessTree::scan();
        let mut heads: Vec<_> = tree.all().filter(|process| has_nodefile(process)).collect();
        heads.extend(leader.and_then(|leader| tree.find(leader)));
        let proven =
            leader.map(|leader| leader.pid).filter(|id| heads.iter().any(|head| head.session == *id));
        session = session.or(proven);
        heads.extend(tree.all().filter(|process| Some(process.session) == session));
        heads.sort_by_key(|head| head.pid);
        heads.dedup_by_key(|head| head.pid);
        let victims: Vec<_> = heads.iter().flat_map(|head| family(&tree, head)).collect();
        if victims.is_empty() {
            return;
        }
        victims.iter().for_each(|victim| victim.signal(Signal::SIGKILL));
        thread::sleep(KILL_PAUSE.max(started.elapsed() / 4));
    }
}
