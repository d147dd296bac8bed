//! The events, host memory and command lists that the timing makes in the program's contexts.
//!
//! A [`Lease`] is an event, perhaps with memory and a command list. Dropping it returns them to
//! their [`Context`] for reuse, so a lease that the device may still use must be leaked. What was
//! leaked is destroyed with the context.
//!
//! Memory is not freed while the timing runs. In Intel's driver a free waits for the last kernel
//! that may reach any allocation, and that kernel may be waiting for the program.

use std::ffi::c_void;
use std::ptr::with_exposed_provenance_mut;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, LazyLock, Mutex};

use dashmap::DashSet;
use level_zero::os::lock;
use level_zero::{CallError, Driver, query, ze};
use rustc_hash::FxHashMap;

use crate::cache::{Event, EventCache, EventKind, if_ready};
use crate::record::Untimed;

pub(crate) type Timestamps = ze::KernelTimestampResult;

/// The most queries of ours in flight in a context. On Intel's driver each takes 260 KiB, and each
/// in a command list of ours 3.7 MiB of addresses, of which 70 KiB are resident.
const MAX_QUERIES: usize = 256;

/// The command lists of all timings, so that a second timing does not count those of the first.
pub(crate) static OWN_LISTS: LazyLock<DashSet<usize>> = LazyLock::new(DashSet::new);

pub(crate) struct Context {
    driver: Driver,
    handle: ze::ContextHandle,
    /// Whether `objects` has a value, for those who need no lock.
    is_open: AtomicBool,
    objects: Mutex<Option<Objects>>,
}

struct Objects {
    events: EventCache,
    all: Vec<Parts>,
    free: FxHashMap<Request, Vec<(Event, Parts)>>,
    /// What was made for a request that then failed. Its next attempt goes on from there.
    incomplete: FxHashMap<Request, Parts>,
    queries_in_flight: usize,
}

/// What a lease has besides its event. The memory is a whole allocation, because Intel's older
/// drivers write a query's results at the start of one, whatever the pointer.
#[derive(Clone, Copy, Default)]
struct Parts {
    memory: usize,
    list: ze::CommandListHandle,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub(crate) struct Request {
    pub(crate) device: ze::DeviceHandle,
    /// Whether an in-order immediate command list may signal the event.
    pub(crate) in_order: bool,
    /// Host memory for this many [`Timestamps`].
    pub(crate) slots: usize,
    /// Whether it counts toward [`MAX_QUERIES`].
    pub(crate) is_in_flight: bool,
    /// An empty command list for the queue group with this ordinal.
    pub(crate) list: Option<u32>,
}

pub(crate) struct Lease {
    context: Arc<Context>,
    request: Request,
    event: Option<Event>,
    parts: Parts,
}

impl Context {
    /// # Safety
    ///
    /// The context must be this driver's and live until `close`. Each request must name one of its devices.
    pub(crate) unsafe fn new(driver: Driver, handle: ze::ContextHandle) -> Arc<Self> {
        let objects = Objects {
            // SAFETY: the caller's promise. The cache does not outlive `close`.
            events: unsafe { EventCache::new(driver, handle) },
            all: Vec::new(),
            free: FxHashMap::default(),
            incomplete: FxHashMap::default(),
            queries_in_flight: 0,
        };
        Arc::new(Self {
            driver,
            handle,
            is_open: AtomicBool::new(true),
            objects: Mutex::new(Some(objects)),
        })
    }

    pub(crate) fn handle(&self) -> ze::ContextHandle {
        self.handle
    }

    /// A lease whose event is not signalled.
    pub(crate) fn lease(self: &Arc<Self>, mut request: Request) -> Result<Lease, Untimed> {
        let slots = request.slots;
        if slots > 0 {
            // No driver allocates less than a page.
            request.slots = request.slots.next_power_of_two().max(128);
        }
        let mut guard = lock(&self.objects);
        let objects = guard.as_mut().ok_or(Untimed::Unfinished)?;
        if request.is_in_flight && objects.queries_in_flight >= MAX_QUERIES {
            return Err(Untimed::TooManyInFlight);
        }
        let (event, parts) = match objects.free.get_mut(&request).and_then(Vec::pop) {
            Some(free) => free,
            None => self.make(objects, request).map_err(Untimed::of)?,
        };
        if slots > 0 {
            // SAFETY: it has these slots, and no query uses it. Zeros are no time, should a query not write.
            unsafe {
                with_exposed_provenance_mut::<Timestamps>(parts.memory).write_bytes(0, slots)
            };
        }
        objects.queries_in_flight += usize::from(request.is_in_flight);
        Ok(Lease {
            context: Arc::clone(self),
            request,
            event: Some(event),
            parts,
        })
    }

