//! Reading and writing through the pointers among a call's arguments.
//!
//! An [`Arg`] exists only during a call, whose caller vouches that each pointer is null or as the spec
//! says. The functions here rely on that, and on being used as the spec describes the parameter.

use std::ffi::{CStr, c_char, c_void};

use level_zero_api::sys::Chainable;
use level_zero_api::{Arg, ze};

use crate::refusal::{NULL, Refusal, Result, bad_size};

const TOO_MANY: Refusal = bad_size("the count is too large");
pub(super) const NO_ARRAY: Refusal = bad_size("the array is null, and its count is not zero");
/// A longer `pNext` chain is treated as a cycle.
const MAX_CHAIN: usize = 64;
/// The same for a chain in which a type of struct may come many times.
const MAX_REPEATING_CHAIN: usize = 1 << 16;

pub(super) trait Input<T> {
    fn pointer(&self) -> *const T;

    /// The one value behind the pointer.
    fn read(&self) -> Result<T>
    where
        T: Copy,
    {
        // SAFETY: see the module.
        unsafe { self.pointer().as_ref() }.copied().ok_or(NULL)
    }

    /// The values behind the pointer, of which the parameter `count` tells the number.
    fn slice(&self, count: &Arg<impl Copy + TryInto<usize>>) -> Result<&[T]> {
        match count.get().try_into().map_err(|_| TOO_MANY)? {
            0 => Ok(&[]),
            _ if self.pointer().is_null() => Err(NO_ARRAY),
            // SAFETY: see the module.
            count => Ok(unsafe { std::slice::from_raw_parts(self.pointer(), count) }),
        }
    }
}

impl<T> Input<T> for Arg<*const T> {
    fn pointer(&self) -> *const T {
        self.get()
    }
}

impl<T> Input<T> for Arg<*mut T> {
    fn pointer(&self) -> *const T {
        self.get()
    }
}

pub(super) trait Output<T: Copy> {
    fn place(&self) -> *mut T;

    /// Writes the value, unless the pointer is null. Validation has refused null where it must.
    fn write(&self, value: T) -> Result {
        if !self.place().is_null() {
            // SAFETY: see the module.
            unsafe { self.place().write(value) };
        }
        Ok(())
    }

    /// Writes a struct, but keeps the caller's `stype` and `pNext`.
    fn fill(&self, value: T) -> Result
    where
        T: Chainable,
    {
        // SAFETY: see the module.
        unsafe { fill(self.place(), value) };
        Ok(())
    }

    /// Answers the pattern in which a caller first asks for a count, and then for that many.
    fn list<N: Count>(&self, count: &Arg<*mut N>, values: &[T]) -> Result {
        // SAFETY: see the module.
        self.list_with(count, values, |place, value| unsafe { place.write(value) })
    }

    /// As [`list`](Self::list), for structs whose `stype` and `pNext` are the caller's.
    fn list_structs(&self, count: &Arg<*mut u32>, values: &[T]) -> Result
    where
        T: Chainable,
    {
        // SAFETY: see the module.
        self.list_with(count, values, |place, value| unsafe { fill(place, value) })
    }

    fn list_with<N: Count>(&self, count: &Arg<*mut N>, values: &[T], put: fn(*mut T, T)) -> Result {
        let room = count.read()?.try_into().unwrap_or(usize::MAX);
        let asks_count = room == 0 || self.place().is_null();
        let total = if asks_count {
            values.len()
        } else {
            room.min(values.len())
        };
        for (index, value) in values[..total].iter().enumerate().filter(|_| !asks_count) {
            put(self.place().wrapping_add(index), *value);
        }
        count.write(total.try_into().map_err(|_| TOO_MANY)?)
    }
}

impl<T: Copy> Output<T> for Arg<*mut T> {
    fn place(&self) -> *mut T {
        self.get()
    }
}

pub(super) trait Count: Copy + TryInto<usize> + TryFrom<usize> {}
impl Count for u32 {}
impl Count for usize {}

/// # Safety
///
/// `place` must be null or valid for writes.
pub(super) unsafe fn fill<T: Chainable>(place: *mut T, value: T) {
    let header = size_of::<ze::BaseDesc>();
    if !place.is_null() {
        // SAFETY: the caller's promise, and a `Chainable` is at least a header long.
        unsafe {
            let body = (&raw const value).cast::<u8>().add(header);
            place
                .cast::<u8>()
                .add(header)
                .copy_from(body, size_of::<T>() - header);
        }
    }
}

fn stype<T: Chainable>() -> ze::StructureType {
    let default = T::default();
    // SAFETY: a `Chainable` starts with a header.
    unsafe { (&raw const default).cast::<ze::BaseDesc>().read().stype }
}

/// The struct of type `T` in a `pNext` chain.
///
/// # Safety
///
/// The chain must be the caller's, in a call in progress.
unsafe fn find<T: Chainable>(mut next: *const c_void) -> Option<*mut T> {
    let wanted = stype::<T>();
    // SAFETY: every link of the caller's chain starts with a header.
    unsafe {
        for _ in 0..MAX_CHAIN {
            let link = next.cast::<ze::BaseDesc>().as_ref()?;
            if link.stype == wanted {
                return Some(next.cast_mut().cast());
            }
            next = link.p_next;
        }
    }
    None
}

/// A struct parameter, or a `pNext` parameter, as the head of a chain.
pub(super) trait Chain {
    fn head(&self) -> *const c_void;

    /// The chained struct of type `E`.
    fn extension<E: Chainable>(&self) -> Option<E> {
        // SAFETY: see the module.
        unsafe { find::<E>(self.head()).map(|found| found.read()) }
    }

    /// Every chained struct of type `E`, in order.
    fn extensions<E: Chainable>(&self) -> Result<Vec<E>> {
        let (mut all, mut next, wanted) = (Vec::new(), self.head(), stype::<E>());
        for _ in 0..MAX_REPEATING_CHAIN {
            // SAFETY: see the module. Every link starts with a header, which tells its type.
            unsafe {
                let Some(link) = next.cast::<ze::BaseDesc>().as_ref() else {
                    return Ok(all);
                };
                all.extend((link.stype == wanted).then(|| next.cast::<E>().read()));
                next = link.p_next;
            }
        }
        Err(bad_size("the pNext chain has no end"))
    }

    /// Fills the chained struct of type `E`, if the caller has chained one.
    fn extend<E: Chainable>(&self, value: E) {
        // SAFETY: see the module.
        unsafe { fill(find(self.head()).unwrap_or_default(), value) }
    }
}

impl<T> Chain for Arg<*const T> {
    fn head(&self) -> *const c_void {
        self.get().cast()
    }
}

impl<T: Chainable> Chain for Arg<*mut T> {
    fn head(&self) -> *const c_void {
        self.get().cast()
    }
}

/// # Safety
///
/// `text` must be null, or a string of the caller's in a call in progress.
pub(super) unsafe fn string<'a>(text: *const c_char) -> Result<&'a CStr> {
    // SAFETY: the caller's promise.
    (!text.is_null())
        .then(|| unsafe { CStr::from_ptr(text) })
        .ok_or(NULL)
}

/// Text with its NUL, for [`Output::list`].
pub(super) fn characters(text: &CStr) -> Vec<c_char> {
    text.to_bytes_with_nul()
        .iter()
        .map(|&byte| byte as c_char)
        .collect()
}
