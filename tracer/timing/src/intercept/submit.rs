//! The calls that submit regular command lists or a graph.

use std::sync::Arc;

use level_zero::api::Purpose;
use level_zero::api::describe::{Count, Shape};
use level_zero::{ze, zel};

use super::args::Args;
use super::{Epilogue, append, describe, lists};
use crate::clock::now;
use crate::inject::Injector;
use crate::lease::OWN_LISTS;
use crate::record::{Kind, Record, Untimed};
use crate::track::{Queue, QueueHandle, Saving, Step, Submission};

/// # Safety
///
/// As for any [prologue](super::Handler::Around).
pub(super) unsafe fn before(args: Args<'_>) -> Option<Epilogue> {
    let (collector, registry, submit_ns) = (args.collector(), args.registry(), now());
    let target = args
        .handle(Purpose::CommandQueue)
        .or(args.handle(Purpose::CommandList))?;
    let mut passed = Vec::new();
    args.each(args.index(Purpose::CommandLists), |it| passed.push(it));
    // A second timing sees the lists of the first.
    let is_own = |handle: usize| OWN_LISTS.contains(&handle);
    let known = passed.iter().map(|&it| args.to_loader_handle(it));
    let known = known.map(|it| {
        registry
            .lists
            .get(it)
            .or_else(|| (!is_own(it.addr())).then(|| lists::find(args, it))?)
    });
    let known: Vec<_> = known.collect();

    let immediate = args.append().and_then(|_| lists::find(args, target));
    let queue = registry.queues.get_or(target, || {
        let list = known
            .iter()
            .flatten()
            .next()
            .filter(|_| args.append().is_none())?;
        let handle = QueueHandle::CommandQueue(ze::CommandQueueHandle(target));
        // SAFETY: the program is about to use the queue with this list, and we see it destroyed.
        Some(unsafe { Queue::new(handle, list.desc().clone()) })
    });
    let is_captured = collector.captures().may_be_active()
        && immediate.as_ref().is_some_and(|it| it.is_capturing());
    // Where nothing is saved, one lost time would cost all later ones until the queue is seen idle.
    if let Some(queue) = queue
        .as_ref()
        .filter(|it| !it.can_save() && it.has_entries() && !is_captured)
    {
        queue.synchronize(0);
    }
    let (command, is_counted) = (append::command(args), !collector.is_paused());
    // SAFETY: the program is about to submit these sequences.
    let begin = |queue| unsafe { Submission::begin(queue, is_counted.then_some(submit_ns)) };
    let mut submission = queue
        .as_ref()
        .filter(|_| !collector.is_finished())
        .map(begin);
    let may_save = !is_captured && command.refusal != Some(Untimed::UnknownDescriptor);
    // SAFETY: the program is in an append to the list, and the steps keep what the injector is given.
    let injector = immediate
        .as_ref()
        .map(|it| unsafe { Injector::new(it.desc().driver(), it.desc().handle) });

    if let (Some(submission), Some(injector), true) = (&mut submission, injector, may_save) {
        submission.save_before(&command, injector);
    }

    // What is only counted, and the array of command lists that the driver gets.
    let (mut untimed, mut lists) = (Vec::<Record>::new(), Vec::new());
    let mut run = |list, steps: &[Step], in_order, saving| match (&mut submission, list) {
        (Some(it), Some(list)) => it.run(
            list,
            steps,
            in_order,
            if may_save { saving } else { Saving::Never },
        ),
        _ => {
            untimed.extend(steps.iter().filter_map(Step::record).cloned());
            None
        }
    };
    for (&handle, list) in passed.iter().zip(&known) {
        let (desc, steps) = match list {
            Some(list) => (Some(list.desc()), list.sequence().steps()),
            None if is_own(handle.addr()) => (None, Arc::default()),
            None => (
                None,
                Arc::new(vec![Step::untimed(describe::unseen(args, Kind::List))]),
            ),
        };
        let in_order = desc.is_some_and(|it| it.in_order == Some(true));
        if let Some(own) = run(desc, &steps, in_order, Saving::InArray) {
            // SAFETY: the list is ours, and alive.
            lists.push(unsafe { args.to_argument(zel::HandleType::COMMAND_LIST, own.0) });
        }
        lists.push(handle);
    }
    if let Some(graph) = args.handle(Purpose::ExecutableGraph) {
        let unseen = || Arc::new(vec![Step::untimed(describe::unseen(args, Kind::Graph))]);
        let sequence = registry.executables.get(graph);
        let steps = sequence.as_ref().map_or_else(unseen, |it| it.steps());
        run(
            immediate.as_ref().map(|it| it.desc()),
            &steps,
            sequence.is_some_and(|it| it.is_in_order()),
            injector.map_or(Saving::Never, Saving::Appended),
        );
    }
    if let (Some(submission), Some(event)) = (&mut submission, command.signal) {
        submission.signal(event);
    }

    let array = args
        .id()
        .meaning()
        .param(Purpose::CommandLists)
        .filter(|_| lists.len() > passed.len());
    let replaced = array.and_then(|array| {
        let Shape::Counted(Count::Value(count)) = array.shape() else {
            return None;
        };
        let (array, count) = (array.index(), usize::from(count));
        // SAFETY: the purpose implies both types. Each list of ours fits the queue as the one behind it does.
        Some(unsafe {
            (
                array,
                args.replace(array, lists.as_mut_ptr()),
                count,
                args.replace(count, lists.len() as u32),
            )
        })
    });
    Some(Box::new(move |args| {
        let (collector, fences) = (args.collector(), &args.registry().fences);
        if let Some((array_index, array, count_index, count)) = replaced {
            // SAFETY: these are the arguments as we got them. The shortest array is the program's: an
            // earlier timing may have put that back already, and freed the array that we got.
            unsafe {
                let current = args.replace(count_index, count);
                if current > count {
                    args.replace(array_index, array);
                } else {
                    args.replace(count_index, current);
                }
            }
            drop(lists);
        }
        if !args.was_taken() || is_captured {
            submission.iter_mut().for_each(Submission::refuse);
        } else if is_counted {
            let queue = target.addr();
            collector.report_untimed(Vec::from_iter(untimed.into_iter().map(|it| Record {
                queue,
                submit_ns,
                ..it
            })));
        }
        let number = submission.map(|it| collector.submit(it));
        match (
            args.handle(Purpose::Fence).filter(|_| args.was_taken()),
            queue.zip(number),
        ) {
            (Some(fence), Some(submitted)) => _ = fences.insert(fence, Arc::new(submitted)),
            (Some(fence), None) => _ = fences.remove(fence),
            (None, _) => {}
        }
    }))
}
