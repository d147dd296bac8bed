//! Calling a function on one driver, by whichever route that driver has.

use std::ffi::c_char;
use std::ptr::null;

use level_zero::{ApiId, Driver, Route, ze};

use crate::arguments::{self, bad_handle, output, write_if_asked};
use crate::error::{Failure, boundary};
use crate::mechanism;

/// A pointer to any function. Cast it to the function's type before you call it.
pub type lzrs_function_t = Option<unsafe extern "C" fn()>;

/// How calls of a function reach a driver: one of `LZRS_ROUTE_…`.
pub type lzrs_route_t = u32;
/// Not at all.
pub const LZRS_ROUTE_MISSING: lzrs_route_t = 0;
/// Through the driver's dispatch table.
pub const LZRS_ROUTE_TABLE: lzrs_route_t = 1;
/// Through `zeDriverGetExtensionFunctionAddress`.
pub const LZRS_ROUTE_BY_NAME: lzrs_route_t = 2;
/// As another function with the same parameters, which the driver gives by name.
pub const LZRS_ROUTE_ALIAS: lzrs_route_t = 3;
/// Through other functions.
pub const LZRS_ROUTE_EMULATED: lzrs_route_t = 4;
/// Only a call can tell, because the driver's release is not known. Ask again after one.
pub const LZRS_ROUTE_UNKNOWN: lzrs_route_t = 5;

fn find(handle: ze::DriverHandle) -> Result<Driver, Failure> {
    let drivers = mechanism::load()?.drivers()?;
    let driver = drivers.iter().copied().find(|it| it.handle() == handle);
    driver.ok_or_else(|| bad_handle(handle.0, "a driver from zeDriverGet or zeInitDrivers"))
}

fn missing(function: ApiId) -> Failure {
    let mut message = format!("this driver or loader lacks {function}");
    if let Some(release) = function.first_driver() {
        message += &format!(", which is in Intel's GPU driver from {release}");
    }
    Failure::new(ze::Result::ERROR_UNSUPPORTED_FEATURE, message)
}

/// Gives a pointer with the spec's signature, which calls the named function on this driver.
///
/// A call goes by table, by name, by alias or by emulation, and takes the loader's handles on each route.
/// If there is no route, the pointer is NULL and the result is `ZE_RESULT_ERROR_UNSUPPORTED_FEATURE`.
/// The pointer lasts as long as the process. A process can have pointers for four drivers.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lzrs_get_function(
    driver: ze::DriverHandle,
    name: *const c_char,
    pointer: *mut lzrs_function_t,
) -> ze::Result {
    boundary("lzrs_get_function", || {
        // SAFETY: the caller's promise.
        let (pointer, function) = unsafe {
            (
                output(pointer, "pointer")?.write(None),
                arguments::function(name)?,
            )
        };
        let driver = find(driver)?;
        if matches!(driver.route_of(function), Route::Missing { .. }) {
            return Err(missing(function));
        }
        let too_many = || {
            Failure::new(
                ze::Result::ERROR_NOT_AVAILABLE,
                "four other drivers have pointers",
            )
        };
        *pointer = Some(driver.function_pointer(function).ok_or_else(too_many)?);
        Ok(())
    })
}

/// Tells how calls of the named function reach this driver, without making one.
///
/// `alias` may be NULL. It gets the other function's name for `LZRS_ROUTE_ALIAS`, and otherwise NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lzrs_get_route(
    driver: ze::DriverHandle,
    name: *const c_char,
    route: *mut lzrs_route_t,
    alias: *mut *const c_char,
) -> ze::Result {
    // SAFETY: the caller's promise.
    boundary("lzrs_get_route", || unsafe {
        let (route, function) = (output(route, "route")?, arguments::function(name)?);
        let (constant, other) = match find(driver)?.route_of(function) {
            Route::Missing { .. } => (LZRS_ROUTE_MISSING, null()),
            Route::Table => (LZRS_ROUTE_TABLE, null()),
            Route::ByName => (LZRS_ROUTE_BY_NAME, null()),
            Route::Alias(other) => (LZRS_ROUTE_ALIAS, other.c_name().as_ptr()),
            Route::Emulated => (LZRS_ROUTE_EMULATED, null()),
            _ => (LZRS_ROUTE_UNKNOWN, null()),
        };
        route.write(constant);
        write_if_asked(alias, other);
        Ok(())
    })
}
