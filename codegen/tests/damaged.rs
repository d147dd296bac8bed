//! Whatever happens to a spec's text, the generator answers with output or with an error.

use std::fs;
use std::path::Path;

use level_zero_spec::{Model, Options, read};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

const SPLINTERS: &[&str] = &[
    "",
    "*",
    "&a ",
    "*a",
    "!",
    "!!%",
    "[",
    "]",
    "{",
    "\"",
    "\\",
    "'",
    ":",
    "- ",
    "\n",
    "\t",
    "\0",
    "é",
    "$",
    "$x",
    "---",
    "void",
    "0",
    "99999999999999999999",
    "_",
    "self",
    "[0]",
    "const ",
];

proptest! {
    #![proptest_config(ProptestConfig { cases: 300, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn damage_never_panics(
        edits in prop::collection::vec((any::<prop::sample::Index>(), 0..12usize, prop::sample::select(SPLINTERS)), 1..3),
        damaged in 0..2usize,
    ) {
        let fixture = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixture/v1.2.0/scripts");
        let dir = tempfile::tempdir().unwrap();
        fs::create_dir(dir.path().join("core")).unwrap();
        for (index, file) in ["core/common.yml", "core/widget.yml"].into_iter().enumerate() {
            let mut bytes = fs::read(fixture.join(file)).unwrap();
            for (place, cut, splinter) in edits.iter().filter(|_| index == damaged) {
                let start = place.index(bytes.len());
                bytes.splice(start..bytes.len().min(start + cut), splinter.bytes());
            }
            fs::write(dir.path().join(file), bytes).unwrap();
        }

        let mut options = Options::default();
        options.tag = Some("v1.2.0".to_owned());
        match read(dir.path(), &options).and_then(|reading| Model::new(reading.snapshot)) {
            Ok(model) => prop_assert!(level_zero_codegen::generate(&model).iter().count() > 30),
            Err(error) => {
                let whole_spec = error.message.contains("does not define");
                prop_assert!(error.location.is_some() || whole_spec, "{error}");
            }
        }
    }
}
