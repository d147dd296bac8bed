//! What generic code needs of a handle.

use core::ffi::c_void;

/// A handle of any type.
pub trait Handle: Copy {
    /// The pointer inside it.
    fn as_raw(self) -> *mut c_void;

    /// The handle with this pointer inside it.
    fn from_raw(raw: *mut c_void) -> Self;
}
