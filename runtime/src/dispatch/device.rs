//! Asking a driver and its devices about themselves, with no `unsafe`.

use level_zero_api::sys::Extends;
use level_zero_api::{DriverRelease, Version, ze};

use super::driver::Driver;
use crate::error::CallError;
use crate::library::{list, query};

impl Driver {
    /// Its UUID and its `driverVersion`.
    pub fn properties(&self) -> Result<ze::DriverProperties, CallError> {
        // SAFETY: the handle is this driver's, and `query` gives a struct with its `stype`.
        query(|out| unsafe { self.ze_driver_get_properties(self.handle(), out) })
    }

    /// The API version that it reports. That does not tell which functions it has: ask [`route`](Self::route).
    ///
    /// Intel's GPU driver reports its package's version, which may be behind that of its tables.
    pub fn api_version(&self) -> Result<Version, CallError> {
        // SAFETY: as in `properties`.
        query(|out| unsafe { self.ze_driver_get_api_version(self.handle(), out) })
            .map(Version::from)
    }

    /// Its release, if it is a known one of Intel's GPU driver.
    pub fn release(&self) -> Option<DriverRelease> {
        self.dispatcher().release()
    }

    /// The extensions that it reports.
    pub fn extensions(&self) -> Result<Vec<ze::DriverExtensionProperties>, CallError> {
        // SAFETY: the handle is this driver's, and `list` gives a count and an array that fit.
        list(|count, out| unsafe {
            self.ze_driver_get_extension_properties(self.handle(), count, out)
        })
    }

    /// Whether it reports an extension, such as [`ze::DEVICE_IP_VERSION_EXT_NAME`].
    pub fn has_extension(&self, name: &std::ffi::CStr) -> Result<bool, CallError> {
        Ok(self
            .extensions()?
            .iter()
            .any(|extension| extension.name.as_bytes() == name.to_bytes()))
    }

    /// Its root devices.
    pub fn devices(&self) -> Result<Vec<Device>, CallError> {
        // SAFETY: as in `extensions`.
        let handles = list(|count, out| unsafe { self.ze_device_get(self.handle(), count, out) })?;
        Ok(handles
            .into_iter()
            .map(|handle| Device {
                driver: *self,
                handle,
            })
            .collect())
    }
}

/// A device or a sub-device. It lives as long as its driver.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Device {
    driver: Driver,
    handle: ze::DeviceHandle,
}

impl Device {
    /// # Safety
    ///
    /// The handle must be that of one of the driver's devices.
    pub(crate) unsafe fn new(driver: Driver, handle: ze::DeviceHandle) -> Self {
        Self { driver, handle }
    }

    /// Its driver.
    pub fn driver(&self) -> Driver {
        self.driver
    }

    /// Its handle, for the driver's methods.
    pub fn handle(&self) -> ze::DeviceHandle {
        self.handle
    }

    /// Its name, kind, size and timers.
    pub fn properties(&self) -> Result<ze::DeviceProperties, CallError> {
        // SAFETY: the handle is a device's of this driver, and `query` gives a struct with its `stype`.
        query(|out| unsafe { self.driver.ze_device_get_properties(self.handle, out) })
    }

    /// A struct that extends its properties. A driver that does not know it leaves it zero.
    pub fn extended_properties<T: Extends<ze::DeviceProperties>>(&self) -> Result<T, CallError> {
        let (mut properties, mut extension) = (ze::DeviceProperties::default(), T::default());
        properties.push_next(&mut extension);
        // SAFETY: as in `properties`, and the chain holds one struct that belongs there.
        unsafe {
            self.driver
                .ze_device_get_properties(self.handle, &mut properties)
        }
        .map(|()| extension)
    }

    /// The limits of its groups.
    pub fn compute_properties(&self) -> Result<ze::DeviceComputeProperties, CallError> {
        // SAFETY: as in `properties`.
        query(|out| unsafe {
            self.driver
                .ze_device_get_compute_properties(self.handle, out)
        })
    }

    /// Each of its memories.
    pub fn memory_properties(&self) -> Result<Vec<ze::DeviceMemoryProperties>, CallError> {
        // SAFETY: the handle is a device's of this driver, and `list` gives a count and an array that fit.
        list(|count, out| unsafe {
            self.driver
                .ze_device_get_memory_properties(self.handle, count, out)
        })
    }

    /// Each of its groups of queues, by ordinal.
    pub fn queue_groups(&self) -> Result<Vec<ze::CommandQueueGroupProperties>, CallError> {
        // SAFETY: as in `memory_properties`.
        list(|count, out| unsafe {
            self.driver
                .ze_device_get_command_queue_group_properties(self.handle, count, out)
        })
    }

    /// Its sub-devices.
    pub fn sub_devices(&self) -> Result<Vec<Self>, CallError> {
        // SAFETY: as in `memory_properties`.
        let handles = list(|count, out| unsafe {
            self.driver
                .ze_device_get_sub_devices(self.handle, count, out)
        })?;
        Ok(handles
            .into_iter()
            .map(|handle| Self { handle, ..*self })
            .collect())
    }
}
