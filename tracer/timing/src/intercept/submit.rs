//! The calls that submit regular command lists or a graph.

use std::ptr::with_exposed_provenance_mut;
use std::sync::Arc;

use level_zero::api::Purpose;
use level_zero::{ze, zel};

use super::arguments::{Arguments, Handle};
use super::{append, describe, lists};
use crate::clock::now;
use crate::lease::is_own_list;
use crate::record::{Kind, Untimed};
use crate::registry::Fence;
use crate::track::{Execution, ImmediateAppend, List, Queue, QueueHandle, Saving, Submission};

pub(super) struct Pending {
    execution: Execution,
    /// It is `None` if the queue is unknown, or the timing has ended.
    submission: Option<Submission>,
    replaced: Option<Replaced>,
}

/// The program's array of command lists, and the longer one that the driver gets.
struct Replaced {
    array_index: usize,
    count_index: usize,
    passed: (usize, u32),
    _lists: Vec<Handle>,
}

/// # Safety
///
/// The call must submit command lists or a graph, and be about to be made.
pub(super) unsafe fn before(arguments: Arguments<'_, '_>) -> Option<Box<Pending>> {
    let (collector, submit_ns) = (arguments.collector(), now());
    let target = arguments
        .handle(Purpose::CommandQueue)
        .or(arguments.handle(Purpose::CommandList))?;
    let passed = arguments.elements(Purpose::CommandLists);
    let passed: Vec<Handle> = passed
        .into_iter()
        .map(|it| with_exposed_provenance_mut(it as usize))
        .collect();
    let is_own = |handle| is_own_list(ze::CommandListHandle(handle));
    let known = passed.iter().map(|&handle| {
        let handle = arguments.to_loader_handle(handle);
        let list = arguments
            .registry()
            .lists
            .get(ze::CommandListHandle(handle));
        // SAFETY: the program is about to use the list.
        list.or_else(|| (!is_own(handle)).then(|| unsafe { lists::find(arguments, handle) })?)
    });
    let known: Vec<_> = known.collect();

    let (mut submission, mut immediate, mut command) = (None, None, None);
    if collector.is_finished() {
        // The commands are only counted.
    } else if arguments.call().append().is_some() {
        // SAFETY: the program is about to use the list.
        immediate = unsafe { lists::find(arguments, target) };
        let appended = command.insert(append::command(arguments));
        if let Some((list, queue)) = immediate.as_ref().and_then(|it| Some((it, it.queue()?))) {
            if collector.captures().may_be_active() && list.is_capturing() {
                // No driver captures a submission yet. One that does runs its commands unseen.
                return None;
            }
            // SAFETY: the caller's promise.
            submission = Some(unsafe { ImmediateAppend::prepare(list.desc(), queue, appended) });
        }
    } else if let Some(list) = known.iter().flatten().next() {
        // SAFETY: the program is about to use the queue with this list.
        let queue = unsafe { command_queue(arguments, ze::CommandQueueHandle(target), list) };
        submission = queue.map(|it| Submission::begin(&it, false));
    }
    let is_left_alone = command.as_ref().is_some_and(|it| it.refusal.is_some())
        || immediate
            .as_ref()
            .is_some_and(|it| it.desc().refusal.is_some());
    if let Some(submission) = submission.as_mut().filter(|_| is_left_alone) {
        submission.forbid_saves();
    }

    let mut execution = Execution::new(submit_ns, !collector.delivery().is_paused());
    let (queue, mut lists) = (target.addr(), Vec::with_capacity(passed.len()));
    for (&handle, list) in passed.iter().zip(&known) {
        let steps = list.as_ref().and_then(|it| Some(it.sequence()?.steps()));
        if steps
            .as_ref()
            .map_or_else(|| !is_own(handle), |it| it.has_unseen())
        {
            let record = describe::whole(
                arguments,
                Kind::List,
                "unknown command list",
                submit_ns,
                Untimed::UnknownObject,
            );
            execution.add_untimed(&record, queue);
        }
        match (&steps, list, &mut submission) {
            // SAFETY: the caller's promise, and a list of ours is alive.
            (Some(steps), Some(list), Some(submission)) => unsafe {
                let own = execution.add(submission, list.desc(), steps, Saving::InArray);
                lists.extend(
                    own.map(|it| arguments.to_argument(zel::HandleType::COMMAND_LIST, it.0)),
                );
            },
            (Some(steps), ..) => execution.add_unread(steps, queue),
            _ => {}
        }
        lists.push(handle);
    }
    if let Some(graph) = arguments.handle(Purpose::ExecutableGraph) {
        match (
            arguments.registry().executables.get(graph.addr()),
            &immediate,
            &mut submission,
        ) {
            // SAFETY: the caller's promise.
            (Some(steps), Some(list), Some(submission)) => unsafe {
                execution.add(submission, list.desc(), &steps, Saving::Appended);
            },
            (Some(steps), ..) => execution.add_unread(&steps, queue),
            (None, ..) => {
                let name = arguments.call().id().name();
                let mut record =
                    describe::whole(arguments, Kind::Graph, name, submit_ns, Untimed::Immutable);
                immediate.inspect(|it| describe::place(&mut record, it.desc()));
                execution.add_untimed(&record, queue);
            }
        }
    }
    if let (Some(submission), Some(event)) = (
        &mut submission,
        command.as_ref().and_then(|it| it.signal.known()),
    ) {
        Execution::signal(submission, event);
    }
    // SAFETY: each list of ours fits the queue as the list behind it does.
    let replaced = (lists.len() > passed.len()).then(|| unsafe { replace(arguments, lists) });
    Some(Box::new(Pending {
        execution,
        submission,
        replaced: replaced.flatten(),
    }))
}

