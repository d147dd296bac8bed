//! A driver's methods as C function pointers.
//!
//! A pointer carries no data, so each driver needs its own set of wrappers.

use std::ptr::null_mut;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{AcqRel, Acquire};

use level_zero_api::{self as api, ApiId, Dispatch, Hooks, RawFn, ze};

use super::driver::{Dispatcher, Driver};
use crate::os::catch_panic;

/// The driver of each set of wrappers. A loader knows four drivers.
static DRIVERS: [AtomicPtr<Dispatcher>; 4] = [const { AtomicPtr::new(null_mut()) }; 4];

impl Driver {
    /// Its method for `function`, as a C function with the spec's signature.
    ///
    /// A call takes the same route as the method's, and gives the [status](crate::CallError::status) of any
    /// error. It is `None` for every driver after the first four that are asked.
    // Inline, so that only a program which uses the wrappers compiles them.
    #[inline]
    pub fn function_pointer(&self, function: ApiId) -> Option<RawFn> {
        let own = std::ptr::from_ref(self.dispatcher()).cast_mut();
        let is_own = |place: &AtomicPtr<_>| {
            let taken = place.compare_exchange(null_mut(), own, AcqRel, Acquire);
            taken.err().is_none_or(|other| other == own)
        };
        Some(match DRIVERS.iter().position(is_own)? {
            0 => function.wrapper::<Pointers<0>>(),
            1 => function.wrapper::<Pointers<1>>(),
            2 => function.wrapper::<Pointers<2>>(),
            _ => function.wrapper::<Pointers<3>>(),
        })
    }
}

struct Pointers<const INDEX: usize>;

impl<const INDEX: usize> Pointers<INDEX> {
    #[inline(always)]
    fn dispatcher() -> Option<&'static Dispatcher> {
        // SAFETY: a dispatcher is never freed.
        unsafe { DRIVERS[INDEX].load(Acquire).as_ref() }
    }
}

// SAFETY: a shortcut implements its function.
unsafe impl<const INDEX: usize> Hooks for Pointers<INDEX> {
    fn next(_: ApiId) -> Option<RawFn> {
        None
    }

    #[inline(always)]
    fn bypass(id: ApiId) -> Option<RawFn> {
        Self::dispatcher()?.shortcut(id)
    }

    #[inline(never)]
    unsafe fn run(call: &mut api::Call<'_>) {
        // SAFETY: the caller has not made the call.
        match catch_panic(|| Some(unsafe { Self::dispatcher()?.dispatch(call) })).flatten() {
            Some(Ok(())) => {}
            Some(Err(error)) => call.fail(error.status()),
            None => call.fail(ze::Result::ERROR_UNKNOWN),
        }
    }
}
