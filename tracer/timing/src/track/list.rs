//! A command list of the program's.

use std::sync::Arc;

use level_zero::ze;

use super::append::ListDesc;
use super::queue::Queue;
use super::sequence::Sequence;

/// What a query answers for yes and for no: by the spec, and in Intel's drivers up to 26.27.
const YES: [ze::Result; 2] = [ze::Result::QUERY_TRUE, ze::Result(0x7fff_0000)];
const NO: [ze::Result; 2] = [ze::Result::QUERY_FALSE, ze::Result(0x7fff_0001)];

/// An immediate command list is a queue. A regular one fills its sequence.
pub(crate) struct List {
    desc: ListDesc,
    queue: Option<Arc<Queue>>,
    sequence: Sequence,
}

impl List {
    /// # Safety
    ///
    /// The handle must be as `desc` says, and alive while the list is used and its queue is not marked.
    pub(crate) unsafe fn new(desc: ListDesc) -> Arc<Self> {
        // SAFETY: the caller's promise.
        let queue = || unsafe { Queue::new(desc.clone(), None) };
        Arc::new(Self {
            queue: desc.is_immediate.then(queue),
            desc,
            sequence: Sequence::default(),
        })
    }

    pub(crate) fn desc(&self) -> &ListDesc {
        &self.desc
    }

    pub(crate) fn queue(&self) -> Option<&Arc<Queue>> {
        self.queue.as_ref()
    }

    pub(crate) fn sequence(&self) -> &Sequence {
        &self.sequence
    }

    /// It asks the driver, because a capture spreads to other lists, and may end in many ways.
    pub(crate) fn is_capturing(&self) -> bool {
        let (ze, list) = (self.desc.driver(), self.desc.handle);
        // SAFETY: the constructor's promise. A call by name translates its handle.
        let answer = match unsafe { ze.ze_command_list_is_graph_capture_enabled_ext(list) } {
            Err(it) if NO.contains(&it.status()) || YES.contains(&it.status()) => Err(it),
            // SAFETY: as above. The driver or the loader is too old for the spec's function.
            _ => unsafe { ze.ze_command_list_is_graph_capture_enabled_exp(list) },
        };
        answer.is_err_and(|it| YES.contains(&it.status()))
    }
}
