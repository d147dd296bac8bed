//! Opens zetrace's layer before the program starts, where the loader would not open it by itself.
//!
//! The layer cannot be on `LD_PRELOAD`: its getters have the names of the loader's, and would take
//! their place. This library exports nothing, and keeps the layer's symbols out of the global scope.

// Needing `libgcc_s` would load the system's, ahead of one that the program's libraries bring.
#[cfg(target_env = "gnu")]
#[link(name = "gcc_eh", kind = "static", modifiers = "+whole-archive,-bundle")]
unsafe extern "C" {}

#[used]
#[unsafe(link_section = ".init_array")]
static CONSTRUCTOR: extern "C" fn() = open;

/// Opens the file in `ZETRACE_OPEN`, and calls its function `ZETRACE_CALL`, if that is set.
extern "C" fn open() {
    // SAFETY: `zetrace run` sets the variables to its layer, and to a function of this type in it.
    unsafe {
        let file = libc::getenv(c"ZETRACE_OPEN".as_ptr());
        if file.is_null() {
            return;
        }
        let errno = *libc::__errno_location();
        let layer = libc::dlopen(file, libc::RTLD_LAZY | libc::RTLD_LOCAL);
        let name = libc::getenv(c"ZETRACE_CALL".as_ptr());
        if !layer.is_null() && !name.is_null() {
            let start: Option<extern "C" fn()> = std::mem::transmute(libc::dlsym(layer, name));
            start.inspect(|start| start());
        }
        // The program must not find an error of ours.
        libc::dlerror();
        *libc::__errno_location() = errno;
    }
}
