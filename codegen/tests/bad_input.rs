//! The binary on damaged copies of the fixture, and on awkward folders.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use level_zero_tests::{Outcome, Run, TempDir, build, files, need, program, scratch};

/// The file that a test adds to the fixture. A line that ends in `# here` is the one to report.
const ADDED: &str = "scripts/core/added.yml";
const HEADER: &str = "---\ntype: header\ndesc: Added by a test\nordinal: \"900\"\n";

/// A copy of the fixture, and a place for the output.
struct Case {
    dir: TempDir,
    spec: PathBuf,
    out: PathBuf,
}

impl Case {
    fn new() -> Self {
        let fixture = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixture/v1.2.0");
        let dir = scratch();
        let (spec, out) = (dir.path().join("v1.2.0"), dir.path().join("out"));
        for (file, bytes) in contents(&fixture) {
            write(&spec.join(file), bytes);
        }
        Self { dir, spec, out }
    }

    /// Adds documents, and returns the place that is marked in them, as `file:line`.
    fn add(&self, yaml: &str) -> String {
        let text = format!("{HEADER}---{yaml}\n");
        write(&self.spec.join(ADDED), &text);
        let marked = text.lines().position(|line| line.ends_with("# here"));
        format!("added.yml:{}", marked.map_or(0, |index| index + 1))
    }

    fn codegen(&self) -> Run {
        let run = Run::new(env!("CARGO_BIN_EXE_level-zero-codegen"));
        let run = run.timeout(Duration::from_secs(20));
        run.arg("--out").arg(&self.out)
    }

    fn run(&self) -> Outcome {
        self.codegen().arg("--spec").arg(&self.spec).output()
    }

    #[track_caller]
    fn generate(&self) -> BTreeMap<PathBuf, String> {
        let outcome = self.run();
        assert!(outcome.status.success(), "{outcome}");
        contents(&self.out)
    }

    #[track_caller]
    fn assert_refused(&self, outcome: &Outcome, words: &[&str]) {
        assert_eq!(outcome.status.code(), Some(1), "{outcome}");
        assert_says(outcome, words);
        let left: Vec<_> = self.dir.path().read_dir().unwrap().collect();
        assert_eq!(left.len(), 1, "something was written: {left:?}");
    }
}

fn write(path: &Path, bytes: impl AsRef<[u8]>) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, bytes).unwrap();
}

fn contents(dir: &Path) -> BTreeMap<PathBuf, String> {
    let read = |file: PathBuf| (file.clone(), fs::read_to_string(dir.join(file)).unwrap());
    files(dir).into_iter().map(read).collect()
}

/// Each of `words` must be on stderr, and not as the start of a longer number.
#[track_caller]
fn assert_says(outcome: &Outcome, words: &[&str]) {
    for word in words {
        let mut rests = outcome.stderr.split(word).skip(1);
        let whole = rests.any(|rest| !rest.starts_with(|next: char| next.is_ascii_digit()));
        assert!(whole, "`{word}` is missing: {outcome}");
    }
}

#[track_caller]
fn assert_refused(yaml: &str, cause: &[&str]) {
    let case = Case::new();
    let place = case.add(yaml);
    case.assert_refused(&case.run(), &[cause, &[&place]].concat());
}

/// A struct on one line, with one member.
fn record(name: &str, ty: &str, member: &str) -> String {
    let member = format!("{{type: '{ty}', name: '{member}', desc: '[in] a member'}}");
    format!("\n{{type: struct, desc: A struct, name: '{name}', members: [{member}]}}")
}

#[test]
fn an_empty_struct_by_value_is_refused() {
    let holder = record("$x_added_t", "$x_empty_t", "inner");
    let yaml = format!("{holder} # here\n---\n{{type: struct, name: $x_empty_t}}");
    assert_refused(&yaml, &["inner", "ze_empty_t"]);
}

#[test]
fn a_sound_addition_is_generated() {
    let case = Case::new();
    case.add(&record("$x_added_t", "$x_added_t*", "pOther"));
    assert!(
        case.generate()
            .values()
            .any(|text| text.contains("ze_added_t"))
    );
}

