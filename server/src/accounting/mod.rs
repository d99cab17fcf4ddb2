//! The accounting files: one for each day, in PBS's format, which every head writes from applied entries.
//!
//! A mark says how far the files are on stable storage: up to which entry, and the length of the last file
//! then. A start cuts that file back to the mark, and replaying the log writes the rest again.

mod format;
pub mod report;
mod writer;

use std::{
    fs::{self, File},
    io::{Read, Write},
    path::{Path, PathBuf},
    sync::{Arc, mpsc},
    thread,
};

use anyhow::{Context, Result, ensure};
use qorum_common::files;
use qorum_proto::AccountingPiece;
use qorum_state::Record;

use crate::disk::Space;
use writer::{Work, Writer};

/// The target of the lines that are logged at any level.
pub const AUDIT: &str = "audit";
const MARK_FILE: &str = ".mark";
const PIECE_BYTES: u64 = 1 << 20;

pub struct Books {
    folder: PathBuf,
    work: mpsc::Sender<Work>,
}

#[derive(Clone, Default, PartialEq)]
pub struct Mark {
    index: u64,
    /// `YYYYMMDD`, or empty before the first record.
    day: String,
    length: u64,
}

impl Mark {
    fn load(folder: &Path) -> Result<Self> {
        let path = folder.join(MARK_FILE);
        if !path.exists() {
            return Ok(Self::default());
        }
        let text = fs::read_to_string(&path)?;
        let [index, day, length] = text.split(' ').collect::<Vec<_>>()[..] else {
            anyhow::bail!("{} is garbled", path.display())
        };
        Ok(Self { index: index.parse()?, day: day.into(), length: length.parse()? })
    }

    fn text(&self) -> String {
        format!("{} {} {}", self.index, self.day, self.length)
    }

    fn save(&self, folder: &Path) -> Result<()> {
        Ok(files::write_private(&folder.join(MARK_FILE), self.text())?)
    }
}

fn is_day(name: &str) -> bool {
    name.len() == 8 && name.bytes().all(|byte| byte.is_ascii_digit())
}

impl Books {
    pub fn open(folder: PathBuf, server: &str, space: Arc<Space>) -> Result<Self> {
        let mark = Mark::load(&folder).context("cannot tell how far the accounting files go")?;
        let ((work, queue), writer) = (mpsc::channel(), Writer::new(folder.clone(), mark, server, space));
        thread::Builder::new().name("accounting".into()).spawn(move || writer.run(&queue))?;
        Ok(Self { folder, work })
    }

    pub fn add(&self, index: u64, records: Vec<(i64, Record)>) {
        let _ = self.work.send(Work::Records(index, records));
    }

    /// Waits until all that was added, which is everything up to this index, is on stable storage.
    pub fn settle(&self, index: u64) -> Result<Mark> {
        let (done, mark) = mpsc::channel();
        let _ = self.work.send(Work::Settle(index, done));
        mark.recv().context("the writer of accounting has stopped")?
    }

    /// Each day up to the mark, in order, with its file as far as that is settled.
    fn days(
        &self,
        mark: &Mark,
    ) -> Result<impl Iterator<Item = Result<(String, std::io::Take<File>)>> + use<>> {
        let names =
            fs::read_dir(&self.folder)?.filter_map(|entry| entry.ok()?.file_name().into_string().ok());
        let mut days: Vec<String> = names.filter(|name| is_day(name) && *name <= mark.day).collect();
        days.sort();
        let (folder, mark) = (self.folder.clone(), mark.clone());
        Ok(days.into_iter().map(move |day| {
            let file =
                File::open(folder.join(&day))?.take(if day == mark.day { mark.length } else { u64::MAX });
            Ok((day, file))
        }))
    }

    /// All of the files, with everything up to this index and perhaps more.
    pub fn export(&self, index: u64) -> Result<impl Iterator<Item = Result<AccountingPiece>> + use<>> {
        let mark = self.settle(index)?;
        let (mut days, mut current) = (self.days(&mark)?, None);
        let mut next = move || loop {
            let Some((day, file)) = &mut current else {
                current = days.next().transpose()?;
                if current.is_none() {
                    return Ok(None);
                }
                continue;
            };
            let mut content = Vec::new();
            if Read::by_ref(file).take(PIECE_BYTES).read_to_end(&mut content)? > 0 {
                return Ok(Some(AccountingPiece { file: String::clone(day), content: content.into() }));
            }
            current = None;
        };
        let last = AccountingPiece { file: MARK_FILE.into(), content: mark.text().into() };
        Ok(std::iter::from_fn(move || next().transpose()).chain([Ok(last)]))
    }

    pub fn incoming(&self) -> Result<Incoming> {
        Incoming::at(self.folder.with_extension("new"))
    }

    /// Takes another head's files in place of its own, and keeps those that only it has.
    pub fn replace(&self, incoming: Incoming) -> Result<()> {
        let (done, replaced) = mpsc::channel();
        let _ = self.work.send(Work::Replace(incoming.finish(None)?, done));
        replaced.recv().context("the writer of accounting has stopped")?
    }
}

/// The files of a snapshot or a backup, as they arrive.
pub struct Incoming(PathBuf);

impl Incoming {
    pub fn at(folder: PathBuf) -> Result<Self> {
        let _ = fs::remove_dir_all(&folder);
        files::create_private_folder(&folder)?;
        Ok(Self(folder))
    }

    pub fn add(&self, AccountingPiece { file, content }: AccountingPiece) -> Result<()> {
        ensure!(is_day(&file) || file == MARK_FILE, "{file:?} is no accounting file");
        Ok(File::options().create(true).append(true).open(self.0.join(file))?.write_all(&content)?)
    }

    /// A restored cluster goes on from its own index, and numbers later entries again.
    pub fn finish(self, restored_at: Option<u64>) -> Result<PathBuf> {
        for entry in fs::read_dir(&self.0)? {
            File::open(entry?.path())?.sync_all()?;
        }
        let mark = Mark::load(&self.0)?;
        Mark { index: restored_at.unwrap_or(mark.index), ..mark }.save(&self.0)?;
        Ok(self.0)
    }
}
