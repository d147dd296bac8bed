//! Keeping a panic from reaching a C caller.

use std::panic::{AssertUnwindSafe, catch_unwind};

use level_zero_api::ze;

/// Runs `body`, and gives `None` if it panics. The panic still goes to the panic hook.
#[inline]
pub fn catch_panic<T>(body: impl FnOnce() -> T) -> Option<T> {
    #[cold]
    fn discard(payload: Box<dyn Send>) {
        // Dropping it can panic again.
        let _ = catch_unwind(AssertUnwindSafe(|| drop(payload))).map_err(std::mem::forget);
    }
    catch_unwind(AssertUnwindSafe(body))
        .map_err(|payload| discard(payload))
        .ok()
}

/// Runs the body of a C function, and gives its result code. A panic gives `ERROR_UNKNOWN`.
pub fn result_of(body: impl FnOnce() -> Result<(), ze::Result>) -> ze::Result {
    let outcome = catch_panic(body).unwrap_or(Err(ze::Result::ERROR_UNKNOWN));
    outcome.err().unwrap_or(ze::Result::SUCCESS)
}
