//! Event pools, and making events.

use level_zero_api::{ze, zex};

use super::args::{Chain, Input, Output};
use super::handlers::Handlers;
use crate::driver::Driver;
use crate::objects::{Event, Pool};
use crate::refusal::Result;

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
