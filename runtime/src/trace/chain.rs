//! The layer below ours, which zetrace hands over or `LEVEL_ZERO_NEXT_LAYER` names. It gets all that a loader gives a layer.

use std::ffi::{CStr, c_void};
use std::io::{self, Write};
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Once, OnceLock};

use level_zero_api::TableRequest;

use crate::load::{Getter, open_for_good};
use crate::{ze, zel};

const VARIABLE: &str = "LEVEL_ZERO_NEXT_LAYER";

pub(super) fn warn(message: &str) {
    let _ = writeln!(io::stderr(), "level-zero layer: {message}");
}

/// Null, or the handle of a layer that wins over the variable's.
static GIVEN: AtomicPtr<c_void> = AtomicPtr::new(std::ptr::null_mut());

/// Takes this layer as the next one, and closes the layer that was given before.
///
/// # Safety
///
/// `layer` must be null, or a layer's handle that is ours to close. No call may still reach the earlier layer.
pub(super) unsafe fn replace(layer: *mut c_void) {
    let earlier = GIVEN.swap(layer, SeqCst);
    if !earlier.is_null() {
        // SAFETY: the caller's promise.
        unsafe { libc::dlclose(earlier) };
    }
}

fn next_layer() -> Option<*mut c_void> {
    static NAMED: OnceLock<Option<usize>> = OnceLock::new();
    let given = GIVEN.load(SeqCst);
    if !given.is_null() {
        return Some(given);
    }
    let open = || {
        let path = std::env::var_os(VARIABLE).filter(|path| !path.is_empty())?;
        // SAFETY: the user has named this file as a layer.
        let layer = unsafe { open_for_good(&path) };
        let layer = layer.inspect_err(|error| warn(&format!("cannot open {VARIABLE}: {error}")));
        // If that layer is made with this crate too, it reads the same variable, and finds itself.
        let layer = layer.ok()?.into_raw();
        // SAFETY: the handle is open.
        (!unsafe { is_this_file(layer) }).then_some(layer as usize)
    };
    NAMED.get_or_init(open).map(|layer| layer as *mut c_void)
}

/// # Safety
///
/// `library` must be a handle for `dlsym`.
pub(super) unsafe fn is_this_file(library: *mut c_void) -> bool {
    let base = |address: *const c_void| super::file_of(address).map(|it| it.dli_fbase);
    // SAFETY: the caller's promise.
    let getter = unsafe { libc::dlsym(library, c"zeGetGlobalProcAddrTable".as_ptr()) };
    base(getter) == base(is_this_file as *const _)
}

/// # Safety
///
/// `T` must be the type of what a layer exports under this name.
pub(super) unsafe fn symbol<T: Copy>(name: &CStr) -> Option<T> {
    // SAFETY: the layer is open while its loader calls us, and `T` is a function pointer by the caller's promise.
    unsafe {
        let address = libc::dlsym(next_layer()?, name.as_ptr());
        if address.is_null() {
            // The program must not find an error of ours.
            libc::dlerror();
            return None;
        }
        Some(std::mem::transmute_copy(&address))
    }
}

/// Has it wrap a table. If it cannot, the program runs on without it, and is told once.
///
/// # Safety
///
/// The table must have been filled.
pub(super) unsafe fn wrap(request: &TableRequest<'_>) {
    static WARNED: Once = Once::new();
    let (name, version) = (request.table().getter(), request.version());
    // SAFETY: a getter has this type, and the request is a loader's.
    let status = unsafe { symbol::<Getter>(name).map(|get| get(version.into(), request.as_ptr())) };
    if next_layer().is_some() && status != Some(ze::Result::SUCCESS) {
        WARNED.call_once(|| {
            warn(&format!(
                "the next layer misses calls: it has no {} for API {version}; use the layer that came with this loader",
                name.to_string_lossy()
            ));
        });
    }
}

/// The body of `zelLoaderSetLogger`, without which Intel's newer layers log nothing.
///
/// # Safety
///
/// `logger` must be what a loader has passed.
pub unsafe fn set_logger(logger: *mut c_void) {
    // SAFETY: that is its type, and the rest is the caller's promise.
    unsafe {
        if let Some(set) = symbol::<unsafe extern "C" fn(*mut c_void)>(c"zelLoaderSetLogger") {
            set(logger);
        }
    }
}

/// A loader lists among its parts each layer that answers.
///
/// # Safety
///
/// `version` must be valid for a write.
pub(super) unsafe fn get_version(version: *mut zel::ComponentVersion) -> ze::Result {
    // SAFETY: that is its type, and the rest is the caller's promise.
    unsafe {
        let get = symbol::<zel::PfnGetLoaderVersion>(c"zelLoaderGetVersion");
        get.map_or(ze::Result::ERROR_UNSUPPORTED_FEATURE, |get| get(version))
    }
}
