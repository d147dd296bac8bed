//! The generated crates as rustc, a linker and a real loader see them.

mod abi;
mod link;
mod releases;
mod targets;

use std::path::Path;

use level_zero_tests::{Run, build};

/// Cargo for a crate outside the workspace, with any warning an error and its output in `scratch`.
fn strict_cargo(verb: &str, package: &Path, scratch: &Path, rustflags: &[&str]) -> Run {
    let rustflags = [&["-Dwarnings"], rustflags].concat().join("\x1f");
    build::cargo()
        .args([verb, "--offline", "--manifest-path"])
        .arg(package.join("Cargo.toml"))
        .env("CARGO_TARGET_DIR", scratch.join("target"))
        .env("CARGO_INCREMENTAL", "0")
        .env("CARGO_ENCODED_RUSTFLAGS", rustflags)
}

/// Checks `sys` and `api` in `crates`, with the extern declarations.
fn check(crates: &Path, scratch: &Path, rustflags: &[&str]) -> Run {
    strict_cargo("check", &crates.join("api"), scratch, rustflags)
        .args(["--all-features", "--features=level-zero-sys/link"])
}
