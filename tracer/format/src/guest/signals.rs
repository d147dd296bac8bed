//! Keeping `errno`, cancellation and the program's signal handlers apart from our system calls.

use std::ffi::c_int;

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

/// As [`unnoticed`], and signals wait until `work` is done. Any lock is taken in here.
///
/// A handler may call `exit` or `longjmp`, and the lock would then stay taken for good.
pub fn uninterrupted<T>(work: impl FnOnce() -> T) -> T {
    // The kernel kills a process that faults while the fault's signal is blocked.
    let faults = [libc::SIGBUS, libc::SIGSEGV, libc::SIGSYS];
    let mask = faults.iter().fold(!0, |mask, it| mask & !(1 << (it - 1)));
    unnoticed(|| with_blocked(mask, work))
}

/// Blocks the signals whose bits are set. `pthread_sigmask` would leave out the C library's own.
pub(super) fn with_blocked<T>(mask: u64, work: impl FnOnce() -> T) -> T {
    struct Restore(u64);
    impl Drop for Restore {
        fn drop(&mut self) {
            change_mask(libc::SIG_SETMASK, self.0);
        }
    }
    let _restore = Restore(change_mask(libc::SIG_BLOCK, mask));
    work()
}

fn change_mask(how: c_int, mask: u64) -> u64 {
    let (mut old, size) = (0u64, size_of::<u64>());
    // SAFETY: both sets have the size given.
    unsafe { libc::syscall(libc::SYS_rt_sigprocmask, how, &mask, &mut old, size) };
    old
}
