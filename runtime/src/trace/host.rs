//! The loader that has opened our layer.
//!
//! A loader fails to start if its layer lacks one getter, and we cannot export a name that a later spec
//! will invent. So in a loader that has such a table, we answer its `dlsym` for that getter ourselves.

use std::ffi::{CStr, CString, OsStr, c_char, c_int, c_void};
use std::os::unix::ffi::OsStrExt;

use libloading::os::unix::Library as Unix;

use super::chain;
use crate::image::Image;
use crate::load::{Getter, LOADER};
use crate::{newer, ze};

/// Pins the loader that is calling us, and has it accept our layer. It must run inside a call from the loader.
pub(super) fn adopt() -> Option<Unix> {
    let own = Image::at(adopt as *const () as usize, |image| image.address());
    let mut callers = return_addresses();
    callers.retain(|&caller| Image::at(caller, |image| image.address()) != own);
    let path = |image: Image<'_>| newer::is_loader(image).then(|| image.path().to_owned());
    let found = (callers.iter().enumerate())
        .find_map(|(depth, &caller)| Some((depth, caller, Image::at(caller, path)??)));
    // Below another layer, it is that layer which the loader asks.
    if let Some((0, caller, _)) = found {
        answer_for_unknown_getters(caller);
    }
    let path: Option<CString> = found.map(|(_, _, path)| path);
    let path = path.as_deref().map_or(LOADER.as_bytes(), CStr::to_bytes);
    // SAFETY: it is loaded already, so no initialiser runs.
    unsafe { Unix::open(Some(OsStr::from_bytes(path)), super::RESIDENT) }.ok()
}

/// Where this thread's calls will return to, the innermost first.
fn return_addresses() -> Vec<usize> {
    type Step = unsafe extern "C" fn(*mut c_void, *mut Vec<usize>) -> c_int;
    // The unwinder that `std` links.
    unsafe extern "C" {
        fn _Unwind_Backtrace(step: Step, addresses: *mut c_void) -> c_int;
        fn _Unwind_GetIP(frame: *mut c_void) -> usize;
    }
    /// Reaches the loader through two layers built with no optimisation.
    const FRAMES: usize = 48;
    unsafe extern "C" fn step(frame: *mut c_void, addresses: *mut Vec<usize>) -> c_int {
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
