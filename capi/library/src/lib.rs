//! `liblevel_zero_rs`: dispatch, tracers, device timing and metrics for C and C++.
//!
//! The docs of the items below become `include/level_zero_rs.h`, so they are written for C. Each function
//! requires that every pointer is null, or valid for what its docs say. This example is
//! `examples/kernel_times.c`:
//!
//! ```c
#![doc = include_str!("../examples/kernel_times.c")]
//! ```

#![allow(non_camel_case_types, reason = "these are the names in C")]
#![allow(
    clippy::missing_safety_doc,
    reason = "all functions have the one condition above"
)]

mod arguments;
pub mod error;

pub mod functions;
pub mod mechanism;

pub mod dispatch;
pub mod metrics;
pub mod timing;
pub mod tracer;
