//! Denying device nodes on cgroup v2, which takes a BPF program. It is short enough to write by hand.

#![allow(unsafe_code)]

use std::{
    fs::File,
    io,
    os::fd::{AsRawFd, FromRawFd, OwnedFd},
    path::Path,
};

use nix::{errno::Errno, libc};

// From linux/bpf.h.
const PROG_LOAD: libc::c_int = 5;
const PROG_ATTACH: libc::c_int = 8;
const PROG_TYPE_CGROUP_DEVICE: u32 = 15;
const ATTACH_CGROUP_DEVICE: u32 = 6;
/// The programs of the cgroups above still apply.
const ALLOW_MULTI: u32 = 2;
const CHARACTER_DEVICE: i32 = 2;
const LOAD_WORD: u8 = 0x61;
const AND: u8 = 0x57;
const JUMP_UNLESS_EQUAL: u8 = 0x55;
const MOVE: u8 = 0xb7;
const EXIT: u8 = 0x95;

#[repr(C)]
struct Instruction {
    code: u8,
    registers: u8,
    offset: i16,
    immediate: i32,
}

fn op(code: u8, target: u8, source: u8, offset: i16, immediate: i32) -> Instruction {
    let registers = if cfg!(target_endian = "little") { source << 4 | target } else { target << 4 | source };
    Instruction { code, registers, offset, immediate }
}

#[repr(C)]
struct Load {
    program_type: u32,
    count: u32,
    instructions: u64,
    licence: u64,
}

/// Denies these character devices, by major and minor number, and allows all others.
pub fn deny(cgroup: &Path, devices: &[(u32, u32)]) -> io::Result<()> {
    // Register 1 points at three words: the access and the type, the major number and the minor.
    let (kind, major, minor) = (2, 3, 4);
    let mut program = vec![
        op(LOAD_WORD, kind, 1, 0, 0),
        op(AND, kind, 0, 0, 0xffff),
        op(LOAD_WORD, major, 1, 4, 0),
        op(LOAD_WORD, minor, 1, 8, 0),
    ];
    let answer = |allows| [op(MOVE, 0, 0, 0, i32::from(allows)), op(EXIT, 0, 0, 0, 0)];
    for (denied_major, denied_minor) in devices {
        program.push(op(JUMP_UNLESS_EQUAL, kind, 0, 4, CHARACTER_DEVICE));
        program.push(op(JUMP_UNLESS_EQUAL, major, 0, 3, denied_major.cast_signed()));
        program.push(op(JUMP_UNLESS_EQUAL, minor, 0, 2, denied_minor.cast_signed()));
        program.extend(answer(false));
    }
    program.extend(answer(true));

    let load = Load {
        program_type: PROG_TYPE_CGROUP_DEVICE,
        count: program.len() as u32,
        instructions: program.as_ptr() as u64,
        licence: c"".as_ptr() as u64,
    };
    // SAFETY: the kernel only reads `load`, and what it points at, which outlives the call.
    let loaded = Errno::result(unsafe { libc::syscall(libc::SYS_bpf, PROG_LOAD, &load, size_of::<Load>()) })?;
    // SAFETY: it is a new descriptor, which nothing else owns.
    let loaded = unsafe { OwnedFd::from_raw_fd(loaded as libc::c_int) };
    let cgroup = File::open(cgroup)?;
    let attach = [cgroup.as_raw_fd() as u32, loaded.as_raw_fd() as u32, ATTACH_CGROUP_DEVICE, ALLOW_MULTI];
    // SAFETY: the kernel only reads `attach`.
    Errno::result(unsafe { libc::syscall(libc::SYS_bpf, PROG_ATTACH, &attach, size_of_val(&attach)) })?;
    Ok(())
}
