//! Forks, whose child has none of the parent's other threads, and the exit.

use std::cell::Cell;
use std::mem::ManuallyDrop;
use std::sync::Once;
use std::time::{Duration, Instant};

use super::Guard;
use super::threads::TICK;
use crate::persona::ClockMode;

/// How long the exit waits for kernels.
const EXIT_PATIENCE: Duration = Duration::from_secs(5);

thread_local! {
    /// The driver's lock during a fork. With no destructor, it also works while a thread exits.
    static HELD: Cell<Option<ManuallyDrop<Guard<'static>>>> = const { Cell::new(None) };
}

pub(super) fn survive_forks() {
    static ONCE: Once = Once::new();
    // SAFETY: the handlers take no arguments, and the library is never unloaded.
    ONCE.call_once(|| unsafe {
        libc::pthread_atfork(Some(before), Some(in_parent), Some(in_child));
    });
}

extern "C" fn before() {
    HELD.set(super::started().map(|driver| ManuallyDrop::new(driver.state())));
}

extern "C" fn in_parent() {
    drop(HELD.take().map(ManuallyDrop::into_inner));
}

extern "C" fn in_child() {
    if let Some(mut state) = HELD.take().map(ManuallyDrop::into_inner) {
        state.threads = Default::default();
        state.engine.end_running_calls();
        if let Some(driver) = super::started()
            && let Some(runtime) = driver.runtime()
        {
            runtime.close();
            if state.engine.abandon_batch() {
                driver.lose(&mut state);
            }
        }
    }
}

/// Call this after OpenCL has started, so that the handler runs before that runtime's destructors.
pub(super) fn finish_kernels_at_exit() {
    // SAFETY: the handler takes no arguments, and the library is never unloaded.
    unsafe { libc::atexit(at_exit) };
}

extern "C" fn at_exit() {
    let Some((driver, runtime)) = super::started().and_then(|it| Some((it, it.runtime()?))) else {
        return;
    };
    let start = Instant::now();
    while runtime.check_open().is_ok() && start.elapsed() < EXIT_PATIENCE {
        // A signal handler may exit while its own thread has the lock.
        if let Ok(mut state) = driver.state.try_lock() {
            driver.run(&mut state);
            let clock = state.engine.clock();
            let soon = clock.now().saturating_add(TICK.as_nanos() as u64);
            let is_moving = clock.mode() == ClockMode::Real
                && state.engine.next_end().is_some_and(|end| end <= soon);
            if !is_moving && !state.engine.has_kernels() {
                // With the lock held, no batch can begin in between.
                return runtime.close();
            }
        }
        std::thread::sleep(TICK);
    }
    runtime.close();
}
