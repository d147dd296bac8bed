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
//!
//! | To | Use |
//! |---|---|
//! | Skip when something is absent | [`need!`] with [`stack`], [`spec::release`], [`program`] or [`slow_tests`] |
//! | Run a program with a timeout, an empty folder and none of your `ZE_*` variables | [`Run`] |
//! | Pick its loader or driver | [`Run::loader`], [`Run::drivers`], [`Run::real_driver`] |
//! | Run it on the software GPU, and see what ran | [`Run::softgpu`], [`softgpu::LogFile`] |
//! | Have its kernels run | [`stack::compile_spirv`], [`Run::opencl`] |
//! | Start it with `zetrace run` or `exec` | [`Run::recorded`], [`Run::exec`] |
//! | Run part of a test in its own process | [`isolated`] |
//! | Get a fresh binary or library of the workspace | [`build::debug`] |
//! | Compile C against Intel's headers | [`stack::compile_c`] |

pub mod abi;
pub mod build;
mod isolate;
pub mod layer;
#[cfg(doctest)]
mod manual;
pub mod papi;
pub mod readme;
mod run;
mod skip;
pub mod softgpu;
pub mod spec;
pub mod stack;
pub mod zetrace;

use std::path::{Path, PathBuf};

pub use isolate::{isolated, pass};
pub use run::{Outcome, Run};
pub use skip::{Missing, SKIP_LOG, program, slow_tests};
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
