//! An open loader or driver, as a tool holds it.

use std::ffi::c_void;
use std::fmt;
use std::sync::{LazyLock, Mutex, OnceLock};

use level_zero_api::sys::Handle;
use level_zero_api::{ApiId, ze, zel};

use super::owners::{Owner, Owners};
use crate::dispatch::{Driver, Drivers};
use crate::error::Error;
use crate::intercept::intel::{Bridge, IntelTracers};
use crate::intercept::{host, layer};
use crate::library::{Kind, Library, newer};
use crate::mechanism::Mechanism;
use crate::os::lock;

struct Instance {
    drivers: &'static Drivers,
    intel: IntelTracers,
    owners: Owners,
    /// For each mechanism, how attaching the tracer that follows handles went.
    tracking: [OnceLock<Result<(), Error>>; Mechanism::ALL.len()],
}

impl Instance {
    fn new(drivers: &'static Drivers) -> Self {
        let (intel, owners, tracking) = Default::default();
        Self {
            drivers,
            intel,
            owners,
            tracking,
        }
    }
}

/// An open loader, or a driver on its own.
#[derive(Clone, Copy)]
pub struct LevelZero(&'static Instance);

impl LevelZero {
    pub(super) fn new(drivers: &'static Drivers) -> Self {
        // Kept reachable, so that a leak checker does not blame the program.
        static ALL: Mutex<Vec<&Instance>> = Mutex::new(Vec::new());
        let instance = Box::leak(Box::new(Instance::new(drivers)));
        lock(&ALL).push(instance);
        Self(instance)
    }

    pub(super) fn of_layer() -> Self {
        static LAYER: LazyLock<Instance> = LazyLock::new(|| Instance::new(&layer::DRIVERS));
        Self(&LAYER)
    }

    pub(super) fn library(&self) -> &'static Library {
        self.0.drivers.library()
    }

    pub(super) fn owners(&self) -> &'static Owners {
        &self.0.owners
    }

    pub(super) fn tracking(&self, mechanism: Mechanism) -> &'static OnceLock<Result<(), Error>> {
        &self.0.tracking[mechanism as usize]
    }

    /// Sets up the tracer of Intel's that the mechanism needs. Our own wrappers need none.
    pub(super) fn bridge(&self, mechanism: Mechanism) -> Result<Option<&'static Bridge>, Error> {
        if mechanism == Mechanism::Wrappers {
            return Ok(None);
        } else if self.library().kind() == Kind::Layer {
            return Err(Error::cannot_trace(
                mechanism,
                "a layer uses its own wrappers",
            ));
        }
        self.0
            .intel
            .bridge(self.0.drivers, self.drivers()?, mechanism)
            .map(Some)
    }

    /// The functions that a mechanism can see here, or why it cannot be used.
    ///
    /// This sets the mechanism up and tests it. For `Zel` and `Zet`, that makes all later calls slower.
    pub fn traceable(&self, mechanism: Mechanism) -> Result<&'static [ApiId], Error> {
        Ok(self.bridge(mechanism)?.map_or(ApiId::ALL, Bridge::visible))
    }

    /// The driver and the device of a handle that a hook has got, whether it is the loader's or the driver's own.
    ///
    /// It knows drivers and devices, and each object that was made since a tracer began to
    /// [track handles](crate::TracerBuilder::track_handles).
    pub fn owner<H: Handle>(&self, handle: H) -> Option<Owner<H>> {
        let drivers = || self.drivers().unwrap_or_default();
        self.0.owners.find(self.library(), drivers, handle)
    }

    /// The drivers. There is at least one.
    ///
    /// In a [layer](crate::layer!) this initialises nothing: it gives those that the program has so far.
    pub fn drivers(&self) -> Result<&'static [Driver], Error> {
        match self.0.drivers.listed() {
            Some(listed) => Ok(listed),
            None => layer::drivers(),
        }
    }

    /// The driver behind a handle, such as one that a hook has seen.
    ///
    /// # Safety
    ///
    /// The handle must be a driver's, from this loader.
    pub unsafe fn driver(&self, handle: ze::DriverHandle) -> Driver {
        // SAFETY: the caller's promise.
        unsafe { self.0.drivers.get(handle) }
    }

    /// The loader's release, as major, minor and patch. A driver on its own has none.
    pub fn loader_version(&self) -> Option<[u32; 3]> {
        self.drivers()
            .ok()
            .filter(|_| !self.library().is_ending())?;
        // SAFETY: that is its type.
        let get = unsafe {
            self.library()
                .symbol::<zel::PfnLoaderGetVersions>(c"zelLoaderGetVersions")
        }?;
        let mut components = [zel::ComponentVersion::default(); 16];
        // SAFETY: the loader is initialised, and the count is that of the array.
        unsafe { get(&mut components.len(), components.as_mut_ptr()) }
            .check()
            .ok()?;
        let loader = components
            .iter()
            .find(|it| it.component_name.as_bytes() == b"loader")?;
        let version = loader.component_lib_version;
        Some([version.major, version.minor, version.patch].map(|number| number as u32))
    }

    /// The C names of the loader's functions that are newer than [`SPEC_RELEASE`](crate::api::SPEC_RELEASE), sorted.
    ///
    /// Other code in the process can call them, and no [`Tracer`](crate::Tracer) sees those calls.
    pub fn unknown_functions(&self) -> Vec<String> {
        let loader = match self.library().kind() {
            Kind::Layer => host::address(),
            // SAFETY: the symbol is taken as no more than an address.
            _ => unsafe { self.library().symbol::<usize>(ApiId::zeInit.c_name()) },
        };
        loader.map_or_else(Vec::new, newer::unknown_functions)
    }

    /// The driver's own handle behind one of the loader's. They differ if it has several drivers.
    ///
    /// # Safety
    ///
    /// `handle` must be null, or a live handle of this kind from this loader.
    pub unsafe fn translate(&self, kind: zel::HandleType, handle: *mut c_void) -> *mut c_void {
        // SAFETY: the caller's promise.
        unsafe { self.library().translate(kind, handle) }.unwrap_or(handle)
    }
}

impl fmt::Debug for LevelZero {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("LevelZero")
            .field(&self.library().kind())
            .finish()
    }
}
