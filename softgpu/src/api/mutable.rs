//! Mutable command lists, whose launches the program can change after appending them.

use level_zero_api::ApiId;
use level_zero_api::ze::{self, MutableCommandExpFlags as Parts};

use super::args::{Chain, Input, Output};
use super::handlers::Handlers;
use crate::driver::Driver;
use crate::objects::Update;
use crate::refusal::{NULL, Result};

/// Intel's 24.35 has the slots and does not list the extension. From this release on it also has them by name.
pub(super) fn is_announced(driver: &Driver) -> bool {
    driver.persona().release.name() >= "25.27"
        && driver.has(ApiId::zeCommandListGetNextCommandIdExp)
}

/// Follows each struct of the chain. Any may come many times.
fn follow_chain(update: &mut Update<'_>, desc: &impl Chain) -> Result {
    for it in desc.extensions::<ze::MutableKernelArgumentExpDesc>()? {
        let dispatch = update.dispatch(it.command_id, Parts::KERNEL_ARGUMENTS)?;
        // SAFETY: the caller's value is null or has this size.
        unsafe { dispatch.set_argument(it.arg_index as usize, it.arg_size, it.p_arg_value) }
            .map_err(|refusal| refusal.with_code(ze::Result::ERROR_INVALID_ARGUMENT))?;
    }
    for it in desc.extensions::<ze::MutableGroupCountExpDesc>()? {
        // SAFETY: the caller's pointer is null or valid.
        let count = unsafe { it.p_group_count.as_ref() }.ok_or(NULL)?;
        let dispatch = update.dispatch(it.command_id, Parts::GROUP_COUNT)?;
        dispatch.set_groups([
            count.group_count_x,
            count.group_count_y,
            count.group_count_z,
        ]);
    }
    for it in desc.extensions::<ze::MutableGroupSizeExpDesc>()? {
        let dispatch = update.dispatch(it.command_id, Parts::GROUP_SIZE)?;
        dispatch.set_group_size([it.group_size_x, it.group_size_y, it.group_size_z])?;
    }
    for it in desc.extensions::<ze::MutableGlobalOffsetExpDesc>()? {
        let dispatch = update.dispatch(it.command_id, Parts::GLOBAL_OFFSET)?;
        dispatch.set_offset([it.offset_x, it.offset_y, it.offset_z]);
    }
    Ok(())
}

pub(super) fn register(h: &mut Handlers) {
    h.add(|d, p: &ze::CommandListIsMutableExp| {
        let is_mutable = d.state().lists.get(p.h_command_list.get())?.is_mutable();
        p.p_is_mutable.write(is_mutable.into())
    });
    h.add(|d, p: &ze::CommandListGetNextCommandIdExp| {
        let mut state = d.state();
        let list = state.lists.get_mut(p.h_command_list.get())?;
        p.p_command_id
            .write(list.next_id(p.desc.read()?.flags, &[])?)
    });
    h.add(|d, p: &ze::CommandListGetNextCommandIdWithKernelsExp| {
        let (mut state, kernels) = (d.state(), p.ph_kernels.slice(&p.num_kernels)?);
        let list = state.lists.get_mut(p.h_command_list.get())?;
        p.p_command_id
            .write(list.next_id(p.desc.read()?.flags, kernels)?)
    });
    h.add(|d, p: &ze::CommandListUpdateMutableCommandsExp| {
        let mut state = d.state();
        let list = state.lists.get_mut(p.h_command_list.get())?;
        list.update(|update| follow_chain(update, &p.desc))
    });
    h.add(|d, p: &ze::CommandListUpdateMutableCommandKernelsExp| {
        let (state, ids) = (&mut *d.state(), p.p_command_id.slice(&p.num_kernels)?);
        let kernels = p.ph_kernels.slice(&p.num_kernels)?;
        state
            .lists
            .get_mut(p.h_command_list.get())?
            .update(|update| {
                for (&id, &kernel) in ids.iter().zip(kernels) {
                    update.set_kernel(id, kernel, state.kernels.get(kernel)?.next())?;
                }
                Ok(())
            })
    });
    h.add(|d, p: &ze::CommandListUpdateMutableCommandSignalEventExp| {
        let state = &mut *d.state();
        let list = state.lists.get_mut(p.h_command_list.get())?;
        let in_order = list.in_order();
        list.update(|update| {
            update.set_signal(p.command_id.get(), p.h_signal_event.get())?;
            if let Ok(event) = state.events.get_mut(p.h_signal_event.get()) {
                event.check_list(in_order)?;
                event.arm();
            }
            Ok(())
        })
    });
    h.add(|d, p: &ze::CommandListUpdateMutableCommandWaitEventsExp| {
        let state = &mut *d.state();
        let given = p
            .ph_wait_events
            .slice(&p.num_wait_events)
            .unwrap_or_default();
        state
            .lists
            .get_mut(p.h_command_list.get())?
            .update(|update| {
                for &event in given.iter().filter(|it| !it.is_null()) {
                    state.events.get(event)?;
                }
                let is_given = !p.ph_wait_events.get().is_null();
                update.set_waits(p.command_id.get(), is_given.then_some(given))
            })
    });
}
