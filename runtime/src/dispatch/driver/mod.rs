//! A driver's methods, and the path of a call from a method to the driver.
//!
//! A function is *resolved* once its route is known to be one plain function pointer. It also gets a *shortcut*
//! while it has no hook: its method then jumps straight to that pointer.

mod emulation;
mod routes;

use std::fmt;
use std::sync::OnceLock;
use std::sync::atomic::{Ordering::SeqCst, fence};

use level_zero_api::{
    self as api, ApiId, Dispatch, DriverRelease, Function, Methods, RawFn, ze, zel,
};

pub use routes::Route;

use crate::decode::Handles;
use crate::error::{CallError, Cause};
use crate::hooks::{is_silent, untraced};
use crate::library::{Kind, Library, query};
use crate::slots::Slots;
use routes::Routes;

/// One driver. It has a method for every function: see [`Methods`].
///
/// A method finds its [`Route`] on first use, and from then on costs one load more than the call.
#[derive(Clone, Copy)]
pub struct Driver(&'static Methods<Dispatcher>);

/// The state behind a [`Driver`]'s methods.
pub struct Dispatcher {
    /// The functions that need neither routing nor tracing.
    shortcuts: Slots,
    /// The functions that need no routing.
    resolved: Slots,
    library: &'static Library,
    handle: ze::DriverHandle,
    /// This dispatcher as its driver, for emulations and shortcuts.
    this: OnceLock<Driver>,
    routes: Routes,
    release: OnceLock<Option<DriverRelease>>,
}

impl Driver {
    pub(super) fn new(library: &'static Library, handle: ze::DriverHandle) -> Self {
        // In place: a hook may be the first to ask for a driver, and the slots would not fit on a small stack.
        let methods = Box::leak(Box::<Methods<Dispatcher>>::new_uninit()).as_mut_ptr();
        // SAFETY: the memory is new, and never freed. Zeros are empty slots, and each other field is written.
        let driver = unsafe {
            let new = &raw mut (*methods).0;
            (&raw mut (*new).shortcuts).write_bytes(0, 1);
            (&raw mut (*new).resolved).write_bytes(0, 1);
            (&raw mut (*new).library).write(library);
            (&raw mut (*new).handle).write(handle);
            (&raw mut (*new).this).write(OnceLock::new());
            (&raw mut (*new).routes).write(Routes::new());
            (&raw mut (*new).release).write(OnceLock::new());
            Self(&*methods)
        };
        // With no `..`, so that a new field cannot stay unwritten unnoticed.
        let Dispatcher {
            shortcuts: _,
            resolved: _,
            library: _,
            handle: _,
            this,
            routes: _,
            release: _,
        } = driver.dispatcher();
        *this.get_or_init(|| driver)
    }

    #[inline]
    pub(super) fn dispatcher(&self) -> &'static Dispatcher {
        &self.0.0
    }

    /// Whether its handles differ from the loader's, as they may if the loader has several drivers.
    pub(crate) fn is_wrapped(&self) -> bool {
        self.0.0.is_wrapped()
    }

    /// Whether calls can bypass the loader: through a pointer that other code fetched by name, or through our
    /// emulation.
    pub(crate) fn may_bypass_loader(&self, id: ApiId) -> bool {
        self.0.0.by_name(id).is_some() || self.route_of(id) == Route::Emulated
    }

    /// Its handle.
    pub fn handle(&self) -> ze::DriverHandle {
        self.0.0.handle
    }

    /// How a call of `F` reaches this driver, as far as that is known without making one.
    pub fn route<F: Function>(&self) -> Route {
        self.route_of(F::ID)
    }

    /// As [`route`](Self::route), for a function that is known only at run time.
    pub fn route_of(&self, function: ApiId) -> Route {
        self.0.0.route(function)
    }

    /// Adds a last route for `F`, in place of any earlier emulation that no call has used yet.
    ///
    /// It counts as a route only where each of `needs` has one. It must not call `F`. Tracers on our
    /// wrappers see the call of `F`, and not the calls that the emulation makes.
    ///
    /// # Safety
    ///
    /// When `emulation` succeeds, it must have done and written all that the spec says of `F`.
    pub unsafe fn emulate<F: Function>(
        &self,
        needs: &[ApiId],
        emulation: impl Fn(Driver, &F) -> Result<F::Output, CallError> + Send + Sync + 'static,
    ) {
        self.0
            .0
            .routes
            .emulate(emulation::Emulation::new(needs, emulation));
    }
}

impl std::ops::Deref for Driver {
    type Target = Methods<Dispatcher>;

    #[inline]
    fn deref(&self) -> &Self::Target {
        self.0
    }
}

impl PartialEq for Driver {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self.0, other.0)
    }
}

impl Eq for Driver {}

impl std::hash::Hash for Driver {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        std::ptr::hash(self.0, state);
    }
}

