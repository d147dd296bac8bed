//! Command lists: their life, and how a command gets from one to a queue.

use std::sync::{Arc, MutexGuard};

use level_zero_api::{ApiId, Arg, ze};

use super::mutable::Mutable;
use super::queue::{Queue, drain};
use super::{INVALID, graph};
use crate::args::{Chain, Input, Output};
use crate::driver::Driver;
use crate::engine::{Action, Order, Work};
use crate::entry::{Handlers, alike};
use crate::handles::Handle;
use crate::state::State;
use crate::{Result, ensure};

#[derive(Clone)]
pub(crate) struct List {
    /// The queue of an immediate list. That of a regular list only tells where it may run.
    pub(super) queue: Queue,
    pub(super) is_immediate: bool,
    flags: ze::CommandListFlags,
    pub(super) closed: bool,
    pub(super) commands: Vec<Command>,
    /// What its command ids stand for, if it is mutable.
    pub(super) mutable: Option<Vec<Mutable>>,
}

impl List {
    pub(super) fn in_order(&self) -> bool {
        self.flags.contains(ze::CommandListFlags::IN_ORDER)
    }
}

/// A command as it was appended. Its events are looked up each time that it is submitted.
#[derive(Clone)]
pub(super) struct Command {
    pub(super) function: ApiId,
    pub(super) order: Order,
    pub(super) action: Action,
    pub(super) signal: ze::EventHandle,
    pub(super) waits: Vec<ze::EventHandle>,
    pub(super) queried: Vec<ze::EventHandle>,
}

impl Command {
    pub(super) fn new(function: ApiId, action: Action) -> Self {
        Self {
            function,
            order: Order::Barrier,
            action,
            signal: ze::EventHandle::NULL,
            waits: Vec::new(),
            queried: Vec::new(),
        }
    }

    pub(super) fn events(
        self,
        signal: ze::EventHandle,
        count: &Arg<u32>,
        waits: &Arg<*mut ze::EventHandle>,
    ) -> Result<Self> {
        Ok(Self {
            signal,
            waits: waits.slice(count)?.to_vec(),
            ..self
        })
    }

    /// Its order on an out-of-order command list whose commands overlap.
    fn order_when_overlapping(&self) -> Order {
        match self.action {
            _ if self.function.meaning().action() == level_zero_api::Action::Barrier => {
                Order::Barrier
            }
            // A wait holds up what follows. A signal, a reset and a hint take no time.
            Action::Nothing | Action::Reset(_) => Order::InTurn,
            _ => Order::Overlapping,
        }
    }

    /// `signalled` has the events that this submission signals. It must not wait for itself.
    fn submit(self, state: &mut State, signalled: &[ze::EventHandle]) -> Result<Work> {
        let current = |handle| {
            let event = state.events.get(handle)?;
            let previous = event
                .previous
                .as_ref()
                .filter(|_| signalled.contains(&handle));
            Ok(Arc::clone(previous.unwrap_or(&event.signal)))
        };
        let is_bare_signal = self.function.meaning().action() == level_zero_api::Action::Signal
            && state
                .events
                .get(self.signal)
                .is_ok_and(|it| it.resettable().is_some());
        Ok(Work {
            function: self.function,
            order: self.order,
            writes_timestamps: !is_bare_signal,
            waits: self.waits.into_iter().map(current).collect::<Result<_>>()?,
            queried: self
                .queried
                .into_iter()
                .map(current)
                .collect::<Result<_>>()?,
            action: self.action,
            signal: state
                .events
                .get_mut(self.signal)
                .ok()
                .map(|event| event.submit()),
        })
    }
}

