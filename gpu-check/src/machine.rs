//! Describing the host, the loader, the drivers and the devices.
//!
//! It leaves out whatever identifies one machine: UUIDs, PCI addresses, and the values of most variables.

use std::collections::BTreeSet;
use std::{env, fs};

use anyhow::Result;
use level_zero::api::SPEC_RELEASE;
use level_zero::{ApiId, Device, Driver, LevelZero, Route, ze};
use serde::{Deserialize, Serialize};

/// The prefixes of the variables that change what a loader or a driver does.
const VARIABLES: [&str; 6] = ["ZE_", "ZEL_", "ZES_", "ZET_", "NEO", "SOFTGPU_"];

/// The lines that need no call of Level Zero.
pub(crate) fn describe_host() -> String {
    let (version, arch) = (env!("CARGO_PKG_VERSION"), env::consts::ARCH);
    // What follows the numbers may name the person who built the kernel.
    let linux = fs::read_to_string("/proc/sys/kernel/osrelease").unwrap_or_default();
    let linux = linux.split(|c: char| !c.is_ascii_digit() && c != '.');
    format!(
        "Toolkit: {version}, for spec {SPEC_RELEASE}\nHost: Linux {} on {arch}; kernel drivers: {}\nVariables: {}",
        linux.take(1).collect::<String>(),
        list(kernel_drivers()),
        list(variables()),
    )
}

fn list(items: BTreeSet<String>) -> String {
    match items.is_empty() {
        true => "none".to_owned(),
        false => Vec::from_iter(items).join(", "),
    }
}

/// Such as `i915` or `xe`.
fn kernel_drivers() -> BTreeSet<String> {
    let devices = fs::read_dir("/sys/class/drm").into_iter().flatten();
    let links = (devices.flatten()).flat_map(|it| fs::read_link(it.path().join("device/driver")));
    let names = links.filter_map(|it| Some(it.file_name()?.to_str()?.to_owned()));
    names.collect()
}

/// Each variable's name, with its value only if that is a small number.
fn variables() -> BTreeSet<String> {
    let mut variables = BTreeSet::new();
    for (name, value) in env::vars_os() {
        let name = name.to_string_lossy();
        if VARIABLES.iter().any(|prefix| name.starts_with(prefix)) {
            variables.insert(match value.to_string_lossy().parse::<u8>() {
                Ok(number) => format!("{name}={number}"),
                Err(_) => name.into_owned(),
            });
        }
    }
    variables
}

/// What Level Zero says of the machine.
#[derive(Serialize, Deserialize)]
pub(crate) struct Survey {
    /// A line for the loader, and one for each driver.
    pub(crate) description: String,
    /// In the order of [`devices`].
    pub(crate) devices: Vec<DeviceSurvey>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct DeviceSurvey {
    pub(crate) description: String,
    pub(crate) is_gpu: bool,
}

impl Survey {
    pub(crate) fn take() -> Result<Self> {
        let lz = LevelZero::load()?;
        let mut description = match lz.loader_version() {
            Some([major, minor, patch]) => format!("Loader: {major}.{minor}.{patch}"),
            None => "Loader: unknown release".to_owned(),
        };
        let mut devices = Vec::new();
        for (index, driver) in lz.drivers()?.iter().enumerate() {
            description += &format!("\nDriver {index}: {}", describe_driver(driver)?);
            for device in driver.devices()? {
                devices.push(DeviceSurvey::take(device, index)?);
            }
        }
        Ok(Self {
            description,
            devices,
        })
    }
}

impl DeviceSurvey {
    fn take(device: Device, driver: usize) -> Result<Self> {
        let properties = device.properties()?;
        let description = format!(
            "{} (id {:04x}:{:04x}, driver {driver}), {} sub-devices, {} timestamp bits, {} for kernels",
            properties.name,
            properties.vendor_id,
            properties.device_id,
            device.sub_devices()?.len(),
            properties.timestamp_valid_bits,
            properties.kernel_timestamp_valid_bits,
        );
        Ok(Self {
            description,
            is_gpu: properties.type_ == ze::DeviceType::GPU,
        })
    }
}

fn describe_driver(driver: &Driver) -> Result<String> {
    let (mut table, mut other, mut missing, mut unknown) = (0, 0, 0, 0);
    for &id in ApiId::ALL.iter().filter(|id| id.slot().is_some()) {
        match driver.route_of(id) {
            Route::Table => table += 1,
            Route::Missing { .. } => missing += 1,
            Route::Unknown => unknown += 1,
            _ => other += 1,
        }
    }
    Ok(format!(
        "release {}, version {:#x}, API {}; routes: {table} table, {other} other, {missing} missing, {unknown} unknown",
        driver.release().map_or("unknown", |it| it.name()),
        driver.properties()?.driver_version,
        driver.api_version()?,
    ))
}

/// The root devices of all drivers.
pub(crate) fn devices(lz: &LevelZero) -> Result<Vec<Device>> {
    let mut devices = Vec::new();
    for driver in lz.drivers()? {
        devices.extend(driver.devices()?);
    }
    Ok(devices)
}
