//! `zetTracerExp`, the tracer that older drivers carry inside.

use std::cell::Cell;
use std::ffi::c_void;
use std::sync::Arc;

use level_zero_api::{Arg, Call, ze, zet};

use super::{INVALID, UNSUPPORTED};
use crate::args::{Input, Output};
use crate::driver::Driver;
use crate::entry::Handlers;
use crate::{Result, ensure};

/// What the callbacks of all functions have in common.
type Callback = unsafe extern "C" fn(*const *mut c_void, ze::Result, *mut c_void, *mut *mut c_void);
const SLOTS: usize = size_of::<ze::Callbacks>() / size_of::<usize>();

#[derive(Clone)]
pub(crate) struct Tracer {
    data: usize,
    /// The prologues, and the epilogues.
    callbacks: [[Option<Callback>; SLOTS]; 2],
    enabled: bool,
    /// Shared with each earlier state of the tracer that a call still holds.
    in_use: Arc<()>,
}

thread_local! {
    /// Calls that a callback makes are not traced.
    static IN_CALLBACK: Cell<bool> = const { Cell::new(false) };
}

/// Runs the enabled tracers' prologues, then `perform`, then their epilogues.
pub(crate) fn around(driver: &Driver, call: &mut Call<'_>, perform: impl FnOnce(&mut Call<'_>)) {
    let Some(slot) = call.id().callback_slot().filter(|_| !IN_CALLBACK.get()) else {
        return perform(call);
    };
    let state = driver.state();
    let enabled = state.tracers.iter().filter(|(_, tracer)| tracer.enabled);
    let mut tracers: Vec<_> = enabled
        .map(|(_, tracer)| (Arc::clone(tracer), std::ptr::null_mut()))
        .collect();
    drop(state);

    let mut run = |side: usize, call: &Call<'_>| {
        IN_CALLBACK.set(true);
        for (tracer, instance) in &mut tracers {
            if let Some(callback) = tracer.callbacks[side][slot] {
                let data = std::ptr::with_exposed_provenance_mut(tracer.data);
                // SAFETY: the program set it for this function, and this is its params struct.
                unsafe {
                    callback(
                        call.raw_params(),
                        call.status().unwrap_or_default(),
                        data,
                        instance,
                    )
                };
            }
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
    // SAFETY: `ze_callbacks_t` is nothing but optional function pointers.
    let callbacks = unsafe {
        std::mem::transmute::<ze::Callbacks, [Option<Callback>; SLOTS]>(callbacks.read()?)
    };
    let mut state = driver.state();
    let tracer = state.tracers.get_mut(tracer)?;
    ensure(!tracer.enabled, INVALID)?;
    Arc::make_mut(tracer).callbacks[side] = callbacks;
    Ok(())
}

pub(super) fn register(h: &mut Handlers) {
    h.add(|d, p: &zet::TracerExpCreate| {
        ensure(d.persona.release.has_zet_tracer(), UNSUPPORTED)?;
        ensure(d.zet_tracing, ze::Result::ERROR_UNINITIALIZED)?;
        let data = p.desc.read()?.p_user_data.expose_provenance();
        let tracer = Tracer {
            data,
            callbacks: [[None; SLOTS]; 2],
            enabled: false,
            in_use: Arc::default(),
        };
        d.watch();
        p.ph_tracer
            .write(d.state().tracers.insert(Arc::new(tracer))?)
    });
    h.add(|d, p: &zet::TracerExpDestroy| {
        let mut state = d.state();
        ensure(
            !state.tracers.get(p.h_tracer.get())?.enabled,
            ze::Result::ERROR_HANDLE_OBJECT_IN_USE,
        )?;
        let tracer = state.tracers.remove(p.h_tracer.get())?;
        drop(state);
        // The program may free the tracer's data next, so calls that still use it must end first.
        while Arc::strong_count(&tracer.in_use) > 1 && !IN_CALLBACK.get() {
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
            .map(|tracer| Arc::make_mut(tracer).enabled = p.enable.get() != 0)
    });
}
