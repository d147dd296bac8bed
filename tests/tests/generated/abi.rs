//! What rustc measures in the generated crate, beside what gcc measured in Intel's headers.
#![cfg(all(target_os = "linux", target_arch = "x86_64"))]

use std::collections::BTreeSet;
use std::time::Duration;

use level_zero_tests::build::{self, Artefact};
use level_zero_tests::{Run, abi, need, root, slow_tests, spec};

#[test]
fn spec_1_17_24_gives_the_abi_of_its_headers() {
    assert_abi("1.17.24", 5788);
}

#[test]
fn spec_1_16_24_gives_the_abi_of_its_headers() {
    assert_abi("1.16.24", 5527);
}

#[test]
fn spec_1_15_31_gives_the_abi_of_its_headers() {
    assert_abi("1.15.31", 5376);
}

/// Measures the committed crate if `release` is the pin, and otherwise a crate made from its YAML.
fn assert_abi(release: &str, rows: usize) {
    let xtask = Run::new(build::debug(Artefact::Bin("xtask"))).dir(root());
    let mut measure = xtask.arg("abi").timeout(Duration::from_secs(600));
    if release != spec::pinned() {
        need!(slow_tests());
        measure = measure.arg("--spec").arg(need!(spec::release(release)));
    }
    let printed = measure.success().stdout;

    let gcc = abi::table(release);
    let rustc: BTreeSet<&str> = printed.lines().collect();
    let missing = gcc.difference(&rustc).map(|row| format!("- {row}\n"));
    let extra = rustc.difference(&gcc).map(|row| format!("+ {row}\n"));
    let faults: String = missing.chain(extra).collect();
    assert!(faults.is_empty(), "- only gcc, + only rustc:\n{faults}");
    assert_eq!(printed.lines().count(), rows);
}
