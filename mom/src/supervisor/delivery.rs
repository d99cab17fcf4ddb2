//! A job's output and staged files, and clearing up after it.

use std::{
    fs::{self, File},
    io::{self, Read, Seek},
    mem,
    path::Path,
    sync::{Arc, Mutex},
    time::Duration,
};

use anyhow::{Context, Result};
use qorum_common::transfer::{Manifest, open_output, path_of};
use qorum_proto::{End, HostPath, end::Outcome, file_request, scratch::Kind};

use super::{
    Supervisor,
    errand::shown,
    job::{Job, Output},
    waiting::Progress,
};
use crate::{disk, spool::Stream};

const NULL_DEVICE: &[u8] = b"/dev/null";
const PIECE_BYTES: u64 = 4 << 20;
/// For removing a job's files, of which there may be millions.
const REMOVAL_PATIENCE: Duration = Duration::from_secs(600);

impl Job {
    fn request(&self, stream: Stream, append: bool) -> file_request::Output {
        let name = format!("{}.{}", self.launch.job, stream.suffix());
        file_request::Output { name, mode: 0o666 & !self.launch.umask, append }
    }
}

impl Supervisor {
    /// A stream that cannot be written in place is spooled, and its delivery says what is wrong.
    pub(super) fn open_outputs(&mut self, job: &mut Job) -> Result<()> {
        let plans = Stream::BOTH.into_iter().zip([job.launch.output.clone(), job.launch.errors.clone()]);
        for (stream, plan) in plans.filter_map(|(stream, plan)| Some((stream, plan?))) {
            let Some(place) = plan.destination.as_ref().filter(|place| place.path != NULL_DEVICE) else {
                continue;
            };
            let (request, mut opened) = (job.request(stream, false), None);
            if plan.is_direct
                && let Some(path) = self.near(job, place)?
            {
                opened = self.as_owner(job, move |_| open_output(&path, &request).ok())?;
            }
            let (file, in_place) = match opened {
                Some((file, path)) => (file, Some(path)),
                None => (self.spool().create(stream, &job.account.owner)?, None),
            };
            job.outputs.push(Output { stream, file, plan, in_place });
        }
        Ok(())
    }

    pub(super) fn stage_in(&mut self, job: &mut Job) -> Result<()> {
        for item in mem::take(&mut job.launch.stage_in) {
            let (place, local) = (item.remote.unwrap_or_default(), job.jobdir.join(path_of(&item.local)));
            let made = Arc::new(Mutex::new(Manifest::default()));
            let (path, noted) = (place.path.clone(), Arc::clone(&made));
            let copied = self.errand(job, &place, move |wire| {
                wire.get(path.clone(), &local, &mut noted.lock().expect("no holder panics"))
            });
            job.staged_in.extend(made.try_lock().map(|mut made| mem::take(&mut *made)));
            copied.with_context(|| format!("cannot stage in {}", shown(&place)))?;
        }
        job.wire = None;
        Ok(())
    }

    /// All that follows the job's last process, or a launch that failed.
    pub(super) fn wind_up(&mut self, job: &mut Job, end: &mut End) {
        self.run_epilogue(job, end);
        if fs::remove_dir(&job.tmpdir).is_err() && job.tmpdir.exists() {
            self.tell_exited(end, false);
            let tmpdir = job.tmpdir.clone();
            self.is_spent |= !self
                .patiently(job, REMOVAL_PATIENCE, move |_| disk::remove_as_owner(&tmpdir))
                .unwrap_or(false);
        }
        let has_run = end.outcome() == Outcome::Exited;
        let has_shared = job.scratch.iter().any(|folder| folder.root.kind() == Kind::Shared);
        let has_own = job.launch.has_sandbox || !job.staged_in.is_empty();
        let has_delivery = !job.outputs.is_empty() || (has_run && !job.launch.stage_out.is_empty());
        if !job.launch.is_sister && (has_delivery || has_shared || has_own) {
            self.tell_exited(end, true);
            while !job.is_superseded && !job.may_deliver {
                self.listen(job, None);
            }
            // Unless the run is current, its successor may be using these very files.
            if !job.is_superseded {
                self.deliver(job, end);
                let is_staged = !has_run || self.stage_out(job, end);
                self.remove_own_files(job, end, is_staged);
            }
        } else if !job.scratch.is_empty() {
            self.tell_exited(end, false);
        }
        job.wire = None;
        if job.launch.output.is_some() || job.launch.errors.is_some() {
            self.is_spent |=
                (has_delivery || !has_run) && !self.spool().keep_undelivered(&job.launch.job, job.run, end);
        }
        self.finish_scratch(job, end);
    }

    fn deliver(&mut self, job: &mut Job, end: &mut End) {
        tell_the_untold(job);
        let (mut last_delivered, is_emptied) = (None, self.empty_errors_first(job));
        for Output { stream, file, plan, in_place } in mem::take(&mut job.outputs) {
            let is_dropped = plan.is_dropped_on_success && end.exit_status == 0;
            let place = plan.destination.unwrap_or_default();
            let request = job.request(
                stream,
                last_delivered.as_ref() == Some(&place) || (is_emptied && stream == Stream::Error),
            );
            let delivered = match in_place {
                Some(path) if is_dropped => {
                    self.as_owner(job, move |_| _ = path.is_file() && fs::remove_file(path).is_ok())
                }
                Some(_) => Ok(()),
                None if is_dropped => Ok(()),
                None => self
                    .copy_output(job, file, &place, request)
                    .inspect(|()| last_delivered = Some(place.clone())),
            };
            match delivered {
                Ok(()) => self.spool().discard(stream),
                Err(error) => end.add_note(&format!("cannot write {}: {error:#}", shown(&place))),
            }
        }
    }

