//! Noticing when the program changes `PTI_ENABLE_COLLECTION`, which pauses and resumes its recording.
//!
//! Reading the variable in every call would be slow, and could crash while another thread sets any variable.

use std::ffi::{CStr, c_char, c_int};

use zetrace_format::Config;

use crate::launch::as_guest;
use crate::layers;
use crate::next::Next;

type Text = *const c_char;
type Set = unsafe extern "C" fn(Text, Text, c_int) -> c_int;
type Change = unsafe extern "C" fn(Text) -> c_int;

// SAFETY: that is its type.
static SETENV: Next<Set> = unsafe { Next::new(c"setenv") };
// SAFETY: that is its type.
static UNSETENV: Next<Change> = unsafe { Next::new(c"unsetenv") };
// SAFETY: that is its type.
static PUTENV: Next<Change> = unsafe { Next::new(c"putenv") };

/// Makes the calls of the linker that the child of a fork could not.
pub(crate) fn prepare() {
    let _ = (SETENV.get(), UNSETENV.get(), PUTENV.get());
}

/// Runs `change`, and tells the layer if `text`, as in `NAME` or `NAME=VALUE`, has changed our variable.
///
/// # Safety
///
/// `text` must be null or a string.
unsafe fn watch(text: Text, change: impl FnOnce() -> Option<c_int>) -> c_int {
    let name = Config::COLLECTION_VARIABLE;
    // SAFETY: the caller's promise.
    let text = (!text.is_null()).then(|| unsafe { CStr::from_ptr(text) }.to_bytes());
    if text.and_then(|it| it.split(|it| *it == b'=').next()) != Some(name.to_bytes()) {
        return change().unwrap_or(-1);
    }
    // SAFETY: the name is a string, and a value is null or a string.
    let value = || unsafe {
        let value = libc::getenv(name.as_ptr());
        (!value.is_null()).then(|| CStr::from_ptr(value))
    };
    let was_set = value().is_some();
    let result = change().unwrap_or(-1);
    if result == 0 && (was_set || value().is_some()) {
        as_guest(|| layers::set_collection(value()));
    }
    result
}

#[unsafe(no_mangle)]
unsafe extern "C" fn setenv(name: Text, value: Text, overwrite: c_int) -> c_int {
    // SAFETY: the program's promise to the C library.
    unsafe { watch(name, || Some(SETENV.get()?(name, value, overwrite))) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn unsetenv(name: Text) -> c_int {
    // SAFETY: as above.
    unsafe { watch(name, || Some(UNSETENV.get()?(name))) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn putenv(entry: Text) -> c_int {
    // SAFETY: as above.
    unsafe { watch(entry, || Some(PUTENV.get()?(entry))) }
}
