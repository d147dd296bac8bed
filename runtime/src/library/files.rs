//! The files that a loader opens as drivers.

use std::ffi::{OsStr, OsString, c_void};
use std::os::unix::ffi::OsStrExt;

use level_zero_api::{Table, ze};
use libloading::os::unix::Library as Unix;

use crate::os::dl::open_for_good;

/// With its version, because `libze_loader.so` exists only with the development package.
pub(crate) const LOADER: &str = "libze_loader.so.1";
/// The drivers that a loader looks for by itself.
const DRIVERS: &str =
    "libze_intel_gpu.so.1,libze_intel_gpu_legacy1.so.1,libze_intel_npu.so.1,libze_intel_vpu.so.1";

const CHOSEN_DRIVERS: &str = "ZE_ENABLE_ALT_DRIVERS";

pub(crate) type Getter = unsafe extern "C" fn(ze::ApiVersion, *mut c_void) -> ze::Result;

/// The files that a loader opens as drivers.
fn driver_files() -> Vec<OsString> {
    // A loader takes even an empty variable as the list, and then opens no default driver.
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

/// The tables for which a driver that a loader has opened has no getter.
pub(crate) fn tables_lacking_getter() -> Vec<Table> {
    let files = driver_files().into_iter().filter_map(|name| {
        // SAFETY: only a file that is loaded already is opened, so no initialiser runs.
        unsafe { Unix::open(Some(name), libc::RTLD_LAZY | libc::RTLD_NOLOAD) }.ok()
    });
    files
        .flat_map(|file| tables_without_getter(&file))
        .collect()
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

/// Why there is no driver, or `None` if one is installed. A loader returns the same error for no driver and for
/// no device.
pub(crate) fn why_no_driver() -> Option<String> {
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
    // Do not report default drivers that are not installed. Do report a driver that lacks a library of its own.
    causes.retain(|cause| chosen.is_some() || !DRIVERS.split(',').any(|it| cause.starts_with(it)));
    Some(match causes.is_empty() {
        true => "none was found".to_owned(),
        false if chosen.is_some() => format!("in ZE_ENABLE_ALT_DRIVERS, {}", causes.join("; ")),
        false => causes.join("; "),
    })
}
