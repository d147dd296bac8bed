//! Load any oneAPI Level Zero driver, call it across versions, and trace it.
//!
//! ```no_run
//! use level_zero::{LevelZero, Tracer};
//!
//! let lz = LevelZero::load()?;
//! let _tracer = Tracer::builder().after_every(|call| eprintln!("{call}")).attach(&lz)?;
//! for driver in lz.drivers()? {
//!     for device in driver.devices()? {
//!         println!("{}", device.properties()?.name);
//!     }
//! }
//! # Ok::<(), level_zero::Error>(())
//! ```
//!
//! | For | See |
//! |---|---|
//! | Opening a loader or a driver | [`LevelZero`] |
//! | Calling a function by whichever route the driver has | [`Driver`], [`Route`] |
//! | Hooks around calls | [`Tracer`], [`Mechanism`] |
//! | Tracing a program that you cannot change | [`layer!`], [`at_exit`] |
//! | Reading any call's arguments and outputs | [`Call`], [`decode`] |
//! | From a handle to its driver and device | [`LevelZero::owner`] |
//! | Serving tools that are written in C | [`CallbackTracer`], [`Driver::function_pointer`] |
//!
//! Nothing is linked at build time.

#[cfg(not(target_os = "linux"))]
compile_error!("level-zero supports only Linux; level-zero-sys and level-zero-api build anywhere");

// Imports point only down this list.
mod public;

mod intercept;

mod dispatch;

mod library;

mod hooks;

pub mod decode;

mod error;

mod mechanism;

mod slots;

pub mod os;

pub use level_zero_api as api;
pub use level_zero_api::{ApiId, DriverRelease, Function, Version, ze, zel, zer, zes, zet, zex};

pub use decode::Call;
pub use dispatch::{Device, Driver, Route};
pub use error::{CallError, Error};
pub use hooks::{is_inside_call, untraced};
pub use library::{list, list_with_dropped, query};
pub use mechanism::Mechanism;
pub use os::at_exit;
pub use public::{CallbackTracer, LevelZero, Owner, Tracer, TracerBuilder, layers};

/// What zetrace needs to know of the libraries in a process. It may change in any release.
#[doc(hidden)]
pub mod __linker {
    pub use crate::intercept::chain::{LINKED_LAYER_GETTER, put_above};
    pub use crate::intercept::host::claim;
    pub use crate::library::files::drivers_without_getters;
    pub use crate::library::newer::{is_loader, is_unknown_function};
    pub use crate::os::image::Image;
}
