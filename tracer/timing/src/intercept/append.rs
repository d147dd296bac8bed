//! The appends, other than those that submit command lists or a graph.

use std::sync::Arc;

use level_zero::api::describe::Shape;
use level_zero::api::{Action, Purpose};
use level_zero::{ze, zel};

use super::arguments::{Arguments, Handle};
use super::{describe, lists};
use crate::clock::now;
use crate::record::{Record, Span, Untimed};
use crate::track::{Command, Graph, ImmediateAppend, List, ListKind, RecordedAppend, Target};

pub(super) struct Pending {
    start_ns: u64,
    /// Whether the command gets a record.
    is_counted: bool,
    list: Option<Arc<List>>,
    plan: Plan,
    /// The index of the signal event and the program's argument, if we have replaced that.
    replaced: Option<(u8, usize)>,
}

enum Plan {
    Untimed(Untimed),
    Immediate(ImmediateAppend),
    Regular(RecordedAppend),
    Captured {
        graph: Arc<Graph>,
        append: RecordedAppend,
        is_joining: bool,
    },
}

/// What the call appends, apart from whether it is counted.
pub(super) fn command(arguments: Arguments<'_, '_>) -> Command {
    let id = arguments.call().id();
    let action = id.meaning().action();
    let has_chain = id.params().any(|param| param.shape() == Shape::Chain);
    let refusal = if action == Action::Unknown || (has_chain && arguments.has_unknown_descriptor())
    {
        Some(Untimed::UnknownDescriptor)
    } else if arguments.index(Purpose::Kernels).is_some()
        && arguments.elements(Purpose::Kernels).len() != 1
    {
        Some(Untimed::Batched)
    } else {
        None
    };
    Command {
        is_counted: false,
        is_launch: action == Action::Launch,
        signal: arguments.event(Purpose::SignalEvent),
        resets: match action {
            Action::ResetEvent => arguments.event(Purpose::Event).known().cloned(),
            _ => None,
        },
        refusal,
    }
}

/// # Safety
///
/// The call must be an append that is about to be made.
pub(super) unsafe fn before(arguments: Arguments<'_, '_>) -> Option<Pending> {
    let (collector, append) = (arguments.collector(), arguments.call().append()?);
    let is_work = describe::kind(append.action()).is_some();
    let start_ns = if is_work { now() } else { 0 };
    // SAFETY: the program is about to use the list.
    let list = unsafe { lists::find(arguments, arguments.handle(Purpose::CommandList)?) };
    let mut command = command(arguments);
    if collector.is_finished() {
        command = Command {
            refusal: Some(Untimed::Unfinished),
            ..Command::default()
        };
    }
    let target = match &list {
        Some(list) if collector.captures().may_be_active() => {
            let waits = append.wait_events();
            let waits = waits.map(|it| ze::EventHandle(arguments.to_loader_handle(it.0)));
            collector.captures().target(list, waits)
        }
        _ => Target::List,
    };
    // A sequence may be executed after a pause has ended.
    let runs_now =
        matches!(target, Target::List) && list.as_ref().is_none_or(|it| it.desc().is_immediate);
    command.is_counted = is_work && !(runs_now && collector.delivery().is_paused());
    let is_counted = command.is_counted;

    // SAFETY: the caller's promise.
    let plan = unsafe { plan(list.as_deref(), target, command) }?;
    let lent = match &plan {
        Plan::Untimed(_) => None,
        Plan::Immediate(append) => append.lent_event(),
        Plan::Regular(append) | Plan::Captured { append, .. } => append.lent_event(),
    };
    let replaced = lent
        .zip(arguments.index(Purpose::SignalEvent))
        .map(|(event, index)| {
            // SAFETY: the parameter is an event. Ours is of the list's context, and fits the list.
            unsafe {
                let passed: Handle = arguments.get(index);
                arguments.set(
                    index,
                    arguments.to_argument(zel::HandleType::EVENT, event.0),
                );
                (index as u8, passed.expose_provenance())
            }
        });
    Some(Pending {
        start_ns,
        is_counted,
        list,
        plan,
        replaced,
    })
}

