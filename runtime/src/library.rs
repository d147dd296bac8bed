//! An open loader or driver. It stays open until the process ends, as drivers assume.

use std::ffi::{CStr, c_void};
use std::fmt;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr};
use std::sync::{Mutex, Once, OnceLock};

use level_zero_api::{RawFn, Table};

use crate::trace::{Hub, Native, host};
use crate::{ApiId, Driver, Error, lock, ze, zel};

/// A function pointer that threads share.
pub(crate) struct Slot(AtomicPtr<()>);

impl Slot {
    #[inline]
    pub(crate) fn get(&self) -> Option<RawFn> {
        // SAFETY: only null and function pointers are stored.
        unsafe { std::mem::transmute(self.0.load(Acquire)) }
    }

    pub(crate) fn set(&self, function: Option<RawFn>) {
        self.0.store(
            function.map_or(std::ptr::null_mut(), |it| it as *mut ()),
            Release,
        );
    }

    /// Sets it if it is empty, and tells whether it now holds this function.
    pub(crate) fn claim(&self, function: RawFn) -> bool {
        let (empty, new) = (std::ptr::null_mut(), function as *mut ());
        let outcome = self.0.compare_exchange(empty, new, Release, Relaxed);
        outcome.err().is_none_or(|old| old == new)
    }
}

/// A slot for each function.
pub(crate) struct Slots([Slot; ApiId::COUNT]);

impl Slots {
    pub(crate) const fn new() -> Self {
        Self([const { Slot(AtomicPtr::new(std::ptr::null_mut())) }; ApiId::COUNT])
    }
}

impl std::ops::Index<ApiId> for Slots {
    type Output = Slot;

    #[inline]
    fn index(&self, id: ApiId) -> &Slot {
        &self.0[id.index()]
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Loader,
    Driver,
    /// What lies below our layer, inside a loader.
    Layer,
}

pub(crate) struct Library {
    pub(crate) kind: Kind,
    /// The loader's symbols, or the driver's tables.
    pub(crate) functions: Slots,
    pub(crate) loader: OnceLock<libloading::Library>,
    /// Under a loader, the tables for which one of its drivers has no getter.
    pub(crate) doubtful_tables: OnceLock<Vec<Table>>,
    /// The tracers on our own wrappers.
    pub(crate) hub: Hub,
    pub(crate) native: Native,
    /// The drivers that initialisation reported. A layer has no such fixed list.
    pub(crate) listed: OnceLock<Vec<Driver>>,
    /// Every driver that has been asked for.
    known: Mutex<Vec<Driver>>,
    ending: AtomicBool,
    watched: Once,
}

/// The libraries that have drivers, and so must stop calling them when the process ends.
static WATCHED: Mutex<Vec<&Library>> = Mutex::new(Vec::new());

impl Library {
    pub(crate) const fn new(kind: Kind) -> Self {
        Self {
            kind,
            functions: Slots::new(),
            loader: OnceLock::new(),
            doubtful_tables: OnceLock::new(),
            hub: Hub::new(),
            native: Native::new(),
            listed: OnceLock::new(),
            known: Mutex::new(Vec::new()),
            ending: AtomicBool::new(false),
            watched: Once::new(),
        }
    }

    /// A layer lets the program unload the loader until this is first called.
    fn pinned_loader(&self) -> Option<&libloading::Library> {
        if self.kind == Kind::Layer && self.loader.get().is_none() {
            let _ = self.loader.set(host::pin()?.into());
        }
        self.loader.get()
    }

    /// A function that the loader exports.
    ///
    /// # Safety
    ///
    /// `T` must be its type.
    pub(crate) unsafe fn symbol<T: Copy>(&self, name: &CStr) -> Option<T> {
        // SAFETY: the caller's promise, and the loader is never closed.
        unsafe {
            self.pinned_loader()?
                .get::<T>(name.to_bytes_with_nul())
                .ok()
                .map(|symbol| *symbol)
        }
    }

    /// # Safety
    ///
    /// The handle must be that of a driver of this library.
    pub(crate) unsafe fn driver(&'static self, handle: ze::DriverHandle) -> Driver {
        self.pinned_loader();
        self.watched.call_once(|| self.watch_exit());
        let mut drivers = lock(&self.known);
        drivers
            .iter()
            .copied()
            .find(|driver| driver.handle() == handle)
            .unwrap_or_else(|| {
                let driver = Driver::new(self, handle);
                drivers.push(driver);
                driver
            })
    }

