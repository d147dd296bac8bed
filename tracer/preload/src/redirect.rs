//! Having one loader open our layers in the places of its own.
//!
//! Two of the loader's imports are redirected. Its `getenv` says that validation is on. Its `dlopen` of
//! the validation layer gets ours, with the real one below if the process has switched validation on.
//! With `--tracing-layer`, its `dlopen` of the tracing layer gets ours too.

use std::ffi::{CStr, c_char, c_void};
use std::fs::DirBuilder;
use std::os::unix::fs::DirBuilderExt;

use level_zero::__linker::Image;
use zetrace_format::Layers;

use crate::launch::{Launch, as_guest, as_path, private_file};
use crate::layers;

const VALIDATION: &CStr = c"ZE_ENABLE_VALIDATION_LAYER";

pub(crate) fn install(launch: &Launch, loader: usize) {
    if !cfg!(target_arch = "x86_64") {
        return launch.report_no_way_in(loader, "that needs x86-64; use --mechanism zel");
    }
    // In this order, a loader never believes in validation and then opens Intel's layer.
    // SAFETY: the loader has been relocated, both have their import's type, and a preloaded library stays.
    let redirect = |image: Image<'_>| unsafe {
        image.redirect(c"dlopen", dlopen as *const () as usize)
            && image.redirect(c"getenv", getenv as *const () as usize)
    };
    if Image::at(loader, redirect) == Some(false) && !is_in_front_of_another(loader) {
        let cause = "it opens no layer through getenv and dlopen, or its imports are sealed; try --mechanism zel, or another loader with --loader";
        launch.report_no_way_in(loader, cause);
    }
}

/// Whether it only passes calls on to a loader that it is linked to.
fn is_in_front_of_another(loader: usize) -> bool {
    let mut is_in_front = false;
    Image::each(|image| {
        is_in_front |= !image.contains(loader) && level_zero::__linker::is_loader(image)
    });
    let is_whole = |image: Image<'_>| image.exports().any(|name| name == c"zeLoaderInit");
    is_in_front && Image::at(loader, is_whole) == Some(false)
}

/// # Safety
///
/// As for the C library's.
unsafe extern "C" fn getenv(name: *const c_char) -> *const c_char {
    // SAFETY: the caller's promise, and a value is null or a string.
    unsafe {
        let (value, name) = (libc::getenv(name), CStr::from_ptr(name));
        // With `--loader` it leads SYCL to that loader. Any loader must still open its own layers.
        let is_ours =
            || as_guest(|| as_path(CStr::from_ptr(value)) == private_file("lib")) == Some(true);
        let launch = as_guest(Launch::get).flatten();
        if name == VALIDATION && launch.is_some_and(Launch::uses_validation_place) {
            c"1".as_ptr()
        } else if name == c"ZET_ENABLE_API_TRACING_EXP"
            && launch.is_some_and(|it| it.layers().zet_tracer)
        {
            // A newer loader needs it only to print on stdout that the tracer is gone.
            std::ptr::null()
        } else if name == c"ZEL_LIBRARY_PATH" && !value.is_null() && is_ours() {
            std::ptr::null()
        } else {
            value
        }
    }
}

/// `dlopen`, with the name that [`choose`] gives.
///
/// It jumps to the real one, which searches for a library by the `RPATH` of whoever it will return to.
///
/// # Safety
///
/// As for the C library's.
#[cfg(target_arch = "x86_64")]
#[unsafe(naked)]
unsafe extern "C" fn dlopen(name: *const c_char, flags: libc::c_int) -> *mut c_void {
    std::arch::naked_asm!(
        ".cfi_startproc",
        "endbr64",
        "mov rdx, [rsp]",
        // This also aligns the stack.
        "push rsi",
        ".cfi_adjust_cfa_offset 8",
        "call {choose}",
        "pop rsi",
        ".cfi_adjust_cfa_offset -8",
        "mov rdi, rax",
        "jmp [rip + {real}@GOTPCREL]",
        ".cfi_endproc",
        choose = sym choose,
        real = sym libc::dlopen,
    )
}

#[cfg(not(target_arch = "x86_64"))]
use libc::dlopen;

/// The file to open for a loader that asks for `name`.
///
/// # Safety
///
/// `name` must be null or a string.
#[cfg_attr(not(target_arch = "x86_64"), allow(dead_code))]
unsafe extern "C" fn choose(
    name: *const c_char,
    flags: libc::c_int,
    loader: usize,
) -> *const c_char {
    if name.is_null() {
        return name;
    }
    // SAFETY: the caller's promise.
    let asked = as_path(unsafe { CStr::from_ptr(name) });
    let file = asked.file_name().unwrap_or_default().as_encoded_bytes();
    let Some(launch) = as_guest(Launch::get).flatten() else {
        return name;
    };
    // With the cause reported, there is no file of ours for the loader.
    let open = |mark: &str, claim: &dyn Fn() -> Result<&'static CStr, String>| {
        let ours = as_guest(|| {
            // Making a folder takes no descriptor. It fails if another process has made it.
            let _ = DirBuilder::new().mode(0o700).create(private_file(mark));
            claim()
                .inspect_err(|cause| launch.report_no_way_in(loader, cause))
                .ok()
        });
        ours.flatten().map(CStr::as_ptr)
    };
    if file.starts_with(b"libze_tracing_layer.so") && launch.layers().tracing_layer {
        return open(Layers::TRACING_MARK, &|| layers::tracing_layer(loader)).unwrap_or(name);
    } else if !file.starts_with(b"libze_validation_layer.so") || !launch.uses_validation_place() {
        return name;
    }
    // A loader takes no other value for true.
    // SAFETY: the name is a string, and a value is null or a string.
    let is_wanted = unsafe {
        let value = libc::getenv(VALIDATION.as_ptr());
        !value.is_null() && CStr::from_ptr(value) == c"1"
    };
    let claim = || {
        let next = is_wanted.then(|| layers::open_validation(asked, flags, loader));
        layers::claim(next.flatten())
    };
    match open(Layers::VALIDATION_MARK, &claim) {
        Some(ours) => ours,
        None if is_wanted => name,
        // No file has this name, and a loader goes on without a layer that does not open.
        None => c"/dev/null/none".as_ptr(),
    }
}
