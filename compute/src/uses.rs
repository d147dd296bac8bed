//! Which queues use a *resource*, which is a buffer or a kernel, and up to which positions.
//!
//! Before a command is appended, `note_…` records the command's position in each resource, under the queue's
//! lock. That fails if the queue does not yet wait for the resource's uses on other queues. `prepare_…` then
//! appends those waits, with no lock held, and the command tries again.
//!
//! The record lives in the resource itself, so there is no guard that safe code could forget or unwind past.

use std::mem::ManuallyDrop;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use crate::error::Result;
use crate::gpu::Gpu;
use crate::object::lock;
use crate::queue::Queue;

/// Each queue that is listed here already waits for the last write.
pub(crate) struct Uses {
    gpu: Gpu,
    /// The name of the resource, for errors.
    what: &'static str,
    /// The queue of the last write, and the first other queue that has read since. They need no lock.
    first: [OnceLock<Use>; 2],
    others: Mutex<Vec<Use>>,
    /// The position of the last write, on the queue of `first[0]`.
    written: u64,
}

struct Use {
    queue: Arc<Queue>,
    /// Written under the queue's lock, and read by whoever has exclusive access to the resource.
    last: AtomicU64,
}

impl Use {
    fn new(queue: &Arc<Queue>, last: u64) -> Self {
        Self {
            queue: queue.clone(),
            last: last.into(),
        }
    }

    #[inline]
    fn is_on(&self, queue: &Queue) -> bool {
        std::ptr::eq(&*self.queue, queue)
    }
}

impl Uses {
    pub(crate) fn new(gpu: &Gpu, what: &'static str) -> Self {
        Self {
            gpu: gpu.clone(),
            what,
            first: Default::default(),
            others: Mutex::default(),
            written: 0,
        }
    }

    #[inline(always)]
    #[must_use]
    pub(crate) fn note_read(&self, queue: &Queue, position: u64) -> bool {
        for place in &self.first {
            if let Some(own) = place.get()
                && own.is_on(queue)
            {
                own.last.store(position, Relaxed);
                return true;
            }
        }
        self.note_other_reader(queue, position)
    }

    #[cold]
    fn note_other_reader(&self, queue: &Queue, position: u64) -> bool {
        let others = lock(&self.others);
        let own = others.iter().find(|it| it.is_on(queue));
        own.inspect(|own| own.last.store(position, Relaxed))
            .is_some()
    }

    #[inline(always)]
    #[must_use]
    pub(crate) fn note_write(&mut self, queue: &Queue, position: u64) -> bool {
        match (self.first[0].get(), self.first[1].get()) {
            (Some(only), None) if only.is_on(queue) => {
                only.last.store(position, Relaxed);
                self.written = position;
                true
            }
            _ => false,
        }
    }

    /// Has the queue wait for the last write, and lists the queue.
    pub(crate) fn prepare_read(&self, queue: &Arc<Queue>) -> Result<()> {
        let is_among_first = self
            .first
            .iter()
            .filter_map(OnceLock::get)
            .any(|it| it.is_on(queue));
        if is_among_first || lock(&self.others).iter().any(|it| it.is_on(queue)) {
            return Ok(());
        }
        queue.gpu().ensure_same(self.what, &self.gpu)?;
        if let Some(writer) = self.first[0].get() {
            queue.follow(&writer.queue, self.written)?;
        }
        let mut places = self.first.iter();
        if places.any(|it| it.get_or_init(|| Use::new(queue, 0)).is_on(queue)) {
            return Ok(());
        }
        // Remove streams that have ended. Dropping a queue waits, so that happens after the lock is released.
        let mut others = lock(&self.others);
        let is_done = |it: &mut Use| it.queue.has_reached(*it.last.get_mut());
        let done: Vec<_> = others.extract_if(.., is_done).collect();
        others.push(Use::new(queue, 0));
        drop(others);
        drop(done);
        Ok(())
    }

    /// Makes the queue wait for every use. One position on that queue then covers all those uses.
    pub(crate) fn prepare_write(&mut self, queue: &Arc<Queue>) -> Result<()> {
        queue.gpu().ensure_same(self.what, &self.gpu)?;
        let mut position = 0;
        self.for_each(|other, last| {
            position = position.max(queue.follow(other, last)?);
            Ok(())
        })?;
        self.first = [Use::new(queue, position).into(), OnceLock::new()];
        self.others = Mutex::default();
        self.written = position;
        Ok(())
    }

    fn for_each(&mut self, mut visit: impl FnMut(&Queue, u64) -> Result<()>) -> Result<()> {
        let others = self
            .others
            .get_mut()
            .unwrap_or_else(PoisonError::into_inner);
        let mut all = self
            .first
            .iter()
            .filter_map(OnceLock::get)
            .chain(others.iter());
        all.try_for_each(|it| visit(&it.queue, it.last.load(Relaxed)))
    }

    /// Waits until no command writes the resource.
    pub(crate) fn wait_for_write(&self) -> Result<()> {
        self.first[0]
            .get()
            .map_or(Ok(()), |writer| writer.queue.wait_for(self.written))
    }

    /// Waits until no command uses the resource.
    pub(crate) fn wait_for_all(&mut self) -> Result<()> {
        self.for_each(Queue::wait_for)
    }
}

/// A value that commands use. It is dropped after they have finished, and leaked if that cannot be known.
pub(crate) struct InUse<T> {
    value: ManuallyDrop<T>,
    uses: Uses,
}

impl<T> InUse<T> {
    pub(crate) fn new(value: T, gpu: &Gpu, what: &'static str) -> Self {
        Self {
            value: ManuallyDrop::new(value),
            uses: Uses::new(gpu, what),
        }
    }

    #[inline]
    pub(crate) fn value(&self) -> &T {
        &self.value
    }

    #[inline]
    pub(crate) fn uses(&self) -> &Uses {
        &self.uses
    }

    #[inline]
    pub(crate) fn uses_mut(&mut self) -> &mut Uses {
        &mut self.uses
    }
}

impl<T> Drop for InUse<T> {
    fn drop(&mut self) {
        if self.uses.wait_for_all().is_ok() {
            // SAFETY: nothing uses the value after this.
            unsafe { ManuallyDrop::drop(&mut self.value) };
        }
    }
}
