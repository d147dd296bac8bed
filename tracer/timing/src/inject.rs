//! The *injector*, which appends the timing's own commands to a command list.
//!
//! None of those commands waits for the host. On an out-of-order immediate command list, the only
//! one is the barrier that signals the event of an empty copy or fill.

use std::ffi::c_void;
use std::ptr::{null, null_mut};

use level_zero::{CallError, Driver, ze};

use crate::lease::{Lease, Timestamps};

type Appended = Result<(), CallError>;

pub(crate) const NO_EVENT: ze::EventHandle = ze::EventHandle::NULL;

/// The command list of a launch, as the loader knows it. See [`Timing::launch_site`](crate::Timing::launch_site).
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
#[allow(missing_docs, reason = "they are the command list's")]
pub struct LaunchSite {
    pub list: ze::CommandListHandle,
    pub context: ze::ContextHandle,
    pub device: ze::DeviceHandle,
    pub is_immediate: bool,
}

/// The right to append to a command list.
#[derive(Clone, Copy)]
pub(crate) struct Injector(Driver, ze::CommandListHandle);

impl Injector {
    /// # Safety
    ///
    /// While the injector is used, the list must be open, this driver's, and used by no other thread.
    /// What it is given must be of the list's context, and live until the list has run.
    pub(crate) unsafe fn new(driver: Driver, list: ze::CommandListHandle) -> Self {
        Self(driver, list)
    }

    /// Waits for all earlier commands, and signals the event.
    pub(crate) fn barrier(self, event: ze::EventHandle) -> Appended {
        let Self(ze, list) = self;
        // SAFETY: the constructor's promise.
        unsafe { ze.ze_command_list_append_barrier(list, event, 0, null_mut()) }
    }

    /// Signals an event behind the last command of an in-order list.
    pub(crate) fn signal(self, event: ze::EventHandle) {
        // SAFETY: the constructor's promise.
        let plain = || unsafe { self.0.ze_command_list_append_signal_event(self.1, event) };
        // The program may wait for this signal for ever, so a passing shortage must not lose it.
        let _ = (0..3).any(|_| self.barrier(event).is_ok() || plain().is_ok());
    }

    /// Saves the events' timestamps in the lease's first slots. It passes no offsets, which Intel's
    /// driver would have the device read long after the append.
    pub(crate) fn query(
        self,
        events: &mut [ze::EventHandle],
        to: &Lease,
        signal: ze::EventHandle,
    ) -> Appended {
        let (Self(ze, list), to) = (self, to.slot(0));
        let (count, events) = (events.len() as u32, events.as_mut_ptr());
        // SAFETY: the constructor's promise.
        unsafe {
            ze.ze_command_list_append_query_kernel_timestamps(
                list,
                count,
                events,
                to,
                null(),
                signal,
                0,
                null_mut(),
            )
        }
    }

    /// Runs a closed command list of ours on this immediate command list.
    pub(crate) fn submit(self, mut own: ze::CommandListHandle) -> Appended {
        let (Self(ze, list), own, waits) = (self, &raw mut own, null_mut());
        // SAFETY: the constructor's promise.
        unsafe {
            ze.ze_command_list_immediate_append_command_lists_exp(list, 1, own, NO_EVENT, 0, waits)
        }
    }

    /// Fills and closes the lease's own command list. That list saves the timestamps of `events`
    /// and then those in `slots`, resets events of ours, and signals the lease's event.
    pub(crate) fn save_all(
        self,
        lease: &Lease,
        events: &mut [ze::EventHandle],
        slots: impl Iterator<Item = *mut c_void>,
        resets: impl Iterator<Item = ze::EventHandle>,
    ) -> Appended {
        let (Self(ze, list), size, waits) = (self, size_of::<Timestamps>(), null_mut());
        self.barrier(NO_EVENT)?;
        if !events.is_empty() {
            self.query(events, lease, NO_EVENT)?;
        }
        // SAFETY: the constructor's promise.
        unsafe {
            for (index, from) in slots.enumerate() {
                let to = lease.slot(events.len() + index);
                ze.ze_command_list_append_memory_copy(list, to, from, size, NO_EVENT, 0, waits)?;
            }
            self.barrier(NO_EVENT)?;
            for event in resets {
                ze.ze_command_list_append_event_reset(list, event)?;
            }
            self.barrier(lease.event())?;
            ze.ze_command_list_close(list)
        }
    }
}
