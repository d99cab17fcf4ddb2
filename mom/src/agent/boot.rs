//! What ties a MOM to one life of its node.

use std::fs;

use anyhow::{Context, Result};

use crate::{record::Record, site::Site};

/// Opens the record of the highest stamp seen. Its lock keeps a second MOM away from the same runs.
pub fn lock_stamp(site: &Site) -> Result<Record> {
    let path = site.stamp();
    let record = Record::open(&path).with_context(|| format!("cannot open {}", path.display()))?;
    record.0.try_lock().with_context(|| format!("another MOM is using {}", site.data_dir.display()))?;
    fs::File::open(&site.data_dir)?.sync_all()?;
    Ok(record)
}

/// The kernel's boot id, a slash and a random token. It lasts as long as both the kernel and `run_dir` do.
pub fn boot_id(site: &Site) -> Result<String> {
    let kernel = procfs::sys::kernel::random::boot_id().context("cannot read the kernel's boot id")?;
    let fresh = format!("{}/{:016x}", kernel.trim(), fastrand::u64(..));
    let path = site.boot_id();
    match fs::read_to_string(&path) {
        Ok(kept) if is_same_kernel(&kept, &fresh) => Ok(kept),
        _ => fs::write(&path, &fresh)
            .map(|()| fresh)
            .with_context(|| format!("cannot write {}", path.display())),
    }
}

pub fn token(boot_id: &str) -> &str {
    boot_id.split_once('/').map_or(boot_id, |(_, token)| token)
}

/// Whether the pids and times of one boot id mean anything in the other.
pub fn is_same_kernel(one: &str, other: &str) -> bool {
    one.split_once('/').zip(other.split_once('/')).is_some_and(|((one, _), (other, _))| one == other)
}
