//! Hardware metrics: the crate, zetrace, the C library and PAPI. All values are the software GPU's simulated ones.

#![cfg(target_os = "linux")]
#![allow(
    clippy::undocumented_unsafe_blocks,
    reason = "each calls the software driver with objects of the test's own"
)]

mod allocations;
mod papi;
mod queries;
mod refusals;
mod rig;
mod sampler;
mod zetrace;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use level_zero_tests::stack::{self, Loader};
use level_zero_tests::{Missing, Run};

fn loader() -> Result<Loader, Missing> {
    stack::loader(stack::LOADERS[stack::LOADERS.len() - 1])
}

/// A program of `tests/programs`, compiled once, under the newest loader.
fn program(name: &'static str) -> Result<Run, Missing> {
    static PROGRAMS: Mutex<BTreeMap<&str, Result<PathBuf, Missing>>> = Mutex::new(BTreeMap::new());
    let compile = || {
        let dir = Path::new(env!("CARGO_TARGET_TMPDIR"))
            .join("metrics")
            .join(name);
        std::fs::create_dir_all(&dir).unwrap();
        let source = level_zero_tests::root().join(format!("tests/programs/{name}.c"));
        stack::compile_c(&std::fs::read_to_string(source).unwrap(), &dir)
    };
    let path = level_zero::os::lock(&PROGRAMS)
        .entry(name)
        .or_insert_with(compile)
        .clone();
    Ok(Run::new(path?).loader(&loader()?))
}

#[track_caller]
fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "no {part:?} in:\n{text}");
}
