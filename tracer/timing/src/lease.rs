//! The events, host memory and command lists that the timing makes in the program's contexts.
//!
//! A [`Lease`] is an event, perhaps with memory and a command list. Dropping it returns all three
//! to its [`Context`] for reuse, so whoever holds a lease that the device may still use must
//! [leak](Lease::leak) it. What was leaked is destroyed with the context.
//!
//! Memory is not freed while the timing runs. In Intel's driver a free waits for the last kernel
//! that may reach any allocation, and that kernel may be waiting for the program.

use std::ffi::c_void;
use std::ptr::with_exposed_provenance_mut;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, LazyLock, Mutex};

use dashmap::DashSet;
use level_zero::{CallError, Driver, query, ze};
use rustc_hash::FxHashMap;

use crate::cache::{Event, EventCache, EventKind};
use crate::record::Untimed;
use crate::thread::lock;

pub(crate) type Timestamps = ze::KernelTimestampResult;

/// No driver allocates less.
const PAGE: usize = 4096;
/// The most queries of ours in flight in a context. On Intel's driver each takes 260 KiB, and each
/// in a command list of ours 3.7 MiB of addresses, of which 70 KiB are resident.
const MAX_QUERIES: usize = 256;

/// The command lists of all timings, so that a second timing does not count those of the first.
static OWN_LISTS: LazyLock<DashSet<ze::CommandListHandle>> =
    LazyLock::new(|| DashSet::with_capacity(0));

pub(crate) fn is_own_list(list: ze::CommandListHandle) -> bool {
    OWN_LISTS.contains(&list)
}

pub(crate) struct Context {
    driver: Driver,
    handle: ze::ContextHandle,
    /// Whether `objects` has a value, for those who need no lock.
    is_open: AtomicBool,
    objects: Mutex<Option<Objects>>,
}

struct Objects {
    events: EventCache,
    /// All allocations and command lists, and those among them that no lease has.
    memory: Vec<usize>,
    lists: Vec<ze::CommandListHandle>,
    free_memory: FxHashMap<usize, Vec<Memory>>,
    free_lists: Vec<OwnList>,
    queries_in_flight: usize,
}

/// One whole allocation. Intel's older drivers write a query's results at the start of the
/// allocation, whatever the pointer.
#[derive(Clone, Copy)]
struct Memory {
    address: usize,
    size: usize,
}

#[derive(Clone, Copy)]
struct OwnList {
    handle: ze::CommandListHandle,
    device: ze::DeviceHandle,
    ordinal: u32,
}

/// What a lease is to have besides its event.
#[derive(Clone, Copy, Default)]
pub(crate) struct Request {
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
    handle: ze::EventHandle,
    event: Option<Event>,
    memory: Option<Memory>,
    list: Option<OwnList>,
    is_in_flight: bool,
}

impl Context {
    /// # Safety
    ///
    /// The context must be this driver's, and must live until [`close`](Self::close) or
    /// [`destroy`](Self::destroy).
    pub(crate) unsafe fn new(driver: Driver, handle: ze::ContextHandle) -> Self {
        Self {
            driver,
            handle,
            is_open: AtomicBool::new(true),
            objects: Mutex::new(Some(Objects {
                // SAFETY: the caller's promise. The cache does not outlive either call.
                events: unsafe { EventCache::new(driver, handle) },
                memory: Vec::new(),
                lists: Vec::new(),
                free_memory: FxHashMap::default(),
                free_lists: Vec::new(),
                queries_in_flight: 0,
            })),
        }
    }

    pub(crate) fn handle(&self) -> ze::ContextHandle {
        self.handle
    }

    /// # Safety
    ///
    /// The device must be one of this context's.
    pub(crate) unsafe fn lease(
        self: &Arc<Self>,
        device: ze::DeviceHandle,
        request: Request,
    ) -> Result<Arc<Lease>, Untimed> {
        // Declared first, so that a failure drops it after the lock.
        let mut lease = Lease {
            context: Arc::clone(self),
            handle: ze::EventHandle::NULL,
            event: None,
            memory: None,
            list: None,
            is_in_flight: false,
        };
        let mut guard = lock(&self.objects);
        let objects = guard.as_mut().ok_or(Untimed::Unfinished)?;
        if request.is_in_flight {
            if objects.queries_in_flight >= MAX_QUERIES {
                return Err(Untimed::TooManyInFlight);
            }
            objects.queries_in_flight += 1;
            lease.is_in_flight = true;
        }
        let kind = EventKind {
            in_order: request.in_order,
            ..EventKind::TIMESTAMP
        };
        // SAFETY: the caller's promise.
        let event = unsafe { objects.events.take(device, kind) }.map_err(Untimed::of)?;
        lease.handle = event.handle();
        lease.event = Some(event);
        if request.slots > 0 {
            lease.memory = Some(self.memory(objects, request.slots).map_err(Untimed::of)?);
        }
        if let Some(ordinal) = request.list {
            // SAFETY: the caller's promise.
            lease.list = Some(unsafe { self.list(objects, device, ordinal) }.map_err(Untimed::of)?);
        }
        Ok(Arc::new(lease))
    }

