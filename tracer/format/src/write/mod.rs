//! The traced process's side. Nothing here panics, blocks for long, or keeps a file open.
//!
//! Each thread writes to shared mapped memory of its own. That is the kernel's page cache, so all
//! that was written stays when the process is killed.

mod arguments;
mod file;
mod record;
mod stream;

use std::ffi::c_int;

pub use arguments::Arguments;
pub use file::ProcessFile;
pub use file::check_file_size;
pub use stream::Stream;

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

/// Runs system calls so that the program sees neither `errno` change nor a thread cancelled in them.
pub fn unnoticed<T>(work: impl FnOnce() -> T) -> T {
    // The crate `libc` lacks both for Linux.
    const PTHREAD_CANCEL_DISABLE: c_int = 1;
    unsafe extern "C" {
        fn pthread_setcancelstate(state: c_int, old: &mut c_int) -> c_int;
    }
    let mut state = 0;
    // SAFETY: `errno` is this thread's, and any thread may put off its cancellation.
    let errno = unsafe {
        pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &mut state);
        *libc::__errno_location()
    };
    let result = work();
    // SAFETY: both get back the values that they had.
    unsafe {
        *libc::__errno_location() = errno;
        pthread_setcancelstate(state, &mut 0);
    }
    result
}
