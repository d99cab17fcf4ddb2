//! Starting and reaping a job's processes.

#![allow(unsafe_code)]

use std::{
    convert::Infallible,
    ffi::{CString, c_char},
    fs::{self, File},
    io,
    mem::MaybeUninit,
    os::{fd::BorrowedFd, unix::process::ExitStatusExt},
    process::ExitStatus,
    ptr,
    time::Duration,
};

use nix::{
    errno::Errno,
    libc,
    sched::{CloneFlags, clone},
    sys::{
        resource::{Resource, setrlimit},
        signal::SigSet,
        stat::{Mode, umask},
        wait::waitpid,
    },
    unistd::{Pid, chdir, dup2_stderr, dup2_stdin, dup2_stdout, setsid, write},
};
use qorum_common::owner::Owner;
use rustix::thread::{CpuSet, sched_setaffinity};

/// The child's few calls take about two kilobytes of it.
const CHILD_STACK_BYTES: usize = 32 << 10;
const LAST_SIGNAL: libc::c_int = 64;

/// With its soft and its hard value.
pub type Rlimit = (Resource, u64, u64);

pub struct Spawn<'a> {
    /// The first of these that can be executed is.
    pub candidates: &'a [CString],
    pub arguments: &'a [CString],
    pub variables: &'a [CString],
    pub owner: &'a Owner,
    /// The first of these that can be entered is.
    pub directories: &'a [CString],
    pub cgroups: &'a [File],
    pub affinity: Option<CpuSet>,
    pub rlimits: &'a [Rlimit],
    pub umask: u32,
    /// Its standard input becomes its controlling terminal.
    pub has_terminal: bool,
    /// Standard input, output and error. None may be one of our own standard streams.
    pub streams: [BorrowedFd<'a>; 3],
}

#[derive(Clone, Copy, Debug)]
pub enum Failure {
    Process(Errno),
    Limits(Errno),
    Owner(Errno),
    Directory(Errno),
    Execute { candidate: usize, errno: Errno },
}

impl Spawn<'_> {
    /// Returns once the process, which leads a new session, has executed its program.
    ///
    /// The child borrows our memory until then, as with `vfork`. A `fork` would nearly double what a
    /// supervisor spends on a job, and `posix_spawn` cannot change user.
    pub fn start(&self) -> Result<Pid, Failure> {
        let pointers = |strings: &[CString]| -> Vec<*const c_char> {
            strings.iter().map(|string| string.as_ptr()).chain([ptr::null()]).collect()
        };
        let (arguments, variables) = (pointers(self.arguments), pointers(self.variables));
        let mut failure = None;
        let child = Box::new(|| {
            failure = self.become_the_job(&arguments, &variables).err();
            1
        });
        let flags = CloneFlags::CLONE_VM | CloneFlags::CLONE_VFORK;
        // SAFETY: this thread sleeps until the child executes or exits, so all that the child borrows stays
        // valid and unshared. The child only makes system calls: it does not allocate, lock or unwind, and
        // `shed_inheritance` has left no signal handler to run in it. Changing user marks the memory as not
        // dumpable, so the owner cannot trace the child to reach it.
        let started = unsafe { clone(child, &mut [0; CHILD_STACK_BYTES], flags, Some(libc::SIGCHLD)) };
        let pid = started.map_err(Failure::Process)?;
        let Some(failure) = failure else { return Ok(pid) };
        let _ = waitpid(pid, None);
        Err(failure)
    }

    fn become_the_job(
        &self,
        arguments: &[*const c_char],
        variables: &[*const c_char],
    ) -> Result<Infallible, Failure> {
        let [input, output, error] = self.streams;
        setsid()
            .and_then(|_| dup2_stdin(input))
            .and_then(|()| dup2_stdout(output))
            .and_then(|()| dup2_stderr(error))
            .and_then(|()| SigSet::empty().thread_set_mask())
            .map_err(Failure::Process)?;
        if self.has_terminal {
            rustix::process::ioctl_tiocsctty(input).map_err(|errno| Failure::Process(from_rustix(errno)))?;
        }
        self.take_limits().map_err(Failure::Limits)?;
        // SAFETY: the child has its own table of descriptors, and uses no more of them. Ours close on exec
        // anyway, so a kernel without this call loses nothing but what a name service may have leaked.
        unsafe { libc::syscall(libc::SYS_close_range, 3, libc::c_uint::MAX, 0) };
        self.owner.become_for_good().map_err(|errno| Failure::Owner(from_rustix(errno)))?;
        let enter =
            |so_far: nix::Result<()>, directory: &CString| so_far.or_else(|_| chdir(directory.as_c_str()));
        self.directories.iter().fold(Err(Errno::ENOENT), enter).map_err(Failure::Directory)?;

        let mut failure = Failure::Execute { candidate: 0, errno: Errno::ENOENT };
        for (candidate, path) in self.candidates.iter().enumerate() {
            // SAFETY: both arrays point at live C strings and end with a null pointer.
            unsafe { libc::execve(path.as_ptr(), arguments.as_ptr(), variables.as_ptr()) };
            match Errno::last() {
                Errno::ENOENT | Errno::ENOTDIR => {}
                errno @ Errno::EACCES => failure = Failure::Execute { candidate, errno },
                errno => return Err(Failure::Execute { candidate, errno }),
            }
        }
        Err(failure)
    }

    fn take_limits(&self) -> nix::Result<()> {
        self.cgroups.iter().try_for_each(|entrance| write(entrance, b"0").map(drop))?;
        self.affinity.iter().try_for_each(|cpus| sched_setaffinity(None, cpus)).map_err(from_rustix)?;
        umask(Mode::from_bits_truncate(self.umask));
        self.rlimits.iter().try_for_each(|(resource, soft, hard)| setrlimit(*resource, *soft, *hard))
    }
}

