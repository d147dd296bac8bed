//! The option `execute`: kernels that a thread takes out of the engine, to run them with no lock held.

use std::collections::VecDeque;
use std::sync::Arc;

use super::program::Dispatch;
use super::stream::{StreamId, Ticket};
use crate::memory::Block;
use crate::opencl::Run;

/// Kernels that follow each other on one stream. Only the last has an end that anything waits for.
pub(crate) struct Batch {
    stream: StreamId,
    kernels: Vec<Arc<Dispatch>>,
    /// The stream's own goes if the device is lost meanwhile.
    _ticket: Option<Ticket>,
}

impl Batch {
    pub(super) fn new(
        stream: StreamId,
        kernels: Vec<Arc<Dispatch>>,
        ticket: Option<Ticket>,
    ) -> Self {
        Self {
            stream,
            kernels,
            _ticket: ticket,
        }
    }

    pub(super) fn stream(&self) -> StreamId {
        self.stream
    }

    /// Runs the kernels, and gives the start and the end of each on a clock of its own.
    pub(crate) fn run(&self) -> Result<Vec<[u64; 2]>, String> {
        let failed =
            |it: &Dispatch, error| format!("cannot run the kernel {:?}: {error}", it.name());
        let (first, mut previous) = (&self.kernels[0], None);
        let compiled = first
            .program()
            .compiled
            .as_ref()
            .expect("a batch has compiled kernels");
        let mut run = Run::new(&compiled.kernel).map_err(|error| failed(first, error))?;
        for dispatch in &self.kernels {
            let is_repeated = previous.is_some_and(|it| Arc::ptr_eq(it, dispatch));
            // SAFETY: the program vouches for its kernels and their arguments, and the ticket keeps freed memory.
            unsafe { dispatch.enqueue(&mut run, is_repeated) }
                .map_err(|error| failed(dispatch, error))?;
            previous = Some(dispatch);
        }
        run.finish().map_err(|error| failed(first, error))
    }
}

/// Freed memory that kernels may still use. A kernel can reach any allocation, through pointers that no argument shows.
#[derive(Default)]
pub(super) struct FreedMemory {
    /// Each command holds the ticket that was current when it was submitted.
    current: Ticket,
    /// Each block, with the ticket that was current until it was freed.
    blocks: VecDeque<(Ticket, Arc<Block>)>,
}

impl FreedMemory {
    pub(super) fn ticket(&self) -> Ticket {
        Arc::clone(&self.current)
    }

    /// Keeps a block until all commands that were submitted so far have ended.
    pub(super) fn keep(&mut self, block: Arc<Block>) {
        self.blocks
            .push_back((std::mem::take(&mut self.current), block));
        self.release();
    }

    #[inline]
    pub(super) fn release(&mut self) {
        while self
            .blocks
            .front()
            .is_some_and(|it| Arc::strong_count(&it.0) == 1)
        {
            self.blocks.pop_front();
        }
    }
}
