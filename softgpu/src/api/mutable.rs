//! Mutable lists: launches that the program changes after it has appended them.

use std::collections::BTreeMap;
use std::sync::Arc;

use level_zero_api::ApiId;
use level_zero_api::ze::{self, MutableCommandExpFlags as Flags};

use super::INVALID;
use super::list::Command;
use crate::args::{self, Chain, Input, Output};
use crate::driver::Driver;
use crate::engine::{Action, Dispatch};
use crate::entry::Handlers;
use crate::state::State;
use crate::{Result, ensure};

/// What may change of a command whose id was asked for with no flags.
pub(super) const USUAL: Flags = Flags(
    Flags::KERNEL_ARGUMENTS.0
        | Flags::GROUP_COUNT.0
        | Flags::GROUP_SIZE.0
        | Flags::GLOBAL_OFFSET.0
        | Flags::SIGNAL_EVENT.0
        | Flags::WAIT_EVENTS.0,
);

/// Intel's 24.35 has the slots and does not list the extension. From this release on it also has them by name.
pub(super) fn is_announced(driver: &Driver) -> bool {
    driver.persona.release.name() >= "25.27"
        && super::driver::has(driver, ApiId::zeCommandListGetNextCommandIdExp)
}

/// What a command id stands for. Ids count from 1.
#[derive(Clone)]
pub(super) struct Mutable {
    /// How many commands the list had. As on Intel's driver, the id is for the next launch.
    position: usize,
    flags: Flags,
    kernels: Vec<ze::KernelHandle>,
    /// Whether it was appended with a signal event, and with how many waits. The first update notes that.
    appended: Option<(bool, usize)>,
}

/// The changes of one call. They reach the list together or not at all.
struct Update<'a> {
    state: &'a mut State,
    list: ze::CommandListHandle,
    changed: BTreeMap<usize, Command>,
}

/// A command in an update.
struct Target<'a> {
    command: &'a mut Command,
    kernels: &'a [ze::KernelHandle],
    had_signal: bool,
    had_waits: usize,
}

impl<'a> Target<'a> {
    fn dispatch(self) -> Result<&'a mut Dispatch> {
        match &mut self.command.action {
            Action::Kernel(dispatch) => Ok(Arc::make_mut(dispatch)),
            _ => Err(INVALID),
        }
    }
}

impl Update<'_> {
    fn target(&mut self, id: u64, part: Flags) -> Result<Target<'_>> {
        let list = self.state.lists.get_mut(self.list)?;
        let index = usize::try_from(id.wrapping_sub(1)).map_err(|_| INVALID)?;
        let mutable = list.mutable.as_mut().and_then(|all| all.get_mut(index));
        let mutable = mutable
            .filter(|it| it.flags.contains(part))
            .ok_or(INVALID)?;
        let mut later = list.commands.iter().enumerate().skip(mutable.position);
        let (at, command) = later
            .find(|(_, it)| matches!(it.action, Action::Kernel(_)))
            .ok_or(INVALID)?;
        let (had_signal, had_waits) = *mutable
            .appended
            .get_or_insert((!command.signal.is_null(), command.waits.len()));
        Ok(Target {
            command: self.changed.entry(at).or_insert_with(|| command.clone()),
            kernels: &mutable.kernels,
            had_signal,
            had_waits,
        })
    }

    /// Follows each struct of the chain. Any may come many times.
    fn chain(&mut self, desc: &impl Chain) -> Result {
        for it in desc.extensions::<ze::MutableKernelArgumentExpDesc>()? {
            let dispatch = self
                .target(it.command_id, Flags::KERNEL_ARGUMENTS)?
                .dispatch()?;
            // SAFETY: the caller's value is null or has this size.
            unsafe { dispatch.set_argument(it.arg_index as usize, it.arg_size, it.p_arg_value) }
                .map_err(|_| INVALID)?;
        }
        for it in desc.extensions::<ze::MutableGroupCountExpDesc>()? {
            // SAFETY: the caller's pointer is null or valid.
            let count = unsafe { it.p_group_count.as_ref() }.ok_or(args::NULL)?;
            self.target(it.command_id, Flags::GROUP_COUNT)?
                .dispatch()?
                .launch
                .groups = [
                count.group_count_x,
                count.group_count_y,
                count.group_count_z,
            ];
        }
        for it in desc.extensions::<ze::MutableGroupSizeExpDesc>()? {
            let dispatch = self.target(it.command_id, Flags::GROUP_SIZE)?.dispatch()?;
            dispatch.set_group_size([it.group_size_x, it.group_size_y, it.group_size_z])?;
        }
        for it in desc.extensions::<ze::MutableGlobalOffsetExpDesc>()? {
            self.target(it.command_id, Flags::GLOBAL_OFFSET)?
                .dispatch()?
                .launch
                .offset = [it.offset_x, it.offset_y, it.offset_z];
        }
        Ok(())
    }

    fn kernel(&mut self, id: u64, kernel: ze::KernelHandle) -> Result {
        let new = Arc::clone(&self.state.kernels.get(kernel)?.next);
        let target = self.target(id, Flags::KERNEL_INSTRUCTION)?;
        ensure(
            target.kernels.contains(&kernel),
            ze::Result::ERROR_INVALID_KERNEL_HANDLE,
        )?;
        let dispatch = target.dispatch()?;
        if !Arc::ptr_eq(&dispatch.program, &new.program) {
            dispatch.program = Arc::clone(&new.program);
            dispatch.launch.name.clone_from(&new.launch.name);
            // Intel's takes none from the kernel. The program gives them in a later update.
            dispatch.launch.arguments.clear();
        }
        Ok(())
    }
}

