//! Brings zetrace's layer into whichever loader a process opens. `zetrace run` and `exec` put it on `LD_PRELOAD`.
//!
//! Which loader a program gets is known only once the dynamic linker has mapped it. So this library
//! waits for that, and then changes that loader alone. The environment keeps the program's own choice of
//! loader and layers, and a process that has no loader never opens ours.
//!
//! The layer cannot be on `LD_PRELOAD` itself: its getters have the names of the loader's.
//!
//! This crate has no Rust API. It is used through zetrace, which carries it:
//!
//! ```sh
//! zetrace run -- ./app
//! ```

mod child_environment;
mod collection;
mod early_refusal;
mod exec;
mod launch;
mod layers;
mod next;
mod pause_signal;
mod redirect;
mod unknown;

use std::ffi::{c_char, c_void};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicUsize};

use level_zero::__linker::{Image, is_loader};

use launch::{Launch, as_guest};

// Needing `libgcc_s` would load the system's, ahead of one that the program's libraries bring.
#[cfg(target_env = "gnu")]
#[link(name = "gcc_eh", kind = "static", modifiers = "+whole-archive,-bundle")]
unsafe extern "C" {}

#[used]
#[unsafe(link_section = ".init_array")]
static CONSTRUCTOR: extern "C" fn() = start;
#[used]
#[unsafe(link_section = ".fini_array")]
static DESTRUCTOR: extern "C" fn() = end;

/// The process that ran the constructor.
static PID: AtomicU32 = AtomicU32::new(0);

/// The C library's start-up code in every library calls this hook of the profiler, if anyone defines it.
///
/// That is after the library has been relocated and before its constructors. Unlike a wrapper around
/// `dlopen` it leaves the search for libraries alone, and it also works under `RTLD_DEEPBIND`.
#[doc(hidden)]
#[unsafe(no_mangle)]
pub extern "C" fn __gmon_start__() {
    enter_new_loaders();
}

// Apart from the hook, since a call by that name could reach the program's own.
fn enter_new_loaders() {
    for_new_loaders(|launch, loader| {
        if launch.records() {
            unknown::watch(launch, loader);
        }
        if launch.uses_validation_place() || launch.layers().tracing_layer {
            redirect::install(launch, loader);
        }
        if launch.records() && !launch.uses_zel() {
            early_refusal::watch(loader);
        }
    });
}

/// AddressSanitizer would end a program in which any library comes before its own.
///
/// zetrace sets this in `ASAN_OPTIONS` too, but a script may replace that variable.
#[doc(hidden)]
#[unsafe(no_mangle)]
pub extern "C" fn __asan_default_options() -> *const c_char {
    c"verify_asan_link_order=0".as_ptr()
}

extern "C" fn start() {
    PID.store(std::process::id(), Relaxed);
    if as_guest(|| Launch::get().is_some_and(Launch::records)) == Some(true) {
        as_guest(pause_signal::make_harmless);
    }
    exec::prepare();
    collection::prepare();
    // Now, since the program may clear its environment.
    as_guest(|| Launch::get().inspect(|_| child_environment::prepare()));
    // A program that was built with `-pg` defines the hook itself.
    enter_new_loaders();
    if std::env::var_os(launch::ZEL).is_some() {
        as_guest(layers::start_zel);
    }
}

extern "C" fn end() {
    // In the child of a fork, a thread that is gone may hold the lock on the list of images.
    if PID.load(Relaxed) != std::process::id() {
        return;
    }
    for_new_loaders(|launch, loader| {
        let cause = "it was opened unnoticed, as happens in a program that was built with -pg; put the loader in LD_PRELOAD";
        launch.report_no_way_in(loader, cause);
    });
}

/// Gives `visit` an address inside each loader that has been mapped since the last call.
fn for_new_loaders(visit: impl Fn(&'static Launch, usize)) {
    static SEEN: AtomicUsize = AtomicUsize::new(0);
    // Some libraries start even before the C library, as valgrind's and an older `libpthread` do.
    // Later, `clearenv` makes the list null again.
    if PID.load(Relaxed) == 0 && child_environment::current().is_null() {
        return;
    }
    let mut loaders = Vec::new();
    Image::each_new(&SEEN, |image| {
        if is_loader(image) {
            loaders.push(image.address());
        }
    });
    for loader in loaders {
        as_guest(|| {
            // It takes the linker's lock, and so waits until another thread has relocated the loader.
            // SAFETY: all zeros is a valid `Dl_info`, and the address is not followed.
            let is_loaded =
                unsafe { libc::dladdr(loader as *const c_void, &mut std::mem::zeroed()) } != 0;
            if is_loaded && let Some(launch) = Launch::get() {
                visit(launch, loader);
            }
        });
    }
}
