//! Reading many files at once.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use anyhow::Result;

/// Each worker has two files open at most, and about 8 MB.
const MAX_WORKERS: usize = 8;

/// Runs `work` on each item, on several threads, until it fails.
pub(crate) fn in_parallel<T: Sync>(
    items: &[T],
    work: impl Fn(&T) -> Result<()> + Sync,
) -> Result<()> {
    let next = AtomicUsize::new(0);
    let worker = || {
        let mut mine = std::iter::from_fn(|| items.get(next.fetch_add(1, Relaxed)));
        mine.try_for_each(&work)
            .inspect_err(|_| next.store(items.len(), Relaxed))
    };
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    std::thread::scope(|scope| {
        // Where no more threads may be started, this one does it all.
        let spawn = |_| std::thread::Builder::new().spawn_scoped(scope, worker).ok();
        let others: Vec<_> = (1..cores.min(MAX_WORKERS).min(items.len()))
            .map_while(spawn)
            .collect();
        worker()?;
        others.into_iter().try_for_each(|other| {
            other
                .join()
                .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })
    })
}