#[test]
fn broken_yaml_is_refused() {
    assert_refused("\ntype: struct\nname: a: b # here", &["YAML"]);
    assert_refused(
        "\ntype: struct\nname: *nowhere # here",
        &["YAML", "nowhere"],
    );
}

#[test]
fn text_that_is_not_utf8_is_refused() {
    let case = Case::new();
    write(&case.spec.join(ADDED), b"---\ntype: header\ndesc: \xff\n");
    case.assert_refused(&case.run(), &["added.yml:3", "UTF-8"]);
}

#[test]
fn an_unknown_type_is_refused_at_its_use() {
    let cause = ["unknown type", "nowhere_t"];
    let member = "
type: struct
desc: A struct
name: $x_added_t
members:
  - {type: uint32_t, name: first, desc: '[in] known'}
  - {type: $x_nowhere_t, name: second, desc: '[in] unknown'} # here";
    assert_refused(member, &cause);
    let parameter = "
type: function
desc: A function
class: $x
name: Added
params:
  - {type: 'const $x_nowhere_t*', name: pDesc, desc: '[in] unknown'} # here";
    assert_refused(parameter, &cause);
    let typedef = "\n{type: typedef, desc: A name, name: $x_added_t, value: $x_nowhere_t} # here";
    assert_refused(typedef, &cause);
}

#[test]
fn an_unknown_array_length_is_refused() {
    let yaml = record("$x_added_t", "char", "name[$X_NOWHERE]") + " # here";
    assert_refused(&yaml, &["NOWHERE"]);
}

#[test]
fn a_duplicate_is_refused() {
    let function = "\n{type: function, desc: A function, class: $x, name: Added, params: []}";
    let constant = "\n{type: macro, desc: A constant, name: $X_ADDED, value: '1'}";
    let record = record("$x_added_t", "uint32_t", "size");
    for (yaml, name) in [
        (&*record, "added_t"),
        (function, "Added"),
        (constant, "ADDED"),
    ] {
        assert_refused(&format!("{yaml}\n---{yaml} # here"), &[name, "duplicate"]);
    }
}

#[test]
fn a_duplicate_inside_an_item_is_refused() {
    let entry = "{type: uint32_t, name: again, desc: '[in] a number'}";
    for (head, entry) in [
        ("type: struct\nname: $x_added_t\nmembers", entry),
        ("type: function\nclass: $x\nname: Added\nparams", entry),
        (
            "type: enum\nname: $x_added_t\netors",
            "{name: AGAIN, desc: A value}",
        ),
    ] {
        let yaml = format!("\ndesc: An item\n{head}:\n  - {entry}\n  - {entry} # here");
        assert_refused(&yaml, &["duplicate"]);
    }
}

#[test]
fn a_type_that_holds_itself_is_refused() {
    let cause = ["added_t", "itself"];
    for member in ["inner", "inner[2]"] {
        let yaml = record("$x_added_t", "$x_added_t", member) + " # here";
        assert_refused(&yaml, &cause);
    }
    let typedef = "\n{type: typedef, desc: A name, name: $x_added_t, value: $x_added_t} # here";
    assert_refused(typedef, &cause);

    // Either struct is a fair place to report.
    let case = Case::new();
    let first = record("$x_added_t", "$x_added_other_t", "other");
    let second = record("$x_added_other_t", "$x_added_t", "back");
    case.add(&format!("{first}\n---{second}"));
    case.assert_refused(&case.run(), &["added.yml", "itself"]);
}

#[test]
fn a_name_that_is_no_identifier_is_refused() {
    for name in [
        "two words",
        "9lives",
        "a; fn evil() {}",
        "../up",
        "naïve",
        "",
    ] {
        for yaml in [
            record(name, "uint32_t", "size"),
            record("$x_added_t", "uint32_t", name),
            format!("\n{{type: macro, desc: A constant, name: '{name}', value: '1'}}"),
        ] {
            assert_refused(&(yaml + " # here"), &["identifier"]);
        }
    }
}

