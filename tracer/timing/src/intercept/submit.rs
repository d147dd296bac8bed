//! The calls that submit regular command lists or a graph.

use std::sync::Arc;

use level_zero::api::Purpose;
use level_zero::api::describe::{Count, Shape};
use level_zero::{ze, zel};

use super::args::Args;
use super::{Closure, Epilogue, append, describe, lists};
use crate::clock::now;
use crate::lease::OWN_LISTS;
use crate::record::{Kind, Records, Untimed};
use crate::registry::Handle;
use crate::track::{List, Queue, Saving, Step, Submission};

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
    let passed = args.values(args.index(Purpose::CommandLists));
    let passed: Vec<_> = passed.into_iter().map(|it| (it, find(it))).collect();
    let queue = registry.queues.get_or(target, || {
        let list = passed.iter().find_map(|(_, list)| list.as_ref())?;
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
    let (mut untimed, mut lists) = (Records::new(), Vec::new());
    let mut run = |list, steps: &[Step], in_order, saving| {
        if let (Some(submission), Some(list)) = (&mut submission, list) {
            return submission.run(list, steps, in_order, saving);
        }
        untimed.extend(steps.iter().filter_map(|it| it.record.clone()));
        None
    };
    let in_array = may_save.then_some(Saving::InArray);
    let unseen = |kind| [Step::untimed(describe::unseen(args, kind))];
    for (handle, list) in &passed {
        if let Some(list) = list {
            let (desc, steps) = (list.desc(), list.sequence().steps());
            if let Some(own) = run(Some(desc), &steps, desc.is_in_order(), in_array) {
                // SAFETY: the list is ours, and alive.
                lists.push(unsafe { args.to_argument(zel::HandleType::COMMAND_LIST, own.0) });
            }
        } else if !is_own(*handle) {
            run(None, &unseen(Kind::List), false, None);
        }
        lists.push(*handle);
    }
    if let Some(handle) = args.handle(Purpose::ExecutableGraph) {
        let saving = injector.map(Saving::Appended);
        match registry.graphs.get(handle) {
            Some(graph) => run(desc, &graph.steps(), graph.is_in_order(), saving),
            None => run(desc, &unseen(Kind::Graph), false, saving),
        };
    }
    if let (Some(submission), Some(event)) = (&mut submission, command.signal) {
        submission.signal(event);
    }
    // SAFETY: each list of ours fits the queue as the list behind it does.
    let restore = (lists.len() > passed.len()).then(|| unsafe { replace_lists(args, lists) });

    Some(Epilogue::new(move |args| {
        restore.flatten().into_iter().for_each(|it| it(args));
        let (collector, fences) = (args.collector(), &args.registry().fences);
        if !args.was_taken() || is_captured {
            submission.iter_mut().for_each(Submission::refuse);
        } else if is_counted {
            for record in &mut untimed {
                (record.queue, record.submit_ns) = (target.addr(), submit_ns);
            }
            collector.report_untimed(untimed);
        }
        let progress = submission.map(|it| collector.submit(it));
        if let Some(fence) = args.handle(Purpose::Fence).filter(|_| args.was_taken()) {
            match progress {
                Some(progress) => fences.insert(fence, Arc::new(progress)),
                None => fences.remove(fence),
            };
        }
    }))
}

/// Gives the driver another array of command lists, until the epilogue.
///
/// # Safety
///
/// As for any prologue, and the call must be valid with these lists.
unsafe fn replace_lists(args: Args<'_>, mut lists: Vec<Handle>) -> Option<Closure> {
    let param = args.id().meaning().param(Purpose::CommandLists)?;
    let Shape::Counted(Count::Value(count_index)) = param.shape() else {
        return None;
    };
    let (array_index, count_index) = (param.index(), usize::from(count_index));
    // SAFETY: the purpose implies both types. The shortest array is the program's: an earlier timing
    // may have put that back already, and freed the array that we got.
    unsafe {
        let array = args.replace(array_index, lists.as_mut_ptr());
        let count = args.replace(count_index, lists.len() as u32);
        Some(Box::new(move |args| {
            match args.replace(count_index, count) {
                current if current > count => _ = args.replace(array_index, array),
                current => _ = args.replace(count_index, current),
            }
            drop(lists);
        }))
    }
}
