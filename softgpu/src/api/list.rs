//! The life of a command list, and its properties.

use level_zero_api::ze;

use super::args::{Chain, Input, Output};
use super::handlers::{Handlers, alike};
use super::queue::{drain, new_queue};
use super::submit::{check_not_captured, command, execution, submit_between};
use crate::engine::Action;
use crate::objects::List;

pub(super) fn register(h: &mut Handlers) {
    h.add(|d, p: &ze::CommandListCreate| {
        let (mut state, desc) = (d.state(), p.desc.read()?);
        let group = ze::CommandQueueDesc {
            ordinal: desc.command_queue_group_ordinal,
            ..Default::default()
        };
        let queue = new_queue(&state, p.h_context.get(), p.h_device.get(), group)?;
        let is_mutable = p
            .desc
            .extension::<ze::MutableCommandListExpDesc>()
            .is_some();
        let list = List::regular(queue, desc.flags, is_mutable);
        p.ph_command_list.write(state.lists.insert(list)?)
    });
    h.add(|d, p: &ze::CommandListCreateImmediate| {
        let mut state = d.state();
        let queue = new_queue(
            &state,
            p.h_context.get(),
            p.h_device.get(),
            p.altdesc.read()?,
        )?;
        let list = List::immediate(queue);
        p.ph_command_list.write(state.lists.insert(list)?)
    });
    h.add(|d, p: &ze::CommandListCreateCloneExp| {
        let mut state = d.state();
        let list = state.lists.get(p.h_command_list.get())?.try_clone()?;
        p.ph_cloned_command_list.write(state.lists.insert(list)?)
    });
    h.add(|d, p: &ze::CommandListDestroy| {
        let mut state = d.state();
        // That ends a capture which began on it. The graph can then never be instantiated.
        state
            .captures
            .retain(|it| it.primary_list() != p.h_command_list.get());
        state.lists.remove(p.h_command_list.get()).map(drop)
    });
    h.add(|d, p: &ze::CommandListClose| {
        d.state()
            .lists
            .get_mut(p.h_command_list.get())
            .map(List::close)
    });
    h.add(|d, p: &ze::CommandListReset| {
        d.state()
            .lists
            .get_mut(p.h_command_list.get())
            .map(List::reset)
    });
    h.add(|d, p: &ze::CommandListHostSynchronize| {
        let state = d.state();
        state.lists.get(p.h_command_list.get())?.own_queue()?;
        check_not_captured(&state, p.h_command_list.get(), &[])?;
        drop(state);
        drain(d, p.h_command_list.get(), p.timeout.get())
    });
    alike!(h, ze::CommandListImmediateAppendCommandListsExp, ze::CommandListImmediateAppendCommandListsWithParameters => |d, p| {
        let lists = p.ph_command_lists.slice(&p.num_command_lists)?;
        let events = command!(p, Action::Nothing);
        submit_between(d, p.h_command_list_immediate.get(), events, |state, queue| execution(state, queue, lists))
    });

    h.add(|d, p: &ze::CommandListGetDeviceHandle| {
        p.ph_device
            .write(d.state().lists.get(p.h_command_list.get())?.queue().device)
    });
    h.add(|d, p: &ze::CommandListGetContextHandle| {
        p.ph_context
            .write(d.state().lists.get(p.h_command_list.get())?.queue().context)
    });
    h.add(|d, p: &ze::CommandListGetOrdinal| {
        p.p_ordinal
            .write(d.state().lists.get(p.h_command_list.get())?.queue().ordinal)
    });
    h.add(|d, p: &ze::CommandListGetFlags| {
        p.p_flags
            .write(d.state().lists.get(p.h_command_list.get())?.flags())
    });
    h.add(|d, p: &ze::CommandListIsImmediate| {
        p.p_is_immediate.write(
            d.state()
                .lists
                .get(p.h_command_list.get())?
                .is_immediate()
                .into(),
        )
    });
    h.add(|d, p: &ze::CommandListImmediateGetIndex| {
        p.p_index.write(
            d.state()
                .lists
                .get(p.h_command_list_immediate.get())?
                .own_queue()?
                .index,
        )
    });
    h.add(|d, p: &ze::CommandListImmediateGetFlags| {
        p.p_flags.write(
            d.state()
                .lists
                .get(p.h_command_list.get())?
                .own_queue()?
                .flags,
        )
    });
    h.add(|d, p: &ze::CommandListImmediateGetMode| {
        p.p_mode.write(
            d.state()
                .lists
                .get(p.h_command_list.get())?
                .own_queue()?
                .mode,
        )
    });
    h.add(|d, p: &ze::CommandListImmediateGetPriority| {
        p.p_priority.write(
            d.state()
                .lists
                .get(p.h_command_list.get())?
                .own_queue()?
                .priority,
        )
    });
}
