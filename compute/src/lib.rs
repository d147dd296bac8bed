//! Owned objects, buffers, streams and safe calls for oneAPI Level Zero.
//!
//! ```no_run
#![doc = include_str!("../examples/saxpy.rs")]
//! ```
//!
//! | For | See |
//! |---|---|
//! | A device and its context | [`Gpu`] |
//! | Memory | [`DeviceBuffer`], [`HostBuffer`], [`SharedBuffer`] |
//! | Copies, fills, launches and their times | [`Stream`], [`Event`] |
//! | Kernels | [`Module`], [`Kernel`], [`Arg`] |
//! | Power, temperature, memory and engine use | [`sysman`] |
//! | Any other function of the spec, as a method | [`objects`], [`tools`] |
//!
//! A search of these docs finds a method by its C name.

// Imports point only down this list.
mod stream;

mod args;

mod module;

mod spirv;

mod buffer;

mod uses;

mod queue;

mod allocation;

mod gpu;

pub mod sysman;

#[rustfmt::skip]
mod generated;

mod object;

mod error;

pub use bytemuck::Pod;
pub use level_zero;
pub use level_zero::{ze, zes, zet, zex};

pub use args::{Arg, Args, Grid, Local};
pub use buffer::{
    Buffer, DeviceBuffer, HostBuffer, OnBoth, OnDevice, OnHost, SharedBuffer, View, ViewMut,
};
pub use error::{Error, Result};
pub use gpu::Gpu;
pub use module::{Kernel, Module};
pub use object::{Extension, Object};
pub use stream::{Event, Stream};

/// A type for each handle of the core API, with a method for each function.
///
/// Start from [`Gpu::device`] and [`Gpu::context`], or convert a driver or a device of [`level_zero`] with `From`.
pub mod objects {
    pub use crate::generated::objects::*;
}

/// A type for each handle of the tools API. Its functions on core handles are methods in [`objects`].
pub mod tools {
    pub use crate::generated::tools::*;
}
