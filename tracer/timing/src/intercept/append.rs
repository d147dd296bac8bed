//! The appends, other than those that submit command lists or a graph.
//!
//! On an immediate command list, an append is a submission. On a regular command list or in a capture, it
//! adds steps to a sequence. The prologue may substitute our event, and the epilogue restores the program's.

use std::sync::Arc;

use level_zero::api::{Action, Purpose};
use level_zero::{ze, zel};
use smallvec::SmallVec;

use super::args::{Args, has_chain};
use super::{Epilogue, describe, lists};
use crate::clock::now;
use crate::record::{Kind, Untimed};
use crate::track::{Change, Command, List, ListDesc, PendingAppend, Submission, Target};

/// What the call appends, apart from whether it is counted.
#[inline(always)]
pub(super) fn command(args: Args<'_>) -> Command {
    let (action, events) = (args.id().meaning().action(), &args.registry().events);
    let is_empty = action != Action::Launch && args.append().and_then(|it| it.bytes()) == Some(0);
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
        is_barrier: false,
        is_empty,
        is_launch: action == Action::Launch,
        signal: signal.flatten(),
        resets: args.object(Purpose::Event, events),
        refusal,
    }
}

/// # Safety
///
/// As for any [prologue](super::Prologue).
pub(super) unsafe fn before(args: Args<'_>) -> Option<Epilogue> {
    let (collector, start_ns, mut command) = (args.collector(), now(), command(args));
    let list = lists::find(args, args.handle(Purpose::CommandList)?);
    let target = match &list {
        Some(list) if args.registry().captures.may_be_active() => {
            let waits = args.handles(Purpose::WaitEvents);
            args.registry().captures.target(list, &waits)
        }
        _ => Target::List,
    };
    // A sequence may be executed after a pause has ended.
    let runs_now =
        matches!(target, Target::List) && list.as_ref().is_none_or(|it| it.queue().is_some());
    let is_wanted = || !(runs_now && collector.is_paused());
    match describe::kind(args.id().meaning().action()) {
        Some(Kind::Barrier) if collector.has_barriers() => {
            command.is_barrier = is_wanted();
            if args.index(Purpose::SignalEvent).is_none() {
                command
                    .refusal
                    .get_or_insert(Untimed::EventWithoutTimestamps);
            }
        }
        Some(Kind::Barrier) | None => {}
        Some(_) => command.is_counted = is_wanted(),
    }
    let start_ns = (command.is_counted || command.is_barrier).then_some(start_ns);

    let Some(list) = list.filter(|_| !matches!(target, Target::UnknownGraph)) else {
        // Its events may now be written at any time.
        command.signal.or(command.resets).inspect(|it| it.release());
        return Some(Epilogue::new(move |args| {
            if runs_now && args.has_succeeded() {
                report_unknown(args, None, start_ns);
            }
        }));
    };
    // SAFETY: the program is in an append of this command until the epilogue has run. The steps
    // keep what the injector is given, and the program keeps its own events.
    let injector = unsafe { list.desc().injector() };
    // SAFETY: our event is alive, of the list's context, and fits the list.
    let substitute = |change: &mut Change| unsafe {
        if let Some(ours) = &mut change.signal {
            ours.0 = args.to_argument(zel::HandleType::EVENT, ours.0);
        }
        swap_event(args, &mut change.signal);
    };
    if let Some(queue) = list.queue().filter(|_| runs_now) {
        // SAFETY: as for the injector.
        let mut submission = unsafe { Submission::begin(Arc::clone(queue), start_ns) };
        submission.append(&command, injector);
        substitute(submission.change());
        return Some(Epilogue::Append(list, submission));
    }

    let is_joining = matches!(target, Target::Joining(_));
    let graph = match target {
        Target::Graph(graph) | Target::Joining(graph) => Some(graph),
        _ => None,
    };
    let sequence = graph.as_deref().unwrap_or(list.sequence());
    let mut append = sequence.begin(list.desc(), &command, injector);
    substitute(&mut append.change);
    let pending = list.keep_pending(PendingAppend {
        append,
        graph,
        is_joining,
        start_ns,
    });
    Some(Epilogue::AppendToSequence(list, pending))
}

/// # Safety
///
/// As for [`after`].
#[inline(never)]
pub(super) unsafe fn after_sequence(args: Args<'_>, list: &List, pending: Box<PendingAppend>) {
    let (desc, pending) = (list.desc(), list.take_pending(pending));
    let (mut append, start_ns) = (pending.append, pending.start_ns);
    // SAFETY: it is the program's own argument.
    unsafe { swap_event(args, &mut append.change.signal) };
    if !args.has_succeeded() {
        return;
    }
    // SAFETY: as in the prologue.
    let (injector, mut records) = (unsafe { desc.injector() }, SmallVec::new());
    describe::records(args, Some(desc), start_ns, |it| records.push(it));
    append.change.follow(injector);
    if pending.is_joining && !list.is_capturing() {
        append.abandon();
        return report_unknown(args, Some(desc), start_ns);
    } else if let Some(graph) = &pending.graph {
        let signal = args.handle(Purpose::SignalEvent);
        graph.add_members(signal.into_iter().chain([desc.handle.0]));
    }
    let sequence = pending.graph.as_deref().unwrap_or(list.sequence());
    sequence.accept(desc, append, records, injector);
}

/// # Safety
///
/// The call must be the one that [`before`] was given, and not have returned.
pub(super) unsafe fn after(args: Args<'_>, list: &ListDesc, mut submission: Submission) {
    // SAFETY: it is the program's own argument.
    unsafe { swap_event(args, &mut submission.change().signal) };
    if args.was_taken() {
        let start_ns = submission.submit_ns();
        describe::records(args, Some(list), start_ns, |it| submission.set_record(it));
        // SAFETY: as in the prologue.
        submission.change().follow(unsafe { list.injector() });
    } else {
        submission.refuse();
    }
    args.collector().submit(submission);
}

/// Gives the driver this signal event, if there is one, and leaves the call's own in its place.
///
/// # Safety
///
/// The call must stay valid with this signal event.
unsafe fn swap_event(args: Args<'_>, event: &mut Option<ze::EventHandle>) {
    if let (Some(event), Some(index)) = (event, args.index(Purpose::SignalEvent)) {
        // SAFETY: the parameter is an event, and the caller's promise.
        *event = unsafe { args.replace(index, *event) };
    }
}

/// Counts a command whose way to the device we cannot follow.
fn report_unknown(args: Args<'_>, list: Option<&ListDesc>, start_ns: Option<u64>) {
    let mut records = Vec::new();
    describe::records(args, list, start_ns, |it| {
        records.push(it.untimed(Untimed::UnknownObject))
    });
    args.collector().report_untimed(records);
}
