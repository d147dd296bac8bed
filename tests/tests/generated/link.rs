//! A user's program with the `link` feature, on Intel's loaders and GPU drivers.

use std::fs;

use level_zero_tests::stack::{self, LOADERS};
use level_zero_tests::{Run, need, root, scratch, slow_tests};

#[test]
fn linked_program_reads_a_device_through_a_real_loader() {
    need!(slow_tests());
    let newest = need!(stack::loader(LOADERS[LOADERS.len() - 1]));
    let drivers = need!(stack::real_drivers());
    let dir = scratch();
    let manifest = format!(
        r#"
        package = {{ name = "linked", edition = "2024" }}
        bin = [{{ name = "linked", path = {:?} }}]
        dependencies.level-zero-sys = {{ path = {:?}, features = ["link"] }}
        workspace = {{}}
        "#,
        root().join("tests/programs/linked.rs"),
        root().join("generated/sys"),
    );
    fs::write(dir.path().join("Cargo.toml"), manifest).unwrap();
    let search = format!("-Lnative={}", newest.lib.display());
    crate::strict_cargo("build", dir.path(), dir.path(), &[&search]).success();
    let linked = dir.path().join("target/debug/linked");

    // The same calls from C, compiled against Intel's headers.
    let in_c = include_str!("../../programs/linked.c");
    let in_c = need!(stack::compile_c(in_c, dir.path()));
    for driver in &drivers {
        let run = |program| Run::new(program).real_driver(driver).loader(&newest);
        let printed = run(&linked).success().stdout;
        assert!(printed.starts_with("loader 1.33.1\nIntel"), "{printed}");
        assert_eq!(printed, run(&in_c).success().stdout);
    }
}