    /// The drivers behind these handles, each once.
    ///
    /// # Safety
    ///
    /// As for [`driver`](Self::driver).
    pub(crate) unsafe fn drivers(
        &'static self,
        handles: impl Iterator<Item = ze::DriverHandle>,
    ) -> Vec<Driver> {
        let mut drivers = Vec::new();
        for handle in handles {
            // SAFETY: the caller's promise.
            let driver = unsafe { self.driver(handle) };
            if !drivers.contains(&driver) {
                drivers.push(driver);
            }
        }
        drivers
    }

    /// Exit handlers run last to first. So one that is set now runs before the destructors that the
    /// drivers set while they started, and after every handler that can still use them safely.
    fn watch_exit(&'static self) {
        extern "C" fn end_last() {
            // In the child of a fork, a thread that is gone may hold the lock.
            if let Some(library) = WATCHED
                .try_lock()
                .ok()
                .and_then(|mut watched| watched.pop())
            {
                library.ending.store(true, Relaxed);
                library.hub.close_shortcuts();
                // The hub gives up if another thread has its lock.
                let known = library.known.try_lock().ok().map(|it| it.clone());
                for driver in known.iter().chain(library.listed.get()).flatten() {
                    driver.0.0.close();
                }
                // In a layer, the program's threads and its way of ending are its own affair.
                if library.kind != Kind::Layer {
                    crate::exit::let_calls_return();
                }
            }
        }
        let mut watched = lock(&WATCHED);
        watched.push(self);
        // SAFETY: the C library runs the handler at the latest when this code is unloaded.
        unsafe { libc::atexit(end_last) };
    }

    #[inline]
    pub(crate) fn is_ending(&self) -> bool {
        self.ending.load(Relaxed)
    }
}

/// An open loader, or a driver on its own.
#[derive(Clone, Copy)]
pub struct LevelZero(pub(crate) &'static Library);

impl LevelZero {
    /// The drivers. There is at least one.
    ///
    /// In a [layer](crate::layer) this initialises nothing: it gives those that the program has so far.
    pub fn drivers(&self) -> Result<&'static [Driver], Error> {
        match self.0.listed.get() {
            Some(listed) => Ok(listed),
            None => crate::trace::layer::drivers(),
        }
    }

    /// The driver behind a handle, such as one that a hook has seen.
    ///
    /// # Safety
    ///
    /// The handle must be a driver's, from this loader.
    pub unsafe fn driver(&self, handle: ze::DriverHandle) -> Driver {
        // SAFETY: the caller's promise.
        unsafe { self.0.driver(handle) }
    }

    /// The loader's release, as major, minor and patch. A driver on its own has none.
    pub fn loader_version(&self) -> Option<[u32; 3]> {
        self.drivers().ok().filter(|_| !self.0.is_ending())?;
        // SAFETY: that is its type.
        let get = unsafe {
            self.0
                .symbol::<zel::PfnLoaderGetVersions>(c"zelLoaderGetVersions")
        }?;
        let mut components = [zel::ComponentVersion::default(); 16];
        // SAFETY: the loader is initialised, and the count is that of the array.
        unsafe { get(&mut components.len(), components.as_mut_ptr()) }
            .check()
            .ok()?;
        let loader = components
            .iter()
            .find(|it| it.component_name.as_bytes() == b"loader")?;
        let version = loader.component_lib_version;
        Some([version.major, version.minor, version.patch].map(|number| number as u32))
    }

    /// The C names of the loader's functions that are newer than [`SPEC_RELEASE`](crate::api::SPEC_RELEASE), sorted.
    ///
    /// Other code in the process can call them, and no [`Tracer`](crate::Tracer) sees those calls.
    pub fn unknown_functions(&self) -> Vec<String> {
        let loader = match self.0.kind {
            Kind::Layer => host::address(),
            // SAFETY: the symbol is taken as no more than an address.
            _ => unsafe { self.0.symbol::<usize>(ApiId::zeInit.c_name()) },
        };
        loader.map_or_else(Vec::new, crate::newer::unknown_functions)
    }

    /// The driver's own handle behind one of the loader's. They differ if it has several drivers.
    ///
    /// # Safety
    ///
    /// `handle` must be null, or a live handle of this kind from this loader.
    pub unsafe fn translate(&self, kind: zel::HandleType, handle: *mut c_void) -> *mut c_void {
        // SAFETY: the caller's promise.
        unsafe { crate::dispatch::translate(self.0, kind, handle) }.unwrap_or(handle)
    }
}

impl fmt::Debug for LevelZero {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("LevelZero").field(&self.0.kind).finish()
    }
}
