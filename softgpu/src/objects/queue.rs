//! Command queues and their fences.

use std::sync::Arc;

use level_zero_api::ze;

use crate::engine::Signal;

/// The number of queues in the group that computes, and in the one that only copies.
pub(crate) const QUEUES: [u32; 2] = [4, 2];

/// Where work runs: a command queue, or the queue inside an immediate command list. It never changes.
#[derive(Clone, Copy)]
pub(crate) struct Queue {
    pub(crate) context: ze::ContextHandle,
    pub(crate) device: ze::DeviceHandle,
    pub(crate) root_index: u32,
    pub(crate) ordinal: u32,
    pub(crate) index: u32,
    pub(crate) flags: ze::CommandQueueFlags,
    pub(crate) mode: ze::CommandQueueMode,
    pub(crate) priority: ze::CommandQueuePriority,
}

impl Queue {
    pub(crate) fn is_synchronous(&self) -> bool {
        self.mode == ze::CommandQueueMode::SYNCHRONOUS
    }
}

pub(crate) struct Fence {
    queue: ze::CommandQueueHandle,
    signal: Arc<Signal>,
}

impl Fence {
    pub(crate) fn new(queue: ze::CommandQueueHandle, is_signalled: bool) -> Self {
        let signal = Signal::new(is_signalled);
        Self { queue, signal }
    }

    pub(crate) fn queue(&self) -> ze::CommandQueueHandle {
        self.queue
    }

    pub(crate) fn signal(&self) -> &Arc<Signal> {
        &self.signal
    }
}
