//! The optional folder `../shared`: releases of the spec, and facts measured on Intel's headers.

use std::path::PathBuf;

use crate::Missing;

/// The releases of the spec that the generator is tested on, oldest first.
pub const RELEASES: [&str; 9] = [
    "1.0.4", "1.4.8", "1.5.17", "1.9.3", "1.10", "1.13.1", "1.15.31", "1.16.24", "1.17.24",
];

/// The checkout of a release such as `1.17.24`.
pub fn spec(release: &str) -> Result<PathBuf, Missing> {
    find(&format!("level-zero-spec/v{release}"))
}

/// A table of facts such as `abi-1.17.24.tsv`.
pub fn facts(name: &str) -> Result<PathBuf, Missing> {
    find(&format!("facts/{name}"))
}

fn find(name: &str) -> Result<PathBuf, Missing> {
    let path = crate::root().with_file_name("shared").join(name);
    let found = path.exists().then_some(path);
    found.ok_or_else(|| Missing::new(format!("../shared/{name} (see docs/testing.md)")))
}
