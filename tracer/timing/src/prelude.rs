//! Lists of ours that go in front of a regular list which is executed again before it was read.

use std::ptr::{null, null_mut};

use level_zero::{CallError, query, ze};

use crate::cache::Memory;
use crate::state::{Device, List, Stamps};
use crate::{Event, EventCache, EventKind};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Purpose {
    /// Saves the earlier execution's stamps, resets the events, and then signals its own.
    Saver,
    /// Waits for its event, which the host signals when it has read and reset the others.
    Gate,
}

pub(crate) struct Prelude {
    pub(crate) purpose: Purpose,
    pub(crate) list: ze::CommandListHandle,
    pub(crate) event: Event,
    /// How many commands its list had. That can grow after an execution which was refused.
    commands: usize,
    /// A saver's place for the stamps of each command that has an event.
    buffer: Option<Memory>,
}

impl Prelude {
    /// A spare one of the list's, or a new one. Its event is not signalled.
    pub(crate) fn take(
        purpose: Purpose,
        list: &mut List,
        device: &Device,
        cache: &mut EventCache,
    ) -> Result<Self, CallError> {
        let commands = list.commands.len();
        let fits = |it: &Self| (it.purpose, it.commands) == (purpose, commands);
        if let Some(index) = list.spare.iter().rposition(fits) {
            // SAFETY: a spare one has run to its end, or has not run.
            unsafe { cache.reset(&list.spare[index].event) }?;
            return Ok(list.spare.swap_remove(index));
        }
        let mut prelude = Self {
            purpose,
            list: ze::CommandListHandle::NULL,
            // SAFETY: the device is the list's.
            event: unsafe { cache.take(device.handle, EventKind::HOST) }?,
            commands,
            buffer: None,
        };
        match prelude.record(list, device, cache) {
            Ok(()) => Ok(prelude),
            Err(error) => {
                // SAFETY: it was never submitted.
                unsafe { prelude.destroy(cache) };
                Err(error)
            }
        }
    }

    fn record(
        &mut self,
        list: &List,
        device: &Device,
        cache: &mut EventCache,
    ) -> Result<(), CallError> {
        let (driver, shape) = (device.driver, list.shape);
        let mut desc = ze::CommandListDesc {
            command_queue_group_ordinal: shape.ordinal,
            ..Default::default()
        };
        if shape.is_in_order() {
            desc.flags = ze::CommandListFlags::IN_ORDER;
        }
        // SAFETY: context and device are the list's, the events are ours, and the buffer has room for each.
        unsafe {
            self.list = query(|out| {
                driver.ze_command_list_create(shape.context, device.handle, &desc, out)
            })?;
            let (own, none, mut event) = (self.list, ze::EventHandle::NULL, self.event.handle());
            if self.purpose == Purpose::Gate {
                driver.ze_command_list_append_barrier(own, none, 1, &mut event)?;
                return driver.ze_command_list_close(own);
            }
            // Offsets would have to outlive this: Intel's driver has the device read them.
            let events = list.commands.iter().flat_map(|it| &it.event);
            let mut events = Vec::from_iter(events.map(Event::handle));
            let buffer = self.buffer.insert(cache.allocate::<Stamps>(events.len())?);
            let barrier =
                |signal| driver.ze_command_list_append_barrier(own, signal, 0, null_mut());
            barrier(none)?;
            driver.ze_command_list_append_query_kernel_timestamps(
                own,
                events.len() as u32,
                events.as_mut_ptr(),
                buffer.pointer(),
                null(),
                none,
                0,
                null_mut(),
            )?;
            barrier(none)?;
            for event in events {
                driver.ze_command_list_append_event_reset(own, event)?;
            }
            barrier(event)?;
            driver.ze_command_list_close(own)
        }
    }

    /// # Safety
    ///
    /// Its event must have been signalled, and its list must have more than `place` commands with an event.
    pub(crate) unsafe fn saved(&self, place: usize) -> Option<Stamps> {
        // SAFETY: the caller's promise, so the device has written that place.
        self.buffer.as_ref().map(|it| unsafe { it.read(place) })
    }

    /// # Safety
    ///
    /// It must not be in flight.
    pub(crate) unsafe fn destroy(self, cache: &mut EventCache) {
        // SAFETY: all of it is ours, and the caller's promise.
        unsafe {
            if !self.list.is_null() {
                let _ = cache.driver().ze_command_list_destroy(self.list);
            }
            self.buffer.into_iter().for_each(|it| cache.recycle(it));
            cache.cancel(&self.event);
        }
        cache.release(self.event);
    }
}
