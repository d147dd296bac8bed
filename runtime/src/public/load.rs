//! Opening a loader or a driver, and initialising it.

use std::cell::Cell;
use std::ffi::OsStr;
use std::sync::Mutex;

use level_zero_api::{API_VERSION, ApiId, RawFn, Table, ze, zel};
use libloading::os::unix::Library as Unix;

use super::instance::LevelZero;
use crate::dispatch::Drivers;
use crate::error::{CallError, Error};
use crate::intercept::{chain, layer};
use crate::library::files::{self, Getter, LOADER, why_no_driver};
use crate::library::listing::{driver_handles, init, init_drivers};
use crate::library::{Kind, Library, query};
use crate::os::dl::open_for_good;
use crate::os::lock;

/// The outcome for each file that was opened. A second try after a failed one can crash a loader.
static OPENED: Mutex<Vec<(Opened, Result<LevelZero, Error>)>> = Mutex::new(Vec::new());

/// A file's handle, and what it was taken for.
type Opened = (usize, Kind);

thread_local! {
    /// Whether this thread has `OPENED` locked. Another tool's callback may run in the calls that it makes.
    static IS_OPENING: Cell<bool> = const { Cell::new(false) };
}

impl LevelZero {
    /// Opens the system's loader, and initialises every driver. Later calls give the same.
    pub fn load() -> Result<Self, Error> {
        // SAFETY: the library with this name is the loader.
        unsafe { Self::load_from(LOADER) }
    }

    /// As [`load`](Self::load), with the loader in this file.
    ///
    /// # Safety
    ///
    /// Opening a library runs its code, so the file must be a Level Zero loader.
    pub unsafe fn load_from(path: impl AsRef<OsStr>) -> Result<Self, Error> {
        let start = |file| {
            let library = Library::of_loader(file);
            for &id in ApiId::ALL.iter().filter(|id| id.slot().is_some()) {
                // SAFETY: it is a function, and gets its true type back before it is called.
                library.functions()[id].set(unsafe { library.symbol::<RawFn>(id.c_name()) });
            }
            if library.functions()[ApiId::zeInit].get().is_none() {
                return Err(Error::no_loader(format!(
                    "{} exports no zeInit",
                    path.as_ref().display()
                )));
            }
            initialise(library)
        };
        // SAFETY: the caller's promise.
        unsafe { open(path.as_ref(), Kind::Loader, start) }
    }

    /// Opens and initialises one driver, with no loader and no layers.
    ///
    /// # Safety
    ///
    /// Opening a library runs its code, so the file must be a Level Zero driver.
    pub unsafe fn load_driver(path: impl AsRef<OsStr>) -> Result<Self, Error> {
        let start = |file: libloading::Library| {
            let (library, file) = (Library::of_driver(), Box::leak(Box::new(file)));
            let mut refusal = None;
            for table in Table::all() {
                // SAFETY: a getter has this type.
                let Ok(get) = (unsafe { file.get::<Getter>(table.getter().to_bytes_with_nul()) })
                else {
                    continue;
                };
                // Some drivers fill all that they know, whatever the version asked for.
                let mut slots = vec![None; table.functions().len() + 256];
                // SAFETY: the table is long enough.
                match unsafe { get(API_VERSION.into(), slots.as_mut_ptr().cast()) }.check() {
                    Ok(()) => (table.functions().iter().zip(slots))
                        .for_each(|(&id, function)| library.functions()[id].set(function)),
                    Err(status) => refusal = refusal.or(Some(status)),
                }
            }
            if library.functions()[ApiId::zeDriverGet].get().is_none() {
                let cause = format!("{} fills no dispatch table", path.as_ref().display());
                return Err(refusal.map_or(Error::no_driver(cause), Error::InitFailed));
            }
            initialise(library)
        };
        // SAFETY: the caller's promise.
        unsafe { open(path.as_ref(), Kind::Driver, start) }
    }

