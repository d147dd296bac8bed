//! Events that are made once and used again.
//!
//! A *share* is one owner's hold on an event. An event is taken from a free list, is in flight from
//! [`EventCache::signal`] on, and returns to the free list once it is known to be signalled and its last share is released.

mod kind;

use std::collections::BTreeSet;
use std::ptr::null_mut;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::Duration;
use std::{fmt, mem};

use level_zero::os::lock;
use level_zero::{CallError, Driver, query, ze};
use rustc_hash::{FxHashMap, FxHashSet};

pub use kind::EventKind;

/// A share in an event of an [`EventCache`]. The event is reused only after each share is [released](EventCache::release).
#[derive(Debug)]
#[must_use]
pub struct Event {
    handle: ze::EventHandle,
    index: usize,
    cache: u32,
}

impl Event {
    /// Its handle, for a wait that the caller keeps it alive for. To signal it, use [`EventCache::signal`].
    pub fn handle(&self) -> ze::EventHandle {
        self.handle
    }
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Status {
    #[default]
    Clear,
    InFlight,
    Signalled,
}

#[derive(Default)]
struct Slot {
    handle: ze::EventHandle,
    device: ze::DeviceHandle,
    kind: EventKind,
    pool: ze::EventPoolHandle,
    index_in_pool: u32,
    shares: u64,
    status: Status,
    /// The command list that is to signal it, if that is known.
    list: Option<ze::CommandListHandle>,
    /// The events that its command waits for. It has a share in each until it is signalled.
    waits: Vec<usize>,
}

/// The pools and the unused events of one device and one kind.
#[derive(Default)]
struct FreeList {
    pools: Vec<ze::EventPoolHandle>,
    created: u32,
    unused: Vec<usize>,
}

/// The events of one context, in pools that grow by chunks.
///
/// An event is used again when its last share has gone, it has been signalled, and nothing waits for
/// it. Dropping the cache destroys all but those that are shared or in flight, which it leaks.
///
/// # Panics
///
/// Each method panics if it is given an event of another cache.
pub struct EventCache {
    id: u32,
    driver: Driver,
    context: ze::ContextHandle,
    has_counters: bool,
    free_lists: FxHashMap<(ze::DeviceHandle, EventKind), FreeList>,
    slots: Vec<Slot>,
    /// The events in flight, by their command list.
    by_list: BTreeSet<(ze::CommandListHandle, usize)>,
    /// The events in flight that have no share.
    released: BTreeSet<usize>,
    takes_until_poll: usize,
    wait_list: Vec<ze::EventHandle>,
}

impl fmt::Debug for EventCache {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("EventCache")
            .field("context", &self.context)
            .field("created", &self.created())
            .finish_non_exhaustive()
    }
}

impl EventCache {
    /// An empty cache.
    ///
    /// # Safety
    ///
    /// The context must be this driver's, and must outlive the cache.
    pub unsafe fn new(driver: Driver, context: ze::ContextHandle) -> Self {
        static CACHES: AtomicU32 = AtomicU32::new(0);
        let has_counters = driver.has_extension(ze::EVENT_POOL_COUNTER_BASED_EXP_NAME);
        Self {
            id: CACHES.fetch_add(1, Relaxed),
            driver,
            context,
            has_counters: has_counters.unwrap_or(false),
            free_lists: FxHashMap::default(),
            slots: Vec::new(),
            by_list: BTreeSet::new(),
            released: BTreeSet::new(),
            takes_until_poll: 0,
            wait_list: Vec::new(),
        }
    }

    /// How many events it has made.
    pub fn created(&self) -> usize {
        self.slots.len()
    }

