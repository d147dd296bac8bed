//! Releases of the spec, as `cargo xtask stack spec` installs them.

use std::fs;
use std::path::PathBuf;

use serde_json::Value;

use crate::{Missing, stack};

/// The releases that the generator is tested on, oldest first. They do not follow the pin.
pub const RELEASES: [&str; 9] = [
    "1.0.4", "1.4.8", "1.5.17", "1.9.3", "1.10", "1.13.1", "1.15.31", "1.16.24", "1.17.24",
];

/// The release that Intel's [headers](stack::headers) implement.
pub const OF_HEADERS: &str = "1.17.24";

/// The release that `generated` was made from.
pub fn pinned() -> String {
    let json = fs::read(crate::root().join("spec/data/snapshot.json"));
    let pin: Value = serde_json::from_slice(&json.expect("cannot read the pin"))
        .expect("the pin is damaged; `cargo xtask regen --spec` replaces it");
    let release = pin["release"].as_str().or(pin["spec_version"].as_str());
    release.expect("the pin names its version").to_owned()
}

/// The folder that holds `scripts` for one of [`RELEASES`], or for the [`pinned`] release.
pub fn release(release: &str) -> Result<PathBuf, Missing> {
    let dir = stack::dir().join(format!("spec/v{release}"));
    if !dir.is_dir() {
        return Err(Missing::new("`cargo xtask stack spec`"));
    }
    Ok(dir)
}
