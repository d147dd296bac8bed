//! The pools and the unused events of one device and one kind.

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
    fn pool_size(self) -> usize {
        if self.needs_ipc() { 4096 } else { 256 }
    }
}

/// Its events are numbered from 0 across its pools.
pub(super) struct FreeList {
    driver: Driver,
    context: ze::ContextHandle,
    device: ze::DeviceHandle,
    kind: EventKind,
    pools: Vec<ze::EventPoolHandle>,
    created: usize,
    /// The cache's indices of the unused events.
    unused: Vec<usize>,
}

impl FreeList {
    /// # Safety
    ///
    /// The context must be this driver's, have the device, and outlive the free list.
    pub(super) unsafe fn new(
        driver: Driver,
        context: ze::ContextHandle,
        device: ze::DeviceHandle,
        kind: EventKind,
    ) -> Self {
        Self {
            driver,
            context,
            device,
            kind,
            pools: Vec::new(),
            created: 0,
            unused: Vec::new(),
        }
    }

    pub(super) fn key(&self) -> (ze::DeviceHandle, EventKind) {
        (self.device, self.kind)
    }

    pub(super) fn push(&mut self, index: usize) {
        self.unused.push(index);
    }

    pub(super) fn pop(&mut self) -> Option<usize> {
        self.unused.pop()
    }

    /// Whether a whole chunk of 256 events is in use, so that a poll should come before more are made.
    pub(super) fn is_exhausted(&self) -> bool {
        self.unused.is_empty() && self.created.is_multiple_of(256)
    }

    pub(super) fn pools(&self) -> &[ze::EventPoolHandle] {
        &self.pools
    }

    pub(super) fn pool_of(&self, number: usize) -> ze::EventPoolHandle {
        self.pools[number / self.kind.pool_size()]
    }

    /// Makes an event, and gives its number too.
    pub(super) fn grow(&mut self) -> Result<(usize, ze::EventHandle), CallError> {
        if self.created == self.pools.len() * self.kind.pool_size() {
            self.pools.push(self.create_pool()?);
        }
        // SAFETY: the number is new.
        let handle = unsafe { self.create_event(self.created) }?;
        self.created += 1;
        Ok((self.created - 1, handle))
    }

    /// # Safety
    ///
    /// No live event may have this number.
    pub(super) unsafe fn create_event(&self, number: usize) -> Result<ze::EventHandle, CallError> {
        let (driver, kind, mut desc) = (self.driver, self.kind, ze::EventDesc::default());
        desc.index = (number % kind.pool_size()) as u32;
        desc.signal = match kind.host_visible {
            true => ze::EventScopeFlags::HOST,
            false => ze::EventScopeFlags::DEVICE,
        };
        // The caller may signal it from the host, and what waits for it must then see the host's writes.
        if kind == EventKind::HOST {
            desc.wait = ze::EventScopeFlags::HOST;
        }
        // SAFETY: the pool is ours, and the caller's promise.
        query(|out| unsafe { driver.ze_event_create(self.pool_of(number), &desc, out) })
    }

    fn create_pool(&self) -> Result<ze::EventPoolHandle, CallError> {
        let (driver, context, kind, mut device) =
            (self.driver, self.context, self.kind, self.device);
        let mut desc = ze::EventPoolDesc {
            count: kind.pool_size() as u32,
            ..Default::default()
        };
        if kind.host_visible {
            desc.flags |= ze::EventPoolFlags::HOST_VISIBLE;
        }
        if kind.timestamps {
            desc.flags |= ze::EventPoolFlags::KERNEL_TIMESTAMP;
        }
        let mut counter = ze::EventPoolCounterBasedExpDesc {
            flags: ze::EventPoolCounterBasedExpFlags::IMMEDIATE,
            ..Default::default()
        };
        if kind.is_counter_based() {
            desc.push_next(&mut counter);
        }
        let mut create = |flags| {
            let desc = ze::EventPoolDesc { flags, ..desc };
            // SAFETY: the constructor's promise.
            query(|out| unsafe { driver.ze_event_pool_create(context, &desc, 1, &mut device, out) })
        };
        // A driver may refuse IPC with timestamps.
        if kind.needs_ipc()
            && let Ok(pool) = create(desc.flags | ze::EventPoolFlags::IPC)
        {
            return Ok(pool);
        }
        create(desc.flags)
    }
}
