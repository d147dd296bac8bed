//! Inside each of these crates, imports between the top modules point one way.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use level_zero_tests::{files, root};

/// Each top module, and those that its code names through `crate::`.
fn imports(src: &Path) -> BTreeMap<String, BTreeSet<String>> {
    let mut imports = BTreeMap::<_, BTreeSet<_>>::new();
    for file in files(src) {
        let top = Path::new(file.iter().next().unwrap()).file_stem().unwrap();
        let named = imports.entry(top.to_str().unwrap().to_owned()).or_default();
        let text = std::fs::read_to_string(src.join(&file)).unwrap();
        let code = text.split("#[cfg(test)]").next().unwrap();
        let code: String = code
            .lines()
            .filter(|it| !it.trim_start().starts_with("//"))
            .collect();
        for rest in code.replace("$crate::", "").split("crate::").skip(1) {
            let paths = match rest.strip_prefix('{') {
                Some(list) => list.split('}').next().unwrap().split(',').collect(),
                None => vec![rest],
            };
            let first = |path: &str| {
                path.trim()
                    .split(|it: char| !it.is_alphanumeric() && it != '_')
                    .next()
                    .map(String::from)
            };
            named.extend(
                paths
                    .into_iter()
                    .filter_map(first)
                    .filter(|it| !it.is_empty() && top != it.as_str()),
            );
        }
    }
    imports.retain(|top, _| top != "lib" && top != "main");
    imports
}

/// The modules that are left once all that import nothing have been taken away, again and again.
fn in_or_above_a_cycle(mut imports: BTreeMap<String, BTreeSet<String>>) -> Vec<String> {
    loop {
        let left: BTreeSet<_> = imports.keys().cloned().collect();
        imports.retain(|_, named| !named.is_disjoint(&left));
        if imports.len() == left.len() {
            return left.into_iter().collect();
        }
    }
}

#[test]
fn no_crate_has_an_import_cycle() {
    for name in [
        "runtime",
        "compute",
        "tracer/timing",
        "tracer/metrics",
        "tracer/cli",
        "capi/library",
    ] {
        let mut imports = imports(&root().join(name).join("src"));
        // A name that the root only passes on would hide where it comes from.
        let hidden = imports
            .values()
            .flatten()
            .find(|it| !imports.contains_key(*it));
        assert_eq!(hidden, None, "{name}");
        assert_eq!(in_or_above_a_cycle(imports.clone()), [""; 0], "{name}");

        let (top, named) = imports.iter().find(|it| !it.1.is_empty()).unwrap();
        let (top, below) = (top.clone(), named.first().unwrap().clone());
        imports.entry(below).or_default().insert(top.clone());
        assert!(in_or_above_a_cycle(imports).contains(&top), "{name}");
    }
}