/// Appends to a list, and submits if the list is immediate.
pub(super) fn append(
    driver: &Driver,
    mut state: MutexGuard<'_, State>,
    handle: ze::CommandListHandle,
    mut command: Command,
) -> Result {
    let list = state.lists.get(handle)?;
    let (queue, is_immediate) = (list.queue, list.is_immediate);
    let in_order = list.in_order();
    ensure(!list.closed, INVALID)?;
    // Intel's driver answers a query of timestamps with a kernel of its own.
    let computes = matches!(
        command.action,
        Action::Kernel(_)
            | Action::Kernels { .. }
            | Action::QueryTimestamps(_)
            | Action::QueryTimestampsAtOffsets { .. }
    );
    ensure(
        !computes || queue.ordinal == 0,
        ze::Result::ERROR_INVALID_COMMAND_LIST_TYPE,
    )?;
    if !state.captures.is_empty() && graph::capture(&mut state, handle, &command)? {
        return Ok(());
    }
    if let Ok(event) = state.events.get_mut(command.signal) {
        event.check_list(in_order)?;
        event.arm();
    }
    if driver.persona.overlap && !in_order {
        command.order = command.order_when_overlapping();
    }
    if !is_immediate {
        state.lists.get_mut(handle)?.commands.push(command);
        return Ok(());
    }
    let signalled = [command.signal];
    let work = vec![command.submit(&mut state, &signalled)?];
    driver.submit(
        state,
        handle.address(),
        queue.root_index,
        work,
        queue.is_synchronous(),
    )
}

/// The work of running these regular lists once.
pub(super) fn execution(
    state: &mut State,
    queue: &Queue,
    lists: &[ze::CommandListHandle],
) -> Result<Vec<Work>> {
    ensure(!lists.is_empty(), ze::Result::ERROR_INVALID_SIZE)?;
    let mut commands = Vec::new();
    for &list in lists {
        let list = state.lists.get(list)?;
        ensure(
            !list.is_immediate && list.queue.ordinal == queue.ordinal,
            ze::Result::ERROR_INVALID_COMMAND_LIST_TYPE,
        )?;
        ensure(list.closed && list.queue.context == queue.context, INVALID)?;
        commands.extend_from_slice(&list.commands);
        // Its commands overlap with each other, but not with the next command list's.
        if list
            .commands
            .last()
            .is_some_and(|it| it.order != Order::Barrier)
        {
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
            ze::Result::ERROR_INVALID_SYNCHRONIZATION_OBJECT,
        )?;
    }
    let signalled: Vec<_> = commands.iter().map(|command| command.signal).collect();
    commands
        .into_iter()
        .map(|command| command.submit(state, &signalled))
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
    let queue = immediate(&state, handle)?;
    graph::check_outside(&state, handle, &events.waits)?;
    let in_order = queue.flags.contains(ze::CommandQueueFlags::IN_ORDER);
    if let Ok(event) = state.events.get(events.signal) {
        event.check_list(in_order)?;
    }
    let waits = Command {
        signal: ze::EventHandle::NULL,
        ..events.clone()
    }
    .submit(&mut state, &[events.signal])?;
    let mut work = vec![waits];
    work.extend(inner(&mut state, &queue)?);
    if let Ok(event) = state.events.get_mut(events.signal) {
        work.push(Work::marker(events.function, Some(event.submit())));
    }
    driver.submit(
        state,
        handle.address(),
        queue.root_index,
        work,
        queue.is_synchronous(),
    )
}

pub(super) fn immediate(state: &State, list: ze::CommandListHandle) -> Result<Queue> {
    let list = state.lists.get(list)?;
    ensure(list.is_immediate, INVALID).map(|()| list.queue)
}

