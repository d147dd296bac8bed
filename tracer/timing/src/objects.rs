//! Following the lives of the program's lists, events, kernels and contexts.

use std::ffi::c_void;
use std::sync::Arc;

use level_zero::api::sys::Chainable;
use level_zero::{ApiId, Call, Device as Listed, Function, ze, zel, zex};

use crate::clock::Clock;
use crate::state::{Device, List, ProgramEvent, Shape, State, Traits};
use crate::{EventCache, Untimed};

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
        zeContextDestroy,
        zeDeviceGet,
        zeEventCounterBasedCreate,
        zeEventCreate,
        zeEventDestroy,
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
unsafe fn has<T: Chainable>(next: *const c_void) -> bool {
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
            self.retire(p.h_command_list.get());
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
    unsafe fn follow_lists(&mut self, call: &Call<'_>) {
        // SAFETY: the caller's promise.
        unsafe {
            if let Some(p) = call.params::<ze::CommandListCreate>() {
                let desc = &*p.desc.get();
                let in_order = desc.flags.contains(ze::CommandListFlags::IN_ORDER);
                let is_mutable = desc.flags.contains(ze::CommandListFlags::EXP_CLONEABLE)
                    || has::<ze::MutableCommandListExpDesc>(desc.p_next);
                let (handle, context, ordinal) = (
                    *p.ph_command_list.get(),
                    p.h_context.get(),
                    desc.command_queue_group_ordinal,
                );
                self.add_list(call, p.h_device.get(), |device| Shape {
                    handle,
                    context,
                    device,
                    ordinal,
                    is_immediate: false,
                    in_order,
                    is_mutable,
                });
            } else if let Some(p) = call.params::<ze::CommandListCreateImmediate>() {
                let desc = &*p.altdesc.get();
                let in_order = desc.flags.contains(ze::CommandQueueFlags::IN_ORDER);
                let (handle, context, ordinal) =
                    (*p.ph_command_list.get(), p.h_context.get(), desc.ordinal);
                self.add_list(call, p.h_device.get(), |device| Shape {
                    handle,
                    context,
                    device,
                    ordinal,
                    is_immediate: true,
                    in_order,
                    is_mutable: false,
                });
            } else if let Some(p) = call.params::<ze::CommandListCreateCloneExp>() {
                self.clone_list(p.h_command_list.get(), *p.ph_cloned_command_list.get());
            } else if let Some(p) = call.params::<ze::CommandListReset>() {
                if let Some(shape) = self.retire(p.h_command_list.get()) {
                    self.insert_list(List::new(shape));
                }
            } else if call.id() == ze::CommandListEndGraphCaptureExt::ID {
                self.captures = self.captures.saturating_sub(1);
            } else if matches!(
                call.id(),
                ApiId::zeCommandListBeginGraphCaptureExt
                    | ApiId::zeCommandListBeginCaptureIntoGraphExt
            ) {
                self.captures += 1;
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
                    },
                );
                return;
            } else if let Some(p) = call.params::<ze::EventPoolOpenIpcHandle>() {
                self.pools.insert(
                    *p.ph_event_pool.get(),
                    Traits {
                        context: p.h_context.get(),
                        has_timestamps: false,
                        is_counter_based: false,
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
    unsafe fn note_handle(&mut self, kind: zel::HandleType, handle: *mut c_void, call: &Call<'_>) {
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

    /// # Safety
    ///
    /// The call must have made the list, on this device.
    unsafe fn add_list(
        &mut self,
        call: &Call<'_>,
        device: ze::DeviceHandle,
        shape: impl FnOnce(usize) -> Shape,
    ) {
        let known = self.devices.iter().position(|it| it.handle == device);
        let Some(shape) = known.or_else(|| self.add_device(device)).map(shape) else {
            return;
        };
        let driver = self.devices[shape.device].driver;
        // SAFETY: the context is the list's, and `end_context` removes the cache before the context goes.
        unsafe {
            self.caches
                .entry(shape.context)
                .or_insert_with(|| EventCache::new(driver, shape.context));
            self.note_handle(zel::HandleType::COMMAND_LIST, shape.handle.0, call);
        }
        self.insert_list(List::new(shape));
    }

    fn insert_list(&mut self, list: List) {
        self.next_list += 1;
        self.list_ids.insert(list.shape.handle, self.next_list);
        self.lists.insert(self.next_list, list);
    }

    /// A cloneable list has no events of ours, so its clone has only the same commands to count.
    fn clone_list(&mut self, original: ze::CommandListHandle, handle: ze::CommandListHandle) {
        let Some(original) = self.list_ids.get(&original).map(|id| &self.lists[id]) else {
            return;
        };
        let mut clone = List::new(Shape {
            handle,
            ..original.shape
        });
        clone
            .commands
            .extend(original.commands.iter().map(|it| crate::state::Command {
                record: it.record.clone(),
                event: Err(Untimed::Immutable),
                stamped: None,
                reads: Vec::new(),
                anchor: it.anchor,
            }));
        self.insert_list(clone);
    }

    fn add_device(&mut self, handle: ze::DeviceHandle) -> Option<usize> {
        // SAFETY: the program has used each of these handles as a driver's.
        let seen = self
            .drivers
            .iter()
            .map(|&driver| unsafe { self.lz.driver(driver) });
        let listed = std::iter::once_with(|| self.lz.drivers().unwrap_or_default())
            .flatten()
            .copied();
        let roots = seen
            .chain(listed)
            .flat_map(|driver| driver.devices().unwrap_or_default());
        let family = |root: Listed| {
            std::iter::once(root).chain(
                std::iter::once_with(move || root.sub_devices().unwrap_or_default()).flatten(),
            )
        };
        let device = roots
            .flat_map(family)
            .find(|device| device.handle() == handle)?;

        let driver = device.driver();
        let mut properties = ze::DeviceProperties {
            stype: ze::StructureType::DEVICE_PROPERTIES_1_2,
            ..Default::default()
        };
        // SAFETY: the handles are this driver's.
        let asked = unsafe { driver.ze_device_get_properties(handle, &mut properties) };
        let properties = asked
            .map(|()| properties)
            .or_else(|_| device.properties())
            .ok()?;
        let computes = |group: ze::CommandQueueGroupProperties| {
            group
                .flags
                .contains(ze::CommandQueueGroupPropertyFlags::COMPUTE)
        };
        self.devices.push(Device {
            handle,
            driver,
            name: Arc::from(properties.name.to_string()),
            clock: Clock::new(driver, handle, &properties),
            computes: device
                .queue_groups()
                .unwrap_or_default()
                .into_iter()
                .map(computes)
                .collect(),
        });
        Some(self.devices.len() - 1)
    }

    /// Parts a list from its handle. What it has in flight is still waited for.
    fn retire(&mut self, handle: ze::CommandListHandle) -> Option<Shape> {
        let id = self.list_ids.remove(&handle)?;
        let list = self.lists.get_mut(&id)?;
        list.is_retired = true;
        let shape = list.shape;
        self.collect_list(id, None);
        Some(shape)
    }

    fn end_context(&mut self, context: ze::ContextHandle) {
        let own: Vec<u64> = self
            .lists
            .iter()
            .filter(|(_, list)| list.shape.context == context)
            .map(|(id, _)| *id)
            .collect();
        self.list_ids.retain(|_, id| !own.contains(id));
        for id in own {
            self.lists
                .entry(id)
                .and_modify(|list| list.is_retired = true);
            self.collect_list(id, Some(Untimed::Unfinished));
        }
        self.events
            .retain(|_, event| event.traits.context != context);
        if let Some(cache) = self.caches.remove(&context) {
            // SAFETY: the program vouches that the device has finished with the context.
            unsafe { cache.destroy() };
        }
    }
}
