//! The calls that submit regular command lists or a graph.
//!
//! The prologue puts the steps of each sequence on the queue. If it needs a save, the driver gets another
//! array with a command list of ours in front, and the epilogue restores the program's array.

use std::mem::take;
use std::ptr::with_exposed_provenance_mut;

use level_zero::api::Purpose;
use level_zero::api::describe::{Count, Shape};
use level_zero::{ze, zel};

use super::args::Args;
use super::{Epilogue, append, describe, lists};
use crate::clock::now;
use crate::lease::OWN_LISTS;
use crate::record::{Kind, Records, Untimed};
use crate::registry::Handle;
use crate::track::{List, ListArray, ListDesc, Queue, Saving, Step, Submission};

/// # Safety
///
/// As for any [prologue](super::Prologue).
pub(super) unsafe fn before(args: Args<'_>) -> Option<Epilogue> {
    let (collector, registry, submit_ns) = (args.collector(), args.registry(), now());
    let command_queue = args.handle(Purpose::CommandQueue);
    let target = command_queue.or(args.handle(Purpose::CommandList))?;
    let immediate = args.append().and_then(|_| lists::find(args, target));
    // A second timing sees the lists of the first.
    let is_own = |handle: Handle| OWN_LISTS.contains(&handle.addr());
    let find = |handle| match args.to_loader_handle(handle) {
        own if is_own(own) => None,
        handle => lists::find(args, handle),
    };
    let passed = args.index(Purpose::CommandLists);
    let queue = registry.queues.get_or(target, || {
        let list = args.values(passed).into_iter().find_map(find)?;
        let handle = ze::CommandQueueHandle(command_queue?);
        // SAFETY: the program is about to use the queue with this list, and we see it destroyed.
        Some(unsafe { Queue::new(list.desc().clone(), Some(handle)) })
    });
    let is_captured =
        registry.captures.may_be_active() && immediate.as_ref().is_some_and(|it| it.is_capturing());
    let (command, is_counted) = (append::command(args), !collector.is_paused());
    let may_save = !is_captured && command.refusal != Some(Untimed::UnknownDescriptor);
    let desc = immediate.as_deref().map(List::desc);
    // SAFETY: the program is in an append to the list, and the steps keep what the injector is given.
    let injector = desc.filter(|_| may_save).map(|it| unsafe { it.injector() });

    let mut submission = None;
    if let Some(queue) = queue.filter(|_| !collector.is_finished()) {
        // Where nothing is saved, one lost time would cost all later ones until the queue is seen idle.
        if !queue.can_save() && queue.has_entries() && !is_captured {
            queue.synchronize(0);
        }
        // SAFETY: the program is about to submit these sequences.
        let begun = unsafe { Submission::begin(queue, is_counted.then_some(submit_ns)) };
        let begun = submission.insert(begun);
        injector.inspect(|&it| begun.save_before(&command, it));
    }
    // What is only counted, and the array of command lists that the driver gets.
    let (mut untimed, mut has_own_list) = (Records::new(), false);
    let mut lists = (submission.as_mut()).map_or_else(Vec::new, |it| take(&mut it.array().lists));
    lists.clear();
    let mut run = |list: Option<&ListDesc>, steps: &[Step], in_order, saving| {
        if let (Some(submission), Some(list)) = (&mut submission, list) {
            return submission.run(list, steps, in_order, saving);
        }
        untimed.extend(steps.iter().filter_map(|it| it.record.clone()));
        None
    };
    let in_array = may_save.then_some(Saving::InArray);
    let unseen = |kind| [Step::untimed(describe::unseen(args, kind))];
    args.each_value(passed, |handle| {
        if let Some(list) = find(handle) {
            let (desc, steps) = (list.desc(), list.sequence().steps());
            if let Some(own) = run(Some(desc), &steps, desc.is_in_order(), in_array) {
                // SAFETY: the list is ours, and alive.
                let own = unsafe { args.to_argument(zel::HandleType::COMMAND_LIST, own.0) };
                lists.push(ze::CommandListHandle(own));
                has_own_list = true;
            }
        } else if !is_own(handle) {
            run(None, &unseen(Kind::List), false, None);
        }
        lists.push(ze::CommandListHandle(handle));
    });
    if let Some(handle) = args.handle(Purpose::ExecutableGraph) {
        let saving = injector.map(Saving::Appended);
        match registry.graphs.get(handle) {
            Some(graph) => run(desc, &graph.steps(), graph.is_in_order(), saving),
            None => run(desc, &unseen(Kind::Graph), false, saving),
        };
    }
    if let Some(submission) = &mut submission {
        command
            .signal
            .into_iter()
            .for_each(|it| submission.signal(it));
        // SAFETY: each list of ours fits the queue as the list behind it does. The submission keeps the array.
        let replaced = has_own_list.then(|| unsafe { replace_lists(args, &mut lists) });
        let passed = replaced.flatten();
        *submission.array() = ListArray { lists, passed };
    }

    if let Some(submission) = submission.take_if(|_| untimed.is_empty() && !is_captured) {
        return Some(Epilogue::Submit(submission));
    }
    Some(Epilogue::new(move |args| {
        let will_run = args.was_taken() && !is_captured;
        if will_run && is_counted {
            for record in &mut untimed {
                (record.queue, record.submit_ns) = (target.addr(), submit_ns);
            }
            args.collector().report_untimed(untimed);
        }
        if let Some(submission) = submission {
            // SAFETY: it is the call of the prologue.
            unsafe { after(args, submission, will_run) };
        } else if let Some(fence) = fence(args) {
            args.registry().fences.remove(fence);
        }
    }))
}

/// # Safety
///
/// The call must be the one that [`before`] was given, and not have returned.
#[inline(never)]
pub(super) unsafe fn after(args: Args<'_>, mut submission: Submission, will_run: bool) {
    if let (Some((array, count)), Some([array_index, count_index])) =
        (submission.array().passed, array_indices(args))
    {
        // SAFETY: the purpose implies both types. The shortest array is the program's: an earlier timing
        // may have put that back already, and reused the array that we got.
        unsafe {
            match args.replace(count_index, count) {
                current if current > count => {
                    args.replace(array_index, with_exposed_provenance_mut::<Handle>(array));
                }
                current => _ = args.replace(count_index, current),
            }
        }
    }
    if !will_run {
        submission.refuse();
    }
    let progress = args.collector().submit(submission);
    if let Some(fence) = fence(args) {
        args.registry().fences.overwrite(fence, progress);
    }
}

/// The fence that the submission will signal.
fn fence(args: Args<'_>) -> Option<Handle> {
    args.handle(Purpose::Fence).filter(|_| args.was_taken())
}

/// The indices of the parameters that are the array of command lists and its count.
fn array_indices(args: Args<'_>) -> Option<[usize; 2]> {
    let param = args.id().meaning().param(Purpose::CommandLists)?;
    match param.shape() {
        Shape::Counted(Count::Value(count)) => Some([param.index(), count.into()]),
        _ => None,
    }
}

/// Gives the driver another array of command lists. Tells the address and the count of the array that it replaces.
///
/// # Safety
///
/// As for any prologue. The call must be valid with these lists, which must live until the epilogue.
unsafe fn replace_lists(
    args: Args<'_>,
    lists: &mut [ze::CommandListHandle],
) -> Option<(usize, u32)> {
    let [array_index, count_index] = array_indices(args)?;
    // SAFETY: the purpose implies both types, and the caller's promise.
    unsafe {
        let array = args.replace(array_index, lists.as_mut_ptr());
        let count = args.replace(count_index, lists.len() as u32);
        Some((array.expose_provenance(), count))
    }
}