    /// An event that no command has signalled since it was last reset.
    ///
    /// # Safety
    ///
    /// The device must be one of the context's.
    pub unsafe fn take(
        &mut self,
        device: ze::DeviceHandle,
        mut kind: EventKind,
    ) -> Result<Event, CallError> {
        kind.in_order &= self.has_counters;
        let free = self.free_lists.entry((device, kind)).or_default();
        // A poll costs a query for each released event, and a device that is far behind may free
        // just one. So it comes only when a whole chunk of 256 events is in use.
        self.takes_until_poll = self.takes_until_poll.saturating_sub(1);
        if free.unused.is_empty() && free.created.is_multiple_of(256) && self.takes_until_poll == 0
        {
            self.poll_released();
            self.takes_until_poll = self.released.len() / 16;
        }
        let free = self.free_lists.entry((device, kind)).or_default();
        if let Some(index) = free.unused.pop() {
            return Ok(self.add_share(index));
        }
        if free.created / kind.pool_size() == free.pools.len() as u32 {
            // SAFETY: the caller's promise, and the constructor's.
            let pool = unsafe { kind.create_pool(self.driver, self.context, device) }?;
            free.pools.push(pool);
        }
        let pool = free.pools[free.pools.len() - 1];
        let index_in_pool = free.created % kind.pool_size();
        // SAFETY: the pool is ours, and the index is new.
        let handle = unsafe { kind.create_event(self.driver, pool, index_in_pool) }?;
        free.created += 1;
        self.slots.push(Slot {
            handle,
            device,
            kind,
            pool,
            index_in_pool,
            ..Slot::default()
        });
        Ok(self.add_share(self.slots.len() - 1))
    }

    fn add_share(&mut self, index: usize) -> Event {
        self.slots[index].shares += 1;
        let (handle, cache) = (self.slots[index].handle, self.id);
        Event {
            handle,
            index,
            cache,
        }
    }

    fn index(&self, event: &Event) -> usize {
        assert_eq!(event.cache, self.id, "the event is another cache's");
        event.index
    }

    /// Another share in the same event.
    pub fn share(&mut self, event: &Event) -> Event {
        self.add_share(self.index(event))
    }

    /// Gives a share back.
    pub fn release(&mut self, event: Event) {
        self.drop_share(self.index(&event));
    }

    fn drop_share(&mut self, index: usize) {
        let (mut next, mut waits) = (Some(index), Vec::new());
        while let Some(index) = next {
            let slot = &mut self.slots[index];
            slot.shares -= 1;
            if slot.shares == 0 && slot.status == Status::InFlight {
                self.released.insert(index);
            } else if slot.shares == 0 {
                // It has a wait list still, if its command was never given to the driver.
                waits.append(&mut slot.waits);
                let _ = self.recycle(index);
            }
            next = waits.pop();
        }
    }

    /// Returns an unused event to its free list. After an error the event stays out of use.
    fn recycle(&mut self, index: usize) -> Result<(), CallError> {
        let is_clear = self.clear(index).is_ok();
        let (slot, driver) = (&mut self.slots[index], self.driver);
        // A driver may refuse to reset what the host cannot see. A new event is not signalled.
        if !is_clear {
            // SAFETY: the event is ours, and nothing uses it.
            unsafe { driver.ze_event_destroy(slot.handle) }?;
            (slot.handle, slot.status) = (ze::EventHandle::NULL, Status::Clear);
            let (kind, pool) = (slot.kind, slot.pool);
            // SAFETY: its index in the pool is free again.
            slot.handle = unsafe { kind.create_event(driver, pool, slot.index_in_pool) }?;
        }
        let free = self.free_lists.entry((slot.device, slot.kind)).or_default();
        free.unused.push(index);
        Ok(())
    }

    fn clear(&mut self, index: usize) -> Result<(), CallError> {
        let slot = &self.slots[index];
        if slot.status != Status::Clear && !slot.kind.is_counter_based() {
            // SAFETY: the event is ours, and the device has finished with it.
            unsafe { self.driver.ze_event_host_reset(slot.handle) }?;
        }
        self.set_status(index, Status::Clear);
        Ok(())
    }

    fn set_status(&mut self, index: usize, status: Status) {
        self.slots[index].status = status;
        if let Some(list) = self.slots[index].list.take() {
            self.by_list.remove(&(list, index));
        }
    }

    /// Resets an event that stays in use, such as one in a regular list.
    ///
    /// # Safety
    ///
    /// The device must have finished with it.
    pub unsafe fn reset(&mut self, event: &Event) -> Result<(), CallError> {
        self.clear(self.index(event))
    }

    /// The handle to give a command as its signal event. The event is in flight from now on.
    pub fn signal(&mut self, event: &Event) -> ze::EventHandle {
        self.set_status(self.index(event), Status::InFlight);
        event.handle
    }

