//! `cargo xtask coverage`, against counts that owe nothing to the project's reader.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;
use std::sync::LazyLock;

use level_zero_tests::build::{self, Artefact};
use level_zero_tests::{Run, files, need, spec, stack};
use serde_json::{Value, json};

const SECTIONS: [(&str, &str); 4] = [
    ("core", "ze"),
    ("tools", "zet"),
    ("sysman", "zes"),
    ("runtime", "zer"),
];

static COVERAGE: LazyLock<Value> =
    LazyLock::new(|| serde_json::from_str(&xtask().arg("--json").success().stdout).unwrap());

fn xtask() -> Run {
    Run::new(build::debug(Artefact::Bin("xtask"))).arg("coverage")
}

fn functions() -> impl Iterator<Item = (&'static str, &'static Value)> {
    let rows = COVERAGE["functions"].as_array().unwrap().iter();
    rows.map(|row| (row["name"].as_str().unwrap(), row))
}

fn names_with(key: &str) -> BTreeSet<String> {
    let rows = functions().filter(|(_, row)| row[key] == true);
    rows.map(|(name, _)| name.to_owned()).collect()
}

fn version(text: &str) -> Vec<u32> {
    text.split('.').map(|it| it.parse().unwrap()).collect()
}

/// The unindented `key: value` lines of each document in a section.
fn documents(section: &Path) -> Vec<BTreeMap<String, String>> {
    let mut documents = vec![BTreeMap::new()];
    let is_yaml = |file: &&std::path::PathBuf| file.extension().is_some_and(|it| it == "yml");
    for file in files(section).iter().filter(is_yaml) {
        for line in fs::read_to_string(section.join(file)).unwrap().lines() {
            if line.starts_with("---") {
                documents.push(BTreeMap::new());
            } else if let Some((key, value)) = line.split_once(':') {
                let value = value.trim().trim_matches('"').to_owned();
                documents.last_mut().unwrap().insert(key.to_owned(), value);
            }
        }
    }
    documents
}

#[test]
fn all_that_the_yaml_has_is_bound_and_wrapped() {
    let release = COVERAGE["spec"].as_str().unwrap();
    let scripts = need!(spec::release(release)).join("scripts");
    let mut names = BTreeSet::new();
    for (section, prefix) in SECTIONS {
        let mut documents = documents(&scripts.join(section));
        documents.retain(|it| {
            it.get("version")
                .is_none_or(|it| version(it) <= version(release))
        });
        let of_kind = |kind| {
            let all = documents.iter();
            all.filter(move |it| it.get("type").is_some_and(|it| it == kind))
        };
        for kind in ["function", "struct", "union", "enum", "handle"] {
            let count = of_kind(kind).count();
            assert_eq!(
                COVERAGE["namespaces"][prefix][format!("{kind}s")],
                json!({ "spec": count, "bound": count }),
                "{kind}s of {section}"
            );
        }
        names.extend(of_kind("function").map(|it| {
            let class = it.get("class").map_or("", |class| &class[2..]);
            format!("{prefix}{class}{}", it["name"])
        }));
    }
    assert_eq!(functions().count(), names.len());
    assert_eq!(names_with("bound"), names);
    assert_eq!(names_with("wrapped"), names);
}

fn header(dir: &Path, name: &str) -> String {
    fs::read_to_string(dir.join(name)).unwrap()
}

/// Intel's headers put a function's name on the line after its return type.
fn exported(header: &str) -> Vec<String> {
    let pairs = header.lines().zip(header.lines().skip(1));
    let exports = pairs.filter(|(line, _)| line.starts_with("ZE_APIEXPORT"));
    let names = exports.map(|(_, line)| line.split('(').next().unwrap().to_owned());
    names.collect()
}

/// Only a pin that has moved past the headers may have names that the headers lack.
#[track_caller]
fn assert_covers_headers(ours: &BTreeSet<String>, theirs: &BTreeSet<String>) {
    assert!(theirs.len() > 200, "{theirs:?}");
    assert_eq!(theirs - ours, BTreeSet::new(), "only in the headers");
    if version(&spec::pinned()) <= version(spec::OF_HEADERS) {
        assert_eq!(ours - theirs, BTreeSet::new(), "not in the headers");
    }
}

