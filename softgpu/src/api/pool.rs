//! Event pools, and making events.

use std::ffi::c_char;

use level_zero_api::{ze, zex};

use super::args::{Chain, Input, Output};
use super::handlers::Handlers;
use crate::driver::Driver;
use crate::handles::Handle;
use crate::objects::{Event, Pool};
use crate::refusal::{Refusal, Result, ensure, invalid, unsupported};

const BAD_IPC_HANDLE: Refusal = invalid("the IPC handle is of no pool of this process");

/// The bytes of an IPC handle. It opens only in the process that made it.
fn export(driver: &Driver, id: u64) -> [c_char; 64] {
    let words = [std::process::id().into(), driver.position().into(), id].map(u64::to_ne_bytes);
    std::array::from_fn(|index| {
        words
            .as_flattened()
            .get(index)
            .map_or(0, |&byte| byte as c_char)
    })
}

fn import(driver: &Driver, bytes: [c_char; 64]) -> Result<u64> {
    let id = u64::from_ne_bytes(bytes.map(|byte| byte as u8).as_chunks().0[2]);
    ensure(bytes == export(driver, id), BAD_IPC_HANDLE).map(|()| id)
}

pub(super) fn has_counter_based(driver: &Driver) -> bool {
    driver.persona().release.name() >= "24.05"
}

fn create_counter_based(
    driver: &Driver,
    flags: ze::EventCounterBasedFlags,
    scopes: [ze::EventScopeFlags; 2],
) -> Result<ze::EventHandle> {
    driver
        .state()
        .events
        .insert(Event::counter_based(flags, scopes)?)
}

pub(super) fn register(h: &mut Handlers) {
    h.add(|d, p: &ze::EventPoolCreate| {
        let counter = p
            .desc
            .extension::<ze::EventPoolCounterBasedExpDesc>()
            .filter(|_| has_counter_based(d));
        let counter = counter
            .map(|it| ze::EventCounterBasedFlags(it.flags.0.max(1)))
            .unwrap_or_default();
        let pool = Pool::new(p.h_context.get(), p.desc.read()?, counter)?;
        p.ph_event_pool.write(d.state().pools.insert(pool)?)
    });
    h.add(|d, p: &ze::EventPoolDestroy| d.state().pools.remove(p.h_event_pool.get()).map(drop));
    h.add(|d, p: &ze::EventPoolGetContextHandle| {
        p.ph_context
            .write(d.state().pools.get(p.h_event_pool.get())?.context())
    });
    h.add(|d, p: &ze::EventPoolGetFlags| {
        p.p_flags
            .write(d.state().pools.get(p.h_event_pool.get())?.flags())
    });

    h.add(|d, p: &ze::EventPoolGetIpcHandle| {
        let pool = p.h_event_pool.get();
        ensure(
            d.state()
                .pools
                .get(pool)?
                .flags()
                .contains(ze::EventPoolFlags::IPC),
            unsupported("the pool is not for IPC"),
        )?;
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
            .filter(|it| it.flags().contains(ze::EventPoolFlags::IPC));
        let pool = original.ok_or(BAD_IPC_HANDLE)?.reopen(p.h_context.get());
        p.ph_event_pool.write(state.pools.insert(pool)?)
    });
    h.add(|d, p: &ze::EventPoolCloseIpcHandle| {
        let mut state = d.state();
        ensure(
            state.pools.get(p.h_event_pool.get())?.is_imported(),
            invalid("the pool was not opened from an IPC handle"),
        )?;
        state.pools.remove(p.h_event_pool.get()).map(drop)
    });

    h.add(|d, p: &ze::EventCreate| {
        let (mut state, desc) = (d.state(), p.desc.read()?);
        let pool = state.pools.get(p.h_event_pool.get())?;
        let event = pool.create_event(
            p.h_event_pool.get(),
            desc,
            d.persona().reset_clears_timestamps,
        )?;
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
