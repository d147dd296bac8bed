//! How a command gets from a call to a command list, a graph or a queue.
//!
//! A `Command` is what was appended, and names events by handle. Submitting it makes `Work`, which holds their
//! signals.

use std::sync::Arc;

use level_zero_api::{ApiId, Function, ze};

use crate::driver::{Driver, Guard};
use crate::engine::{Action, Order, Work};
use crate::handles::Handle;
use crate::objects::{Command, Queue};
use crate::refusal::{Result, ensure, refuse};
use crate::state::State;

pub(super) fn id<F: Function>(_: &F) -> ApiId {
    F::ID
}

/// The command of a function that ends in the usual signal event and wait list.
macro_rules! command {
    ($p:ident, $action:expr) => {
        crate::objects::Command::new(super::submit::id($p), $action).with_events(
            $p.h_signal_event.get(),
            super::args::Input::slice(&$p.ph_wait_events, &$p.num_wait_events)?,
        )
    };
}
pub(super) use command;

/// Implements such functions, given how their arguments and the state make an [`Action`].
macro_rules! appends {
    ($h:ident, $($function:ty),+ => |$state:ident, $p:ident| $action:expr) => {$(
        $h.add(|driver, $p: &$function| {
            #[allow(unused_mut)]
            let mut $state = driver.state();
            let command = super::submit::command!($p, $action);
            super::submit::append(driver, $state, $p.h_command_list.get(), command)
        });
    )+};
}
pub(super) use appends;

/// `signalled` has the events that this submission signals. It must not wait for itself.
fn to_work(command: Command, state: &mut State, signalled: &[ze::EventHandle]) -> Result<Work> {
    let current = |handle| {
        let event = state.events.get(handle)?;
        let previous = event.previous().filter(|_| signalled.contains(&handle));
        Ok(Arc::clone(previous.unwrap_or(event.signal())))
    };
    let all_current = |events: &[ze::EventHandle]| match events {
        [] => Ok(Vec::new()),
        _ => events.iter().copied().map(current).collect::<Result<_>>(),
    };
    let is_bare_signal = command.function.meaning().action() == level_zero_api::Action::Signal
        && state
            .events
            .get(command.signal)
            .is_ok_and(|it| it.resettable().is_ok());
    Ok(Work {
        function: command.function,
        order: command.order,
        writes_timestamps: !is_bare_signal,
        waits: all_current(&command.waits)?,
        queried: all_current(&command.queried)?,
        action: command.action,
        signal: state
            .events
            .get_mut(command.signal)
            .ok()
            .map(|event| event.submit()),
    })
}

/// Appends to a list, and submits if the list is immediate.
pub(super) fn append(
    driver: &Driver,
    mut state: Guard<'_>,
    handle: ze::CommandListHandle,
    mut command: Command,
) -> Result {
    let list = state.lists.get(handle)?;
    let (queue, is_immediate) = (list.queue(), list.is_immediate());
    let in_order = list.in_order();
    list.check_append(&command.action, driver.persona().lenient)?;
    if !state.captures.is_empty() && capture(&mut state, handle, &command)? {
        return Ok(());
    }
    if let Ok(event) = state.events.get_mut(command.signal) {
        event.check_list(in_order)?;
        event.arm();
    }
    if driver.persona().overlap && !in_order {
        command.order = command.order_when_overlapping();
    }
    if !is_immediate {
        state.lists.get_mut(handle)?.push(command);
        return Ok(());
    }
    let signalled = [command.signal];
    let work = [to_work(command, &mut state, &signalled)?];
    driver.submit(state, handle.address(), &queue, work)
}

/// The work of running these regular lists once.
pub(super) fn execution(
    state: &mut State,
    queue: &Queue,
    lists: &[ze::CommandListHandle],
) -> Result<Vec<Work>> {
    ensure(
        !lists.is_empty(),
        refuse(ze::Result::ERROR_INVALID_SIZE, "there is no command list"),
    )?;
    let mut commands = Vec::new();
    for &list in lists {
        let own = state.lists.get(list)?.commands_for(queue)?;
        commands.extend_from_slice(own);
        // Its commands overlap with each other, but not with the next command list's.
        if own.last().is_some_and(|it| it.order != Order::Barrier) {
            let function = ApiId::zeCommandQueueExecuteCommandLists;
            commands.push(Command::new(function, Action::Nothing));
        }
    }
    submission(state, commands)
}