/// The type of each member of a struct.
fn members<'a>(header: &'a str, name: &str) -> Vec<&'a str> {
    let (_, body) = header
        .split_once(&format!("typedef struct _{name}\n"))
        .expect(name);
    let body = body.lines().skip(1).take_while(|it| !it.starts_with('}'));
    body.filter_map(|it| it.split_whitespace().next()).collect()
}

#[test]
fn every_function_of_intels_headers_is_wrapped_and_has_their_slot() {
    let dir = need!(stack::headers());
    let all = |suffix| {
        SECTIONS
            .map(|(_, it)| header(&dir, &format!("{it}_{suffix}.h")))
            .concat()
    };
    let theirs = BTreeSet::from_iter(exported(&all("api")));
    assert_covers_headers(&names_with("wrapped"), &theirs);

    let tables = all("ddi");
    for (name, row) in functions().filter(|(name, _)| theirs.contains(*name)) {
        let (prefix, stem) = name.split_at(name.find(char::is_uppercase).unwrap());
        let slots = members(&tables, row["table"].as_str().unwrap());
        let slot = row["slot"].as_u64().unwrap() as usize;
        assert_eq!(slots[slot], format!("{prefix}_pfn{stem}_t"));
    }
}

#[test]
fn zel_reaches_what_the_loader_can_register() {
    let dir = need!(stack::headers());
    let register = |name: String| {
        let stem = name.trim_start_matches(char::is_lowercase);
        format!("zelTracer{stem}RegisterCallback")
    };
    let ours: BTreeSet<_> = names_with("zel").into_iter().map(register).collect();
    let mut theirs = exported(&header(&dir, "layers/zel_tracing_register_cb.h"));
    theirs.retain(|name| name.ends_with("RegisterCallback"));
    assert_eq!(names_with("zel").len(), ours.len());
    assert_covers_headers(&ours, &BTreeSet::from_iter(theirs));
}

#[test]
fn zet_reaches_what_the_callback_table_holds() {
    let api = header(&need!(stack::headers()), "ze_api.h");
    let classes = members(&api, "ze_callbacks_t").into_iter();
    let callbacks = classes.flat_map(|class| members(&api, class));
    let names = callbacks.map(|it| it.replace("_pfn", "").replace("Cb_t", ""));
    assert_eq!(names_with("zet"), names.collect());
}

#[test]
fn a_row_has_the_documented_form() {
    let name = "zeCommandListAppendLaunchKernelWithArguments";
    let expected = json!({
        "name": name, "namespace": "ze", "since": "1.14",
        "table": "ze_command_list_dditable_t", "slot": 37,
        "bound": true, "wrapped": true, "zel": true, "zet": false, "method": "unsafe",
    });
    assert_eq!(functions().find(|it| it.0 == name).unwrap().1, &expected);
}

#[test]
fn every_function_is_a_method_or_a_drop() {
    let table = xtask().success().stdout;
    let mut counted = 0;
    for (label, kind, example) in [
        ("  safe method", "safe", "zesPowerGetEnergyCounter"),
        ("  unsafe method", "unsafe", "zeCommandListAppendBarrier"),
        ("  called on drop", "drop", "zeContextDestroy"),
    ] {
        let names: Vec<_> = functions()
            .filter(|it| it.1["method"] == kind)
            .map(|it| it.0)
            .collect();
        assert!(names.contains(&example), "{example}");
        let line = table.lines().find(|it| it.starts_with(label)).unwrap();
        assert!(line.ends_with(&format!(" {}", names.len())), "{table}");
        counted += names.len();
    }
    assert_eq!(counted, functions().count());
}

#[test]
fn the_table_counts_the_rows_of_the_json() {
    let table = xtask().success().stdout;
    for key in ["bound", "wrapped", "zel", "zet"] {
        let line = table.lines().skip(1).find(|it| it.contains(key)).unwrap();
        let figures = line.split_whitespace().filter_map(|it| it.parse().ok());
        let counts = SECTIONS.map(|(_, prefix)| {
            let rows = functions().filter(|(_, row)| row["namespace"] == prefix);
            rows.filter(|(_, row)| row[key] == true).count()
        });
        let expected = [&counts[..], &[counts.iter().sum()]].concat();
        assert_eq!(figures.collect::<Vec<usize>>(), expected, "{table}");
    }
}
