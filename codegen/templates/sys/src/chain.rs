//! Structs that link to each other through `pNext`.

use core::ffi::c_void;

/// A struct of this crate that starts with `stype` and `pNext`.
pub trait Chainable: Sealed + Copy + Default {}

/// Keeps [`Chainable`] to the generated structs. A driver writes as many bytes as an `stype` says,
/// so safe code that chains `T::default()` relies on that being the struct's own.
///
/// # Safety
///
/// It must be `repr(C)`, and start with a 32-bit structure type and a pointer.
pub unsafe trait Sealed {}

/// A struct that a driver understands in the `pNext` chain of `Base`.
pub trait Extends<Base>: Chainable {}

#[repr(C)]
struct Header {
    stype: u32,
    next: *mut c_void,
}

/// Inserts `next` right behind `base`. It follows no pointer, so it needs no chain to be valid.
pub(crate) fn push<B: Chainable, T: Chainable>(base: &mut B, next: &mut T) {
    let (base, next) = (
        (&raw mut *base).cast::<Header>(),
        (&raw mut *next).cast::<Header>(),
    );
    // SAFETY: both come from exclusive references to structs that start with a `Header`.
    unsafe {
        // Pushing the same struct twice in a row would make a loop.
        if (*base).next != next.cast() {
            (*next).next = (*base).next;
        }
        (*base).next = next.cast();
    }
}