/// # Safety
///
/// The queue must be alive, and on the list's device.
unsafe fn command_queue(
    arguments: Arguments<'_, '_>,
    handle: ze::CommandQueueHandle,
    list: &List,
) -> Option<Arc<Queue>> {
    arguments
        .registry()
        .queues
        .get_or_make(handle.0.addr(), || {
            let (context, device) = (
                list.desc().context.handle(),
                Arc::clone(&list.desc().device),
            );
            // SAFETY: the caller's promise. The queue is marked when the program destroys it.
            Some(unsafe { Queue::new(QueueHandle::CommandQueue(handle), context, device, false) })
        })
}

/// # Safety
///
/// The call must be about to be made, and be valid with these lists. The result must outlive it.
unsafe fn replace(arguments: Arguments<'_, '_>, mut lists: Vec<Handle>) -> Option<Replaced> {
    let array_index = arguments.index(Purpose::CommandLists)?;
    let count_index = arguments.count_index(Purpose::CommandLists)?;
    // SAFETY: the purpose implies an array of handles and a `uint32_t`.
    unsafe {
        let array: *mut Handle = arguments.get(array_index);
        let passed = (array.expose_provenance(), arguments.get(count_index));
        arguments.set(array_index, lists.as_mut_ptr());
        arguments.set(count_index, lists.len() as u32);
        Some(Replaced {
            array_index,
            count_index,
            passed,
            _lists: lists,
        })
    }
}

/// # Safety
///
/// `pending` must be that of this call, which must have ended.
pub(super) unsafe fn after(arguments: Arguments<'_, '_>, pending: Pending) {
    let collector = arguments.collector();
    if let Some(replaced) = &pending.replaced {
        // SAFETY: these are the program's own arguments.
        unsafe {
            arguments.set(
                replaced.array_index,
                with_exposed_provenance_mut::<Handle>(replaced.passed.0),
            );
            arguments.set(replaced.count_index, replaced.passed.1);
        }
    }
    let fence = arguments
        .handle(Purpose::Fence)
        .filter(|it| !it.is_null())
        .map(ze::FenceHandle);
    if !arguments.was_taken() {
        if let Some((queue, followup)) = pending.submission.map(Submission::refuse) {
            collector.after_submission(&queue, followup);
        }
        return;
    }
    collector.delivery().submitted(pending.execution.count());
    let last = pending
        .submission
        .as_ref()
        .and_then(Submission::last_number);
    let (accepted, untimed) = pending.execution.accept(pending.submission);
    match (fence, &accepted, last) {
        (Some(fence), Some((queue, _)), Some(number)) => {
            let queue = Arc::clone(queue);
            arguments
                .registry()
                .fences
                .insert(fence, Arc::new(Fence { queue, number }));
        }
        (Some(fence), ..) => _ = arguments.registry().fences.remove(fence),
        _ => {}
    }
    if !untimed.is_empty() {
        collector.delivery().deliver(untimed);
    }
    if let Some((queue, followup)) = accepted {
        collector.after_submission(&queue, followup);
    }
}
