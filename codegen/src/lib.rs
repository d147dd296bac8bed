//! Generates the crates `level-zero-sys` and `level-zero-api` from a [`Model`] of the spec.
//!
//! ```
//! use level_zero_spec::{Model, Snapshot};
//!
//! let files = level_zero_codegen::generate(&Model::new(Snapshot::pinned()?)?);
//! let dir = tempfile::tempdir()?;
//! files.write(dir.path())?;
//! assert!(dir.path().join("sys/Cargo.toml").exists());
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! Items that these docs do not show serve this project's other crates, and may change in any release.

mod api;
mod command;
mod compute;
mod context;
mod docs;
mod names;
mod output;
mod probe;
mod reference;
mod render;
mod source;
mod sys;
mod templates;

use level_zero_spec::Model;
use rayon::prelude::*;

pub use command::Command;
pub use output::{Files, OutputError};
pub use source::{Source, SourceError};

use context::Context;

/// Both crates, as `sys/…` and `api/…`.
pub fn generate(model: &Model) -> Files {
    let cx = Context::new(model);
    let groups = cx.groups();
    let per_file = groups.par_iter().flat_map_iter(|group| {
        let sys = sys::file(&cx, group);
        api::files(&cx, group).chain([sys])
    });
    let mut files: Vec<_> = per_file.collect();
    files.extend(sys::indexes(&groups));
    files.extend(api::indexes(&cx, &groups));
    files.extend(templates::files(model));
    Files::new(files)
}

/// The generated part of `level-zero-compute`, as `compute/src/generated/…`.
#[doc(hidden)]
pub fn compute(model: &Model) -> level_zero_spec::Result<Files> {
    let classes = model.classes()?;
    Ok(Files::new(compute::files(&Context::new(model), &classes)))
}

/// The reference page `availability.md`.
#[doc(hidden)]
pub fn reference(model: &Model) -> Files {
    Files::new([("availability.md".to_owned(), reference::page(model))])
}

/// The source of a program that prints each size, offset and value of `level-zero-sys` by C name.
#[doc(hidden)]
pub fn abi_probe(model: &Model) -> String {
    probe::program(&Context::new(model))
}
