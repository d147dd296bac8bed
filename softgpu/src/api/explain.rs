//! The option `explain`: a refusal's reason on stderr, and as the last error's description.

use std::cell::RefCell;
use std::ffi::{CString, c_char};

use level_zero_api::Call;

use crate::driver::Driver;
use crate::refusal::{NOT_READY, Refusal, warn};

thread_local! {
    static LAST: RefCell<CString> = RefCell::default();
}

#[inline(never)]
pub(super) fn fail(driver: &Driver, call: &mut Call<'_>, refusal: Refusal) {
    call.fail(refusal.code());
    if !driver.persona().explain || refusal == NOT_READY {
        return;
    }
    let (id, code, reason) = (call.id(), refusal.code(), refusal.reason());
    let text = match refusal.parameter().and_then(|it| id.params().get(it)) {
        Some(parameter) => format!("{id} gives {code}: {}: {reason}", parameter.name()),
        None => format!("{id} gives {code}: {reason}"),
    };
    warn(&text);
    // A thread that is exiting keeps no description.
    let _ = LAST.try_with(|last| last.replace(CString::new(text).unwrap_or_default()));
}

/// This thread's last explanation, valid until its next. The spec asks for an empty string where there is none.
pub(super) fn last(driver: &Driver) -> *const c_char {
    if !driver.persona().explain {
        return c"".as_ptr();
    }
    let last = LAST.try_with(|last| last.borrow().as_ptr());
    last.unwrap_or(c"".as_ptr())
}
