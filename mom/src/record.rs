//! Small files that are rewritten in place: that costs a microsecond, and works on a full disk.

use std::{
    fs::{File, OpenOptions},
    io,
    os::unix::fs::{FileExt, OpenOptionsExt},
    path::Path,
};

use prost::Message;
use qorum_common::frame;
use qorum_proto::{RunAssignment, RunProgress, Stamp};

/// Each kind of message has a place of its own in a record, and so one writer.
pub trait Recorded: Message + Default {
    const OFFSET: u64;
}

impl Recorded for Stamp {
    const OFFSET: u64 = 0;
}

impl Recorded for RunAssignment {
    const OFFSET: u64 = 0;
}

impl Recorded for RunProgress {
    const OFFSET: u64 = 1 << 10;
}

/// With room for a home folder and a note that names four paths, each of the greatest length.
const RECORD_BYTES: usize = 24 << 10;

pub struct Record(pub File);

impl Record {
    /// Opens the file, or makes it and claims its space on the disk.
    pub fn open(path: &Path) -> io::Result<Self> {
        let mut options = OpenOptions::new();
        let file = options.read(true).write(true).create(true).truncate(false).mode(0o600).open(path)?;
        if file.metadata()?.len() == 0 {
            file.write_all_at(&vec![0; RECORD_BYTES], 0)?;
        }
        Ok(Self(file))
    }

    pub fn write<M: Recorded>(&self, message: &M) -> io::Result<()> {
        self.0.write_all_at(&frame::encode(message), M::OFFSET)
    }

    /// None if nothing was written, or a power cut garbled it.
    pub fn read<M: Recorded + PartialEq>(&self) -> Option<M> {
        let mut bytes = vec![0; RECORD_BYTES];
        let length = self.0.read_at(&mut bytes, M::OFFSET).ok()?;
        frame::read(&bytes[..length], RECORD_BYTES).ok().filter(|message| *message != M::default())
    }
}
