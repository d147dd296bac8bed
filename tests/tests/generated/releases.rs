//! Generating from real releases of the spec.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use level_zero_tests::build::{self, Artefact};
use level_zero_tests::{Run, files, need, root, scratch, slow_tests, spec};

#[test]
fn every_release_generates_crates_without_warnings() {
    need!(slow_tests());
    for release in spec::RELEASES {
        let (spec, dir) = (need!(spec::release(release)), scratch());
        let out = dir.path().join(release);
        generate(&spec, &out);
        crate::check(&out, dir.path(), &[]).success();
    }
}

#[test]
fn every_release_generates_the_same_bytes_on_every_run() {
    for release in spec::RELEASES {
        let spec = need!(spec::release(release));
        let (first, second) = (scratch(), scratch());
        generate(&spec, first.path());
        generate(&spec.join("scripts"), second.path());
        assert_same(first.path(), second.path());
    }
}

/// `regen --check` ties the committed crates to the snapshot. This ties them to the YAML.
#[test]
fn pinned_release_generates_the_committed_crates() {
    let (spec, out) = (need!(spec::release(&spec::pinned())), scratch());
    generate(&spec, out.path());
    for src in ["sys/src", "api/src"] {
        assert_same(&out.path().join(src), &root().join("generated").join(src));
    }
}

#[test]
fn a_snapshot_and_its_folder_agree_at_older_versions() {
    let spec = need!(spec::release("1.17.24"));
    let whole = level_zero_spec::read(&spec, &Default::default()).unwrap();
    let json = whole.snapshot.to_json();
    let stored = level_zero_spec::Snapshot::from_json("stored", &json).unwrap();
    for minor in [0, 1, 2, 3, 4, 5, 7, 9, 12] {
        let version = level_zero_spec::Version::new(1, minor);
        let mut options = level_zero_spec::Options::default();
        options.api_version = Some(version);
        let read = level_zero_spec::read(&spec, &options).unwrap().snapshot;
        let narrowed = stored.clone().up_to(version).unwrap();
        let tables = |it: level_zero_spec::Snapshot| format!("{:#?}", it.tables);
        assert!(tables(read) == tables(narrowed), "at {version}");
    }
}

#[test]
fn only_a_changed_file_is_rewritten() {
    let (spec, out) = (need!(spec::release("1.17.24")), scratch());
    generate(&spec, out.path());
    let damaged = out.path().join("sys/src/lib.rs");
    let intact = fs::read_to_string(&damaged).unwrap();
    fs::write(&damaged, format!("{intact}// An edit.\n")).unwrap();
    let long_ago = SystemTime::UNIX_EPOCH + Duration::from_secs(1_000_000_000);
    let paths = || {
        files(out.path())
            .into_iter()
            .map(|file| out.path().join(file))
    };
    for path in paths() {
        let file = File::options().write(true).open(path).unwrap();
        file.set_modified(long_ago).unwrap();
    }

    generate(&spec, out.path());
    let is_new = |path: &PathBuf| path.metadata().unwrap().modified().unwrap() != long_ago;
    assert_eq!(fs::read_to_string(&damaged).unwrap(), intact);
    assert_eq!(paths().filter(is_new).collect::<Vec<_>>(), [damaged]);
}

#[test]
fn generating_over_another_release_leaves_nothing_of_it() {
    let (old, new) = (
        need!(spec::release("1.0.4")),
        need!(spec::release("1.17.24")),
    );
    let (fresh, reused) = (scratch(), scratch());
    generate(&old, fresh.path());
    generate(&new, reused.path());
    generate(&old, reused.path());
    assert_same(fresh.path(), reused.path());
}

fn generate(spec: &Path, out: &Path) {
    let codegen = Run::new(build::debug(Artefact::Bin("level-zero-codegen")));
    codegen
        .arg("--spec")
        .arg(spec)
        .arg("--out")
        .arg(out)
        .success();
}

#[track_caller]
fn assert_same(one: &Path, other: &Path) {
    let contents = |dir: &Path| -> BTreeMap<PathBuf, Vec<u8>> {
        let read = |file: PathBuf| (file.clone(), fs::read(dir.join(file)).unwrap());
        files(dir).into_iter().map(read).collect()
    };
    let (one, other) = (contents(one), contents(other));
    assert!(one.len() > 20, "only {} files", one.len());
    let names = one.keys().chain(other.keys());
    let different: Vec<_> = names
        .filter(|name| one.get(*name) != other.get(*name))
        .collect();
    assert!(different.is_empty(), "these differ: {different:?}");
}
