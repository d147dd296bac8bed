//! The making of event pools and events, and the host's writes of an event.

use std::sync::{Arc, Mutex};

use level_zero::{query, ze, zel, zex};

use super::arguments::Arguments;
use crate::record::Untimed;
use crate::registry::Pool;
use crate::thread::lock;
use crate::track::{Event, EventDesc, HasTimestamps};

const TIMESTAMPS: ze::EventPoolFlags = ze::EventPoolFlags(
    ze::EventPoolFlags::KERNEL_TIMESTAMP.0 | ze::EventPoolFlags::KERNEL_MAPPED_TIMESTAMP.0,
);

/// The program's descriptor of a pool, and the one with timestamps that the driver gets.
pub(super) struct ChangedDesc {
    passed: *const ze::EventPoolDesc,
    _changed: Box<ze::EventPoolDesc>,
}

/// Gives a plain pool timestamps, so that its events can time the commands that signal them.
///
/// # Safety
///
/// The call must be about to be made, and the result must outlive it.
pub(super) unsafe fn add_timestamps(arguments: Arguments<'_, '_>) -> Option<ChangedDesc> {
    let (params, registry) = (
        arguments.call().params::<ze::EventPoolCreate>()?,
        arguments.registry(),
    );
    // SAFETY: the driver reads the descriptor, and that many devices, unless they are null.
    let (desc, devices) = unsafe {
        let (devices, count) = (params.ph_devices.get(), params.num_devices.get() as usize);
        let devices = if devices.is_null() {
            &[]
        } else {
            std::slice::from_raw_parts(devices, count)
        };
        (*params.desc.get().as_ref()?, devices)
    };
    // Any other flag, or any descriptor in the chain, makes the pool more than a plain one.
    let is_plain = desc.flags.0 & !ze::EventPoolFlags::HOST_VISIBLE.0 == 0 && desc.p_next.is_null();
    if !is_plain || arguments.collector().is_finished() {
        return None;
    }
    let mut devices = devices.to_vec();
    if devices.is_empty() {
        let driver = registry.context_drivers.get(params.h_context.get());
        let drivers = driver.map_or_else(|| registry.drivers(), |it| vec![*it]);
        let all = drivers
            .iter()
            .flat_map(|it| it.devices().unwrap_or_default());
        devices.extend(all.map(|it| it.handle()));
    }
    let has_timestamps = |&device| {
        registry
            .device(device)
            .is_some_and(|it| it.has_timestamps())
    };
    if devices.is_empty() || !devices.iter().all(has_timestamps) {
        return None;
    }
    let flags = desc.flags | ze::EventPoolFlags::KERNEL_TIMESTAMP;
    let (passed, changed) = (
        params.desc.get(),
        Box::new(ze::EventPoolDesc { flags, ..desc }),
    );
    // SAFETY: the descriptor outlives the call, and every device of the pool has timestamps.
    unsafe { params.desc.set(&raw const *changed) };
    Some(ChangedDesc {
        passed,
        _changed: changed,
    })
}

/// # Safety
///
/// The call must have ended, and `changed` must be its own.
pub(super) unsafe fn create_pool(
    arguments: Arguments<'_, '_>,
    changed: Option<ChangedDesc>,
) -> Option<()> {
    let params = arguments.call().params::<ze::EventPoolCreate>()?;
    if let Some(changed) = &changed {
        // SAFETY: it is the program's own argument.
        unsafe { params.desc.set(changed.passed) };
    }
    let pool = ze::EventPoolHandle(arguments.created()?);
    // SAFETY: the call has succeeded, so its descriptor is valid.
    let desc = unsafe { params.desc.get().as_ref() }?;
    let mut events = of_pool(params.h_context.get(), pool, desc.flags);
    if changed.is_some() {
        events.timestamps = HasTimestamps::Added;
    }
    if arguments.has_unknown_descriptor() {
        events.refusal = Some(Untimed::UnknownDescriptor);
    } else {
        // The spec extends a pool only to make it counter-based.
        events.is_counter_based = !desc.p_next.is_null();
    }
    insert_pool(arguments, events);
    Some(())
}

/// # Safety
///
/// The call must have opened or made a pool.
pub(super) unsafe fn open_pool(arguments: Arguments<'_, '_>) -> Option<()> {
    let params = arguments.call().params::<ze::EventPoolOpenIpcHandle>()?;
    let (pool, driver) = (
        ze::EventPoolHandle(arguments.created()?),
        *arguments.registry().drivers().first()?,
    );
    // SAFETY: the caller's promise. Under a loader, the call finds its own way to the pool's driver.
    let flags = query(|out| unsafe { driver.ze_event_pool_get_flags(pool, out) });
    let mut events = of_pool(
        params.h_context.get(),
        pool,
        flags.unwrap_or_default() | ze::EventPoolFlags::IPC,
    );
    if flags.is_err() {
        // A driver from before API 1.9 does not tell whether the pool's owner reads timestamps.
        events.refusal = Some(Untimed::UnknownObject);
    }
    insert_pool(arguments, events);
    Some(())
}