    /// Memory that holds zeros, and so nothing stale.
    fn memory(&self, objects: &mut Objects, slots: usize) -> Result<Memory, CallError> {
        let size = (slots * size_of::<Timestamps>())
            .next_power_of_two()
            .max(PAGE);
        let memory = match objects.free_memory.get_mut(&size).and_then(Vec::pop) {
            Some(memory) => memory,
            None => {
                // SAFETY: the context is alive while it has objects.
                let pointer = query(|out| unsafe {
                    (self.driver).ze_mem_alloc_host(self.handle, &Default::default(), size, 64, out)
                })?;
                let address = pointer.expose_provenance();
                objects.memory.push(address);
                Memory { address, size }
            }
        };
        // SAFETY: it has room for the slots, and nothing else uses it.
        unsafe { with_exposed_provenance_mut::<Timestamps>(memory.address).write_bytes(0, slots) };
        Ok(memory)
    }

    /// # Safety
    ///
    /// The device must be one of this context's.
    unsafe fn list(
        &self,
        objects: &mut Objects,
        device: ze::DeviceHandle,
        ordinal: u32,
    ) -> Result<OwnList, CallError> {
        let fits = |it: &OwnList| (it.device, it.ordinal) == (device, ordinal);
        if let Some(index) = objects.free_lists.iter().position(fits) {
            // SAFETY: the list is ours, and the device has finished with it.
            unsafe {
                self.driver
                    .ze_command_list_reset(objects.free_lists[index].handle)
            }?;
            return Ok(objects.free_lists.remove(index));
        }
        let desc = ze::CommandListDesc {
            command_queue_group_ordinal: ordinal,
            ..Default::default()
        };
        // SAFETY: the caller's promise, and the context is alive while it has objects.
        let handle = query(|out| unsafe {
            (self.driver).ze_command_list_create(self.handle, device, &desc, out)
        })?;
        objects.lists.push(handle);
        OWN_LISTS.insert(handle);
        Ok(OwnList {
            handle,
            device,
            ordinal,
        })
    }

    fn take_objects(&self) -> Option<Objects> {
        self.is_open.store(false, Relaxed);
        lock(&self.objects).take()
    }

    /// Destroys what no lease has, and leaves the driver alone from then on.
    ///
    /// Unless the device `is_idle`, memory is freed only by a driver that can defer that.
    pub(crate) fn close(&self, is_idle: bool) {
        let Some(mut objects) = self.take_objects() else {
            return;
        };
        let (driver, context) = (self.driver, self.handle);
        let later = ze::MemoryFreeExtDesc {
            free_policy: ze::DriverMemoryFreePolicyExtFlags::DEFER_FREE,
            ..Default::default()
        };
        // SAFETY: all of it is ours, and nothing uses it.
        unsafe {
            for list in objects.free_lists {
                self.destroy_list(list.handle);
            }
            for memory in objects.free_memory.into_values().flatten() {
                let pointer = with_exposed_provenance_mut(memory.address);
                if !is_idle || driver.ze_mem_free(context, pointer).is_err() {
                    let _ = driver.ze_mem_free_ext(context, &later, pointer);
                }
            }
        }
        objects.events.trim();
        objects.events.abandon();
    }

    /// Destroys all that we made, as the program is about to destroy the context.
    ///
    /// # Safety
    ///
    /// The device must have finished with the context.
    pub(crate) unsafe fn destroy(&self) {
        let Some(objects) = self.take_objects() else {
            return;
        };
        // SAFETY: all of it is ours, and the caller's promise.
        unsafe {
            for list in objects.lists {
                self.destroy_list(list);
            }
            for address in objects.memory {
                let _ =
                    (self.driver).ze_mem_free(self.handle, with_exposed_provenance_mut(address));
            }
            objects.events.destroy();
        }
    }

