//! The dynamic linker.

use std::ffi::OsStr;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use libloading::os::unix::Library as Unix;

/// Keeps the library that holds this code from being unloaded, once others have pointers into it.
pub(crate) fn stay_loaded() {
    // Not a `Once`: a thread in a library's initialiser holds the linker's lock, and may come here too.
    static DONE: AtomicBool = AtomicBool::new(false);
    if DONE.swap(true, Relaxed) {
        return;
    }
    // SAFETY: the name is that of a loaded file, and `RTLD_NOLOAD` runs no initialiser.
    unsafe {
        if let Some(file) = file_of(stay_loaded as *const _)
            && libc::dlopen(file.dli_fname, RESIDENT).is_null()
        {
            // This code is in the program itself. Clear the error, so that the program's own `dlerror` does not
            // find it.
            libc::dlerror();
        }
    }
}

pub(crate) fn file_of(address: *const std::ffi::c_void) -> Option<libc::Dl_info> {
    // SAFETY: all zeros is a valid `Dl_info`, and the address is not followed.
    unsafe {
        let mut info = std::mem::zeroed();
        (libc::dladdr(address, &mut info) != 0).then_some(info)
    }
}

pub(crate) fn is_loaded(path: &OsStr) -> bool {
    // SAFETY: `RTLD_NOLOAD` runs no initialiser.
    unsafe { Unix::open(Some(path), libc::RTLD_LAZY | libc::RTLD_NOLOAD) }.is_ok()
}

/// The flags that pin a library which is loaded already.
pub(crate) const RESIDENT: libc::c_int = libc::RTLD_LAZY | libc::RTLD_NOLOAD | libc::RTLD_NODELETE;

/// # Safety
///
/// The file's initialisers must be sound to run.
pub(crate) unsafe fn open_for_good(path: &OsStr) -> Result<Unix, String> {
    // To `dlopen`, an empty name means the program itself.
    if path.is_empty() {
        return Err("an empty name is no file's".to_owned());
    }
    // SAFETY: the caller's promise.
    let file = unsafe { Unix::open(Some(path), libc::RTLD_LAZY | libc::RTLD_NODELETE) };
    file.map_err(|error| {
        std::error::Error::source(&error).map_or_else(|| error.to_string(), ToString::to_string)
    })
}
