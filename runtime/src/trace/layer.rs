//! Our wrappers inside a loader, in the place of its validation layer.

use std::cell::Cell;
use std::ffi::c_void;
use std::sync::Once;

use level_zero_api::{Hooks, RawFn, TableRequest};

use super::hub::Handles;
use super::{chain, host, initialised};
use crate::library::{Kind, Library, Slots};
use crate::{ApiId, Driver, Error, Function, LevelZero, api, ze, zel, zes};

/// Makes this `cdylib` a layer, which traces every call of an unmodified program.
///
/// The argument is a `fn(LevelZero) -> Result<(), E>`. It runs once, while the loader starts, and
/// should [attach](crate::TracerBuilder::attach) and [keep](crate::Tracer::keep) its tracers. It must
/// not call Level Zero, and [`LevelZero::load`] fails there. If it fails, the error goes to stderr and the program runs on. To report at the
/// end, it calls [`at_exit`](crate::at_exit).
///
/// ```no_run
/// use level_zero::{Error, LevelZero, Tracer};
///
/// fn start(lz: LevelZero) -> Result<(), Error> {
///     Tracer::builder().after_every(|call| eprintln!("{call}")).attach(&lz)?.keep();
///     Ok(())
/// }
///
/// level_zero::layer!(start);
/// ```
///
/// It exports the same symbols as a driver, so it cannot be linked into one file with the software GPU.
///
/// To use it, put the library in a folder as `libze_validation_layer.so.1`, beside links to the real
/// `libze_loader.so.1` and `libze_tracing_layer.so.1`. Put that folder first on `LD_LIBRARY_PATH`,
/// name it in `ZEL_LIBRARY_PATH`, and set `ZE_ENABLE_VALIDATION_LAYER=1`. To keep Intel's validation
/// layer as well, give its path in `LEVEL_ZERO_NEXT_LAYER`.
#[macro_export]
macro_rules! layer {
    ($start:expr) => {
        const _: () = {
            struct __Layer;

            impl $crate::api::Provider for __Layer {
                fn fill(request: $crate::api::TableRequest<'_>) -> $crate::ze::Result {
                    // The user's expression must stay outside the `unsafe` block.
                    let start = |lz| ($start)(lz).map_err(|error| error.to_string());
                    // SAFETY: the request is a loader's, to a layer.
                    unsafe { $crate::__layer::fill(request, &start) }
                }
            }

            $crate::api::export_getters!(__Layer);

            #[unsafe(export_name = "zelLoaderSetLogger")]
            unsafe extern "C" fn __set_logger(logger: *mut ::core::ffi::c_void) {
                // SAFETY: only a loader calls it.
                unsafe { $crate::__layer::set_logger(logger) }
            }

            #[unsafe(export_name = "zelLoaderGetVersion")]
            unsafe extern "C" fn __get_version(
                version: *mut $crate::zel::ComponentVersion,
            ) -> $crate::ze::Result {
                // SAFETY: only a loader calls it.
                unsafe { $crate::__layer::get_version(version) }
            }
        };
    };
}

static LAYER: Library = Library::new(Kind::Layer);
static BYPASS: Slots = Slots::new();
/// What the loader had in each slot, before any layer.
static BELOW: Slots = Slots::new();
/// What drivers have given by name. Two drivers give different functions, so there are two lanes.
static NAMED: [Slots; 2] = [const { Slots::new() }; 2];

thread_local! {
    static IS_STARTING: Cell<bool> = const { Cell::new(false) };
}

/// Whether this thread is inside a layer's `start`.
pub(crate) fn is_starting() -> bool {
    IS_STARTING.get()
}

fn meet_loader() {
    if host::meet() {
        // An earlier loader has been unloaded, and its drivers with it.
        for slots in [&LAYER.functions, &BELOW, &NAMED[0], &NAMED[1]] {
            ApiId::ALL.iter().for_each(|&id| slots[id].set(None));
        }
        LAYER.hub.forget_shortcuts();
    }
}

/// The body of `zelLoaderGetVersion`, which a loader calls before any getter.
///
/// # Safety
///
/// `version` must be valid for a write.
pub unsafe fn get_version(version: *mut zel::ComponentVersion) -> ze::Result {
    meet_loader();
    // SAFETY: the caller's promise.
    unsafe { chain::get_version(version) }
}

/// The body of each getter of [`layer!`](crate::layer).
///
/// # Safety
///
/// The table must have been filled, as it is when a loader asks a layer.
pub unsafe fn fill(
    request: TableRequest<'_>,
    start: &dyn Fn(LevelZero) -> Result<(), String>,
) -> ze::Result {
    static STARTED: Once = Once::new();
    meet_loader();
    STARTED.call_once(|| {
        IS_STARTING.set(true);
        if let Some(Err(error)) = super::contain(|| start(LevelZero(&LAYER))) {
            chain::warn(&error);
        }
        IS_STARTING.set(false);
    });

    // SAFETY: the caller's promise.
    if unsafe { is_trial_of_a_driver(&request) } {
        return ze::Result::SUCCESS;
    }
    // A loader asks several times, and may bring back a table that holds our wrappers.
    // SAFETY: the caller's promise, and each slot gets a function for its own id.
    unsafe {
        for slot in request.slots() {
            match slot.get() {
                Some(function) if is_ours(slot.id(), function) => slot.set(BELOW[slot.id()].get()),
                function => BELOW[slot.id()].set(function),
            }
        }
        chain::wrap(&request);
        // Empty slots too: the loader would refuse their calls by itself, and no tracer would see them.
        for slot in request.slots() {
            LAYER.functions[slot.id()].set(slot.get());
            slot.set(Some(wrapper(slot.id())));
        }
    }
    LAYER.hub.forget_shortcuts();
    ze::Result::SUCCESS
}

