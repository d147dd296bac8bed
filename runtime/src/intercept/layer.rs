//! Our wrappers inside a loader, in the place of its validation layer or of its tracing layer.

use std::cell::Cell;
use std::sync::Once;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use level_zero_api::{self as api, ApiId, Function, Hooks, RawFn, TableRequest, ze, zel, zes};

use super::{by_name, chain, host, initialised};
use crate::decode::Handles;
use crate::dispatch::{Driver, Drivers};
use crate::error::Error;
use crate::hooks::{is_inside_call, untraced};
use crate::library::Library;
use crate::os::catch_panic;
use crate::slots::Slots;

/// Which of a loader's layers a library takes the place of. A library can be in only one place.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Place {
    /// `libze_validation_layer.so.1`. Hooks there see every call.
    Validation,
    /// `libze_tracing_layer.so.1`. Hooks there see what Intel's tracing layer shows: calls of `ze` and `zer`
    /// functions that the driver has in its tables, unless they are made inside a call that has hooks.
    Tracing,
}

static LAYER: Library = Library::of_layer(host::pin);
pub(crate) static DRIVERS: Drivers = Drivers::new(&LAYER);
static BYPASS: Slots = Slots::new();
/// The function that the loader had in each slot, before any layer.
static BELOW: Slots = Slots::new();
/// The function in each slot after all layers have wrapped it.
static WRAPPED: Slots = Slots::new();
static IS_TRACING_LAYER: AtomicBool = AtomicBool::new(false);

thread_local! {
    static IS_STARTING: Cell<bool> = const { Cell::new(false) };
}

/// Whether this thread is inside a layer's `start`.
pub(crate) fn is_starting() -> bool {
    IS_STARTING.get()
}

fn meet_loader() {
    if host::attach_to_loader() {
        // An earlier loader has been unloaded, and its drivers with it.
        for slots in [LAYER.functions(), &BELOW, &WRAPPED] {
            slots.clear();
        }
        by_name::forget();
        LAYER.hooks().forget_shortcuts();
    }
}

/// The body of a layer's `zelLoaderGetVersion`, which a loader calls before any getter.
///
/// # Safety
///
/// Only a loader may call it. `version` must be null, or valid for a write.
pub unsafe fn get_version(place: Place, version: *mut zel::ComponentVersion) -> ze::Result {
    if version.is_null() {
        return ze::Result::ERROR_INVALID_NULL_POINTER;
    } else if place == Place::Validation {
        meet_loader();
        // SAFETY: the caller's promise.
        return unsafe { chain::get_version(version) };
    }
    host::attach_as_tracing_layer();
    // The loader is new, so `is_trial_of_a_driver` must not mistake its first table.
    BELOW[ApiId::zeInit].set(None);
    let number = |text: &str| text.parse().unwrap_or(0);
    let own = zel::ComponentVersion {
        component_name: api::sys::FixedStr::new("tracing layer"),
        spec_version: api::API_VERSION.into(),
        component_lib_version: zel::Version {
            major: number(env!("CARGO_PKG_VERSION_MAJOR")),
            minor: number(env!("CARGO_PKG_VERSION_MINOR")),
            patch: number(env!("CARGO_PKG_VERSION_PATCH")),
        },
    };
    // SAFETY: the caller's promise.
    unsafe { version.write(own) };
    ze::Result::SUCCESS
}

/// Wraps a table. `start` runs in the first call.
///
/// # Safety
///
/// The table must have been filled, as it is when a loader asks a layer.
pub(crate) unsafe fn fill(
    place: Place,
    request: &TableRequest<'_>,
    start: &dyn Fn() -> Result<(), String>,
) {
    static STARTED: Once = Once::new();
    if place == Place::Validation {
        meet_loader();
    }
    STARTED.call_once(|| {
        IS_TRACING_LAYER.store(place == Place::Tracing, Relaxed);
        IS_STARTING.set(true);
        if let Some(Err(error)) = catch_panic(start) {
            chain::warn(&error);
        }
        IS_STARTING.set(false);
    });

    // SAFETY: the caller's promise, and each slot gets a function for its own id.
    unsafe {
        if is_trial_of_a_driver(request) {
            return;
        }
        for slot in request.slots() {
            match slot.get() {
                Some(function) if is_stale(slot.id(), function) => slot.set(BELOW[slot.id()].get()),
                function => BELOW[slot.id()].set(function),
            }
        }
        if place == Place::Validation {
            chain::wrap_below(request);
        }
        for slot in request.slots() {
            LAYER.functions()[slot.id()].set(slot.get());
            // Wrap empty slots too. Otherwise the loader would refuse their calls before any tracer saw them.
            if place == Place::Validation || slot.get().is_some() {
                slot.set(Some(wrapper(place, slot.id())));
            }
        }
        chain::wrap_above(request);
        request
            .slots()
            .for_each(|slot| WRAPPED[slot.id()].set(slot.get()));
    }
    LAYER.hooks().forget_shortcuts();
}

