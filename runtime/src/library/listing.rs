//! Initialising a library, and asking it for its drivers.

use level_zero_api::{Function, ze};

use super::{Library, list};
use crate::error::CallError;

/// Calls a function of the library, with no routes and no tracers.
fn call<F: Function>(
    library: &Library,
    call: impl FnOnce(F::Pfn) -> ze::Result,
) -> Result<(), CallError> {
    let function = library.functions()[F::ID].get().map(F::restore);
    let status = function.map_or(ze::Result::ERROR_UNSUPPORTED_FEATURE, call);
    status
        .check()
        .map_err(|status| CallError::new(F::ID, status))
}

pub(crate) fn init(library: &Library) -> Result<(), CallError> {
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
