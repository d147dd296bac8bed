//! The traced process's side. Nothing here panics, blocks for long, or takes one of its descriptors.
//!
//! Each thread writes to shared mapped memory of its own. That is the kernel's page cache, so all
//! that was written stays when the process is killed.

mod arguments;
mod file;
mod record;
mod stream;

pub use crate::guest::{Slot, Slots, copy_file, read_start, uninterrupted, unnoticed};
pub use arguments::Arguments;
pub use file::ProcessFile;
pub use stream::{EnteredPoll, Poll, Stream};

/// The clock of all times in a recording, in nanoseconds.
pub fn now() -> u64 {
    let mut time = libc::timespec {
        tv_sec: 0,
        tv_nsec: 0,
    };
    // SAFETY: `time` is valid for the write.
    unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC, &mut time) };
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}
