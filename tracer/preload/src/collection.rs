//! Noticing when the program changes `PTI_ENABLE_COLLECTION`, which pauses and resumes its recording.
//!
//! Reading the variable in every call would be slow, and could crash while another thread sets any variable.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use zetrace_format::Config;

use crate::launch::as_guest;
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

/// The layer's `zetrace_set_collection`, once a loader has opened the layer.
static TELL_LAYER: OnceLock<unsafe extern "C" fn(Text)> = OnceLock::new();
static HAS_CHANGED: AtomicBool = AtomicBool::new(false);

/// Has the layer told of each change, also of an earlier one: ITT may have started the layer before that.
///
/// # Safety
///
/// `function` must be null, or `zetrace_set_collection` of a layer that stays loaded.
pub(crate) unsafe fn connect(function: *mut c_void) {
    // SAFETY: the caller's promise.
    let function: Option<unsafe extern "C" fn(Text)> = unsafe { std::mem::transmute(function) };
    if function.is_some_and(|it| TELL_LAYER.set(it).is_ok()) && HAS_CHANGED.load(Relaxed) {
        tell_layer();
    }
}

fn value() -> Text {
    // SAFETY: the name is a string.
    unsafe { libc::getenv(Config::COLLECTION_VARIABLE.as_ptr()) }
}

fn tell_layer() {
    HAS_CHANGED.store(true, Relaxed);
    // SAFETY: a value is null or a string.
    as_guest(|| TELL_LAYER.get().inspect(|tell| unsafe { tell(value()) }));
}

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
    let was_set = !value().is_null();
    let result = change().unwrap_or(-1);
    if result == 0 && (was_set || !value().is_null()) {
        tell_layer();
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
