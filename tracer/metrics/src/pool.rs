//! The *pool* has the queries of one context and device.
//!
//! A query is taken at a launch, ends behind that launch, is read with the launch's record, and is then
//! reset and free again. `objects` is locked before `stock`.

use std::ptr::null_mut;
use std::sync::{Arc, Mutex, PoisonError, RwLock, RwLockReadGuard};

use level_zero::os::lock;
use level_zero::{CallError, Driver, query, ze, zet};
use level_zero_timing::{LaunchSite, Untimed};

use crate::activation::Activation;
use crate::calculate::Calculator;
use crate::error::{Error, NoValues};
use crate::group::Group;
use crate::metric::Value;
use crate::values::Values;

/// The queries in each of the driver's pools.
const BATCH: u32 = 256;
/// As many as the timing has commands in flight on a queue.
const MAX_QUERIES: usize = 1 << 16;
/// A query ends right after its kernel. This is for a device that is shared, or stuck.
const END_TIMEOUT_NS: u64 = 100_000_000;
const CLOSED: NoValues = NoValues::Untimed(Untimed::Unfinished);

pub(crate) struct Pool {
    group: Group,
    context: ze::ContextHandle,
    /// It is `None` once the pool is closed. Whoever uses a handle holds this for reading.
    objects: RwLock<Option<Activation>>,
    stock: Mutex<Stock>,
    calculators: Mutex<Vec<Calculator>>,
}

#[derive(Default)]
struct Stock {
    free: Vec<Arc<Query>>,
    /// Queries on immediate command lists that nobody will read. They are free once they have ended.
    unread: Vec<Arc<Query>>,
    batches: Vec<(zet::MetricQueryPoolHandle, ze::EventPoolHandle)>,
    all: Vec<(zet::MetricQueryHandle, ze::EventHandle)>,
}

/// A query, and the event that its end signals.
pub(crate) struct Query {
    pool: Arc<Pool>,
    handle: zet::MetricQueryHandle,
    event: ze::EventHandle,
}

impl Pool {
    /// # Safety
    ///
    /// The context must be of the group's device, and live until [`close`](Self::close).
    pub(crate) unsafe fn new(group: Group, context: ze::ContextHandle) -> Result<Arc<Self>, Error> {
        // SAFETY: the caller's promise. Closing drops the activation.
        let activation = unsafe { Activation::new(&group, context) }?;
        let pool = Arc::new(Self {
            group,
            context,
            objects: RwLock::new(Some(activation)),
            stock: Mutex::default(),
            calculators: Mutex::default(),
        });
        // SAFETY: the pool is open, and nobody else has it.
        let first = unsafe { pool.add_query(&mut lock(&pool.stock)) };
        first.map_err(|error| {
            // SAFETY: no query has been used.
            unsafe { pool.close(true) };
            Error::Refused(error)
        })?;
        Ok(pool)
    }

    fn driver(&self) -> Driver {
        self.group.device().driver()
    }

