//! Running the program so that its signals and its ending are its own.

use std::io;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, ExitStatus};
use std::ptr::null_mut;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use libc::{c_int, sigset_t};
use zetrace_format::Ending;

use super::job_signal_probe::JobSignalProbe;
use super::pause::PauseSwitch;

const FROM_A_TERMINAL: [c_int; 4] = [libc::SIGHUP, libc::SIGINT, libc::SIGQUIT, libc::SIGWINCH];
const INTERRUPTS: [c_int; 4] = [libc::SIGINT, libc::SIGTERM, libc::SIGHUP, libc::SIGQUIT];

/// Pause signals this close together are one: `timeout` signals both its child and the child's group.
const PAUSE_SIGNAL_BURST: Duration = Duration::from_millis(10);
/// A helper process, such as that of Python's `multiprocessing`, ends only once it sees the program gone.
const ORPHAN_GRACE: Duration = Duration::from_secs(2);

/// Rust ignores `SIGPIPE` before `main`, and so hides what zetrace's parent had chosen.
static IGNORED_SIGPIPE: AtomicBool = AtomicBool::new(false);

#[used]
#[unsafe(link_section = ".init_array")]
static BEFORE_MAIN: extern "C" fn() = {
    extern "C" fn before_main() {
        // SAFETY: it sets no handler, and Rust is about to do the same.
        let old = unsafe { libc::signal(libc::SIGPIPE, libc::SIG_IGN) };
        IGNORED_SIGPIPE.store(old == libc::SIG_IGN, Relaxed);
        // Rust would fill a closed 0, 1 or 2 with a descriptor that the program inherits. These close on `exec`.
        for descriptor in 0..3 {
            // SAFETY: the path is a string, and `open` gives the lowest free number.
            unsafe {
                if libc::fcntl(descriptor, libc::F_GETFD) == -1 {
                    libc::open(c"/dev/null".as_ptr(), libc::O_RDWR | libc::O_CLOEXEC);
                }
            }
        }
    }
    before_main
};

