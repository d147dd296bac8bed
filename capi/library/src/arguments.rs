//! Checking what a caller has passed.

use std::ffi::{CStr, c_char};
use std::mem::MaybeUninit;

use level_zero::api::SPEC_RELEASE;
use level_zero::{ApiId, ze};

use crate::error::Failure;

pub(crate) fn null_pointer(name: &str) -> Failure {
    Failure::new(
        ze::Result::ERROR_INVALID_NULL_POINTER,
        format!("`{name}` is NULL"),
    )
}

/// The failure for a handle that is null, or is not `what`.
pub(crate) fn bad_handle<T>(handle: *const T, what: &str) -> Failure {
    match handle.is_null() {
        true => Failure::new(
            ze::Result::ERROR_INVALID_NULL_HANDLE,
            format!("NULL is not {what}"),
        ),
        false => Failure::new(
            ze::Result::ERROR_INVALID_ARGUMENT,
            format!("{handle:p} is not {what}"),
        ),
    }
}

/// The place for an output that the caller must ask for.
///
/// # Safety
///
/// The pointer must be null, or valid for writes for all of `'a`.
pub(crate) unsafe fn output<'a, T>(
    pointer: *mut T,
    name: &str,
) -> Result<&'a mut MaybeUninit<T>, Failure> {
    // SAFETY: the caller's promise.
    unsafe { pointer.cast::<MaybeUninit<T>>().as_mut() }.ok_or_else(|| null_pointer(name))
}

/// Writes an output that the caller need not ask for.
///
/// # Safety
///
/// The pointer must be null, or valid for the write.
pub(crate) unsafe fn write_if_asked<T>(pointer: *mut T, value: T) {
    if !pointer.is_null() {
        // SAFETY: the caller's promise.
        unsafe { pointer.write(value) };
    }
}

/// # Safety
///
/// `name` must be null or a string.
pub(crate) unsafe fn function(name: *const c_char) -> Result<ApiId, Failure> {
    if name.is_null() {
        return Err(null_pointer("name"));
    }
    // SAFETY: the caller's promise.
    let name = unsafe { CStr::from_ptr(name) };
    name.to_str()
        .ok()
        .and_then(ApiId::from_name)
        .ok_or_else(|| {
            let message =
                format!("{name:?} is no function of spec {SPEC_RELEASE}, or of Intel's GPU driver");
            Failure::new(ze::Result::ERROR_INVALID_FUNCTION_NAME, message)
        })
}

/// Gives the names of functions as Level Zero gives any array.
///
/// # Safety
///
/// `count` must be null or valid, and `names` null or valid for that many writes.
pub(crate) unsafe fn write_names(
    functions: &[ApiId],
    count: *mut u32,
    names: *mut *const c_char,
) -> Result<(), Failure> {
    // SAFETY: the caller's promise.
    unsafe {
        let count = count.as_mut().ok_or_else(|| null_pointer("count"))?;
        if names.is_null() || *count == 0 {
            *count = functions.len() as u32;
            return Ok(());
        }
        *count = (*count).min(functions.len() as u32);
        for (index, function) in functions[..*count as usize].iter().enumerate() {
            names.add(index).write(function.c_name().as_ptr());
        }
    }
    Ok(())
}
