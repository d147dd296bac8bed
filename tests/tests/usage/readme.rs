//! The README's paths. Its Rust examples are doctests, and the suite `install` runs its tracer and its path for C.

use std::fs;
use std::path::Path;

use level_zero_tests::build::{self, Artefact};
use level_zero_tests::readme::{self, FakeClone};
use level_zero_tests::{Run, need, root, scratch, spec, zetrace};

#[track_caller]
fn assert_is_crate(dir: &Path, name: &str) {
    let manifest = fs::read_to_string(dir.join("Cargo.toml")).unwrap();
    let line = format!("[package]\nname = \"{name}\"\n");
    assert!(manifest.contains(&line), "{dir:?} is not {name}");
}

#[test]
fn each_dependency_is_a_crate_of_the_clone() {
    for section in ["Write a tracer", "Write a GPU program"] {
        for (name, path) in readme::dependencies(section) {
            let path = path.strip_prefix("../level-zero/").unwrap();
            assert_is_crate(&root().join(path), &name);
        }
    }
}

#[test]
fn the_first_screen_shows_what_the_demo_prints() {
    let xtask = Run::new(build::debug(Artefact::Bin("xtask")));
    let dir = scratch();
    let demo = xtask.args(["demo", "--debug", "--out"]).arg(dir.path());
    let outcome = demo.timeout(std::time::Duration::from_secs(600)).success();
    for shown in readme::block("level-zero", "text").lines() {
        // The README leaves out columns.
        let has_its_words = |line: &str| {
            let mut words = line.split_whitespace();
            (shown.split_whitespace()).all(|word| words.any(|it| it == word))
        };
        let is_printed = outcome.stdout.lines().any(has_its_words);
        assert!(is_printed, "the README has {shown:?}, but:\n{outcome}");
    }
}

#[test]
fn generating_gives_the_crates_that_the_dependencies_name() {
    const SECTION: &str = "Generate bindings for a release";
    let (clone, copy) = (FakeClone::default(), need!(spec::release("1.13.1")));
    let script = readme::block(SECTION, "sh");
    // No test uses the network.
    let url = "https://github.com/oneapi-src/level-zero-spec";
    let (before, after) = script.split_once(url).unwrap();
    let script = format!("{before}\"$SPEC\"{after}");
    let run = clone.shell(&script, "xtask regen", r#"shift; "$XTASK" "$@""#);
    let run = run.env("XTASK", build::debug(Artefact::Bin("xtask")));
    let outcome = run.env("SPEC", copy).success();
    assert!(outcome.stderr.contains("Spec 1.13.1: "), "{outcome}");
    for (name, path) in readme::dependencies(SECTION) {
        assert_is_crate(&clone.path().join(path), &name);
    }
}

#[test]
fn profiling_gives_a_report_and_a_timeline() {
    let clone = need!(FakeClone::default().with_app());
    let script = readme::block("Profile a program", "sh");
    let install = "install --locked --path tracer/cli";
    let run = clone.shell(&script, install, r#"PATH=$BIN:$PATH"#);
    let outcome = run
        .env("BIN", zetrace::binary().parent().unwrap())
        .success();
    assert!(outcome.stdout.contains("tick"), "{outcome}");
    assert!(clone.path().join("trace.pftrace").exists(), "{outcome}");
}

#[test]
fn the_commands_of_the_profiling_guide_work_in_their_order() {
    let clone = need!(FakeClone::default().with_app());
    let guide = include_str!("../../../docs/guides/profiling.md");
    let blocks = guide.split("```sh\n").skip(1);
    let script: String = blocks.filter_map(|it| it.split("```").next()).collect();
    let run = clone.shell(&format!("PATH=$BIN:$PATH\n{script}"), "none", ":");
    let outcome = run
        .env("BIN", zetrace::binary().parent().unwrap())
        .success();
    for shown in ["Call site", "(outside all ranges)", "Kernels and copies"] {
        assert!(outcome.stdout.contains(shown), "{outcome}");
    }
    assert!(clone.path().join("before.folded").exists(), "{outcome}");
}