impl fmt::Debug for Driver {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Driver").field(&self.handle()).finish()
    }
}

impl Dispatcher {
    fn driver(&self) -> Driver {
        *self
            .this
            .get()
            .expect("it is set before the driver is handed out")
    }

    fn is_wrapped(&self) -> bool {
        // SAFETY: the handle is this driver's.
        match unsafe {
            self.library
                .translate(zel::HandleType::DRIVER, self.handle.0)
        } {
            Some(own) => own != self.handle.0,
            None => self.library.driver_count() != 1,
        }
    }

    /// The function to jump to, if it needs neither routing nor tracing.
    #[inline]
    pub(super) fn shortcut(&self, id: ApiId) -> Option<RawFn> {
        self.shortcuts[id].get()
    }

    pub(super) fn release(&self) -> Option<DriverRelease> {
        let known = self.release.get().copied();
        known.unwrap_or_else(|| {
            // Straight to the table, because routing a failed call asks for the release.
            let get = self
                .table(ApiId::zeDriverGetProperties)
                .map(ze::DriverGetProperties::restore)?;
            // SAFETY: the handle is this driver's, and `query` gives a struct with its `stype`.
            let properties =
                untraced(|| query(|out| unsafe { get(self.handle, out) }.check())).ok()?;
            *self
                .release
                .get_or_init(|| DriverRelease::from_driver_version(properties.driver_version))
        })
    }

    /// Clears the cached pointers, so that every call checks for the end of the process. Call `Library::end`
    /// first.
    pub(super) fn close(&self) {
        fence(SeqCst);
        self.shortcuts.clear();
    }

    /// Forgets each function's cached route. The caller must then clear the registry's shortcuts.
    pub(super) fn unresolve(&self) {
        fence(SeqCst);
        self.resolved.clear();
    }

    fn table(&self, id: ApiId) -> Option<RawFn> {
        self.library.functions()[id]
            .get()
            .filter(|_| !self.library.is_ending())
    }
}

impl Dispatcher {
    /// The function to jump to for a call that a hook makes, which no tracer sees. Nearly all of a layer's calls
    /// are of this kind.
    #[inline(never)]
    fn of_hook(&self, id: ApiId) -> Option<RawFn> {
        let is_direct = is_silent() && !self.library.is_ending();
        self.resolved[id].get().filter(|_| is_direct)
    }
}

// SAFETY: a shortcut is a function that the loader or the driver gave for that id, or for its alias.
unsafe impl Dispatch for Dispatcher {
    type Error = CallError;

    #[inline]
    fn direct(&self, id: ApiId) -> Option<RawFn> {
        let is_layer = || self.library.kind() == Kind::Layer;
        self.shortcuts[id]
            .get()
            .or_else(|| is_layer().then(|| self.of_hook(id))?)
    }

    unsafe fn dispatch(&self, call: &mut api::Call<'_>) -> Result<(), CallError> {
        let (id, mut cause) = (call.id(), Cause::Driver);
        if self.library.is_ending() {
            return Err(CallError::at_the_end(id));
        }
        let hooks = self.library.hooks();
        // SAFETY: what is resolved implements its function, and the caller has not made the call.
        if unsafe { hooks.trace_fast(call, Handles::Loader, |id| self.resolved[id].get()) } {
            return Ok(());
        }

        let hooked = hooks.trace(call, Handles::Loader, |call| {
            match self.resolved[call.id()].get() {
                // The exit does not wait for a thread that sleeps in a prologue.
                _ if self.library.is_ending() => {
                    cause = Cause::Teardown;
                    call.fail(ze::Result::ERROR_UNINITIALIZED);
                }
                // SAFETY: it implements this function, and the caller has not made the call.
                Some(function) => unsafe { call.invoke(function) },
                // SAFETY: the caller has not made the call.
                None => cause = unsafe { self.find_route(call) },
            }
        });
        if !hooked && self.resolved[id].get().is_some() {
            let slot = &self.driver().0.0.shortcuts[id];
            hooks.shortcut(id, slot, || self.resolved[id].get());
            // Either this thread sees the end, or `close` sees the shortcut.
            fence(SeqCst);
            if self.library.is_ending() {
                self.shortcuts[id].set(None);
            }
        }
        match cause {
            Cause::Driver => Ok(()),
            Cause::Teardown => Err(CallError::at_the_end(id)),
            Cause::MaybeMissing => Err(CallError {
                function: id,
                status: call.status().unwrap_or(ze::Result::ERROR_UNKNOWN),
                cause,
            }),
            cause => Err(CallError {
                function: id,
                status: ze::Result::ERROR_UNSUPPORTED_FEATURE,
                cause,
            }),
        }
    }

    #[inline]
    fn error(&self, id: ApiId, status: ze::Result) -> CallError {
        CallError::new(id, status)
    }
}
