//! The end of the process: exit handlers for tools, and letting calls return before the driver is destroyed.
//!
//! Calls in progress are not counted, because counting would cost more than a call. So the exit asks the kernel
//! instead: a thread that was inside a short call has left it once the thread sleeps or has run for a while.
//!
//! That narrows the race, but cannot close it. Intel's driver frees its objects with no lock, and a thread may
//! sleep inside a call, or get no processor while the exit waits.

use std::collections::BTreeMap;
use std::ffi::{c_int, c_void};
use std::time::{Duration, Instant};
use std::{fs, thread};

/// Processor time, in hundredths of a second. Far more than a call needs, unless it waits or compiles.
///
/// A thread's exact clock would not do: it also runs while a hypervisor holds the processor back.
const CALL_CPU_TIME: u64 = 2;
/// The exit is never held up for longer.
const EXIT_TIMEOUT: Duration = Duration::from_millis(500);

/// Runs `last` when the process exits, which is where a [layer](crate::layer!) prints its report.
///
/// These are the C library's exit handlers: they run last to first, in a forked child too, and not
/// after a crash or `_exit`. One that is set in a layer's `start` runs after device timing has had its
/// chance to finish, and must not call Level Zero. A panic in it is contained.
pub fn at_exit<F: FnOnce() + Send + 'static>(last: F) {
    unsafe extern "C" {
        // Unlike `atexit` it passes an argument, so there is no list whose lock a fork could inherit.
        fn __cxa_atexit(
            handler: unsafe extern "C" fn(*mut c_void),
            argument: *mut c_void,
            library: *mut c_void,
        ) -> c_int;
    }
    unsafe extern "C" fn run<F: FnOnce()>(last: *mut c_void) {
        // SAFETY: it is the box from below, and a handler runs once.
        super::catch_panic(unsafe { Box::from_raw(last.cast::<F>()) });
    }
    super::dl::stay_loaded();
    let last = Box::into_raw(Box::new(last));
    // SAFETY: the handler fits its argument, which any thread may use, and its code is never unloaded.
    unsafe { __cxa_atexit(run::<F>, last.cast(), std::ptr::null_mut()) };
}

/// Waits briefly for other threads to leave their calls. The caller must already have stopped new calls.
pub(crate) fn let_calls_return() {
    let (start, mut first_seen) = (Instant::now(), BTreeMap::new());
    // Twice in a row, because a thread that leaves the driver may wake one that waits for its lock.
    let mut quiet_passes = 0;
    while quiet_passes < 2 && start.elapsed() < EXIT_TIMEOUT {
        let is_behind = |&(id, used): &(u32, u64)| {
            used.saturating_sub(*first_seen.entry(id).or_insert(used)) < CALL_CPU_TIME
        };
        if runnable_threads().filter(is_behind).count() == 0 {
            quiet_passes += 1;
        } else {
            quiet_passes = 0;
            thread::sleep(Duration::from_millis(1));
        }
    }
}

/// Each other thread that runs, or waits for a processor or a page, and the time that it has used.
fn runnable_threads() -> impl Iterator<Item = (u32, u64)> {
    let own = super::thread_id();
    let tasks = fs::read_dir("/proc/self/task").into_iter().flatten();
    tasks.flatten().filter_map(move |task| {
        let id = task
            .file_name()
            .to_str()?
            .parse()
            .ok()
            .filter(|&id| id != own)?;
        let stat = fs::read(task.path().join("stat")).ok()?;
        // The fields follow the thread's name, which may hold anything.
        let fields = str::from_utf8(stat.rsplit(|&byte| byte == b')').next()?).ok()?;
        let fields: Vec<_> = fields.split_whitespace().collect();
        let (state, user_and_system) = (*fields.first()?, fields.get(11..13)?);
        let used = user_and_system
            .iter()
            .flat_map(|it| it.parse::<u64>())
            .sum();
        matches!(state, "R" | "D").then_some((id, used))
    })
}
