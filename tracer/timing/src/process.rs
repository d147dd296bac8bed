//! The end of the process, and its forks.

use std::io;
use std::panic::catch_unwind;
use std::sync::{Arc, Mutex, Once, OnceLock, Weak};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use level_zero::LevelZero;

use crate::collect::{Collector, FINAL_WAIT};
use crate::record::Sink;
use crate::thread::{self, lock};

static TIMINGS: Mutex<Vec<Weak<Shared>>> = Mutex::new(Vec::new());

/// What a timing and its hooks share.
pub(crate) struct Shared {
    lz: LevelZero,
    sink: Arc<dyn Sink>,
    first: Generation,
    watched: Once,
}

/// The child of a fork starts afresh. What was in flight is the parent's to report, and the
/// parent's locks may be held by threads that the child does not have.
struct Generation {
    collector: Collector,
    child: OnceLock<Box<Generation>>,
}

impl Generation {
    fn new(sink: &Arc<dyn Sink>) -> Self {
        let (collector, child) = (Collector::new(Arc::clone(sink)), OnceLock::new());
        Self { collector, child }
    }
}

impl Shared {
    pub(crate) fn new(lz: LevelZero, sink: Arc<dyn Sink>) -> Arc<Self> {
        Arc::new(Self {
            lz,
            first: Generation::new(&sink),
            sink,
            watched: Once::new(),
        })
    }

    fn generation(&self) -> &Generation {
        let mut generation = &self.first;
        while let Some(child) = generation.child.get() {
            generation = child;
        }
        generation
    }

    pub(crate) fn lz(&self) -> LevelZero {
        self.lz
    }

    pub(crate) fn collector(&self) -> &Collector {
        &self.generation().collector
    }

    /// Has the timing finish when the process ends.
    ///
    /// Exit handlers run last to first. So call this once a driver has started, to run before its handlers.
    pub(crate) fn watch_process(self: &Arc<Self>) {
        static FORKS: Once = Once::new();
        self.watched.call_once(|| {
            let mut timings = lock(&TIMINGS);
            timings.retain(|timing| timing.strong_count() > 0);
            timings.push(Arc::downgrade(self));
            // SAFETY: the C library runs or drops both handlers at the latest when this code is unloaded.
            unsafe {
                libc::atexit(at_exit);
                FORKS.call_once(|| _ = libc::pthread_atfork(None, None, Some(in_child)));
            }
        });
    }

    /// Finishes on another thread, so that the process ends even if a call of the driver never
    /// returns. A signal handler may have interrupted a call that no hook has seen, and that holds a lock.
    fn finish_in_time(self: Arc<Self>) {
        let (shared, start) = (Arc::clone(&self), Instant::now());
        let finish = |shared: &Self| level_zero::untraced(|| shared.collector().finish());
        if self.collector().registry().contexts.values().is_empty() {
            return finish(&self);
        }
        let Ok(helper) = spawn(move || finish(&shared)) else {
            return finish(&self);
        };
        while !helper.is_finished() {
            if start.elapsed() > 2 * FINAL_WAIT {
                return;
            }
            std::thread::sleep(Duration::from_micros(50));
        }
        let _ = helper.join();
    }
}

/// Starts a thread that takes none of the signals that are sent to the program.
fn spawn(body: impl FnOnce() + Send + 'static) -> io::Result<JoinHandle<()>> {
    let thread = std::thread::Builder::new().name("ze-timing".into());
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

fn timings() -> Vec<Arc<Shared>> {
    match TIMINGS.try_lock() {
        Ok(timings) => timings.iter().filter_map(Weak::upgrade).collect(),
        Err(_) => Vec::new(),
    }
}

extern "C" fn at_exit() {
    // A signal handler may end the process in the middle of a call, which holds the driver's lock or ours.
    if !level_zero::__timing::is_inside_a_call() {
        let _ = catch_unwind(|| timings().into_iter().for_each(Shared::finish_in_time));
    }
}

extern "C" fn in_child() {
    thread::forget_id();
    let _ = catch_unwind(|| {
        for timing in timings() {
            if !timing.collector().is_finished() {
                let child = Generation::new(&timing.sink);
                let _ = timing.generation().child.set(Box::new(child));
            }
            // Dropping the parent's objects would take their locks.
            std::mem::forget(timing);
        }
    });
}
