//! Places on a queue, and how far the device is known to have come.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Release};

/// All submissions to a queue up to this number have ended.
pub(super) struct Progress {
    /// The address in the queue's handle.
    queue: usize,
    finished: AtomicU64,
}

impl Progress {
    pub(super) fn new(queue: usize) -> Arc<Self> {
        Arc::new(Self {
            queue,
            finished: AtomicU64::new(0),
        })
    }

    pub(super) fn advance(&self, number: u64) {
        self.finished.fetch_max(number, Release);
    }

    pub(super) fn has_reached(&self, number: u64) -> bool {
        self.finished.load(Acquire) >= number
    }
}

/// A submission has an even number. What we append behind it has the odd number after that.
#[derive(Clone)]
pub(super) struct Position {
    progress: Arc<Progress>,
    number: u64,
}

impl Position {
    pub(super) fn new(progress: &Arc<Progress>, number: u64) -> Self {
        Self {
            progress: Arc::clone(progress),
            number,
        }
    }

    /// A position that the device never reaches.
    pub(super) fn never() -> Self {
        Self::new(&Progress::new(0), 1)
    }

    pub(super) fn behind(&self) -> Self {
        Self::new(&self.progress, self.number | 1)
    }

    pub(super) fn queue(&self) -> usize {
        self.progress.queue
    }

    pub(super) fn number(&self) -> u64 {
        self.number
    }

    pub(super) fn is_finished(&self) -> bool {
        self.progress.has_reached(self.number)
    }

    pub(super) fn shares_queue(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.progress, &other.progress)
    }
}
