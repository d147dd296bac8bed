//! What a tool inside someone else's process needs of the operating system.

pub(crate) mod dl;
pub(crate) mod exit;
pub(crate) mod image;
mod panic;
mod thread;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use exit::at_exit;
pub use panic::{catch_panic, result_of};
pub use thread::spawn;

/// Nanoseconds of `CLOCK_MONOTONIC`.
#[inline]
pub fn now_ns() -> u64 {
    // SAFETY: zeros are a time.
    let mut time: libc::timespec = unsafe { std::mem::zeroed() };
    // SAFETY: `time` is valid for the write.
    unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC, &mut time) };
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

/// The system's id of this thread. Each call asks the kernel.
pub fn thread_id() -> u32 {
    // SAFETY: it touches no memory. `libc::gettid` would need glibc 2.30.
    unsafe { libc::syscall(libc::SYS_gettid) as u32 }
}

/// Locks a mutex even if it is poisoned, so that one panic in a hook does not cause more.
#[inline]
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Writes a line to stderr. Unlike `eprintln!`, it does not panic if stderr is closed.
pub(crate) fn warn(message: &str) {
    use std::io::Write;
    let _ = writeln!(std::io::stderr(), "{message}");
}