    fn make(&self, objects: &mut Objects, request: Request) -> Result<(Event, Parts), CallError> {
        let (ze, context, device) = (self.driver, self.handle, request.device);
        let mut parts = objects.incomplete.remove(&request).unwrap_or_default();
        let mut kind = EventKind::TIMESTAMP;
        kind.in_order = request.in_order;
        // SAFETY: the constructor's promise. The context is alive while it has objects.
        let event = (|| unsafe {
            if request.slots > 0 && parts.memory == 0 {
                let (desc, size) = (Default::default(), request.slots * size_of::<Timestamps>());
                let memory = query(|out| ze.ze_mem_alloc_host(context, &desc, size, 64, out))?;
                parts.memory = memory.expose_provenance();
            }
            if let (Some(ordinal), true) = (request.list, parts.list.is_null()) {
                let desc = ze::CommandListDesc {
                    command_queue_group_ordinal: ordinal,
                    ..Default::default()
                };
                parts.list = query(|out| ze.ze_command_list_create(context, device, &desc, out))?;
                OWN_LISTS.insert(parts.list.0.addr());
            }
            objects.events.take(device, kind)
        })();
        let event = event.inspect_err(|_| _ = objects.incomplete.insert(request, parts))?;
        objects.all.push(parts);
        Ok((event, parts))
    }

    /// Destroys what no lease has, and leaves the driver alone from then on. Unless the device
    /// `is_idle`, memory is freed only by a driver that can defer that.
    ///
    /// # Safety
    ///
    /// With `is_ending`, it destroys all that we made, and the device must have finished with that.
    pub(crate) unsafe fn close(&self, is_idle: bool, is_ending: bool) {
        self.is_open.store(false, Relaxed);
        let Some(mut objects) = lock(&self.objects).take() else {
            return;
        };
        let (events, free): (Vec<_>, _) = objects.free.into_values().flatten().unzip();
        let later = ze::MemoryFreeExtDesc {
            free_policy: ze::DriverMemoryFreePolicyExtFlags::DEFER_FREE,
            ..Default::default()
        };
        // SAFETY: all of it is ours, and nothing uses it.
        unsafe {
            let unused: Vec<_> = if is_ending { objects.all } else { free };
            for Parts { memory, list } in objects.incomplete.into_values().chain(unused) {
                if OWN_LISTS.remove(&list.0.addr()).is_some() {
                    let _ = self.driver.ze_command_list_destroy(list);
                }
                let pointer = with_exposed_provenance_mut(memory);
                if memory != 0 && is_idle {
                    let _ = self.driver.ze_mem_free(self.handle, pointer);
                } else if memory != 0 {
                    let _ = self.driver.ze_mem_free_ext(self.handle, &later, pointer);
                }
            }
            if is_ending {
                return objects.events.destroy();
            }
        }
        events.into_iter().for_each(|it| objects.events.release(it));
        objects.events.trim();
        objects.events.abandon();
    }
}

impl Drop for Context {
    /// This may come long after the timing has ended, and the program has destroyed the context.
    fn drop(&mut self) {
        if let Some(objects) = lock(&self.objects).take() {
            objects.events.abandon();
        }
    }
}

impl Lease {
    pub(crate) fn event(&self) -> ze::EventHandle {
        self.event.as_ref().map(Event::handle).unwrap_or_default()
    }

    pub(crate) fn list(&self) -> ze::CommandListHandle {
        self.parts.list
    }

    /// The address of a slot of its memory, or null if it has no such slot.
    pub(crate) fn slot(&self, index: usize) -> *mut c_void {
        let address = (index < self.request.slots)
            .then(|| self.parts.memory + index * size_of::<Timestamps>());
        with_exposed_provenance_mut(address.unwrap_or(0))
    }

    /// What a query has written into a slot, if the event is signalled.
    pub(crate) fn saved(&self, index: usize) -> Result<Option<Timestamps>, Untimed> {
        let slot = self.slot(index).cast::<Timestamps>();
        if !self.context.is_open.load(Relaxed) || slot.is_null() {
            return Err(Untimed::Unfinished);
        }
        // SAFETY: the event and the memory live while the context is open. Any bytes are timestamps.
        unsafe {
            let status = if_ready(self.context.driver.ze_event_query_status(self.event()));
            Ok(status.map_err(Untimed::of)?.map(|()| slot.read_volatile()))
        }
    }

    /// Resets its event from the host, and tells whether that worked.
    pub(crate) fn reset(&self) -> bool {
        // SAFETY: the event lives while the context is open.
        let reset = || unsafe { self.context.driver.ze_event_host_reset(self.event()) };
        self.context.is_open.load(Relaxed) && reset().is_ok()
    }

    /// Returns all that it has to the context, as dropping it does. The device must have finished with that.
    pub(crate) fn release(&mut self) {
        let (driver, list) = (self.context.driver, self.parts.list);
        if self.event.is_some()
            && let Some(objects) = lock(&self.context.objects).as_mut()
        {
            objects.queries_in_flight -= usize::from(self.request.is_in_flight);
            // SAFETY: the list is ours, and a lease that the device may still use is leaked.
            let is_empty = list.is_null() || unsafe { driver.ze_command_list_reset(list) }.is_ok();
            if is_empty && self.reset() {
                let free = objects.free.entry(self.request).or_default();
                free.extend(self.event.take().map(|event| (event, self.parts)));
            }
        }
        (self.event, self.parts, self.request) = Default::default();
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.release();
    }
}
