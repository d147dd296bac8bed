//! Opening our layers, the validation layer that goes below the recorder, and the layers that go above it.

use std::cell::Cell;
use std::ffi::{CStr, CString, c_int, c_void};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::ptr::NonNull;
use std::sync::Mutex;

use level_zero::__linker::Image;
use level_zero::os::lock;
use zetrace_format::Layers;
use zetrace_format::write::copy_file;

use crate::collection;
use crate::launch::{Launch, path_at, private_file, say};

const LAYER: &str = "libzetrace_layer.so";

thread_local! {
    static IS_OPENING_LAYER: Cell<bool> = const { Cell::new(false) };
}

/// Tells a layer's constructor that it runs inside the loader's start, where initialising would deadlock.
#[unsafe(no_mangle)]
extern "C" fn zetrace_is_opening_layer() -> bool {
    IS_OPENING_LAYER.get()
}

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
    Image::each(|image| is_loaded |= image.name() == asked.as_os_str().as_bytes());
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
    let layers = || lock(&LAYERS);
    let next = next.map_or(std::ptr::null_mut(), |it| it.0.as_ptr());
    loop {
        let loaded = layers().clone();
        // SAFETY: `next` is null or a layer's handle, and at most one copy takes it.
        if let Some(layer) = loaded.iter().find(|it| unsafe { (it.claim)(next) }) {
            return Ok(layer.path);
        }
        let is_first = loaded.is_empty();
        let layer = with_file(LAYER, is_first, |path| open_layer(path, is_first))?;
        layers().push(layer);
    }
}

/// The path of a copy of our tracing layer that is loaded, and serves only the loader that holds this address.
pub(crate) fn tracing_layer(loader: usize) -> Result<&'static CStr, String> {
    static COPIES: Mutex<Vec<(Option<usize>, &CStr)>> = Mutex::new(Vec::new());
    let (loader, copies) = (Image::at(loader, |it| it.address()), lock(&COPIES).clone());
    if let Some(&(_, path)) = copies.iter().find(|it| it.0 == loader) {
        return Ok(path);
    }
    let path = with_file(Layers::TRACING_LAYER, copies.is_empty(), |path| {
        // SAFETY: the file is our tracing layer, which is never closed.
        unsafe { Library::open(path, libc::RTLD_LAZY | libc::RTLD_LOCAL) }?;
        Ok(&*Box::leak(c_path(path)?.into_boxed_c_str()))
    })?;
    lock(&COPIES).push((loader, path));
    Ok(path)
}

/// Has `open` load one of our libraries, or else a copy of it, since the linker loads a file only once.
fn with_file<T>(
    name: &str,
    is_first: bool,
    open: impl FnOnce(&Path) -> Result<T, String>,
) -> Result<T, String> {
    if is_first {
        return open(&private_file(name));
    }
    let copy = |path: &Path| copy_file(&private_file(name), path);
    let made: io::Result<_> = tempfile::Builder::new().make_in(private_file("."), copy);
    let made =
        made.map_err(|error| format!("cannot copy the layer for a second loader: {error}"))?;
    // The copy may be removed as soon as it is loaded.
    open(&made.into_temp_path())
}

/// Opens the layers that go above ours, the lowest first. The program runs on without one that does not open.
fn open_above(layers: &Layers) -> Vec<*mut c_void> {
    let zet_tracer = layers.zet_tracer.then(|| private_file(Layers::ZET_TRACER));
    let paths = zet_tracer
        .into_iter()
        .chain(layers.files.iter().rev().map(Into::into));
    let open = |path: std::path::PathBuf| {
        // SAFETY: the user has named this file as a layer.
        let layer = unsafe {
            Library::open(
                &path,
                libc::RTLD_LAZY | libc::RTLD_LOCAL | libc::RTLD_NODELETE,
            )
        };
        let layer = layer.inspect_err(|cause| {
            say(&format!(
                "the program runs without the layer {path:?}: {cause}"
            ))
        });
        layer.ok().map(|it| it.0.as_ptr())
    };
    IS_OPENING_LAYER.set(true);
    let opened = paths.filter_map(open).collect();
    IS_OPENING_LAYER.set(false);
    opened
}

/// Other layers have one set of tables too, so only the first copy of ours gets them.
fn open_layer(path: &Path, is_first: bool) -> Result<Layer, String> {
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
        if is_first {
            collection::connect(library.symbol(c"zetrace_set_collection"));
        }
        let put_above: Option<unsafe extern "C" fn(*const *mut c_void, usize)> =
            std::mem::transmute(library.symbol(c"zetrace_put_above"));
        let layers = Launch::get()
            .map(Launch::layers)
            .filter(|it| it.use_validation_place());
        match put_above.zip(layers) {
            Some((put_above, layers)) if is_first => {
                let above = open_above(layers);
                put_above(above.as_ptr(), above.len());
            }
            Some(_) => {
                say("the program has a second loader, whose calls pass --layer and --zet-tracer by")
            }
            None => {}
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
                collection::connect(layer.symbol(c"zetrace_set_collection"));
                let start: Option<extern "C" fn()> =
                    std::mem::transmute(layer.symbol(c"zetrace_start_zel"));
                start.inspect(|start| start());
            }
            Err(cause) => say(&cause),
        }
        // The program must not find an error of ours.
        libc::dlerror();
    }
}
