//! Everything that the timing appends to a command list.
//!
//! None of it waits for the host, and none of it goes on an out-of-order immediate command list.

use std::ffi::c_void;
use std::ptr::{null, null_mut};

use level_zero::{CallError, Driver, ze};

use crate::lease::{Lease, Timestamps};

const NO_EVENT: ze::EventHandle = ze::EventHandle::NULL;

/// Where the timestamps of a command are, until something overwrites them.
#[derive(Clone, Copy)]
pub(crate) enum Location {
    Event(ze::EventHandle),
    Memory(*const c_void),
}

/// A command list that this thread may append to.
#[derive(Clone, Copy)]
pub(crate) struct Injector {
    driver: Driver,
    list: ze::CommandListHandle,
}

impl Injector {
    /// # Safety
    ///
    /// While the injector is used, the list must be open, this driver's, and used by no other thread.
    pub(crate) unsafe fn new(driver: Driver, list: ze::CommandListHandle) -> Self {
        Self { driver, list }
    }

    pub(crate) fn barrier(self) -> Result<(), CallError> {
        // SAFETY: the constructor's promise.
        unsafe { (self.driver).ze_command_list_append_barrier(self.list, NO_EVENT, 0, null_mut()) }
    }

    /// Signals an event once all earlier commands have ended. The list must be in-order, or ours.
    ///
    /// # Safety
    ///
    /// The event must be alive, and fit the list.
    pub(crate) unsafe fn signal(self, event: ze::EventHandle) -> Result<(), CallError> {
        let Self { driver, list } = self;
        // SAFETY: the caller's promise, and the constructor's.
        unsafe { driver.ze_command_list_append_barrier(list, event, 0, null_mut()) }
    }

    /// As `signal`, for the event that a command of the program's would have signalled.
    ///
    /// # Safety
    ///
    /// As for `signal`.
    pub(crate) unsafe fn forward(self, event: ze::EventHandle) {
        // The program may wait for this signal for ever, so a passing shortage must not lose it.
        // SAFETY: the caller's promise, and the constructor's.
        let _ = (0..3).any(|_| unsafe {
            self.signal(event).is_ok()
                || (self
                    .driver
                    .ze_command_list_append_signal_event(self.list, event))
                .is_ok()
        });
    }

    /// Saves an event's timestamps in the lease's first slot, and signals the lease's event.
    ///
    /// # Safety
    ///
    /// The event must be alive and have timestamps. The lease must have memory, and be leaked
    /// unless the query is seen to end.
    pub(crate) unsafe fn save(
        self,
        event: ze::EventHandle,
        lease: &Lease,
    ) -> Result<(), CallError> {
        // SAFETY: the caller's promise.
        unsafe { self.query(&mut [event], lease, lease.event()) }
    }

    /// Fills the lease's own command list, which saves timestamps and then resets events of ours.
    /// The first slots get the timestamps at `locations`, where events come first.
    ///
    /// # Safety
    ///
    /// This must be the lease's list. All that the locations name must live until that list has
    /// run, and the lease must have a slot for each location.
    pub(crate) unsafe fn record_saving_list(
        self,
        lease: &Lease,
        locations: &[Location],
        resets: &[ze::EventHandle],
    ) -> Result<(), CallError> {
        let Self { driver, list } = self;
        let events = locations.iter().map_while(|location| match location {
            Location::Event(event) => Some(*event),
            Location::Memory(_) => None,
        });
        let mut events: Vec<_> = events.collect();
        self.barrier()?;
        // SAFETY: the caller's promise, and the constructor's.
        unsafe {
            if !events.is_empty() {
                self.query(&mut events, lease, NO_EVENT)?;
            }
            for (index, location) in locations.iter().enumerate() {
                if let (Location::Memory(from), Some(to)) = (location, lease.slot(index)) {
                    let size = size_of::<Timestamps>();
                    driver.ze_command_list_append_memory_copy(
                        list,
                        to,
                        *from,
                        size,
                        NO_EVENT,
                        0,
                        null_mut(),
                    )?;
                }
            }
            self.barrier()?;
            for &event in resets {
                driver.ze_command_list_append_event_reset(list, event)?;
            }
            self.signal(lease.event())?;
            driver.ze_command_list_close(list)
        }
    }

    /// Runs a command list of ours on this immediate command list.
    ///
    /// # Safety
    ///
    /// `own` must be closed, fit this list, and live until it has run.
    pub(crate) unsafe fn submit(self, mut own: ze::CommandListHandle) -> Result<(), CallError> {
        let Self { driver, list } = self;
        // SAFETY: the caller's promise, and the constructor's.
        unsafe {
            driver.ze_command_list_immediate_append_command_lists_exp(
                list,
                1,
                &mut own,
                NO_EVENT,
                0,
                null_mut(),
            )
        }
    }

    /// It has no offsets, which Intel's driver would have the device read long after the append.
    ///
    /// # Safety
    ///
    /// The events must be alive and have timestamps, and the lease must have a slot for each.
    unsafe fn query(
        self,
        events: &mut [ze::EventHandle],
        lease: &Lease,
        signal: ze::EventHandle,
    ) -> Result<(), CallError> {
        let (count, to) = (events.len() as u32, lease.slot(0).unwrap_or(null_mut()));
        // SAFETY: the caller's promise, and the constructor's.
        unsafe {
            self.driver.ze_command_list_append_query_kernel_timestamps(
                self.list,
                count,
                events.as_mut_ptr(),
                to,
                null(),
                signal,
                0,
                null_mut(),
            )
        }
    }
}