fn is_ours(id: ApiId, function: RawFn) -> bool {
    std::ptr::fn_addr_eq(function, wrapper(id))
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
        |(new, old): (RawFn, RawFn)| !std::ptr::fn_addr_eq(new, old) && !is_ours(slot.id(), new);
    // SAFETY: the caller's promise.
    let functions = unsafe { slot.get() }.zip(BELOW[slot.id()].get());
    slot.id() == ApiId::zeInit && functions.is_some_and(is_another)
}

/// The drivers that the program has initialised so far.
pub(crate) fn drivers() -> Result<&'static [Driver], Error> {
    initialised::drivers(&LAYER)
}

/// The hooks of a function in a table.
struct Layer;

// SAFETY: both give what the loader, or the next layer, had in that function's slot.
unsafe impl Hooks for Layer {
    #[inline]
    fn next(id: ApiId) -> Option<RawFn> {
        LAYER.functions[id].get()
    }

    #[inline]
    fn bypass(id: ApiId) -> Option<RawFn> {
        BYPASS[id].get()
    }

    #[inline(never)]
    unsafe fn run(call: &mut api::Call<'_>) {
        #[cold]
        unsafe fn unusual(call: &mut api::Call<'_>) {
            let id = call.id();
            // SAFETY: the caller has not made the call.
            let perform = |call: &mut api::Call<'_>| unsafe { call_on::<Layer>(call) };
            if !LAYER.hub.trace(call, Handles::Loader, perform) {
                LAYER.hub.shortcut(id, &BYPASS[id], move || Layer::next(id));
            }
        }
        // SAFETY: `next` implements the function, and only one of the two makes the call.
        unsafe {
            if LAYER
                .hub
                .trace_usual(call, Handles::Loader, Self::next)
                .is_none()
            {
                unusual(call);
            }
        }
    }
}

/// The hooks of a function whose outcome the layer itself needs, so that it is never bypassed.
struct Watched;

// SAFETY: as for `Layer`.
unsafe impl Hooks for Watched {
    fn next(id: ApiId) -> Option<RawFn> {
        Layer::next(id)
    }

    unsafe fn run(call: &mut api::Call<'_>) {
        LAYER.hub.trace(call, Handles::Loader, |call| {
            // SAFETY: the caller has not made the call.
            unsafe { call_on::<Self>(call) };
            if call.status() == Some(ze::Result::SUCCESS) {
                succeeded(call);
            }
        });
    }
}

fn wrapper(id: ApiId) -> RawFn {
    fn watched<F: Function>() -> RawFn {
        F::erase(F::wrapper::<Watched>())
    }
    match id {
        ApiId::zeInit => watched::<ze::Init>(),
        ApiId::zeInitDrivers => watched::<ze::InitDrivers>(),
        ApiId::zesInit => watched::<zes::Init>(),
        ApiId::zeDriverGetExtensionFunctionAddress => {
            watched::<ze::DriverGetExtensionFunctionAddress>()
        }
        _ => id.wrapper::<Layer>(),
    }
}

/// # Safety
///
/// The call must not have been made yet.
#[inline]
unsafe fn call_on<H: Hooks>(call: &mut api::Call<'_>) {
    match H::next(call.id()) {
        // SAFETY: `H` vouches for the function, and the caller for the call.
        Some(next) => unsafe { call.invoke(next) },
        // The loader's own answers for an empty slot.
        None if initialised::is_initialised() => call.fail(ze::Result::ERROR_UNSUPPORTED_FEATURE),
        None => call.fail(ze::Result::ERROR_UNINITIALIZED),
    }
}

#[cold]
fn succeeded(call: &api::Call<'_>) {
    let Some(params) = call.params::<ze::DriverGetExtensionFunctionAddress>() else {
        return initialised::note(call);
    };
    // A function that is fetched by name passes through no table, so it is wrapped here.
    // SAFETY: the call has succeeded, so the name is a string, and the output is null or a function.
    unsafe {
        let (name, out) = (
            std::ffi::CStr::from_ptr(params.name.get()),
            params.pp_function_address.get(),
        );
        let id = name.to_str().ok().and_then(ApiId::from_name);
        if let Some(wrapper) = id
            .zip(out.cast::<Option<RawFn>>().read())
            .and_then(|(id, it)| wrap_named(id, it))
        {
            out.write(wrapper as *mut c_void);
        }
    }
}

fn wrap_named(id: ApiId, function: RawFn) -> Option<RawFn> {
    let lane = NAMED.iter().position(|lane| lane[id].claim(function))?;
    Some(if lane == 0 {
        id.wrapper::<Named<0>>()
    } else {
        id.wrapper::<Named<1>>()
    })
}

/// The hooks of a function that was fetched by name.
struct Named<const LANE: usize>;

// SAFETY: it gives what a driver gave for that function's name.
unsafe impl<const LANE: usize> Hooks for Named<LANE> {
    fn next(id: ApiId) -> Option<RawFn> {
        NAMED[LANE][id].get()
    }

    #[inline(never)]
    unsafe fn run(call: &mut api::Call<'_>) {
        // SAFETY: `next` implements the function, and only one of the two makes the call.
        unsafe {
            if LAYER
                .hub
                .trace_usual(call, Handles::Driver, Self::next)
                .is_none()
            {
                LAYER
                    .hub
                    .trace(call, Handles::Driver, |call| call_on::<Self>(call));
            }
        }
    }
}
