//! The calls that submit regular command lists or a graph.

use std::sync::Arc;

use level_zero::api::Purpose;
use level_zero::api::describe::{Count, Shape};
use level_zero::{ze, zel};

use super::args::Args;
use super::{Epilogue, append, describe, lists};
use crate::clock::now;
use crate::lease::OWN_LISTS;
use crate::record::{Kind, Record, Untimed};
use crate::registry::Handle;
use crate::track::{List, Queue, QueueHandle, Saving, Step, Submission};

/// # Safety
///
/// As for any [prologue](super::Handler::Around).
pub(super) unsafe fn before(args: Args<'_>) -> Option<Epilogue> {
    let (collector, registry, submit_ns) = (args.collector(), args.registry(), now());
    let command_queue = args.handle(Purpose::CommandQueue);
    let target = command_queue.or(args.handle(Purpose::CommandList))?;
    let immediate = args.append().and_then(|_| lists::find(args, target));
    let passed = passed_lists(args);
    let queue = registry.queues.get_or(target, || {
        let list = passed.iter().find_map(|(_, list)| list.as_ref())?;
        let handle = QueueHandle::CommandQueue(ze::CommandQueueHandle(command_queue?));
        // SAFETY: the program is about to use the queue with this list, and we see it destroyed.
        Some(unsafe { Queue::new(handle, list.desc().clone()) })
    });
    let is_captured = collector.captures().may_be_active()
        && immediate.as_ref().is_some_and(|it| it.is_capturing());
    let (command, is_counted) = (append::command(args), !collector.is_paused());
    let may_save = !is_captured && command.refusal != Some(Untimed::UnknownDescriptor);
    let desc = immediate.as_deref().map(List::desc);
    // SAFETY: the program is in an append to the list, and the steps keep what the injector is given.
    let injector = desc.filter(|_| may_save).map(|it| unsafe { it.injector() });

    let mut submission = None;
    if let Some(queue) = queue.as_ref().filter(|_| !collector.is_finished()) {
        // Where nothing is saved, one lost time would cost all later ones until the queue is seen idle.
        if !queue.can_save() && queue.has_entries() && !is_captured {
            queue.synchronize(0);
        }
        let begun = submission.insert(Submission::new(queue));
        // SAFETY: the program is about to submit these sequences.
        unsafe { begun.begin(is_counted.then_some(submit_ns)) };
        injector.inspect(|&it| begun.save_before(&command, it));
    }
    // What is only counted, and the array of command lists that the driver gets.
    let (mut untimed, mut lists) = (Vec::<Record>::new(), Vec::new());
    let mut run = |list, steps: &[Step], in_order, saving| {
        if let (Some(submission), Some(list)) = (&mut submission, list) {
            return submission.run(list, steps, in_order, saving);
        }
        untimed.extend(steps.iter().filter_map(Step::record).cloned());
        None
    };
    let in_array = match may_save {
        true => Saving::InArray,
        false => Saving::Never,
    };
    let unseen = |kind| [Step::untimed(describe::unseen(args, kind))];
    for (handle, list) in &passed {
        if let Some(list) = list {
            let (desc, steps) = (list.desc(), list.sequence().steps());

            if let Some(own) = run(Some(desc), &steps, desc.is_in_order(), in_array) {
                // SAFETY: the list is ours, and alive.
                lists.push(unsafe { args.to_argument(zel::HandleType::COMMAND_LIST, own.0) });
            }
        } else if !OWN_LISTS.contains(&handle.addr()) {
            run(None, &unseen(Kind::List), false, Saving::Never);
        }
        lists.push(*handle);
    }
    if let Some(handle) = args.handle(Purpose::ExecutableGraph) {
        let saving = injector.map_or(Saving::Never, Saving::Appended);
        match registry.executables.get(handle) {
            Some(graph) => run(desc, &graph.steps(), graph.is_in_order(), saving),
            None => run(desc, &unseen(Kind::Graph), false, saving),
        };
    }
    if let (Some(submission), Some(event)) = (&mut submission, command.signal) {
        submission.signal(event);
    }
    // SAFETY: each list of ours fits the queue as the list behind it does.
    let restore = (lists.len() > passed.len()).then(|| unsafe { replace_lists(args, lists) });

    Some(Box::new(move |args| {
        restore.flatten().into_iter().for_each(|it| it(args));
        let (collector, fences) = (args.collector(), &args.registry().fences);
        if !args.was_taken() || is_captured {
            submission.iter_mut().for_each(Submission::refuse);
        } else if is_counted {
            for record in &mut untimed {
                (record.queue, record.submit_ns) = (target.addr(), submit_ns);
            }
            collector.report_untimed(&mut untimed);
        }
        let submitted = queue.zip(submission.as_mut().map(|it| collector.submit(it)));
        if let Some(fence) = args.handle(Purpose::Fence).filter(|_| args.was_taken()) {
            fences.remove(fence);
            submitted.map(|it| fences.insert(fence, Arc::new(it)));
        }
    }))
}

/// The program's array of command lists, each with what we know of it.
fn passed_lists(args: Args<'_>) -> Vec<(Handle, Option<Arc<List>>)> {
    let mut passed = Vec::new();
    args.each(args.index(Purpose::CommandLists), |it| {
        let handle = args.to_loader_handle(it);
        // A second timing sees the lists of the first.
        let is_own = OWN_LISTS.contains(&handle.addr());
        passed.push((it, (!is_own).then(|| lists::find(args, handle)).flatten()));
    });
    passed
}

/// Gives the driver another array of command lists, until the epilogue.
///
/// # Safety
///
/// As for any prologue, and the call must be valid with these lists.
unsafe fn replace_lists(args: Args<'_>, mut lists: Vec<Handle>) -> Option<Epilogue> {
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
