//! What newer releases write, on small additions to the invented spec.

mod chains;
mod ddi_order;
mod deprecated;
mod meanings;
mod methods;
mod releases;
mod reviews;

use std::fs;
use std::path::Path;

use level_zero_spec::{Diagnostic, Kind, Model, Options, Reading, Snapshot, read};
use tempfile::TempDir;

const ADDED: &str = "core/added.yml";

/// A copy of the fixture, in a folder whose name tells no release.
struct Spec {
    dir: TempDir,
    options: Options,
}

impl Spec {
    fn new() -> Self {
        let fixture = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixture/v1.2.0/scripts");
        let dir = tempfile::tempdir().unwrap();
        let options = Options::default();
        let mut spec = Self { dir, options }.tag("v1.2.0");
        for file in ["core/common.yml", "core/widget.yml", "sysman/oven.yml"] {
            spec = spec.file(file, &fs::read_to_string(fixture.join(file)).unwrap());
        }
        spec
    }

    /// The fixture with one more file, which has a document on each line.
    fn with(documents: &[&str]) -> Self {
        let lines: Vec<_> = documents.iter().map(|it| format!("--- {it}\n")).collect();
        Self::new().file(ADDED, &lines.concat())
    }

    fn file(self, name: &str, text: &str) -> Self {
        let path = self.dir.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
        self
    }

    fn tag(mut self, tag: &str) -> Self {
        self.options.tag = Some(tag.to_owned());
        self
    }

    fn up_to(mut self, version: &str) -> Self {
        self.options.api_version = Some(version.parse().unwrap());
        self
    }

    fn read(&self) -> Result<Reading, Diagnostic> {
        read(self.dir.path(), &self.options)
    }

    /// The model, by way of a stored snapshot. Reading must give no warning.
    #[track_caller]
    fn model(&self) -> Model {
        let reading = self.read().unwrap();
        assert_eq!(reading.warnings, []);
        Model::new(Snapshot::from_json("stored", &reading.snapshot.to_json()).unwrap()).unwrap()
    }
}

/// Every generated file, and the reference page, as one text.
fn output(model: &Model) -> String {
    let crates = level_zero_codegen::generate(model);
    let page = level_zero_codegen::reference(model);
    crates.iter().chain(page.iter()).map(|it| it.1).collect()
}

fn extends<'a>(model: &'a Model, name: &str) -> &'a [String] {
    match &model.get(name).expect(name).kind {
        Kind::Struct(it) => &it.extends,
        other => panic!("{name} is {other:?}"),
    }
}

#[track_caller]
fn assert_says(diagnostic: &Diagnostic, words: &str, file: &str, line: u32) {
    assert!(diagnostic.to_string().contains(words), "{diagnostic}");
    let place = diagnostic.location.as_ref().map(|it| (&*it.file, it.line));
    assert_eq!(place, Some((file, line)), "{diagnostic}");
}
