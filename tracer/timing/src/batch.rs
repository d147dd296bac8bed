//! Several kernels in one command. How many of them run is in the device's memory, so a copy of ours asks.

use std::sync::Arc;

use level_zero::{Call, ze};

use crate::cache::Memory;
use crate::collect::cause;
use crate::sequel::Step;
use crate::state::{Command, Extra, Outlet, Shape, State};
use crate::{Event, Record, Untimed};

pub(crate) struct Batch {
    /// The name and the group size of each kernel that may run.
    pub(crate) kernels: Vec<(Arc<str>, [u32; 3])>,
    /// Where the copy puts the count.
    pub(crate) count: Option<Memory>,
}

impl Batch {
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
        shape: Option<Shape>,
        launch: &mut Command,
    ) -> Option<(Command, Vec<Step>)> {
        let p = call.params::<ze::CommandListAppendLaunchMultipleKernelsIndirect>()?;
        let record = launch.record.take()?;
        let driver = shape.map(|it| self.devices[it.device].driver);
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
        let kernels = (0..p.num_kernels.get() as usize).map(kernel).collect();
        let (event, count) = match launch.event.as_ref().map(|_| self.equip(shape)) {
            Ok(Ok((event, count))) => (Ok(event), Some(count)),
            Err(&reason) | Ok(Err(reason)) => (Err(reason), None),
        };
        // The program keeps the count until its event is signalled, which comes after this.
        let copy = count.as_ref().map(|it| Step::Copy {
            to: it.pointer(),
            from: p.p_count_buffer.get().cast(),
            size: size_of::<u32>(),
        });
        let mut command = Command::new(event, launch.anchor);
        command.record = Some(record);
        command.extra = Some(Box::new(Extra::Batch(Batch { kernels, count })));
        Some((command, [Step::Barrier].into_iter().chain(copy).collect()))
    }

    /// An event for the copy, and memory for the count.
    fn equip(&mut self, shape: Option<Shape>) -> Result<(Event, Memory), Untimed> {
        let owner = shape.and_then(|it| Some((it, self.caches.get_mut(&it.context)?)));
        let (shape, cache) = owner.ok_or(Untimed::UnknownObject)?;
        // SAFETY: the device is the list's.
        let event = unsafe { cache.take(self.devices[shape.device].handle, shape.event_kind()) };
        let event = event.map_err(cause)?;
        match cache.allocate::<u32>(1) {
            Ok(memory) => Ok((event, memory)),
            Err(error) => {
                cache.release(event);
                Err(cause(error))
            }
        }
    }
}
