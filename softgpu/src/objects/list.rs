//! Command lists, their commands, and the updates of mutable command lists.

use std::collections::BTreeMap;
use std::sync::Arc;

use level_zero_api::ApiId;
use level_zero_api::ze::{self, MutableCommandExpFlags as Parts};

use super::queue::Queue;
use crate::engine::{Action, Dispatch, Order};
use crate::refusal::{Refusal, Result, bad_size, ensure, invalid, refuse};

const CLOSED: Refusal = invalid("the command list is closed");
const NOT_MUTABLE: Refusal = invalid("the command list is not mutable");

/// A command as it was appended. Its events are looked up each time that it is submitted.
#[derive(Clone)]
pub(crate) struct Command {
    pub(crate) function: ApiId,
    pub(crate) order: Order,
    pub(crate) action: Action,
    pub(crate) signal: ze::EventHandle,
    pub(crate) waits: Vec<ze::EventHandle>,
    pub(crate) queried: Vec<ze::EventHandle>,
}

impl Command {
    pub(crate) fn new(function: ApiId, action: Action) -> Self {
        Self {
            function,
            order: Order::Barrier,
            action,
            signal: ze::EventHandle::NULL,
            waits: Vec::new(),
            queried: Vec::new(),
        }
    }

    pub(crate) fn with_events(self, signal: ze::EventHandle, waits: &[ze::EventHandle]) -> Self {
        Self {
            signal,
            waits: waits.to_vec(),
            ..self
        }
    }

    /// Its order on an out-of-order command list whose commands overlap.
    pub(crate) fn order_when_overlapping(&self) -> Order {
        match self.action {
            _ if self.function.meaning().action() == level_zero_api::Action::Barrier => {
                Order::Barrier
            }
            Action::Query(..) => Order::Barrier,
            // A wait holds up what follows. A signal, a reset and a hint take no time.
            Action::Nothing | Action::Reset(_) => Order::InTurn,
            _ => Order::Overlapping,
        }
    }
}

#[derive(Clone)]
pub(crate) struct List {
    /// The queue of an immediate command list. For a regular command list, it only says which queues may execute
    /// it.
    queue: Queue,
    is_immediate: bool,
    flags: ze::CommandListFlags,
    is_closed: bool,
    commands: Vec<Command>,
    /// What its command ids stand for, if it is mutable.
    ids: Option<Vec<CommandId>>,
}

/// What a command id stands for. Ids count from 1.
#[derive(Clone)]
struct CommandId {
    /// How many commands the command list had when the id was taken. As on Intel's driver, the id refers to the
    /// next launch.
    position: usize,
    parts: Parts,
    kernels: Vec<ze::KernelHandle>,
    /// Whether it was appended with a signal event, and with how many waits. The first update notes that.
    appended: Option<(bool, usize)>,
}

impl List {
    /// The parts of a command that may change if its id was requested with no flags.
    pub(crate) const USUAL_PARTS: Parts = Parts(
        Parts::KERNEL_ARGUMENTS.0
            | Parts::GROUP_COUNT.0
            | Parts::GROUP_SIZE.0
            | Parts::GLOBAL_OFFSET.0
            | Parts::SIGNAL_EVENT.0
            | Parts::WAIT_EVENTS.0,
    );

    pub(crate) fn regular(queue: Queue, flags: ze::CommandListFlags, is_mutable: bool) -> Self {
        Self {
            queue,
            is_immediate: false,
            flags,
            is_closed: false,
            commands: Vec::new(),
            ids: is_mutable.then(Vec::new),
        }
    }

    pub(crate) fn immediate(queue: Queue) -> Self {
        let flags = match queue.flags.contains(ze::CommandQueueFlags::IN_ORDER) {
            true => ze::CommandListFlags::IN_ORDER,
            false => Default::default(),
        };
        Self {
            is_immediate: true,
            ..Self::regular(queue, flags, false)
        }
    }

    pub(crate) fn queue(&self) -> Queue {
        self.queue
    }

    /// The queue of an immediate command list.
    pub(crate) fn own_queue(&self) -> Result<Queue> {
        let refusal = invalid("the command list is not immediate");
        ensure(self.is_immediate, refusal).map(|()| self.queue)
    }

    pub(crate) fn flags(&self) -> ze::CommandListFlags {
        self.flags
    }

    pub(crate) fn is_immediate(&self) -> bool {
        self.is_immediate
    }

    pub(crate) fn is_mutable(&self) -> bool {
        self.ids.is_some()
    }

    pub(crate) fn in_order(&self) -> bool {
        self.flags.contains(ze::CommandListFlags::IN_ORDER)
    }

    /// Fails unless it can be given this action now.
    pub(crate) fn check_append(&self, action: &Action, is_lenient: bool) -> Result {
        ensure(!self.is_closed || is_lenient, CLOSED)?;
        // Intel's driver answers a query of timestamps with a kernel of its own.
        let computes = matches!(
            action,
            Action::Kernel(_)
                | Action::Kernels { .. }
                | Action::QueryTimestamps(_)
                | Action::QueryTimestampsAtOffsets { .. }
        );
        ensure(
            !computes || self.queue.ordinal == 0,
            refuse(
                ze::Result::ERROR_INVALID_COMMAND_LIST_TYPE,
                "the command list's queue group only copies",
            ),
        )
    }

    pub(crate) fn push(&mut self, command: Command) {
        self.commands.push(command);
    }