fn of_pool(
    context: ze::ContextHandle,
    pool: ze::EventPoolHandle,
    flags: ze::EventPoolFlags,
) -> EventDesc {
    EventDesc {
        context,
        pool,
        timestamps: match flags.intersects(TIMESTAMPS) {
            true => HasTimestamps::Requested,
            false => HasTimestamps::No,
        },
        is_counter_based: false,
        is_shared: flags.contains(ze::EventPoolFlags::IPC),
        refusal: None,
    }
}

fn insert_pool(arguments: Arguments<'_, '_>, desc: EventDesc) {
    let events = Mutex::default();
    arguments
        .registry()
        .pools
        .insert(desc.pool, Arc::new(Pool { desc, events }));
}

/// # Safety
///
/// The call must have succeeded.
pub(super) unsafe fn hide_added_flag(arguments: Arguments<'_, '_>) -> Option<()> {
    let params = arguments.call().params::<ze::EventPoolGetFlags>()?;
    if arguments
        .registry()
        .pools
        .get(params.h_event_pool.get())?
        .desc
        .timestamps
        == HasTimestamps::Added
    {
        // SAFETY: the driver has just written it.
        unsafe { params.p_flags.get().as_mut() }?.0 &= !ze::EventPoolFlags::KERNEL_TIMESTAMP.0;
    }
    Some(())
}

/// # Safety
///
/// The call must have made or opened an event.
pub(super) unsafe fn create(arguments: Arguments<'_, '_>) -> Option<()> {
    let (call, registry) = (arguments.call(), arguments.registry());
    let handle = ze::EventHandle(arguments.created()?);
    // The program may have destroyed an earlier event of this handle out of our sight.
    registry.events.remove(handle).inspect(|it| it.release());
    let counter_based = |context, flags: u32| {
        use ze::EventCounterBasedFlags as Flags;
        let mut pool_flags = ze::EventPoolFlags::empty();
        if flags & (Flags::DEVICE_TIMESTAMP | Flags::HOST_TIMESTAMP).0 != 0 {
            pool_flags = TIMESTAMPS;
        }
        EventDesc {
            is_counter_based: true,
            ..of_pool(context, ze::EventPoolHandle::NULL, pool_flags)
        }
    };
    // SAFETY: the caller's promise, so a descriptor is valid. Intel's driver also takes a null one.
    let (mut desc, next) = unsafe {
        if let Some(params) = call.params::<ze::EventCreate>() {
            let pool = registry.pools.get(params.h_event_pool.get())?;
            lock(&pool.events).insert(handle);
            (pool.desc, params.desc.get().as_ref().map(|it| it.p_next))
        } else if let Some(params) = call.params::<ze::EventCounterBasedCreate>() {
            let desc = params.desc.get().as_ref();
            (
                counter_based(params.h_context.get(), desc.map_or(0, |it| it.flags.0)),
                desc.map(|it| it.p_next),
            )
        } else {
            let params = call.params::<zex::CounterBasedEventCreate2>()?;
            let desc = params.desc.get().as_ref();
            (
                counter_based(params.h_context.get(), desc.map_or(0, |it| it.flags.0)),
                desc.map(|it| it.p_next),
            )
        }
    };
    if next.is_some_and(|it| !it.is_null()) && arguments.has_unknown_descriptor() {
        desc.refusal = Some(Untimed::UnknownDescriptor);
    }
    // SAFETY: it has just been made, and is released when the program destroys it, its pool or its context.
    unsafe {
        arguments.note_handle(zel::HandleType::EVENT, handle.0);
        registry.events.insert(handle, Event::new(handle, desc));
    }
    Some(())
}

pub(super) fn write_by_host(arguments: Arguments<'_, '_>) {
    let (reset, signal) = (
        arguments.call().params::<ze::EventHostReset>(),
        arguments.call().params::<ze::EventHostSignal>(),
    );
    let handle = reset
        .map(|it| it.h_event.get())
        .or(signal.map(|it| it.h_event.get()));
    let event = handle.and_then(|it| arguments.known_event(arguments.to_loader_handle(it.0)));
    // The driver refuses both calls for a counter-based event.
    match event.filter(|it| !it.desc().is_counter_based) {
        Some(event) if reset.is_some() => event.reset_by_host(),
        Some(event) => event.overwrite_by_host(),
        None => {}
    }
}
