//! The pinned release: the snapshot in the checkout.

use std::fs;
use std::io::Write;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use level_zero_codegen::Source;
use level_zero_spec::{Diagnostic, Snapshot};

const FILE: &str = "spec/data/snapshot.json";

pub(crate) fn path() -> PathBuf {
    crate::root().join(FILE)
}

pub(crate) fn read() -> Result<Snapshot, Diagnostic> {
    let unreadable = |error| Diagnostic::new(format!("cannot read {FILE}: {error}"));
    Snapshot::from_json(FILE, &fs::read_to_string(path()).map_err(unreadable)?)
}

/// The release that the flags choose, or else the pin.
pub(crate) fn load(source: &Source) -> Result<Snapshot> {
    Ok(source.load(read, |warning| eprintln!("warning: {warning}"))?)
}

/// Refuses a release that lacks functions and types which the workspace's own crates name.
pub(crate) fn check_age(snapshot: &Snapshot) -> Result<()> {
    ensure!(
        !snapshot.predates_overlays(),
        "spec {}, up to version {}, is too old to be the pin: the workspace needs all of 1.17.24\n   \
         = help: pass --out DIR to generate its crates and leave the checkout alone",
        snapshot.name(),
        snapshot.api_version
    );
    Ok(())
}

pub(crate) fn write(json: &str) -> Result<()> {
    let path = path();
    let write = || -> Result<()> {
        let dir = path.parent().context("it has no folder")?;
        let mut file = tempfile::Builder::new().make_in(dir, |path| fs::File::create_new(path))?;
        file.write_all(json.as_bytes())?;
        file.persist(&path)?;
        Ok(())
    };
    write().with_context(|| format!("cannot write {FILE}"))
}
