//! Makes the C library give memory back after a burst. Left alone, it keeps the most that it ever held.

#![allow(unsafe_code)]

#[cfg(target_env = "gnu")]
use nix::libc;

/// A fixed threshold stops it from moving ever larger buffers, such as scripts, into the heap.
pub fn map_large_buffers() {
    // SAFETY: it only sets a parameter, under the allocator's own lock.
    #[cfg(target_env = "gnu")]
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, 384 << 10)
    };
}

pub fn give_back() {
    // SAFETY: it releases only pages that hold no allocation, under the allocator's own locks.
    #[cfg(target_env = "gnu")]
    unsafe {
        libc::malloc_trim(0)
    };
}