    /// Keeps the pool's handles alive, unless it is closed.
    fn hold(&self) -> Result<RwLockReadGuard<'_, Option<Activation>>, NoValues> {
        let guard = self.objects.read().unwrap_or_else(PoisonError::into_inner);
        guard.is_some().then_some(guard).ok_or(CLOSED)
    }

    /// Appends the begin of a query, for a launch that waits for `waits`.
    ///
    /// # Safety
    ///
    /// The program must be in that append, on a command list of this pool's context and device.
    pub(crate) unsafe fn begin(
        self: &Arc<Self>,
        site: LaunchSite,
        waits: impl Iterator<Item = ze::EventHandle>,
    ) -> Result<Arc<Query>, NoValues> {
        let (_open, ze, list) = (self.hold()?, self.driver(), site.list);
        // The kernel's wait would otherwise be measured too.
        for mut event in waits {
            // SAFETY: the caller's promise, and the program waits for the event on this list anyway.
            unsafe { ze.ze_command_list_append_wait_on_events(list, 1, &mut event) }?;
        }
        // SAFETY: the pool is held open, and the caller's promise.
        unsafe {
            let query = self.take()?;
            if !site.is_immediate {
                // Its signal must be that of the latest execution.
                ze.ze_command_list_append_event_reset(list, query.event)?;
            }
            let begun = ze.zet_command_list_append_metric_query_begin(list, query.handle);
            if begun.is_err() && site.is_immediate {
                lock(&self.stock).free.push(Arc::clone(&query));
            }
            Ok(begun.map(|()| query)?)
        }
    }

    /// # Safety
    ///
    /// The pool must be held open.
    unsafe fn take(self: &Arc<Self>) -> Result<Arc<Query>, NoValues> {
        let stock = &mut *lock(&self.stock);
        if stock.free.is_empty() && stock.all.len().is_multiple_of(BATCH as usize) {
            // SAFETY: the caller's promise.
            let has_ended = |it: &mut Arc<Query>| unsafe {
                self.driver().ze_event_query_status(it.event).is_ok() && it.reset()
            };
            // At the limit, each launch would ask about all of them.
            let oldest = ..stock.unread.len().min(BATCH as usize);
            stock
                .free
                .extend(stock.unread.extract_if(oldest, has_ended));
        }
        if stock.free.is_empty() && stock.all.len() < MAX_QUERIES {
            // SAFETY: the caller's promise.
            unsafe { self.add_query(stock) }?;
        }
        stock.free.pop().ok_or(NoValues::TooManyQueries)
    }

    /// # Safety
    ///
    /// The pool must be held open.
    unsafe fn add_query(self: &Arc<Self>, stock: &mut Stock) -> Result<(), CallError> {
        let (ze, context, mut device) = (self.driver(), self.context, self.group.device().handle());
        let (batch, index) = (
            stock.all.len() / BATCH as usize,
            stock.all.len() as u32 % BATCH,
        );
        if batch == stock.batches.len() {
            stock.batches.push(Default::default());
        }
        let (queries, events) = &mut stock.batches[batch];
        // SAFETY: the context lives while the pool is open, and nothing has this index yet.
        let (handle, event) = unsafe {
            if queries.is_null() {
                let desc = zet::MetricQueryPoolDesc {
                    count: BATCH,
                    ..Default::default()
                };
                let group = self.group.handle();
                *queries = query(|out| {
                    ze.zet_metric_query_pool_create(context, device, group, &desc, out)
                })?;
            }
            if events.is_null() {
                let desc = ze::EventPoolDesc {
                    flags: ze::EventPoolFlags::HOST_VISIBLE,
                    count: BATCH,
                    ..Default::default()
                };
                *events =
                    query(|out| ze.ze_event_pool_create(context, &desc, 1, &mut device, out))?;
            }
            let desc = ze::EventDesc {
                index,
                signal: ze::EventScopeFlags::HOST,
                wait: ze::EventScopeFlags::HOST,
                ..Default::default()
            };
            let event = query(|out| ze.ze_event_create(*events, &desc, out))?;
            let handle = query(|out| ze.zet_metric_query_create(*queries, index, out));
            (
                handle.inspect_err(|_| _ = ze.ze_event_destroy(event))?,
                event,
            )
        };
        stock.all.push((handle, event));
        stock.free.push(Arc::new(Query {
            pool: Arc::clone(self),
            handle,
            event,
        }));
        Ok(())
    }

    /// Leaves the driver alone from now on. It destroys what the pool has made, unless the device may still use a query.
    ///
    /// # Safety
    ///
    /// With `is_unused`, the device must have finished with all queries.
    pub(crate) unsafe fn close(&self, is_unused: bool) {
        let mut objects = self.objects.write().unwrap_or_else(PoisonError::into_inner);
        let (Some(_activation), ze) = (objects.take(), self.driver()) else {
            return;
        };
        let mut stock = std::mem::take(&mut *lock(&self.stock));
        // SAFETY: all of it is ours and alive, and only what nothing uses is destroyed.
        unsafe {
            (stock.unread).retain(|it| ze.ze_event_query_status(it.event).is_ok());
            if !is_unused && stock.free.len() + stock.unread.len() < stock.all.len() {
                return;
            }
            for (query, event) in stock.all {
                let _ = (
                    ze.zet_metric_query_destroy(query),
                    ze.ze_event_destroy(event),
                );
            }
            for (queries, events) in stock.batches {
                if !queries.is_null() {
                    let _ = ze.zet_metric_query_pool_destroy(queries);
                }
                if !events.is_null() {
                    let _ = ze.ze_event_pool_destroy(events);
                }
            }
        }
    }
}

