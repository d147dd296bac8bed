//! A thread of ours in someone else's process.

use std::io;
use std::thread::JoinHandle;

/// Starts a thread that takes none of the signals that are sent to the program.
pub fn spawn(name: &str, body: impl FnOnce() + Send + 'static) -> io::Result<JoinHandle<()>> {
    let thread = std::thread::Builder::new().name(name.into());
    // SAFETY: a set of zeros is valid, and the caller's mask is put back.
    unsafe {
        let [mut sent, mut before]: [libc::sigset_t; 2] = std::mem::zeroed();
        libc::sigfillset(&mut sent);
        // A driver moves shared memory in its handler of faults.
        for fault in [libc::SIGSEGV, libc::SIGBUS, libc::SIGILL, libc::SIGFPE] {
            libc::sigdelset(&mut sent, fault);
        }
        libc::pthread_sigmask(libc::SIG_BLOCK, &sent, &mut before);
        let thread = thread.spawn(body);
        libc::pthread_sigmask(libc::SIG_SETMASK, &before, std::ptr::null_mut());
        thread
    }
}
