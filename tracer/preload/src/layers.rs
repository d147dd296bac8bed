//! Opening our layer, and the validation layer that goes below it.

use std::ffi::{CStr, CString, c_int, c_void};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::ptr::NonNull;
use std::sync::{Mutex, PoisonError};

use zetrace_format::write::copy_file;

use crate::launch::{Launch, path_at, private_file};

const LAYER: &str = "libzetrace_layer.so";

/// A handle from `dlopen`.
pub(crate) struct Library(NonNull<c_void>);

impl Library {
    /// # Safety
    ///
    /// The file's initialisers must be sound to run.
    unsafe fn open(path: &Path, flags: c_int) -> Result<Self, String> {
        let path = c_path(path)?;
        // SAFETY: the caller's promise. Taking the error also keeps the program from finding it.
        unsafe {
            let handle = NonNull::new(libc::dlopen(path.as_ptr(), flags));
            handle.map(Self).ok_or_else(|| match libc::dlerror() {
                error if error.is_null() => "it is not loaded".to_owned(),
                error => CStr::from_ptr(error).to_string_lossy().into_owned(),
            })
        }
    }

    fn symbol(&self, name: &CStr) -> *mut c_void {
        // SAFETY: the handle is never closed while we have it.
        unsafe { libc::dlsym(self.0.as_ptr(), name.as_ptr()) }
    }
}

fn c_path(path: &Path) -> Result<CString, String> {
    CString::new(path.as_os_str().as_bytes()).map_err(|error| error.to_string())
}

/// The layer that this loader would get for `asked`: a path as it is, and a bare name preferably beside the loader.
pub(crate) fn open_validation(asked: &Path, flags: c_int, loader: usize) -> Option<Library> {
    // SAFETY: the loader was about to open this library as its layer.
    let open = |path: &Path, flags| unsafe { Library::open(path, flags) }.ok();
    if asked.as_os_str().as_bytes().contains(&b'/') {
        return open(asked, flags);
    }
    let mut is_loaded = false;
    level_zero::__linker::Image::each(|image| {
        is_loaded |= image.name() == asked.as_os_str().as_bytes()
    });
    if !is_loaded && let Some(beside) = open(&path_at(loader).with_file_name(asked), flags) {
        return Some(beside);
    }
    open(asked, flags)
}

/// A copy of our layer that is loaded. A copy has one set of tables, so it serves one loader at a time.
#[derive(Clone, Copy)]
struct Layer {
    path: &'static CStr,
    claim: unsafe extern "C" fn(*mut c_void) -> bool,
}

/// The path of a copy that is loaded, and reserved for one loader with `next` below it.
pub(crate) fn claim(next: Option<Library>) -> Result<&'static CStr, String> {
    static LAYERS: Mutex<Vec<Layer>> = Mutex::new(Vec::new());
    // The lock is never held across a call of the linker, which has a lock of its own.
    let layers = || LAYERS.lock().unwrap_or_else(PoisonError::into_inner);
    let next = next.map_or(std::ptr::null_mut(), |it| it.0.as_ptr());
    loop {
        let loaded = layers().clone();
        // SAFETY: `next` is null or a layer's handle, and at most one copy takes it.
        if let Some(layer) = loaded.iter().find(|it| unsafe { (it.claim)(next) }) {
            return Ok(layer.path);
        }
        let (original, copy);
        let path = if loaded.is_empty() {
            original = private_file(LAYER);
            original.as_path()
        } else {
            copy = copy_layer()
                .map_err(|error| format!("cannot copy the layer for a second loader: {error}"))?;
            copy.as_ref()
        };
        let layer = open_layer(path)?;
        layers().push(layer);
    }
}

/// The linker loads a file only once. The copy may be removed as soon as it is loaded.
fn copy_layer() -> io::Result<tempfile::TempPath> {
    let copy = |path: &Path| copy_file(&private_file(LAYER), path);
    let made = tempfile::Builder::new().make_in(private_file("."), copy)?;
    Ok(made.into_temp_path())
}

fn open_layer(path: &Path) -> Result<Layer, String> {
    // SAFETY: the file is our layer, which is never closed, and those are the types of its functions.
    unsafe {
        let library = Library::open(path, libc::RTLD_LAZY | libc::RTLD_LOCAL)?;
        let claim: Option<unsafe extern "C" fn(*mut c_void) -> bool> =
            std::mem::transmute(library.symbol(c"zetrace_claim"));
        let configure: Option<unsafe extern "C" fn(*const u8, usize)> =
            std::mem::transmute(library.symbol(c"zetrace_configure"));
        if let Some((configure, launch)) = configure.zip(Launch::get()) {
            configure(launch.json().as_ptr(), launch.json().len());
        }
        Ok(Layer {
            claim: claim.ok_or_else(|| format!("{path:?} is not zetrace's layer"))?,
            path: Box::leak(c_path(path)?.into_boxed_c_str()),
        })
    }
}

/// Has our layer initialise Level Zero, and record through the loader's tracing layer.
pub(crate) fn start_zel() {
    // SAFETY: the file is our layer, and that is the type of its function.
    unsafe {
        match Library::open(&private_file(LAYER), libc::RTLD_LAZY | libc::RTLD_LOCAL) {
            Ok(layer) => {
                let start: Option<extern "C" fn()> =
                    std::mem::transmute(layer.symbol(c"zetrace_start_zel"));
                start.inspect(|start| start());
            }
            Err(cause) => _ = writeln!(io::stderr(), "zetrace: {cause}"),
        }
        // The program must not find an error of ours.
        libc::dlerror();
    }
}