    /// As [`signal`](Self::signal), for a command on `list`. See [`mark_idle`](Self::mark_idle).
    pub fn signal_on(&mut self, list: ze::CommandListHandle, event: &Event) -> ze::EventHandle {
        self.signal(event);
        self.slots[event.index].list = Some(list);
        self.by_list.insert((list, event.index));
        event.handle
    }

    /// Counts as signalled each event that [`signal_on`](Self::signal_on) or [`barrier`](Self::barrier)
    /// gave to `list`, so that even those which the host cannot see are used again.
    ///
    /// # Safety
    ///
    /// All those commands must have ended, as after a successful `zeCommandListHostSynchronize`.
    pub unsafe fn mark_idle(&mut self, list: ze::CommandListHandle) {
        while let Some(&(_, index)) = self.by_list.range((list, 0)..(list, usize::MAX)).next() {
            self.mark_signalled(index);
        }
    }

    /// Takes [`signal`](Self::signal) back, because the command was refused.
    ///
    /// # Safety
    ///
    /// No command that signals the event may be in flight.
    pub unsafe fn cancel(&mut self, event: &Event) {
        self.set_status(self.index(event), Status::Signalled);
        for wait in mem::take(&mut self.slots[event.index].waits) {
            self.drop_share(wait);
        }
    }

    /// The wait list for the command that signals `waiter`. None of `waits` is reused before that has run.
    pub fn wait_list(&mut self, waits: &[&Event], waiter: &Event) -> &mut [ze::EventHandle] {
        let waiter = self.index(waiter);
        self.wait_list.clear();
        for wait in waits {
            let Event { handle, index, .. } = self.share(wait);
            self.slots[waiter].waits.push(index);
            self.wait_list.push(handle);
        }
        &mut self.wait_list
    }

    /// Appends a barrier, and gives its event. With no `waits`, it waits for everything before it.
    ///
    /// # Safety
    ///
    /// As for [`take`](Self::take). The list must be open, on that device, and fit for that kind.
    pub unsafe fn barrier(
        &mut self,
        list: ze::CommandListHandle,
        device: ze::DeviceHandle,
        kind: EventKind,
        waits: &[&Event],
    ) -> Result<Event, CallError> {
        // SAFETY: the caller's promise. A barrier that was refused is not in flight.
        unsafe {
            let (event, driver) = (self.take(device, kind)?, self.driver);
            let (signal, count) = (self.signal_on(list, &event), waits.len() as u32);
            let handles = self.wait_list(waits, &event).as_mut_ptr();
            let handles = if count == 0 { null_mut() } else { handles };
            if let Err(error) = driver.ze_command_list_append_barrier(list, signal, count, handles)
            {
                self.cancel(&event);
                self.release(event);
                return Err(error);
            }
            Ok(event)
        }
    }

    /// An event that the host can see, and that is signalled once `event` is.
    ///
    /// # Safety
    ///
    /// The list must be open, and on the event's device. It is not used if the host can see `event` itself.
    pub unsafe fn host_proxy(
        &mut self,
        list: ze::CommandListHandle,
        event: &Event,
    ) -> Result<Event, CallError> {
        let Slot { device, kind, .. } = self.slots[self.index(event)];
        if kind.host_visible {
            return Ok(self.share(event));
        }
        // SAFETY: the caller's promise.
        unsafe { self.barrier(list, device, EventKind::HOST, &[event]) }
    }

    /// Waits for up to `timeout`, and tells whether the event has been signalled.
    ///
    /// It returns at once if nothing is to [`signal`](Self::signal) the event, or if the host cannot see it. That
    /// kind counts as signalled once its list [is idle](Self::mark_idle), or a command that waits for it has run.
    pub fn wait(&mut self, event: &Event, timeout: Duration) -> Result<bool, CallError> {
        self.waiter(event)(timeout)?;
        self.poll(event.index)
    }

    /// As [`wait`](Self::wait), for a cache that threads share. The mutex is unlocked during the wait.
    pub fn wait_unlocked(
        cache: &Mutex<Self>,
        event: &Event,
        timeout: Duration,
    ) -> Result<bool, CallError> {
        let wait = lock(cache).waiter(event);
        wait(timeout)?;
        lock(cache).poll(event.index)
    }

