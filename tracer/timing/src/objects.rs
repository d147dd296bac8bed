//! Following the lives of the program's events and kernels.

use std::ffi::c_void;

use level_zero::api::sys::Chainable;
use level_zero::{ApiId, Call, query, ze, zel, zex};

use crate::signallers::{ProgramEvent, Traits};
use crate::state::State;

/// The functions that [`State::before`], [`State::part`] and [`State::after`] look at.
pub(crate) const FOLLOWED: &[ApiId] = {
    use ApiId::*;
    &[
        zeCommandListAppendEventReset,
        zeCommandListCreate,
        zeCommandListCreateCloneExp,
        zeCommandListCreateImmediate,
        zeCommandListDestroy,
        zeCommandListGetNextCommandIdExp,
        zeCommandListGetNextCommandIdWithKernelsExp,
        zeCommandListReset,
        zeCommandListUpdateMutableCommandKernelsExp,
        zeCommandListUpdateMutableCommandSignalEventExp,
        zeCommandListUpdateMutableCommandsExp,
        zeCommandQueueDestroy,
        zeContextDestroy,
        zeDeviceGet,
        zeEventCounterBasedCreate,
        zeEventCreate,
        zeEventDestroy,
        zeEventHostReset,
        zeEventHostSignal,
        zeEventPoolCloseIpcHandle,
        zeEventPoolCreate,
        zeEventPoolDestroy,
        zeEventPoolOpenIpcHandle,
        zeEventQueryKernelTimestamp,
        zeEventQueryKernelTimestampsExt,
        zeEventQueryTimestampsExp,
        zeKernelCreate,
        zeKernelDestroy,
        zeKernelSetGroupSize,
        zexCounterBasedEventCreate2,
    ]
};

/// Each `T` in a chain.
///
/// # Safety
///
/// It must be the chain of a call that has succeeded, and that has not returned.
pub(crate) unsafe fn links<'a, T: Chainable + 'a>(
    next: *const c_void,
) -> impl Iterator<Item = &'a T> {
    let default = T::default();
    // SAFETY: the caller's promise. Every link starts as a `BaseDesc` does, and its `stype` tells what it is.
    unsafe {
        let wanted = (*(&raw const default).cast::<ze::BaseDesc>()).stype;
        let base = |link: *const c_void| (!link.is_null()).then_some(link.cast::<ze::BaseDesc>());
        let all = std::iter::successors(base(next), move |it| base((**it).p_next));
        // A driver may have stopped short of a loop in the chain.
        all.take(1 << 20)
            .filter(move |it| (**it).stype == wanted)
            .map(|it| &*it.cast::<T>())
    }
}

impl State {
    /// What changes an event is noted first, because the device may act on it at once.
    pub(crate) fn before(&mut self, call: &Call<'_>) {
        if let Some(p) = call.params::<ze::EventHostReset>() {
            self.note_reset(p.h_event.get(), None);
        } else if let Some(p) = call.params::<ze::CommandListAppendEventReset>() {
            self.note_reset(p.h_event.get(), Some(p.h_command_list.get()));
        } else if let Some(p) = call.params::<ze::EventHostSignal>() {
            self.note_host_signal(p.h_event.get());
        }
    }

    /// # Safety
    ///
    /// The call must have succeeded.
    pub(crate) unsafe fn after(&mut self, call: &Call<'_>) {
        // SAFETY: the caller's promise, so descriptors are valid and outputs written.
        unsafe {
            self.follow_lists(call);
            self.follow_events(call);
            self.follow_mutations(call);
            if let Some(p) = call.params::<ze::KernelSetGroupSize>() {
                self.kernels.entry(p.h_kernel.get()).or_default().group_size =
                    [&p.group_size_x, &p.group_size_y, &p.group_size_z].map(|it| it.get());
            } else if let Some(p) = call.params::<ze::KernelCreate>() {
                self.kernels.remove(&*p.ph_kernel.get());
                self.note_handle(zel::HandleType::KERNEL, (*p.ph_kernel.get()).0, call);
            } else if let Some(p) = call
                .params::<ze::DeviceGet>()
                .filter(|p| !self.drivers.contains(&p.h_driver.get()))
            {
                self.drivers
                    .extend((!call.has_driver_handles()).then(|| p.h_driver.get()));
            }
        }
    }

