//! A software driver for oneAPI Level Zero. It moves real bytes and keeps a clock, and with the option `execute`
//! it runs SPIR-V kernels on the CPU. A *persona*, such as `25.40+log`, is the release of Intel's driver to
//! imitate, followed by options.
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

// The layers, lowest first. A module imports only from those above it here.
mod refusal;

mod counters;

mod log;
mod opencl;
mod os;
mod persona;
mod spirv;

mod handles;
mod memory;

mod engine;

mod objects;

mod state;

mod driver;

mod api;

mod entry;

mod client;

pub use client::{Error, Kernel, SoftGpu};
pub use entry::function;
pub use log::{Execution, Launch, LiveObject};
