//! What rustc measures in the generated crate, beside what gcc measured in Intel's headers.
#![cfg(all(target_os = "linux", target_arch = "x86_64"))]

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs;
use std::time::Duration;

use level_zero_tests::build::{self, Artefact};
use level_zero_tests::{Run, need, root, shared};

#[test]
fn committed_crate_has_the_abi_of_1_17_24() {
    assert_abi("1.17.24", &[], 5788);
}

#[test]
fn spec_1_16_24_gives_the_abi_of_its_headers() {
    let spec = need!(shared::spec("1.16.24"));
    assert_abi("1.16.24", &["--spec".as_ref(), spec.as_ref()], 5527);
}

#[test]
fn spec_1_15_31_gives_the_abi_of_its_headers() {
    let spec = need!(shared::spec("1.15.31"));
    assert_abi("1.15.31", &["--spec".as_ref(), spec.as_ref()], 5376);
}

fn assert_abi(release: &str, args: &[&OsStr], rows: usize) {
    let table = need!(shared::facts(&format!("abi-{release}.tsv")));
    let table = fs::read_to_string(table).unwrap();
    let xtask = Run::new(build::debug(Artefact::Bin("xtask"))).dir(root());
    let abi = xtask.arg("abi").args(args);
    let printed = abi.timeout(Duration::from_secs(600)).success().stdout;

    let gcc: BTreeSet<&str> = table.lines().collect();
    let rustc: BTreeSet<&str> = printed.lines().collect();
    let missing = gcc.difference(&rustc).map(|row| format!("- {row}\n"));
    let extra = rustc.difference(&gcc).map(|row| format!("+ {row}\n"));
    let faults: String = missing.chain(extra).collect();
    assert!(faults.is_empty(), "- only gcc, + only rustc:\n{faults}");
    assert_eq!(printed.lines().count(), rows);
}
