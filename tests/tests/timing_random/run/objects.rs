//! Creating and destroying a thread's objects.

use std::ffi::CString;
use std::ptr::null_mut;

use level_zero::{query, ze};

use super::{Lane, Result, Runner};
use crate::program::*;

impl Runner<'_> {
    pub(super) unsafe fn set_up(&mut self) -> Result {
        // SAFETY: the caller's promise, and each allocation has the size that is written.
        unsafe {
            self.lanes = self
                .part
                .streams
                .iter()
                .map(|&it| self.create_lane(it))
                .collect::<Result<_>>()?;
            self.events = self
                .part
                .events
                .iter()
                .map(|&it| self.create_event(it))
                .collect::<Result<_>>()?;
            self.kernels = (0..KERNEL_NANOS.len())
                .map(|it| self.create_kernel(it))
                .collect::<Result<_>>()?;
            for index in 0..PLACES {
                let memory = query(|out| {
                    self.driver.ze_mem_alloc_host(
                        self.context,
                        &Default::default(),
                        BUFFER_SIZE,
                        64,
                        out,
                    )
                })?;
                memory.cast::<u8>().write_bytes(index as u8, BUFFER_SIZE);
                self.places.push(memory.expose_provenance());
            }
        }
        Ok(())
    }

    pub(super) unsafe fn tear_down(&self) -> Result {
        let driver = self.driver;
        // SAFETY: the program has waited for all its work, or the device is lost.
        unsafe {
            self.events
                .iter()
                .try_for_each(|&it| self.destroy_event(it))?;
            self.kernels
                .iter()
                .try_for_each(|&it| driver.ze_kernel_destroy(it))?;
            self.lists
                .iter()
                .flatten()
                .try_for_each(|it| self.destroy_list(it))?;
            self.lanes
                .iter()
                .try_for_each(|&it| self.destroy_lane(it))?;
            (0..PLACES).try_for_each(|it| driver.ze_mem_free(self.context, self.place(it)))
        }
    }

    pub(super) unsafe fn create_lane(&self, stream: Stream) -> Result<Lane> {
        let (driver, device) = (self.driver, self.machine.devices[stream.engine.device]);
        let desc = ze::CommandQueueDesc {
            ordinal: stream.engine.only_copies.into(),
            flags: if stream.in_order {
                ze::CommandQueueFlags::IN_ORDER
            } else {
                Default::default()
            },
            mode: if stream.synchronous {
                ze::CommandQueueMode::SYNCHRONOUS
            } else {
                ze::CommandQueueMode::ASYNCHRONOUS
            },
            ..Default::default()
        };
        // SAFETY: the handles are alive.
        unsafe {
            if stream.immediate {
                return query(|out| {
                    driver.ze_command_list_create_immediate(self.context, device, &desc, out)
                })
                .map(Lane::Immediate);
            }
            let queue =
                query(|out| driver.ze_command_queue_create(self.context, device, &desc, out))?;
            Ok(Lane::Queue(
                queue,
                query(|out| driver.ze_fence_create(queue, &Default::default(), out))?,
            ))
        }
    }

    pub(super) unsafe fn destroy_lane(&self, lane: Lane) -> Result {
        // SAFETY: the caller's promise.
        unsafe {
            match lane {
                Lane::Immediate(list) => self.driver.ze_command_list_destroy(list),
                Lane::Queue(queue, fence) => self
                    .driver
                    .ze_fence_destroy(fence)
                    .and(self.driver.ze_command_queue_destroy(queue)),
            }
        }
    }

    pub(super) unsafe fn create_event(
        &self,
        kind: EventKind,
    ) -> Result<(ze::EventPoolHandle, ze::EventHandle)> {
        use ze::{EventPoolCounterBasedExpFlags as Lists, EventPoolFlags as Flags};
        let flags = match kind {
            EventKind::Hidden => Flags::empty(),
            EventKind::Plain | EventKind::Counter => Flags::HOST_VISIBLE,
            EventKind::Ipc => Flags::HOST_VISIBLE | Flags::IPC,
            EventKind::Stamped | EventKind::StampedCounter => {
                Flags::HOST_VISIBLE | Flags::KERNEL_TIMESTAMP
            }
            EventKind::StampedIpc => Flags::HOST_VISIBLE | Flags::IPC | Flags::KERNEL_TIMESTAMP,
            EventKind::Mapped => Flags::HOST_VISIBLE | Flags::KERNEL_MAPPED_TIMESTAMP,
        };
        let mut desc = ze::EventPoolDesc {
            flags,
            count: 1,
            ..Default::default()
        };
        let mut counter = ze::EventPoolCounterBasedExpDesc {
            flags: Lists::IMMEDIATE | Lists::NON_IMMEDIATE,
            ..Default::default()
        };
        if kind.is_counter() {
            desc.push_next(&mut counter);
        }
        // SAFETY: the context is alive, and the pool has room for one event.
        unsafe {
            let pool = query(|out| {
                self.driver
                    .ze_event_pool_create(self.context, &desc, 0, null_mut(), out)
            })?;
            Ok((
                pool,
                query(|out| self.driver.ze_event_create(pool, &Default::default(), out))?,
            ))
        }
    }

    pub(super) unsafe fn destroy_event(
        &self,
        (pool, event): (ze::EventPoolHandle, ze::EventHandle),
    ) -> Result {
        // SAFETY: the caller's promise.
        unsafe {
            self.driver
                .ze_event_destroy(event)
                .and(self.driver.ze_event_pool_destroy(pool))
        }
    }

    pub(super) unsafe fn create_kernel(&self, index: usize) -> Result<ze::KernelHandle> {
        let name = CString::new(format!("kernel{index}")).unwrap();
        let desc = ze::KernelDesc {
            p_kernel_name: name.as_ptr(),
            ..Default::default()
        };
        // SAFETY: the module is alive.
        query(|out| unsafe { self.driver.ze_kernel_create(self.module, &desc, out) })
    }
}
