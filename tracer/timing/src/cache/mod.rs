//! Events that are made once and used again.

mod pools;

use std::fmt;
use std::ptr::null_mut;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use level_zero::{CallError, Driver, query, ze};

use pools::CHUNK;
pub use pools::EventKind;

/// A share in an event of an [`EventCache`]. One that is never [released](EventCache::release) is never reused.
#[derive(Debug)]
#[must_use]
pub struct Event {
    handle: ze::EventHandle,
    index: u32,
    cache: u32,
}

impl Event {
    /// Its handle, for a wait that the caller keeps it alive for. To signal it, use [`EventCache::signal`].
    pub fn handle(&self) -> ze::EventHandle {
        self.handle
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Status {
    Clear,
    InFlight,
    Signalled,
}

struct Slot {
    handle: ze::EventHandle,
    shelf: usize,
    /// Its pool, and its index in that.
    place: (ze::EventPoolHandle, u32),
    shares: u64,
    status: Status,
    /// The events that its command waits for. It keeps them until it is signalled.
    waits: Vec<u32>,
}

/// The events of one device and kind.
struct Shelf {
    device: ze::DeviceHandle,
    kind: EventKind,
    free: Vec<u32>,
    /// Its newest pool, and the next index in that.
    pool: (ze::EventPoolHandle, u32),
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
    shelves: Vec<Shelf>,
    slots: Vec<Slot>,
    pools: Vec<ze::EventPoolHandle>,
    /// Events that nobody has, and that the device has yet to signal.
    draining: Vec<u32>,
    /// How many events are to be taken before those are looked at again.
    respite: usize,
    handles: Vec<ze::EventHandle>,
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
        Self {
            id: CACHES.fetch_add(1, Relaxed),
            driver,
            context,
            has_counters: driver
                .has_extension(ze::EVENT_POOL_COUNTER_BASED_EXP_NAME)
                .unwrap_or(false),
            shelves: Vec::new(),
            slots: Vec::new(),
            pools: Vec::new(),
            draining: Vec::new(),
            respite: 0,
            handles: Vec::new(),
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
        kind: EventKind,
    ) -> Result<Event, CallError> {
        let kind = EventKind {
            in_order: kind.in_order && self.has_counters,
            ..kind
        };
        let shelf = self
            .shelves
            .iter()
            .position(|it| (it.device, it.kind) == (device, kind))
            .unwrap_or_else(|| {
                self.shelves.push(Shelf {
                    device,
                    kind,
                    free: Vec::new(),
                    pool: (ze::EventPoolHandle::NULL, CHUNK),
                });
                self.shelves.len() - 1
            });
        // A look costs a query for each event in flight, and a device that is far behind may free just one.
        self.respite = self.respite.saturating_sub(1);
        let Shelf { free, pool, .. } = &self.shelves[shelf];
        if free.is_empty() && pool.1 == CHUNK && self.respite == 0 {
            self.reap();
            self.respite = self.draining.len() / 16;
        }
        let index = self.shelves[shelf]
            .free
            .pop()
            .map_or_else(|| self.create(shelf), Ok)?;
        Ok(self.add_share(index))
    }

    fn add_share(&mut self, index: u32) -> Event {
        let slot = &mut self.slots[index as usize];
        slot.shares += 1;
        Event {
            handle: slot.handle,
            index,
            cache: self.id,
        }
    }

    fn index(&self, event: &Event) -> u32 {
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

    fn drop_share(&mut self, index: u32) {
        let (mut next, mut waits) = (Some(index), Vec::new());
        while let Some(index) = next {
            let slot = &mut self.slots[index as usize];
            slot.shares -= 1;
            match (slot.shares, slot.status) {
                (0, Status::InFlight) => self.draining.push(index),
                (0, _) => {
                    // It has a wait list still, if its command was never given to the driver.
                    waits.append(&mut slot.waits);
                    self.shelve(index);
                }
                _ => {}
            }
            next = waits.pop();
        }
    }

    fn shelve(&mut self, index: u32) {
        // A driver may refuse to reset what the host cannot see. Left signalled, it would look finished.
        if self.clear(index).or_else(|_| self.renew(index)).is_ok() {
            self.shelves[self.slots[index as usize].shelf]
                .free
                .push(index);
        }
    }

    fn clear(&mut self, index: u32) -> Result<(), CallError> {
        let slot = &mut self.slots[index as usize];
        if slot.status != Status::Clear && !self.shelves[slot.shelf].kind.is_counter_based() {
            // SAFETY: the event is ours, and the device has finished with it.
            unsafe { self.driver.ze_event_host_reset(slot.handle) }?;
        }
        slot.status = Status::Clear;
        Ok(())
    }

    /// Resets an event that stays in use, such as one in a regular list.
    ///
    /// # Safety
    ///
    /// The device must have finished with it.
    pub unsafe fn reset(&mut self, event: &Event) -> Result<(), CallError> {
        self.clear(self.index(event))
    }

    fn reap(&mut self) {
        for index in std::mem::take(&mut self.draining) {
            match self.look(index, 0) {
                Ok(true) => self.shelve(index),
                _ => self.draining.push(index),
            }
        }
    }

    /// The handle to give a command as its signal event. The event is in flight from now on.
    pub fn signal(&mut self, event: &Event) -> ze::EventHandle {
        let index = self.index(event);
        self.slots[index as usize].status = Status::InFlight;
        event.handle
    }

    /// Takes [`signal`](Self::signal) back, because the command was refused.
    ///
    /// # Safety
    ///
    /// No command that signals the event may be in flight.
    pub unsafe fn cancel(&mut self, event: &Event) {
        let index = self.index(event) as usize;
        self.slots[index].status = Status::Signalled;
        std::mem::take(&mut self.slots[index].waits)
            .into_iter()
            .for_each(|wait| self.drop_share(wait));
    }

    /// The wait list for the command that signals `waiter`. None of `waits` is reused before that has run.
    pub fn wait_list(&mut self, waits: &[&Event], waiter: &Event) -> &mut [ze::EventHandle] {
        let waiter = self.index(waiter) as usize;
        self.handles.clear();
        for wait in waits {
            let Event { handle, index, .. } = self.share(wait);
            self.slots[waiter].waits.push(index);
            self.handles.push(handle);
        }
        &mut self.handles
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
            let (signal, handles) = (self.signal(&event), self.wait_list(waits, &event));
            let first = if handles.is_empty() {
                null_mut()
            } else {
                handles.as_mut_ptr()
            };
            if let Err(error) =
                driver.ze_command_list_append_barrier(list, signal, waits.len() as u32, first)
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
        let Shelf { device, kind, .. } = self.shelves[self.slots[self.index(event) as usize].shelf];
        if kind.host_visible {
            Ok(self.share(event))
        } else {
            // SAFETY: the caller's promise.
            unsafe { self.barrier(list, device, EventKind::HOST, &[event]) }
        }
    }

    /// Waits for up to `timeout`, and tells whether the event has been signalled.
    ///
    /// It returns at once if nothing is to [`signal`](Self::signal) the event, or if the host cannot see it. That
    /// kind counts as signalled once a command is seen to have run that had it in its wait list.
    pub fn wait(&mut self, event: &Event, timeout: Duration) -> Result<bool, CallError> {
        self.look(
            self.index(event),
            timeout.as_nanos().try_into().unwrap_or(u64::MAX),
        )
    }

    fn look(&mut self, index: u32, timeout: u64) -> Result<bool, CallError> {
        let slot = &self.slots[index as usize];
        if slot.status != Status::InFlight || !self.shelves[slot.shelf].kind.host_visible {
            return Ok(slot.status == Status::Signalled);
        }
        // SAFETY: the event is ours, and the host can see it.
        let answer = unsafe {
            // A driver that discards work lets every wait succeed, so the status has the last word.
            match timeout {
                0 => Ok(()),
                _ => self.driver.ze_event_host_synchronize(slot.handle, timeout),
            }
            .and_then(|()| self.driver.ze_event_query_status(slot.handle))
        };
        Ok(self.note(index, answer)?.is_some())
    }

    /// The start and the end of its command, in ticks of the device, once that has run.
    ///
    /// An event whose kind has no timestamps never gives any.
    pub fn timestamps(
        &mut self,
        event: &Event,
    ) -> Result<Option<ze::KernelTimestampResult>, CallError> {
        let index = self.index(event);
        let slot = &self.slots[index as usize];
        if slot.status == Status::Clear || !self.shelves[slot.shelf].kind.timestamps {
            return Ok(None);
        }
        // SAFETY: the event is ours, and has timestamps.
        let answer = query(|out| unsafe {
            self.driver
                .ze_event_query_kernel_timestamp(event.handle, out)
        });
        self.note(index, answer)
    }

    /// Takes in the driver's answer on an event. If it is signalled, then so is all that it waited for.
    fn note<T>(
        &mut self,
        index: u32,
        answer: Result<T, CallError>,
    ) -> Result<Option<T>, CallError> {
        let value = match answer {
            Err(error) if error.status() == ze::Result::NOT_READY => return Ok(None),
            answer => answer?,
        };
        self.slots[index as usize].status = Status::Signalled;
        let mut waits = std::mem::take(&mut self.slots[index as usize].waits);
        while let Some(wait) = waits.pop() {
            let slot = &mut self.slots[wait as usize];
            slot.status = Status::Signalled;
            waits.append(&mut slot.waits);
            self.drop_share(wait);
        }
        self.slots[index as usize].waits = waits;
        Ok(Some(value))
    }
}
