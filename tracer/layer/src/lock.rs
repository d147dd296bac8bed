//! Locks that cannot hang the program.

use std::sync::{Mutex, MutexGuard};

/// Takes a lock that is only ever held briefly. It gives up if the holder is gone, as after a fork.
pub(crate) fn try_briefly<T>(mutex: &Mutex<T>) -> Option<MutexGuard<'_, T>> {
    (0..1000).find_map(|_| {
        let guard = mutex.try_lock();
        guard.inspect_err(|_| std::thread::yield_now()).ok()
    })
}
