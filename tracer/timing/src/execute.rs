//! Around the execution of regular lists.
//!
//! The host reads a list's events once it has run. If the program executes the list again before
//! that, a [`Prelude`] goes in front of it.

use std::cell::RefCell;
use std::time::Instant;

use level_zero::{Call, ze, zel};

use crate::Untimed;
use crate::attendant::Crossing;
use crate::clock::now;
use crate::collect::cause;
use crate::lists::Queue;
use crate::prelude::{Prelude, Purpose};
use crate::roles::Execute;
use crate::signallers::Signaller;
use crate::state::{Execution, State, Submit};

thread_local! {
    /// The preludes in this thread's call, which a second timing must not take for lists of the program's.
    static PRELUDES: RefCell<Vec<ze::CommandListHandle>> = const { RefCell::new(Vec::new()) };
}

/// One call that executes lists, from its prologue to its epilogue.
#[derive(Default)]
pub(crate) struct Submission {
    /// The lists that the driver gets.
    lists: Vec<ze::CommandListHandle>,
    /// The lists that have gained an execution, its order, and what went in front of it.
    begun: Vec<(u64, u64, Option<Purpose>)>,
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
        self.queues.insert(target);
        // SAFETY: the array has that many.
        for &handle in unsafe { std::slice::from_raw_parts(array, count as usize) } {
            let is_prelude = || PRELUDES.try_with(|it| it.borrow().contains(&handle)) == Ok(true);
            if !self.list_ids.contains_key(&handle) && is_prelude() {
                submission.lists.push(handle);
                continue;
            }
            // SAFETY: the program is about to use the list.
            let id = unsafe { self.find_list(call, handle.0) };
            if id.is_none_or(|id| self.lists[&id].shape.refusal.is_some()) {
                (self.last_opaque, self.order) = (self.order, self.order + 1);
            }
            submission.unseen += usize::from(id.is_none_or(|id| self.lists[&id].has_unseen));
            if let Some(id) = id.filter(|id| {
                !self.lists[id].shape.is_immediate && !self.lists[id].commands.is_empty()
            }) {
                let submit = Submit {
                    queue,
                    time: submit,
                    anchor: Default::default(),
                    order: self.order,
                    counts,
                };
                let prelude = self.add_execution(id, target, submit);
                submission
                    .begun
                    .push((id, submit.order, prelude.map(|it| it.0)));
                if let Some((_, mut prelude)) = prelude {
                    // SAFETY: it is a live list.
                    prelude.0 =
                        unsafe { self.for_call(call, zel::HandleType::COMMAND_LIST, prelude.0) };
                    submission.lists.push(prelude);
                    let _ = PRELUDES.try_with(|it| it.borrow_mut().push(prelude));
                }
            }
            submission.lists.push(handle);
        }
        if submission.lists.len() != count as usize {
            // SAFETY: the array lives until the epilogue, and each prelude fits the queue as its list does.
            unsafe {
                role.lists.set(call, submission.lists.as_mut_ptr());
                role.count.set(call, submission.lists.len() as u32);
            }
        }
        Some(submission)
    }

    /// Gives the list that has to run first, if any.
    fn add_execution(
        &mut self,
        id: u64,
        queue: Queue,
        submit: Submit,
    ) -> Option<(Purpose, ze::CommandListHandle)> {
        self.catch_up(self.rivals(id, self.lists.get(&id)?.signallers.keys()));
        self.collect_list(id, None);
        self.settle(id);
        let mut execution = Execution {
            submit,
            is_confirmed: false,
            next: 0,
            saver: None,
            gate: None,
            is_crossing: false,
            leader: None,
        };
        let prepared = self.prepare(id, &mut execution);
        let list = self.lists.get_mut(&id)?;
        let cache = self.caches.get_mut(&list.shape.context)?;
        if let Err(reason) = prepared {
            // From here on, nothing tells which execution has signalled an event.
            list.spoilt = Some(reason);
            list.events().for_each(|event| _ = cache.signal(event));
            list.let_go(cache);
        }
        if !list.is_busy() {
            self.busy.push(id);
        }
        if !list.queues.contains(&queue) {
            list.queues.push(queue);
        }
        list.executions.push_back(execution);
        list.last_execution = submit.order;
        self.order += list.commands.len() as u64;
        self.in_flight += 1;
        // The device may run it, and another thread ask for the stamps, before the call returns.
        for command in &self.lists[&id].commands {
            if let Some(theirs) = command.stamped.and_then(|it| self.events.get_mut(&it)) {
                theirs.recorded_in = Some(id);
                let place = Signaller {
                    list: id,
                    queue: submit.queue,
                    order: submit.order + command.order,
                    is_blind: command.event.is_err(),
                };
                theirs.submitted(command, place, &self.lists, cache);
            }
        }
        prepared.ok()?
    }

    fn prepare(
        &mut self,
        id: u64,
        execution: &mut Execution,
    ) -> Result<Option<(Purpose, ze::CommandListHandle)>, Untimed> {
        self.make_room()?;
        let list = self.lists.get(&id).ok_or(Untimed::UnknownObject)?;
        if let Some(reason) = list.spoilt.or(self.finished.then_some(Untimed::Unfinished)) {
            return Err(reason);
        }
        let earlier = list
            .executions
            .back()
            .filter(|_| list.events().next().is_some());
        // Another thread's call that has not returned may yet reach the queue after this one.
        let Submit { queue, time, .. } = execution.submit;
        let is_crossing = earlier.is_some_and(|it| {
            it.submit.queue != queue || !it.is_confirmed && it.submit.time != time
        });
        if is_crossing && list.has_stalled {
            return Err(Untimed::Overlapped);
        }
        let purpose =
            earlier.map(
                |_| match is_crossing || list.has_extras || !list.shape.computes {
                    true => Purpose::Gate,
                    false => Purpose::Saver,
                },
            );
        let needs_host = list.needs_host || purpose == Some(Purpose::Gate);
        if needs_host {
            self.call_attendant()?;
        }

        let list = self.lists.get_mut(&id).ok_or(Untimed::UnknownObject)?;
        let cache = self.caches.get_mut(&list.shape.context);
        let cache = cache.ok_or(Untimed::UnknownObject)?;
        let (device, submit) = (&mut self.devices[list.shape.device], &mut execution.submit);
        submit.anchor = device.clock.anchor(submit.time).map_err(cause)?;
        if needs_host {
            list.attend_until = submit.order + list.commands.len() as u64 - 1;
        }
        let Some(purpose) = purpose else {
            // SAFETY: no execution that signals an event of ours is left unread.
            return unsafe { list.rearm(cache) }.map(|()| None).map_err(cause);
        };
        let prelude = Prelude::take(purpose, list, device, cache).map_err(cause)?;
        let handle = prelude.list;
        execution.is_crossing = is_crossing;
        if is_crossing {
            let moved = list
                .crossing
                .filter(|it| it.until > list.executions[0].submit.order);
            list.crossing = Some(Crossing {
                until: submit.order,
                moved: moved.map_or_else(|| (list.reported, Instant::now()), |it| it.moved),
            });
        }
        if purpose == Purpose::Gate {
            execution.gate = Some(prelude);
        } else {
            let events = list.events().chain([&prelude.event]);
            events.for_each(|event| _ = cache.signal(event));
            list.executions.back_mut().expect("it was just seen").saver = Some(prelude);
        }
        Ok(Some((purpose, handle)))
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
        let (array, count) = submission.original;
        if submission.lists.len() != count as usize {
            let array = std::ptr::with_exposed_provenance::<ze::CommandListHandle>(array);
            // SAFETY: these are the program's own arguments.
            unsafe {
                role.lists.set(call, array);
                role.count.set(call, count);
            }
            let _ = PRELUDES.try_with(|it| it.borrow_mut().clear());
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
        for &(id, order, prelude) in submission.begun.iter().rev() {
            self.end_execution(id, order, prelude, succeeded);
        }
        for (id, ..) in submission.begun.drain(..) {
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

    fn end_execution(
        &mut self,
        id: u64,
        order: u64,
        prelude: Option<Purpose>,
        succeeded: bool,
    ) -> Option<()> {
        let list = self.lists.get_mut(&id)?;
        let is_it = |it: &Execution| it.submit.order == order && !it.is_confirmed;
        let index = list.executions.iter().rposition(is_it)?;
        if succeeded {
            list.executions[index].confirm(&list.commands, &self.sink);
            return Some(());
        }
        // It never reached the device, and nor did the prelude in front of it.
        let refused = list.executions.remove(index)?;
        self.in_flight -= 1;
        list.spare.extend(refused.gate);
        list.lost.extend(refused.leader);
        let last = list.executions.iter().rfind(|it| it.is_crossing);
        list.crossing = list.crossing.zip(last).map(|(it, last)| Crossing {
            until: last.submit.order,
            ..it
        });
        for handle in list.signallers.keys() {
            if let Some(theirs) = self.events.get_mut(handle) {
                (theirs.is_spent, theirs.settled) = (true, None);
            }
        }
        if let (Some(Purpose::Saver), Some(earlier)) = (prelude, index.checked_sub(1)) {
            list.spare.extend(list.executions[earlier].saver.take());
        }
        if index < list.executions.len() {
            // Another thread has executed the list meanwhile, and has counted on this execution.
            list.spoilt = Some(Untimed::Overlapped);
            list.lost.extend(refused.saver);
        } else if !list.is_busy() {
            self.busy.retain(|&busy| busy != id);
            list.let_go(self.caches.get_mut(&list.shape.context)?);
        }
        Some(())
    }
}
