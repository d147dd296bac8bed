//! Following the lives of the program's lists, queues and contexts.

use std::ffi::c_void;
use std::sync::Arc;

use level_zero::{Call, Device as Listed, Driver, query, ze, zel};

use crate::batch::Batch;
use crate::clock::Clock;
use crate::objects::links;
use crate::state::{Command, Device, Extra, List, Shape, State};
use crate::{EventCache, Untimed};

/// What runs regular lists.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Queue {
    Plain(ze::CommandQueueHandle),
    Immediate(ze::CommandListHandle),
    /// One that was destroyed while it had work.
    Gone,
}

impl Queue {
    /// It never waits.
    fn is_idle(self, driver: Driver) -> bool {
        // SAFETY: `forget_queue` takes a handle out of the books before it is destroyed.
        unsafe {
            match self {
                Self::Plain(queue) => driver.ze_command_queue_synchronize(queue, 0).is_ok(),
                Self::Immediate(list) => driver.ze_command_list_host_synchronize(list, 0).is_ok(),
                Self::Gone => false,
            }
        }
    }
}

impl State {
    /// # Safety
    ///
    /// The call must have succeeded.
    pub(crate) unsafe fn follow_lists(&mut self, call: &Call<'_>) {
        // SAFETY: the caller's promise.
        unsafe {
            if let Some(p) = call.params::<ze::CommandListCreate>() {
                let desc = &*p.desc.get();
                let in_order = desc.flags.contains(ze::CommandListFlags::IN_ORDER);
                let is_mutable = desc.flags.contains(ze::CommandListFlags::EXP_CLONEABLE)
                    || links::<ze::MutableCommandListExpDesc>(desc.p_next)
                        .next()
                        .is_some();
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
                    in_order: Some(in_order),
                    computes: false,
                    refusal: is_mutable.then_some(Untimed::Immutable),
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
                    in_order: Some(in_order),
                    computes: false,
                    refusal: None,
                });
            } else if let Some(p) = call.params::<ze::CommandListCreateCloneExp>() {
                self.clone_list(p.h_command_list.get(), *p.ph_cloned_command_list.get());
            } else if let Some(p) = call.params::<ze::CommandListReset>() {
                self.find_list(call, p.h_command_list.get().0);
                if let Some(shape) = self.retire(p.h_command_list.get()) {
                    self.insert_list(List::new(shape));
                }
            }
        }
    }

    /// # Safety
    ///
    /// The list must be alive, and on this device.
    unsafe fn add_list(
        &mut self,
        call: &Call<'_>,
        device: ze::DeviceHandle,
        shape: impl FnOnce(usize) -> Shape,
    ) {
        let known = self.devices.iter().position(|it| it.handle == device);
        let Some(mut shape) = known.or_else(|| self.add_device(device)).map(shape) else {
            return;
        };
        let Device {
            driver,
            ref computes,
            ..
        } = self.devices[shape.device];
        shape.computes = computes.get(shape.ordinal as usize) == Some(&true);
        // SAFETY: the context is the list's, and `end_context` removes the cache before the context goes.
        unsafe {
            self.caches
                .entry(shape.context)
                .or_insert_with(|| EventCache::new(driver, shape.context));
            self.note_handle(zel::HandleType::COMMAND_LIST, shape.handle.0, call);
        }
        self.insert_list(List::new(shape));
    }

    /// The id of a list that is an argument of this call. One that we never saw made is asked what it is.
    ///
    /// # Safety
    ///
    /// The program must vouch for the handle.
    pub(crate) unsafe fn find_list(&mut self, call: &Call<'_>, list: *mut c_void) -> Option<u64> {
        let handle = ze::CommandListHandle(self.known(call, list));
        if let Some(&id) = self.list_ids.get(&handle) {
            return Some(id);
        } else if call.has_driver_handles() || self.finished {
            return None;
        }
        // Under a loader, a function of a table finds its own way to the handle's driver.
        let driver = *self.lz.drivers().ok()?.first()?;
        // SAFETY: the caller's promise.
        unsafe {
            let is_immediate =
                query(|out| driver.ze_command_list_is_immediate(handle, out)).ok()? != 0;
            let context =
                query(|out| driver.ze_command_list_get_context_handle(handle, out)).ok()?;
            let device = query(|out| driver.ze_command_list_get_device_handle(handle, out)).ok()?;
            let ordinal =
                query(|out| driver.ze_command_list_get_ordinal(handle, out)).unwrap_or(u32::MAX);
            // Few drivers tell whether a regular one is mutable. So it gets no event of ours.
            let refusal = (!is_immediate).then_some(Untimed::UnknownObject);
            self.add_list(call, device, |device| Shape {
                handle,
                context,
                device,
                ordinal,
                is_immediate,
                in_order: None,
                computes: false,
                refusal,
            });
        }
        let id = *self.list_ids.get(&handle)?;
        self.has_graphs |= self.is_capturing(self.lists[&id].shape);
        self.lists.get_mut(&id)?.has_unseen = self.lists[&id].shape.refusal.is_some();
        Some(id)
    }

    /// Makes a spoilt list sound again, if every queue that was given it has run dry.
    pub(crate) fn settle(&mut self, id: u64) {
        let Some(list) = self
            .lists
            .get_mut(&id)
            .filter(|it| !it.is_busy() && !self.finished)
        else {
            return;
        };
        let driver = self.devices[list.shape.device].driver;
        list.queues
            .retain(|queue| list.spoilt.is_some() && !queue.is_idle(driver));
        if list.queues.is_empty() {
            list.spare.append(&mut list.lost);
            if list.spoilt.take().is_some() {
                self.keep_marks(id);
            }
        }
    }

    /// The queue is about to be destroyed, so this is the last chance to ask it.
    pub(crate) fn forget_queue(&mut self, queue: Queue) {
        if !self.queues.remove(&queue) {
            return;
        }
        for list in self.lists.values_mut() {
            if let Some(index) = list.queues.iter().position(|&it| it == queue) {
                list.queues.swap_remove(index);
                let may_run = list.is_busy() || list.spoilt.is_some();
                if may_run && !queue.is_idle(self.devices[list.shape.device].driver) {
                    list.queues.push(Queue::Gone);
                }
            }
        }
    }

    /// Removes a retired list that has nothing left to report.
    ///
    /// What we made for a spoilt one may still be in use. It stays for the next such list, or the context's end.
    pub(crate) fn discard(&mut self, id: u64) {
        if self.try_discard(id).is_none() {
            let kept = self
                .lists
                .iter()
                .filter(|(_, it)| it.is_retired && !it.is_parting && !it.is_busy());
            for id in kept.map(|(id, _)| *id).collect::<Vec<_>>() {
                self.try_discard(id);
            }
        }
    }

    fn try_discard(&mut self, id: u64) -> Option<()> {
        self.settle(id);
        if self.lists.get(&id)?.spoilt.is_some() {
            return None;
        }
        let list = self.lists.remove(&id)?;
        let cache = self.caches.get_mut(&list.shape.context)?;
        // SAFETY: each execution has been read to its end, or was refused, or its queue has run dry.
        unsafe {
            list.spare.into_iter().for_each(|it| it.destroy(cache));
            for mut command in list.commands {
                command.event.iter().for_each(|it| cache.cancel(it));
                command.release(cache, true);
            }
        }
        Some(())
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
        clone.has_unseen = original.has_unseen;
        clone
            .commands
            .extend(original.commands.iter().map(|it| Command {
                record: it.record.clone(),
                order: it.order,
                extra: it.batch().map(|it| {
                    Box::new(Extra::Batch(Batch {
                        kernels: it.kernels.clone(),
                        count: None,
                    }))
                }),
                ..Command::new(Err(Untimed::Immutable), it.anchor)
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
        let (root, device) = roots
            .flat_map(|root| family(root).map(move |it| (root.handle(), it)))
            .find(|(_, device)| device.handle() == handle)?;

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
            root,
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

    pub(crate) fn end_context(&mut self, context: ze::ContextHandle) {
        let own: Vec<u64> = self
            .lists
            .iter()
            .filter(|(_, list)| list.shape.context == context)
            .map(|(id, _)| *id)
            .collect();
        self.list_ids
            .retain(|_, id| self.lists[id].shape.context != context);
        for id in own {
            self.collect_list(id, Some(Untimed::Unfinished));
            if let Some(list) = self.lists.get_mut(&id) {
                // With no queue to wait for, all that we made for it goes too.
                list.queues.clear();
                list.is_retired = true;
                self.collect_list(id, None);
            }
        }
        self.events
            .retain(|_, event| event.traits.context != context);
        if let Some(cache) = self.caches.remove(&context) {
            // SAFETY: the program vouches that the device has finished with the context.
            unsafe { cache.destroy() };
        }
    }
}
