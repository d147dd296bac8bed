//! The creation of contexts, command lists and graphs, and the reset of a command list.
//!
//! The driver is asked about a command list that was created before the timing was attached.

use std::sync::Arc;

use level_zero::api::Purpose;
use level_zero::{query, ze, zel};

use super::args::Args;
use super::{Epilogue, describe};
use crate::clock::now;
use crate::lease::Context;
use crate::process;
use crate::record::{Kind, Untimed};
use crate::registry::Handle;
use crate::track::{List, ListDesc, Sequence};

/// Notes the driver that the program has asked for devices or for a context.
pub(super) fn note_driver(args: Args<'_>) -> Option<()> {
    let (registry, mut params) = (args.registry(), args.id().params());
    let index = params.position(|it| it.ty().name() == "ze_driver_handle_t");
    let handle = args.handle_at(index.filter(|_| !args.has_driver_handles())?)?;
    // SAFETY: the loader has just accepted the handle as a driver's.
    let driver = unsafe { args.lz().driver(ze::DriverHandle(handle)) };
    registry.drivers(args.lz(), Some(driver));
    let drivers = &registry.context_drivers;
    drivers.insert(args.created()?, Arc::new(driver)).map(drop)
}

pub(super) fn create(args: Args<'_>) -> Option<()> {
    let handle = args.created_as(zel::HandleType::COMMAND_LIST)?;
    let mut original = None;
    let mut desc;
    // SAFETY: the call has succeeded, so its descriptor, context and device are valid.
    unsafe {
        if let Some(params) = args.params::<ze::CommandListCreate>() {
            let given = params.desc.get().as_ref()?;
            desc = regular(args, params.h_context.get(), params.h_device.get())?;
            desc.ordinal = given.command_queue_group_ordinal;
            desc.in_order = Some(given.flags.contains(ze::CommandListFlags::IN_ORDER));
        } else if let Some(params) = args.params::<ze::CommandListCreateImmediate>() {
            let given = params.altdesc.get().as_ref()?;
            desc = regular(args, params.h_context.get(), params.h_device.get())?;
            (desc.ordinal, desc.is_immediate) = (given.ordinal, true);
            desc.in_order = Some(given.flags.contains(ze::CommandQueueFlags::IN_ORDER));
        } else {
            // A clone has the same commands, with the same events.
            let list = find(args, args.handle(Purpose::CommandList)?)?;
            desc = original.insert(list).desc().clone();
        }
    }
    if args.has_unknown_descriptor() {
        desc.refusal.get_or_insert(Untimed::UnknownDescriptor);
    }
    // The first reading comes before the program can have blocked the device.
    let is_idle = || args.registry().busy.is_idle(&desc.device);
    desc.device.synchronize_clock(now(), is_idle);
    // SAFETY: the driver has just made this list.
    let list = unsafe { insert(args, handle, desc) };
    list.sequence().copy_from(original?.sequence());
    Some(())
}

pub(super) fn reset(args: Args<'_>) -> Option<()> {
    let list = find(args, args.handle(Purpose::CommandList)?)?;
    list.sequence().reset();
    Some(())
}

/// The command list behind a handle among the arguments. The driver is asked about a list that we
/// never saw made.
#[inline(always)]
pub(super) fn find(args: Args<'_>, handle: Handle) -> Option<Arc<List>> {
    let known = args.registry().lists.get(handle);
    known.or_else(|| ask(args, handle))
}

