//! The exit and forks of the process.
//!
//! At the exit each timing *finishes*: it waits briefly, reports what is left and destroys its objects.
//! The child of a fork gets a new collector.

use std::sync::{Arc, Mutex, Once, Weak};
use std::time::{Duration, Instant};

use level_zero::os::{at_exit, catch_panic, lock, spawn};

use crate::collect::{Collector, FINAL_WAIT};
use crate::thread;

static TIMINGS: Mutex<Vec<Weak<Collector>>> = Mutex::new(Vec::new());

/// Has the timing finish when the process ends.
///
/// Exit handlers run last to first. So call this once a driver has started, to run before its handlers.
pub(crate) fn watch(collector: &Arc<Collector>) {
    static FORKS: Once = Once::new();
    if !collector.mark_watched() {
        return;
    }
    let mut all = lock(&TIMINGS);
    all.retain(|timing| timing.strong_count() > 0);
    all.push(Arc::downgrade(collector));
    drop(all);
    // A signal handler may end the process in the middle of a call, which holds the driver's lock or ours.
    at_exit(|| {
        if !level_zero::is_inside_call() {
            timings().iter().for_each(|it| finish_in_time(it.current()));
        }
    });
    // SAFETY: the C library drops the handler if this code is unloaded.
    FORKS.call_once(|| _ = unsafe { libc::pthread_atfork(None, None, Some(in_child)) });
}

/// Finishes on another thread, so that the process ends even if a call of the driver never
/// returns. A signal handler may have interrupted a call that no hook has seen, and that holds a lock.
fn finish_in_time(timing: &Arc<Collector>) {
    let (shared, start) = (Arc::clone(timing), Instant::now());
    let finish = |timing: &Collector| level_zero::untraced(|| timing.finish());
    if timing.registry().contexts.values().is_empty() {
        return finish(timing);
    }
    let Ok(helper) = spawn("ze-timing", move || finish(&shared)) else {
        return finish(timing);
    };
    while !helper.is_finished() && start.elapsed() <= 2 * FINAL_WAIT {
        std::thread::sleep(Duration::from_micros(50));
    }
    let _ = helper.is_finished().then(|| helper.join());
}

fn timings() -> Vec<Arc<Collector>> {
    match TIMINGS.try_lock() {
        Ok(timings) => timings.iter().filter_map(Weak::upgrade).collect(),
        Err(_) => Vec::new(),
    }
}

extern "C" fn in_child() {
    thread::forget_id();
    catch_panic(|| {
        for timing in timings() {
            timing.current().restart_in_child();
            // Dropping the parent's objects would take their locks.
            std::mem::forget(timing);
        }
    });
}
