//! A queue: an in-order immediate command list that counts its commands.
//!
//! A command's *position* is its number, from 1. A buffer remembers the position of its last use, and
//! so an append needs no event. Events are appended only as [marks](Mark): for the program, and where
//! one queue has to wait for another.
//!
//! A thread holds the lock of one queue at a time. If a wait fails, the device may still be
//! working, so all that the queue could reach is leaked.

mod marks;

use std::collections::VecDeque;
use std::mem::{self, ManuallyDrop};
use std::ptr::null_mut;
use std::sync::{Arc, Mutex, MutexGuard};

use level_zero::{Driver, ze};

use crate::error::{Error, Result};
use crate::generated::objects::CommandList;
use crate::gpu::Gpu;
use crate::object::lock;
pub(crate) use marks::Mark;
use marks::Progress;

pub(crate) struct Queue {
    gpu: Gpu,
    driver: Driver,
    handle: ze::CommandListHandle,
    progress: Arc<Progress>,
    state: ManuallyDrop<Mutex<State>>,
}

struct State {
    list: CommandList,
    /// The position of the last command.
    submitted: u64,
    /// The marks that are not known to be reached, by position.
    pending: VecDeque<Pending>,
}

struct Pending {
    mark: Arc<Mark>,
    /// Another queue's mark, which this queue waits for before its own.
    awaited: Option<Arc<Mark>>,
}

/// The right to append commands at one position.
pub(crate) struct Append<'a> {
    _state: MutexGuard<'a, State>,
}

/// All that a command uses.
pub(crate) trait Operands {
    /// Records the position in each operand, and tells whether each could take it.
    fn note(&mut self, queue: &Queue, position: u64) -> bool;

    /// Has the queue wait for other queues, so that each operand can take a position.
    fn prepare(&mut self, queue: &Arc<Queue>) -> Result<()>;
}

impl<A: Operands, B: Operands> Operands for (A, B) {
    fn note(&mut self, queue: &Queue, position: u64) -> bool {
        self.0.note(queue, position) && self.1.note(queue, position)
    }

    fn prepare(&mut self, queue: &Arc<Queue>) -> Result<()> {
        self.0.prepare(queue)?;
        self.1.prepare(queue)
    }
}

impl Queue {
    pub(crate) fn new(gpu: &Gpu, ordinal: u32) -> Result<Arc<Self>> {
        let desc = ze::CommandQueueDesc {
            ordinal,
            flags: ze::CommandQueueFlags::IN_ORDER,
            mode: ze::CommandQueueMode::ASYNCHRONOUS,
            ..Default::default()
        };
        let list = gpu
            .context()
            .create_command_list_immediate(gpu.device(), &desc)?;
        // Intel's validation layer takes a new immediate command list for closed until it is reset.
        list.reset()?;
        // A driver that cannot wait for a command list must say so before it has any work.
        list.host_synchronize(0)?;
        Ok(Arc::new(Self {
            gpu: gpu.clone(),
            driver: list.driver(),
            handle: list.as_raw(),
            progress: Arc::default(),
            state: ManuallyDrop::new(Mutex::new(State {
                list,
                submitted: 0,
                pending: VecDeque::new(),
            })),
        }))
    }

    pub(crate) fn gpu(&self) -> &Gpu {
        &self.gpu
    }

    #[inline]
    pub(crate) fn driver(&self) -> Driver {
        self.driver
    }

    /// The command list, which only the holder of an [`Append`] may use.
    #[inline]
    pub(crate) fn handle(&self) -> ze::CommandListHandle {
        self.handle
    }

