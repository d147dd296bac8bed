//! Sharing memory and events with other processes.
//!
//! An object is private until its first IPC handle is asked for. It then moves into a [`SharedFile`], which
//! it keeps for as long as it lives. So putting a handle has nothing to release.

use std::ffi::c_void;
use std::sync::Arc;

use level_zero_api::ze;

use super::args::Output;
use super::handlers::{Handlers, alike};
use crate::driver::Driver;
use crate::objects::{Event, Pool};
use crate::os::{Content, IpcHandle, SharedFile};
use crate::refusal::{Result, ensure, invalid};

fn export_memory(driver: &Driver, pointer: *const c_void) -> Result<ze::IpcMemHandle> {
    let is_shared = driver.state().memory.is_shared(pointer);
    let runtime = driver
        .runtime()
        .filter(|it| !is_shared && it.check_open().is_ok());
    let _no_kernels = runtime.map(|it| it.take_turn());
    // SAFETY: no kernel runs, and copies run under the lock. The program's own writes are a documented limit.
    let data = unsafe { driver.state().memory.export(pointer) }?.bytes();
    Ok(ze::IpcMemHandle { data })
}

fn register_memory(h: &mut Handlers) {
    alike!(h, ze::MemGetIpcHandle, ze::MemGetIpcHandleWithProperties => |d, p| {
        p.p_ipc_handle.write(export_memory(d, p.ptr.get())?)
    });
    h.add(|_, p: &ze::MemPutIpcHandle| IpcHandle::from_bytes(p.handle.get().data).map(drop));
    h.add(|d, p: &ze::MemOpenIpcHandle| {
        let handle = IpcHandle::from_bytes(p.handle.get().data)?;
        let owner = (p.h_context.get(), p.h_device.get());
        p.pptr.write(d.state().memory.import(handle, owner)?)
    });
    h.add(|d, p: &ze::MemCloseIpcHandle| {
        let mut state = d.state();
        let refusal = invalid("the memory was not opened from an IPC handle");
        ensure(state.memory.is_imported(p.ptr.get()), refusal)?;
        state.free(Some(p.h_context.get()), p.ptr.get())
    });
    h.add(|_, p: &ze::MemGetFileDescriptorFromIpcHandleExp| {
        p.p_handle
            .write(IpcHandle::from_bytes(p.ipc_handle.get().data)?.descriptor())
    });
    h.add(|_, p: &ze::MemGetIpcHandleFromFileDescriptorExp| {
        let data = IpcHandle::of_descriptor(p.handle.get())?.bytes();
        p.p_ipc_handle.write(ze::IpcMemHandle { data })
    });
}

fn register_events(h: &mut Handlers) {
    h.add(|d, p: &ze::EventPoolGetIpcHandle| {
        let state = &mut *d.state();
        let data = state
            .pools
            .get_mut(p.h_event_pool.get())?
            .export(&mut state.engine)?
            .bytes();
        d.note_shared_signals(state);
        p.ph_ipc.write(ze::IpcEventPoolHandle { data })
    });
    h.add(|_, p: &ze::EventPoolPutIpcHandle| IpcHandle::from_bytes(p.h_ipc.get().data).map(drop));
    h.add(|d, p: &ze::EventPoolOpenIpcHandle| {
        let file = SharedFile::open(
            IpcHandle::from_bytes(p.h_ipc.get().data)?,
            Content::EventPool,
        )?;
        let (mut state, context) = (d.state(), p.h_context.get());
        // Within one process the same signals serve, so that no polling delays them.
        let known = state
            .pools
            .iter()
            .find_map(|(_, it)| it.reopen(&file, context));
        let pool = match known {
            Some(pool) => pool,
            None => Pool::import(Arc::new(file), context, state.engine.clock())?,
        };
        p.ph_event_pool.write(state.pools.insert(pool)?)
    });
    h.add(|d, p: &ze::EventPoolCloseIpcHandle| {
        let mut state = d.state();
        let refusal = invalid("the pool was not opened from an IPC handle");
        ensure(
            state.pools.get(p.h_event_pool.get())?.is_imported(),
            refusal,
        )?;
        state.pools.remove(p.h_event_pool.get()).map(drop)
    });

    h.add(|d, p: &ze::EventCounterBasedGetIpcHandle| {
        let state = &mut *d.state();
        let data = state
            .events
            .get_mut(p.h_event.get())?
            .export(&mut state.engine)?
            .bytes();
        d.note_shared_signals(state);
        p.ph_ipc.write(ze::IpcEventCounterBasedHandle { data })
    });
    h.add(|d, p: &ze::EventCounterBasedOpenIpcHandle| {
        let file = SharedFile::open(IpcHandle::from_bytes(p.h_ipc.get().data)?, Content::Event)?;
        let mut state = d.state();
        let event = Event::import(&file, state.engine.clock())?;
        p.ph_event.write(state.events.insert(event)?)
    });
    h.add(|d, p: &ze::EventCounterBasedCloseIpcHandle| {
        let mut state = d.state();
        let refusal = invalid("the event was not opened from an IPC handle");
        ensure(state.events.get(p.h_event.get())?.is_imported(), refusal)?;
        state.events.remove(p.h_event.get()).map(drop)
    });
}

pub(super) fn register(h: &mut Handlers) {
    register_memory(h);
    register_events(h);
}
