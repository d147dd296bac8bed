//! Hardware metrics of a Level Zero device, for each kernel and over time.
//!
//! ```no_run
//! use level_zero::LevelZero;
//! use level_zero_metrics::Group;
//!
//! let lz = LevelZero::load()?;
//! for group in Group::all(lz.drivers()?[0].devices()?[0])? {
//!     for metric in group.metrics() {
//!         println!("{}.{} in {}", group.name(), metric.name(), metric.unit());
//!     }
//! }
//! # Ok::<(), level_zero_metrics::Error>(())
//! ```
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
