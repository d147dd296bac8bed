//! The creation of event pools and events, and the host's signals and resets of an event.
//!
//! A *plain* pool has no extension and no flag but `HOST_VISIBLE`. The timing adds timestamps to such a pool.

use std::sync::Arc;

use level_zero::api::Purpose;
use level_zero::os::lock;
use level_zero::ze::{EventCounterBasedFlags as CounterFlags, EventPoolFlags as Flags};
use level_zero::{ApiId, query, ze, zel, zex};

use super::Epilogue;
use super::args::Args;
use crate::record::Untimed;
use crate::registry::Pool;
use crate::track::{Event, EventDesc, HasTimestamps};

/// Gives a plain pool timestamps, so that its events can time the commands that signal them.
///
/// # Safety
///
/// As for any [prologue](super::Prologue).
pub(super) unsafe fn create_pool(args: Args<'_>) -> Option<Epilogue> {
    let params = args.params::<ze::EventPoolCreate>()?;
    let (passed, context) = (params.desc.get(), params.h_context.get());
    // SAFETY: the driver reads the descriptor, unless it is null.
    let mut desc = Box::new(*unsafe { passed.as_ref() }?);
    let mut events = of_pool(context, desc.flags);
    // Any other flag, or any descriptor in the chain, makes the pool more than a plain one.
    let is_plain = desc.flags.0 & !Flags::HOST_VISIBLE.0 == 0 && desc.p_next.is_null();
    if args.has_unknown_descriptor() {
        events.refusal = Some(Untimed::UnknownDescriptor);
    } else if is_plain && !args.collector().is_finished() && has_timestamps(args, params) {
        (desc.flags, events.timestamps) =
            (desc.flags | Flags::KERNEL_TIMESTAMP, HasTimestamps::Added);
        // SAFETY: the descriptor lives until the epilogue, and each device has timestamps.
        unsafe { params.desc.set(&raw const *desc) };
    } else {
        // The spec extends a pool only to make it counter-based.
        events.is_counter_based = !desc.p_next.is_null();
    }
    Some(Epilogue::new(move |args| {
        let params = args.params::<ze::EventPoolCreate>();
        if let Some(params) = params.filter(|it| it.desc.get() == &raw const *desc) {
            // SAFETY: it is the program's own argument.
            unsafe { params.desc.set(passed) };
        }
        insert_pool(args, events);
    }))
}

/// Whether each device of the pool has kernel timestamps. A pool that names none is for all its driver's.
fn has_timestamps(args: Args<'_>, params: &ze::EventPoolCreate) -> bool {
    let array = args.id().params().position(|it| it.name() == "phDevices");
    let (registry, mut devices) = (args.registry(), args.values(array));
    if devices.is_empty() {
        let driver = registry.context_drivers.get(params.h_context.get().0);
        for driver in driver.map_or_else(|| registry.drivers(args.lz(), None), |it| vec![*it]) {
            devices.extend(driver.devices().iter().flatten().map(|it| it.handle().0));
        }
    }
    let find = |it| registry.device(args.lz(), ze::DeviceHandle(it));
    let has_timestamps = |&it| find(it).is_some_and(|it| it.has_timestamps());
    !devices.is_empty() && devices.iter().all(has_timestamps)
}

pub(super) fn open_pool(args: Args<'_>) -> Option<()> {
    let context = args.params::<ze::EventPoolOpenIpcHandle>()?.h_context.get();
    let (pool, ze) = (ze::EventPoolHandle(args.created()?), args.any_driver()?);
    // SAFETY: the driver has just opened the pool.
    let flags = query(|out| unsafe { ze.ze_event_pool_get_flags(pool, out) });
    let mut events = of_pool(context, flags.unwrap_or_default() | Flags::IPC);
    // A driver from before API 1.9 does not tell whether the pool's owner reads timestamps.
    events.refusal = flags.is_err().then_some(Untimed::UnknownObject);
    insert_pool(args, events)
}

fn of_pool(context: ze::ContextHandle, flags: Flags) -> EventDesc {
    let mut desc = EventDesc::default();
    (desc.context, desc.is_shared) = (context, flags.contains(Flags::IPC));
    if !flags.intersects(Flags::KERNEL_TIMESTAMP | Flags::KERNEL_MAPPED_TIMESTAMP) {
        desc.timestamps = HasTimestamps::No;
    }
    desc
}

fn insert_pool(args: Args<'_>, desc: EventDesc) -> Option<()> {
    let (pools, events) = (&args.registry().pools, Default::default());
    let pool = Arc::new(Pool { desc, events });
    pools.insert(args.created()?, pool).map(drop)
}

pub(super) fn hide_added_flag(args: Args<'_>) -> Option<()> {
    let params = args.params::<ze::EventPoolGetFlags>()?;
    let pool = args.registry().pools.get(params.h_event_pool.get().0)?;
    if pool.desc.timestamps == HasTimestamps::Added {
        // SAFETY: the driver has just written it.
        unsafe { params.p_flags.get().as_mut() }?.0 &= !Flags::KERNEL_TIMESTAMP.0;
    }
    Some(())
}

pub(super) fn create(args: Args<'_>) -> Option<()> {
    let (registry, handle) = (args.registry(), args.created_as(zel::HandleType::EVENT)?);
    // The program may have destroyed an earlier event of this handle with its pool.
    registry.events.remove(handle);
    let counter_based = |context, flags: u32| {
        let stamps = (CounterFlags::DEVICE_TIMESTAMP | CounterFlags::HOST_TIMESTAMP).0;
        let mut desc = of_pool(context, Flags::empty());
        if flags & stamps != 0 {
            desc.timestamps = HasTimestamps::Requested;
        }
        desc.is_counter_based = true;
        desc
    };
    let mut place = None;
    // SAFETY: the call has succeeded, so a descriptor is valid. Intel's driver also takes a null one.
    let mut desc = unsafe {
        if let Some(params) = args.params::<ze::EventCreate>() {
            let pool = registry.pools.get(params.h_event_pool.get().0)?;
            place = Some((Arc::clone(&pool), params.desc.get().as_ref()?.index));
            pool.desc
        } else if let Some(params) = args.params::<ze::EventCounterBasedCreate>() {
            let flags = params.desc.get().as_ref().map_or(0, |it| it.flags.0);
            counter_based(params.h_context.get(), flags)
        } else {
            let params = args.params::<zex::CounterBasedEventCreate2>()?;
            let flags = params.desc.get().as_ref().map_or(0, |it| it.flags.0);
            counter_based(params.h_context.get(), flags)
        }
    };
    if args.has_unknown_descriptor() {
        desc.refusal = Some(Untimed::UnknownDescriptor);
    }
    // SAFETY: it has just been made, and is released when the program destroys it, its pool or its context.
    let event = unsafe { Event::new(ze::EventHandle(handle), desc, None) };
    if let Some((pool, index)) = place {
        lock(&pool.events).insert(index, Arc::downgrade(&event));
    }
    registry.events.insert(handle, event).map(drop)
}

/// The host resets or signals an event. The driver refuses both for a counter-based event.
pub(super) fn write(args: Args<'_>) -> Option<Epilogue> {
    let event = args.object(Purpose::Event, &args.registry().events)?;
    if !event.desc().is_counter_based {
        event.write_by_host(args.id() == ApiId::zeEventHostReset);
    }
    None
}
