//! The harness for tests and benchmarks that need other processes or Intel's real software.
//!
//! Whatever a machine may lack comes as a `Result<_, Missing>`, which [`need!`] turns into a skip.
//!
//! ```no_run
//! use level_zero_tests::{isolated, need, stack};
//!
//! for loader in need!(stack::loaders()) {
//!     isolated(loader.version, |run| run.loader(&loader), || {
//!         // A process of its own, in which `libze_loader.so.1` is this loader.
//!     });
//! }
//! ```

pub mod abi;
pub mod build;
mod isolate;
pub mod layer;
#[cfg(doctest)]
mod manual;
pub mod papi;
mod run;
mod skip;
pub mod softgpu;
pub mod spec;
pub mod stack;
pub mod zetrace;

use std::path::{Path, PathBuf};

pub use isolate::{isolated, pass};
pub use run::{Outcome, Run};
pub use skip::{Missing, SKIP_LOG, program};
pub use tempfile::TempDir;

/// The root of the workspace.
pub fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .parent()
        .expect("the crate is inside the workspace")
}

/// Cargo's `target` folder.
pub fn target_dir() -> PathBuf {
    root().join(std::env::var_os("CARGO_TARGET_DIR").unwrap_or_else(|| "target".into()))
}

/// An empty folder that is removed when dropped.
pub fn scratch() -> TempDir {
    tempfile::tempdir().expect("cannot create a temporary folder")
}

/// Every file below `dir`, relative to it and sorted.
pub fn files(dir: &Path) -> Vec<PathBuf> {
    let mut found = Vec::new();
    let entries = dir.read_dir();
    for entry in entries.unwrap_or_else(|error| panic!("{}: {error}", dir.display())) {
        let entry = entry.expect("cannot list a folder");
        let name = PathBuf::from(entry.file_name());
        if entry.path().is_dir() {
            found.extend(files(&entry.path()).iter().map(|file| name.join(file)));
        } else {
            found.push(name);
        }
    }
    found.sort();
    found
}