/// It is `None` if the command goes where we do not follow it.
///
/// # Safety
///
/// The program must be about to append the command to the list.
unsafe fn plan(list: Option<&List>, target: Target, command: Command) -> Option<Plan> {
    let (Some(list), false) = (list, matches!(target, Target::UnknownGraph)) else {
        // The event may now be written at any time.
        for event in command.signal.known().into_iter().chain(&command.resets) {
            event.release();
        }
        return list
            .is_none()
            .then_some(Plan::Untimed(Untimed::UnknownObject));
    };
    let (desc, is_joining) = (list.desc(), matches!(target, Target::Joining(_)));
    // SAFETY: the caller's promise.
    unsafe {
        Some(match (target, list.kind()) {
            (Target::Graph(graph) | Target::Joining(graph), _) => Plan::Captured {
                append: graph.sequence().begin(desc, command, is_joining),
                graph,
                is_joining,
            },
            (_, ListKind::Regular(sequence)) => Plan::Regular(sequence.begin(desc, command, false)),
            (_, ListKind::Immediate(queue)) => {
                let submission = ImmediateAppend::prepare(desc, queue, &command);
                Plan::Immediate(ImmediateAppend::begin(desc, submission, &command))
            }
        })
    }
}

/// # Safety
///
/// `pending` must be that of this call, which must have ended and not returned.
pub(super) unsafe fn after(arguments: Arguments<'_, '_>, pending: Pending) {
    let (collector, list) = (arguments.collector(), pending.list.as_deref());
    if let Some((index, passed)) = pending.replaced {
        // SAFETY: it is the program's own argument.
        unsafe {
            arguments.set::<Handle>(index.into(), std::ptr::with_exposed_provenance_mut(passed))
        };
    }
    let is_taken = match pending.plan {
        Plan::Immediate(_) => arguments.was_taken(),
        _ => arguments.has_succeeded(),
    };
    if !is_taken {
        if let Plan::Immediate(append) = pending.plan {
            let (queue, followup) = append.refuse();
            collector.after_submission(&queue, followup);
        }
        return;
    }
    // A launch of several kernels has a record for each, and none of them is timed.
    let (mut record, mut untimed) = (None, Vec::new());
    if pending.is_counted {
        let span = Span {
            start_ns: pending.start_ns,
            end_ns: now(),
        };
        // SAFETY: the driver has found no fault in the arguments.
        record = unsafe { describe::record(arguments, list.map(List::desc), span, &mut untimed) };
    }
    let report = |reason, record: Option<Record>, mut untimed: Vec<Record>| {
        untimed.extend(record.map(|it| Record {
            span: Err(reason),
            ..it
        }));
        collector.delivery().submitted(untimed.len());
        collector.delivery().deliver(untimed);
    };
    // SAFETY: the caller's promise, and the driver has taken the command.
    unsafe {
        match (pending.plan, list) {
            (Plan::Immediate(append), Some(list)) => {
                collector
                    .delivery()
                    .submitted(untimed.len() + usize::from(record.is_some()));
                let (queue, followup) = append.accept(list.desc(), record, &mut untimed);
                if !untimed.is_empty() {
                    collector.delivery().deliver(untimed);
                }
                collector.after_submission(&queue, followup);
            }
            (Plan::Regular(append), Some(list)) => {
                if let Some(sequence) = list.sequence() {
                    sequence.accept(list.desc(), append, record.into_iter().chain(untimed));
                }
            }
            (
                Plan::Captured {
                    append,
                    is_joining: true,
                    ..
                },
                Some(list),
            ) if !list.is_capturing() => {
                append.abandon(list.desc());
                report(Untimed::UnknownObject, record, untimed);
            }
            (Plan::Captured { graph, append, .. }, Some(list)) => {
                let signal = arguments
                    .handle(Purpose::SignalEvent)
                    .filter(|it| !it.is_null());
                graph.note(list.desc().handle, signal.map(ze::EventHandle));
                graph
                    .sequence()
                    .accept(list.desc(), append, record.into_iter().chain(untimed));
            }
            (Plan::Untimed(reason), _) => report(reason, record, untimed),
            (_, None) => {}
        }
    }
}