#[cold]
fn ask(args: Args<'_>, handle: Handle) -> Option<Arc<List>> {
    let may_ask = !handle.is_null() && !args.collector().is_finished();
    let ze = args.any_driver().filter(|_| may_ask)?;
    let list = ze::CommandListHandle(handle);
    // SAFETY: the call vouches for the list, and the driver for its answers.
    let list = unsafe {
        let context = query(|out| ze.ze_command_list_get_context_handle(list, out)).ok()?;
        let device = query(|out| ze.ze_command_list_get_device_handle(list, out)).ok()?;
        let mut desc = regular(args, context, device)?;
        desc.ordinal = query(|out| ze.ze_command_list_get_ordinal(list, out)).unwrap_or(u32::MAX);
        desc.is_immediate = query(|out| ze.ze_command_list_is_immediate(list, out)).ok()? != 0;
        if desc.is_immediate {
            let flags = query(|out| ze.ze_command_list_immediate_get_flags(list, out)).ok();
            desc.in_order = flags.map(|it| it.contains(ze::CommandQueueFlags::IN_ORDER));
        } else {
            // Nothing tells which descriptors it was made with.
            desc.refusal = Some(Untimed::UnknownObject);
        }
        insert(args, handle, desc)
    };
    list.sequence()
        .add_untimed(describe::unseen(args, Kind::List));
    if list.is_capturing() {
        args.registry().captures.begin_unknown();
    }
    Some(list)
}

/// The description of a regular command list with no handle yet.
///
/// # Safety
///
/// The context must be alive, and the device one of its own.
unsafe fn regular(
    args: Args<'_>,
    context: ze::ContextHandle,
    device: ze::DeviceHandle,
) -> Option<ListDesc> {
    let device = args.registry().device(args.lz(), device)?;
    process::watch(args.collector());
    // SAFETY: the caller's promise. It is closed before the program's context goes.
    let make = || Some(unsafe { Context::new(device.driver(), context) });
    Some(ListDesc {
        handle: ze::CommandListHandle::NULL,
        context: args.registry().contexts.get_or(context.0, make)?,
        device_name: device.name().into(),
        ordinal: 0,
        is_immediate: false,
        in_order: None,
        refusal: (!device.has_timestamps()).then_some(Untimed::DeviceWithoutTimestamps),
        device,
    })
}

/// # Safety
///
/// The list must be alive, and as described.
unsafe fn insert(args: Args<'_>, handle: Handle, mut desc: ListDesc) -> Arc<List> {
    desc.handle = ze::CommandListHandle(handle);
    // SAFETY: the caller's promise. The list leaves the registry when the program destroys it.
    let list = unsafe { List::new(desc) };
    if let Some(queue) = list.queue() {
        args.registry().queues.insert(handle, Arc::clone(queue));
    }
    args.registry().lists.insert(handle, Arc::clone(&list));
    list
}

pub(super) fn begin_capture(args: Args<'_>) -> Option<()> {
    let (captures, graphs) = (&args.registry().captures, &args.registry().graphs);
    let list = find(args, args.handle(Purpose::CommandList)?);
    let list = list.filter(|_| !args.has_unknown_descriptor());
    match list.map(|it| captures.begin(it)) {
        Some(graph) => _ = graphs.insert(args.handle(Purpose::Graph)?, graph),
        None => captures.begin_unknown(),
    }
    Some(())
}

pub(super) fn end_capture(args: Args<'_>) -> Option<Epilogue> {
    let list = args.object(Purpose::CommandList, &args.registry().lists)?;
    Some(Epilogue::new(move |args| {
        let captures = &args.registry().captures;
        // A capture that is not valid ends too, although the call fails.
        if (args.has_succeeded() || !list.is_capturing())
            && let Some(graph) = captures.end(|it| std::ptr::eq(it, &*list))
            && let Some(handle) = args.created()
        {
            args.registry().graphs.insert(handle, graph);
        }
    }))
}

/// A driver may replay the graph's appends through the loader during this call.
pub(super) fn instantiate(args: Args<'_>) -> Option<Epilogue> {
    let graph = args.object(Purpose::Graph, &args.registry().graphs);
    Some(Epilogue::new(move |args| {
        if let Some((handle, graph)) = args.created().zip(graph) {
            let sequence = Arc::<Sequence>::default();
            sequence.copy_from(&graph);
            args.registry().graphs.insert(handle, sequence);
        }
    }))
}
