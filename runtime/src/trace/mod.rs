//! One API for hooks, over three ways of getting between a caller and a driver.

mod builder;
pub(crate) mod chain;
mod fence;
mod hazard;
mod hook;
pub(crate) mod host;
mod hub;
mod initialised;
pub(crate) mod layer;
mod native;
mod thread;

mod sync {
    pub(super) use std::sync::Mutex;
    pub(super) use std::sync::atomic::AtomicPtr;

    pub(super) use super::fence::{heavy_fence, light_fence};
}

use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Mutex};

pub use builder::TracerBuilder;
pub(crate) use hub::{Handles, Hub};
pub(crate) use native::Native;

use crate::library::Kind;
use crate::{ApiId, Error, LevelZero};
use hub::HookSet;
use thread::{ALL_SILENT, Thread};

/// A way to get between a caller and a driver.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Mechanism {
    /// This crate's wrappers, which see every function and are by far the cheapest.
    ///
    /// In a [layer](crate::layer) they see the whole process. Elsewhere they see the calls that go
    /// through a [`Driver`](crate::Driver), and no others.
    Wrappers,
    /// The loader's tracing layer. It sees the whole process, but only `ze` and `zer`, and no
    /// function that was fetched by name.
    Zel,
    /// The tracer inside older drivers. It sees the whole process, but only the functions of 1.0.
    Zet,
}

impl Mechanism {
    /// Every mechanism, the best first.
    pub const ALL: &[Self] = &[Self::Wrappers, Self::Zel, Self::Zet];
}

impl fmt::Display for Mechanism {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(["wrappers", "zelTracer", "zetTracerExp"][*self as usize])
    }
}

impl LevelZero {
    /// The functions that a mechanism can see here, or why it cannot be used.
    ///
    /// This sets the mechanism up and tries it. For `Zel` and `Zet`, calls are dearer from then on.
    pub fn traceable(&self, mechanism: Mechanism) -> Result<&'static [ApiId], Error> {
        self.hub(mechanism).map(|(_, visible)| visible)
    }

    fn hub(&self, mechanism: Mechanism) -> Result<(&'static Hub, &'static [ApiId]), Error> {
        match mechanism {
            Mechanism::Wrappers => Ok((&self.0.hub, ApiId::ALL)),
            _ if self.0.kind == Kind::Layer => Err(Error::cannot_trace(
                mechanism,
                "a layer uses its own wrappers",
            )),
            _ => self.0.native.hub(*self, mechanism),
        }
    }
}

/// Runs `body` with this thread's calls hidden from every tracer, as those of a hook are.
pub fn untraced<T>(body: impl FnOnce() -> T) -> T {
    Thread::silenced(ALL_SILENT, body)
}

/// Whether this thread is inside a hooked call, a hook or [`untraced`].
pub fn is_inside_a_call() -> bool {
    Thread::is_busy()
}

/// Whether no tracer sees this thread's calls, as in a hook.
#[inline]
pub(crate) fn is_silent() -> bool {
    Thread::current().silence.get() == ALL_SILENT
}

/// Runs a user's code below a C caller. It gives nothing if that panics.
#[inline]
pub(crate) fn contain<T>(body: impl FnOnce() -> T) -> Option<T> {
    #[cold]
    fn discard(payload: Box<dyn Send>) {
        // Dropping it can panic again.
        let _ = catch_unwind(AssertUnwindSafe(|| drop(payload))).map_err(std::mem::forget);
    }
    catch_unwind(AssertUnwindSafe(body))
        .map_err(|payload| discard(payload))
        .ok()
}

/// Keeps the library that holds this code from being unloaded, once others have pointers into it.
pub(crate) fn stay_loaded() {
    // Not a `Once`: a thread in a library's initialiser holds the linker's lock, and may come here too.
    static DONE: AtomicBool = AtomicBool::new(false);
    if DONE.swap(true, Relaxed) {
        return;
    }
    // SAFETY: the name is that of a loaded file, and `RTLD_NOLOAD` runs no initialiser.
    unsafe {
        if let Some(file) = file_of(stay_loaded as *const _)
            && libc::dlopen(file.dli_fname, RESIDENT).is_null()
        {
            // It is the program itself, which must not find an error of ours.
            libc::dlerror();
        }
    }
}

fn file_of(address: *const std::ffi::c_void) -> Option<libc::Dl_info> {
    // SAFETY: all zeros is a valid `Dl_info`, and the address is not followed.
    unsafe {
        let mut info = std::mem::zeroed();
        (libc::dladdr(address, &mut info) != 0).then_some(info)
    }
}

/// The flags that pin a library which is loaded already.
const RESIDENT: libc::c_int = libc::RTLD_LAZY | libc::RTLD_NOLOAD | libc::RTLD_NODELETE;

/// Whether a loader builds its tables anew in this function.
pub(crate) fn is_initialisation(id: ApiId) -> bool {
    matches!(id, ApiId::zeInit | ApiId::zeInitDrivers | ApiId::zesInit)
}

/// Hooks that are attached. Dropping it detaches them.
///
/// Tracers run in the order of attaching, both before and after the call: P1 P2 P3, the call, E1 E2 E3.
/// The exception is one that is [innermost](TracerBuilder::innermost).
///
/// It may be enabled, disabled and dropped at any time, on any thread, and in a hook. None of that
/// waits for calls in flight: they still get their epilogues, and the closures are dropped after them.
#[must_use = "dropping a tracer detaches it"]
pub struct Tracer {
    hub: &'static Hub,
    set: Arc<HookSet>,
    mechanism: Mechanism,
    unseen: Vec<ApiId>,
    unknown_functions: Vec<String>,
    panics: Arc<AtomicU64>,
}

impl Tracer {
    /// Starts a tracer with no hooks.
    pub fn builder() -> TracerBuilder {
        TracerBuilder::default()
    }

    /// The mechanism in use.
    pub fn mechanism(&self) -> Mechanism {
        self.mechanism
    }

    /// The functions that it has hooks for, and that its mechanism cannot see.
    ///
    /// Those that have no [`ApiId`] are in [`unknown_functions`](Self::unknown_functions).
    pub fn unseen(&self) -> &[ApiId] {
        &self.unseen
    }

    /// The functions of a [newer loader](LevelZero::unknown_functions) that pass its hooks on every function by.
    ///
    /// It is empty if the tracer has no such hook, or sees only the calls of a [`Driver`](crate::Driver).
    pub fn unknown_functions(&self) -> &[String] {
        &self.unknown_functions
    }

    /// Has its hooks run again.
    pub fn enable(&self) {
        self.hub.set_enabled(&self.set, true);
    }

    /// Has calls that start from now pass it by.
    pub fn disable(&self) {
        self.hub.set_enabled(&self.set, false);
    }

    /// How often its hooks have panicked.
    ///
    /// A panic goes to the panic hook as usual, and then the call goes on. A prologue that has
    /// panicked has no state, so its epilogue does not run.
    pub fn panics(&self) -> u64 {
        self.panics.load(Relaxed)
    }

    /// Leaves it attached until the process ends.
    pub fn keep(self) {
        // Not leaked, which a leak checker would report as the program's fault.
        static KEPT: Mutex<Vec<Tracer>> = Mutex::new(Vec::new());
        crate::lock(&KEPT).push(self);
    }
}

impl Drop for Tracer {
    fn drop(&mut self) {
        self.hub.detach(&self.set);
    }
}

impl fmt::Debug for Tracer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Tracer")
            .field("mechanism", &self.mechanism)
            .finish_non_exhaustive()
    }
}
