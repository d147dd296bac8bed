//! Everything that exists once per function of oneAPI Level Zero, generated from release @RELEASE@
//! of its specification. This crate holds no state.
//!
//! ```
//! use level_zero_api::{ApiId, Version};
//!
//! let function = ApiId::zeMemFree;
//! assert_eq!(function.availability().since(), Version::new(1, 0));
//! let names: Vec<_> = function.params().map(|param| param.name()).collect();
//! assert_eq!(names, ["hContext", "ptr"]);
//! ```
//!
//! | For | See |
//! |---|---|
//! | A function as a value, with its version, slot and drivers | [`ApiId`] |
//! | A function as a type, with its arguments | [`Function`], implemented in [`ze`], [`zes`] and so on |
//! | Whether a function launches, copies or creates, and which parameter is its signal event | [`Meaning`] |
//! | Running code around any call | [`Hooks`], [`Call`] |
//! | Being a driver or a layer | [`export_getters!`] |
//! | A typed method for every function | [`Methods`] |
//! | Printing or encoding any argument | [`describe`] |
//!
//! The namespace modules also re-export all of [`sys`], so one import serves both.
//!
//! Items that these docs do not show serve this project's other crates, and may change in any release.

#![no_std]
#![warn(missing_docs)]
#![allow(clippy::too_many_arguments)]

#[macro_use]
mod macros;
mod availability;
mod call;
pub mod describe;
mod drivers;
mod function;
mod getters;
mod id;
mod meaning;
mod methods;
mod tables;

pub mod ze;
pub mod zel;
pub mod zer;
pub mod zes;
pub mod zet;
pub mod zex;

pub use level_zero_sys as sys;

pub use availability::{Availability, Extension, Version};
pub use call::{Call, Hooks};
pub use drivers::{DriverRelease, Offer, OfferRoute};
pub use function::{Arg, Function, RawFn, Visitor};
pub use getters::{Provider, Registrar, Slot, Table, TableRequest};
pub use id::Namespace;
pub use meaning::{Action, Meaning, Purpose};
pub use methods::{Dispatch, Methods};
pub use tables::functions::ApiId;

/// The release of the spec that this crate was generated from.
pub const SPEC_RELEASE: &str = "@RELEASE@";

/// The newest version of the API that this crate has.
pub const API_VERSION: Version = Version::from_api(sys::ze::ApiVersion::CURRENT);

/// What the generated files use.
#[allow(unused_imports)]
mod prelude {
    pub(crate) use crate::ApiId;
    pub(crate) use core::ffi::{c_char, c_int, c_uint, c_void};
    pub(crate) use level_zero_sys::{ze, zel, zer, zes, zet, zex};
}
