//! The *host* is the loader that has opened our layer.
//!
//! The layer finds its host on the stack, during the host's first call. The program may still unload the host,
//! and the layer can then serve another loader. Once the layer makes calls of its own, it *pins* the host: it
//! keeps the host loaded.
//!
//! A loader fails to start if its layer lacks a getter, and we cannot export names that a later spec will add.
//! So in a loader that has a newer table, we redirect `dlsym` and supply that getter. Our tracing layer does the
//! same for newer `RegisterCallback` functions.

use std::ffi::{CStr, OsStr, c_char, c_int, c_void};
use std::os::unix::ffi::OsStrExt;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use level_zero_api::ze;
use libloading::os::unix::Library as Unix;

use super::{chain, initialised};
use crate::library::files::{Getter, LOADER};
use crate::library::newer;
use crate::os::dl::{RESIDENT, file_of, stay_loaded};
use crate::os::image::Image;

/// Whether a loader has this layer, or is about to open it.
static IS_TAKEN: AtomicBool = AtomicBool::new(false);
static IS_MET: AtomicBool = AtomicBool::new(false);
static IS_TRACING_LAYER: AtomicBool = AtomicBool::new(false);
/// The loader's `dlsym` before we redirected it, or zero. It may be the redirection of our other layer.
static EARLIER_DLSYM: AtomicUsize = AtomicUsize::new(0);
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

/// Finds the loader that is calling us, and redirects its imports so that it accepts our layer. Returns whether
/// the loader is new.
pub(super) fn attach_to_loader() -> bool {
    if IS_MET.swap(true, SeqCst) {
        return false;
    }
    IS_TAKEN.store(true, SeqCst);
    let (loader, is_caller) = find_loader();
    ADDRESS.store(loader, SeqCst);

    // If we are below another layer, the loader opens and closes that layer, and not ours.
    let mut will_hear_of_close = false;
    if is_caller {
        answer_for_unknown(loader, newer::is_unknown_getter);
        // SAFETY: the loader is running, `close` has the type of `dlclose`, and this library stays loaded.
        let redirect =
            |image: Image<'_>| unsafe { image.redirect(c"dlclose", close as *const () as usize) };
        will_hear_of_close = Image::at(loader, redirect) == Some(true);
    } else if loader != 0 {
        chain::note_chained();
    }
    if !will_hear_of_close {
        pin();
    }
    true
}

/// As [`attach_to_loader`], for our tracing layer, which keeps no state about its loader.
pub(super) fn attach_as_tracing_layer() {
    IS_TRACING_LAYER.store(true, SeqCst);
    let is_unknown =
        |name: &CStr| newer::is_unknown_getter(name) || newer::is_unknown_register(name);
    if let (loader, true) = find_loader() {
        // A name that this file exports needs no help.
        let mut own = Vec::new();
        Image::at(find_loader as *const () as usize, |it| {
            own.extend(it.exports().map(CStr::to_owned))
        });
        own.sort_unstable();
        let is_missing = |name: &CStr| own.binary_search_by(|it| (**it).cmp(name)).is_err();
        answer_for_unknown(loader, |name| is_missing(name) && is_unknown(name));
    }
}

/// An address inside the loader that this call comes from, or zero, and whether the loader calls us directly.
fn find_loader() -> (usize, bool) {
    // Loaders unload their layers while their tables, and our thread records, still point into them.
    stay_loaded();
    let own = Image::at(find_loader as *const () as usize, |image| image.address());
    let mut callers = return_addresses();
    callers.retain(|&caller| Image::at(caller, |image| image.address()) != own);
    let is_loader = |&caller: &usize| Image::at(caller, newer::is_loader) == Some(true);
    let depth = callers.iter().position(is_loader);
    (depth.map_or(0, |depth| callers[depth]), depth == Some(0))
}

/// An address inside the loader, while there is one.
pub(crate) fn address() -> Option<usize> {
    Some(ADDRESS.load(SeqCst)).filter(|&address| address != 0)
}

/// Keeps the loader in the process for good.
pub(super) fn pin() -> Option<libloading::Library> {
    if !IS_MET.load(SeqCst) {
        return None;
    }
    let name = match address().and_then(|address| file_of(address as _)) {
        // SAFETY: the name lasts as long as the loader, which has not closed us.
        Some(file) => unsafe { CStr::from_ptr(file.dli_fname) }.to_bytes(),
        None => LOADER.as_bytes(),
    };
    // SAFETY: it is loaded already, so no initialiser runs.
    let loader = unsafe { Unix::open(Some(OsStr::from_bytes(name)), RESIDENT) }.ok()?;
    IS_PINNED.store(true, SeqCst);
    Some(loader.into())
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
    /// Enough frames to reach the loader through two layers that were built with no optimisation.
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

fn answer_for_unknown(loader: usize, is_unknown: impl Fn(&CStr) -> bool) {
    let own = look_up as *const () as usize;
    newer::each_part(loader, |image| {
        if !image.exports().any(&is_unknown) {
            return;
        }
        // Keep only the first value: at a later call, the import may already point at our other layer.
        let earlier = image
            .import(c"dlsym")
            .unwrap_or(libc::dlsym as *const () as usize);
        let first = EARLIER_DLSYM.compare_exchange(0, earlier, SeqCst, SeqCst);
        if first.is_ok() || first == Err(earlier) || earlier == libc::dlsym as *const () as usize {
            // SAFETY: the loader is running, `look_up` has the type of `dlsym`, and this library stays loaded.
            unsafe { image.redirect(c"dlsym", own) };
        }
    });
}

/// Replaces the loader's `dlsym`. For a getter that our layer lacks, it returns the next layer's getter, or a
/// getter that does nothing.
///
/// # Safety
///
/// As for `dlsym`.
unsafe extern "C" fn look_up(library: *mut c_void, name: *const c_char) -> *mut c_void {
    type Dlsym = unsafe extern "C" fn(*mut c_void, *const c_char) -> *mut c_void;
    extern "C" fn leave_alone(_: ze::ApiVersion, _: *mut c_void) -> ze::Result {
        ze::Result::SUCCESS
    }
    extern "C" fn refuse(_: *mut c_void, _: u32, _: *mut c_void) -> ze::Result {
        ze::Result::ERROR_UNSUPPORTED_FEATURE
    }
    // SAFETY: the caller's promise, and a getter has this type. The earlier function was stored before the redirection.
    unsafe {
        let (text, is_tracing_layer) = (CStr::from_ptr(name), IS_TRACING_LAYER.load(SeqCst));
        if newer::is_unknown_getter(text) && chain::is_this_file(library) {
            let next = (!is_tracing_layer).then(|| chain::symbol::<Getter>(text));
            return next.flatten().unwrap_or(leave_alone) as *mut c_void;
        }
        if is_tracing_layer && newer::is_unknown_register(text) && chain::is_this_file(library) {
            return refuse as *mut c_void;
        }
        std::mem::transmute::<usize, Dlsym>(EARLIER_DLSYM.load(SeqCst))(library, name)
    }
}