    /// A wait that needs no cache. A driver that discards work lets it succeed, so a poll must follow.
    fn waiter<'a>(&self, event: &'a Event) -> impl Fn(Duration) -> Result<(), CallError> + use<'a> {
        let (ze, can_poll) = (self.driver, self.can_poll(self.index(event)));
        move |timeout| {
            let ns = timeout.as_nanos().try_into().unwrap_or(u64::MAX);
            if can_poll && ns > 0 {
                // SAFETY: the host can see the event, and the share keeps it alive.
                if_ready(unsafe { ze.ze_event_host_synchronize(event.handle, ns) })?;
            }
            Ok(())
        }
    }

    fn can_poll(&self, index: usize) -> bool {
        self.slots[index].status == Status::InFlight && self.slots[index].kind.host_visible
    }

    fn poll(&mut self, index: usize) -> Result<bool, CallError> {
        let Slot { handle, status, .. } = self.slots[index];
        // SAFETY: the event is ours, and the host can see it.
        let query = || if_ready(unsafe { self.driver.ze_event_query_status(handle) });
        if self.can_poll(index) && query()?.is_some() {
            self.mark_signalled(index);
            return Ok(true);
        }
        Ok(status == Status::Signalled)
    }

    fn poll_released(&mut self) {
        for index in self.released.clone() {
            let _ = self.poll(index);
        }
    }

    /// The start and the end of its command, in ticks of the device, once that has run.
    ///
    /// An event whose kind has no timestamps never gives any.
    pub fn timestamps(
        &mut self,
        event: &Event,
    ) -> Result<Option<ze::KernelTimestampResult>, CallError> {
        let (slot, driver) = (&self.slots[self.index(event)], self.driver);
        if slot.status == Status::Clear || !slot.kind.timestamps {
            return Ok(None);
        }
        // SAFETY: the event is ours, and has timestamps.
        let ask = |out| unsafe { driver.ze_event_query_kernel_timestamp(event.handle, out) };
        Ok(if_ready(query(ask))?.inspect(|_| self.mark_signalled(event.index)))
    }

    /// An event is signalled, and so is all that its command waited for.
    fn mark_signalled(&mut self, index: usize) {
        self.released.remove(&index);
        let (mut next, mut waits) = (Some(self.add_share(index).index), Vec::new());
        while let Some(index) = next {
            self.set_status(index, Status::Signalled);
            waits.append(&mut self.slots[index].waits);
            self.drop_share(index);
            next = waits.pop();
        }
    }

    /// Destroys each event that nothing may use and each pool that is then empty, and leaks the rest.
    pub(crate) fn trim(&mut self) {
        self.poll_released();
        let mut in_use = FxHashSet::default();
        for slot in self.slots.drain(..) {
            if slot.shares > 0 || slot.status == Status::InFlight {
                in_use.insert(slot.pool);
            } else if !slot.handle.is_null() {
                // SAFETY: it is ours, and nothing uses it. A process that is ending refuses the call.
                let _ = unsafe { self.driver.ze_event_destroy(slot.handle) };
            }
        }
        let pools = self.free_lists.drain().flat_map(|(_, it)| it.pools);
        for pool in pools.filter(|it| !in_use.contains(it)) {
            // SAFETY: it is ours, and has no events.
            let _ = unsafe { self.driver.ze_event_pool_destroy(pool) };
        }
        self.released.clear();
    }

    /// Frees the cache, and leaves the driver alone.
    pub(crate) fn abandon(mut self) {
        (self.slots, self.free_lists, self.released) = Default::default();
    }

    /// Destroys every event, in flight or not, as before the context is destroyed.
    ///
    /// # Safety
    ///
    /// The device must never use any of them again, and no thread may be waiting for one.
    pub unsafe fn destroy(mut self) {
        for slot in &mut self.slots {
            (slot.shares, slot.status) = (0, Status::Clear);
        }
    }
}

impl Drop for EventCache {
    fn drop(&mut self) {
        self.trim();
    }
}

/// The answer to a query of an event, or `None` if the event is not signalled.
pub(crate) fn if_ready<T>(answer: Result<T, CallError>) -> Result<Option<T>, CallError> {
    match answer {
        Err(error) if error.status() == ze::Result::NOT_READY => Ok(None),
        answer => answer.map(Some),
    }
}