    /// Its commands, if it can be executed on `queue`.
    pub(crate) fn commands_for(&self, queue: &Queue) -> Result<&[Command]> {
        ensure(
            !self.is_immediate && self.queue.ordinal == queue.ordinal,
            refuse(
                ze::Result::ERROR_INVALID_COMMAND_LIST_TYPE,
                "a command list is immediate, or of another queue group",
            ),
        )?;
        ensure(self.is_closed, invalid("a command list is not closed"))?;
        let foreign = invalid("a command list is of another context");
        ensure(self.queue.context == queue.context, foreign).map(|()| &self.commands[..])
    }

    pub(crate) fn close(&mut self) {
        self.is_closed = !self.is_immediate;
    }

    pub(crate) fn reset(&mut self) {
        self.is_closed = false;
        self.commands.clear();
        self.ids.iter_mut().for_each(Vec::clear);
    }

    pub(crate) fn try_clone(&self) -> Result<Self> {
        let is_cloneable = self.flags.contains(ze::CommandListFlags::EXP_CLONEABLE);
        let refusal = invalid("only a closed command list that is EXP_CLONEABLE can be cloned");
        ensure(self.is_closed && is_cloneable, refusal).map(|()| self.clone())
    }

    pub(crate) fn next_id(&mut self, parts: Parts, kernels: &[ze::KernelHandle]) -> Result<u64> {
        ensure(!self.is_closed, CLOSED)?;
        ensure(
            !parts.contains(Parts::KERNEL_INSTRUCTION) || !kernels.is_empty(),
            invalid("KERNEL_INSTRUCTION needs a list of kernels"),
        )?;
        let ids = self.ids.as_mut().ok_or(NOT_MUTABLE)?;
        ids.push(CommandId {
            position: self.commands.len(),
            parts: if parts.is_empty() {
                Self::USUAL_PARTS
            } else {
                parts
            },
            kernels: kernels.to_vec(),
            appended: None,
        });
        Ok(ids.len() as u64)
    }

    /// The changes reach the command list together or not at all.
    pub(crate) fn update(&mut self, change: impl FnOnce(&mut Update<'_>) -> Result) -> Result {
        let mut update = Update {
            ids: self.ids.as_mut().ok_or(NOT_MUTABLE)?,
            commands: &self.commands,
            changed: BTreeMap::new(),
        };
        change(&mut update)?;
        for (at, command) in update.changed {
            self.commands[at] = command;
        }
        // The spec has the program close it again.
        self.is_closed = false;
        Ok(())
    }
}

/// The changes of one call to a mutable command list.
pub(crate) struct Update<'a> {
    ids: &'a mut [CommandId],
    commands: &'a [Command],
    changed: BTreeMap<usize, Command>,
}

impl Update<'_> {
    fn target(&mut self, id: u64, part: Parts) -> Result<(&mut Command, &CommandId)> {
        let index = usize::try_from(id.wrapping_sub(1)).unwrap_or(usize::MAX);
        let id = (self.ids.get_mut(index)).ok_or(invalid("the command id is unknown"))?;
        let fixed = invalid("the flags of the command id leave out this part");
        ensure(id.parts.contains(part), fixed)?;
        let mut later = self.commands.iter().enumerate().skip(id.position);
        let (at, command) = later
            .find(|(_, it)| matches!(it.action, Action::Kernel(_)))
            .ok_or(invalid("no launch was appended after the command id"))?;
        id.appended
            .get_or_insert((!command.signal.is_null(), command.waits.len()));
        let changed = self.changed.entry(at).or_insert_with(|| command.clone());
        Ok((changed, id))
    }

    pub(crate) fn dispatch(&mut self, id: u64, part: Parts) -> Result<&mut Dispatch> {
        match &mut self.target(id, part)?.0.action {
            Action::Kernel(dispatch) => Ok(Arc::make_mut(dispatch)),
            _ => unreachable!("a target is a launch"),
        }
    }

    pub(crate) fn set_kernel(
        &mut self,
        id: u64,
        handle: ze::KernelHandle,
        new: &Dispatch,
    ) -> Result {
        let listed = &self.target(id, Parts::KERNEL_INSTRUCTION)?.1.kernels;
        let reason = "the kernel was not listed for the command id";
        let refusal = refuse(ze::Result::ERROR_INVALID_KERNEL_HANDLE, reason);
        ensure(listed.contains(&handle), refusal)?;
        self.dispatch(id, Parts::KERNEL_INSTRUCTION)?
            .set_kernel(new);
        Ok(())
    }

    pub(crate) fn set_signal(&mut self, id: u64, event: ze::EventHandle) -> Result {
        let (command, id) = self.target(id, Parts::SIGNAL_EVENT)?;
        command.signal = event;
        let refusal = invalid("the launch was appended with no signal event");
        ensure(id.appended.is_some_and(|it| it.0), refusal)
    }

    /// A null among `events` takes one wait away, and `None` takes all.
    pub(crate) fn set_waits(&mut self, id: u64, events: Option<&[ze::EventHandle]>) -> Result {
        let (command, id) = self.target(id, Parts::WAIT_EVENTS)?;
        let given = events.unwrap_or_default().iter().copied();
        command.waits = given.filter(|it| !it.is_null()).collect();
        ensure(
            events.is_none_or(|events| id.appended.is_some_and(|it| it.1 == events.len())),
            bad_size("the launch was appended with another number of waits"),
        )
    }
}
