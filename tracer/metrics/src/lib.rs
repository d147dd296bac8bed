//! Hardware metrics of a Level Zero device, for each kernel and over time.
//!
//! ```
//! use std::time::Duration;
//!
//! use level_zero::LevelZero;
//! use level_zero_metrics::{Group, Sampler, Sampling};
//!
//! // This is the software GPU. With a real GPU, call `LevelZero::load()`.
//! let lz = unsafe { LevelZero::from_functions(ze_softgpu::function) }?;
//! let device = lz.drivers()?[0].devices()?[0];
//! level_zero_metrics::enable(device)?;
//! let group = Group::find(device, "ComputeBasic", Sampling::TimeBased)?;
//!
//! let mut sampler = Sampler::open(device, group.name(), Duration::from_millis(1))?;
//! std::thread::sleep(Duration::from_millis(5));
//! let mut lines = Vec::new();
//! sampler.read(|sample| {
//!     for (metric, value) in group.metrics().iter().zip(sample.values) {
//!         lines.push(format!("{} {value} {}", metric.name(), metric.unit()));
//!     }
//! })?;
//! assert!(lines.iter().any(|it| it.starts_with("GpuTime")));
//! # Ok::<(), level_zero_metrics::Error>(())
//! ```
//!
//! A *group* is a set of metrics that a device counts together. A *query* reads a group around one
//! kernel, and a *sample* reads it once in each period.
//!
//! | For | See |
//! |---|---|
//! | What a device can measure | [`Group`], [`Metric`] |
//! | The values of each kernel | [`Queries`], [`Values`], [`Totals`] |
//! | Values over time, and stalls | [`Sampler`], [`kernel_address`] |
//!
//! It is tested on simulated metrics, and has not read a real counter. `docs/guides/metrics.md` has the limits.

// Imports point only down this list.
mod queries;
mod sampler;

mod hooks;

mod tracker;

mod ledger;

mod pool;

mod activation;
mod calculate;
mod clock;
mod kernel;
mod values;

mod group;

mod error;
mod metric;

pub use error::{Error, NoValues};
pub use group::{Group, Sampling, enable};
pub use kernel::kernel_address;
pub use metric::{Metric, Summary, Value};
pub use queries::{Queries, QueriesBuilder, QuerySink};
pub use sampler::{Sample, Sampler};
pub use tracker::Counts;
pub use values::{Totals, Values};
