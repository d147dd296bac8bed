//! Opening a loader or a driver, and initialising it.

use std::ffi::{OsStr, OsString, c_void};
use std::os::unix::ffi::OsStrExt;
use std::sync::Mutex;

use level_zero_api::{API_VERSION, Function, RawFn, Table};
use libloading::os::unix::Library as Unix;

use crate::library::{Kind, Library};
use crate::{ApiId, CallError, Error, LevelZero, list, lock, query, ze, zel};

/// The only name that a system without the development package has.
pub(crate) const LOADER: &str = "libze_loader.so.1";
/// The drivers that a loader looks for by itself.
const DRIVERS: &str =
    "libze_intel_gpu.so.1,libze_intel_gpu_legacy1.so.1,libze_intel_npu.so.1,libze_intel_vpu.so.1";

const CHOSEN_DRIVERS: &str = "ZE_ENABLE_ALT_DRIVERS";

pub(crate) type Getter = unsafe extern "C" fn(ze::ApiVersion, *mut c_void) -> ze::Result;

/// The outcome for each file that was opened. A second try after a failed one can crash a loader.
static OPENED: Mutex<Vec<(Opened, Result<LevelZero, Error>)>> = Mutex::new(Vec::new());

/// A file's handle, and what it was taken for.
type Opened = (usize, Kind);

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
            let library = Library::new(Kind::Loader);
            library.loader.get_or_init(|| file);
            for &id in ApiId::ALL.iter().filter(|id| id.slot().is_some()) {
                // SAFETY: it is a function, and gets its true type back before it is called.
                library.functions[id].set(unsafe { library.symbol::<RawFn>(id.c_name()) });
            }
            if library.functions[ApiId::zeInit].get().is_none() {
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
            let (library, file) = (Library::new(Kind::Driver), Box::leak(Box::new(file)));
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
                        .for_each(|(&id, function)| library.functions[id].set(function)),
                    Err(status) => refusal = refusal.or(Some(status)),
                }
            }
            if library.functions[ApiId::zeDriverGet].get().is_none() {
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
        let library = Library::new(Kind::Driver);
        ApiId::ALL
            .iter()
            .for_each(|&id| library.functions[id].set(table(id)));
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
    // The loader is in the middle of its own start, and would wait for itself.
    if crate::trace::layer::is_starting() {
        return Err(Error::NotInitialised);
    }
    let error = match kind {
        Kind::Driver => Error::no_driver,
        _ => Error::no_loader,
    };
    // SAFETY: the caller's promise.
    let handle = unsafe { open_for_good(path) }.map_err(error)?.into_raw();
    let key = (handle.addr(), kind);
    let mut opened = lock(&OPENED);
    if let Some((_, outcome)) = opened.iter().find(|(known, _)| *known == key) {
        return outcome.clone();
    }
    // SAFETY: the handle has just come from `into_raw`.
    let outcome = start(unsafe { Unix::from_raw(handle) }.into());
    opened.push((key, outcome.clone()));
    outcome
}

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

fn initialise(library: Library) -> Result<LevelZero, Error> {
    let library: &'static Library = Box::leak(Box::new(library));
    let new = match has_sound_init_drivers(library) {
        true => init_drivers(
            library,
            ze::InitDriverTypeFlags::GPU | ze::InitDriverTypeFlags::NPU,
        ),
        false => Ok(Vec::new()),
    };
    // Under a loader, `zeInitDrivers` leaves out each driver that lacks it, so `zeInit` has to follow.
    let old = match &new {
        Ok(found) if library.kind == Kind::Driver && !found.is_empty() => Ok(Vec::new()),
        _ => init(library).and_then(|()| driver_handles(library)),
    };
    // SAFETY: the library has just reported these handles.
    let drivers = unsafe { library.drivers(old.iter().chain(&new).flatten().copied()) };
    if drivers.is_empty() {
        let failure = old.and(new).err().map(CallError::status);
        let absence = (library.kind == Kind::Loader).then(why_no_driver).flatten();
        return Err(match (absence, failure) {
            (Some(cause), _) => Error::no_driver(cause),
            (None, Some(status)) => Error::InitFailed(status),
            // It is there, and has found nothing to drive.
            (None, None) => Error::InitFailed(ze::Result::ERROR_UNINITIALIZED),
        });
    }
    if library.kind == Kind::Loader {
        let files = driver_files().into_iter().filter_map(|name| {
            // SAFETY: only a file that is loaded already is opened, so no initialiser runs.
            unsafe { Unix::open(Some(name), libc::RTLD_LAZY | libc::RTLD_NOLOAD) }.ok()
        });
        let tables = files.flat_map(|file| tables_without_getter(&file));
        library.doubtful_tables.get_or_init(|| tables.collect());
    }
    library.listed.get_or_init(|| drivers);
    Ok(LevelZero(library))
}

