//! What the descriptors add to a stripped release program.

use std::fs;

use anyhow::Result;
use level_zero_tests::{build, root, scratch, target_dir};

use super::Row;
use super::measure::cost;

pub(super) fn rows() -> Result<Vec<Row>> {
    let dir = scratch();
    let manifest = format!(
        r#"
        package = {{ name = "descriptors", edition = "2024" }}
        bin = [{{ name = "described", path = {:?} }}, {{ name = "bare", path = "bare.rs" }}]
        dependencies.level-zero-api.path = {:?}
        profile.release.strip = true
        workspace = {{}}
        "#,
        root().join("tests/examples/with_descriptors.rs"),
        root().join("generated/api"),
    );
    fs::write(dir.path().join("Cargo.toml"), manifest)?;
    // It uses nothing of the crate, so the walker and the names of the functions count too.
    fs::write(dir.path().join("bare.rs"), "fn main() { println!(); }")?;
    let target = target_dir().join("tmp/descriptors");
    let cargo = build::cargo().dir(dir.path());
    cost(
        &cargo
            .args(["build", "--release", "--target-dir"])
            .arg(&target),
    )?;

    let size = |name| fs::metadata(target.join("release").join(name)).map(|it| it.len() as f64);
    Ok(vec![Row {
        name: "descriptors",
        unit: "KB",
        ours: (size("described")? - size("bare")?) / 1e3,
        peer: None,
        peer_name: "none",
    }])
}
