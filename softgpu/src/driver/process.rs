//! Forks, whose child has none of the parent's other threads, and the exit.

use std::cell::Cell;
use std::ffi::{CStr, c_int, c_void};
use std::mem::ManuallyDrop;
use std::sync::Once;
use std::thread;
use std::time::{Duration, Instant};

use super::Guard;
use super::threads::TICK;
use crate::opencl::Runtime;
use crate::os::{only_threads_named, with_thread_name};
use crate::persona::ClockMode;
use crate::refusal::warn;

/// How long the exit waits for kernels.
const EXIT_TIMEOUT: Duration = Duration::from_secs(5);
/// How long the exit may then take while a kernel still runs.
const DESTRUCTOR_TIMEOUT: Duration = Duration::from_secs(2);
/// The name of the threads that OpenCL starts, and of the thread that waits for all others to end.
const RUNTIME_THREAD: &CStr = c"softgpu-opencl";
const THREAD_POLL: Duration = Duration::from_millis(200);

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

/// Opens OpenCL, and sees to it that the process can still end.
pub(super) fn open_runtime() -> Result<&'static Runtime, String> {
    with_thread_name(RUNTIME_THREAD, || {
        let runtime = Runtime::open()?;
        // The handler is registered after the runtime's destructors, so it runs before them.
        register_exit_handler();
        let _ = thread::Builder::new().spawn(exit_after_last_thread);
        Ok(runtime)
    })
}

/// The runtime's threads never end, so this does what the C library would do after the program's last thread.
fn exit_after_last_thread() {
    // Until the driver has started, one of the program's threads may have the runtime's name.
    while super::started().is_none() {
        thread::sleep(THREAD_POLL);
    }
    while let Some(has_ended) = only_threads_named(RUNTIME_THREAD) {
        if has_ended {
            // SAFETY: no thread of the program is left to race with the exit.
            unsafe { libc::exit(0) };
        }
        thread::sleep(THREAD_POLL);
    }
}

#[cfg(target_env = "gnu")]
fn register_exit_handler() {
    unsafe extern "C" {
        fn on_exit(handler: extern "C" fn(c_int, *mut c_void), argument: *mut c_void) -> c_int;
    }
    // SAFETY: the handler ignores its argument, and the library is never unloaded.
    unsafe { on_exit(at_exit, std::ptr::null_mut()) };
}

/// Only glibc tells a handler the exit status.
#[cfg(not(target_env = "gnu"))]
fn register_exit_handler() {
    extern "C" fn handler() {
        at_exit(libc::EXIT_FAILURE, std::ptr::null_mut());
    }
    // SAFETY: the handler takes no arguments, and the library is never unloaded.
    unsafe { libc::atexit(handler) };
}

extern "C" fn at_exit(status: c_int, _: *mut c_void) {
    let Some((driver, runtime)) = super::started().and_then(|it| Some((it, it.runtime()?))) else {
        return;
    };
    let start = Instant::now();
    while runtime.check_open().is_ok() && start.elapsed() < EXIT_TIMEOUT {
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
        thread::sleep(TICK);
    }
    if runtime.check_open().is_ok() {
        runtime.close();
        let _ = thread::Builder::new().spawn(move || cut_exit_short(runtime, status));
    }
}

/// Ends the process if a kernel still holds up its exit. The destructors of Intel's runtime wait for kernels.
fn cut_exit_short(runtime: &Runtime, status: c_int) {
    thread::sleep(DESTRUCTOR_TIMEOUT);
    if runtime.is_running_kernel() {
        warn("a kernel does not end, so the process ends without its remaining exit handlers");
        // SAFETY: null stands for all streams.
        unsafe {
            libc::fflush(std::ptr::null_mut());
            libc::_exit(status);
        }
    }
}
