//! Whether a driver can take a value that safe code has filled in.

use level_zero::api::sys::FixedStr;

pub(crate) trait Check {
    /// The error completes a sentence about the value, as `has a chain` does.
    fn check(&self) -> Result<(), String>;
}

/// A driver takes the struct for what its `stype` says, and follows its `pNext`. A nested struct
/// has the `stype` zero by default.
pub(crate) fn check_chainable(stype: u32, own: u32, ends_chain: bool) -> Result<(), String> {
    if stype != own && stype != 0 {
        return Err("has the `stype` of another struct".to_owned());
    }
    if !ends_chain {
        return Err("has a `p_next`, which no check can follow".to_owned());
    }
    Ok(())
}

impl<const N: usize> Check for FixedStr<N> {
    fn check(&self) -> Result<(), String> {
        self.as_c_str()
            .map(drop)
            .map_err(|_| "does not end with a NUL".to_owned())
    }
}

impl<T: Check + ?Sized> Check for &T {
    fn check(&self) -> Result<(), String> {
        T::check(self)
    }
}

impl<T: Check + ?Sized> Check for &mut T {
    fn check(&self) -> Result<(), String> {
        T::check(self)
    }
}

impl<T: Check> Check for [T] {
    fn check(&self) -> Result<(), String> {
        self.iter().try_for_each(T::check)
    }
}

impl<T: Check, const N: usize> Check for [T; N] {
    fn check(&self) -> Result<(), String> {
        self.as_slice().check()
    }
}

impl<T: Check> Check for Option<T> {
    fn check(&self) -> Result<(), String> {
        self.as_slice().check()
    }
}
