//! Several kernels in one command. How many of them run is in the device's memory, so a copy of ours asks.

use std::ffi::c_void;
use std::ptr::{null_mut, with_exposed_provenance_mut};
use std::sync::Arc;

use level_zero::{Call, CallError, Driver, query, ze};

use crate::collect::cause;
use crate::state::{Command, Outlet, Shape, Shared, State};
use crate::{Event, EventCache, EventKind, Record, Untimed};

pub(crate) struct Batch {
    /// The name and the group size of each kernel that may run.
    pub(crate) kernels: Vec<(Arc<str>, [u32; 3])>,
    /// The address of the host memory that gets the count, or 0.
    pub(crate) count: usize,
}

impl Batch {
    /// # Safety
    ///
    /// The copy must have run.
    pub(crate) unsafe fn ran(&self) -> u32 {
        // SAFETY: the caller's promise, so the memory is there and has been written.
        unsafe { with_exposed_provenance_mut::<u32>(self.count).read_volatile() }
    }

    /// Counts and reports the kernels that ran, or all if that is not known. `whole` is of the command.
    pub(crate) fn report(&self, sink: &Outlet, whole: &Record, ran: Option<u32>) {
        let kernels = self
            .kernels
            .iter()
            .take(ran.map_or(usize::MAX, |it| it as usize));
        let span = if kernels.len() == 1 {
            whole.span
        } else {
            whole.span.and(Err(Untimed::Batched))
        };
        sink.submitted(kernels.len());
        for (name, group_size) in kernels.cloned() {
            sink.record(&Record {
                name,
                group_size,
                span,
                ..whole.clone()
            });
        }
    }

    /// The copy must not be in flight.
    pub(crate) fn free(&self, cache: &EventCache) {
        let (driver, context) = cache.owner();
        if self.count != 0 {
            // SAFETY: the memory is ours, and the device has finished with it.
            let _ = unsafe { driver.ze_mem_free(context, with_exposed_provenance_mut(self.count)) };
        }
    }
}

/// The copy of a batch's count, which is still to be appended behind it.
pub(crate) struct Counting {
    list: Option<(u64, Shape)>,
    driver: Option<Driver>,
    from: *const c_void,
    command: Command,
}

impl Counting {
    /// On a synchronous list this blocks, so no lock may be held.
    pub(crate) fn append(mut self, shared: &Shared) -> Option<()> {
        let appended = self.copy();
        let mut state = shared.lock()?;
        if let (Some(Err(error)), Some((_, shape))) = (appended, self.list) {
            let event = std::mem::replace(&mut self.command.event, Err(cause(error)));
            if let (Some(cache), Some(batch)) = (
                state.caches.get_mut(&shape.context),
                &mut self.command.batch,
            ) {
                event.into_iter().for_each(|event| cache.release(event));
                batch.free(cache);
                batch.count = 0;
            }
        }
        state.enter(self.list, self.command);
        Some(())
    }

    fn copy(&self) -> Option<Result<(), CallError>> {
        let (driver, list) = (self.driver?, self.list?.1.handle);
        let (signal, to) = (
            self.command.event.as_ref().ok()?.handle(),
            with_exposed_provenance_mut(self.command.batch.as_ref()?.count),
        );
        // SAFETY: the program has just appended to the list. It keeps the count until its event is
        // signalled, which comes after this.
        Some(unsafe {
            driver
                .ze_command_list_append_barrier(list, ze::EventHandle::NULL, 0, null_mut())
                .and_then(|()| {
                    driver.ze_command_list_append_memory_copy(
                        list,
                        to,
                        self.from,
                        size_of::<u32>(),
                        signal,
                        0,
                        null_mut(),
                    )
                })
        })
    }
}

impl State {
    /// If the call launches a batch, moves the record of `launch` to a command that will count it.
    ///
    /// # Safety
    ///
    /// The call must have succeeded, on this list.
    pub(crate) unsafe fn begin_batch(
        &mut self,
        call: &Call<'_>,
        list: Option<(u64, Shape)>,
        launch: &mut Command,
    ) -> Option<Counting> {
        let p = call.params::<ze::CommandListAppendLaunchMultipleKernelsIndirect>()?;
        let record = launch.record.take()?;
        let driver = list.map(|(_, shape)| self.devices[shape.device].driver);
        let kernel = |index| {
            // SAFETY: the caller's promise, so the array has that many live kernels.
            unsafe {
                let kernel =
                    ze::KernelHandle(self.known(call, p.ph_kernels.get().add(index).read().0));
                let name = driver.and_then(|driver| self.kernel_name(driver, kernel));
                let group_size = self.kernels.get(&kernel).map(|it| it.group_size);
                (
                    name.unwrap_or_else(|| Arc::clone(&record.name)),
                    group_size.unwrap_or_default(),
                )
            }
        };
        let mut batch = Batch {
            kernels: (0..p.num_kernels.get() as usize).map(kernel).collect(),
            count: 0,
        };
        let event = match (&launch.event, list) {
            (Err(reason), _) => Err(*reason),
            (Ok(_), None) => Err(Untimed::UnknownObject),
            (Ok(_), Some((_, shape))) => self.equip(shape, &mut batch),
        };
        let mut command = Command::new(event, launch.anchor);
        (command.record, command.batch) = (Some(record), Some(Box::new(batch)));
        Some(Counting {
            list,
            driver,
            from: p.p_count_buffer.get().cast(),
            command,
        })
    }

    /// Gives the batch memory for its count, and returns an event for the copy.
    fn equip(&mut self, shape: Shape, batch: &mut Batch) -> Result<Event, Untimed> {
        let cache = self
            .caches
            .get_mut(&shape.context)
            .ok_or(Untimed::UnknownObject)?;
        let device = &self.devices[shape.device];
        // SAFETY: the context and the device are the list's.
        unsafe {
            let event = cache
                .take(device.handle, EventKind::TIMESTAMP)
                .map_err(cause)?;
            match query(|out| {
                device.driver.ze_mem_alloc_host(
                    shape.context,
                    &Default::default(),
                    size_of::<u32>(),
                    64,
                    out,
                )
            }) {
                Ok(memory) => {
                    batch.count = memory.expose_provenance();
                    Ok(event)
                }
                Err(error) => {
                    cache.release(event);
                    Err(cause(error))
                }
            }
        }
    }
}
