//! Around the execution of regular lists.
//!
//! The host reads a list's events once it has run. If the program executes the list again before
//! that, a list of ours goes in front of it, which saves the stamps and resets the events.

use level_zero::{Call, ze};

use crate::Untimed;
use crate::clock::now;
use crate::collect::cause;
use crate::lists::Queue;
use crate::roles::Execute;
use crate::saver::Saver;
use crate::state::{Execution, State};

/// One call that executes lists, from its prologue to its epilogue.
#[derive(Default)]
pub(crate) struct Submission {
    /// The lists that the driver gets.
    lists: Vec<ze::CommandListHandle>,
    /// The lists that have gained an execution, and whether a saver went in front of it.
    begun: Vec<(u64, bool)>,
    /// The program's own array, and its length.
    original: (usize, u32),
    /// How many of the lists may hold commands that we never saw.
    unseen: usize,
    /// The queue, the time, and whether the timing was not paused.
    submit: (usize, u64, bool),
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
        let (queue, submit, counts) = (self.known(call, queue), now(), !self.sink.is_paused());
        let (target, queue) = match role.is_immediate {
            true => (Queue::Immediate(ze::CommandListHandle(queue)), queue.addr()),
            false => (Queue::Plain(ze::CommandQueueHandle(queue)), queue.addr()),
        };
        let mut submission = self.spare_arrays.pop().unwrap_or_default();
        submission.original = (array.expose_provenance(), count);
        (submission.unseen, submission.submit) = (0, (queue, submit, counts));
        // SAFETY: the array has that many.
        for &handle in unsafe { std::slice::from_raw_parts(array, count as usize) } {
            // SAFETY: the program is about to use the list.
            let id = unsafe { self.find_list(call, handle.0) };
            submission.unseen += usize::from(id.is_none_or(|id| self.lists[&id].has_unseen));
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
                let saver = self.add_execution(id, target, execution);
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
        queue: Queue,
        mut execution: Execution,
    ) -> Option<ze::CommandListHandle> {
        self.collect_list(id, None);
        self.settle(id);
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
        if !list.queues.contains(&queue) {
            list.queues.push(queue);
        }
        // The device may run it, and another thread ask for the stamps, before the call returns.
        if let Some(cache) = self.caches.get_mut(&list.shape.context) {
            for command in &list.commands {
                if let Some(theirs) = command.stamped.and_then(|it| self.events.get_mut(&it)) {
                    theirs.recorded_in = Some(id);
                    theirs.submitted(command, cache);
                }
            }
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
        // A synchronous queue may run part of the work, and then lose the device.
        let succeeded = matches!(
            call.status(),
            Some(ze::Result::SUCCESS | ze::Result::ERROR_DEVICE_LOST)
        );
        if let (true, (queue, submit, true)) = (succeeded, submission.submit) {
            for _ in 0..submission.unseen {
                self.sink.submitted(1);
                self.sink
                    .record(&crate::describe::unseen_list(call.id(), queue, submit));
            }
        }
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
                    self.sink
                        .submitted(list.commands.iter().filter(|it| it.counts_once()).count());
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