/// What pauses and resumes a recording.
pub(crate) struct Pausing<'a, 'switch> {
    pub(crate) signal: c_int,
    pub(crate) switch: &'a mut PauseSwitch<'switch>,
    /// It is told of each change, with whether the recording is now paused.
    pub(crate) announce: &'a dyn Fn(bool),
}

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
        discard(&self.held);
        // SAFETY: the pointer is valid.
        unsafe { libc::pthread_sigmask(libc::SIG_UNBLOCK, &set_of(&INTERRUPTS), null_mut()) };
    }

    /// Starts a program with the signal settings that zetrace was given, except that it ignores `ignored`.
    pub(crate) fn spawn(self, command: &mut Command, ignored: Option<c_int>) -> io::Result<Child> {
        let restore = move || {
            // SAFETY: these calls are safe after a fork, and set no handler.
            unsafe {
                libc::signal(libc::SIGCHLD, self.inherited_sigchld);
                if IGNORED_SIGPIPE.load(Relaxed) {
                    libc::signal(libc::SIGPIPE, libc::SIG_IGN);
                }
                if let Some(signal) = ignored {
                    libc::signal(signal, libc::SIG_IGN);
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

    /// Until the program ends, passes signals on to it, and pauses and resumes its recording if it has one.
    pub(crate) fn wait(
        self,
        child: &Child,
        mut pausing: Option<Pausing<'_, '_>>,
    ) -> io::Result<Ending> {
        let (pid, mut probe) = (child.id() as libc::pid_t, JobSignalProbe::start());
        let interval = |pausing: &Option<Pausing<'_, '_>>| {
            pausing
                .as_ref()
                .map_or(Duration::from_secs(3600), |it| it.switch.interval())
        };
        let mut next_poll = Instant::now() + interval(&pausing);
        loop {
            while let Some((ended, status)) = reap()? {
                if ended == pid {
                    let exit = Ending::Exit(status.code().unwrap_or(1));
                    return Ok(status.signal().map_or(exit, Ending::Signal));
                }
                probe.forget(ended);
            }
            let was_paused = pausing.as_ref().is_some_and(|it| it.switch.is_paused());
            match (next_signal(&self.held, next_poll), &mut pausing) {
                (Some(info), Some(pausing)) if info.si_signo == pausing.signal => {
                    pausing.switch.on_signal(sender(&info));
                    std::thread::sleep(PAUSE_SIGNAL_BURST);
                    discard(&set_of(&[pausing.signal]));
                }
                (Some(info), _) => forward(&info, pid, &mut probe),
                (None, pausing) => {
                    pausing.iter_mut().for_each(|it| it.switch.poll());
                    next_poll = Instant::now() + interval(pausing);
                }
            }
            if let Some(pausing) = pausing
                .as_ref()
                .filter(|it| it.switch.is_paused() != was_paused)
            {
                (pausing.announce)(!was_paused);
            }
        }
    }

    /// Once the program has ended: whether something that it started is still running after a short wait.
    pub(crate) fn has_lasting_orphans(self, inherited: Option<&str>) -> bool {
        // The Ctrl-C that ended the program must not end this wait too.
        discard(&self.held);
        let deadline = Instant::now() + ORPHAN_GRACE;
        while has_orphans(inherited) {
            let signal = next_signal(&self.held, deadline);
            let is_interrupted = signal.is_some_and(|it| INTERRUPTS.contains(&it.si_signo));
            if is_interrupted || Instant::now() >= deadline {
                return has_orphans(inherited);
            }
        }
        false
    }
}

/// Passes a signal on to the program, unless it is not meant for the program or has reached it already.
///
/// The program must not have been reaped, or its id could be another process's.
fn forward(info: &libc::siginfo_t, program: libc::pid_t, probe: &mut JobSignalProbe) {
    let (signal, own_pid) = (info.si_signo, std::process::id() as libc::pid_t);
    let is_from_kernel = info.si_code > 0;
    let is_meant = if is_from_kernel {
        FROM_A_TERMINAL.contains(&signal)
    } else {
        // A write to a closed pipe counts as sent by the writer.
        ![program, own_pid].contains(&sender(info))
    };
    // SAFETY: these calls touch no memory.
    unsafe {
        // A terminal signals the whole job, except that only its leader hears of a hang-up.
        let is_leaders_hangup = signal == libc::SIGHUP && libc::getsid(0) == own_pid;
        let went_to_job =
            probe.has_received(signal, is_meant) || (is_from_kernel && !is_leaders_hangup);
        // A program may leave the job, as `timeout` does.
        if is_meant && !(went_to_job && libc::getpgid(program) == libc::getpgrp()) {
            libc::kill(program, signal);
        }
    }
}

fn sender(info: &libc::siginfo_t) -> libc::pid_t {
    // SAFETY: every member of the union is plain numbers, and `next_signal` has initialised all bytes.
    unsafe { info.si_pid() }
}

fn set_of(signals: &[c_int]) -> sigset_t {
    // SAFETY: all zeros is a valid set, and the pointer is valid.
    unsafe {
        let mut set = std::mem::zeroed();
        for &signal in signals {
            libc::sigaddset(&mut set, signal);
        }
        set
    }
}

/// Takes a pending signal of `set`. It gives `None` at the deadline, or when zetrace was stopped meanwhile.
fn next_signal(set: &sigset_t, deadline: Instant) -> Option<libc::siginfo_t> {
    let left = deadline.saturating_duration_since(Instant::now());
    let timeout = libc::timespec {
        tv_sec: left.as_secs() as _,
        tv_nsec: left.subsec_nanos() as _,
    };
    // SAFETY: all zeros is a valid `siginfo_t`, and the pointers are valid.
    unsafe {
        let mut info = std::mem::zeroed();
        (libc::sigtimedwait(set, &mut info, &timeout) > 0).then_some(info)
    }
}

/// Drops the pending signals of `set`.
fn discard(set: &sigset_t) {
    while next_signal(set, Instant::now()).is_some() {}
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

fn has_orphans(inherited: Option<&str>) -> bool {
    while let Ok(Some(_)) = reap() {}
    match inherited.zip(children()) {
        Some((old, now)) => (now.split_whitespace()).any(|id| old.split(' ').all(|it| it != id)),
        None => reap().is_ok(),
    }
}

/// Ends zetrace as the program ended.
pub(crate) fn exit_like_child(ending: Ending) -> ! {
    let signal = match ending {
        Ending::Exit(status) => std::process::exit(status),
        Ending::Signal(signal) => signal,
    };
    // SAFETY: the pointer is valid, and no handler is set.
    unsafe {
        // A core file of zetrace would replace the program's.
        libc::prctl(libc::PR_SET_DUMPABLE, 0 as libc::c_ulong);
        libc::signal(signal, libc::SIG_DFL);
        libc::pthread_sigmask(libc::SIG_UNBLOCK, &set_of(&[signal]), null_mut());
        libc::raise(signal);
    }
    // A container's first process cannot signal itself.
    std::process::exit(128 + signal)
}
