//! `cargo xtask lint` on faulty copies of the fixture, and on real releases.

use std::fs;
use std::path::Path;

use level_zero_tests::{Outcome, Run, files, need, root, scratch, spec};

fn xtask() -> Run {
    Run::new(env!("CARGO_BIN_EXE_xtask"))
}

fn lint() -> Run {
    xtask().arg("lint")
}

fn edited(spec: &Path, release: &str, edits: &[(&str, &str)]) -> Outcome {
    let dir = scratch();
    let copy = dir.path().join(release);
    for file in files(spec) {
        let text = fs::read_to_string(spec.join(&file)).unwrap();
        let edit = |text: String, (from, to): &(&str, &str)| text.replace(from, to);
        fs::create_dir_all(copy.join(&file).parent().unwrap()).unwrap();
        fs::write(copy.join(file), edits.iter().fold(text, edit)).unwrap();
    }
    lint().arg("--spec").arg(copy).output()
}

fn fixture(edits: &[(&str, &str)]) -> Outcome {
    let fixture = root().join("codegen/tests/fixture/v1.2.0");
    edited(&fixture, "v1.2.0", edits)
}

/// The message and the place of each fault. It must have both.
fn faults(outcome: &Outcome) -> Vec<(&str, &str)> {
    assert_eq!(outcome.status.code(), Some(1), "{outcome}");
    let faults = outcome.stdout.split("fault: ").skip(1);
    let faults = faults.map(|it| it.split_once("\n  --> ").expect(it));
    let first_line = faults.map(|(message, rest)| (message, rest.lines().next().unwrap()));
    first_line.collect()
}

#[track_caller]
fn assert_faults(outcome: &Outcome, expected: &[(&str, &str)]) {
    let found = faults(outcome);
    assert_eq!(found.len(), expected.len(), "{outcome}");
    for ((message, place), (words, file)) in found.iter().zip(expected) {
        assert!(message.contains(words) && place == file, "{outcome}");
    }
}

#[test]
fn a_sound_release_passes() {
    let outcome = fixture(&[]);
    assert!(outcome.status.success(), "{outcome}");
    assert_eq!(outcome.stdout, "");
}

#[test]
fn lint_and_regen_list_what_needs_a_person_and_still_pass() {
    let out = scratch();
    let spec = root().join("codegen/tests/fixture/v1.2.0");
    let regen = xtask().args(["regen", "--out"]).arg(out.path());
    for command in [lint(), regen] {
        let outcome = command.arg("--spec").arg(&spec).success();
        let row = "\nze_widget_polish_ext_desc_t\tze_widget_desc_t\tREASON\n";
        assert!(outcome.stderr.contains(row), "{outcome}");
    }
}

#[test]
fn regen_refuses_a_pin_that_is_too_old_for_the_workspace() {
    let (copy, pin) = (scratch(), "spec/data/snapshot.json");
    fs::create_dir_all(copy.path().join("spec/data")).unwrap();
    fs::copy(root().join(pin), copy.path().join(pin)).unwrap();
    let fixture = root().join("codegen/tests/fixture/v1.2.0");
    let regen = xtask().env("XTASK_ROOT", copy.path()).arg("regen");
    for command in [
        regen.clone().arg("--spec").arg(fixture),
        regen.args(["--api-version", "1.16"]),
    ] {
        let outcome = command.output();
        assert_eq!(outcome.status.code(), Some(1), "{outcome}");
        assert!(outcome.stderr.contains("too old"), "{outcome}");
        assert!(outcome.stderr.contains("pass --out"), "{outcome}");
        assert_eq!(files(copy.path()), [Path::new(pin)]);
        let [now, before] = [copy.path(), root()].map(|dir| fs::read(dir.join(pin)).unwrap());
        assert!(now == before);
    }
}

#[test]
fn each_kind_of_fault_is_reported_with_its_line() {
    let cases = [
        (
            (
                "desc: $x_widget_desc_t",
                "desc: $x_widget_polish_ext_desc_t",
            ),
            "`ze_widget_desc_t` has an `stype`, but no structure type",
            "core/widget.yml:34",
        ),
        (
            ("\"0x10001\"", "\"0x1\""),
            "`ze_widget_desc_t` and `ze_widget_polish_ext_desc_t` share the structure type 0x1",
            "core/common.yml:50",
        ),
        (
            ("details:", "detials:"),
            "unknown key `detials`",
            "core/widget.yml:107",
        ),
        (
            ("*pCount)", "*pTotal)"),
            "`phWidgets` runs over `pTotal`",
            "core/widget.yml:59",
        ),
    ];
    for (edit, message, place) in cases {
        assert_faults(&fixture(&[edit]), &[(message, place)]);
    }
}

#[test]
fn a_fatal_fault_does_not_hide_the_readers() {
    let edits = [("details:", "detials:"), ("$x_bool_t*", "$x_truth_t*")];
    let expected = [
        ("unknown key `detials`", "core/widget.yml:107"),
        ("unknown type `ze_truth_t`", "sysman/oven.yml:17"),
    ];
    assert_faults(&fixture(&edits), &expected);
}

const CARD_POWER: &str = "`zesDeviceGetCardPowerDomain` of 1.3 has slot 19";

#[test]
fn the_known_faults_of_a_real_release_are_found() {
    let outcome = lint().arg(need!(spec::release("1.17.24"))).output();
    let expected = [
        ("key `results`", "core/RTAS.yml:768"),
        ("key `results`", "core/RTASBuilder.yml:766"),
        ("key `returns:`", "core/device.yml:1010"),
        ("key `returns:`", "core/device.yml:1059"),
        ("over `pCount`", "core/eventQueryKernelTimestamps.yml:83"),
        ("over `pCount`", "core/eventQueryKernelTimestamps.yml:87"),
        ("DEVICE_UUID` names no struct", "sysman/common.yml:217"),
        (CARD_POWER, "sysman/power.yml:217"),
        ("unknown tag", "tools/concurrentMetricGroup.yml:49"),
    ];
    assert_faults(&outcome, &expected);
}

#[test]
fn a_fault_of_the_pin_points_into_the_snapshot() {
    let outcome = lint().output();
    let faults = faults(&outcome);
    let (_, place) = faults.iter().find(|it| it.0.contains(CARD_POWER)).unwrap();
    let (file, line) = place.rsplit_once(':').unwrap();
    let json = fs::read_to_string(root().join(file)).unwrap();
    let line = json.lines().nth(line.parse::<usize>().unwrap() - 1);
    assert!(line.unwrap().contains("zesDeviceGetCardPowerDomain"));
}

#[test]
fn a_newer_release_is_held_to_the_pins_slots() {
    let create = "class: $xFence\nname: Create\n";
    let first = "class: $xFence\nname: Mend\nordinal: \"0\"\nparams: []\n";
    let edit = format!("{first}---\ntype: function\n{create}");
    let spec = need!(spec::release("1.17.24"));
    let outcome = edited(&spec, "v1.99.0", &[(create, &edit)]);
    let faults = faults(&outcome);
    for words in [
        "`zeFenceMend` is a new slot in the middle of `ze_fence_dditable_t`",
        "`zeFenceReset` moved to slot 5",
    ] {
        let is_it = |it: &(&str, &str)| it.0.contains(words) && it.1.starts_with("core/fence.yml:");
        assert!(faults.iter().any(is_it), "{outcome}");
    }
}
