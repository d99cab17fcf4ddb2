//! sled, used so that it is durable: real syncs, and no value large enough to leave its main file.

use std::{fs::File, ops::RangeBounds, os::fd::BorrowedFd, path::Path};

use anyhow::{Result, anyhow};
use bytes::Bytes;
use nix::{
    fcntl::{FallocateFlags, fallocate},
    libc,
};

use super::Unopened;

/// sled moves a page of over 128 KiB, which is 17 values, to a file that it never syncs.
const CHUNK_BYTES: usize = 4000;
const CHUNK_NUMBER_BYTES: usize = 4;
/// It divides sled's segments, so no step reaches into the next one.
const GROWTH_BYTES: libc::off64_t = 64 << 10;

/// sled's `flush` calls this, and the C library's version neither syncs metadata nor flushes the disk's
/// cache. Defining the symbol in the program makes sled call a real sync instead.
#[allow(unsafe_code)]
#[unsafe(no_mangle)]
extern "C" fn sync_file_range(
    fd: libc::c_int,
    offset: libc::off64_t,
    length: libc::off64_t,
    _flags: libc::c_uint,
) -> libc::c_int {
    #[cfg(test)]
    tests::SYNCS.fetch_add(1, std::sync::atomic::Ordering::Relaxed);
    // SAFETY: the caller passes a descriptor that stays open during the call.
    let file = unsafe { BorrowedFd::borrow_raw(fd) };
    // A sync that changes the file's length must write its inode too, so the file grows in steps.
    let end = offset + length;
    if (offset - 1).div_euclid(GROWTH_BYTES) != (end - 1) / GROWTH_BYTES {
        let _ = fallocate(file, FallocateFlags::empty(), offset, length + (-end).rem_euclid(GROWTH_BYTES));
    }
    nix::unistd::fdatasync(file).map_or(-1, |()| 0)
}

pub fn open(path: &Path, cache_bytes: u64, may_create: bool) -> Result<sled::Db, Unopened> {
    let named = |error: anyhow::Error| error.context(format!("cannot open {}", path.display()));
    if !may_create && !path.join("db").metadata().is_ok_and(|file| file.len() > 0) {
        return Err(named(anyhow!("it is missing or empty")).into());
    }
    let database =
        sled::Config::new().path(path).cache_capacity(cache_bytes).open().map_err(|error| match error {
            sled::Error::Io(error) if error.raw_os_error().is_some() => Unopened::Unable(named(error.into())),
            error => named(error.into()).into(),
        })?;
    if !database.was_recovered() {
        if !may_create {
            return Err(named(anyhow!("nothing in it is readable")).into());
        }
        let sync = || -> Result<()> {
            database.flush()?;
            // sled syncs none of these.
            for created in [&path.join("conf"), path, path.parent().unwrap_or(path)] {
                File::open(created)?.sync_all()?;
            }
            Ok(())
        };
        sync().map_err(|error| Unopened::Unable(named(error)))?;
    }
    Ok(database)
}

/// A tree whose values may have any size. No key may be the start of another.
///
/// A value is stored as numbered chunks, each beginning with a byte that says whether more follow. The
/// first is written last, so neither a reader nor a crash finds half a value.
#[derive(Clone)]
pub struct Table(sled::Tree);

impl Table {
    pub fn open(database: &sled::Db, name: &str) -> Result<Self> {
        Ok(Self(database.open_tree(name)?))
    }

    pub fn put(&self, key: &[u8], value: &[u8]) -> sled::Result<()> {
        let last = value.len().saturating_sub(1) / CHUNK_BYTES;
        for number in (0..=last).rev() {
            let chunk = &value[number * CHUNK_BYTES..value.len().min((number + 1) * CHUNK_BYTES)];
            self.0.insert(chunk_key(key, number), [&[u8::from(number < last)], chunk].concat())?;
        }
        Ok(())
    }