    /// Two paths that end alike may be one file. Appending the errors is right either way, once that is empty.
    fn empty_errors_first(&mut self, job: &mut Job) -> bool {
        let places = job.outputs.iter().filter(|it| it.in_place.is_none() && !it.plan.is_dropped_on_success);
        let places: Vec<HostPath> = places.filter_map(|output| output.plan.destination.clone()).collect();
        let [output, errors] = &places[..] else { return false };
        let is_alike =
            output != errors && path_of(&output.path).file_name() == path_of(&errors.path).file_name();
        let request = job.request(Stream::Error, false);
        is_alike
            && self
                .null
                .try_clone()
                .is_ok_and(|nothing| self.copy_output(job, nothing, errors, request).is_ok())
    }

    fn copy_output(
        &mut self,
        job: &mut Job,
        file: File,
        place: &HostPath,
        request: file_request::Output,
    ) -> Result<()> {
        if let Some(path) = self.near(job, place)? {
            return Ok(self.as_owner(job, move |progress| copy(&file, &path, &request, progress))??);
        }
        let path = place.path.clone();
        self.errand(job, place, move |wire| {
            let _ = (&file).rewind();
            wire.put_output(path.clone(), request.clone(), &file)
        })
    }

    /// Says whether all of it has arrived.
    fn stage_out(&mut self, job: &mut Job, end: &mut End) -> bool {
        let (mut sent, mut is_whole) = (Vec::new(), true);
        for item in mem::take(&mut job.launch.stage_out) {
            let (place, local) = (item.remote.unwrap_or_default(), job.jobdir.join(path_of(&item.local)));
            let (source, path) = (local.clone(), place.path.clone());
            match self.errand(job, &place, move |wire| wire.put(&source, path.clone())) {
                // Under the same name on both hosts, it is most likely the same file.
                Ok(_) if local == job.account.home.join(path_of(&place.path)) => {}
                Ok(manifest) => sent.push(manifest),
                Err(error) => {
                    let from = format!("{}:{}", self.site.node, local.display());
                    end.add_note(&format!("cannot stage out {from} to {}: {error:#}", shown(&place)));
                    is_whole = false;
                }
            }
        }
        job.staged_in.append(&mut sent);
        is_whole
    }

    /// If some of its results did not get out, everything stays where it is.
    fn remove_own_files(&mut self, job: &mut Job, end: &mut End, is_staged: bool) {
        let (staged, sandbox) =
            (mem::take(&mut job.staged_in), job.launch.has_sandbox.then(|| job.jobdir.clone()));
        if !is_staged {
            return end.add_note(&format!(
                "its files are kept in {}:{}",
                self.site.node,
                job.jobdir.display()
            ));
        } else if staged.is_empty() && sandbox.is_none() {
            return;
        }
        let owner = job.account.owner.clone();
        let _ = self.patiently(job, REMOVAL_PATIENCE, move |_| {
            owner.assume().map(|()| {
                staged.into_iter().for_each(Manifest::remove_untouched);
                sandbox.map(|sandbox| disk::remove_tree(&sandbox))
            })
        });
    }

    fn finish_scratch(&mut self, job: &mut Job, end: &mut End) {
        let has_say_over_shared = mem::take(&mut job.may_deliver) && !job.is_superseded;
        for folder in mem::take(&mut job.scratch) {
            let (site, path) = (Arc::clone(&self.site), folder.path.clone());
            if (folder.root.kind() != Kind::Shared || has_say_over_shared)
                && self.patiently(job, REMOVAL_PATIENCE, move |_| folder.finish(&site)).unwrap_or(true)
            {
                end.add_note(&self.site.note_of_scratch(&path));
            }
        }
    }
}

/// A job that has filled the disk with its output loses the very end of that, to make room for the reason.
fn tell_the_untold(job: &mut Job) {
    const ROOM_BYTES: u64 = 64 << 10;
    let untold = mem::take(&mut job.untold);
    if untold.is_empty() || job.write(Stream::Error, untold.as_bytes()) {
        return;
    }
    let spooled = job.outputs.iter().filter(|output| output.in_place.is_none());
    let lengths = spooled.filter_map(|output| Some((output.file.metadata().ok()?.len(), &output.file)));
    if let Some((length, file)) =
        lengths.filter(|(length, _)| *length > 16 * ROOM_BYTES).max_by_key(|(length, _)| *length)
    {
        let _ = file.set_len(length - ROOM_BYTES);
        job.write(Stream::Error, untold.as_bytes());
    }
}

fn copy(
    mut spooled: &File,
    path: &Path,
    request: &file_request::Output,
    progress: &Progress,
) -> io::Result<()> {
    let (mut target, _) = open_output(path, request)?;
    spooled.rewind()?;
    for _ in 0..spooled.metadata()?.len().div_ceil(PIECE_BYTES) {
        io::copy(&mut spooled.take(PIECE_BYTES), &mut target)?;
        progress.step()?;
    }
    // NFS reports a full disk or quota only now, and dropping the file would hide that.
    Ok(nix::unistd::close(target)?)
}
