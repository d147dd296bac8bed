//! `cargo xtask diff`, on real releases against gcc's figures, and on edits of an invented one.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use level_zero_tests::build::{self, Artefact};
use level_zero_tests::{Run, abi, files, need, root, scratch, spec, stack};

const FIXTURE: &str = "codegen/tests/fixture/v1.2.0";

fn xtask(command: &str) -> Run {
    Run::new(build::debug(Artefact::Bin("xtask"))).arg(command)
}

fn diff(old: &Path, new: &Path) -> String {
    xtask("diff").args([old, new]).success().stdout
}

/// A line of a diff, with the first words of the headings above it.
#[derive(Debug)]
struct Line<'a> {
    section: &'a str,
    topic: &'a str,
    name: &'a str,
    text: &'a str,
}

fn lines(markdown: &str) -> Vec<Line<'_>> {
    let (mut section, mut topic, mut lines) = ("", "", Vec::new());
    for line in markdown.lines().filter(|line| !line.is_empty()).skip(1) {
        let (mark, rest) = line.split_once(' ').unwrap();
        match mark {
            "##" => section = rest.split(' ').next().unwrap(),
            "###" => topic = rest.split(' ').next().unwrap(),
            _ => {
                let (name, text) = rest[1..].split_once("`: ").expect(line);
                lines.push(Line {
                    section,
                    topic,
                    name,
                    text,
                });
            }
        }
    }
    lines
}

#[test]
fn each_step_between_releases_mirrors_the_step_back() {
    for step in spec::RELEASES.windows(2) {
        let (old, new) = (need!(spec::release(step[0])), need!(spec::release(step[1])));
        let (forth, back) = (diff(&old, &new), diff(&new, &old));
        let (forth, back) = (lines(&forth), lines(&back));
        let added = forth
            .iter()
            .filter(|it| it.section == "Additions" || it.text.starts_with("added"));
        let removed = back.iter().filter(|it| it.text.starts_with("removed"));
        let added: BTreeSet<_> = added.map(|it| it.name).collect();
        assert!(!added.is_empty(), "{step:?}");
        assert_eq!(added, removed.map(|it| it.name).collect(), "{step:?}");
    }
}

#[test]
fn release_1_17_adds_26_functions_and_renumbers_two_flags() {
    let markdown = diff(
        &need!(spec::release("1.16.24")),
        &need!(spec::release("1.17.24")),
    );
    let (breaks, rest) = markdown.split_once("## Additions").unwrap();
    assert!(
        rest.split_once("\n\n")
            .unwrap()
            .1
            .starts_with("### Functions (26)")
    );
    let breaks = lines(breaks);
    let flags = breaks.iter().filter(|it| it.topic == "Enumerators");
    let flags: Vec<_> = flags
        .map(|it| (it.name.rsplit("INPUT_DATA_").next().unwrap(), it.text))
        .collect();
    let expected = [
        ("INT8_PACK4_PER_SIMD_LANE", "value 0x400 → 0x800"),
        ("SCALING_UINT8", "value 0x800 → 0x1000"),
    ];
    assert_eq!(flags, expected);
}

