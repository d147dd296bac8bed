//! Strings that live inside a struct.

use core::ffi::{CStr, FromBytesUntilNulError};
use core::fmt;

/// C's `char[N]`, holding a string. It prints as text, with U+FFFD for what is not UTF-8.
#[repr(transparent)]
#[derive(Clone, Copy)]
pub struct FixedStr<const N: usize>(pub [u8; N]);

impl<const N: usize> FixedStr<N> {
    /// The start of `text`, cut between characters so that a NUL still fits.
    pub const fn new(text: &str) -> Self {
        let mut length = if text.len() < N {
            text.len()
        } else {
            N.saturating_sub(1)
        };
        while !text.is_char_boundary(length) {
            length -= 1;
        }
        let mut bytes = [0; N];
        bytes
            .split_at_mut(length)
            .0
            .copy_from_slice(text.as_bytes().split_at(length).0);
        Self(bytes)
    }

    /// The string, unless the driver filled the array and left no room for a NUL.
    pub const fn as_c_str(&self) -> Result<&CStr, FromBytesUntilNulError> {
        CStr::from_bytes_until_nul(&self.0)
    }

    /// The bytes before the first NUL, or all of them.
    pub fn as_bytes(&self) -> &[u8] {
        self.as_c_str().map_or(&self.0, CStr::to_bytes)
    }
}

impl<const N: usize> Default for FixedStr<N> {
    fn default() -> Self {
        Self([0; N])
    }
}

impl<const N: usize> PartialEq for FixedStr<N> {
    fn eq(&self, other: &Self) -> bool {
        self.as_bytes() == other.as_bytes()
    }
}

impl<const N: usize> Eq for FixedStr<N> {}

impl<const N: usize> fmt::Display for FixedStr<N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Ok(text) = str::from_utf8(self.as_bytes()) {
            return f.pad(text);
        }
        self.as_bytes().utf8_chunks().try_for_each(|chunk| {
            let invalid = if chunk.invalid().is_empty() {
                ""
            } else {
                "\u{fffd}"
            };
            write!(f, "{}{invalid}", chunk.valid())
        })
    }
}

impl<const N: usize> fmt::Debug for FixedStr<N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "\"{}\"", self.as_bytes().escape_ascii())
    }
}
