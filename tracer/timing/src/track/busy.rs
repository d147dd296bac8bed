//! The *busy* queues, which may have work in flight.
//!
//! A queue becomes busy at a submission, and stays busy until a poll finds it idle. Its *neighbours* are
//! the other busy queues of the same thread.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use level_zero::os::lock;
use smallvec::SmallVec;

use super::queue::Queue;
use crate::device::Device;
use crate::thread;

/// A queue is listed under the thread that first submits to it, so that threads keep apart.
const SHARDS: usize = 32;
/// How many other queues a wait polls.
pub(crate) const NEIGHBOURS: usize = 8;

type Queues = SmallVec<[Arc<Queue>; NEIGHBOURS]>;

#[repr(align(128))]
#[derive(Default)]
struct Shard(Mutex<VecDeque<Arc<Queue>>>);

impl Shard {
    /// Gives the first busy queues and moves them to the back. It drops the idle ones that it meets.
    fn rotate(&self, count: usize, except: Option<&Arc<Queue>>) -> Queues {
        let (mut queues, mut found) = (lock(&self.0), Queues::new());
        for _ in 0..count.min(queues.len()) {
            if except.is_some_and(|it| Arc::ptr_eq(it, &queues[0])) {
                queues.rotate_left(1);
            } else if let Some(queue) = queues.pop_front().filter(|it| !it.is_idle(true)) {
                found.push(Arc::clone(&queue));
                queues.push_back(queue);
            }
        }
        found
    }
}

#[derive(Default)]
pub(crate) struct BusyQueues([Shard; SHARDS]);

impl BusyQueues {
    fn own(&self) -> &Shard {
        &self.0[thread::id() as usize % SHARDS]
    }

    pub(crate) fn add(&self, queue: &Arc<Queue>) {
        // A thread that never waits must not pile up idle queues.
        self.own().rotate(2, None);
        lock(&self.own().0).push_back(Arc::clone(queue));
    }

    /// Whether this thread may have a busy queue other than `except`.
    #[inline(always)]
    pub(crate) fn has_neighbours(&self, except: Option<&Arc<Queue>>) -> bool {
        let queues = lock(&self.own().0);
        match (queues.len(), except) {
            (1, Some(except)) => !Arc::ptr_eq(except, &queues[0]),
            (count, _) => count > 0,
        }
    }

    /// The next busy queues of this thread, other than `except`.
    pub(crate) fn neighbours(&self, except: Option<&Arc<Queue>>) -> Queues {
        self.own().rotate(NEIGHBOURS, except)
    }

    pub(crate) fn all(&self) -> Vec<Arc<Queue>> {
        let shards = self.0.iter();
        shards.flat_map(|it| it.rotate(usize::MAX, None)).collect()
    }

    pub(crate) fn is_idle(&self, device: &Device) -> bool {
        let is_idle =
            |it: &Arc<Queue>| !it.list().device.shares_engines(device) || it.is_idle(false);
        self.0.iter().all(|it| lock(&it.0).iter().all(is_idle))
    }
}
