//! A command list of the program's.

use std::sync::{Arc, Mutex};

use level_zero::os::lock;
use level_zero::ze;

use super::append::{Append, ListDesc};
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
    /// The memory of its last pending append, which the next one takes.
    spare: Mutex<Option<Box<PendingAppend>>>,
}

/// An append to a sequence, from its prologue to its epilogue.
#[derive(Default)]
pub(crate) struct PendingAppend {
    pub(crate) append: Append,
    /// The graph that captures the command, in place of the list's own sequence.
    pub(crate) graph: Option<Arc<Sequence>>,
    /// Whether the command goes into that graph only if the driver lets the list join the capture.
    pub(crate) is_joining: bool,
    /// When the call began, unless the command gets no record.
    pub(crate) start_ns: Option<u64>,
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
            spare: Mutex::default(),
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

    /// Keeps an append until its epilogue [takes it](Self::take_pending).
    pub(crate) fn keep_pending(&self, pending: PendingAppend) -> Box<PendingAppend> {
        let mut place = lock(&self.spare).take().unwrap_or_default();
        *place = pending;
        place
    }

    pub(crate) fn take_pending(&self, mut place: Box<PendingAppend>) -> PendingAppend {
        let pending = std::mem::take(&mut *place);
        *lock(&self.spare) = Some(place);
        pending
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