    /// Reserves the next position, and records it in the operands. It is harmless if no command is then
    /// appended.
    #[inline(always)]
    pub(crate) fn append(self: &Arc<Self>, mut operands: impl Operands) -> Result<Append<'_>> {
        match self.try_append(&mut operands) {
            Some(append) => Ok(append),
            None => self.prepare_append(operands),
        }
    }

    #[inline(always)]
    fn try_append(&self, operands: &mut impl Operands) -> Option<Append<'_>> {
        let mut state = lock(&self.state);
        state.submitted += 1;
        if !operands.note(self, state.submitted) {
            return None;
        }
        Some(Append { _state: state })
    }

    /// A second round is needed only if another thread takes this queue off an operand's list meanwhile.
    #[cold]
    #[inline(never)]
    fn prepare_append(self: &Arc<Self>, mut operands: impl Operands) -> Result<Append<'_>> {
        loop {
            operands.prepare(self)?;
            if let Some(append) = self.try_append(&mut operands) {
                return Ok(append);
            }
        }
    }

    pub(crate) fn has_reached(&self, position: u64) -> bool {
        self.progress.has_reached(position)
    }

    /// Appends a mark, at which the device also writes its clock.
    pub(crate) fn timed_mark(&self) -> Result<Arc<Mark>> {
        self.mark(&mut lock(&self.state), None, true)
    }

    fn mark(
        &self,
        state: &mut State,
        awaited: Option<Arc<Mark>>,
        is_timed: bool,
    ) -> Result<Arc<Mark>> {
        // A queue that nobody waits for would otherwise take ever more events.
        while let Some(oldest) = state.pending.front()
            && oldest.mark.is_reached()?
        {
            self.release_reached(state);
        }
        state.submitted += 1;
        let mark = Arc::new(self.progress.new_mark(&self.gpu, state.submitted)?);
        let pending = Pending {
            mark: mark.clone(),
            awaited,
        };
        // SAFETY: the lock is held, and `pending` is kept until the mark is reached, or for ever.
        match unsafe { self.append_mark(&pending, is_timed) } {
            Ok(()) => state.pending.push_back(pending),
            Err(error) => {
                // Earlier commands may be running, and the mark's event will never be signalled. So leak what
                // they use.
                mem::forget(pending);
                return Err(Error::failed(error, "an event of a stream"));
            }
        }
        Ok(mark)
    }

    /// # Safety
    ///
    /// The caller must hold the lock, and keep `pending` until the device has passed these commands.
    unsafe fn append_mark(
        &self,
        pending: &Pending,
        is_timed: bool,
    ) -> Result<(), level_zero::CallError> {
        let (driver, list, mark) = (self.driver, self.handle, &pending.mark);
        // SAFETY: the caller's promise. The events and the timestamp's word are of this queue's context.
        unsafe {
            if let Some(awaited) = &pending.awaited {
                driver.ze_command_list_append_wait_on_events(
                    list,
                    1,
                    &mut awaited.event().as_raw(),
                )?;
            }
            if is_timed {
                let (address, none) = (mark.timestamp_address(), ze::EventHandle::NULL);
                driver.ze_command_list_append_write_global_timestamp(
                    list,
                    address,
                    none,
                    0,
                    null_mut(),
                )?;
            }
            driver.ze_command_list_append_barrier(list, mark.event().as_raw(), 0, null_mut())
        }
    }

    fn release_reached(&self, state: &mut State) {
        while let Some(oldest) = state.pending.front()
            && oldest.mark.is_known_reached()
        {
            oldest
                .awaited
                .iter()
                .for_each(|awaited| awaited.note_reached());
            state.pending.pop_front();
        }
    }

    /// Has later commands wait for a mark of a queue on the same `Gpu`.
    ///
    /// Gives a position of this queue that is reached only after the mark.
    pub(crate) fn follow_mark(&self, mark: &Arc<Mark>) -> Result<u64> {
        if mark.is_known_reached() {
            return Ok(0);
        }
        let own = self.mark(&mut lock(&self.state), Some(mark.clone()), false)?;
        Ok(own.position())
    }

    /// As [`follow_mark`](Self::follow_mark), for a position of any queue on the same `Gpu`.
    pub(crate) fn follow(&self, other: &Self, position: u64) -> Result<u64> {
        if std::ptr::eq(self, other) {
            return Ok(position);
        }
        if other.has_reached(position) {
            return Ok(0);
        }
        let mut state = lock(&other.state);
        let mark = match state.first_mark_from(position) {
            Some(mark) => mark,
            None => other.mark(&mut state, None, false)?,
        };
        drop(state);
        self.follow_mark(&mark)
    }

    /// Waits for a position: at the first mark behind it, or else at the end of the queue.
    pub(crate) fn wait_for(&self, position: u64) -> Result<()> {
        if self.has_reached(position) {
            return Ok(());
        }
        let mark = lock(&self.state).first_mark_from(position);
        mark.map_or_else(|| self.synchronize(), |mark| mark.wait())
    }

    pub(crate) fn synchronize(&self) -> Result<()> {
        let mut state = lock(&self.state);
        while !state
            .list
            .host_synchronize(u64::MAX)
            .map_err(|error| error.about("a stream"))?
        {}
        self.progress.reach(state.submitted);
        self.release_reached(&mut state);
        Ok(())
    }
}

impl State {
    fn first_mark_from(&self, position: u64) -> Option<Arc<Mark>> {
        let index = self
            .pending
            .partition_point(|it| it.mark.position() < position);
        Some(self.pending.get(index)?.mark.clone())
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        let last = lock(&self.state).submitted;
        if self.wait_for(last).is_ok() {
            // SAFETY: nothing uses the state after this.
            unsafe { ManuallyDrop::drop(&mut self.state) };
        }
    }
}
