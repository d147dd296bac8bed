//! Building an artefact of the workspace, so that a test never runs a stale or absent file.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use serde_json::Value;

use crate::Run;

/// Something that Cargo builds, by the name of its target.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Artefact {
    /// A binary, such as `level-zero-codegen`.
    Bin(&'static str),
    /// An example.
    Example(&'static str),
    /// A shared library: `name` for `libname.so`.
    Cdylib(&'static str),
    /// A static library: `name` for `libname.a`.
    Staticlib(&'static str),
}

/// Cargo, in the root of the workspace, with time enough for a build.
pub fn cargo() -> Run {
    Run::new(std::env::var_os("CARGO").unwrap_or_else(|| "cargo".into()))
        .dir(crate::root())
        .timeout(Duration::from_secs(900))
}

/// Builds an artefact as `cargo test --workspace` would, once per process, and returns its path.
#[track_caller]
pub fn debug(artefact: Artefact) -> PathBuf {
    static BUILT: Mutex<BTreeMap<Artefact, PathBuf>> = Mutex::new(BTreeMap::new());
    let mut built = BUILT.lock().unwrap_or_else(PoisonError::into_inner);
    // Cargo unites the features of the selected packages, and counts their dev-dependencies only
    // if a test or an example is selected. Any other selection would build dependencies again.
    let selection = ["--workspace", "--example", "dev_features", "--keep-going"];
    let path = built.entry(artefact);
    path.or_insert_with(|| build(artefact, &selection)).clone()
}

/// Builds an artefact of `package` as users would, with optimisation, and returns its path.
#[track_caller]
pub fn release(package: &str, artefact: Artefact) -> PathBuf {
    build(artefact, &["--release", "--package", package])
}

#[track_caller]
fn build(artefact: Artefact, selection: &[&str]) -> PathBuf {
    let (kind, name, flag) = match artefact {
        Artefact::Bin(name) => ("bin", name, format!("--bin={name}")),
        Artefact::Example(name) => ("example", name, format!("--example={name}")),
        Artefact::Cdylib(name) => ("cdylib", name, "--lib".to_owned()),
        Artefact::Staticlib(name) => ("staticlib", name, "--lib".to_owned()),
    };
    let suffix = if kind == "staticlib" {
        ".a"
    } else {
        std::env::consts::DLL_SUFFIX
    };
    let outcome = cargo()
        .args(["build", "--message-format=json-render-diagnostics", &flag])
        .args(selection)
        .output();
    let is_wanted = |message: &Value| {
        let target = &message["target"];
        let kinds = target["kind"].as_array();
        target["name"] == name && kinds.is_some_and(|kinds| kinds.contains(&kind.into()))
    };
    let path = |message: Value| {
        let files = message["filenames"].as_array()?;
        let mut files = files.iter().filter_map(Value::as_str);
        let library = files.find(|file| file.ends_with(suffix));
        let file = message["executable"].as_str().or(library);
        file.map(PathBuf::from)
    };
    let messages = outcome.stdout.lines();
    let messages = messages.filter_map(|line| serde_json::from_str(line).ok());
    match messages.filter(is_wanted).find_map(path) {
        Some(path) => path,
        None => panic!("cargo did not build {artefact:?}:\n{}", outcome.stderr),
    }
}
