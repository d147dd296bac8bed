//! The path of every call: tracers, faults, checks, the function's body, and the log.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::LazyLock;

use level_zero_api::{ApiId, Call, Hooks, RawFn, ze};

use crate::api::{self, Handler, Handlers};
use crate::driver::{self, Driver};

static HANDLERS: LazyLock<Handlers> = LazyLock::new(api::handlers);

/// The function, if this driver implements it.
pub(super) fn implemented(id: ApiId) -> Option<RawFn> {
    HANDLERS.get(id).map(|_| id.wrapper::<Implemented>())
}

/// A function that only answers `UNSUPPORTED_FEATURE`.
pub(super) fn refused(id: ApiId) -> RawFn {
    id.wrapper::<Refused>()
}

struct Implemented;

// SAFETY: it gives no function.
unsafe impl Hooks for Implemented {
    fn next(_: ApiId) -> Option<RawFn> {
        None
    }

    unsafe fn run(call: &mut Call<'_>) {
        let (Some(driver), Some(handler)) = (driver::started(), HANDLERS.get(call.id())) else {
            return call.fail(ze::Result::ERROR_UNINITIALIZED);
        };
        // A call that panics is left without a result, and so returns `ERROR_UNKNOWN`.
        let _ = catch_unwind(AssertUnwindSafe(|| match driver.is_watched() {
            true => watched(driver, handler, call),
            false => handler.perform(driver, call),
        }));
    }
}

/// A call with its tracers, its faults and its line in the log.
#[cold]
fn watched(driver: &Driver, handler: &Handler, call: &mut Call<'_>) {
    api::with_tracers(driver, call, |call| {
        let fault = driver.state().next_fault(call.id());
        match fault {
            Some(error) => call.fail(error),
            None => handler.perform(driver, call),
        }
    });
    driver.state().log.call(call);
}

struct Refused;

// SAFETY: it gives no function.
unsafe impl Hooks for Refused {
    fn next(_: ApiId) -> Option<RawFn> {
        None
    }

    fn epilogue(call: &mut Call<'_>) {
        if let Some(driver) = driver::started() {
            let _ = catch_unwind(AssertUnwindSafe(|| driver.state().log.call(call)));
        }
    }
}
