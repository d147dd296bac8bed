//! `zetTracerExp`, the tracer that older drivers carry inside.

use std::cell::Cell;

use std::sync::Arc;

use level_zero_api::{Arg, Call, ze, zet};

use super::args::{Input, Output};
use super::handlers::Handlers;
use crate::driver::Driver;
use crate::objects::Tracer;
use crate::refusal::{Result, ensure, refuse, unsupported};

thread_local! {
    /// Calls that a callback makes are not traced.
    static IN_CALLBACK: Cell<bool> = const { Cell::new(false) };
}

/// Runs the enabled tracers' prologues, then `perform`, then their epilogues.
pub(crate) fn with_tracers(
    driver: &Driver,
    call: &mut Call<'_>,
    perform: impl FnOnce(&mut Call<'_>),
) {
    if call.id().callback_slot().is_none() || IN_CALLBACK.get() {
        return perform(call);
    }
    let state = driver.state();
    let enabled = state
        .tracers
        .iter()
        .filter(|(_, tracer)| tracer.is_enabled());
    let mut tracers: Vec<_> = enabled
        .map(|(_, tracer)| (Arc::clone(tracer), std::ptr::null_mut()))
        .collect();
    drop(state);

    let mut run = |side: usize, call: &Call<'_>| {
        IN_CALLBACK.set(true);
        for (tracer, instance) in &mut tracers {
            tracer.run(side, call, instance);
        }
        IN_CALLBACK.set(false);
    };
    run(0, call);
    perform(call);
    run(1, call);
}

fn set_callbacks(
    driver: &Driver,
    tracer: zet::TracerExpHandle,
    side: usize,
    callbacks: &Arg<*mut ze::Callbacks>,
) -> Result {
    Arc::make_mut(driver.state().tracers.get_mut(tracer)?).set_callbacks(side, callbacks.read()?)
}

pub(super) fn register(h: &mut Handlers) {
    h.add(|d, p: &zet::TracerExpCreate| {
        ensure(
            d.persona().release.has_zet_tracer(),
            unsupported("this release has no zetTracerExp"),
        )?;
        ensure(
            d.has_zet_tracing(),
            refuse(
                ze::Result::ERROR_UNINITIALIZED,
                "ZET_ENABLE_API_TRACING_EXP is not 1",
            ),
        )?;
        let tracer = Tracer::new(p.desc.read()?.p_user_data);
        d.watch();
        p.ph_tracer
            .write(d.state().tracers.insert(Arc::new(tracer))?)
    });
    h.add(|d, p: &zet::TracerExpDestroy| {
        let mut state = d.state();
        ensure(
            !state.tracers.get(p.h_tracer.get())?.is_enabled(),
            refuse(
                ze::Result::ERROR_HANDLE_OBJECT_IN_USE,
                "the tracer is enabled",
            ),
        )?;
        let tracer = state.tracers.remove(p.h_tracer.get())?;
        drop(state);
        // The program may free the tracer's data next, so calls that still use it must end first.
        while tracer.is_in_use() && !IN_CALLBACK.get() {
            std::thread::yield_now();
        }
        Ok(())
    });
    h.add(|d, p: &zet::TracerExpSetPrologues| set_callbacks(d, p.h_tracer.get(), 0, &p.p_core_cbs));
    h.add(|d, p: &zet::TracerExpSetEpilogues| set_callbacks(d, p.h_tracer.get(), 1, &p.p_core_cbs));
    h.add(|d, p: &zet::TracerExpSetEnabled| {
        d.state()
            .tracers
            .get_mut(p.h_tracer.get())
            .map(|tracer| Arc::make_mut(tracer).set_enabled(p.enable.get() != 0))
    });
}