    pub fn get(&self, key: &[u8]) -> sled::Result<Option<Bytes>> {
        self.0.get(chunk_key(key, 0))?.map_or(Ok(None), |first| self.join(key, first))
    }

    /// Keys and values. The bounds are compared with stored keys, which have a chunk number added.
    pub fn range(
        &self,
        bounds: impl RangeBounds<Vec<u8>>,
    ) -> impl DoubleEndedIterator<Item = sled::Result<(Bytes, Bytes)>> + Send + 'static {
        let table = self.clone();
        self.0.range(bounds).filter_map(move |item| {
            let whole = item.and_then(|(key, first)| match key.strip_suffix(&[0; CHUNK_NUMBER_BYTES]) {
                Some(key) => Ok(table.join(key, first)?.map(|value| (Bytes::copy_from_slice(key), value))),
                None => Ok(None),
            });
            whole.transpose()
        })
    }

    pub fn remove(&self, key_or_prefix: &[u8]) -> sled::Result<()> {
        self.0.scan_prefix(key_or_prefix).keys().try_for_each(|key| self.0.remove(key?).map(drop))
    }

    /// From the lowest key up.
    pub fn remove_below(&self, key: &[u8]) -> sled::Result<()> {
        self.0.range(..key).keys().try_for_each(|key| self.0.remove(key?).map(drop))
    }

    /// From the highest key down, so that a crash leaves no gap.
    pub fn remove_from(&self, key: &[u8]) -> sled::Result<()> {
        self.0.range(key..).keys().rev().try_for_each(|key| self.0.remove(key?).map(drop))
    }

    /// None if the value is being removed.
    fn join(&self, key: &[u8], first: sled::IVec) -> sled::Result<Option<Bytes>> {
        if first[0] == 0 {
            return Ok(Some(Bytes::from_owner(first).slice(1..)));
        }
        let mut value = first[1..].to_vec();
        for number in 1.. {
            let Some(chunk) = self.0.get(chunk_key(key, number))? else { return Ok(None) };
            value.extend_from_slice(&chunk[1..]);
            if chunk[0] == 0 {
                break;
            }
        }
        Ok(Some(value.into()))
    }
}

fn chunk_key(key: &[u8], number: usize) -> Vec<u8> {
    [key, &(number as u32).to_be_bytes()].concat()
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicU64, Ordering};

    use super::*;

    pub static SYNCS: AtomicU64 = AtomicU64::new(0);

    #[test]
    fn a_flush_reaches_a_real_sync() {
        let dir = tempfile::tempdir().unwrap();
        let database = open(&dir.path().join("db"), 1 << 20, true).unwrap();
        let before = SYNCS.load(Ordering::Relaxed);
        database.insert("key", "value").unwrap();
        database.flush().unwrap();
        assert!(SYNCS.load(Ordering::Relaxed) > before);
    }

    #[test]
    fn values_of_any_size_come_back_and_none_becomes_an_unsynced_file() {
        let dir = tempfile::tempdir().unwrap();
        let database = open(&dir.path().join("db"), 1 << 20, true).unwrap();
        let table = Table::open(&database, "table").unwrap();
        let sizes = [0, 1, CHUNK_BYTES - 1, CHUNK_BYTES, CHUNK_BYTES + 1, 2 * CHUNK_BYTES, 1 << 20];
        let values = sizes.map(|size| (0..size).map(|at| (at % 251) as u8).collect::<Vec<u8>>());
        for (key, value) in values.iter().enumerate() {
            table.put(&[key as u8], value).unwrap();
        }
        database.flush().unwrap();
        assert_eq!(table.range(..).map(|item| item.unwrap().1).collect::<Vec<_>>(), values);
        assert_eq!(table.get(&[4]).unwrap().unwrap(), values[4]);
        assert_eq!(std::fs::read_dir(dir.path().join("db/blobs")).unwrap().count(), 0);
        table.remove(&[6]).unwrap();
        assert_eq!(table.0.len(), 8);
    }
}
