//! Running kernels one after the other, and measuring each.

use std::ptr::{null, with_exposed_provenance};

use super::ffi::{self, Object, check};
use super::program::Kernel;
use super::runtime::{Runtime, Turn};

pub(crate) enum Argument<'a> {
    Pointer(usize),
    /// This many bytes of local memory.
    Local(usize),
    Value(&'a [u8]),
}

/// Kernels that have been enqueued. It waits for them when it is dropped.
pub(crate) struct Run {
    runtime: &'static Runtime,
    turn: Turn<'static>,
    /// One for each launch. It is null for a launch of no groups.
    events: Vec<Object>,
    is_finished: bool,
}

impl Run {
    /// Waits until no other kernel runs.
    pub(crate) fn new(kernel: &Kernel) -> Result<Self, String> {
        let runtime = kernel.runtime();
        runtime.check_open()?;
        Ok(Self {
            runtime,
            turn: runtime.take_turn(),
            events: Vec::new(),
            is_finished: false,
        })
    }

    pub(crate) fn set_argument(
        &mut self,
        kernel: &Kernel,
        index: usize,
        argument: Argument<'_>,
    ) -> Result<(), String> {
        let (api, kernel, index) = (&self.runtime.api, kernel.object(), index as u32);
        // SAFETY: the kernel is alive, a value has its length, and the turn keeps other threads off the arguments.
        let status = unsafe {
            match argument {
                Argument::Pointer(address) => (api.set_kernel_arg_svm_pointer)(
                    kernel,
                    index,
                    with_exposed_provenance(address),
                ),
                Argument::Local(size) => (api.set_kernel_arg)(kernel, index, size, null()),
                Argument::Value(bytes) => {
                    (api.set_kernel_arg)(kernel, index, bytes.len(), bytes.as_ptr().cast())
                }
            }
        };
        check("clSetKernelArg", status).map_err(|error| format!("argument {index}: {error}"))
    }

    /// # Safety
    ///
    /// The kernel must be sound to run with its arguments and these sizes, until this run ends.
    pub(crate) unsafe fn launch(
        &mut self,
        kernel: &Kernel,
        groups: [u32; 3],
        group_size: [u32; 3],
        offset: [u32; 3],
    ) -> Result<(), String> {
        let mut event = Object::NULL;
        if !groups.contains(&0) {
            let [local, offset] = [group_size, offset].map(|it| it.map(|length| length as usize));
            let global = [0, 1, 2].map(|axis| groups[axis] as usize * local[axis]);
            // Level Zero has no number of dimensions, so it follows from the sizes.
            let last = (0..3).rfind(|&axis| global[axis] > 1 || offset[axis] > 0);
            let dimensions = last.unwrap_or(0) as u32 + 1;
            let (enqueue, queue) = (self.runtime.api.enqueue_nd_range_kernel, self.turn.queue());
            let [offset, global, local] = [&offset, &global, &local].map(|it| it.as_ptr());
            // SAFETY: the caller's promise. The objects are alive, and each array has three lengths.
            let status = unsafe {
                enqueue(
                    queue,
                    kernel.object(),
                    dimensions,
                    offset,
                    global,
                    local,
                    0,
                    null(),
                    &mut event,
                )
            };
            check("clEnqueueNDRangeKernel", status)?;
        }
        self.events.push(event);
        Ok(())
    }

    /// Waits, and gives the start and the end of each launch, in nanoseconds of the runtime's clock.
    pub(crate) fn finish(mut self) -> Result<Vec<[u64; 2]>, String> {
        let api = &self.runtime.api;
        self.is_finished = true;
        // SAFETY: the queue is alive.
        check("clFinish", unsafe { (api.finish)(self.turn.queue()) })?;
        let (mut spans, mut last_end) = (Vec::with_capacity(self.events.len()), 0);
        for &event in &self.events {
            let time = |what| {
                // SAFETY: the event is alive, and `number` passes a buffer with its room.
                ffi::number(|room, out, size| unsafe {
                    (api.get_event_profiling_info)(event, what, room, out, size)
                })
                .ok_or("OpenCL did not complete the kernel")
            };
            let mut start = last_end;
            if event != Object::NULL {
                start = time(ffi::PROFILING_COMMAND_START)?;
                last_end = time(ffi::PROFILING_COMMAND_END)?.max(start);
            }
            spans.push([start, last_end]);
        }
        Ok(spans)
    }
}

impl Drop for Run {
    fn drop(&mut self) {
        let api = &self.runtime.api;
        // SAFETY: the queue is alive, and this is the only owner of the events.
        unsafe {
            if !self.is_finished {
                (api.finish)(self.turn.queue());
            }
            for &event in self.events.iter().filter(|it| **it != Object::NULL) {
                (api.release_event)(event);
            }
        }
    }
}
