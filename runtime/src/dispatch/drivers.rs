//! The drivers of one library, and stopping calls to them when the process exits.

use std::sync::{Mutex, Once, OnceLock};

use level_zero_api::ze;

use super::driver::Driver;
use crate::library::{Kind, Library};
use crate::os::{exit, lock};

pub(crate) struct Drivers {
    library: &'static Library,
    /// The drivers that initialisation reported. In a layer this stays empty, because the list can grow.
    listed: OnceLock<Vec<Driver>>,
    /// Every driver that has been asked for.
    known: Mutex<Vec<Driver>>,
    watched: Once,
}

/// Each `Drivers` that has a driver, and so must stop its calls when the process exits.
static WATCHED: Mutex<Vec<&Drivers>> = Mutex::new(Vec::new());

impl Drivers {
    pub(crate) const fn new(library: &'static Library) -> Self {
        Self {
            library,
            listed: OnceLock::new(),
            known: Mutex::new(Vec::new()),
            watched: Once::new(),
        }
    }

    pub(crate) fn library(&self) -> &'static Library {
        self.library
    }

    pub(crate) fn listed(&self) -> Option<&[Driver]> {
        self.listed.get().map(Vec::as_slice)
    }

    pub(crate) fn set_listed(&self, drivers: Vec<Driver>) {
        self.listed.get_or_init(|| drivers);
    }

    /// # Safety
    ///
    /// The handle must be that of a driver of this library.
    pub(crate) unsafe fn get(&'static self, handle: ze::DriverHandle) -> Driver {
        self.library.pinned_loader();
        self.watched.call_once(|| self.watch_exit());
        let mut known = lock(&self.known);
        let found = known.iter().copied().find(|it| it.handle() == handle);
        found.unwrap_or_else(|| {
            let driver = Driver::new(self.library, handle);
            known.push(driver);
            driver
        })
    }

    /// The drivers behind these handles, each once.
    ///
    /// # Safety
    ///
    /// They must be all the handles that the library has reported.
    pub(crate) unsafe fn all(
        &'static self,
        handles: impl Iterator<Item = ze::DriverHandle>,
    ) -> Vec<Driver> {
        let mut drivers = Vec::new();
        for handle in handles {
            // SAFETY: the caller's promise.
            let driver = unsafe { self.get(handle) };
            if !drivers.contains(&driver) {
                drivers.push(driver);
            }
        }
        self.library.set_driver_count(drivers.len());
        drivers
    }

    /// Has the next call of each function look at its route again.
    pub(crate) fn unresolve(&self) {
        for driver in lock(&self.known).iter() {
            driver.dispatcher().unresolve();
        }
        self.library.hooks().forget_shortcuts();
    }

    /// Exit handlers run last to first. So one that is set now runs before the destructors that the
    /// drivers set while they started, and after every handler that can still use them safely.
    fn watch_exit(&'static self) {
        extern "C" fn end_last() {
            // In the child of a fork, a thread that is gone may hold the lock.
            if let Some(drivers) = WATCHED.try_lock().ok().and_then(|mut it| it.pop()) {
                drivers.end();
            }
        }
        let mut watched = lock(&WATCHED);
        watched.push(self);
        // SAFETY: the C library runs the handler at the latest when this code is unloaded.
        unsafe { libc::atexit(end_last) };
    }

    fn end(&self) {
        self.library.end();
        // The registry keeps its shortcuts if another thread has its lock.
        let known = self.known.try_lock().ok().map(|it| it.clone());
        for driver in known.iter().chain(self.listed.get()).flatten() {
            driver.dispatcher().close();
        }
        // A layer must not delay the exit of someone else's program.
        if self.library.kind() != Kind::Layer {
            exit::let_calls_return();
        }
    }
}