    /// # Safety
    ///
    /// The list must be ours, and not in use.
    unsafe fn destroy_list(&self, list: ze::CommandListHandle) {
        OWN_LISTS.remove(&list);
        // SAFETY: the caller's promise.
        let _ = unsafe { self.driver.ze_command_list_destroy(list) };
    }
}

impl Drop for Context {
    /// This may come long after the timing has ended, and the program has destroyed the context.
    fn drop(&mut self) {
        if let Some(objects) = self.take_objects() {
            objects.events.abandon();
        }
    }
}

impl Lease {
    /// Keeps the lease from being reused, because the device may still use it.
    pub(crate) fn leak(self: Arc<Self>) {
        std::mem::forget(self);
    }

    pub(crate) fn event(&self) -> ze::EventHandle {
        self.handle
    }

    pub(crate) fn list(&self) -> Option<ze::CommandListHandle> {
        self.list.map(|it| it.handle)
    }

    /// The address of a slot of its memory, if it has that slot.
    pub(crate) fn slot(&self, index: usize) -> Option<*mut c_void> {
        let memory = self
            .memory
            .filter(|it| index < it.size / size_of::<Timestamps>())?;
        Some(with_exposed_provenance_mut(
            memory.address + index * size_of::<Timestamps>(),
        ))
    }

    fn driver(&self) -> Result<Driver, Untimed> {
        match self.context.is_open.load(Relaxed) {
            true => Ok(self.context.driver),
            false => Err(Untimed::Unfinished),
        }
    }

    pub(crate) fn is_signalled(&self) -> Result<bool, Untimed> {
        // SAFETY: the event lives while the context is open, and the host can see it.
        match unsafe { self.driver()?.ze_event_query_status(self.handle) } {
            Err(error) if error.status() == ze::Result::NOT_READY => Ok(false),
            answer => answer.map(|()| true).map_err(Untimed::of),
        }
    }

    pub(crate) fn wait(&self, timeout_ns: u64) {
        if let Ok(driver) = self.driver() {
            // SAFETY: the event lives while the context is open, and the host can see it.
            let _ = unsafe { driver.ze_event_host_synchronize(self.handle, timeout_ns) };
        }
    }

    /// The timestamps of its event, if that is signalled.
    pub(crate) fn timestamps(&self) -> Result<Option<Timestamps>, Untimed> {
        // SAFETY: the event lives while the context is open, and has timestamps.
        unsafe { query_timestamps(self.driver()?, self.handle) }
    }

    /// What a query has written into a slot, if the event is signalled.
    pub(crate) fn saved(&self, index: usize) -> Result<Option<Timestamps>, Untimed> {
        if !self.is_signalled()? {
            return Ok(None);
        }
        let slot = self.slot(index).ok_or(Untimed::NoResources)?;
        // SAFETY: the memory lives while the context is open, and any bytes are valid timestamps.
        Ok(Some(unsafe { slot.cast::<Timestamps>().read_volatile() }))
    }

    /// Resets its event from the host, and tells whether that worked.
    pub(crate) fn reset(&self) -> bool {
        // SAFETY: the event lives while the context is open.
        (self.driver()).is_ok_and(|it| unsafe { it.ze_event_host_reset(self.handle) }.is_ok())
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        let mut guard = lock(&self.context.objects);
        let Some(objects) = guard.as_mut() else {
            return;
        };
        if let Some(event) = self.event.take() {
            // SAFETY: a lease that the device may still use is leaked. This has the event reset.
            unsafe { objects.events.cancel(&event) };
            objects.events.release(event);
        }
        if let Some(memory) = self.memory {
            objects
                .free_memory
                .entry(memory.size)
                .or_default()
                .push(memory);
        }
        objects.free_lists.extend(self.list);
        objects.queries_in_flight -= usize::from(self.is_in_flight);
    }
}

/// The timestamps of an event, if it is signalled.
///
/// # Safety
///
/// The event must be alive, and this driver's.
pub(crate) unsafe fn query_timestamps(
    driver: Driver,
    event: ze::EventHandle,
) -> Result<Option<Timestamps>, Untimed> {
    // SAFETY: the caller's promise.
    match query(|out| unsafe { driver.ze_event_query_kernel_timestamp(event, out) }) {
        Err(error) if error.status() == ze::Result::NOT_READY => Ok(None),
        answer => answer.map(Some).map_err(Untimed::of),
    }
}
