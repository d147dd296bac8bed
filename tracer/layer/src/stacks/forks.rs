//! Keeping the dynamic linker's list of images safe across a fork.
//!
//! That list has a lock, which a child inherits as taken if any other thread held it. So a fork waits
//! until no thread of ours holds the lock. The program's own threads may, so a child never asks for the list.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::time::Duration;

use zetrace_format::write::unnoticed;

static READERS: AtomicUsize = AtomicUsize::new(0);
static FORKS: AtomicUsize = AtomicUsize::new(0);
static IS_CHILD: AtomicBool = AtomicBool::new(false);

pub(super) fn watch() {
    extern "C" fn prepare() {
        FORKS.fetch_add(1, SeqCst);
        wait_until(|| IS_CHILD.load(SeqCst) || READERS.load(SeqCst) == 0);
    }
    extern "C" fn parent() {
        FORKS.fetch_sub(1, SeqCst);
    }
    extern "C" fn child() {
        IS_CHILD.store(true, SeqCst);
    }
    // SAFETY: the library stays loaded, and the handlers are sound at any time.
    unsafe { libc::pthread_atfork(Some(prepare), Some(parent), Some(child)) };
}

/// Runs `read`, which may take the lock, unless that is unsafe.
#[inline]
pub(super) fn between_forks<T>(read: impl FnOnce() -> T) -> Option<T> {
    let enter = || {
        READERS.fetch_add(1, SeqCst);
        let is_free = FORKS.load(SeqCst) == 0;
        if !is_free {
            READERS.fetch_sub(1, SeqCst);
        }
        is_free
    };
    if IS_CHILD.load(SeqCst) || !wait_until(enter) {
        return None;
    }
    let result = read();
    READERS.fetch_sub(1, SeqCst);
    Some(result)
}

/// It gives up after a second: a signal handler may have interrupted the very thread that it waits for.
#[inline]
fn wait_until(is_done: impl Fn() -> bool) -> bool {
    (0..10_000).any(|_| {
        let is_done = is_done();
        if !is_done {
            unnoticed(|| std::thread::sleep(Duration::from_micros(100)));
        }
        is_done
    })
}
