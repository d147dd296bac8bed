//! Passing a command's signal on to the program's own event.

use std::ptr::null_mut;
use std::sync::{Arc, Weak};
use std::time::Duration;

use level_zero::{CallError, Driver, ze};

use crate::Untimed;
use crate::collect::cause;
use crate::state::Shared;

/// How often the host looks for a command whose signal it has to pass on.
const RESCUE_PERIOD: Duration = Duration::from_millis(1);

/// Signals the program's event once all before it on the list has run.
pub(crate) struct Forward {
    pub(crate) driver: Driver,
    pub(crate) list: (u64, ze::CommandListHandle),
    pub(crate) ours: ze::EventHandle,
    pub(crate) theirs: ze::EventHandle,
}

impl Forward {
    /// On a synchronous list this blocks, so no lock may be held.
    pub(crate) fn append(self, shared: &Arc<Shared>) {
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
    fn on_host(&self, shared: &Arc<Shared>) -> Option<()> {
        let mut state = shared.lock()?;
        let mut commands = state.lists.get_mut(&self.list.0)?.commands.iter_mut();
        match commands.rfind(|it| it.event.as_ref().is_ok_and(|it| it.handle() == self.ours)) {
            Some(command) => command.owes = Some(self.theirs),
            // SAFETY: the program's call with this event has not returned. Its command has been read.
            None => return unsafe { self.driver.ze_event_host_signal(self.theirs) }.ok(),
        }
        if !state.is_rescuing {
            let (shared, thread) = (
                Arc::downgrade(shared),
                std::thread::Builder::new().name("ze-timing".into()),
            );
            state.is_rescuing = thread
                .spawn(move || level_zero::untraced(|| rescue(&shared)))
                .is_ok();
        }
        Some(())
    }
}

/// Collects for as long as any command owes a signal, because the program may be blocked on it.
fn rescue(shared: &Weak<Shared>) -> Option<()> {
    loop {
        std::thread::sleep(RESCUE_PERIOD);
        let shared = shared.upgrade()?;
        let mut state = shared.lock().filter(|it| !it.finished)?;
        state.collect(None);
        let mut commands = state.lists.values().flat_map(|list| &list.commands);
        if !commands.any(|it| it.owes.is_some()) {
            state.is_rescuing = false;
            return Some(());
        }
    }
}