/// The values of a query that has been read. Dropping it keeps their memory for the next.
pub(crate) struct Reading<'a> {
    pool: &'a Pool,
    calculator: Calculator,
}

impl Reading<'_> {
    pub(crate) fn values(&self) -> Result<Values<'_>, NoValues> {
        // That is what a tile gives on which somebody has deactivated the group.
        let is_blank = |report: &[Value]| report.iter().all(|it| it.to_f64() == 0.0);
        match Values::new(&self.pool.group, self.calculator.values()) {
            Some(values) if !values.tiles().any(is_blank) => Ok(values),
            _ => Err(NoValues::NoReport),
        }
    }
}

impl Drop for Reading<'_> {
    fn drop(&mut self) {
        lock(&self.pool.calculators).push(std::mem::take(&mut self.calculator));
    }
}

impl Query {
    /// # Safety
    ///
    /// The program must still be in the append in which the query began, on this list.
    pub(crate) unsafe fn end(&self, list: ze::CommandListHandle) -> Result<(), NoValues> {
        let (_open, ze, waits) = (self.pool.hold()?, self.pool.driver(), null_mut());
        // SAFETY: the pool is held open, and the caller's promise.
        Ok(unsafe {
            ze.zet_command_list_append_metric_query_end(list, self.handle, self.event, 0, waits)
        }?)
    }

    /// Reads it, once its kernel has ended.
    pub(crate) fn read(&self) -> Result<Reading<'_>, NoValues> {
        let (pool, ze) = (&*self.pool, self.pool.driver());
        let mut reading = Reading {
            pool,
            calculator: lock(&pool.calculators).pop().unwrap_or_default(),
        };
        let _open = pool.hold()?;
        // SAFETY: the pool is held open, the size is that of the buffer, and the data is of the pool's group.
        unsafe {
            // The driver would not say that it is too early.
            if let Err(error) = ze.ze_event_query_status(self.event) {
                (error.status() == ze::Result::NOT_READY)
                    .then_some(())
                    .ok_or(error)?;
                let waited = ze.ze_event_host_synchronize(self.event, END_TIMEOUT_NS);
                waited.map_err(|_| NoValues::NoReport)?;
            }
            let raw = reading.calculator.raw();
            // All queries of a pool have the same size.
            if raw.is_empty() {
                let size =
                    query(|size| ze.zet_metric_query_get_data(self.handle, size, null_mut()))?;
                raw.resize(size, 0);
            }
            let mut size = raw.len();
            ze.zet_metric_query_get_data(self.handle, &mut size, raw.as_mut_ptr())?;
            raw.truncate(size);
            reading.calculator.run(&pool.group, true)?;
        }
        Ok(reading)
    }

    /// Tells whether it can be used again.
    ///
    /// # Safety
    ///
    /// The pool must be held open, and the device must have finished with the query.
    unsafe fn reset(&self) -> bool {
        let ze = self.pool.driver();
        // SAFETY: the caller's promise.
        unsafe {
            ze.zet_metric_query_reset(self.handle)
                .and(ze.ze_event_host_reset(self.event))
                .is_ok()
        }
    }

    /// # Safety
    ///
    /// The device must have finished with the query.
    pub(crate) unsafe fn free(self: &Arc<Self>) {
        let Ok(_open) = self.pool.hold() else { return };
        // SAFETY: the pool is held open, and the caller's promise.
        if unsafe { self.reset() } {
            lock(&self.pool.stock).free.push(Arc::clone(self));
        }
    }

    /// Gives up on a query on an immediate command list.
    pub(crate) fn abandon(self: &Arc<Self>) {
        if let Ok(_open) = self.pool.hold() {
            lock(&self.pool.stock).unread.push(Arc::clone(self));
        }
    }

    /// Reads a query on an immediate command list, whose kernel has ended.
    pub(crate) fn finish(self: &Arc<Self>) -> Result<Reading<'_>, NoValues> {
        let reading = self.read();
        match reading {
            // SAFETY: its end has run, and an immediate command list runs nothing again.
            Ok(_) => unsafe { self.free() },
            Err(_) => self.abandon(),
        }
        reading
    }
}
