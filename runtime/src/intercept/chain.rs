//! A loader has room for only one validation layer, so our layer chains the others.
//!
//! The layer *below* ours is nearer to the driver. It comes from zetrace or `LEVEL_ZERO_NEXT_LAYER`, and gets
//! every call that a loader makes to a layer. The layers *above* ours are nearer to the program. They come from
//! zetrace, and get only the dispatch tables.

use std::ffi::{CStr, c_char, c_void};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicPtr};
use std::sync::{Once, OnceLock};

use level_zero_api::{TableRequest, ze, zel};

use crate::library::files::Getter;
use crate::library::newer;
use crate::os::dl::{file_of, is_loaded, open_for_good};
use crate::os::image::Image;

const VARIABLE: &str = "LEVEL_ZERO_NEXT_LAYER";

/// A layer that programs also link cannot export the getters, which have the names of the loader's.
pub const LINKED_LAYER_GETTER: &CStr = c"lzrs_get_layer_table";
type LinkedGetter = unsafe extern "C" fn(*const c_char, ze::ApiVersion, *mut c_void) -> ze::Result;

pub(super) fn warn(message: &str) {
    crate::os::warn(&format!("level-zero layer: {message}"));
}

/// Whether this thread is in the constructor of a layer that zetrace opens, and so inside a loader's start.
pub(crate) fn is_being_opened() -> bool {
    // SAFETY: zetrace's preloaded library exports a function of this type, and stays loaded.
    unsafe { symbol_of::<extern "C" fn() -> bool>(libc::RTLD_DEFAULT, c"zetrace_is_opening_layer") }
        .is_some_and(|is_opening| is_opening())
}

/// The handles of the layers above ours, the lowest first.
static ABOVE: OnceLock<Vec<usize>> = OnceLock::new();

/// Puts these layers above ours, the lowest first. Only the first call counts.
///
/// # Safety
///
/// Each must be the handle of a layer that stays loaded.
pub unsafe fn put_above(layers: &[*mut c_void]) {
    ABOVE.get_or_init(|| layers.iter().map(|it| it.expose_provenance()).collect());
}

/// The handle of the layer below that zetrace has passed, or null. It overrides `LEVEL_ZERO_NEXT_LAYER`.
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

static IS_CHAINED: AtomicBool = AtomicBool::new(false);

/// Notes that another layer, and not the loader, passes us the tables.
pub(super) fn note_chained() {
    IS_CHAINED.store(true, SeqCst);
}

fn next_layer() -> Option<*mut c_void> {
    static NAMED: OnceLock<Option<usize>> = OnceLock::new();
    let given = GIVEN.load(SeqCst);
    if !given.is_null() {
        return Some(given);
    }
    let open = || {
        let path = std::env::var_os(VARIABLE).filter(|path| !path.is_empty())?;
        // The other layer has read the variable too. A layer that is twice in one chain would call itself.
        if IS_CHAINED.load(SeqCst) && is_loaded(&path) {
            return None;
        }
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
    let base = |address: *const c_void| file_of(address).map(|it| it.dli_fbase);
    // SAFETY: the caller's promise.
    let getter = unsafe { libc::dlsym(library, c"zeGetGlobalProcAddrTable".as_ptr()) };
    base(getter) == base(is_this_file as *const _)
}

/// # Safety
///
/// `T` must be the type of what a layer exports under this name.
pub(super) unsafe fn symbol<T: Copy>(name: &CStr) -> Option<T> {
    // SAFETY: the caller's promise, and the layer is open while its loader calls us.
    unsafe { symbol_of(next_layer()?, name) }
}

/// # Safety
///
/// `layer` must be a handle for `dlsym`, and `T` the type of the function that it exports under this name.
unsafe fn symbol_of<T: Copy>(layer: *mut c_void, name: &CStr) -> Option<T> {
    // SAFETY: the caller's promise.
    unsafe {
        let address = libc::dlsym(layer, name.as_ptr());
        if address.is_null() {
            // Clear our error, so that the program's own `dlerror` does not find it.
            libc::dlerror();
            return None;
        }
        Some(std::mem::transmute_copy(&address))
    }
}

/// Has a layer wrap a table, and gives its answer if it has a getter for that table.
///
/// A layer may have getters of its own and also link a library that is a layer. Both then wrap the table, the
/// library below. `linked` has those that have wrapped it: a second time, their wrappers would call themselves.
///
/// # Safety
///
/// `layer` must be open, and the table must have been filled.
unsafe fn ask(
    layer: *mut c_void,
    request: &TableRequest<'_>,
    linked: &mut Vec<usize>,
) -> Option<ze::Result> {
    let (name, version) = (request.table().getter(), request.version().into());
    // SAFETY: the caller's promise, both getters have these types, and the request is a loader's.
    unsafe {
        let mut answer = None;
        if let Some(own) = symbol_of::<LinkedGetter>(layer, LINKED_LAYER_GETTER) {
            // If the program has a copy of that library too, the linker binds the layer's calls to that copy.
            static PROGRAMS: OnceLock<Option<LinkedGetter>> = OnceLock::new();
            let programs =
                PROGRAMS.get_or_init(|| symbol_of(libc::RTLD_DEFAULT, LINKED_LAYER_GETTER));
            for get in programs.iter().copied().chain([own]) {
                if !linked.contains(&(get as usize)) {
                    linked.push(get as usize);
                    answer = Some(get(name.as_ptr(), version, request.as_ptr()));
                }
            }
        }
        // `dlsym` also searches what the layer links, and the loader's own getter would fill the table anew.
        match symbol_of::<Getter>(layer, name) {
            Some(get) if Image::at(get as usize, newer::is_loader) != Some(true) => {
                Some(get(version, request.as_ptr()))
            }
            _ => answer,
        }
    }
}

/// Has the layer below ours wrap a table. If it cannot, the program runs on without it, and is told once.
///
/// # Safety
///
/// The table must have been filled.
pub(super) unsafe fn wrap_below(request: &TableRequest<'_>) {
    static WARNED: Once = Once::new();
    // SAFETY: the caller's promise, and the layer is open while its loader calls us.
    let answer = next_layer().map(|it| unsafe { ask(it, request, &mut Vec::new()) });
    if answer.is_some_and(|it| it != Some(ze::Result::SUCCESS)) {
        WARNED.call_once(|| {
            let (name, version) = (request.table().getter().to_string_lossy(), request.version());
            warn(&format!(
                "the next layer misses calls: it has no {name} for API {version}; use the layer that came with this loader"
            ));
        });
    }
}

/// Has the layers above ours wrap a table. Such a layer needs getters only for the tables that it wants.
///
/// # Safety
///
/// The table must have been filled.
pub(super) unsafe fn wrap_above(request: &TableRequest<'_>) {
    static WARNED: Once = Once::new();
    let mut linked = Vec::new();
    for &layer in ABOVE.get().into_iter().flatten() {
        // SAFETY: the caller's promise, and that of `put_above`.
        let answer = unsafe {
            ask(
                std::ptr::with_exposed_provenance_mut(layer),
                request,
                &mut linked,
            )
        };
        if let Some(Err(status)) = answer.map(ze::Result::check) {
            WARNED.call_once(|| {
                let (name, version) = (
                    request.table().getter().to_string_lossy(),
                    request.version(),
                );
                warn(&format!(
                    "a layer misses calls: its {name} answered {status} for API {version}"
                ));
            });
        }
    }
}

/// The body of a validation layer's `zelLoaderSetLogger`. Without it, a newer layer of Intel's below ours logs nothing.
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

/// The body of `zelLoaderGetVersion`. A loader lists each layer that answers among its components.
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
