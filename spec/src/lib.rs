//! Reads the oneAPI Level Zero specification into a resolved [`Model`]. An *item* is one constant, type or
//! function. An *overlay* is a file of corrections and additions in this crate's folder `data`.
//!
//! [`read`] turns a release's YAML into a [`Snapshot`], which holds facts only. [`Model::new`]
//! corrects a snapshot with this crate's overlays, adds what Intel's headers derive from it
//! (dispatch tables, params structs, callbacks) and checks the whole.
//!
//! ```
//! use level_zero_spec::{Model, Snapshot};
//!
//! let model = Model::new(Snapshot::pinned()?)?;
//! let function = model.get("zeCommandListAppendLaunchKernelWithArguments").unwrap();
//! assert_eq!(function.availability.since.to_string(), "1.14");
//! # Ok::<(), level_zero_spec::Diagnostic>(())
//! ```
//!
//! Items that these docs do not show serve this project's other crates, and may change in any release.

mod diagnostic;
mod model;
mod narrow;
mod read;
mod resolve;
mod snapshot;
mod version;
mod yaml;

pub use diagnostic::{Diagnostic, Location};
#[doc(hidden)]
pub use model::{Action, Answers, Class, Element, Meaning, Method, Passing, Purpose, Threads};
pub use model::{
    Availability, Constant, Count, Direction, DriverRelease, Enum, Enumerator, Field, Function,
    Item, Kind, Length, Namespace, Offer, Origin, Ownership, Preset, Primitive, Replacement, Role,
    Route, Signature, Struct, Table, Type, snake_case, stem,
};
pub use read::{Options, Reading, read};
pub use resolve::{Model, Review};
pub use snapshot::Snapshot;
pub use version::Version;

/// The result of reading or resolving.
pub type Result<T> = std::result::Result<T, Diagnostic>;
