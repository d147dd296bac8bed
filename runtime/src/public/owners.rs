//! From a handle to its [`Owner`]: its driver, its device, and the handle that this driver's methods take.

use std::collections::BTreeMap;
use std::ffi::c_void;
use std::ptr::with_exposed_provenance_mut;
use std::sync::Mutex;

use level_zero_api::sys::Handle;
use level_zero_api::zel;

use crate::dispatch::{Device, Driver};
use crate::hooks::untraced;
use crate::library::Library;
use crate::os::lock;

/// Whom a handle belongs to. See [`LevelZero::owner`](crate::LevelZero::owner).
#[derive(Clone, Copy, Debug)]
pub struct Owner<H> {
    driver: Driver,
    device: Option<Device>,
    handle: Option<H>,
}

impl<H: Copy> Owner<H> {
    /// The driver that made the object.
    pub fn driver(&self) -> Driver {
        self.driver
    }

    /// The object's device. A driver, a context and an event pool for several devices have none.
    pub fn device(&self) -> Option<Device> {
        self.device
    }

    /// The handle that the methods of [`driver`](Self::driver) take for the object.
    ///
    /// It is `None` if the loader wraps handles, and the object was made where the loader did not see it:
    /// by a function that was fetched by name, or below the loader for [`Zet`](crate::Mechanism::Zet).
    pub fn handle(&self) -> Option<H> {
        self.handle
    }
}

/// One object.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Entry {
    pub(super) driver: Driver,
    pub(super) device: Option<Device>,
    /// The addresses in the loader's handle, if there is one, and in the driver's own.
    loader_handle: Option<usize>,
    own_handle: usize,
    /// Distinguishes this object from a later object with the same handle.
    serial: u64,
}

#[derive(Default)]
pub(super) struct Owners(Mutex<State>);

#[derive(Default)]
struct State {
    /// Each object under both its handles.
    objects: BTreeMap<usize, Entry>,
    /// The drivers whose devices are among the objects.
    listed: Vec<Driver>,
    serials: u64,
}

impl Owners {
    pub(super) fn find<H: Handle>(
        &self,
        library: &Library,
        drivers: impl FnOnce() -> &'static [Driver],
        handle: H,
    ) -> Option<Owner<H>> {
        let entry = self.get(handle.as_raw()).or_else(|| {
            untraced(|| self.list_devices(library, drivers()));
            self.get(handle.as_raw())
        })?;
        let handle = entry.loader_handle.map(with_exposed_provenance_mut);
        Some(Owner {
            driver: entry.driver,
            device: entry.device,
            handle: handle.map(H::from_raw),
        })
    }

    pub(super) fn get(&self, handle: *mut c_void) -> Option<Entry> {
        lock(&self.0).objects.get(&handle.addr()).copied()
    }

    /// Adds an object. `own` is the driver's handle, and `handle` the loader's.
    pub(super) fn insert(
        &self,
        driver: Driver,
        device: Option<Device>,
        handle: Option<*mut c_void>,
        own: *mut c_void,
    ) {
        let state = &mut *lock(&self.0);
        state.serials += 1;
        let entry = Entry {
            driver,
            device,
            loader_handle: handle.map(|it| it.expose_provenance()),
            own_handle: own.addr(),
            serial: state.serials,
        };
        state.objects.extend(entry.handles().map(|it| (it, entry)));
    }

    /// Removes an object, but not a later one that has its handle.
    pub(super) fn remove(&self, entry: Entry) {
        let objects = &mut lock(&self.0).objects;
        for handle in entry.handles() {
            if objects.get(&handle) == Some(&entry) {
                objects.remove(&handle);
            }
        }
    }

    /// Adds the drivers that are new, and their devices.
    fn list_devices(&self, library: &Library, drivers: &[Driver]) {
        for &driver in drivers {
            if lock(&self.0).listed.contains(&driver) {
                continue;
            }
            let add = |kind, handle, device| {
                // SAFETY: the driver has given out the handle, as one of this kind.
                let own = unsafe { library.translate(kind, handle) };
                self.insert(driver, device, Some(handle), own.unwrap_or(handle));
            };
            add(zel::HandleType::DRIVER, driver.handle().0, None);
            let mut devices = driver.devices().unwrap_or_default();
            while let Some(device) = devices.pop() {
                add(zel::HandleType::DEVICE, device.handle().0, Some(device));
                devices.extend(device.sub_devices().unwrap_or_default());
            }
            lock(&self.0).listed.push(driver);
        }
    }
}

impl Entry {
    fn handles(self) -> impl Iterator<Item = usize> {
        self.loader_handle.into_iter().chain([self.own_handle])
    }
}
