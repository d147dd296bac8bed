//! Running the program so that its signals and its ending are its own.

use std::io;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, ExitStatus};
use std::ptr::null_mut;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use libc::{c_int, sigset_t};
use zetrace_format::Ending;

use super::witness::Witness;

const FROM_A_TERMINAL: [c_int; 4] = [libc::SIGHUP, libc::SIGINT, libc::SIGQUIT, libc::SIGWINCH];

/// Rust ignores `SIGPIPE` before `main`, and so hides what zetrace's parent had chosen.
static IGNORED_SIGPIPE: AtomicBool = AtomicBool::new(false);

#[used]
#[unsafe(link_section = ".init_array")]
static BEFORE_MAIN: extern "C" fn() = {
    extern "C" fn look() {
        // SAFETY: it sets no handler, and Rust is about to do the same.
        let old = unsafe { libc::signal(libc::SIGPIPE, libc::SIG_IGN) };
        IGNORED_SIGPIPE.store(old == libc::SIG_IGN, Relaxed);
    }
    look
};

/// From its creation, signals wait for [`Signals::wait`], and so cannot leave a private folder behind.
#[derive(Clone, Copy)]
pub(crate) struct Signals {
    held: sigset_t,
    inherited_mask: sigset_t,
    inherited_sigchld: libc::sighandler_t,
}

impl Signals {
    /// Call it before any thread starts.
    pub(crate) fn hold() -> Self {
        // SAFETY: all zeros is a valid set, the pointers are valid, and no handler is set.
        unsafe {
            let (mut held, mut inherited_mask) = std::mem::zeroed();
            libc::sigfillset(&mut held);
            // A shell waits for zetrace to stop with the rest of the job.
            for signal in [libc::SIGTSTP, libc::SIGTTIN, libc::SIGTTOU] {
                libc::sigdelset(&mut held, signal);
            }
            libc::pthread_sigmask(libc::SIG_BLOCK, &held, &mut inherited_mask);
            Self {
                held,
                inherited_mask,
                // While it is ignored, a child leaves no status.
                inherited_sigchld: libc::signal(libc::SIGCHLD, libc::SIG_DFL),
            }
        }
    }

    /// Lets a user interrupt a long summary. What came too late for the program is dropped.
    pub(crate) fn allow_interrupt(self) {
        // SAFETY: all zeros is a valid set and a valid time, and the pointers are valid.
        unsafe {
            while libc::sigtimedwait(&self.held, null_mut(), &std::mem::zeroed()) > 0 {}
            let mut set = std::mem::zeroed();
            for signal in [libc::SIGINT, libc::SIGTERM, libc::SIGHUP, libc::SIGQUIT] {
                libc::sigaddset(&mut set, signal);
            }
            libc::pthread_sigmask(libc::SIG_UNBLOCK, &set, null_mut());
        }
    }

    /// Starts a program with the signal settings that zetrace was given.
    pub(crate) fn spawn(self, command: &mut Command) -> io::Result<Child> {
        let restore = move || {
            // SAFETY: these calls are safe after a fork, and set no handler.
            unsafe {
                libc::signal(libc::SIGCHLD, self.inherited_sigchld);
                if IGNORED_SIGPIPE.load(Relaxed) {
                    libc::signal(libc::SIGPIPE, libc::SIG_IGN);
                }
                // The one signal that cannot be passed on.
                libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL as libc::c_ulong);
                libc::pthread_sigmask(libc::SIG_SETMASK, &self.inherited_mask, null_mut());
            }
            Ok(())
        };
        // SAFETY: `restore` neither allocates nor locks, and `prctl` touches no memory.
        unsafe {
            // For `has_orphans`.
            libc::prctl(libc::PR_SET_CHILD_SUBREAPER, 1 as libc::c_ulong);
            command.pre_exec(restore).spawn()
        }
    }

    /// Passes on each signal that `take` declines and the program has not had, until it ends.
    pub(crate) fn wait(
        self,
        child: &Child,
        mut take: impl FnMut(c_int) -> bool,
    ) -> io::Result<ExitStatus> {
        let (pid, mut witness) = (child.id() as libc::pid_t, Witness::start());
        loop {
            while let Some((ended, status)) = reap()? {
                if ended == pid {
                    return Ok(status);
                }
                witness.forget(ended);
            }
            // SAFETY: the pointers are valid. The child has not been reaped, so the id is its own.
            unsafe {
                let mut info: libc::siginfo_t = std::mem::zeroed();
                let signal = libc::sigwaitinfo(&self.held, &mut info);
                if signal <= 0 {
                    continue;
                }
                let is_meant = !take(signal)
                    && match info.si_code {
                        // Of the kernel's signals, only a terminal's concern the program.
                        1.. => FROM_A_TERMINAL.contains(&signal),
                        // A write to a closed pipe counts as sent by the writer.
                        _ => ![pid, libc::getpid()].contains(&info.si_pid()),
                    };
                let went_to_job = witness.has_had(signal, is_meant) || {
                    // A terminal signals the whole job, except that only its leader hears of a hang-up.
                    let is_leader = libc::getsid(0) == libc::getpid();
                    info.si_code > 0 && !(signal == libc::SIGHUP && is_leader)
                };
                // A program may leave the job, as `timeout` does.
                if is_meant && !(went_to_job && libc::getpgid(pid) == libc::getpgrp()) {
                    libc::kill(pid, signal);
                }
            }
        }
    }
}

/// A child that has ended, if any has. With no children at all, it fails.
fn reap() -> io::Result<Option<(libc::pid_t, ExitStatus)>> {
    let mut status = 0;
    // SAFETY: the pointer is valid.
    match unsafe { libc::waitpid(-1, &mut status, libc::WNOHANG) } {
        -1 => Err(io::Error::last_os_error()),
        0 => Ok(None),
        pid => Ok(Some((pid, ExitStatus::from_raw(status)))),
    }
}

/// The ids of zetrace's children. A shell leaves it some from the start, as for `> >(tee log)`.
pub(crate) fn children() -> Option<String> {
    std::fs::read_to_string("/proc/thread-self/children").ok()
}

/// Once the program has ended: whether something that it started is still running.
pub(crate) fn has_orphans(inherited: Option<String>) -> bool {
    while let Ok(Some(_)) = reap() {}
    match inherited.zip(children()) {
        Some((old, now)) => (now.split_whitespace()).any(|id| old.split(' ').all(|it| it != id)),
        None => reap().is_ok(),
    }
}

/// Ends zetrace as the program ended.
pub(crate) fn imitate(ending: Ending) -> ! {
    let signal = match ending {
        Ending::Exit(status) => std::process::exit(status),
        Ending::Signal(signal) => signal,
    };
    // SAFETY: all zeros is a valid set, the pointers are valid, and no handler is set.
    unsafe {
        // A core file of zetrace would replace the program's.
        libc::prctl(libc::PR_SET_DUMPABLE, 0 as libc::c_ulong);
        libc::signal(signal, libc::SIG_DFL);
        let mut set = std::mem::zeroed();
        libc::sigaddset(&mut set, signal);
        libc::pthread_sigmask(libc::SIG_UNBLOCK, &set, null_mut());
        libc::raise(signal);
    }
    // A container's first process cannot signal itself.
    std::process::exit(128 + signal)
}