#[test]
fn names_that_only_rust_rejects_still_compile() {
    let case = Case::new();
    let words = "type self Self crate fn gen params result None _1 maxSize max_size".split(' ');
    let field = |word| format!("{{type: uint32_t, name: {word}, desc: '[in] a number'}}");
    let fields = words.map(field).collect::<Vec<_>>().join(", ");
    case.add(&format!(
        "
{{type: struct, desc: A struct, name: $x_added_t, members: [{fields}]}}
---
{{type: function, desc: A function, class: $x, name: Match, params: [{fields}]}}
---
{{type: enum, desc: An enum, name: $x_self_t, etors: [{{name: 2D, desc: A value}}]}}"
    ));
    // The last two types would both be `AddedB`, and the last two files `two_words.rs`.
    for (stem, name) in [
        ("mod", "mod"),
        ("ze", "ze"),
        ("3d", "3d"),
        ("two-words", "added_b"),
        ("twoWords", "addedB"),
    ] {
        let record = record(&format!("$x_{name}_t"), "uint32_t", "size");
        let file = case.spec.join(format!("scripts/core/{stem}.yml"));
        write(&file, format!("{HEADER}---{record}"));
    }
    case.generate();
    build::cargo()
        .args(["check", "--features=level-zero-sys/link"])
        .dir(case.out.join("api"))
        .env("CARGO_TARGET_DIR", case.dir.path().join("target"))
        .success();
}

#[test]
fn an_alias_bomb_is_refused() {
    let mut yaml = String::from("\n{type: struct, a0: &a0 [x, x]");
    for level in 1..40 {
        let below = format!("*a{}, ", level - 1).repeat(9);
        yaml += &format!(", a{level}: &a{level} [{below}]");
    }
    assert_refused(&(yaml + "} # here"), &["alias"]);
}

#[test]
fn deep_nesting_is_refused() {
    let depth = 100_000;
    let flow = format!("{}{}", "[".repeat(depth), "]".repeat(depth));
    assert_refused(&format!("\ntype: struct\ndesc: {flow} # here"), &["nest"]);
    let block = "- ".repeat(depth);
    assert_refused(&format!("\ndesc:\n  {block}x # here"), &["nest"]);
}

#[test]
fn deep_nesting_inside_a_string_is_refused() {
    let depth = 100_000;
    let pointer = format!("void{}", "*".repeat(depth));
    assert_refused(&(record("$x_added_t", &pointer, "p") + " # here"), &[]);
    let value = format!("{}1{}", "(".repeat(depth), ")".repeat(depth));
    let etors = format!("[{{name: A, desc: A value, value: '{value}'}}]");
    let yaml = format!("\n{{type: enum, desc: An enum, name: $x_added_t, etors: {etors}}} # here");
    assert_refused(&yaml, &[]);
}

#[test]
fn a_refusal_leaves_earlier_output_as_it_was() {
    let case = Case::new();
    let before = case.generate();
    case.add(&record("$x_added_t", "$x_nowhere_t", "size"));
    assert_eq!(case.run().status.code(), Some(1));
    assert!(contents(&case.out) == before);
}

#[test]
fn a_wrong_folder_says_what_was_looked_for() {
    let case = Case::new();
    for wrong in ["scripts/core", "absent"] {
        let outcome = case
            .codegen()
            .arg("--spec")
            .arg(case.spec.join(wrong))
            .output();
        case.assert_refused(&outcome, &[wrong, "looked for", "*.yml"]);
    }
}

#[test]
fn an_unknown_key_or_document_type_is_only_a_warning() {
    let case = Case::new();
    let known = "\ntype: macro\ndesc: A constant\nname: $X_ADDED\nvalue: '1'";
    case.add(known);
    let expected = case.generate();
    for (more, word) in [
        ("\ncolour: blue # here", "colour"),
        ("\n---\ntype: gadget # here\nname: $x_gadget_t", "gadget"),
    ] {
        let place = case.add(&format!("{known}{more}"));
        let outcome = case.run();
        assert!(outcome.status.success(), "{outcome}");
        assert_says(&outcome, &["warning", word, &place]);
        assert!(contents(&case.out) == expected);
    }
}

