//! The Rust examples of the manual, as doctests. Each page that has one is named here.

#[doc = include_str!("../../README.md")]
mod readme {}
#[doc = include_str!("../../docs/reference/bindings.md")]
mod bindings {}
#[doc = include_str!("../../docs/guides/compute.md")]
mod compute {}
#[doc = include_str!("../../docs/guides/device-timing.md")]
mod device_timing {}
#[doc = include_str!("../../docs/reference/dispatch.md")]
mod dispatch {}
#[doc = include_str!("../../docs/guides/event-cache.md")]
mod event_cache {}
#[doc = include_str!("../../docs/guides/metrics.md")]
mod metrics {}
#[doc = include_str!("../../docs/reference/softgpu.md")]
mod softgpu {}
#[doc = include_str!("../../docs/guides/tracing.md")]
mod tracing {}
#[doc = include_str!("../../compute/README.md")]
mod compute_readme {}
