//! The kinds of events, and how a pool and an event of each kind are made.

use level_zero::{CallError, Driver, query, ze};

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
    /// For the device alone, which is cheapest. See [`host_proxy`](super::EventCache::host_proxy).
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

    /// On an in-order immediate list, that driver makes every event counter-based unless it is for IPC.
    fn needs_ipc(self) -> bool {
        self.in_order && self.timestamps
    }

    /// Each IPC pool costs the process a file descriptor.
    pub(super) fn pool_size(self) -> u32 {
        if self.needs_ipc() { 4096 } else { 256 }
    }

    /// # Safety
    ///
    /// The pool must be this driver's and of this kind, and have no live event with this index.
    pub(super) unsafe fn create_event(
        self,
        driver: Driver,
        pool: ze::EventPoolHandle,
        index: u32,
    ) -> Result<ze::EventHandle, CallError> {
        let mut desc = ze::EventDesc {
            index,
            ..Default::default()
        };
        desc.signal = match self.host_visible {
            true => ze::EventScopeFlags::HOST,
            false => ze::EventScopeFlags::DEVICE,
        };
        // The caller may signal it from the host, and what waits for it must then see the host's writes.
        if self == Self::HOST {
            desc.wait = ze::EventScopeFlags::HOST;
        }
        // SAFETY: the caller's promise.
        query(|out| unsafe { driver.ze_event_create(pool, &desc, out) })
    }

    /// # Safety
    ///
    /// The context must be this driver's, and have the device.
    pub(super) unsafe fn create_pool(
        self,
        driver: Driver,
        context: ze::ContextHandle,
        mut device: ze::DeviceHandle,
    ) -> Result<ze::EventPoolHandle, CallError> {
        let mut desc = ze::EventPoolDesc {
            count: self.pool_size(),
            ..Default::default()
        };
        if self.host_visible {
            desc.flags |= ze::EventPoolFlags::HOST_VISIBLE;
        }
        if self.timestamps {
            desc.flags |= ze::EventPoolFlags::KERNEL_TIMESTAMP;
        }
        let mut counter = ze::EventPoolCounterBasedExpDesc {
            flags: ze::EventPoolCounterBasedExpFlags::IMMEDIATE,
            ..Default::default()
        };
        if self.is_counter_based() {
            desc.push_next(&mut counter);
        }
        let mut create = |flags| {
            let desc = ze::EventPoolDesc { flags, ..desc };
            // SAFETY: the caller's promise.
            query(|out| unsafe { driver.ze_event_pool_create(context, &desc, 1, &mut device, out) })
        };
        // A driver may refuse IPC with timestamps.
        if self.needs_ipc()
            && let Ok(pool) = create(desc.flags | ze::EventPoolFlags::IPC)
        {
            return Ok(pool);
        }
        create(desc.flags)
    }
}
