//! Events: the host's functions for them, and the commands that use them.

use std::sync::Arc;

use level_zero_api::ze;

use super::args::{Input, Output};
use super::handlers::Handlers;
use crate::driver::{Driver, Guard};
use crate::engine::{Clock, Goal};
use crate::objects::Event;
use crate::refusal::{NOT_READY, Result};

fn check_visible(driver: &Driver, event: &Event) -> Result {
    match driver.persona().hidden_events {
        true => event.check_host_visible(),
        false => Ok(()),
    }
}

fn await_event(driver: &Driver, state: Guard<'_>, event: ze::EventHandle, timeout: u64) -> Result {
    let event = state.events.get(event)?;
    check_visible(driver, event)?;
    let signal = Arc::clone(event.signal());
    driver.wait(state, timeout, Goal::Signal(&signal))
}

/// Reads the timestamps of an event that has been signalled.
fn stamped<T>(
    driver: &Driver,
    event: ze::EventHandle,
    read: impl FnOnce(&Event, &Clock) -> T,
) -> Result<T> {
    let state = driver.lock_and_advance();
    let event = state.events.get(event)?;
    if !driver.persona().lenient {
        event.check_timestamps()?;
    }
    if !event.signal().is_set() {
        return driver.status().and(Err(NOT_READY));
    }
    Ok(read(event, state.engine.clock()))
}

fn query_mapped(driver: &Driver, p: &ze::EventQueryKernelTimestampsExt) -> Result {
    let mapped = {
        let state = driver.state();
        let event = state.events.get(p.h_event.get())?;
        event.check_timestamps()?;
        event
            .flags()
            .contains(ze::EventPoolFlags::KERNEL_MAPPED_TIMESTAMP)
    };
    let (asked, results) = (p.p_count.read()?, p.p_results.read());
    p.p_count.write(1)?;
    let (1.., Ok(results)) = (asked, results) else {
        return Ok(());
    };
    let (stamps, [kernel_start, kernel_end]) = stamped(driver, p.h_event.get(), |event, clock| {
        (
            event.signal().stamps(clock),
            event.signal().host_stamps(clock),
        )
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
        super::submit::check_not_captured(&state, ze::CommandListHandle::NULL, &[p.h_event.get()])?;
        await_event(d, state, p.h_event.get(), p.timeout.get())
    });
    h.add(|d, p: &ze::EventQueryStatus| await_event(d, d.state(), p.h_event.get(), 0));
    h.add(|d, p: &ze::EventHostSignal| {
        let mut state = d.lock_and_advance();
        let event = state.events.get(p.h_event.get())?;
        check_visible(d, event)?;
        let signal = Arc::clone(event.resettable()?);
        state.engine.signal(&signal);
        d.wake_waiters(&state);
        d.run(&mut state);
        Ok(())
    });
    h.add(|d, p: &ze::EventHostReset| {
        let state = d.lock_and_advance();
        let event = state.events.get(p.h_event.get())?;
        check_visible(d, event)?;
        event
            .resettable()
            .map(|signal| signal.reset_by_host(d.persona().reset_clears_timestamps))
    });

    h.add(|d, p: &ze::EventQueryKernelTimestamp| {
        p.dstptr.write(stamped(d, p.h_event.get(), |it, clock| {
            it.signal().stamps(clock)
        })?)
    });
    h.add(|d, p: &ze::EventQueryTimestampsExp| {
        let stamps = stamped(d, p.h_event.get(), |it, clock| it.signal().stamps(clock))?;
        p.p_timestamps.list(&p.p_count, &[stamps])
    });
    h.add(query_mapped);

    h.add(|d, p: &ze::EventGetEventPool| {
        p.ph_event_pool
            .write(d.state().events.get(p.h_event.get())?.pool())
    });
    h.add(|d, p: &ze::EventGetSignalScope| {
        p.p_signal_scope
            .write(d.state().events.get(p.h_event.get())?.scopes()[0])
    });
    h.add(|d, p: &ze::EventGetWaitScope| {
        p.p_wait_scope
            .write(d.state().events.get(p.h_event.get())?.scopes()[1])
    });
    h.add(|d, p: &ze::EventGetCounterBasedFlags| {
        p.p_flags
            .write(d.state().events.get(p.h_event.get())?.counter_flags())
    });
}
