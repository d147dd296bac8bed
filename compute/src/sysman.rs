//! A type for each handle of Sysman, with a method for each function.
//!
//! ```no_run
//! for device in level_zero_compute::sysman::devices()? {
//!     for sensor in device.temperature_sensors()? {
//!         println!("{} °C", sensor.state()?);
//!     }
//! }
//! # Ok::<(), level_zero_compute::Error>(())
//! ```

use std::sync::Mutex;

use level_zero::{LevelZero, list, query, ze, zes};

use crate::error::{Error, Result};
pub use crate::generated::sysman::*;
use crate::object::{Node, lock};

/// The devices of every driver of the system's loader.
pub fn devices() -> Result<Vec<Device>> {
    let mut devices = Vec::new();
    for driver in drivers(&LevelZero::load()?)? {
        devices.extend(driver.devices()?);
    }
    Ok(devices)
}

/// Starts Sysman, and gives its drivers.
pub fn drivers(lz: &LevelZero) -> Result<Vec<Driver>> {
    static STARTING: Mutex<()> = Mutex::new(());
    let cores = lz.drivers()?;
    let (first, _starting) = (cores[0], lock(&STARTING));
    let failed = |error| {
        let help = "Sysman needs a GPU with its kernel driver, and ZES_ENABLE_SYSMAN must not be 1";
        Error::failed(error, "Sysman").with_help(help)
    };
    // SAFETY: it takes only flags, and the spec lets any thread call it at any time.
    unsafe { first.zes_init(zes::InitFlags::empty()) }.map_err(failed)?;
    // SAFETY: `list` gives a count and an array that fit.
    let handles = list(|count, out| unsafe { first.zes_driver_get(count, out) }).map_err(failed)?;

    let mut drivers = Vec::new();
    for handle in handles {
        let core = match cores {
            [only] => Some(*only),
            // SAFETY: the loader has just given the handle.
            _ => unsafe { core_driver(cores, handle) },
        };
        // SAFETY: the handle is Sysman's for this driver, and lives as long.
        drivers.extend(
            core.map(|core| unsafe { Node::object::<Driver>(core, handle, None, Vec::new()) }),
        );
    }
    Ok(drivers)
}

/// The driver that has a device of this Sysman driver. Its routes are the ones that apply.
///
/// # Safety
///
/// The handle must be that of a Sysman driver under the loader of `cores`.
unsafe fn core_driver(
    cores: &[level_zero::Driver],
    handle: ze::DriverHandle,
) -> Option<level_zero::Driver> {
    let any = cores[0];
    // SAFETY: a loader sends each call to the driver of its handle. `list` gives a count and an array that fit.
    let devices = list(|count, out| unsafe { any.zes_device_get(handle, count, out) }).ok()?;
    let uuids = devices.into_iter().filter_map(|device| {
        // SAFETY: as above, and `query` gives a struct with its `stype`.
        let properties = query(|out| unsafe { any.zes_device_get_properties(device, out) });
        Some(properties.ok()?.core.uuid.id)
    });
    let uuids: Vec<_> = uuids.collect();
    let is_listed = |device: &level_zero::Device| {
        device
            .properties()
            .is_ok_and(|it| uuids.contains(&it.uuid.id))
    };
    cores.iter().copied().find(|core| {
        core.devices()
            .is_ok_and(|devices| devices.iter().any(is_listed))
    })
}
