//! The queues that may have work in flight.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use super::queue::Queue;
use crate::device::Device;
use crate::thread::{self, lock};

/// A queue is listed under the thread that first submits to it, so that threads keep apart.
const SHARDS: usize = 64;
/// A wait polls this many of its thread's other queues, in turn.
const NEIGHBOURS: usize = 8;

#[repr(align(128))]
#[derive(Default)]
struct Shard(Mutex<VecDeque<Arc<Queue>>>);

pub(crate) struct BusyQueues(Vec<Shard>);

impl BusyQueues {
    pub(crate) fn new() -> Self {
        Self(
            std::iter::repeat_with(Shard::default)
                .take(SHARDS)
                .collect(),
        )
    }

    fn own(&self) -> &Mutex<VecDeque<Arc<Queue>>> {
        &self.0[thread::id() as usize % SHARDS].0
    }

    pub(crate) fn add(&self, queue: &Arc<Queue>) {
        let mut queues = lock(self.own());
        // A thread that never waits must not pile up idle queues.
        rotate(&mut queues, 2, None, |_| {});
        queues.push_back(Arc::clone(queue));
    }

    /// The next few busy queues of this thread, other than `except`.
    pub(crate) fn neighbours(&self, except: Option<&Arc<Queue>>) -> Vec<Arc<Queue>> {
        let mut found = Vec::new();
        rotate(&mut lock(self.own()), NEIGHBOURS, except, |it| {
            found.push(Arc::clone(it))
        });
        found
    }

    pub(crate) fn all(&self) -> Vec<Arc<Queue>> {
        let mut found = Vec::new();
        for shard in &self.0 {
            rotate(&mut lock(&shard.0), usize::MAX, None, |it| {
                found.push(Arc::clone(it))
            });
        }
        found
    }

    pub(crate) fn is_idle(&self, device: &Device) -> bool {
        let is_idle =
            |queue: &Arc<Queue>| !queue.device().shares_engines(device) || queue.is_idle();
        self.0
            .iter()
            .all(|shard| lock(&shard.0).iter().all(is_idle))
    }
}

/// Visits the first busy queues and moves them to the back. It drops the idle ones that it meets.
fn rotate(
    queues: &mut VecDeque<Arc<Queue>>,
    count: usize,
    except: Option<&Arc<Queue>>,
    mut visit: impl FnMut(&Arc<Queue>),
) {
    for _ in 0..count.min(queues.len()) {
        let Some(queue) = queues.pop_front() else {
            break;
        };
        if !except.is_some_and(|it| Arc::ptr_eq(it, &queue)) {
            if queue.unlist_if_idle() {
                continue;
            }
            visit(&queue);
        }
        queues.push_back(queue);
    }
}
