//! Command queues and their fences.

use std::sync::Arc;

use level_zero_api::{ApiId, ze};

use super::args::{Input, Output};
use super::handlers::Handlers;
use crate::driver::Driver;
use crate::engine::{Goal, Work};
use crate::handles::Handle;
use crate::objects::{Fence, QUEUES, Queue};
use crate::refusal::{Result, ensure, invalid, refuse};
use crate::state::State;

pub(super) fn new_queue(
    state: &State,
    context: ze::ContextHandle,
    device: ze::DeviceHandle,
    desc: ze::CommandQueueDesc,
) -> Result<Queue> {
    let count = QUEUES
        .get(desc.ordinal as usize)
        .ok_or(invalid("no queue group has this ordinal"))?;
    ensure(
        desc.index < *count,
        invalid("the index is beyond the queue group"),
    )?;
    Ok(Queue {
        context,
        device,
        root_index: state.devices.get(device)?.index,
        ordinal: desc.ordinal,
        index: desc.index,
        flags: desc.flags,
        mode: desc.mode,
        priority: desc.priority,
    })
}

/// Waits for all commands of a queue or an immediate command list.
pub(super) fn drain(driver: &Driver, queue: impl Handle, timeout: u64) -> Result {
    driver.wait(driver.state(), timeout, Goal::EmptyQueue(queue.address()))?;
    driver.status()
}

fn await_fence(driver: &Driver, fence: ze::FenceHandle, timeout: u64) -> Result {
    let state = driver.state();
    let signal = Arc::clone(state.fences.get(fence)?.signal());
    driver.wait(state, timeout, Goal::Signal(&signal))
}

pub(super) fn register(h: &mut Handlers) {
    h.add(|d, p: &ze::CommandQueueCreate| {
        let mut state = d.state();
        let queue = new_queue(&state, p.h_context.get(), p.h_device.get(), p.desc.read()?)?;
        p.ph_command_queue.write(state.queues.insert(queue)?)
    });
    h.add(|d, p: &ze::CommandQueueDestroy| {
        d.state().queues.remove(p.h_command_queue.get()).map(drop)
    });
    h.add(|d, p: &ze::CommandQueueExecuteCommandLists| {
        let (mut state, handle) = (d.lock_and_advance(), p.h_command_queue.get());
        let queue = *state.queues.get(handle)?;
        let fence = state
            .fences
            .get(p.h_fence.get())
            .ok()
            .map(|it| (it.queue(), Arc::clone(it.signal())));
        ensure(
            fence.as_ref().is_none_or(|it| it.0 == handle) || d.persona().lenient,
            refuse(
                ze::Result::ERROR_INVALID_SYNCHRONIZATION_OBJECT,
                "the fence is of another queue",
            ),
        )?;
        let mut work = super::submit::execution(
            &mut state,
            &queue,
            p.ph_command_lists.slice(&p.num_command_lists)?,
        )?;
        work.extend(fence.map(|(_, signal)| {
            // As on Intel's driver, a fence reports its latest submission even if the program has not reset it.
            signal.reset();
            Work::marker(ApiId::zeCommandQueueExecuteCommandLists, Some(signal))
        }));
        d.submit(state, handle.address(), &queue, work)
    });
    h.add(|d, p: &ze::CommandQueueSynchronize| drain(d, p.h_command_queue.get(), p.timeout.get()));
    h.add(|d, p: &ze::CommandQueueGetOrdinal| {
        p.p_ordinal
            .write(d.state().queues.get(p.h_command_queue.get())?.ordinal)
    });
    h.add(|d, p: &ze::CommandQueueGetIndex| {
        p.p_index
            .write(d.state().queues.get(p.h_command_queue.get())?.index)
    });
    h.add(|d, p: &ze::CommandQueueGetFlags| {
        p.p_flags
            .write(d.state().queues.get(p.h_cmd_queue.get())?.flags)
    });
    h.add(|d, p: &ze::CommandQueueGetMode| {
        p.p_mode
            .write(d.state().queues.get(p.h_cmd_queue.get())?.mode)
    });
    h.add(|d, p: &ze::CommandQueueGetPriority| {
        p.p_priority
            .write(d.state().queues.get(p.h_cmd_queue.get())?.priority)
    });

    h.add(|d, p: &ze::FenceCreate| {
        let is_signalled = p.desc.read()?.flags.contains(ze::FenceFlags::SIGNALED);
        let fence = Fence::new(p.h_command_queue.get(), is_signalled);
        p.ph_fence.write(d.state().fences.insert(fence)?)
    });
    h.add(|d, p: &ze::FenceDestroy| d.state().fences.remove(p.h_fence.get()).map(drop));
    h.add(|d, p: &ze::FenceHostSynchronize| await_fence(d, p.h_fence.get(), p.timeout.get()));
    h.add(|d, p: &ze::FenceQueryStatus| await_fence(d, p.h_fence.get(), 0));
    h.add(|d, p: &ze::FenceReset| {
        d.lock_and_advance()
            .fences
            .get(p.h_fence.get())
            .map(|fence| fence.signal().reset())
    });
}
