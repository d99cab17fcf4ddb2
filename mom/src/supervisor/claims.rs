//! Which CPUs and GPUs are taken. Each is a locked byte of one file, so the kernel keeps the list: it
//! outlasts a MOM, and a supervisor that dies gives back its part.

use std::{fs::File, io, path::Path};

use nix::{
    fcntl::{FcntlArg, fcntl},
    libc,
};

use crate::hardware::{Cpu, choose_cpus};

/// Held while choosing.
const TURN: i64 = 0;
const FIRST_CPU: i64 = 1;
const FIRST_GPU: i64 = 1 << 20;

pub struct Claims {
    file: File,
    has_any: bool,
}

fn range(kind: libc::c_int, start: i64, length: i64) -> libc::flock {
    libc::flock { l_type: kind as _, l_whence: libc::SEEK_SET as _, l_start: start, l_len: length, l_pid: 0 }
}

impl Claims {
    pub fn open(path: &Path) -> io::Result<Self> {
        Ok(Self { file: File::options().append(true).create(true).open(path)?, has_any: false })
    }

    fn set(&self, kind: libc::c_int, start: i64, length: i64) {
        let _ = fcntl(&self.file, FcntlArg::F_OFD_SETLKW(&range(kind, start, length)));
    }

    fn is_free(&self, byte: i64) -> bool {
        let mut found = range(libc::F_WRLCK, byte, 1);
        fcntl(&self.file, FcntlArg::F_OFD_GETLK(&mut found)).is_ok()
            && found.l_type == libc::F_UNLCK as libc::c_short
    }

    fn claim(
        &mut self,
        first: i64,
        choose: impl FnOnce(&dyn Fn(u32) -> bool) -> Option<Vec<u32>>,
    ) -> Option<Vec<u32>> {
        self.set(libc::F_WRLCK, TURN, 1);
        let chosen = choose(&|id| self.is_free(first + i64::from(id)));
        chosen.iter().flatten().for_each(|id| self.set(libc::F_WRLCK, first + i64::from(*id), 1));
        self.set(libc::F_UNLCK, TURN, 1);
        self.has_any |= chosen.is_some();
        chosen
    }

    pub fn cpus(&mut self, all: &[Cpu], offered: u32, wanted: u32) -> Option<Vec<u32>> {
        self.claim(FIRST_CPU, |is_free| choose_cpus(all, offered as usize, wanted as usize, is_free))
    }

    /// Positions among the node's GPUs.
    pub fn gpus(&mut self, count: usize, wanted: u32) -> Option<Vec<usize>> {
        let chosen = self.claim(FIRST_GPU, |is_free| {
            let free: Vec<u32> = (0..count as u32).filter(|at| is_free(*at)).take(wanted as usize).collect();
            (free.len() == wanted as usize).then_some(free)
        });
        Some(chosen?.into_iter().map(|at| at as usize).collect())
    }

    pub fn release_cpus(&self) {
        self.set(libc::F_UNLCK, FIRST_CPU, FIRST_GPU - FIRST_CPU);
    }

    pub fn release_all(&mut self) {
        if std::mem::take(&mut self.has_any) {
            self.set(libc::F_UNLCK, FIRST_CPU, 2 * FIRST_GPU);
        }
    }
}
