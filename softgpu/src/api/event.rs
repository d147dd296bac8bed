//! Events, as the host and the lists use them.

use std::sync::{Arc, MutexGuard};

use level_zero_api::ze;

use super::{INVALID, UNSUPPORTED};
use crate::args::{Input, Output};
use crate::driver::Driver;
use crate::engine::{Clock, Signal};
use crate::entry::Handlers;
use crate::state::State;
use crate::{Result, ensure};

const UNFIT: ze::Result = ze::Result::ERROR_INVALID_SYNCHRONIZATION_OBJECT;

#[derive(Clone)]
pub(crate) struct Pool {
    pub(super) context: ze::ContextHandle,
    pub(super) flags: ze::EventPoolFlags,
    pub(super) count: u32,
    /// Empty unless its events are counter-based.
    pub(super) counter: ze::EventCounterBasedFlags,
    /// The state behind each index of an IPC pool.
    pub(super) shared: Option<Arc<[Arc<Signal>]>>,
    pub(super) imported: bool,
}

pub(crate) struct Event {
    pool: ze::EventPoolHandle,
    flags: ze::EventPoolFlags,
    counter: ze::EventCounterBasedFlags,
    scopes: [ze::EventScopeFlags; 2],
    /// A counter-based event takes a new one for each command, and earlier waits keep the old one.
    pub(super) signal: Arc<Signal>,
    /// What `signal` was before, while it is that of a command that was appended and not yet submitted.
    pub(super) previous: Option<Arc<Signal>>,
}

impl Event {
    pub(super) fn new(
        pool: ze::EventPoolHandle,
        flags: ze::EventPoolFlags,
        counter: ze::EventCounterBasedFlags,
        scopes: [ze::EventScopeFlags; 2],
        shared: Option<Arc<Signal>>,
    ) -> Self {
        let signal = shared.unwrap_or_default();
        if !counter.is_empty() {
            signal.set(0);
        }
        Self {
            pool,
            flags,
            counter,
            scopes,
            signal,
            previous: None,
        }
    }

    /// Its state, unless it is counter-based, which nothing but its commands may set or reset.
    pub(super) fn resettable(&self) -> Option<&Arc<Signal>> {
        self.counter.is_empty().then_some(&self.signal)
    }

    /// Whether a graph that signals it does so only for its own commands.
    pub(super) fn stays_in_graph(&self) -> bool {
        !self.counter.is_empty()
            && !self
                .counter
                .contains(ze::EventCounterBasedFlags::GRAPH_EXTERNAL)
    }

    /// Fails unless a list of this kind may signal it.
    pub(super) fn check_list(&self, in_order: bool) -> Result {
        ensure(in_order || self.counter.is_empty(), INVALID)
    }

    /// A command that will signal it is being submitted. It is to set what this returns.
    pub(super) fn submit(&mut self) -> Arc<Signal> {
        self.arm();
        self.previous = None;
        Arc::clone(&self.signal)
    }

    /// A command that will signal it is being appended.
    pub(super) fn arm(&mut self) {
        if !self.counter.is_empty() && self.previous.is_none() {
            self.previous = Some(std::mem::take(&mut self.signal));
        }
    }

    pub(super) fn check_timestamps(&self) -> Result {
        use ze::EventPoolFlags as Flags;
        ensure(
            self.flags
                .intersects(Flags::KERNEL_TIMESTAMP | Flags::KERNEL_MAPPED_TIMESTAMP),
            UNFIT,
        )
    }

    fn check_visible(&self, driver: &Driver) -> Result {
        ensure(
            !driver.persona.hidden_events || self.flags.contains(ze::EventPoolFlags::HOST_VISIBLE),
            UNFIT,
        )
    }
}

fn await_event(
    driver: &Driver,
    state: MutexGuard<'_, State>,
    event: ze::EventHandle,
    timeout: u64,
) -> Result {
    let event = state.events.get(event)?;
    event.check_visible(driver)?;
    let signal = Arc::clone(&event.signal);
    driver.wait(state, timeout, |_| signal.is_set())
}