    /// # Safety
    ///
    /// As for `after`.
    unsafe fn follow_events(&mut self, call: &Call<'_>) {
        let counter_based = |context, flags: u32| {
            let stamps = ze::EventCounterBasedFlags::DEVICE_TIMESTAMP
                | ze::EventCounterBasedFlags::HOST_TIMESTAMP;
            Some(Traits {
                context,
                pool: ze::EventPoolHandle::NULL,
                has_timestamps: stamps.0 & flags != 0,
                is_counter_based: true,
                is_exported: false,
            })
        };
        let stamps =
            ze::EventPoolFlags::KERNEL_TIMESTAMP | ze::EventPoolFlags::KERNEL_MAPPED_TIMESTAMP;
        // SAFETY: the caller's promise.
        let (handle, traits) = unsafe {
            if let Some(p) = call.params::<ze::EventPoolCreate>() {
                let desc = &*p.desc.get();
                let has_timestamps = desc.flags.intersects(stamps);
                let is_counter_based = links::<ze::EventPoolCounterBasedExpDesc>(desc.p_next)
                    .next()
                    .is_some();
                self.pools.insert(
                    *p.ph_event_pool.get(),
                    Traits {
                        context: p.h_context.get(),
                        pool: *p.ph_event_pool.get(),
                        has_timestamps,
                        is_counter_based,
                        is_exported: has_timestamps && desc.flags.contains(ze::EventPoolFlags::IPC),
                    },
                );
                return;
            } else if let Some(p) = call.params::<ze::EventPoolOpenIpcHandle>() {
                let pool = *p.ph_event_pool.get();
                let driver = self.lz.drivers().ok().and_then(<[_]>::first);
                let flags =
                    driver.and_then(|it| query(|out| it.ze_event_pool_get_flags(pool, out)).ok());
                let has_timestamps = flags.map(|it: ze::EventPoolFlags| it.intersects(stamps));
                let traits = Traits {
                    context: p.h_context.get(),
                    pool,
                    // A driver from before API 1.9 does not tell. If it has none, no query of them succeeds.
                    has_timestamps: has_timestamps.unwrap_or(true),
                    is_counter_based: false,
                    is_exported: has_timestamps.unwrap_or(false),
                };
                self.pools.insert(pool, traits);
                return;
            } else if let Some(p) = call.params::<ze::EventCreate>() {
                (
                    *p.ph_event.get(),
                    self.pools.get(&p.h_event_pool.get()).copied(),
                )
            } else if let Some(p) = call.params::<ze::EventCounterBasedCreate>() {
                (
                    *p.ph_event.get(),
                    counter_based(p.h_context.get(), (*p.desc.get()).flags.0),
                )
            } else if let Some(p) = call.params::<zex::CounterBasedEventCreate2>() {
                (
                    *p.ph_event.get(),
                    counter_based(p.h_context.get(), (*p.desc.get()).flags.0),
                )
            } else {
                return;
            }
        };
        // One that was made by name behind a loader that wraps handles has a context that we do not know.
        if let Some(traits) = traits {
            self.events
                .insert(handle, ProgramEvent::new(traits, self.order));
            // SAFETY: it has just been made.
            unsafe { self.note_handle(zel::HandleType::EVENT, handle.0, call) };
        }
    }

    /// Functions that are fetched by name get the driver's own handles, so we have to know both.
    ///
    /// # Safety
    ///
    /// `handle` must be a live one of this kind, from this call.
    pub(crate) unsafe fn note_handle(
        &mut self,
        kind: zel::HandleType,
        handle: *mut c_void,
        call: &Call<'_>,
    ) {
        if !call.has_driver_handles() {
            // SAFETY: the caller's promise.
            match unsafe { self.lz.translate(kind, handle) } {
                own if own == handle => self.loader_handles.remove(&own.addr()),
                own => self.loader_handles.insert(own.addr(), handle.addr()),
            };
        }
    }

    /// The handle by which we know an argument of this call.
    pub(crate) fn known(&self, call: &Call<'_>, handle: *mut c_void) -> *mut c_void {
        let other = self
            .loader_handles
            .get(&handle.addr())
            .filter(|_| call.has_driver_handles());
        other.map_or(handle, |&address| handle.with_addr(address))
    }

    /// A handle of ours, in the form that this call's arguments have.
    ///
    /// # Safety
    ///
    /// It must be a live handle of this kind.
    pub(crate) unsafe fn for_call(
        &self,
        call: &Call<'_>,
        kind: zel::HandleType,
        handle: *mut c_void,
    ) -> *mut c_void {
        match call.has_driver_handles() {
            // SAFETY: the caller's promise.
            true => unsafe { self.lz.translate(kind, handle) },
            false => handle,
        }
    }
}