    /// Initialises a driver that is linked into this program, such as `ze_softgpu::function`.
    ///
    /// Each call gives a separate `LevelZero`, with drivers and tracers of its own.
    ///
    /// # Safety
    ///
    /// Each function that `table` gives must implement the one asked for, for as long as the process runs.
    pub unsafe fn from_functions(table: impl Fn(ApiId) -> Option<RawFn>) -> Result<Self, Error> {
        let library = Library::of_driver();
        ApiId::ALL
            .iter()
            .for_each(|&id| library.functions()[id].set(table(id)));
        initialise(library)
    }
}

/// # Safety
///
/// The file's initialisers must be sound to run.
unsafe fn open(
    path: &OsStr,
    kind: Kind,
    start: impl FnOnce(libloading::Library) -> Result<LevelZero, Error>,
) -> Result<LevelZero, Error> {
    struct Opening;
    impl Drop for Opening {
        fn drop(&mut self) {
            IS_OPENING.set(false);
        }
    }
    // Loading would deadlock, because this thread is inside the loader's start or inside this function.
    if layer::is_starting() || IS_OPENING.get() || chain::is_being_opened() {
        return Err(Error::NotInitialised);
    }
    let error = match kind {
        Kind::Driver => Error::no_driver,
        _ => Error::no_loader,
    };
    // SAFETY: the caller's promise.
    let handle = unsafe { open_for_good(path) }.map_err(error)?.into_raw();
    let key = (handle.addr(), kind);
    let (mut opened, _opening) = (lock(&OPENED), Opening);
    IS_OPENING.set(true);
    if let Some((_, outcome)) = opened.iter().find(|(known, _)| *known == key) {
        return outcome.clone();
    }
    // SAFETY: the handle has just come from `into_raw`.
    let outcome = start(unsafe { Unix::from_raw(handle) }.into());
    opened.push((key, outcome.clone()));
    outcome
}

fn initialise(library: &'static Library) -> Result<LevelZero, Error> {
    let known: &'static Drivers = Box::leak(Box::new(Drivers::new(library)));
    let new = match has_sound_init_drivers(library) {
        true => init_drivers(
            library,
            ze::InitDriverTypeFlags::GPU | ze::InitDriverTypeFlags::NPU,
        ),
        false => Ok(Vec::new()),
    };
    // Under a loader, `zeInitDrivers` leaves out each driver that lacks it, so `zeInit` has to follow.
    let old = match &new {
        Ok(found) if library.kind() == Kind::Driver && !found.is_empty() => Ok(Vec::new()),
        _ => init(library).and_then(|()| driver_handles(library)),
    };
    // SAFETY: the library has just reported these handles.
    let drivers = unsafe { known.all(old.iter().chain(&new).flatten().copied()) };
    if drivers.is_empty() {
        let failure = old.and(new).err().map(CallError::status);
        let absence = (library.kind() == Kind::Loader)
            .then(why_no_driver)
            .flatten();
        return Err(match (absence, failure) {
            (Some(cause), _) => Error::no_driver(cause),
            (None, Some(status)) => Error::InitFailed(status),
            // A driver is installed, but has found no device.
            (None, None) => Error::InitFailed(ze::Result::ERROR_UNINITIALIZED),
        });
    }
    if library.kind() == Kind::Loader {
        library.set_tables_lacking_getter(files::tables_lacking_getter());
    }
    known.set_listed(drivers);
    Ok(LevelZero::new(known))
}

/// Loader 1.21 crashes in `zeInitDrivers` if one of several drivers lacks it. 1.29 does not.
fn has_sound_init_drivers(library: &Library) -> bool {
    // SAFETY: that is its type, and it needs no initialisation.
    let loader = unsafe {
        let get = library.symbol::<zel::PfnGetLoaderVersion>(c"zelGetLoaderVersion");
        get.and_then(|get| query(|out| get(out).check()).ok())
    };
    let version = loader.map(|it| it.component_lib_version);
    library.kind() == Kind::Driver || version.is_some_and(|it| (it.major, it.minor) >= (1, 29))
}