/// The work of running these commands once.
pub(super) fn submission(state: &mut State, commands: Vec<Command>) -> Result<Vec<Work>> {
    // Nothing may change before every event is known to be alive.
    for command in &commands {
        let signal = Some(&command.signal).filter(|it| !it.is_null());
        let mut events = command.waits.iter().chain(&command.queried).chain(signal);
        ensure(
            events.all(|&event| state.events.get(event).is_ok()),
            refuse(
                ze::Result::ERROR_INVALID_SYNCHRONIZATION_OBJECT,
                "an event of a command has been destroyed",
            ),
        )?;
    }
    let signalled: Vec<_> = commands.iter().map(|command| command.signal).collect();
    commands
        .into_iter()
        .map(|command| to_work(command, state, &signalled))
        .collect()
}

/// Runs the work of regular lists or of a graph on an immediate list, between the waits and the signal of `events`.
pub(super) fn submit_between(
    driver: &Driver,
    handle: ze::CommandListHandle,
    events: Command,
    inner: impl FnOnce(&mut State, &Queue) -> Result<Vec<Work>>,
) -> Result {
    let mut state = driver.state();
    let queue = state.lists.get(handle)?.own_queue()?;
    check_not_captured(&state, handle, &events.waits)?;
    let in_order = queue.flags.contains(ze::CommandQueueFlags::IN_ORDER);
    if let Ok(event) = state.events.get(events.signal) {
        event.check_list(in_order)?;
    }
    let waits = Command {
        signal: ze::EventHandle::NULL,
        ..events.clone()
    };
    let mut work = vec![to_work(waits, &mut state, &[events.signal])?];
    work.extend(inner(&mut state, &queue)?);
    if let Ok(event) = state.events.get_mut(events.signal) {
        work.push(Work::marker(events.function, Some(event.submit())));
    }
    driver.submit(state, handle.address(), &queue, work)
}

/// Fails if a capture would take what this list is given with these waits. The list may be null.
pub(super) fn check_not_captured(
    state: &State,
    list: ze::CommandListHandle,
    waits: &[ze::EventHandle],
) -> Result {
    ensure(
        !state.captures.iter().any(|it| it.takes(list, waits)),
        refuse(
            ze::Result::ERROR_GRAPH_CAPTURE_UNSUPPORTED,
            "the command list or an event is in a capture",
        ),
    )
}

/// Puts the command into a graph if a capture takes it, and tells whether one did.
#[cold]
fn capture(state: &mut State, handle: ze::CommandListHandle, command: &Command) -> Result<bool> {
    let list = state.lists.get(handle)?;
    let is_internal = |event| state.events.get(event).is_ok_and(|it| it.stays_in_graph());
    let can_capture = (list.is_immediate() && !list.queue().is_synchronous())
        || state.capture_of(handle).is_some();
    let mut takers = (0..state.captures.len())
        .filter(|&it| can_capture && state.captures[it].takes(handle, &command.waits));
    let Some(taker) = takers.next() else {
        let is_taken =
            |event| is_internal(event) && state.captures.iter().any(|it| it.signals(event));
        let intrudes = is_taken(command.signal) || command.waits.iter().copied().any(is_taken);
        return ensure(
            !intrudes,
            refuse(
                ze::Result::ERROR_GRAPH_INTERNAL_EVENT,
                "an event is internal to a capture",
            ),
        )
        .map(|()| false);
    };
    ensure(
        takers.next().is_none(),
        refuse(
            ze::Result::ERROR_GRAPH_CAPTURE_MERGE_ATTEMPT,
            "the command would be in two captures",
        ),
    )?;
    if let Ok(event) = state.events.get(command.signal) {
        event.check_list(list.in_order())?;
    }
    // The graph's order replaces its internal events, so the program may reuse or destroy those events.
    let (capture, mut kept) = (&mut state.captures[taker], command.clone());
    kept.waits
        .retain(|&it| !(is_internal(it) && capture.signals(it)));
    if is_internal(kept.signal) {
        kept.signal = ze::EventHandle::NULL;
    }
    capture.follow(handle, command);
    state.graphs.get_mut(capture.graph())?.push(kept);
    Ok(true)
}
