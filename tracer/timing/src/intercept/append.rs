//! The appends, other than those that submit command lists or a graph.

use std::sync::Arc;

use level_zero::api::{Action, Purpose};
use level_zero::zel::HandleType;

use super::args::{Args, has_chain};
use super::{describe, lists};
use crate::clock::now;
use crate::record::Untimed;
use crate::registry::Handle;
use crate::track::{Append, Change, Command, List, Submission, Target};

/// What the prologue leaves for the epilogue.
pub(super) struct Begun {
    route: Route,
    /// When the append began, if it gets a record.
    start_ns: Option<u64>,
    change: Change,
    /// The index and the value of the program's signal event, if the driver gets another.
    replaced: Option<(usize, Handle)>,
}

enum Route {
    Queue(Arc<List>, Box<Submission>),
    Sequence(Arc<List>, Box<(Target, Append)>),
    Unknown,
}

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
        is_empty,
        is_launch: action == Action::Launch,
        signal: signal.flatten(),
        resets: args.object(Purpose::Event, events),
        refusal,
    }
}

/// # Safety
///
/// The call must be about to be made, and [`after`] must get the result before the call returns.
pub(super) unsafe fn before(args: Args<'_>) -> Option<Begun> {
    let (collector, start_ns, mut command) = (args.collector(), now(), command(args));
    let list = lists::find(args, args.handle(Purpose::CommandList)?);
    let mut target = Target::List;
    if let Some(list) = list
        .as_ref()
        .filter(|_| collector.captures().may_be_active())
    {
        target = collector
            .captures()
            .target(list, &args.handles(Purpose::WaitEvents));
    }
    // A sequence may be executed after a pause has ended.
    let runs_now =
        matches!(target, Target::List) && list.as_ref().is_none_or(|it| it.queue().is_some());
    let is_work = describe::kind(args.id().meaning().action()).is_some();
    command.is_counted = is_work && !(runs_now && collector.is_paused());

    let (route, change) = match list.filter(|_| !matches!(target, Target::UnknownGraph)) {
        // SAFETY: the program is in an append of this command until the epilogue has run. The steps
        // keep what the injector is given, and the program keeps its own events.
        Some(list) if runs_now => unsafe {
            let mut submission = list.begin_submission()?;
            let change = submission.append(&command, list.desc().injector());
            (Route::Queue(list, submission), change)
        },
        Some(list) => {
            // SAFETY: as above.
            let (desc, injector) = (list.desc(), unsafe { list.desc().injector() });
            let append = target.sequence(&list).begin(desc, &command, injector);
            let change = append.change();
            (Route::Sequence(list, Box::new((target, append))), change)
        }
        None => {
            // Its events may now be written at any time.
            command.signal.or(command.resets).inspect(|it| it.release());
            (runs_now.then_some(Route::Unknown)?, Change::default())
        }
    };
    let lent = change.lent_event().zip(args.index(Purpose::SignalEvent));
    // SAFETY: the parameter is an event. Ours is alive, of the list's context, and fits the list.
    let replaced = lent.map(|(ours, index)| unsafe {
        let ours = args.to_argument(HandleType::EVENT, ours.0);
        (index, args.replace(index, ours))
    });
    let start_ns = command.is_counted.then_some(start_ns);
    Some(Begun {
        route,
        start_ns,
        change,
        replaced,
    })
}

/// # Safety
///
/// The call must be the one that [`before`] was given, and not have returned.
pub(super) unsafe fn after(args: Args<'_>, begun: Begun) -> Option<()> {
    if let Some((index, event)) = begun.replaced {
        // SAFETY: it is the program's own argument.
        unsafe { args.replace(index, event) };
    }
    let (collector, start_ns, mut batch) = (args.collector(), begun.start_ns, Vec::new());
    match begun.route {
        Route::Queue(list, mut submission) => {
            if args.was_taken() {
                if let Some(start_ns) = start_ns
                    && let Some(taken) =
                        describe::taken(&args, Some(list.desc()), start_ns, &mut batch)
                {
                    submission.set_record(
                        #[inline(always)]
                        |reason| describe::record(taken, reason),
                    );
                }
                // SAFETY: as in the prologue.
                begun.change.follow(unsafe { list.desc().injector() });
            } else {
                submission.refuse();
            }
            collector.report_untimed(&mut batch);
            collector.submit(&mut submission);
            list.end_submission(submission);
        }
        _ if !args.has_succeeded() => {}
        Route::Sequence(list, pending) => {
            // SAFETY: as in the prologue.
            let ((target, append), injector) = (*pending, unsafe { list.desc().injector() });
            let taken =
                start_ns.and_then(|it| describe::taken(&args, Some(list.desc()), it, &mut batch));
            let record = taken.map(|it| describe::record(it, Untimed::Unfinished));
            begun.change.follow(injector);
            if matches!(target, Target::Joining(_)) && !list.is_capturing() {
                append.abandon();
                return report_unknown(args, Some(&list), start_ns?);
            } else if let Target::Graph(graph) | Target::Joining(graph) = &target {
                let signal = args.handle(Purpose::SignalEvent).map_or(0, |it| it.addr());
                graph.add_members([list.desc().handle.0.addr(), signal]);
            }
            let sequence = target.sequence(&list);
            sequence.accept(list.desc(), append, record, injector);
            sequence.add_untimed(batch);
        }
        Route::Unknown => report_unknown(args, None, start_ns?)?,
    }
    Some(())
}

/// Counts a command whose way to the device we cannot follow.
fn report_unknown(args: Args<'_>, list: Option<&List>, start_ns: u64) -> Option<()> {
    let mut records = Vec::new();
    let taken = describe::taken(&args, list.map(List::desc), start_ns, &mut records);
    records.extend(taken.map(|it| describe::record(it, Untimed::UnknownObject)));
    args.collector().report_untimed(&mut records);
    Some(())
}
