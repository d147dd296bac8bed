//! Around the execution of regular lists.
//!
//! The host reads a list's events once it has run. If the program executes the list again before
//! that, a list of ours goes in front of it, which saves the stamps and resets the events.

use std::ptr::{null, null_mut};

use level_zero::{Call, CallError, Driver, query, ze};

use crate::clock::now;
use crate::collect::cause;
use crate::roles::Execute;
use crate::state::{Device, Execution, List, State};
use crate::{Event, EventCache, EventKind, Untimed};

type Stamps = ze::KernelTimestampResult;

/// A list of ours that saves and resets the events of one of the program's.
pub(crate) struct Saver {
    list: ze::CommandListHandle,
    /// The address of a place for each command's stamps. A queue that only copies cannot fill any.
    buffer: usize,
    pub(crate) done: Event,
}

impl Saver {
    fn new(list: &List, device: &Device, cache: &mut EventCache) -> Result<Self, CallError> {
        let mut saver = Self {
            list: ze::CommandListHandle::NULL,
            buffer: 0,
            // SAFETY: the device is the list's.
            done: unsafe { cache.take(device.handle, EventKind::HOST) }?,
        };
        match saver.record(list, device) {
            Ok(()) => Ok(saver),
            Err(error) => {
                saver.destroy(device.driver, list.shape.context, cache);
                Err(error)
            }
        }
    }

    fn record(&mut self, list: &List, device: &Device) -> Result<(), CallError> {
        let (driver, shape) = (device.driver, list.shape);
        let timed = list.commands.iter().enumerate().filter_map(|(index, it)| {
            Some((
                it.event.as_ref().ok()?.handle(),
                index * size_of::<Stamps>(),
            ))
        });
        let (mut events, offsets): (Vec<_>, Vec<_>) = timed.unzip();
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
                barrier(none)?;
            }
            events
                .iter()
                .try_for_each(|&event| driver.ze_command_list_append_event_reset(own, event))?;
            barrier(self.done.handle())?;
            driver.ze_command_list_close(own)
        }
    }

    /// # Safety
    ///
    /// `done` must have been signalled, and the index must be that of a command with an event.
    pub(crate) unsafe fn stamps(&self, command: usize) -> Option<Stamps> {
        let buffer = if self.buffer == 0 {
            null()
        } else {
            std::ptr::with_exposed_provenance::<Stamps>(self.buffer)
        };
        // SAFETY: the caller's promise, so the device has written that place.
        (!buffer.is_null()).then(|| unsafe { buffer.add(command).read_volatile() })
    }

    /// It must not be in flight.
    pub(crate) fn destroy(
        self,
        driver: Driver,
        context: ze::ContextHandle,
        cache: &mut EventCache,
    ) {
        // SAFETY: both are ours, and the device has finished with them.
        unsafe {
            if !self.list.is_null() {
                let _ = driver.ze_command_list_destroy(self.list);
            }
            if self.buffer != 0 {
                let _ =
                    driver.ze_mem_free(context, std::ptr::with_exposed_provenance_mut(self.buffer));
            }
        }
        cache.release(self.done);
    }
}

/// One call that executes lists, from its prologue to its epilogue.
#[derive(Default)]
pub(crate) struct Submission {
    /// The lists that the driver gets.
    lists: Vec<ze::CommandListHandle>,
    /// The lists that have gained an execution, and whether a saver went in front of it.
    begun: Vec<(u64, bool)>,
    /// The program's own array, and its length.
    original: (usize, u32),
}

impl State {
    /// # Safety
    ///
    /// `role` must be that of the call's function, and the call must be about to be made.
    pub(crate) unsafe fn begin_execute(
        &mut self,
        call: &Call<'_>,
        role: &Execute,
    ) -> Option<Submission> {
        // SAFETY: the caller's promise.
        let (queue, count, array) = unsafe {
            (
                role.queue.get(call),
                role.count.get::<u32>(call),
                role.lists.get::<*const ze::CommandListHandle>(call),
            )
        };
        if array.is_null() {
            return None;
        }
        let (queue, submit, counts) = (
            self.known(call, queue).addr(),
            now(),
            !self.sink.is_paused(),
        );
        let mut submission = self.spare_arrays.pop().unwrap_or_default();
        submission.original = (array.expose_provenance(), count);
        // SAFETY: the array has that many.
        for &handle in unsafe { std::slice::from_raw_parts(array, count as usize) } {
            let id = self
                .list_ids
                .get(&ze::CommandListHandle(self.known(call, handle.0)))
                .copied();
            if let Some(id) = id.filter(|id| {
                !self.lists[id].shape.is_immediate && !self.lists[id].commands.is_empty()
            }) {
                let execution = Execution {
                    queue,
                    submit,
                    anchor: Default::default(),
                    counts,
                    is_confirmed: false,
                    next: 0,
                    saver: None,
                };
                let saver = self.add_execution(id, execution);
                submission.begun.push((id, saver.is_some()));
                let own = |it: ze::CommandListHandle| {
                    // SAFETY: the saver is a live list.
                    ze::CommandListHandle(unsafe {
                        self.lz
                            .translate(level_zero::zel::HandleType::COMMAND_LIST, it.0)
                    })
                };
                submission.lists.extend(saver.map(|it| {
                    if call.has_driver_handles() {
                        own(it)
                    } else {
                        it
                    }
                }));
            }
            submission.lists.push(handle);
        }
        // SAFETY: the array lives until the epilogue, and each saver fits the queue as its list does.
        unsafe {
            role.lists.set(call, submission.lists.as_mut_ptr());
            role.count.set(call, submission.lists.len() as u32);
        }
        Some(submission)
    }

