//! Keeping the pause signal from killing a process, when it is sent to the whole job.

use std::env;
use std::ffi::c_int;
use std::ptr::{null, null_mut};

use zetrace_format::Config;

extern "C" fn do_nothing(_: c_int) {}

/// Replaces the signal's default action. The program may still set an action of its own.
///
/// Ignoring the signal interrupts no system call, but children inherit that, and a shell cannot trap
/// such a signal. So a run that did not ask for pausing gets an empty handler, which `exec` resets.
pub(crate) fn make_harmless() {
    // zetrace starts the program with this signal ignored, but `mpirun` resets it for the ranks.
    let ignored = env::var(Config::IGNORED_SIGNAL).unwrap_or_default();
    let (signal, handler) = match ignored.parse() {
        Ok(signal) => (signal, libc::SIG_IGN),
        Err(_) => (libc::SIGRTMIN(), do_nothing as *const () as usize),
    };
    // SAFETY: all zeros is a valid action, the pointers are valid, and this library is never unloaded.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        if libc::sigaction(signal, null(), &mut action) == 0 && action.sa_sigaction == libc::SIG_DFL
        {
            action.sa_sigaction = handler;
            // Go's runtime needs every handler to run on the alternate stack.
            action.sa_flags = libc::SA_RESTART | libc::SA_ONSTACK;
            libc::sigaction(signal, &action, null_mut());
        }
    }
}
