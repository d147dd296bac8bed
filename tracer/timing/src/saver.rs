//! Keeping the stamps of a regular list that is executed again before they were read.

use std::ptr::{null_mut, with_exposed_provenance, with_exposed_provenance_mut};

use level_zero::{CallError, query, ze};

use crate::state::{Device, List};
use crate::{Event, EventCache, EventKind};

type Stamps = ze::KernelTimestampResult;

/// A list of ours that saves and resets the events of one of the program's.
pub(crate) struct Saver {
    pub(crate) list: ze::CommandListHandle,
    /// The address of a place for each command's stamps. A queue that only copies cannot fill any.
    buffer: usize,
    pub(crate) done: Event,
}

impl Saver {
    pub(crate) fn new(
        list: &List,
        device: &Device,
        cache: &mut EventCache,
    ) -> Result<Self, CallError> {
        let mut saver = Self {
            list: ze::CommandListHandle::NULL,
            buffer: 0,
            // SAFETY: the device is the list's.
            done: unsafe { cache.take(device.handle, EventKind::HOST) }?,
        };
        match saver.record(list, device) {
            Ok(()) => Ok(saver),
            Err(error) => {
                saver.destroy(cache);
                Err(error)
            }
        }
    }

    fn record(&mut self, list: &List, device: &Device) -> Result<(), CallError> {
        let (driver, shape) = (device.driver, list.shape);
        let places = list.commands.iter().zip((0..).step_by(size_of::<Stamps>()));
        let timed = places
            .filter_map(|(it, offset)| Some((it.event.as_ref().ok()?.handle(), offset, &it.batch)));
        let stamped = timed.clone().filter(|(.., batch)| batch.is_none());
        let (mut events, offsets): (Vec<_>, Vec<usize>) =
            stamped.map(|(event, offset, _)| (event, offset)).unzip();
        let flags = if shape.in_order {
            ze::CommandListFlags::IN_ORDER
        } else {
            Default::default()
        };
        let desc = ze::CommandListDesc {
            command_queue_group_ordinal: shape.ordinal,
            flags,
            ..Default::default()
        };
        // SAFETY: context and device are the list's, the events are ours, and each offset is in the buffer.
        unsafe {
            self.list = query(|out| {
                driver.ze_command_list_create(shape.context, device.handle, &desc, out)
            })?;
            let (own, none) = (self.list, ze::EventHandle::NULL);
            let barrier =
                |signal| driver.ze_command_list_append_barrier(own, signal, 0, null_mut());
            barrier(none)?;
            if device.computes.get(shape.ordinal as usize) == Some(&true) {
                let size = list.commands.len() * size_of::<Stamps>();
                let buffer = query(|out| {
                    driver.ze_mem_alloc_host(shape.context, &Default::default(), size, 64, out)
                })?;
                self.buffer = buffer.expose_provenance();
                let count = events.len() as u32;
                driver.ze_command_list_append_query_kernel_timestamps(
                    own,
                    count,
                    events.as_mut_ptr(),
                    buffer,
                    offsets.as_ptr(),
                    none,
                    0,
                    null_mut(),
                )?;
                for (_, offset, batch) in timed.clone() {
                    if let Some(batch) = batch {
                        let (to, from) = (
                            buffer.byte_add(offset),
                            with_exposed_provenance(batch.count),
                        );
                        driver.ze_command_list_append_memory_copy(
                            own,
                            to,
                            from,
                            size_of::<u32>(),
                            none,
                            0,
                            null_mut(),
                        )?;
                    }
                }
                barrier(none)?;
            }
            timed.clone().try_for_each(|(event, ..)| {
                driver.ze_command_list_append_event_reset(own, event)
            })?;
            barrier(self.done.handle())?;
            driver.ze_command_list_close(own)
        }
    }

    /// What it has saved of a command: the count of a batch, and otherwise the stamps.
    ///
    /// # Safety
    ///
    /// `done` must have been signalled, the index must be that of a command with an event, and `T` its type.
    pub(crate) unsafe fn saved<T>(&self, command: usize) -> Option<T> {
        let buffer = with_exposed_provenance::<Stamps>(self.buffer);
        // SAFETY: the caller's promise, so the device has written that place.
        (self.buffer != 0).then(|| unsafe { buffer.add(command).cast::<T>().read_volatile() })
    }

    /// It must not be in flight.
    pub(crate) fn destroy(self, cache: &mut EventCache) {
        let (driver, context) = cache.owner();
        // SAFETY: both are ours, and the device has finished with them.
        unsafe {
            if !self.list.is_null() {
                let _ = driver.ze_command_list_destroy(self.list);
            }
            if self.buffer != 0 {
                let _ = driver.ze_mem_free(context, with_exposed_provenance_mut(self.buffer));
            }
            cache.cancel(&self.done);
        }
        cache.release(self.done);
    }
}
