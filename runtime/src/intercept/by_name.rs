//! Tracing functions that are fetched by name. Their calls pass through no dispatch table, so we make
//! `zeDriverGetExtensionFunctionAddress` return a wrapper in place of the function.

use std::ffi::{CStr, c_void};
use std::ptr::null_mut;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{AcqRel, Acquire};

use level_zero_api::{self as api, ApiId, Hooks, RawFn, ze};

use crate::decode::Handles;
use crate::hooks::HookRegistry;
use crate::slots::Slots;

/// The driver's functions that one set of wrappers calls.
struct Targets {
    hooks: AtomicPtr<HookRegistry>,
    functions: Slots,
}

/// Two drivers give different functions for one name, so there are two sets.
static TARGETS: [Targets; 2] = [const {
    Targets {
        hooks: AtomicPtr::new(null_mut()),
        functions: Slots::new(),
    }
}; 2];

/// The functions that a third driver has returned. There is no set of wrappers left for them.
static UNWRAPPED: Slots = Slots::new();

/// Whether the program has got this function by name with no wrapper.
pub(crate) fn is_unwrapped(id: ApiId) -> bool {
    UNWRAPPED[id].get().is_some()
}

/// If the call has fetched a function that we know, replaces its output by a wrapper that runs these hooks.
pub(super) fn wrap_fetched(call: &api::Call<'_>, hooks: &'static HookRegistry) {
    let params = call.params::<ze::DriverGetExtensionFunctionAddress>();
    let Some(params) = params.filter(|_| call.status() == Some(ze::Result::SUCCESS)) else {
        return;
    };
    // SAFETY: the call has succeeded, so the name is a string, and the output is null or a function.
    unsafe {
        let (name, out) = (
            CStr::from_ptr(params.name.get()),
            params.pp_function_address.get(),
        );
        if let Some(id) = name.to_str().ok().and_then(ApiId::from_name)
            && let Some(function) = out.cast::<Option<RawFn>>().read()
        {
            match wrap(id, function, hooks) {
                Some(wrapper) => out.write(wrapper as *mut c_void),
                None => UNWRAPPED[id].set(Some(function)),
            }
        }
    }
}

/// Forgets the functions of drivers that have been unloaded.
pub(super) fn forget() {
    TARGETS.iter().for_each(|it| it.functions.clear());
}

/// # Safety
///
/// `function` must implement `id`.
unsafe fn wrap(id: ApiId, function: RawFn, hooks: &'static HookRegistry) -> Option<RawFn> {
    let hooks = std::ptr::from_ref(hooks).cast_mut();
    let takes_it = |targets: &Targets| {
        let taken = targets
            .hooks
            .compare_exchange(null_mut(), hooks, AcqRel, Acquire);
        taken.err().is_none_or(|other| other == hooks) && targets.functions[id].claim(function)
    };
    Some(match TARGETS.iter().position(takes_it)? {
        0 => id.wrapper::<ByName<0>>(),
        _ => id.wrapper::<ByName<1>>(),
    })
}

struct ByName<const INDEX: usize>;

// SAFETY: it gives what a driver gave for that function's name.
unsafe impl<const INDEX: usize> Hooks for ByName<INDEX> {
    fn next(id: ApiId) -> Option<RawFn> {
        TARGETS[INDEX].functions[id].get()
    }

    #[inline(never)]
    unsafe fn run(call: &mut api::Call<'_>) {
        // SAFETY: the registry lives for ever. `next` implements the function, and only one of the two makes the call.
        unsafe {
            if let Some(hooks) = TARGETS[INDEX].hooks.load(Acquire).as_ref()
                && !hooks.trace_fast(call, Handles::Driver, Self::next)
            {
                hooks.trace(call, Handles::Driver, |call| match Self::next(call.id()) {
                    Some(next) => call.invoke(next),
                    None => call.fail(ze::Result::ERROR_UNINITIALIZED),
                });
            }
        }
    }
}
