//! Commands of ours that follow one of the program's, and end by signalling an event of ours.

use std::ffi::c_void;
use std::ptr::{null, null_mut};

use level_zero::{CallError, Driver, ze};

use crate::collect::cause;
use crate::state::{Extra, Shape, Shared};

pub(crate) enum Step {
    /// Waits for all before it on the list.
    Barrier,
    Wait(ze::EventHandle),
    Copy {
        to: *mut c_void,
        from: *const c_void,
        size: usize,
    },
    Query {
        events: Vec<ze::EventHandle>,
        to: *mut c_void,
        signal: ze::EventHandle,
    },
}

/// It is in the books before it is appended, because a synchronous list runs it at once.
pub(crate) struct Sequel {
    pub(crate) driver: Driver,
    pub(crate) list: (u64, Shape),
    pub(crate) steps: Vec<Step>,
    /// What the last step signals.
    pub(crate) signal: ze::EventHandle,
}

impl Sequel {
    /// On a synchronous list this blocks, so no lock may be held.
    ///
    /// # Safety
    ///
    /// The list must be the one that the program is appending to, and each step must be valid on it.
    pub(crate) unsafe fn append(mut self, shared: &Shared) -> Option<()> {
        let (driver, list, mut steps) = (self.driver, self.list.1.handle, self.steps.iter_mut());
        while let Some(step) = steps.next() {
            let signal = match steps.len() {
                0 => self.signal,
                _ => ze::EventHandle::NULL,
            };
            // SAFETY: the caller's promise.
            if let Err(error) = unsafe { step.append(driver, list, signal) } {
                return self.withdraw(shared, error);
            }
        }
        Some(())
    }

    /// Its event will never be signalled.
    fn withdraw(&self, shared: &Shared, error: CallError) -> Option<()> {
        let state = &mut *shared.lock()?;
        let command = state.lists.get_mut(&self.list.0)?.commands.back_mut()?;
        let cache = state.caches.get_mut(&self.list.1.context)?;
        let event = std::mem::replace(&mut command.event, Err(cause(error))).ok()?;
        // SAFETY: the last step was refused, and it alone uses the event, or a batch's memory.
        unsafe {
            cache.cancel(&event);
            match command.extra.as_deref_mut() {
                Some(Extra::Batch(batch)) => batch.count.take().map(|it| cache.recycle(it)),
                Some(Extra::Desk(desk)) => cache.host_signal(&desk.answered).ok(),
                _ => None,
            };
        }
        cache.release(event);
        Some(())
    }
}

impl Step {
    /// # Safety
    ///
    /// The step must be valid on this list.
    unsafe fn append(
        &mut self,
        driver: Driver,
        list: ze::CommandListHandle,
        last: ze::EventHandle,
    ) -> Result<(), CallError> {
        let none = null_mut();
        // SAFETY: the caller's promise.
        unsafe {
            match self {
                Self::Barrier => driver.ze_command_list_append_barrier(list, last, 0, none),
                Self::Wait(event) => driver.ze_command_list_append_barrier(list, last, 1, event),
                Self::Copy { to, from, size } => driver
                    .ze_command_list_append_memory_copy(list, *to, *from, *size, last, 0, none),
                Self::Query { events, to, signal } => driver
                    .ze_command_list_append_query_kernel_timestamps(
                        list,
                        events.len() as u32,
                        events.as_mut_ptr(),
                        *to,
                        null(),
                        *signal,
                        0,
                        none,
                    ),
            }
        }
    }
}
