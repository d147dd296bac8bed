//! Reading many files at once.

use anyhow::Result;
use rayon::iter::{ParallelBridge, ParallelIterator};
use rayon::{ThreadBuilder, ThreadPoolBuilder};

/// Each worker has two files open at most, and about 8 MB.
const MAX_WORKERS: usize = 8;

/// Runs `work` on each item until it fails. Worker threads exist only during this call.
///
/// It avoids rayon's global pool, which panics if the system refuses a thread.
pub(super) fn in_parallel<T: Sync>(
    items: &[T],
    work: impl Fn(&T) -> Result<()> + Sync,
) -> Result<()> {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let workers = cores.min(MAX_WORKERS).min(items.len());
    if workers > 1 {
        let pool = ThreadPoolBuilder::new().num_threads(workers);
        let result = pool.build_scoped(ThreadBuilder::run, |pool| {
            pool.install(|| items.iter().par_bridge().try_for_each(&work))
        });
        // If the threads could not be started, no work has been done.
        if let Ok(result) = result {
            return result;
        }
    }
    items.iter().try_for_each(work)
}
