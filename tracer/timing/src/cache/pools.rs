//! Making a cache's pools and events, and destroying them.

use level_zero::{CallError, query, ze};

use super::{EventCache, Shelf, Slot, Status};

/// The events of one pool.
pub(super) const CHUNK: u32 = 256;

/// What an event is to be good for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct EventKind {
    /// The host can wait for it, and read it.
    pub host_visible: bool,
    /// It gets the start and the end of its command.
    pub timestamps: bool,
    /// It is for in-order immediate lists. Unless it has timestamps, it is counter-based where the
    /// driver can, and needs no reset.
    pub in_order: bool,
}

impl EventKind {
    /// For the device alone, which is cheapest. See [`EventCache::host_proxy`].
    pub const DEVICE: Self = Self {
        host_visible: false,
        timestamps: false,
        in_order: false,
    };
    /// For the host to wait for.
    pub const HOST: Self = Self {
        host_visible: true,
        ..Self::DEVICE
    };
    /// For the host to read timestamps from.
    pub const TIMESTAMP: Self = Self {
        timestamps: true,
        ..Self::HOST
    };

    /// Intel's driver spins for up to five seconds in any query of a counter-based event with
    /// timestamps whose command has not ended.
    pub(super) fn is_counter_based(self) -> bool {
        self.in_order && !self.timestamps
    }
}

impl EventCache {
    pub(super) fn create(&mut self, shelf: usize) -> Result<u32, CallError> {
        let Shelf {
            device, kind, pool, ..
        } = &mut self.shelves[shelf];
        if pool.1 == CHUNK {
            let flag = |is_wanted, flag| {
                if is_wanted {
                    flag
                } else {
                    ze::EventPoolFlags::empty()
                }
            };
            let flags = flag(kind.host_visible, ze::EventPoolFlags::HOST_VISIBLE)
                | flag(kind.timestamps, ze::EventPoolFlags::KERNEL_TIMESTAMP);
            let mut desc = ze::EventPoolDesc {
                flags,
                count: CHUNK,
                ..Default::default()
            };
            let flags = ze::EventPoolCounterBasedExpFlags::IMMEDIATE;
            let mut counter = ze::EventPoolCounterBasedExpDesc {
                flags,
                ..Default::default()
            };
            if kind.is_counter_based() {
                desc.push_next(&mut counter);
            }
            let mut create = |desc: &ze::EventPoolDesc| {
                // SAFETY: the context is alive, and the device is one of its own.
                query(|out| unsafe {
                    self.driver
                        .ze_event_pool_create(self.context, desc, 1, device, out)
                })
            };
            // On an in-order immediate list, that driver makes every event counter-based unless it is
            // for IPC. Other drivers may refuse IPC with timestamps.
            let for_ipc = (kind.in_order && kind.timestamps).then(|| {
                let flags = desc.flags | ze::EventPoolFlags::IPC;
                create(&ze::EventPoolDesc { flags, ..desc })
            });
            let made = for_ipc.and_then(Result::ok);
            *pool = (made.map_or_else(|| create(&desc), Ok)?, 0);
            self.pools.push(pool.0);
        }
        let (kind, place) = (*kind, *pool);
        let handle = self.create_event(kind, place)?;
        self.shelves[shelf].pool.1 += 1;
        self.slots.push(Slot {
            handle,
            shelf,
            place,
            shares: 0,
            status: Status::Clear,
            waits: Vec::new(),
        });
        Ok(self.slots.len() as u32 - 1)
    }

    fn create_event(
        &self,
        kind: EventKind,
        (pool, index): (ze::EventPoolHandle, u32),
    ) -> Result<ze::EventHandle, CallError> {
        let signal = if kind.host_visible {
            ze::EventScopeFlags::HOST
        } else {
            ze::EventScopeFlags::DEVICE
        };
        let mut desc = ze::EventDesc {
            index,
            signal,
            ..Default::default()
        };
        // The caller may signal it from the host, and what waits for it must then see the host's writes.
        if kind == EventKind::HOST {
            desc.wait = ze::EventScopeFlags::HOST;
        }
        // SAFETY: the pool is ours, and the index is free.
        query(|out| unsafe { self.driver.ze_event_create(pool, &desc, out) })
    }

    /// Puts a new event in the place of one that nothing uses. A new one is not signalled.
    pub(super) fn renew(&mut self, index: u32) -> Result<(), CallError> {
        let slot = &mut self.slots[index as usize];
        // SAFETY: the event is ours, and nothing uses it.
        unsafe { self.driver.ze_event_destroy(slot.handle) }?;
        (slot.handle, slot.status) = (ze::EventHandle::NULL, Status::Clear);
        let (kind, place) = (self.shelves[slot.shelf].kind, slot.place);
        self.slots[index as usize].handle = self.create_event(kind, place)?;
        Ok(())
    }

    /// Destroys each event that nothing may use, and each pool that is then empty.
    pub(crate) fn trim(&mut self) {
        self.reap();
        for shelf in &mut self.shelves {
            shelf.free.clear();
            shelf.pool.1 = CHUNK;
        }
        let mut in_use = rustc_hash::FxHashSet::default();
        for slot in self.slots.iter_mut().filter(|it| !it.handle.is_null()) {
            if slot.shares > 0 || slot.status == Status::InFlight {
                in_use.insert(slot.place.0);
            } else {
                // SAFETY: it is ours, and nothing uses it. A process that is ending refuses the call.
                let _ = unsafe {
                    self.driver
                        .ze_event_destroy(std::mem::take(&mut slot.handle))
                };
            }
        }
        for pool in self.pools.extract_if(.., |pool| !in_use.contains(pool)) {
            // SAFETY: it is ours, and has no events.
            let _ = unsafe { self.driver.ze_event_pool_destroy(pool) };
        }
    }

    /// Frees the cache, and leaves the driver alone.
    pub(crate) fn abandon(mut self) {
        self.slots.clear();
        self.pools.clear();
        self.draining.clear();
    }

    /// Destroys every event, in flight or not, as before the context is destroyed.
    ///
    /// # Safety
    ///
    /// The device must never use any of them again.
    pub unsafe fn destroy(mut self) {
        self.slots
            .iter_mut()
            .for_each(|slot| (slot.shares, slot.status) = (0, Status::Clear));
        self.draining.clear();
    }
}

impl Drop for EventCache {
    fn drop(&mut self) {
        self.trim();
    }
}
