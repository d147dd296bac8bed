//! The appends, other than those that submit command lists or a graph.

use level_zero::api::{Action, Purpose};
use level_zero::zel::HandleType;

use super::args::{Args, has_chain};
use super::{Epilogue, describe, lists};
use crate::clock::now;
use crate::record::{Record, Untimed};
use crate::track::{Command, List, Submission, Target};

/// What the call appends, apart from whether it is counted.
pub(super) fn command(args: Args<'_>) -> Command {
    let (action, events) = (args.id().meaning().action(), &args.registry().events);
    let is_empty = args.append().and_then(|it| it.bytes()) == Some(0);
    let signal = args.handle(Purpose::SignalEvent).map(|it| events.get(it));
    let refusal = if args.collector().is_finished() {
        Some(Untimed::Unfinished)
    } else if action == Action::Unknown || (has_chain(args.id()) && args.has_unknown_descriptor()) {
        Some(Untimed::UnknownDescriptor)
    } else if args.index(Purpose::Kernels).is_some() && args.handles(Purpose::Kernels).len() != 1 {
        Some(Untimed::Batched)
    } else if is_empty {
        // Intel's driver writes no timestamps for it, and may spin in a query of them.
        Some(Untimed::BadTimestamps)
    } else {
        matches!(signal, Some(None)).then_some(Untimed::UnknownObject)
    };
    Command {
        is_counted: false,
        is_empty,
        is_launch: action == Action::Launch,
        signal: signal.flatten(),
        resets: args.object(Purpose::Event, events),
        refusal,
    }
}

/// # Safety
///
/// As for any [prologue](super::Handler::Around).
pub(super) unsafe fn before(args: Args<'_>) -> Option<Epilogue> {
    let (collector, start_ns, mut command) = (args.collector(), now(), command(args));
    let list = lists::find(args, args.handle(Purpose::CommandList)?);
    let mut target = Target::List;
    if let Some(list) = &list
        && collector.captures().may_be_active()
    {
        let waits = Vec::from_iter(args.handles(Purpose::WaitEvents).iter().map(|it| it.addr()));
        target = collector.captures().target(list, &waits);
    }
    // A sequence may be executed after a pause has ended.
    let runs_now =
        matches!(target, Target::List) && list.as_ref().is_none_or(|it| it.queue().is_some());
    let is_work = describe::kind(args.append()?.action()).is_some();
    let start_ns = (is_work && !(runs_now && collector.is_paused())).then_some(start_ns);
    command.is_counted = start_ns.is_some();

    let Some(list) = list.filter(|_| !matches!(target, Target::UnknownGraph)) else {
        // Its events may now be written at any time.
        command.signal.or(command.resets).inspect(|it| it.release());
        return runs_now.then_some(Box::new(move |args| report_unknown(args, None, start_ns)));
    };
    // SAFETY: the program is in an append to the list until the epilogue has run. The steps keep
    // what the injector is given, and the program keeps its own events.
    let (desc, injector) = (list.desc(), unsafe { list.desc().injector() });
    let mut submission = None;
    let append = match (&target, list.queue()) {
        (Target::Graph(graph) | Target::Joining(graph), _) => {
            graph.sequence().begin(desc, &command, injector)
        }
        (_, None) => list.sequence().begin(desc, &command, injector),
        // SAFETY: the program is about to submit this command.
        (_, Some(queue)) => submission
            .insert(unsafe { Submission::begin(queue, None) })
            .append(&command, injector),
    };
    let mut passed = None;
    if let Some((ours, index)) = append.lent_event().zip(args.index(Purpose::SignalEvent)) {
        // SAFETY: the parameter is an event. Ours is alive, of the list's context, and fits the list.
        let old = unsafe { args.replace(index, args.to_argument(HandleType::EVENT, ours.0)) };
        passed = Some((index, old));
    }

    Some(Box::new(move |args| {
        if let Some((index, event)) = passed {
            // SAFETY: it is the program's own argument.
            unsafe { args.replace(index, event) };
        }
        let (collector, desc, mut batch) = (args.collector(), list.desc(), Vec::new());
        let is_taken = args.has_succeeded() || (args.was_taken() && submission.is_some());
        let mut record = None;
        if is_taken {
            record = start_ns.and_then(|it| describe::record(args, Some(desc), it, &mut batch));
            append.follow(injector);
        }
        if let Some(submission) = &mut submission {
            match record {
                Some(record) => submission.set_record(record),
                None if !is_taken => submission.refuse(),
                None => collector.report_untimed(batch),
            }
            collector.submit(submission);
            return;
        }
        let sequence = match &target {
            _ if !is_taken => return,
            Target::Joining(_) if !list.is_capturing() => {
                append.abandon();
                return report_unknown(args, Some(&list), start_ns);
            }
            Target::Graph(graph) | Target::Joining(graph) => {
                let signal = args.handle(Purpose::SignalEvent).map_or(0, |it| it.addr());
                graph.add_members([desc.handle.0.addr(), signal]);
                graph.sequence()
            }
            _ => list.sequence(),
        };
        sequence.accept(desc, append, record, injector);
        sequence.add_untimed(batch);
    }))
}

/// Counts a command whose way to the device we cannot follow.
fn report_unknown(args: Args<'_>, list: Option<&List>, start_ns: Option<u64>) {
    let (mut records, span) = (Vec::new(), Err(Untimed::UnknownObject));
    let start_ns = start_ns.filter(|_| args.has_succeeded());
    let record =
        start_ns.and_then(|it| describe::record(args, list.map(List::desc), it, &mut records));
    records.extend(record.map(|it| Record { span, ..*it }));
    args.collector().report_untimed(records);
}
