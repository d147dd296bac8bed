//! The option `execute`: SPIR-V on an OpenCL runtime for the CPU, which is opened at run time.
//!
//! Kernels use the host's memory as it is, so nothing is copied, and pointers inside arguments work.
//! No other module knows OpenCL.

mod ffi;
mod options;
mod program;
mod run;
mod runtime;

pub(crate) use program::{Kernel, NoSymbol, Program, Source};
pub(crate) use run::{Argument, Run};
pub(crate) use runtime::Runtime;