pub(super) fn register(h: &mut Handlers) {
    h.add(|d, p: &ze::CommandListCreate| {
        let (mut state, desc) = (d.state(), p.desc.read()?);
        let group = ze::CommandQueueDesc {
            ordinal: desc.command_queue_group_ordinal,
            ..Default::default()
        };
        let queue = Queue::new(&state, p.h_context.get(), p.h_device.get(), group)?;
        let list = List {
            queue,
            is_immediate: false,
            flags: desc.flags,
            closed: false,
            commands: Vec::new(),
            mutable: p
                .desc
                .extension::<ze::MutableCommandListExpDesc>()
                .map(|_| Vec::new()),
        };
        p.ph_command_list.write(state.lists.insert(list)?)
    });
    h.add(|d, p: &ze::CommandListCreateImmediate| {
        let mut state = d.state();
        let queue = Queue::new(
            &state,
            p.h_context.get(),
            p.h_device.get(),
            p.altdesc.read()?,
        )?;
        let in_order = queue.flags.contains(ze::CommandQueueFlags::IN_ORDER);
        let flags = if in_order {
            ze::CommandListFlags::IN_ORDER
        } else {
            Default::default()
        };
        let list = List {
            queue,
            is_immediate: true,
            flags,
            closed: false,
            commands: Vec::new(),
            mutable: None,
        };
        p.ph_command_list.write(state.lists.insert(list)?)
    });
    h.add(|d, p: &ze::CommandListCreateCloneExp| {
        let mut state = d.state();
        let list = state.lists.get(p.h_command_list.get())?.clone();
        ensure(
            list.closed && list.flags.contains(ze::CommandListFlags::EXP_CLONEABLE),
            INVALID,
        )?;
        p.ph_cloned_command_list.write(state.lists.insert(list)?)
    });
    h.add(|d, p: &ze::CommandListDestroy| {
        let mut state = d.state();
        graph::forget(&mut state, p.h_command_list.get());
        state.lists.remove(p.h_command_list.get()).map(drop)
    });
    h.add(|d, p: &ze::CommandListClose| {
        d.state()
            .lists
            .get_mut(p.h_command_list.get())
            .map(|it| it.closed = !it.is_immediate)
    });
    h.add(|d, p: &ze::CommandListReset| {
        d.state().lists.get_mut(p.h_command_list.get()).map(|list| {
            list.closed = false;
            list.commands.clear();
            list.mutable.iter_mut().for_each(Vec::clear);
        })
    });
    h.add(|d, p: &ze::CommandListHostSynchronize| {
        let state = d.state();
        immediate(&state, p.h_command_list.get())?;
        graph::check_outside(&state, p.h_command_list.get(), &[])?;
        drop(state);
        drain(d, p.h_command_list.get(), p.timeout.get())
    });
    alike!(h, ze::CommandListImmediateAppendCommandListsExp, ze::CommandListImmediateAppendCommandListsWithParameters => |d, p| {
        let lists = p.ph_command_lists.slice(&p.num_command_lists)?;
        let events = super::append::command!(p, Action::Nothing);
        submit_between(d, p.h_command_list_immediate.get(), events, |state, queue| execution(state, queue, lists))
    });

    h.add(|d, p: &ze::CommandListGetDeviceHandle| {
        p.ph_device
            .write(d.state().lists.get(p.h_command_list.get())?.queue.device)
    });
    h.add(|d, p: &ze::CommandListGetContextHandle| {
        p.ph_context
            .write(d.state().lists.get(p.h_command_list.get())?.queue.context)
    });
    h.add(|d, p: &ze::CommandListGetOrdinal| {
        p.p_ordinal
            .write(d.state().lists.get(p.h_command_list.get())?.queue.ordinal)
    });
    h.add(|d, p: &ze::CommandListGetFlags| {
        p.p_flags
            .write(d.state().lists.get(p.h_command_list.get())?.flags)
    });
    h.add(|d, p: &ze::CommandListIsImmediate| {
        p.p_is_immediate.write(
            d.state()
                .lists
                .get(p.h_command_list.get())?
                .is_immediate
                .into(),
        )
    });
    h.add(|d, p: &ze::CommandListImmediateGetIndex| {
        p.p_index
            .write(immediate(&d.state(), p.h_command_list_immediate.get())?.index)
    });
    h.add(|d, p: &ze::CommandListImmediateGetFlags| {
        p.p_flags
            .write(immediate(&d.state(), p.h_command_list.get())?.flags)
    });
    h.add(|d, p: &ze::CommandListImmediateGetMode| {
        p.p_mode
            .write(immediate(&d.state(), p.h_command_list.get())?.mode)
    });
    h.add(|d, p: &ze::CommandListImmediateGetPriority| {
        p.p_priority
            .write(immediate(&d.state(), p.h_command_list.get())?.priority)
    });
}
