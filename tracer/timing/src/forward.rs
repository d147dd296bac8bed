//! Passing a command's signal on to the program's own event.

use std::ptr::null_mut;

use level_zero::{CallError, Driver, ze};

use crate::Untimed;
use crate::collect::cause;
use crate::state::Shared;

/// Signals the program's event once all before it on the list has run.
pub(crate) struct Forward {
    pub(crate) driver: Driver,
    pub(crate) list: (u64, ze::CommandListHandle),
    pub(crate) theirs: ze::EventHandle,
}

impl Forward {
    /// On a synchronous list this blocks, so no lock may be held.
    pub(crate) fn append(self, shared: &Shared) {
        // The program may wait for this for ever, so a shortage must not lose it.
        if self
            .on_device()
            .is_err_and(|error| cause(error) == Untimed::NoResources)
        {
            self.on_host(shared);
        }
    }

    /// A wait for our event would not do: that may be read and reset before the device gets there.
    fn on_device(&self) -> Result<(), CallError> {
        let (driver, list) = (self.driver, self.list.1);
        // SAFETY: the program has just appended to this list, and passed this event with it.
        unsafe {
            let barrier =
                |signal| driver.ze_command_list_append_barrier(list, signal, 0, null_mut());
            barrier(self.theirs)
                .or_else(|_| barrier(self.theirs))
                .or_else(|_| {
                    // With no barrier, the signal could overtake the command.
                    barrier(ze::EventHandle::NULL)?;
                    driver.ze_command_list_append_signal_event(list, self.theirs)
                })
        }
    }

    /// Has whoever finds the command ended signal the event, and sees to it that someone looks.
    fn on_host(&self, shared: &Shared) -> Option<()> {
        let mut state = shared.lock()?;
        let list = state.lists.get_mut(&self.list.0)?;
        let Some(command) = list.commands.iter_mut().rfind(|it| it.event.is_ok()) else {
            // SAFETY: the program's call with this event has not returned. Its command has been read.
            return unsafe { self.driver.ze_event_host_signal(self.theirs) }.ok();
        };
        command.owes = Some(self.theirs);
        if !list.shape.is_immediate {
            list.needs_host = true;
            return Some(());
        }
        list.attend_until = command.order;
        state.call_attendant().ok()
    }
}
