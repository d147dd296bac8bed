//! A command list of the program's.

use std::sync::Arc;

use level_zero::ze;

use super::method::ListDesc;
use super::queue::{Queue, QueueHandle};
use super::sequence::Sequence;

/// What a query answers for yes and for no: by the spec, and in Intel's drivers up to 26.27.
const YES: [ze::Result; 2] = [ze::Result::QUERY_TRUE, ze::Result(0x7fff_0000)];
const NO: [ze::Result; 2] = [ze::Result::QUERY_FALSE, ze::Result(0x7fff_0001)];

pub(crate) enum ListKind {
    Immediate(Arc<Queue>),
    Regular(Sequence),
}

pub(crate) struct List {
    desc: ListDesc,
    kind: ListKind,
}

impl List {
    /// With `has_unseen`, a regular command list may hold commands already.
    ///
    /// # Safety
    ///
    /// The handle must be as `desc` says, and alive for as long as the list is in the registry.
    pub(crate) unsafe fn new(desc: ListDesc, has_unseen: bool) -> Self {
        let kind = if desc.is_immediate {
            let (handle, device) = (
                QueueHandle::Immediate(desc.handle),
                Arc::clone(&desc.device),
            );
            // SAFETY: the caller's promise. The queue is marked before the list leaves the registry.
            ListKind::Immediate(unsafe {
                Queue::new(handle, desc.context.handle(), device, desc.is_in_order())
            })
        } else if has_unseen {
            ListKind::Regular(Sequence::unseen())
        } else {
            ListKind::Regular(Sequence::default())
        };
        Self { desc, kind }
    }

    /// A clone of a regular command list. It has the same commands, with the same events.
    ///
    /// # Safety
    ///
    /// As for `new`.
    pub(crate) unsafe fn duplicate(&self, handle: ze::CommandListHandle) -> Option<Self> {
        Some(Self {
            desc: ListDesc {
                handle,
                ..self.desc.clone()
            },
            kind: ListKind::Regular(self.sequence()?.duplicate()),
        })
    }

    pub(crate) fn desc(&self) -> &ListDesc {
        &self.desc
    }

    pub(crate) fn kind(&self) -> &ListKind {
        &self.kind
    }

    pub(crate) fn queue(&self) -> Option<&Arc<Queue>> {
        match &self.kind {
            ListKind::Immediate(queue) => Some(queue),
            ListKind::Regular(_) => None,
        }
    }

    pub(crate) fn sequence(&self) -> Option<&Sequence> {
        match &self.kind {
            ListKind::Regular(sequence) => Some(sequence),
            ListKind::Immediate(_) => None,
        }
    }

    /// It asks the driver, because a capture spreads to other lists, and may end in many ways.
    pub(crate) fn is_capturing(&self) -> bool {
        let (driver, handle) = (self.desc.driver(), self.desc.handle);
        // SAFETY: the constructor's promise. A call by name translates its handle.
        let answer = unsafe {
            match driver
                .ze_command_list_is_graph_capture_enabled_ext(handle)
                .map_err(|it| it.status())
            {
                Err(status) if NO.contains(&status) => return false,
                Err(status) if YES.contains(&status) => return true,
                // The driver or the loader is too old for that function.
                _ => driver.ze_command_list_is_graph_capture_enabled_exp(handle),
            }
        };
        answer.is_err_and(|it| YES.contains(&it.status()))
    }
}
