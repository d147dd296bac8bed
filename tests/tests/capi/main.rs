//! What C and C++ tools get: our tracing layer, `zetTracerExp`, `zetrace exec` and the C library. Nothing here runs on a GPU.

#![cfg(target_os = "linux")]

mod exec;
mod header;
mod library;
mod pti;
mod tracing_layer;
mod zet_tracer;

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use level_zero_tests::build::{self, Artefact};
use level_zero_tests::stack::{self, LOADERS, Loader};
use level_zero_tests::{Missing, Run};

const SUITE: &str = include_str!("../../programs/tracer_suite.c");
const WORKLOAD: &str = include_str!("../../programs/workload.c");
/// The cases of the suite that hold for `zelTracer` and `zetTracerExp`, Intel's and ours.
const COMMON: [&str; 10] = [
    "order",
    "state",
    "arguments",
    "result",
    "calls_in_callbacks",
    "set_is_fixed_at_the_start",
    "life_cycle",
    "destroy_waits_for_calls",
    "threads",
    "cancelled_in_a_callback",
];
/// Those in which Intel's tracers get stuck, hang or crash.
const OURS_ONLY: [&str; 3] = [
    "enabled_again_in_a_call",
    "destroyed_in_its_callback",
    "wrong_arguments",
];

fn newest_loader() -> Result<Loader, Missing> {
    stack::loader(LOADERS[LOADERS.len() - 1])
}

/// Compiles C text, once for each name.
fn compiled(name: &'static str, source: &str, flags: &[&OsStr]) -> Result<PathBuf, Missing> {
    static PROGRAMS: Mutex<BTreeMap<&str, Result<PathBuf, Missing>>> = Mutex::new(BTreeMap::new());
    let compile = || {
        let dir = Path::new(env!("CARGO_TARGET_TMPDIR"))
            .join("capi")
            .join(name);
        std::fs::create_dir_all(&dir).unwrap();
        stack::compile_c_with(source, &dir, flags)
    };
    level_zero::os::lock(&PROGRAMS)
        .entry(name)
        .or_insert_with(compile)
        .clone()
}

fn link(file: &Path, to: &Path) {
    std::os::unix::fs::symlink(file, to).unwrap();
}

/// A loader that has our tracing layer in its own folder, as after an installation for the whole system.
///
/// `change` may edit the loader's bytes.
fn with_our_tracing_layer(loader: &Loader, dir: &Path, change: impl Fn(&mut [u8])) -> Loader {
    for entry in loader.lib.read_dir().unwrap() {
        let name = entry.unwrap().file_name().into_string().unwrap();
        let (from, to) = (loader.lib.join(&name), dir.join(&name));
        if name == "libze_loader.so.1" {
            let mut bytes = std::fs::read(from).unwrap();
            change(&mut bytes);
            std::fs::write(to, bytes).unwrap();
        } else if name == "libze_tracing_layer.so.1" {
            link(&build::debug(Artefact::Cdylib("ze_tracing_layer")), &to);
        } else {
            link(&from, &to);
        }
    }
    Loader {
        lib: dir.into(),
        ..loader.clone()
    }
}

/// Runs a program with Intel's tracing layer switched on.
fn with_zel(run: Run) -> Run {
    run.env("ZE_ENABLE_TRACING_LAYER", "1")
}

#[track_caller]
fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "no {part:?} in:\n{text}");
}
