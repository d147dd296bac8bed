//! Result codes, and the message behind the last one.

use std::cell::{Cell, RefCell};
use std::ffi::{CString, c_char};

use level_zero::os::catch_panic;
use level_zero::{Error, ze};

thread_local! {
    static MESSAGE: RefCell<CString> = RefCell::default();
    /// The message once `MESSAGE` has been destroyed, as it is before exit handlers run. The last one is never freed.
    static LATE_MESSAGE: Cell<*mut c_char> = const { Cell::new(std::ptr::null_mut()) };
}

pub(crate) struct Failure {
    status: ze::Result,
    message: String,
}

impl Failure {
    pub(crate) fn new(status: ze::Result, message: impl Into<String>) -> Self {
        let message = message.into();
        Self { status, message }
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let status = match error {
            Error::InitFailed(status) => status,
            Error::Call(error) => error.status(),
            Error::CannotTrace { .. } => ze::Result::ERROR_NOT_AVAILABLE,
            _ => ze::Result::ERROR_UNINITIALIZED,
        };
        Self::new(status, error.to_string())
    }
}

/// Text for C, which cannot hold a NUL.
pub(crate) fn c_string(text: &str) -> CString {
    CString::new(text.replace('\0', "\\0")).unwrap_or_default()
}

/// Runs the body of the function with this name.
pub(crate) fn boundary(function: &str, body: impl FnOnce() -> Result<(), Failure>) -> ze::Result {
    let panicked = || Err(Failure::new(ze::Result::ERROR_UNKNOWN, "it has panicked"));
    let Err(Failure { status, message }) = catch_panic(body).unwrap_or_else(panicked) else {
        return ze::Result::SUCCESS;
    };
    let text = || c_string(&format!("{function}: {message}"));
    if MESSAGE.try_with(|last| last.replace(text())).is_err() {
        let earlier = LATE_MESSAGE.replace(text().into_raw());
        if !earlier.is_null() {
            // SAFETY: it has come from `into_raw`, and a message lasts only until the next.
            drop(unsafe { CString::from_raw(earlier) });
        }
    }
    status
}

/// Why this thread's last `lzrs_` function that failed did so, and what to do about it.
///
/// It is never NULL. The text lasts until the next failure on this thread.
#[unsafe(no_mangle)]
pub extern "C" fn lzrs_last_error() -> *const c_char {
    match MESSAGE.try_with(|last| last.borrow().as_ptr()) {
        Ok(text) => text,
        Err(_) if LATE_MESSAGE.get().is_null() => c"".as_ptr(),
        Err(_) => LATE_MESSAGE.get(),
    }
}
