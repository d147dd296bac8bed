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
//! | Reading any call's arguments | [`Call`], [`decode`] |
//!
//! Nothing is linked at build time.

#[cfg(not(target_os = "linux"))]
compile_error!("level-zero supports only Linux; level-zero-sys and level-zero-api build anywhere");

pub mod decode;
mod dispatch;
mod error;
mod exit;
mod image;
mod library;
mod load;
mod newer;
mod query;
mod trace;

pub use level_zero_api as api;
pub use level_zero_api::{ApiId, DriverRelease, Function, Version, ze, zel, zer, zes, zet, zex};

pub use decode::Call;
pub use dispatch::{Driver, Route};
pub use error::{CallError, Error};
pub use exit::at_exit;
pub use library::LevelZero;
pub use query::{Device, list, query};
pub use trace::{Mechanism, Tracer, TracerBuilder, untraced};

/// What [`layer!`] expands to. It may change in any release.
#[doc(hidden)]
pub mod __layer {
    pub use crate::trace::chain::set_logger;
    pub use crate::trace::layer::{fill, get_version};
}

/// What zetrace needs to know of the libraries in a process. It may change in any release.
#[doc(hidden)]
pub mod __linker {
    pub use crate::image::Image;
    pub use crate::load::drivers_without_getters;
    pub use crate::newer::{is_loader, is_unknown_function};
    pub use crate::trace::host::claim;
}

/// What this project's timing needs. It may change in any release.
#[doc(hidden)]
pub mod __timing {
    pub use crate::trace::is_inside_a_call;
}

use std::sync::{Mutex, MutexGuard, PoisonError};

/// No lock here guards anything that a panic could leave half changed.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn thread_id() -> libc::pid_t {
    // SAFETY: it touches no memory. `libc::gettid` would need glibc 2.30.
    unsafe { libc::syscall(libc::SYS_gettid) as libc::pid_t }
}