/// Whether a slot still holds a wrapper from an earlier request. A loader asks several times, and does not reset
/// a slot that the driver leaves empty.
fn is_stale(id: ApiId, function: RawFn) -> bool {
    WRAPPED[id]
        .get()
        .is_some_and(|left| std::ptr::fn_addr_eq(function, left))
}

/// After its own tables, an old loader brings one for each driver, with only that driver's `zeInit`.
///
/// Wrapping it would send the program's `zeInit` to the last driver, which may have failed and be unloaded.
///
/// # Safety
///
/// The table must have been filled.
unsafe fn is_trial_of_a_driver(request: &TableRequest<'_>) -> bool {
    let mut slots = request.slots();
    let (Some(slot), None) = (slots.next(), slots.next()) else {
        return false;
    };
    let is_another =
        |(new, old): (RawFn, RawFn)| !std::ptr::fn_addr_eq(new, old) && !is_stale(slot.id(), new);
    // SAFETY: the caller's promise.
    let functions = unsafe { slot.get() }.zip(BELOW[slot.id()].get());
    slot.id() == ApiId::zeInit && functions.is_some_and(is_another)
}

/// The drivers that the program has initialised so far.
pub(crate) fn drivers() -> Result<&'static [Driver], Error> {
    initialised::drivers(&DRIVERS)
}

fn wrapper(place: Place, id: ApiId) -> RawFn {
    fn watched<F: Function>() -> RawFn {
        F::erase(F::wrapper::<Watched>())
    }
    match id {
        ApiId::zeInit => watched::<ze::Init>(),
        ApiId::zeInitDrivers => watched::<ze::InitDrivers>(),
        ApiId::zesInit => watched::<zes::Init>(),
        // The loader makes calls of its own inside `zeDriverGet`.
        ApiId::zeDriverGet if place == Place::Tracing => watched::<ze::DriverGet>(),
        ApiId::zeDriverGetExtensionFunctionAddress if place == Place::Validation => {
            watched::<ze::DriverGetExtensionFunctionAddress>()
        }
        _ => id.wrapper::<Layer>(),
    }
}

/// The hooks of a function in a table.
struct Layer;

// SAFETY: both give what the loader, or the next layer, had in that function's slot.
unsafe impl Hooks for Layer {
    #[inline]
    fn next(id: ApiId) -> Option<RawFn> {
        LAYER.functions()[id].get()
    }

    #[inline]
    fn bypass(id: ApiId) -> Option<RawFn> {
        BYPASS[id].get()
    }

    #[inline(never)]
    unsafe fn run(call: &mut api::Call<'_>) {
        #[cold]
        unsafe fn run_slowly(call: &mut api::Call<'_>) {
            let id = call.id();
            // SAFETY: the caller has not made the call.
            if !unsafe { trace(call, |_| {}) } {
                LAYER
                    .hooks()
                    .shortcut(id, &BYPASS[id], move || Layer::next(id));
            }
        }
        // SAFETY: `next` implements the function, and only one of the two makes the call.
        unsafe {
            if !LAYER.hooks().trace_fast(call, Handles::Loader, Self::next) {
                run_slowly(call);
            }
        }
    }
}

/// The hooks of a function that the layer itself must see. Such a function is never bypassed, even with no hook.
struct Watched;

// SAFETY: as for `Layer`.
unsafe impl Hooks for Watched {
    fn next(id: ApiId) -> Option<RawFn> {
        Layer::next(id)
    }

    unsafe fn run(call: &mut api::Call<'_>) {
        // SAFETY: the caller has not made the call.
        unsafe {
            trace(call, |call| {
                by_name::wrap_fetched(call, LAYER.hooks());
                initialised::note(call);
            })
        };
    }
}

/// Makes any call with its hooks, and runs `after` before the epilogues. Tells whether the function may have hooks.
///
/// # Safety
///
/// The call must not have been made yet.
unsafe fn trace(call: &mut api::Call<'_>, after: fn(&api::Call<'_>)) -> bool {
    let perform = |call: &mut api::Call<'_>| {
        match Layer::next(call.id()) {
            // SAFETY: it implements the function, and the caller vouches for the call.
            Some(next) => unsafe { call.invoke(next) },
            // The loader's own answers for an empty slot.
            None if initialised::is_initialised() => {
                call.fail(ze::Result::ERROR_UNSUPPORTED_FEATURE)
            }
            None => call.fail(ze::Result::ERROR_UNINITIALIZED),
        }
        after(call);
    };
    if !IS_TRACING_LAYER.load(Relaxed) {
        return LAYER.hooks().trace(call, Handles::Loader, perform);
    } else if is_inside_call() {
        perform(call);
        return true;
    }
    // Calls inside this call must not be traced. A hook ensures that, and with no hook `untraced` must.
    LAYER
        .hooks()
        .trace(call, Handles::Loader, |call| match is_inside_call() {
            true => perform(call),
            false => untraced(|| perform(call)),
        })
}
