//! Project quotas, which XFS and ext4 have when they are mounted with `prjquota`.

#![allow(unsafe_code)]

use std::{
    fs::File,
    io,
    os::{fd::AsRawFd, unix::fs::MetadataExt},
};

use nix::{errno::Errno, libc};
use rustix::ioctl::{Updater, ioctl, opcode};

// From linux/quota.h and linux/fs.h.
const PROJECT_QUOTA: libc::c_int = 2;
const QUOTA_BLOCK_BYTES: u64 = 1024;
const GET_ATTRIBUTES: rustix::ioctl::Opcode = opcode::read::<Attributes>(b'X', 31);
const SET_ATTRIBUTES: rustix::ioctl::Opcode = opcode::write::<Attributes>(b'X', 32);
const INHERIT_PROJECT: u32 = 0x200;
/// Far above the ids that administrators give out.
const FIRST_PROJECT: u32 = 1 << 30;

#[repr(C)]
#[derive(Default)]
struct Attributes {
    flags: u32,
    extents: [u32; 2],
    project: u32,
    rest: [u32; 3],
}

/// Makes a new folder a project of its own, with a hard limit. It fails where there are no such quotas.
pub fn limit(folder: &File, bytes: u64) -> io::Result<()> {
    let project = FIRST_PROJECT + (folder.metadata()?.ino() % u64::from(FIRST_PROJECT)) as u32;
    let quota = libc::dqblk {
        dqb_bhardlimit: bytes.div_ceil(QUOTA_BLOCK_BYTES),
        dqb_bsoftlimit: 0,
        dqb_curspace: 0,
        dqb_ihardlimit: 0,
        dqb_isoftlimit: 0,
        dqb_curinodes: 0,
        dqb_btime: 0,
        dqb_itime: 0,
        dqb_valid: libc::QIF_BLIMITS,
    };
    let command = libc::QCMD(libc::Q_SETQUOTA, PROJECT_QUOTA);
    // SAFETY: the kernel only reads `quota`.
    Errno::result(unsafe {
        libc::syscall(libc::SYS_quotactl_fd, folder.as_raw_fd(), command, project, &quota)
    })?;
    let mut attributes = Attributes::default();
    // SAFETY: `Attributes` has the layout of `struct fsxattr`, which both calls take.
    unsafe {
        ioctl(folder, Updater::<GET_ATTRIBUTES, _>::new(&mut attributes))?;
        (attributes.project, attributes.flags) = (project, attributes.flags | INHERIT_PROJECT);
        ioctl(folder, Updater::<SET_ATTRIBUTES, _>::new(&mut attributes))?;
    }
    Ok(())
}
