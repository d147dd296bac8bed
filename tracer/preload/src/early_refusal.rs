//! Reporting a `zeInitDrivers` that an old loader refuses before any layer sees the call.
//!
//! Loader 1.21 does so with a process's first call if no driver has the function. Its export becomes an
//! indirect function, so that `dlsym` and lazy binding give our wrapper.

use std::ffi::c_void;
use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use level_zero::__linker::Image;
use level_zero::ApiId;
use zetrace_format::Unseen;

use crate::launch::{Launch, as_guest, path_at};

type InitDrivers = unsafe extern "C-unwind" fn(*mut c_void, *mut c_void, *mut c_void) -> u32;

/// The function of the one loader that is watched.
static ADDRESS: OnceLock<usize> = OnceLock::new();

pub(crate) fn watch(loader: usize) {
    extern "C" fn resolve() -> usize {
        init_drivers as *const () as usize
    }
    let resolver = |address| (*ADDRESS.get_or_init(|| address) == address).then_some(resolve as _);
    Image::at(loader, |image| {
        // Loader 1.29 passes the call on, and has this later function.
        let later = ApiId::zeDeviceSynchronize.c_name();
        if !image.exports().any(|name| name == later) {
            // SAFETY: no one has the loader's handle yet. The wrapper stands for the export, and stays loaded.
            unsafe { image.resolve_through(ApiId::zeInitDrivers.c_name(), resolver) };
        }
    });
}

/// # Safety
///
/// As for `zeInitDrivers`.
unsafe extern "C-unwind" fn init_drivers(
    count: *mut c_void,
    drivers: *mut c_void,
    desc: *mut c_void,
) -> u32 {
    static IS_FIRST: AtomicBool = AtomicBool::new(true);
    let (address, is_first) = (*ADDRESS.wait(), IS_FIRST.swap(false, Relaxed));
    // SAFETY: it is the function that the caller has asked the linker for.
    let result =
        unsafe { std::mem::transmute::<usize, InitDrivers>(address)(count, drivers, desc) };
    if is_first && result != 0 {
        as_guest(|| {
            let (mut unseen, path) = (Unseen::default(), path_at(address));
            unseen.cause = Some(format!(
                "zeInitDrivers failed with {result:#x}, most likely because no driver has it, and the loader {path:?} hides such a call from every layer"
            ));
            Launch::get().inspect(|launch| launch.report(unseen));
        });
    }
    result
}
