//! The C ABI of oneAPI Level Zero, generated from
//! [release @RELEASE@ of its specification](https://oneapi-src.github.io/level-zero-spec/level-zero/@RELEASE@/),
//! up to API version @API_VERSION@.
//!
//! ```
//! use level_zero_sys::ze;
//!
//! let properties = ze::DeviceProperties::default();
//! assert_eq!(properties.stype, ze::StructureType::DEVICE_PROPERTIES);
//! assert!(ze::Result::ERROR_DEVICE_LOST.check().is_err());
//! ```
//!
//! Names lose their prefix and their `_t`, and follow Rust's casing: `ze_device_properties_t` is
//! `ze::DeviceProperties`. A search of these docs finds the C names too. A keyword gains a trailing
//! underscore, and a leading digit a leading one.
//!
//! - Enums and flag sets are newtypes, so a value from a newer driver is no undefined behaviour.
//! - `Default` gives a zeroed struct with its `stype` set.
//! - `push_next` chains a struct onto one that it [`Extends`].
//! - [`ze::Result::check`] makes a result work with `?`.
//! - Dispatch tables grow with each release, so they can be made only by `Default`.
//! - Arrays of `char` that hold text are [`FixedStr`].
//!
//! Nothing is linked or loaded, unless the feature `link` asks for the loader's functions.

#![no_std]
#![warn(missing_docs)]
#![allow(clippy::too_many_arguments, clippy::type_complexity)]

#[macro_use]
mod macros;
mod chain;
mod fixed_str;
mod handle;
mod named;
mod result;

pub mod ze;
pub mod zel;
pub mod zer;
pub mod zes;
pub mod zet;
pub mod zex;

pub use chain::{Chainable, Extends};
pub use fixed_str::FixedStr;
pub use handle::Handle;

/// What the generated files use.
#[allow(unused_imports)]
mod prelude {
    pub(crate) use crate::{FixedStr, ze, zel, zer, zes, zet, zex};
    pub(crate) use core::ffi::{CStr, c_char, c_int, c_uint, c_void};
}

// Systems without the development package have the loader only under its full name.
#[cfg(feature = "link")]
#[cfg_attr(not(windows), link(name = "libze_loader.so.1", modifiers = "+verbatim"))]
#[cfg_attr(windows, link(name = "ze_loader"))]
unsafe extern "C" {}
