//! Event pools, and making events.

use std::sync::Arc;

use level_zero_api::{ze, zex};

use super::event::{Event, Pool};
use super::{INVALID, UNSUPPORTED, export, import};
use crate::args::{Chain, Input, Output};
use crate::driver::Driver;
use crate::engine::Signal;
use crate::entry::Handlers;
use crate::handles::Handle;
use crate::{Result, ensure};

/// Shared pools hold a state for each index from the start, so their size has a limit.
const MAX_SHARED_EVENTS: u32 = 1 << 20;

pub(super) fn has_counter_based(driver: &Driver) -> bool {
    driver.persona.release.name() >= "24.05"
}

fn create_counter_based(
    driver: &Driver,
    flags: ze::EventCounterBasedFlags,
    scopes: [ze::EventScopeFlags; 2],
) -> Result<ze::EventHandle> {
    use ze::EventCounterBasedFlags as Flags;
    let stamps = Flags::DEVICE_TIMESTAMP | Flags::HOST_TIMESTAMP;
    ensure(
        !(flags.contains(stamps) || flags.contains(Flags::IPC) && flags.intersects(stamps)),
        INVALID,
    )?;
    let equivalents = [
        (Flags::HOST_VISIBLE, ze::EventPoolFlags::HOST_VISIBLE),
        (
            Flags::DEVICE_TIMESTAMP,
            ze::EventPoolFlags::KERNEL_TIMESTAMP,
        ),
        (
            Flags::HOST_TIMESTAMP,
            ze::EventPoolFlags::KERNEL_MAPPED_TIMESTAMP,
        ),
    ];
    let set = equivalents
        .into_iter()
        .filter(|(flag, _)| flags.contains(*flag));
    let pool_flags = set.fold(ze::EventPoolFlags::empty(), |all, (_, flag)| all | flag);
    let lists = Flags::IMMEDIATE | Flags::NON_IMMEDIATE;
    let flags = if flags.intersects(lists) {
        flags
    } else {
        flags | Flags::IMMEDIATE
    };
    driver.state().events.insert(Event::new(
        ze::EventPoolHandle::NULL,
        pool_flags,
        flags,
        scopes,
        None,
    ))
}

pub(super) fn register(h: &mut Handlers) {
    h.add(|d, p: &ze::EventPoolCreate| {
        use ze::EventPoolFlags as Flags;
        let ze::EventPoolDesc { flags, count, .. } = p.desc.read()?;
        ensure(count > 0, ze::Result::ERROR_INVALID_SIZE)?;
        let is_shared = flags.contains(Flags::IPC);
        ensure(
            !is_shared || count <= MAX_SHARED_EVENTS,
            ze::Result::ERROR_OUT_OF_HOST_MEMORY,
        )?;
        let counter = p
            .desc
            .extension::<ze::EventPoolCounterBasedExpDesc>()
            .filter(|_| has_counter_based(d));
        let counter = counter
            .map(|it| ze::EventCounterBasedFlags(it.flags.0.max(1)))
            .unwrap_or_default();
        ensure(!is_shared || counter.is_empty(), UNSUPPORTED)?;
        let shared = is_shared.then(|| (0..count).map(|_| Arc::new(Signal::default())).collect());
        let pool = Pool {
            context: p.h_context.get(),
            flags,
            count,
            counter,
            shared,
            imported: false,
        };
        p.ph_event_pool.write(d.state().pools.insert(pool)?)
    });
    h.add(|d, p: &ze::EventPoolDestroy| d.state().pools.remove(p.h_event_pool.get()).map(drop));
    h.add(|d, p: &ze::EventPoolGetContextHandle| {
        p.ph_context
            .write(d.state().pools.get(p.h_event_pool.get())?.context)
    });
    h.add(|d, p: &ze::EventPoolGetFlags| {
        p.p_flags
            .write(d.state().pools.get(p.h_event_pool.get())?.flags)
    });

    h.add(|d, p: &ze::EventPoolGetIpcHandle| {
        let pool = p.h_event_pool.get();
        ensure(d.state().pools.get(pool)?.shared.is_some(), UNSUPPORTED)?;
        p.ph_ipc.write(ze::IpcEventPoolHandle {
            data: export(d, pool.address() as u64),
        })
    });
    h.add(|d, p: &ze::EventPoolPutIpcHandle| import(d, p.h_ipc.get().data).map(drop));
    h.add(|d, p: &ze::EventPoolOpenIpcHandle| {
        let (mut state, address) = (d.state(), import(d, p.h_ipc.get().data)?);
        let original = state
            .pools
            .get(Handle::from_address(address as usize))
            .ok()
            .filter(|it| it.shared.is_some());
        let pool = Pool {
            context: p.h_context.get(),
            imported: true,
            ..original.ok_or(INVALID)?.clone()
        };
        p.ph_event_pool.write(state.pools.insert(pool)?)
    });
    h.add(|d, p: &ze::EventPoolCloseIpcHandle| {
        let mut state = d.state();
        ensure(state.pools.get(p.h_event_pool.get())?.imported, INVALID)?;
        state.pools.remove(p.h_event_pool.get()).map(drop)
    });

    h.add(|d, p: &ze::EventCreate| {
        let (mut state, desc) = (d.state(), p.desc.read()?);
        let pool = state.pools.get(p.h_event_pool.get())?;
        ensure(desc.index < pool.count, INVALID)?;
        let shared = pool
            .shared
            .as_ref()
            .map(|signals| Arc::clone(&signals[desc.index as usize]));
        // Whoever has opened the pool must find what its owner has signalled.
        if let Some(signal) = shared.as_ref().filter(|_| !pool.imported) {
            signal.reset_by_host(d.persona.reset_clears_timestamps);
        }
        let event = Event::new(
            p.h_event_pool.get(),
            pool.flags,
            pool.counter,
            [desc.signal, desc.wait],
            shared,
        );
        p.ph_event.write(state.events.insert(event)?)
    });
    h.add(|d, p: &ze::EventCounterBasedCreate| {
        let desc = p.desc.read()?;
        p.ph_event.write(create_counter_based(
            d,
            desc.flags,
            [desc.signal, desc.wait],
        )?)
    });
    h.add(|d, p: &zex::CounterBasedEventCreate2| {
        let desc = p.desc.read()?;
        let flags = ze::EventCounterBasedFlags(desc.flags.0);
        p.ph_event.write(create_counter_based(
            d,
            flags,
            [desc.signal_scope, desc.wait_scope],
        )?)
    });
}
