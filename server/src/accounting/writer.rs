//! The thread that writes the accounting files.

use std::{
    fs::{self, File},
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
    sync::{Arc, mpsc},
    thread,
    time::{Duration, Instant},
};

use anyhow::Result;
use nix::fcntl::{AT_FDCWD, RenameFlags, renameat2};
use qorum_common::files;
use qorum_state::Record;

use super::{AUDIT, Mark, format::Scribe};
use crate::disk::Space;

/// It lets work gather for this long, so that it wakes once for many jobs.
const GATHER: Duration = Duration::from_millis(200);
/// A mark costs syncs, which would delay those of the log.
const MARK_INTERVAL: Duration = Duration::from_secs(10);

pub enum Work {
    Records(u64, Vec<(i64, Record)>),
    Settle(u64, mpsc::Sender<Result<Mark>>),
    Replace(PathBuf, mpsc::Sender<Result<()>>),
}

pub struct Writer {
    folder: PathBuf,
    space: Arc<Space>,
    scribe: Scribe,
    saved: Mark,
    /// As far as the files are written.
    written: Mark,
    /// The last entry that is written or pending.
    index: u64,
    /// Lines for each day, with the last entry among them. They wait here while the disk is full.
    pending: Vec<(String, Vec<u8>, u64)>,
    file: Option<File>,
}

impl Writer {
    pub fn new(folder: PathBuf, mark: Mark, server: &str, space: Arc<Space>) -> Self {
        let (scribe, index) = (Scribe::new(server), mark.index);
        Self {
            folder,
            space,
            scribe,
            saved: mark.clone(),
            written: mark,
            index,
            pending: Vec::new(),
            file: None,
        }
    }

    pub fn run(mut self, queue: &mpsc::Receiver<Work>) {
        let (mut marked, mut has_failed) = (Instant::now(), false);
        loop {
            let is_done = self.pending.is_empty() && self.written == self.saved;
            let first = match queue.recv_timeout(if is_done { Duration::MAX } else { MARK_INTERVAL }) {
                Err(mpsc::RecvTimeoutError::Disconnected) => return,
                first => first.ok(),
            };
            if matches!(first, Some(Work::Records(..))) {
                thread::sleep(GATHER);
            }
            first.into_iter().chain(queue.try_iter()).for_each(|work| self.take(work));
            if self.space.has_room_to_spare(self.pending.iter().map(|(_, lines, _)| lines.len() as u64).sum())
            {
                let is_due = marked.elapsed() >= MARK_INTERVAL;
                marked = if is_due { Instant::now() } else { marked };
                let failure = self.write().and_then(|()| if is_due { self.mark() } else { Ok(()) }).err();
                if !std::mem::replace(&mut has_failed, failure.is_some()) {
                    failure.inspect(|error| tracing::error!("cannot write accounting for now: {error:#}"));
                }
            }
        }
    }

    fn take(&mut self, work: Work) {
        match work {
            Work::Records(index, _) if index <= self.index => {}
            Work::Records(index, records) => {
                self.index = index;
                records.iter().for_each(|(time, record)| self.note(*time, record));
            }
            Work::Settle(index, done) => {
                self.index = self.index.max(index);
                let _ = done.send(self.write().and_then(|()| self.mark()).map(|()| self.saved.clone()));
            }
            Work::Replace(incoming, done) => drop(done.send(self.replace(&incoming))),
        }
    }

    fn note(&mut self, time: i64, record: &Record) {
        if let Record::Configured(change) = record {
            return tracing::info!(target: AUDIT, "configuration changed by {change}");
        }
        // If the clock goes back, a day that is over stays closed.
        let (last, day) =
            (self.pending.last().map_or(&self.written.day, |(day, ..)| day), self.scribe.day(time));
        if self.pending.is_empty() || day > last.as_str() {
            self.pending.push((day.max(last).to_owned(), Vec::new(), 0));
        }
        let (_, lines, index) = self.pending.last_mut().expect("there is one now");
        self.scribe.write(time, record, lines);
        *index = self.index;
    }

    /// It can be tried again after any failure.
    fn write(&mut self) -> Result<()> {
        while let Some((day, ..)) = self.pending.first() {
            if *day != self.written.day {
                let (day, length) =
                    (day.clone(), fs::metadata(self.folder.join(day)).map_or(0, |file| file.len()));
                self.mark()?;
                (self.written.day, self.written.length, self.file) = (day, length, None);
            }
            if self.file.is_none() {
                self.mark()?;
                let file = File::options()
                    .write(true)
                    .create(true)
                    .truncate(false)
                    .open(self.folder.join(&self.written.day))?;
                self.written.length = self.written.length.min(file.metadata()?.len());
                file.set_len(self.written.length)?;
                self.file = Some(file);
            }
            let (_, lines, index) = &self.pending[0];
            self.file.as_ref().expect("it is open").write_all_at(lines, self.written.length)?;
            (self.written.length, self.written.index) = (self.written.length + lines.len() as u64, *index);
            self.pending.remove(0);
        }
        self.written.index = self.index;
        Ok(())
    }

    fn mark(&mut self) -> Result<()> {
        files::create_private_folder(&self.folder)?;
        if self.written != self.saved {
            self.file.as_ref().map(File::sync_data).transpose()?;
            self.written.save(&self.folder)?;
            self.saved = self.written.clone();
        }
        Ok(())
    }

    fn replace(&mut self, incoming: &Path) -> Result<()> {
        let mark = Mark::load(incoming)?;
        files::create_private_folder(&self.folder)?;
        for own in fs::read_dir(&self.folder)?.flatten().filter(|own| *own.file_name() < *mark.day) {
            let _ = fs::hard_link(own.path(), incoming.join(own.file_name()));
        }
        File::open(incoming)?.sync_all()?;
        renameat2(AT_FDCWD, incoming, AT_FDCWD, &self.folder, RenameFlags::RENAME_EXCHANGE)?;
        (self.index, self.saved, self.written, self.file) = (mark.index, mark.clone(), mark, None);
        self.pending.clear();
        File::open(self.folder.parent().unwrap_or(&self.folder))?.sync_all()?;
        Ok(fs::remove_dir_all(incoming)?)
    }
}
