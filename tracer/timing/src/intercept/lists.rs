//! The making of contexts and command lists.

use std::sync::Arc;

use level_zero::api::Purpose;
use level_zero::{query, ze, zel};

use super::arguments::{Arguments, Handle};
use crate::clock::now;
use crate::lease::Context;
use crate::record::Untimed;
use crate::track::{List, ListDesc};

/// What the program's call, or else the driver, says of a command list.
struct Facts {
    context: ze::ContextHandle,
    device: ze::DeviceHandle,
    ordinal: u32,
    is_immediate: bool,
    in_order: Option<bool>,
    refusal: Option<Untimed>,
}

/// Notes the driver that the program has asked for devices or for a context.
///
/// # Safety
///
/// The call must have succeeded.
pub(super) unsafe fn note_driver(arguments: Arguments<'_, '_>) -> Option<()> {
    let (call, registry) = (arguments.call(), arguments.registry());
    let param = call
        .id()
        .params()
        .find(|it| it.ty().name() == "ze_driver_handle_t" && !it.creates());
    let index = param.filter(|_| !call.has_driver_handles())?.index();
    // SAFETY: the parameter is a driver's handle, which the loader has just accepted.
    let driver = unsafe { registry.lz().driver(arguments.get(index)) };
    registry.add_driver(driver);
    registry
        .context_drivers
        .insert(ze::ContextHandle(arguments.created()?), Arc::new(driver));
    Some(())
}

/// # Safety
///
/// The call must have made a command list.
pub(super) unsafe fn create(arguments: Arguments<'_, '_>) -> Option<()> {
    let (call, handle) = (
        arguments.call(),
        ze::CommandListHandle(arguments.created()?),
    );
    let refusal = arguments
        .has_unknown_descriptor()
        .then_some(Untimed::UnknownDescriptor);
    // SAFETY: the caller's promise, so descriptors are valid and the handle is alive.
    unsafe {
        let facts = if let Some(params) = call.params::<ze::CommandListCreate>() {
            let desc = params.desc.get().as_ref()?;
            Facts {
                context: params.h_context.get(),
                device: params.h_device.get(),
                ordinal: desc.command_queue_group_ordinal,
                is_immediate: false,
                in_order: Some(desc.flags.contains(ze::CommandListFlags::IN_ORDER)),
                refusal,
            }
        } else if let Some(params) = call.params::<ze::CommandListCreateImmediate>() {
            let desc = params.altdesc.get().as_ref()?;
            Facts {
                context: params.h_context.get(),
                device: params.h_device.get(),
                ordinal: desc.ordinal,
                is_immediate: true,
                in_order: Some(desc.flags.contains(ze::CommandQueueFlags::IN_ORDER)),
                refusal,
            }
        } else {
            let original = find(arguments, arguments.handle(Purpose::CommandList)?)?;
            insert(arguments, original.duplicate(handle)?);
            return Some(());
        };
        let list = add(arguments, handle, &facts, false)?;
        // The first reading comes before the program can have blocked the device.
        arguments
            .collector()
            .synchronize_clock(&list.desc().device, now());
    }
    Some(())
}

/// # Safety
///
/// The call must be a reset of a command list that has succeeded.
pub(super) unsafe fn reset(arguments: Arguments<'_, '_>) -> Option<()> {
    let params = arguments.call().params::<ze::CommandListReset>()?;
    // SAFETY: the driver has just accepted the list.
    let list = unsafe {
        find(
            arguments,
            arguments.to_loader_handle(params.h_command_list.get().0),
        )
    }?;
    list.sequence()?.clear();
    Some(())
}

/// The command list behind a handle. The driver is asked about a list that we never saw made.
///
/// # Safety
///
/// The program must vouch for the handle.
pub(super) unsafe fn find(arguments: Arguments<'_, '_>, handle: Handle) -> Option<Arc<List>> {
    let (registry, handle) = (arguments.registry(), ze::CommandListHandle(handle));
    if let Some(list) = registry.lists.get(handle) {
        return Some(list);
    } else if arguments.call().has_driver_handles()
        || arguments.collector().is_finished()
        || handle.0.is_null()
    {
        return None;
    }
    // Under a loader, a function of a table finds its own way to the handle's driver.
    let driver = *registry.drivers().first()?;
    // SAFETY: the caller's promise.
    let list = unsafe {
        let is_immediate = query(|out| driver.ze_command_list_is_immediate(handle, out)).ok()? != 0;
        let flags = is_immediate
            .then(|| query(|out| driver.ze_command_list_immediate_get_flags(handle, out)).ok());
        let facts = Facts {
            context: query(|out| driver.ze_command_list_get_context_handle(handle, out)).ok()?,
            device: query(|out| driver.ze_command_list_get_device_handle(handle, out)).ok()?,
            ordinal: query(|out| driver.ze_command_list_get_ordinal(handle, out))
                .unwrap_or(u32::MAX),
            is_immediate,
            in_order: flags
                .flatten()
                .map(|it| it.contains(ze::CommandQueueFlags::IN_ORDER)),
            // Nothing tells which descriptors a regular list was made with.
            refusal: (!is_immediate).then_some(Untimed::UnknownObject),
        };
        add(arguments, handle, &facts, true)?
    };
    if list.is_capturing() {
        arguments.collector().captures().begin_unknown();
    }
    Some(list)
}

/// # Safety
///
/// The list must be alive, and as the facts say.
unsafe fn add(
    arguments: Arguments<'_, '_>,
    handle: ze::CommandListHandle,
    facts: &Facts,
    has_unseen: bool,
) -> Option<Arc<List>> {
    let registry = arguments.registry();
    let device = registry.device(facts.device)?;
    arguments.shared().watch_process();
    let context = registry.contexts.get_or_make(facts.context, || {
        // SAFETY: the context is the list's. It is destroyed or closed before the program's context goes.
        Some(Arc::new(unsafe {
            Context::new(device.driver(), facts.context)
        }))
    })?;
    let desc = ListDesc {
        handle,
        context,
        device_name: device.name().into(),
        ordinal: facts.ordinal,
        is_immediate: facts.is_immediate,
        in_order: facts.in_order,
        refusal: match device.has_timestamps() {
            true => facts.refusal,
            false => Some(Untimed::DeviceWithoutTimestamps),
        },
        device,
    };
    // SAFETY: the caller's promise. The list leaves the registry when the program destroys it.
    Some(unsafe { insert(arguments, List::new(desc, has_unseen)) })
}

/// # Safety
///
/// The list must be alive.
unsafe fn insert(arguments: Arguments<'_, '_>, list: List) -> Arc<List> {
    let (registry, handle, list) = (arguments.registry(), list.desc().handle, Arc::new(list));
    // SAFETY: the caller's promise.
    unsafe { arguments.note_handle(zel::HandleType::COMMAND_LIST, handle.0) };
    if let Some(queue) = list.queue() {
        registry.queues.insert(handle.0.addr(), Arc::clone(queue));
    }
    registry.lists.insert(handle, Arc::clone(&list));
    list
}