fn from_rustix(errno: rustix::io::Errno) -> Errno {
    Errno::from_raw(errno.raw_os_error())
}

/// Drops the ignored signals and open descriptors that came down from whatever started the MOM, so that
/// no job gets them. It must be called first, while this process has one thread and no file of its own.
pub fn shed_inheritance() {
    // All zeroes is the default action, in every layout of the kernel's `sigaction`.
    let default = [0_u64; 8];
    for signal in 1..=LAST_SIGNAL {
        // SAFETY: the kernel only reads `default`. The C library would refuse the signals that it reserves,
        // which its `posix_spawn` leaves ignored.
        unsafe {
            libc::syscall(libc::SYS_rt_sigaction, signal, &default, ptr::null::<u8>(), size_of::<u64>())
        };
    }
    let entries = fs::read_dir("/proc/self/fd").into_iter().flatten().flatten();
    let open: Vec<libc::c_int> =
        entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect();
    for descriptor in open.into_iter().filter(|descriptor| *descriptor > libc::STDERR_FILENO) {
        // SAFETY: nothing in this process owns a descriptor yet.
        unsafe { libc::close(descriptor) };
    }
}

/// A process that has ended, with what it and the children that it reaped have used.
pub struct Reaped {
    pub pid: Pid,
    pub status: ExitStatus,
    pub cpu: Duration,
    pub peak_mem_bytes: u64,
}

/// Reaps a child if one has ended. It fails when there are no children left.
pub fn reap() -> io::Result<Option<Reaped>> {
    let (mut status, mut usage) = (0, MaybeUninit::<libc::rusage>::uninit());
    // SAFETY: both pointers are valid for writing.
    let pid = Errno::result(unsafe { libc::wait4(-1, &mut status, libc::WNOHANG, usage.as_mut_ptr()) })?;
    if pid == 0 {
        return Ok(None);
    }
    // SAFETY: the kernel fills it in whenever it returns a pid.
    let usage = unsafe { usage.assume_init() };
    let duration = |time: libc::timeval| Duration::new(time.tv_sec as u64, time.tv_usec as u32 * 1000);
    Ok(Some(Reaped {
        pid: Pid::from_raw(pid),
        status: ExitStatus::from_raw(status),
        cpu: duration(usage.ru_utime) + duration(usage.ru_stime),
        peak_mem_bytes: usage.ru_maxrss as u64 * 1024,
    }))
}
