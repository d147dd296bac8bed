//! Both crates type-check for other targets. Nothing is linked or run there.

use level_zero_tests::build::{self, Artefact};
use level_zero_tests::stack::{self, THIRTY_TWO_BIT, WINDOWS};
use level_zero_tests::{Run, need, scratch, slow_tests};

#[test]
fn crates_check_for_windows() {
    check_for(WINDOWS);
}

#[test]
fn crates_check_for_a_32_bit_target() {
    check_for(THIRTY_TWO_BIT);
}

fn check_for(target: &str) {
    need!(slow_tests());
    let sysroot = format!("--sysroot={}", need!(stack::sysroot(target)).display());
    let dir = scratch();
    let out = dir.path().join("out");
    let codegen = Run::new(build::debug(Artefact::Bin("level-zero-codegen")));
    codegen.arg("--out").arg(&out).success();
    let check = crate::check(&out, dir.path(), &[&sysroot]);
    check.args(["--target", target]).success();
}
