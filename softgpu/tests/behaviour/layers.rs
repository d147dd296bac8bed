//! The crate's imports point one way.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

type Imports = BTreeMap<String, BTreeSet<String>>;

/// For each module in `dir`, the siblings that it names after `prefix`.
fn imports(dir: &Path, prefix: &str) -> Imports {
    let mut all = Imports::new();
    for file in level_zero_tests::files(dir) {
        let first = Path::new(file.iter().next().unwrap()).file_stem().unwrap();
        let named = all.entry(first.to_str().unwrap().into()).or_default();
        let text = fs::read_to_string(dir.join(&file)).unwrap();
        for line in text.lines().filter(|it| !it.trim().starts_with("//")) {
            for rest in line.split(prefix).skip(1) {
                let is_in_name = |it: &char| it.is_alphanumeric() || *it == '_';
                named.insert(rest.chars().take_while(is_in_name).collect());
            }
        }
        named.remove(first.to_str().unwrap());
    }
    all
}

/// The modules that are in a cycle, or that import one.
fn tangled(mut imports: Imports) -> Vec<String> {
    loop {
        let before = imports.clone();
        imports.retain(|_, named| named.iter().any(|it| before.contains_key(it)));
        if imports.len() == before.len() {
            return imports.into_keys().collect();
        }
    }
}

#[test]
fn no_modules_import_each_other() {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let mut layers = imports(&source, "crate::");
    assert_eq!(tangled(layers.clone()), [""; 0]);
    for layer in layers.keys().filter(|it| source.join(it).is_dir()) {
        assert_eq!(tangled(imports(&source.join(layer), "super::")), [""; 0]);
    }

    // The check can fail.
    layers.get_mut("engine").unwrap().insert("api".into());
    assert!(tangled(layers).contains(&"engine".into()));
}
