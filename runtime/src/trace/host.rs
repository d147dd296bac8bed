//! The loader that has opened our layer.
//!
//! The layer meets its loader in the loader's first call. The program may still unload that loader, and
//! the layer can then serve another. Once the layer needs to make calls of its own, it pins the loader.
//!
//! A loader fails to start if its layer lacks one getter, and we cannot export a name that a later spec
//! will invent. So in a loader that has such a table, we answer its `dlsym` for that getter ourselves.

use std::ffi::{CStr, OsStr, c_char, c_int, c_void};
use std::os::unix::ffi::OsStrExt;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use libloading::os::unix::Library as Unix;

use super::{chain, initialised};
use crate::image::Image;
use crate::load::{Getter, LOADER};
use crate::{newer, ze};

/// Whether a loader has this layer, or is about to open it.
static IS_TAKEN: AtomicBool = AtomicBool::new(false);
static IS_MET: AtomicBool = AtomicBool::new(false);
static IS_PINNED: AtomicBool = AtomicBool::new(false);
/// An address inside the loader, or zero.
static ADDRESS: AtomicUsize = AtomicUsize::new(0);

/// Reserves this layer for a loader that is about to open it, unless another loader has it.
///
/// # Safety
///
/// `next` must be null, or a handle from `dlopen` of the layer to put below ours. On success it is ours to close.
pub unsafe fn claim(next: *mut c_void) -> bool {
    let is_free = !IS_TAKEN.swap(true, SeqCst);
    if is_free {
        // SAFETY: the caller's promise, and no loader uses the earlier layer.
        unsafe { chain::replace(next) };
    }
    is_free
}

/// Finds the loader that is calling us, and has it accept our layer. Tells whether that loader is new.
pub(super) fn meet() -> bool {
    if IS_MET.swap(true, SeqCst) {
        return false;
    }
    IS_TAKEN.store(true, SeqCst);
    // Loaders unload their layers while their tables, and our thread records, still point into them.
    super::stay_loaded();
    let own = Image::at(meet as *const () as usize, |image| image.address());
    let mut callers = return_addresses();
    callers.retain(|&caller| Image::at(caller, |image| image.address()) != own);
    let is_loader = |&caller: &usize| Image::at(caller, newer::is_loader) == Some(true);
    let depth = callers.iter().position(is_loader);
    let loader = depth.map_or(0, |depth| callers[depth]);
    ADDRESS.store(loader, SeqCst);

    // Below another layer, it is that layer which the loader asks and closes.
    let mut will_hear_of_close = false;
    if depth == Some(0) {
        answer_for_unknown_getters(loader);
        // SAFETY: the loader is running, `close` has the type of `dlclose`, and this library stays loaded.
        let redirect =
            |image: Image<'_>| unsafe { image.redirect(c"dlclose", close as *const () as usize) };
        will_hear_of_close = Image::at(loader, redirect) == Some(true);
    }
    if !will_hear_of_close {
        pin();
    }
    true
}

/// An address inside the loader, while there is one.
pub(crate) fn address() -> Option<usize> {
    Some(ADDRESS.load(SeqCst)).filter(|&address| address != 0)
}

/// Keeps the loader in the process for good.
pub(crate) fn pin() -> Option<Unix> {
    if !IS_MET.load(SeqCst) {
        return None;
    }
    let name = match address().and_then(|address| super::file_of(address as _)) {
        // SAFETY: the name lasts as long as the loader, which has not closed us.
        Some(file) => unsafe { CStr::from_ptr(file.dli_fname) }.to_bytes(),
        None => LOADER.as_bytes(),
    };
    // SAFETY: it is loaded already, so no initialiser runs.
    let loader = unsafe { Unix::open(Some(OsStr::from_bytes(name)), super::RESIDENT) }.ok()?;
    IS_PINNED.store(true, SeqCst);
    Some(loader)
}

/// `dlclose`, which a loader calls for its layers when it is unloaded or the process ends.
///
/// # Safety
///
/// As for `dlclose`.
unsafe extern "C" fn close(library: *mut c_void) -> c_int {
    // SAFETY: the caller's promise. A loader that closes our layer has done with the one below it too.
    unsafe {
        if !IS_PINNED.load(SeqCst) && chain::is_this_file(library) {
            initialised::forget();
            chain::replace(std::ptr::null_mut());
            ADDRESS.store(0, SeqCst);
            IS_MET.store(false, SeqCst);
            IS_TAKEN.store(false, SeqCst);
        }
        libc::dlclose(library)
    }
}

/// Where this thread's calls will return to, the innermost first.
fn return_addresses() -> Vec<usize> {
    type Step = unsafe extern "C" fn(*mut c_void, *mut c_void) -> c_int;
    // The unwinder that `std` links.
    unsafe extern "C" {
        fn _Unwind_Backtrace(step: Step, addresses: *mut c_void) -> c_int;
        fn _Unwind_GetIP(frame: *mut c_void) -> usize;
    }
    /// Reaches the loader through two layers built with no optimisation.
    const FRAMES: usize = 48;
    unsafe extern "C" fn step(frame: *mut c_void, addresses: *mut c_void) -> c_int {
        let addresses = addresses.cast::<Vec<usize>>();
        // SAFETY: the unwinder passes a frame, and the vector from below.
        let (address, addresses) = unsafe { (_Unwind_GetIP(frame), &mut *addresses) };
        addresses.push(address);
        c_int::from(addresses.len() == FRAMES)
    }
    let mut addresses = Vec::new();
    // SAFETY: `step` fits its argument.
    unsafe { _Unwind_Backtrace(step, (&raw mut addresses).cast()) };
    addresses
}

fn answer_for_unknown_getters(loader: usize) {
    newer::each_part(loader, |image| {
        if image.exports().any(newer::is_unknown_getter) {
            // SAFETY: the loader is running, `look_up` has the type of `dlsym`, and this library stays loaded.
            unsafe { image.redirect(c"dlsym", look_up as *const () as usize) };
        }
    });
}

/// `dlsym`, but our layer has every getter: the next layer's, or one that leaves the table as it is.
///
/// # Safety
///
/// As for `dlsym`.
unsafe extern "C" fn look_up(library: *mut c_void, name: *const c_char) -> *mut c_void {
    extern "C" fn leave_alone(_: ze::ApiVersion, _: *mut c_void) -> ze::Result {
        ze::Result::SUCCESS
    }
    // SAFETY: the caller's promise, and a getter has this type.
    unsafe {
        let getter = CStr::from_ptr(name);
        if newer::is_unknown_getter(getter) && chain::is_this_file(library) {
            return chain::symbol::<Getter>(getter).unwrap_or(leave_alone) as *mut c_void;
        }
        libc::dlsym(library, name)
    }
}