fn update(
    driver: &Driver,
    list: ze::CommandListHandle,
    change: impl FnOnce(&mut Update<'_>) -> Result,
) -> Result {
    let state = &mut *driver.state();
    ensure(state.lists.get(list)?.mutable.is_some(), INVALID)?;
    let mut update = Update {
        state,
        list,
        changed: BTreeMap::new(),
    };
    change(&mut update)?;
    let list = update.state.lists.get_mut(list)?;
    for (at, command) in update.changed {
        list.commands[at] = command;
    }
    // The spec has the program close it again.
    list.closed = false;
    Ok(())
}

fn next_id(
    driver: &Driver,
    list: ze::CommandListHandle,
    flags: Flags,
    kernels: &[ze::KernelHandle],
) -> Result<u64> {
    let mut state = driver.state();
    let list = state.lists.get_mut(list)?;
    let lacks_kernels = flags.contains(Flags::KERNEL_INSTRUCTION) && kernels.is_empty();
    ensure(!list.closed && !lacks_kernels, INVALID)?;
    let all = list.mutable.as_mut().ok_or(INVALID)?;
    all.push(Mutable {
        position: list.commands.len(),
        flags: if flags.is_empty() { USUAL } else { flags },
        kernels: kernels.to_vec(),
        appended: None,
    });
    Ok(all.len() as u64)
}

pub(super) fn register(h: &mut Handlers) {
    h.add(|d, p: &ze::CommandListIsMutableExp| {
        let is_mutable = d
            .state()
            .lists
            .get(p.h_command_list.get())?
            .mutable
            .is_some();
        p.p_is_mutable.write(is_mutable.into())
    });
    h.add(|d, p: &ze::CommandListGetNextCommandIdExp| {
        p.p_command_id.write(next_id(
            d,
            p.h_command_list.get(),
            p.desc.read()?.flags,
            &[],
        )?)
    });
    h.add(|d, p: &ze::CommandListGetNextCommandIdWithKernelsExp| {
        let (flags, kernels) = (p.desc.read()?.flags, p.ph_kernels.slice(&p.num_kernels)?);
        p.p_command_id
            .write(next_id(d, p.h_command_list.get(), flags, kernels)?)
    });
    h.add(|d, p: &ze::CommandListUpdateMutableCommandsExp| {
        update(d, p.h_command_list.get(), |update| update.chain(&p.desc))
    });
    h.add(|d, p: &ze::CommandListUpdateMutableCommandKernelsExp| {
        let ids = p.p_command_id.slice(&p.num_kernels)?;
        let mut pairs = ids.iter().zip(p.ph_kernels.slice(&p.num_kernels)?);
        update(d, p.h_command_list.get(), |update| {
            pairs.try_for_each(|(&id, &kernel)| update.kernel(id, kernel))
        })
    });
    h.add(|d, p: &ze::CommandListUpdateMutableCommandSignalEventExp| {
        update(d, p.h_command_list.get(), |update| {
            let target = update.target(p.command_id.get(), Flags::SIGNAL_EVENT)?;
            ensure(target.had_signal, INVALID)?;
            target.command.signal = p.h_signal_event.get();
            let in_order = update.state.lists.get(update.list)?.in_order();
            if let Ok(event) = update.state.events.get_mut(p.h_signal_event.get()) {
                event.check_list(in_order)?;
                event.arm();
            }
            Ok(())
        })
    });
    h.add(|d, p: &ze::CommandListUpdateMutableCommandWaitEventsExp| {
        update(d, p.h_command_list.get(), |update| {
            let given = p
                .ph_wait_events
                .slice(&p.num_wait_events)
                .unwrap_or_default();
            let waits: Vec<_> = given.iter().copied().filter(|it| !it.is_null()).collect();
            waits
                .iter()
                .try_for_each(|&it| update.state.events.get(it).map(drop))?;
            let target = update.target(p.command_id.get(), Flags::WAIT_EVENTS)?;
            let fits = p.ph_wait_events.get().is_null() || given.len() == target.had_waits;
            target.command.waits = waits;
            ensure(fits, ze::Result::ERROR_INVALID_SIZE)
        })
    });
}