/// Loader 1.21 crashes in `zeInitDrivers` if one of several drivers lacks it. 1.29 does not.
fn has_sound_init_drivers(library: &Library) -> bool {
    // SAFETY: that is its type, and it needs no initialisation.
    let loader = unsafe {
        let get = library.symbol::<zel::PfnGetLoaderVersion>(c"zelGetLoaderVersion");
        get.and_then(|get| query(|out| get(out).check()).ok())
    };
    let version = loader.map(|it| it.component_lib_version);
    library.kind == Kind::Driver || version.is_some_and(|it| (it.major, it.minor) >= (1, 29))
}

/// Calls a function of the library, with no routes and no tracers.
fn call<F: Function>(
    library: &Library,
    call: impl FnOnce(F::Pfn) -> ze::Result,
) -> Result<(), CallError> {
    let function = library.functions[F::ID].get().map(F::restore);
    let status = function.map_or(ze::Result::ERROR_UNSUPPORTED_FEATURE, call);
    status
        .check()
        .map_err(|status| CallError::new(F::ID, status))
}

fn init(library: &Library) -> Result<(), CallError> {
    // SAFETY: no flag asks for every kind of driver.
    call::<ze::Init>(library, |init| unsafe { init(ze::InitFlags::empty()) })
}

pub(crate) fn init_drivers(
    library: &Library,
    flags: ze::InitDriverTypeFlags,
) -> Result<Vec<ze::DriverHandle>, CallError> {
    let mut desc = ze::InitDriverTypeDesc {
        flags,
        ..Default::default()
    };
    list(|count, handles| {
        // SAFETY: `list` gives a count and an array that fit.
        call::<ze::InitDrivers>(library, |init| unsafe { init(count, handles, &mut desc) })
    })
}

/// `zeInit` must have succeeded.
pub(crate) fn driver_handles(library: &Library) -> Result<Vec<ze::DriverHandle>, CallError> {
    // SAFETY: `list` gives a count and an array that fit.
    list(|count, handles| call::<ze::DriverGet>(library, |get| unsafe { get(count, handles) }))
}

/// The files that a loader opens as drivers.
fn driver_files() -> Vec<OsString> {
    // To a loader, an empty variable is a list too, and keeps it from its default drivers.
    let list = std::env::var_os(CHOSEN_DRIVERS).unwrap_or_else(|| DRIVERS.into());
    let names = list.as_bytes().split(|&byte| byte == b',');
    names.map(|name| OsStr::from_bytes(name).into()).collect()
}

/// It is empty for a file that is no driver.
fn tables_without_getter(file: &Unix) -> Vec<Table> {
    // SAFETY: the symbol is not used.
    let lacks =
        |table: &Table| unsafe { file.get::<Getter>(table.getter().to_bytes_with_nul()) }.is_err();
    let tables: Vec<_> = Table::all().filter(lacks).collect();
    match tables.len() < Table::all().len() {
        true => tables,
        false => Vec::new(),
    }
}

/// Opens each driver that a loader would, and gives the tables for which it has no getter.
pub fn drivers_without_getters() -> Vec<(OsString, Vec<Table>)> {
    let check = |name: OsString| {
        // SAFETY: these are the files that a loader opens as drivers.
        let tables = tables_without_getter(&unsafe { open_for_good(&name) }.ok()?);
        (!tables.is_empty()).then_some((name, tables))
    };
    driver_files().into_iter().filter_map(check).collect()
}

/// A loader gives the same answer whether it found no driver, or its drivers found no device.
fn why_no_driver() -> Option<String> {
    let (chosen, mut causes) = (std::env::var_os(CHOSEN_DRIVERS), Vec::new());
    for name in &driver_files() {
        // SAFETY: these are the files that the loader was to open as drivers.
        let file = unsafe { open_for_good(name) };
        // SAFETY: the symbol is not used.
        let is_driver =
            |file: Unix| unsafe { file.get::<Getter>(b"zeGetGlobalProcAddrTable\0") }.is_ok();
        causes.push(match file.map(is_driver) {
            Ok(true) => return None,
            Ok(false) => format!("{} is not a driver", name.display()),
            Err(cause) => cause,
        });
    }
    // A default driver that is not installed is no news. One that lacks a library of its own is.
    causes.retain(|cause| chosen.is_some() || !DRIVERS.split(',').any(|it| cause.starts_with(it)));
    Some(match causes.is_empty() {
        true => "none was found".to_owned(),
        false if chosen.is_some() => format!("in ZE_ENABLE_ALT_DRIVERS, {}", causes.join("; ")),
        false => causes.join("; "),
    })
}
