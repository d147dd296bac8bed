//! A *call* runs the program's own code: a host function, or a kernel's closure.
//!
//! The driver takes a call out of the engine, runs it with no lock held, and then reports its end.

use super::Engine;
use super::stream::StreamId;
use super::work::Action;

impl Engine {
    #[inline]
    pub(crate) fn has_due_call(&self) -> bool {
        !self.due_calls.is_empty()
    }

    pub(crate) fn has_running_call(&self) -> bool {
        !self.running_calls.is_empty()
    }

    /// Takes the call that has been due longest. Its stream waits for [`end_call`](Self::end_call).
    pub(crate) fn begin_call(&mut self) -> Option<(StreamId, Action)> {
        let (end, id) = self.due_calls.pop_first()?;
        self.running_calls.insert(id, end);
        Some((id, self.streams.get(&id)?.first()?.action.clone()))
    }

    pub(crate) fn end_call(&mut self, id: StreamId) {
        if let Some(end) = self.running_calls.remove(&id) {
            self.schedule(id, end);
        }
    }

    /// For the child of a fork, in which the running calls would never return.
    pub(crate) fn end_running_calls(&mut self) {
        for (id, end) in std::mem::take(&mut self.running_calls) {
            self.schedule(id, end);
        }
    }
}
