//! A *library* is an open loader or driver, or whatever lies below our layer. It stays open until the process
//! ends, as drivers assume.

pub(crate) mod files;
pub(crate) mod listing;
pub(crate) mod newer;
mod query;

use std::ffi::{CStr, c_void};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Mutex, OnceLock};

use level_zero_api::{ApiId, Table, zel};

pub use query::{list, list_with_dropped, query};

use crate::hooks::HookRegistry;
use crate::os::lock;
use crate::slots::Slots;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Loader,
    Driver,
    /// What lies below our layer, inside a loader.
    Layer,
}

pub(crate) struct Library {
    kind: Kind,
    /// The loader's symbols, or the driver's tables.
    functions: Slots,
    /// The tracers on our own wrappers.
    hooks: HookRegistry,
    loader: OnceLock<libloading::Library>,
    /// Keeps a layer's loader in the process. The program can unload that loader until this is called.
    pin_loader: Option<fn() -> Option<libloading::Library>>,
    translator: OnceLock<Option<zel::PfnLoaderTranslateHandle>>,
    /// Under a loader, the tables for which one of its drivers has no getter.
    tables_lacking_getter: OnceLock<Vec<Table>>,
    driver_count: AtomicUsize,
    /// The tracers on the loader's tracing layer. Calls by name bypass that layer, so we run these hooks
    /// ourselves.
    zel_hooks: OnceLock<&'static HookRegistry>,
    /// Whether it was we who switched the loader's tracing layer on. It is locked while we switch.
    has_switched_on: Mutex<bool>,
    is_ending: AtomicBool,
}

/// Whether a loader builds its tables anew in this function.
pub(crate) fn is_initialisation(id: ApiId) -> bool {
    matches!(id, ApiId::zeInit | ApiId::zeInitDrivers | ApiId::zesInit)
}

impl Library {
    const fn new(kind: Kind, pin_loader: Option<fn() -> Option<libloading::Library>>) -> Self {
        Self {
            kind,
            functions: Slots::new(),
            hooks: HookRegistry::new(),
            loader: OnceLock::new(),
            pin_loader,
            translator: OnceLock::new(),
            tables_lacking_getter: OnceLock::new(),
            driver_count: AtomicUsize::new(0),
            zel_hooks: OnceLock::new(),
            has_switched_on: Mutex::new(false),
            is_ending: AtomicBool::new(false),
        }
    }

    pub(crate) fn of_driver() -> &'static Self {
        Box::leak(Box::new(Self::new(Kind::Driver, None)))
    }

    pub(crate) fn of_loader(file: libloading::Library) -> &'static Self {
        let library = Box::leak(Box::new(Self::new(Kind::Loader, None)));
        library.loader.get_or_init(|| file);
        library
    }

    pub(crate) const fn of_layer(pin_loader: fn() -> Option<libloading::Library>) -> Self {
        Self::new(Kind::Layer, Some(pin_loader))
    }

    #[inline]
    pub(crate) fn kind(&self) -> Kind {
        self.kind
    }

    /// Safety invariant: each slot holds a function with the signature and the behaviour of its `ApiId`.
    #[inline]
    pub(crate) fn functions(&self) -> &Slots {
        &self.functions
    }

    #[inline]
    pub(crate) fn hooks(&self) -> &HookRegistry {
        &self.hooks
    }

    pub(crate) fn zel_hooks(&self) -> Option<&'static HookRegistry> {
        self.zel_hooks.get().copied()
    }

    pub(crate) fn set_zel_hooks(&self, hooks: &'static HookRegistry) {
        self.zel_hooks.get_or_init(|| hooks);
    }

    /// Whether one of the loader's drivers has no getter for the function's table.
    pub(crate) fn lacks_getter(&self, id: ApiId) -> bool {
        let mut tables = self.tables_lacking_getter.get().into_iter().flatten();
        tables.any(|table| table.functions().contains(&id))
    }

    pub(crate) fn set_tables_lacking_getter(&self, tables: Vec<Table>) {
        self.tables_lacking_getter.get_or_init(|| tables);
    }

    /// How many drivers it had when they were last listed.
    pub(crate) fn driver_count(&self) -> usize {
        self.driver_count.load(Relaxed)
    }

    pub(crate) fn set_driver_count(&self, count: usize) {
        self.driver_count.store(count, Relaxed);
    }

    /// The loader, which stays in the process from now on.
    pub(crate) fn pinned_loader(&self) -> Option<&libloading::Library> {
        if let (None, Some(pin)) = (self.loader.get(), self.pin_loader) {
            let _ = self.loader.set(pin()?);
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
        let symbol = unsafe { self.pinned_loader()?.get::<T>(name.to_bytes_with_nul()) };
        symbol.ok().map(|symbol| *symbol)
    }

    pub(crate) fn translator(&self) -> Option<zel::PfnLoaderTranslateHandle> {
        // SAFETY: that is its type.
        *(self.translator).get_or_init(|| unsafe { self.symbol(c"zelLoaderTranslateHandle") })
    }

    /// The driver's own handle behind one of the loader's, if the loader tells.
    ///
    /// # Safety
    ///
    /// `handle` must be null, or a live handle of this kind from this library.
    pub(crate) unsafe fn translate(
        &self,
        kind: zel::HandleType,
        handle: *mut c_void,
    ) -> Option<*mut c_void> {
        if handle.is_null() || self.kind == Kind::Driver {
            return Some(handle);
        }
        let translate = self.translator().filter(|_| !self.is_ending())?;
        // SAFETY: the caller's promise.
        query(|out| unsafe { translate(kind, handle, out) }.check()).ok()
    }

    /// Asks the loader, which must be initialised, to switch its tracing layer on.
    pub(crate) fn switch_tracing_on(&self) {
        *lock(&self.has_switched_on) |= self.switch(c"zelEnableTracingLayer");
    }

    /// Switches the tracing layer on again: initialising a loader silently switches it off.
    pub(crate) fn restore_tracing(&self) {
        let has_switched_on = lock(&self.has_switched_on);
        // The loader counts enables, and switches only at the first. So disable before enabling again.
        if *has_switched_on && self.switch(c"zelDisableTracingLayer") {
            self.switch(c"zelEnableTracingLayer");
        }
    }

    fn switch(&self, name: &CStr) -> bool {
        // SAFETY: both switches have this type, and need no more than an open loader.
        unsafe {
            (self.symbol::<zel::PfnEnableTracingLayer>(name))
                .is_some_and(|switch| switch().check().is_ok())
        }
    }

    #[inline]
    pub(crate) fn is_ending(&self) -> bool {
        self.is_ending.load(Relaxed)
    }

    /// Stops our calls to the library, because the process is exiting. Calls that still have a shortcut get
    /// through.
    pub(crate) fn end(&self) {
        self.is_ending.store(true, Relaxed);
        self.hooks.close_shortcuts();
    }
}