/// Reads the stamps of an event that has been signalled.
fn stamped<T>(
    driver: &Driver,
    event: ze::EventHandle,
    read: impl FnOnce(&Event, &Clock) -> T,
) -> Result<T> {
    let state = driver.present();
    let event = state.events.get(event)?;
    event.check_timestamps()?;
    if !event.signal.is_set() {
        return driver.status().and(Err(ze::Result::NOT_READY));
    }
    Ok(read(event, &state.engine.clock))
}

fn query_mapped(driver: &Driver, p: &ze::EventQueryKernelTimestampsExt) -> Result {
    let mapped = {
        let state = driver.state();
        let event = state.events.get(p.h_event.get())?;
        event.check_timestamps()?;
        event
            .flags
            .contains(ze::EventPoolFlags::KERNEL_MAPPED_TIMESTAMP)
    };
    let (asked, results) = (p.p_count.read()?, p.p_results.read());
    p.p_count.write(1)?;
    let (1.., Ok(results)) = (asked, results) else {
        return Ok(());
    };
    let (stamps, [kernel_start, kernel_end]) = stamped(driver, p.h_event.get(), |event, clock| {
        (event.signal.stamps(clock), event.signal.host_stamps(clock))
    })?;
    let data = ze::SynchronizedTimestampDataExt {
        kernel_start,
        kernel_end,
    };
    // SAFETY: each buffer is null, or has room for the count that the caller gave.
    unsafe {
        if !results.p_kernel_timestamps_buffer.is_null() {
            results.p_kernel_timestamps_buffer.write(stamps);
        }
        if mapped && !results.p_synchronized_timestamps_buffer.is_null() {
            results
                .p_synchronized_timestamps_buffer
                .write(ze::SynchronizedTimestampResultExt {
                    global: data,
                    context: data,
                });
        }
    }
    Ok(())
}

pub(super) fn register(h: &mut Handlers) {
    h.add(|d, p: &ze::EventDestroy| d.state().events.remove(p.h_event.get()).map(drop));
    h.add(|d, p: &ze::EventHostSynchronize| {
        let state = d.state();
        super::graph::check_outside(&state, ze::CommandListHandle::NULL, &[p.h_event.get()])?;
        await_event(d, state, p.h_event.get(), p.timeout.get())
    });
    h.add(|d, p: &ze::EventQueryStatus| await_event(d, d.state(), p.h_event.get(), 0));
    h.add(|d, p: &ze::EventHostSignal| {
        let mut state = d.present();
        let event = state.events.get(p.h_event.get())?;
        event.check_visible(d)?;
        event
            .resettable()
            .ok_or(UNSUPPORTED)?
            .set_by_host(state.engine.clock.now());
        d.tell_waiters(&state);
        d.run(&mut state);
        Ok(())
    });
    h.add(|d, p: &ze::EventHostReset| {
        let state = d.present();
        let event = state.events.get(p.h_event.get())?;
        event.check_visible(d)?;
        event
            .resettable()
            .map(|signal| signal.reset_by_host(d.persona.reset_clears_timestamps))
            .ok_or(UNSUPPORTED)
    });

    h.add(|d, p: &ze::EventQueryKernelTimestamp| {
        p.dstptr.write(stamped(d, p.h_event.get(), |it, clock| {
            it.signal.stamps(clock)
        })?)
    });
    h.add(|d, p: &ze::EventQueryTimestampsExp| {
        let stamps = stamped(d, p.h_event.get(), |it, clock| it.signal.stamps(clock))?;
        p.p_timestamps.list(&p.p_count, &[stamps])
    });
    h.add(query_mapped);

    h.add(|d, p: &ze::EventGetEventPool| {
        p.ph_event_pool
            .write(d.state().events.get(p.h_event.get())?.pool)
    });
    h.add(|d, p: &ze::EventGetSignalScope| {
        p.p_signal_scope
            .write(d.state().events.get(p.h_event.get())?.scopes[0])
    });
    h.add(|d, p: &ze::EventGetWaitScope| {
        p.p_wait_scope
            .write(d.state().events.get(p.h_event.get())?.scopes[1])
    });
    h.add(|d, p: &ze::EventGetCounterBasedFlags| {
        p.p_flags
            .write(d.state().events.get(p.h_event.get())?.counter)
    });
}
