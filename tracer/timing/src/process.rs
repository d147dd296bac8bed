//! The end of the process, its forks and its signals.

use std::cell::Cell;
use std::io;
use std::panic::catch_unwind;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, Once, PoisonError, Weak};
use std::thread::{self, JoinHandle};

use crate::Untimed;
use crate::state::Shared;

static TIMINGS: Mutex<Vec<Weak<Shared>>> = Mutex::new(Vec::new());

thread_local! {
    static THREAD_ID: Cell<u32> = const { Cell::new(0) };
}

pub(crate) fn thread_id() -> u32 {
    if THREAD_ID.get() == 0 {
        // SAFETY: it touches no memory.
        THREAD_ID.set(unsafe { libc::syscall(libc::SYS_gettid) } as u32);
    }
    THREAD_ID.get()
}

/// Starts a thread that takes none of the signals that are sent to the program.
pub(crate) fn spawn(body: impl FnOnce() + Send + 'static) -> io::Result<JoinHandle<()>> {
    let thread = thread::Builder::new().name("ze-timing".into());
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

/// Has the timing finish when the process ends.
///
/// Exit handlers run last to first. So this is called once a driver has started, to run before its own.
pub(crate) fn watch(shared: &Arc<Shared>) {
    static FORKS: Once = Once::new();
    let mut timings = TIMINGS.lock().unwrap_or_else(PoisonError::into_inner);
    timings.retain(|timing| timing.strong_count() > 0);
    timings.push(Arc::downgrade(shared));
    // SAFETY: the C library runs or drops both handlers at the latest when this code is unloaded.
    unsafe {
        libc::atexit(ending);
        FORKS.call_once(|| _ = libc::pthread_atfork(None, None, Some(forked)));
    }
}

fn timings() -> Vec<Arc<Shared>> {
    TIMINGS
        .try_lock()
        .map(|timings| timings.iter().filter_map(Weak::upgrade).collect())
        .unwrap_or_default()
}

extern "C" fn ending() {
    // A signal handler may end the process in the middle of a call, which holds the driver's lock or ours.
    if !level_zero::__timing::is_inside_a_call() {
        let _ = catch_unwind(|| timings().iter().for_each(Shared::finish_in_time));
    }
}

/// What was in flight is the parent's to report.
extern "C" fn forked() {
    THREAD_ID.set(0);
    for timing in timings() {
        let Ok(mut state) = timing.state.try_lock() else {
            timing.abandoned.store(true, Relaxed);
            continue;
        };
        for list in state.lists.values_mut().filter(|list| list.is_busy()) {
            list.executions.clear();
            match list.shape.is_immediate {
                true => list.commands.clear(),
                false => list.spoilt = Some(Untimed::Overlapped),
            }
        }
        state.launching.clear();
        std::mem::forget(state.attendant.take());
        state.busy.clear();
        (state.in_flight, state.is_forked) = (0, true);
    }
}
