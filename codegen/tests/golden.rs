//! The output for a small invented spec, file by file. `UPDATE_GOLDEN=1` rewrites it.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use level_zero_codegen::{generate, reference};
use level_zero_spec::{Model, Options, Snapshot, Version, read};

fn here(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

fn fixture(api_version: Option<Version>) -> Snapshot {
    let mut options = Options::default();
    options.api_version = api_version;
    let reading = read(&here("tests/fixture/v1.2.0"), &options).unwrap();
    assert_eq!((reading.warnings, reading.faults), (vec![], vec![]));
    reading.snapshot
}

fn output(snapshot: Snapshot) -> BTreeMap<String, String> {
    let model = Model::new(snapshot).unwrap();
    let (crates, page) = (generate(&model), reference(&model));
    let files = crates.iter().chain(page.iter());
    files
        .map(|(path, text)| (path.to_owned(), text.to_owned()))
        .collect()
}

#[test]
fn the_fixture_gives_the_golden_output() {
    let mut text = String::new();
    for (path, content) in output(fixture(None)) {
        // Templates and overlays are the same for every spec.
        let template = here("templates").join(&path);
        let is_fixed = template.exists()
            || [
                ".toml",
                "drivers.rs",
                "LICENSE-APACHE",
                "LICENSE-MIT",
                "NOTICE",
            ]
            .iter()
            .any(|end| path.ends_with(end));
        if !is_fixed && !path.ends_with("api.rs") {
            text += &format!("{content}\n");
        }
    }
    let golden = here("tests/golden/v1.2.0.txt");
    if std::env::var_os("UPDATE_GOLDEN").is_some() {
        fs::write(&golden, &text).unwrap();
    }
    let golden = fs::read_to_string(golden).unwrap();
    for (number, (ours, expected)) in (1..).zip(text.lines().zip(golden.lines())) {
        assert_eq!(ours, expected, "line {number}");
    }
    assert_eq!(text.lines().count(), golden.lines().count());
}

#[test]
fn a_snapshot_holds_all_that_the_emitters_need() {
    let stored = Snapshot::from_json("stored", &fixture(None).to_json()).unwrap();
    assert_eq!(output(stored), output(fixture(None)));
}

#[test]
fn narrowing_a_snapshot_equals_reading_up_to_that_version() {
    for version in [Version::new(1, 0), Version::new(1, 1)] {
        let narrowed = fixture(None).up_to(version).unwrap();
        assert_eq!(narrowed.to_json(), fixture(Some(version)).to_json());
    }
    assert!(fixture(None).up_to(Version::new(1, 3)).is_err());
}

#[test]
fn a_snapshot_of_format_1_opens_whole() {
    let sample = include_str!("samples/snapshot-1.json");
    let stored = Snapshot::from_json("sample", sample).unwrap();
    assert_eq!(stored.to_json(), sample);
    assert_eq!(
        Model::new(stored).unwrap().slot("zeWidgetList"),
        Some((1, 2))
    );
}

#[test]
fn a_newer_snapshot_says_so() {
    let error = Snapshot::from_json("new.json", r#"{"format":3}"#).unwrap_err();
    assert!(error.message.contains("format 3"), "{error}");
}
