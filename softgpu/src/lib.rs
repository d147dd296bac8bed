//! A software driver for oneAPI Level Zero. It moves real bytes and keeps a clock, and runs no SPIR-V.
//!
//! As `libze_softgpu.so`, any loader loads it through `ZE_ENABLE_ALT_DRIVERS`. As a Rust library, it
//! gives tests a [`SoftGpu`], which moves the clock, injects faults and tells what really ran.
//!
//! ```
//! use level_zero_api::{Function, ze};
//! use ze_softgpu::SoftGpu;
//!
//! let gpu = SoftGpu::in_process("25.40+log")?;
//! let init = ze::Init::restore(ze_softgpu::function(ze::Init::ID).unwrap());
//! assert_eq!(unsafe { init(ze::InitFlags::GPU_ONLY) }, ze::Result::SUCCESS);
//! assert_eq!(gpu.calls()["zeInit"], 1);
//! # Ok::<(), ze_softgpu::Error>(())
//! ```
//!
//! The exported symbol `softgpu_control_1` serves [`SoftGpu::open`] alone, and may change in any release.

mod api;
mod args;
mod client;
mod control;
mod driver;
mod engine;
mod entry;
mod handles;
mod log;
mod memory;
mod persona;
mod spirv;
mod state;
mod validate;

pub use client::{Error, Kernel, SoftGpu};
pub use entry::function;
pub use log::{Execution, Launch, LiveObject};

use level_zero_api::ze;

type Result<T = ()> = std::result::Result<T, ze::Result>;

/// Fails with `error` unless `condition` holds.
fn ensure(condition: bool, error: ze::Result) -> Result {
    if condition { Ok(()) } else { Err(error) }
}
