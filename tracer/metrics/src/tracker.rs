//! The *tracker* is all that [`Queries`](crate::Queries) knows: its pools, its ledger and its counts.
//!
//! No two of its locks are held at once, and none while the program's own call or the sink runs.

use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, Once, OnceLock};

use level_zero::os::lock;
use level_zero::{LevelZero, ze};
use level_zero_timing::{Kind, LaunchSite, Record};

use crate::error::{Error, NoValues};
use crate::group::{Group, Sampling};
use crate::ledger::{Claim, Ledger};
use crate::pool::Pool;
use crate::values::Values;

/// How many executions of kernels have had values, and why the others have not.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Counts {
    /// The executions with values.
    pub measured: u64,
    /// Each reason, with its executions.
    pub missing: Vec<(NoValues, u64)>,
}

/// How many forks lie between the first process and this one.
static FORKS: AtomicU32 = AtomicU32::new(0);

type Place = (ze::ContextHandle, ze::DeviceHandle);
/// A place that cannot have queries keeps the reason.
type MaybePool = Result<Arc<Pool>, NoValues>;

pub(crate) struct Tracker {
    lz: LevelZero,
    group: String,
    forks: u32,
    pools: Mutex<Vec<(Place, MaybePool)>>,
    ledger: Mutex<Ledger>,
    error: OnceLock<Error>,
    measured: AtomicU64,
    missing: Mutex<Vec<(NoValues, u64)>>,
}

impl Tracker {
    pub(crate) fn new(lz: LevelZero, group: &str) -> Self {
        static HANDLER: Once = Once::new();
        extern "C" fn in_child() {
            FORKS.fetch_add(1, Relaxed);
        }
        // SAFETY: the handler is sound at any time, and the C library drops it if this code is unloaded.
        HANDLER.call_once(|| _ = unsafe { libc::pthread_atfork(None, None, Some(in_child)) });
        Self {
            lz,
            group: group.to_owned(),
            forks: FORKS.load(Relaxed),
            pools: Mutex::default(),
            ledger: Mutex::default(),
            error: OnceLock::new(),
            measured: AtomicU64::new(0),
            missing: Mutex::default(),
        }
    }

    pub(crate) fn lz(&self) -> LevelZero {
        self.lz
    }

    pub(crate) fn group(&self) -> &str {
        &self.group
    }

    /// In the child of a fork, the locks may be held by threads that it does not have.
    pub(crate) fn is_forked(&self) -> bool {
        FORKS.load(Relaxed) != self.forks
    }

    pub(crate) fn ledger(&self) -> MutexGuard<'_, Ledger> {
        lock(&self.ledger)
    }

    pub(crate) fn error(&self) -> Option<Error> {
        self.error.get().cloned()
    }

    pub(crate) fn counts(&self) -> Counts {
        if self.is_forked() {
            return Counts::default();
        }
        Counts {
            measured: self.measured.load(Relaxed),
            missing: lock(&self.missing).clone(),
        }
    }

    /// # Safety
    ///
    /// The site's context must be alive, and [`end_context`](Self::end_context) must be told before that goes.
    pub(crate) unsafe fn pool(&self, site: LaunchSite) -> MaybePool {
        let (place, mut pools) = ((site.context, site.device), lock(&self.pools));
        if let Some((_, known)) = pools.iter().find(|it| it.0 == place) {
            return known.clone();
        }
        let device = self.lz.owner(site.device).and_then(|it| it.device());
        let group = (device.ok_or(Error::NoGroups { cause: None }))
            .and_then(|it| Group::find(it, &self.group, Sampling::EventBased));
        // SAFETY: the caller's promise.
        let pool = group.and_then(|it| unsafe { Pool::new(it, site.context) });
        let pool = pool.map_err(|error| {
            self.error.get_or_init(|| error.clone());
            match error {
                Error::Refused(call) => NoValues::Refused(call),
                _ => NoValues::NoGroup,
            }
        });
        pools.push((place, pool.clone()));
        pool
    }

    /// # Safety
    ///
    /// The device must have finished with the context.
    pub(crate) unsafe fn end_context(&self, context: ze::ContextHandle) {
        self.ledger().end_context(context);
        let ended = Vec::from_iter(lock(&self.pools).extract_if(.., |it| it.0.0 == context));
        for pool in ended.into_iter().flat_map(|it| it.1) {
            // SAFETY: the caller's promise.
            unsafe { pool.close(true) };
        }
    }

    /// Leaves the driver alone from now on. A pool with a query that the device may still use is leaked.
    pub(crate) fn close(&self) {
        if !self.is_forked() {
            for (_, pool) in lock(&self.pools).iter() {
                // SAFETY: it destroys only what is unused.
                pool.iter().for_each(|it| unsafe { it.close(false) });
            }
        }
    }

    /// Gives `take` the values of a record, and counts it.
    pub(crate) fn read(&self, record: &Record, take: impl FnOnce(Result<Values<'_>, NoValues>)) {
        if matches!(record.kind, Kind::Copy | Kind::Fill | Kind::Barrier) {
            return take(Err(NoValues::NoKernel));
        } else if self.is_forked() {
            return take(Err(NoValues::Forked));
        }
        let (id, has_ended) = (record.append_id, record.span.map_err(NoValues::Untimed));
        let claim = self.ledger().claim(id);
        let reading = match &claim {
            None => has_ended.and(Err(NoValues::Unqueried)),
            Some(Claim::Only(Err(reason))) => Err(*reason),
            Some(Claim::Only(Ok(query))) => {
                let has_ended = has_ended.inspect_err(|_| query.abandon());
                has_ended.and_then(|_| query.finish())
            }
            Some(Claim::Shared(query)) => {
                let check = || match self.ledger().is_latest(id, record.submit_ns) {
                    true => Ok(()),
                    false => Err(NoValues::ExecutedAgain),
                };
                let query = query.as_ref().map_err(|it| *it);
                let reading = query.and_then(|it| has_ended.and(check()).and_then(|()| it.read()));
                // Another thread may have submitted the list during the read.
                let reading = reading.and_then(|it| check().map(|()| it));
                let unused = self.ledger().settle(id);
                // SAFETY: the program has reset or destroyed each list with the query, so the device
                // has finished with it, whether or not the execution was timed.
                unused.inspect(|it| unsafe { it.free() });
                reading
            }
        };
        let values = reading
            .as_ref()
            .map_err(|it| *it)
            .and_then(|it| it.values());
        self.count(values.err());
        take(values);
    }

    fn count(&self, reason: Option<NoValues>) {
        let Some(reason) = reason else {
            self.measured.fetch_add(1, Relaxed);
            return;
        };
        let mut missing = lock(&self.missing);
        match missing.iter_mut().find(|it| it.0 == reason) {
            Some((_, count)) => *count += 1,
            None => missing.push((reason, 1)),
        }
    }
}
