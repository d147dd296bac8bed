//! Following the lives of the program's events and kernels.

use std::ffi::c_void;

use level_zero::api::sys::Chainable;
use level_zero::{ApiId, Call, ze, zel, zex};

use crate::lists::Queue;
use crate::state::{ProgramEvent, State, Traits};

/// The functions that [`State::before`] and [`State::after`] look at.
pub(crate) const FOLLOWED: &[ApiId] = {
    use ApiId::*;
    &[
        zeCommandListBeginCaptureIntoGraphExt,
        zeCommandListBeginGraphCaptureExt,
        zeCommandListCreate,
        zeCommandListCreateCloneExp,
        zeCommandListCreateImmediate,
        zeCommandListDestroy,
        zeCommandListEndGraphCaptureExt,
        zeCommandListReset,
        zeCommandQueueDestroy,
        zeContextDestroy,
        zeDeviceGet,
        zeEventCounterBasedCreate,
        zeEventCreate,
        zeEventDestroy,
        zeEventHostReset,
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

/// Whether a chain that a driver has accepted holds a `T`.
///
/// # Safety
///
/// It must be the chain of a call that has succeeded.
pub(crate) unsafe fn has<T: Chainable>(next: *const c_void) -> bool {
    let default = T::default();
    // SAFETY: the caller's promise, and every link starts as a `BaseDesc` does.
    unsafe {
        let wanted = (*(&raw const default).cast::<ze::BaseDesc>()).stype;
        let links = std::iter::successors(next.cast::<ze::BaseDesc>().as_ref(), |it| {
            it.p_next.cast::<ze::BaseDesc>().as_ref()
        });
        links.take(16).any(|link| link.stype == wanted)
    }
}

impl State {
    /// What ends an object's life is done first, because another thread may get its handle at once.
    pub(crate) fn before(&mut self, call: &Call<'_>) {
        if let Some(p) = call.params::<ze::CommandListDestroy>() {
            let handle = p.h_command_list.get();
            if self.retire(handle).is_none_or(|shape| shape.is_immediate) {
                self.forget_queue(Queue::Immediate(handle));
            }
        } else if let Some(p) = call.params::<ze::CommandQueueDestroy>() {
            self.forget_queue(Queue::Plain(p.h_command_queue.get()));
        } else if let Some(p) = call.params::<ze::EventHostReset>() {
            self.note_reset(p.h_event.get());
        } else if let Some(p) = call.params::<ze::EventDestroy>() {
            if let Some(ProgramEvent {
                traits,
                source: Some(source),
                ..
            }) = self.events.remove(&p.h_event.get())
            {
                self.caches
                    .entry(traits.context)
                    .and_modify(|cache| cache.release(source));
            }
        } else if let Some(p) = call.params::<ze::EventPoolDestroy>() {
            self.pools.remove(&p.h_event_pool.get());
        } else if let Some(p) = call.params::<ze::EventPoolCloseIpcHandle>() {
            self.pools.remove(&p.h_event_pool.get());
        } else if let Some(p) = call.params::<ze::KernelDestroy>() {
            self.kernels.remove(&p.h_kernel.get());
        } else if let Some(p) = call.params::<ze::ContextDestroy>() {
            self.end_context(p.h_context.get());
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
                has_timestamps: stamps.0 & flags != 0,
                is_counter_based: true,
                is_exported: false,
            })
        };
        // SAFETY: the caller's promise.
        let (handle, traits) = unsafe {
            if let Some(p) = call.params::<ze::EventPoolCreate>() {
                let desc = &*p.desc.get();
                let has_timestamps = desc.flags.intersects(
                    ze::EventPoolFlags::KERNEL_TIMESTAMP
                        | ze::EventPoolFlags::KERNEL_MAPPED_TIMESTAMP,
                );
                let is_counter_based = has::<ze::EventPoolCounterBasedExpDesc>(desc.p_next);
                self.pools.insert(
                    *p.ph_event_pool.get(),
                    Traits {
                        context: p.h_context.get(),
                        has_timestamps,
                        is_counter_based,
                        is_exported: has_timestamps && desc.flags.contains(ze::EventPoolFlags::IPC),
                    },
                );
                return;
            } else if let Some(p) = call.params::<ze::EventPoolOpenIpcHandle>() {
                self.pools.insert(
                    *p.ph_event_pool.get(),
                    Traits {
                        context: p.h_context.get(),
                        // The handle does not tell. If it has none, no query of them succeeds.
                        has_timestamps: true,
                        is_counter_based: false,
                        is_exported: false,
                    },
                );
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
            self.events.insert(
                handle,
                ProgramEvent {
                    traits,
                    source: None,
                    is_spent: true,
                    recorded_in: None,
                    readers: Vec::new(),
                    stamps: None,
                },
            );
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
}
