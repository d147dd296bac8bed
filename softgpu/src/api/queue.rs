//! Command queues and their fences.

use std::sync::Arc;

use level_zero_api::{ApiId, ze};

use super::INVALID;
use super::device::QUEUES;
use crate::args::{Input, Output};
use crate::driver::Driver;
use crate::engine::{Signal, Work};
use crate::entry::Handlers;
use crate::handles::Handle;
use crate::state::State;
use crate::{Result, ensure};

/// Where work runs: a command queue, or the queue inside an immediate list.
#[derive(Clone, Copy)]
pub(crate) struct Queue {
    pub(super) context: ze::ContextHandle,
    pub(super) device: ze::DeviceHandle,
    pub(super) root_index: u32,
    pub(super) ordinal: u32,
    pub(super) index: u32,
    pub(super) flags: ze::CommandQueueFlags,
    pub(super) mode: ze::CommandQueueMode,
    pub(super) priority: ze::CommandQueuePriority,
}

impl Queue {
    pub(super) fn new(
        state: &State,
        context: ze::ContextHandle,
        device: ze::DeviceHandle,
        desc: ze::CommandQueueDesc,
    ) -> Result<Self> {
        let ze::CommandQueueDesc {
            ordinal,
            index,
            flags,
            mode,
            priority,
            ..
        } = desc;
        ensure(
            QUEUES
                .get(ordinal as usize)
                .is_some_and(|&count| index < count),
            INVALID,
        )?;
        let root_index = state.devices.get(device)?.index;
        Ok(Self {
            context,
            device,
            root_index,
            ordinal,
            index,
            flags,
            mode,
            priority,
        })
    }

    pub(super) fn is_synchronous(&self) -> bool {
        self.mode == ze::CommandQueueMode::SYNCHRONOUS
    }
}

pub(crate) struct Fence {
    queue: ze::CommandQueueHandle,
    signal: Arc<Signal>,
}

/// Waits for all that a queue or an immediate list was given.
pub(super) fn drain(driver: &Driver, queue: impl Handle, timeout: u64) -> Result {
    driver.wait(driver.state(), timeout, |state| {
        state.engine.backlog(queue.address()) == 0
    })?;
    driver.status()
}

fn await_fence(driver: &Driver, fence: ze::FenceHandle, timeout: u64) -> Result {
    let state = driver.state();
    let signal = Arc::clone(&state.fences.get(fence)?.signal);
    driver.wait(state, timeout, |_| signal.is_set())
}

pub(super) fn register(h: &mut Handlers) {
    h.add(|d, p: &ze::CommandQueueCreate| {
        let mut state = d.state();
        let queue = Queue::new(&state, p.h_context.get(), p.h_device.get(), p.desc.read()?)?;
        p.ph_command_queue.write(state.queues.insert(queue)?)
    });
    h.add(|d, p: &ze::CommandQueueDestroy| {
        d.state().queues.remove(p.h_command_queue.get()).map(drop)
    });
    h.add(|d, p: &ze::CommandQueueExecuteCommandLists| {
        let (mut state, handle) = (d.present(), p.h_command_queue.get());
        let queue = *state.queues.get(handle)?;
        let fence = state
            .fences
            .get(p.h_fence.get())
            .ok()
            .map(|it| (it.queue, Arc::clone(&it.signal)));
        ensure(
            fence.as_ref().is_none_or(|it| it.0 == handle),
            ze::Result::ERROR_INVALID_SYNCHRONIZATION_OBJECT,
        )?;
        let mut work = super::list::execution(
            &mut state,
            &queue,
            p.ph_command_lists.slice(&p.num_command_lists)?,
        )?;
        work.extend(fence.map(|(_, signal)| {
            // As on Intel's driver, a fence tells of its latest work even if nobody has reset it.
            signal.reset();
            Work::marker(ApiId::zeCommandQueueExecuteCommandLists, Some(signal))
        }));
        d.submit(
            state,
            handle.address(),
            queue.root_index,
            work,
            queue.is_synchronous(),
        )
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
        let signal = Arc::new(Signal::default());
        if p.desc.read()?.flags.contains(ze::FenceFlags::SIGNALED) {
            signal.set(0);
        }
        p.ph_fence.write(d.state().fences.insert(Fence {
            queue: p.h_command_queue.get(),
            signal,
        })?)
    });
    h.add(|d, p: &ze::FenceDestroy| d.state().fences.remove(p.h_fence.get()).map(drop));
    h.add(|d, p: &ze::FenceHostSynchronize| await_fence(d, p.h_fence.get(), p.timeout.get()));
    h.add(|d, p: &ze::FenceQueryStatus| await_fence(d, p.h_fence.get(), 0));
    h.add(|d, p: &ze::FenceReset| {
        d.present()
            .fences
            .get(p.h_fence.get())
            .map(|fence| fence.signal.reset())
    });
}