/// The rows of an ABI table by the diff's topic and name, each with its owner and its figures.
type Facts = BTreeMap<(&'static str, String), (String, Vec<String>)>;

fn facts(release: &str) -> Facts {
    let mut facts = Facts::new();
    for row in abi::table(release) {
        let cells: Vec<_> = row.split('\t').collect();
        let owner = cells[1].replace("_flag_t", "_flags_t");
        let is_set = owner
            .split_once('_')
            .is_some_and(|it| it.1.starts_with("dditable_"));
        // What follows by rule is not in the diff. `ze_base_cb_params_t` is the spec's own.
        let is_tracing = owner.ends_with("_params_t") && !owner.contains("_cb_");
        if is_set || is_tracing || owner.starts_with("zel") || owner.ends_with("ProcAddrTable") {
            continue;
        }
        let is_table = owner.ends_with("_dditable_t");
        let member = || format!("{owner}.{}", cells[2]);
        let (topic, name, parent, figures) = match cells[0] {
            "fn" => ("Functions", owner.clone(), "", &cells[2..]),
            "const" => ("Constants", owner.clone(), "", &cells[2..]),
            "struct" if is_table => ("Tables", owner.clone(), "", &[][..]),
            "struct" => ("Structs", owner.clone(), "", &cells[2..]),
            "field" if is_table => ("Slots", member(), "", &cells[3..]),
            "field" => ("Members", member(), &*owner, &cells[3..]),
            "enum" => {
                facts.entry(("Enums", owner.clone())).or_default();
                ("Enumerators", cells[2].to_owned(), &*owner, &cells[3..])
            }
            other => panic!("unknown row {other}"),
        };
        let figures = figures.iter().map(|&it| it.to_owned()).collect();
        facts.insert((topic, name), (parent.to_owned(), figures));
    }
    facts
}

/// The figure that a line gives for the new release, as an ABI table writes it.
fn figure(line: &Line<'_>) -> Option<String> {
    let new = line.text.rsplit("→ ").next().unwrap();
    let word = new
        .trim_start_matches("slot ")
        .split([' ', ',', ';'])
        .next()
        .unwrap();
    Some(match (line.topic, word.strip_prefix("0x")) {
        ("Tables" | "Enums", _) => return None,
        ("Functions", _) => (new.matches('`').count() / 2).to_string(),
        ("Slots", _) => (word.parse::<u64>().unwrap() * 8).to_string(),
        (_, Some(digits)) => u64::from_str_radix(digits, 16).unwrap().to_string(),
        (_, None) => word.trim_matches(['`', '"']).to_owned(),
    })
}

#[test]
fn diffs_agree_with_what_gcc_measures_in_intels_headers() {
    let steps = [["1.15.31", "1.16.24"], ["1.16.24", "1.17.24"]];
    for [from, to] in steps.into_iter().flat_map(|[a, b]| [[a, b], [b, a]]) {
        let (old, new) = (facts(from), facts(to));
        let mut measured = BTreeSet::new();
        for (verb, here, there) in [("added", &new, &old), ("removed", &old, &new)] {
            for (key @ (topic, name), row @ (owner, _)) in here {
                // The line for a whole struct or enum stands for its parts.
                let has_owner = |topic| there.contains_key(&(topic, owner.clone()));
                let is_listed = owner.is_empty() || has_owner("Structs") || has_owner("Enums");
                match there.get(key) {
                    None if is_listed => measured.insert((verb, *topic, name.as_str())),
                    Some(other) if other != row => measured.insert(("changed", topic, name)),
                    _ => false,
                };
            }
        }

        let markdown = diff(&need!(spec::release(from)), &need!(spec::release(to)));
        let mut listed = BTreeSet::new();
        for line in lines(&markdown) {
            let verb = match line.section {
                // The tables have no rows for handles, typedefs and callbacks.
                _ if line.topic == "Types" => continue,
                "Compatible" if !line.text.starts_with("value") => continue,
                "Additions" => "added",
                _ if line.text.starts_with("removed") => "removed",
                _ => "changed",
            };
            listed.insert((verb, line.topic, line.name));
            if let Some((_, figures)) = new.get(&(line.topic, line.name.to_owned())) {
                assert_eq!(figure(&line).as_ref(), figures.first(), "{line:?}");
            }
        }
        let (missed, invented) = (&measured - &listed, &listed - &measured);
        assert!(measured.len() > 20);
        assert!(
            missed.is_empty() && invented.is_empty(),
            "{from} to {to}: missed {missed:?}, invented {invented:?}"
        );
    }
}

/// The diff from the fixture to a copy in which each text is replaced once, one string a line.
fn edited(edits: &[(&str, &str)]) -> Vec<String> {
    let (old, dir) = (root().join(FIXTURE), scratch());
    let (new, mut made) = (dir.path().join("v1.2.1"), 0);
    for file in files(&old) {
        let mut text = fs::read_to_string(old.join(&file))
            .unwrap()
            .replace('\r', "");
        for (from, to) in edits.iter().filter(|_| file.starts_with("scripts/core")) {
            made += usize::from(text.contains(from));
            text = text.replacen(from, to, 1);
        }
        fs::create_dir_all(new.join(&file).parent().unwrap()).unwrap();
        fs::write(new.join(&file), text).unwrap();
    }
    assert_eq!(made, edits.len(), "an edit does not fit the fixture");
    let line = |it: &Line<'_>| format!("{} {}: {}", it.section, it.name, it.text);
    lines(&diff(&old, &new)).iter().map(line).collect()
}

#[test]
fn equal_releases_have_no_lines() {
    assert_eq!(edited(&[]), [""; 0]);
}

#[test]
fn a_longer_array_moves_what_follows_it() {
    let expected = [
        "ABI ze_widget_desc_t: size 56 → 72",
        "ABI ze_widget_desc_t.label: array length 16 → 32",
        "ABI ze_widget_desc_t.size: offset 40 → 56",
        "ABI ze_widget_desc_t.pfnDone: offset 48 → 64",
        "ABI ZE_MAX_LABEL: value 16 → 32",
    ];
    assert_eq!(edited(&[("value: \"16\"", "value: \"32\"")]), expected);
}

#[test]
fn a_change_in_a_nested_type_breaks_its_holder_at_the_same_size() {
    let expected = [
        "ABI ze_widget_size_t.exact: type `double` → `uint64_t`",
        "ABI ze_widget_desc_t.size: the layout of its type `ze_widget_size_t` changed",
    ];
    assert_eq!(edited(&[("type: double", "type: uint64_t")]), expected);
}

#[test]
fn a_typedef_counts_as_what_it_stands_for() {
    let uses = (
        "type: uint32_t\n      name: whole",
        "type: $x_bool_t\n      name: whole",
    );
    let expected = [
        "ABI zesOvenIsHot.pHot: type `ze_bool_t*` (`uint8_t*`) → `ze_bool_t*` (`uint32_t*`)",
        "ABI ze_bool_t: type `uint8_t` → `uint32_t`",
        "Compatible ze_widget_size_t.whole: type `uint32_t` → `ze_bool_t`",
    ];
    assert_eq!(
        edited(&[uses, ("value: uint8_t", "value: uint32_t")]),
        expected
    );
    let narrowed = "ABI ze_widget_size_t.whole: type `uint32_t` → `ze_bool_t` (`uint8_t`)";
    assert_eq!(edited(&[uses])[0], narrowed);
}

#[test]
fn a_union_takes_a_member_that_fits() {
    let edit = (
        "name: exact",
        "name: exact\n    - type: float\n      name: rough[2]",
    );
    assert_eq!(
        edited(&[edit]),
        ["Additions ze_widget_size_t.rough: added, `float[2]` at offset 0"]
    );
}

#[test]
fn an_inserted_parameter_moves_the_others() {
    let edit = (
        "- type: uint32_t*",
        "- type: int\n      name: first\n    - type: uint32_t*",
    );
    let expected = [
        "ABI zeWidgetList.first: added, `int` at position 0",
        "ABI zeWidgetList.pCount: position 0 → 1",
        "ABI zeWidgetList.phWidgets: position 1 → 2",
    ];
    assert_eq!(edited(&[edit]), expected);
}

#[test]
fn names_tags_and_deprecation_are_compatible() {
    let edits = [
        (
            "name: desc\n      desc: \"[in]\"",
            "name: pDesc\n      desc: \"[in,out][optional]\"",
        ),
        (
            "- name: ROUND",
            "- name: ROUND\n      desc: \"[DEPRECATED]\"",
        ),
    ];
    let expected = [
        "Compatible zeWidgetCreate.pDesc: name `desc` → `pDesc`",
        "Compatible zeWidgetCreate.pDesc: direction in → in,out",
        "Compatible zeWidgetCreate.pDesc: optional false → true",
        "Compatible ZE_WIDGET_FLAG_ROUND: status current → deprecated",
    ];
    assert_eq!(edited(&edits), expected);
}

#[test]
fn a_corrected_version_can_move_slots() {
    let expected = [
        "ABI ze_widget_dditable_t.pfnList: slot 2 → 0",
        "ABI ze_widget_dditable_t.pfnCreate: slot 0 → 1",
        "ABI ze_widget_dditable_t.pfnDestroy: slot 1 → 2",
        "Compatible zeWidgetList: since 1.1 → 1.0",
    ];
    assert_eq!(
        edited(&[("name: List\nversion: \"1.1\"", "name: List")]),
        expected
    );
}

#[test]
fn a_renumbered_structure_type_breaks_its_struct() {
    let name = "ZE_STRUCTURE_TYPE_WIDGET_DESC";
    let expected = [
        format!("ABI ze_widget_desc_t: stype `{name} = 1` → `{name} = 2`"),
        format!("ABI {name}: value 1 → 2"),
    ];
    assert_eq!(edited(&[("value: \"0x1\"", "value: \"0x2\"")]), expected);
}

#[test]
fn a_replacement_and_a_base_are_compatible_changes() {
    let key = "name: Create\ndeprecated: {since: '1.1', use: $xWidgetList}\n";
    let polish = "name: $x_widget_polish_ext_desc_t\n";
    let text = format!("{polish}desc: In pNext of $x_widget_desc_t\n");
    let expected = [
        "Compatible zeWidgetCreate: status current → deprecated since 1.1",
        "Compatible zeWidgetCreate: replacement none → `zeWidgetList`",
        "Compatible ze_widget_polish_ext_desc_t: extends none → `ze_widget_desc_t`",
    ];
    assert_eq!(
        edited(&[("name: Create\n", key), (polish, &text)]),
        expected
    );
}

#[test]
fn a_new_function_shows_its_meaning() {
    let class = "type: class\nname: $xWidget\n";
    let clone = "type: function\nclass: $xWidget\nname: CreateTwin\nversion: '1.2'\n\
        params: [{type: $x_widget_handle_t*, name: phTwin, desc: '[out]'}]\n";
    let lines = edited(&[(class, &format!("{clone}---\n{class}"))]);
    let expected = "Additions zeWidgetCreateTwin: takes `phTwin`; since 1.2; \
        meaning: create (phTwin is destroyed by zeWidgetDestroy)";
    assert_eq!(lines[0], expected);
}

#[test]
fn a_string_of_the_spec_stays_text() {
    let edit = (
        "$X_FOREVER\nvalue: \"(~(0ULL))\"",
        "$X_FOREVER\nvalue: '\"`<b>@all\"'",
    );
    let expected = "ABI ZE_FOREVER: value 0xffffffffffffffff → `` \"`<b>@all\" ``";
    assert_eq!(edited(&[edit]), [expected]);
}

#[test]
fn regen_prints_the_diff_against_the_pin() {
    let (fixture, out) = (root().join(FIXTURE), scratch());
    let regen = xtask("regen")
        .arg("--spec")
        .arg(&fixture)
        .arg("--out")
        .arg(out.path());
    let expected = diff(&root().join("spec/data/snapshot.json"), &fixture);
    assert!(expected.contains("- `zeMemFree`: removed\n"));
    assert_eq!(regen.success().stdout, expected);
}

#[test]
fn an_unreadable_release_is_named_and_prints_no_diff() {
    let outcome = xtask("diff")
        .arg(root().join(FIXTURE))
        .arg("nowhere")
        .output();
    assert_eq!((outcome.status.code(), &*outcome.stdout), (Some(1), ""));
    assert!(
        outcome.stderr.contains("in the new release"),
        "{}",
        outcome.stderr
    );
}

#[test]
fn the_workflows_pass_actionlint() {
    let dir = root().join(".github/workflows");
    let actionlint = Run::new(need!(stack::tool("actionlint")));
    actionlint.args(files(&dir)).dir(&dir).success();
}