#[test]
fn a_file_that_adds_nothing_is_a_warning() {
    let (case, clean) = (Case::new(), Case::new().generate());
    let handle = "type: handle\nname: $x_added_handle_t\n";
    for (name, text) in [("a.yml", ""), ("b.yaml", handle), ("c.YML", handle)] {
        write(&case.spec.join("scripts/core").join(name), text);
    }
    assert_says(
        &case.run(),
        &[
            "defines nothing\n  --> core/a.yml:1",
            "left out\n  --> core/b.yaml:1",
            "left out\n  --> core/c.YML:1",
        ],
    );
    assert!(contents(&case.out) == clean);
}

#[test]
fn a_snapshot_may_have_its_extension_in_capitals() {
    let case = Case::new();
    let stored = case.dir.path().join("SNAPSHOT.JSON");
    write(&stored, include_str!("samples/snapshot-1.json"));
    case.codegen().arg("--spec").arg(stored).success();
    assert!(case.out.join("sys/src/ze/widget.rs").exists());
}

#[test]
fn crlf_and_a_byte_order_mark_change_nothing() {
    let case = Case::new();
    for (file, text) in contents(&case.spec) {
        let text = text.replace("\r\n", "\n").replace('\n', "\r\n");
        write(&case.spec.join(file), format!("\u{feff}{text}"));
    }
    assert!(case.generate() == Case::new().generate());
}

#[test]
fn stale_output_goes_and_foreign_files_stay() {
    let case = Case::new();
    case.add(&record("$x_added_t", "uint32_t", "size"));
    assert!(
        case.generate()
            .contains_key(Path::new("sys/src/ze/added.rs"))
    );

    let mut expected = Case::new().generate();
    for file in [
        "notes.txt",
        "sys/build.rs",
        "sys/src/ze/mine.rs",
        "api/src/own/mod.rs",
    ] {
        write(&case.out.join(file), "// Mine.\n");
        expected.insert(file.into(), "// Mine.\n".into());
    }
    fs::remove_file(case.spec.join(ADDED)).unwrap();
    let found = case.generate();
    assert_eq!(
        Vec::from_iter(found.keys()),
        Vec::from_iter(expected.keys())
    );
    assert!(found == expected);
}

#[test]
fn a_foreign_file_in_the_way_is_not_overwritten() {
    let case = Case::new();
    write(&case.out.join("sys/src/lib.rs"), "// Mine.\n");
    let before = contents(&case.out);
    let outcome = case.run();
    assert_eq!(outcome.status.code(), Some(1), "{outcome}");
    assert_says(&outcome, &["lib.rs"]);
    assert!(contents(&case.out) == before);
}

#[test]
fn wrong_usage_exits_with_2() {
    let case = Case::new();
    for args in [["--api-version", "one"], ["--colour", "blue"]] {
        assert_eq!(case.codegen().args(args).output().status.code(), Some(2));
    }
}

#[test]
fn a_git_url_gives_the_spec_at_the_tag() {
    let git = need!(program("git"));
    let case = Case::new();
    let git = Run::new(git)
        .dir(&case.spec)
        .env("GIT_CONFIG_GLOBAL", case.dir.path().join("absent"))
        .args(["-c", "user.name=test", "-c", "user.email=test@example.com"]);
    let git = |line: &str| git.clone().args(line.split(' ')).success();
    for line in ["init", "add .", "commit -m tagged", "tag v1.2.0"] {
        git(line);
    }
    case.add(&record("$x_added_t", "uint32_t", "size"));
    git("add .");
    git("commit -m later");

    let url = format!("file://{}", case.spec.display());
    let at = |tag| case.codegen().args(["--spec", &url, "--tag", tag]);
    case.assert_refused(&at("v1.99").output(), &["v1.99"]);
    at("v1.2.0").success();
    assert!(contents(&case.out) == Case::new().generate());
}