    /// Gives the list that has to run first, if any.
    fn add_execution(
        &mut self,
        id: u64,
        mut execution: Execution,
    ) -> Option<ze::CommandListHandle> {
        self.collect_list(id, None);
        let saver = self.prepare(id, &mut execution).unwrap_or_else(|reason| {
            // From here on, nothing tells which execution has signalled an event.
            self.lists
                .entry(id)
                .and_modify(|list| list.spoilt = Some(reason));
            None
        });
        let list = self.lists.get_mut(&id)?;
        if !list.is_busy() {
            self.busy.push(id);
        }
        list.executions.push_back(execution);
        list.has_run = true;
        self.in_flight += 1;
        saver
    }

    fn prepare(
        &mut self,
        id: u64,
        execution: &mut Execution,
    ) -> Result<Option<ze::CommandListHandle>, Untimed> {
        self.make_room()?;
        let list = self.lists.get_mut(&id).ok_or(Untimed::UnknownObject)?;
        let cache = self
            .caches
            .get_mut(&list.shape.context)
            .ok_or(Untimed::UnknownObject)?;
        if let Some(reason) = list.spoilt.or(self.finished.then_some(Untimed::Unfinished)) {
            return Err(reason);
        }
        let device = &mut self.devices[list.shape.device];
        execution.anchor = device.clock.anchor(execution.submit).map_err(cause)?;
        let mut events = list
            .commands
            .iter()
            .filter_map(|command| command.event.as_ref().ok())
            .peekable();
        let Some(earlier) = list.executions.back().filter(|_| events.peek().is_some()) else {
            for event in events {
                if list.has_run {
                    // SAFETY: every earlier execution has been read to its end.
                    unsafe { cache.reset(event) }.map_err(cause)?;
                }
                cache.signal(event);
            }
            return Ok(None);
        };

        // A saver on this queue could not know when the other has finished, short of a wait.
        if earlier.queue != execution.queue {
            return Err(Untimed::Overlapped);
        }
        let saver = list
            .spare_savers
            .pop()
            .map_or_else(|| Saver::new(list, device, cache), Ok)
            .map_err(cause)?;
        // SAFETY: a spare saver has run to its end.
        unsafe { cache.reset(&saver.done) }.map_err(cause)?;
        cache.signal(&saver.done);
        list.commands
            .iter()
            .flat_map(|command| &command.event)
            .for_each(|event| _ = cache.signal(event));
        let handle = saver.list;
        list.executions.back_mut().expect("it was just seen").saver = Some(saver);
        Ok(Some(handle))
    }

    /// # Safety
    ///
    /// `role` and `submission` must be those of this call, which must have ended.
    pub(crate) unsafe fn end_execute(
        &mut self,
        call: &Call<'_>,
        role: &Execute,
        mut submission: Submission,
    ) {
        // SAFETY: these are the program's own arguments.
        unsafe {
            role.lists.set(
                call,
                std::ptr::with_exposed_provenance::<ze::CommandListHandle>(submission.original.0),
            );
            role.count.set(call, submission.original.1);
        }
        let succeeded = call.status() == Some(ze::Result::SUCCESS);
        for &(id, has_saver) in submission.begun.iter().rev() {
            let Some(list) = self.lists.get_mut(&id) else {
                continue;
            };
            let Some(index) = list.executions.iter().rposition(|it| !it.is_confirmed) else {
                continue;
            };
            if succeeded {
                list.executions[index].is_confirmed = true;
                if list.executions[index].counts {
                    self.sink.submitted(
                        list.commands
                            .iter()
                            .filter(|it| it.record.is_some())
                            .count(),
                    );
                }
                continue;
            }
            // It never reached the device, and nor did the saver in front of it.
            list.executions.remove(index);
            self.in_flight -= 1;
            let earlier = index
                .checked_sub(1)
                .and_then(|it| list.executions.get_mut(it));
            list.spare_savers
                .extend(earlier.filter(|_| has_saver).and_then(|it| it.saver.take()));
            if !list.is_busy() {
                self.busy.retain(|&busy| busy != id);
            }
        }
        for (id, _) in submission.begun.drain(..) {
            if self.finished
                || self
                    .lists
                    .get(&id)
                    .is_some_and(|list| list.spoilt.is_some())
            {
                self.collect_list(id, self.finished.then_some(Untimed::Unfinished));
            }
        }
        submission.lists.clear();
        self.spare_arrays.push(submission);
    }
}
