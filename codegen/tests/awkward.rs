//! Releases that are valid, and unlike any so far.

use std::fs;
use std::path::Path;

use level_zero_codegen::generate;
use level_zero_spec::{Count, Item, Kind, Model, Options, Ownership, Role, Snapshot, read};
use level_zero_tests::{build, files, scratch};

/// The fixture with two more files, of which one is empty. They sort before all others.
fn with(yaml: &str) -> Model {
    let fixture = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixture/v1.2.0");
    let dir = scratch();
    let spec = dir.path().join("v1.2.0");
    for file in files(&fixture) {
        fs::create_dir_all(spec.join(&file).parent().unwrap()).unwrap();
        fs::copy(fixture.join(&file), spec.join(file)).unwrap();
    }
    fs::write(spec.join("scripts/core/added.yml"), yaml).unwrap();
    fs::write(spec.join("scripts/core/blank.yml"), "").unwrap();
    let reading = read(&spec, &Options::default()).unwrap();
    let warnings: Vec<_> = reading.warnings.iter().map(|it| &it.message).collect();
    assert_eq!(warnings, ["this file defines nothing"]);
    Model::new(reading.snapshot).unwrap()
}

fn awkward() -> Model {
    with(include_str!("samples/awkward.yml"))
}

#[test]
fn an_awkward_release_compiles_without_warnings_and_its_wrappers_work() {
    let dir = scratch();
    generate(&awkward()).write(dir.path()).unwrap();
    let outcome = build::cargo()
        .args(["test", "--offline", "--test=wrappers"])
        .dir(dir.path().join("api"))
        .env("CARGO_TARGET_DIR", dir.path().join("target"))
        .env("CARGO_ENCODED_RUSTFLAGS", "-Dwarnings")
        .success();
    assert!(outcome.stdout.contains("zeClassless ... ok"), "{outcome}");
}

#[test]
fn a_length_may_be_an_expression_over_a_later_files_macro() {
    let model = awkward();
    let members = model.get("ze_copy_t").unwrap().fields().iter();
    let lengths = members.map(|it| model.length(it.length.as_ref()?));
    assert_eq!(lengths.collect::<Vec<_>>(), [Some(9), Some(17)]);
}

#[test]
fn a_params_struct_gives_way_to_a_struct_of_the_spec() {
    let model = awkward();
    let params = model.derived(Role::Params, "zeRatio").unwrap();
    assert_eq!(params.name, "ze_ratio_call_params_t");
}

#[test]
fn a_class_that_starts_like_a_verb_still_creates() {
    let model = awkward();
    let handle = &model.get("zeEnumeratorCreate").unwrap().fields()[0];
    assert_eq!(handle.ownership, Some(Ownership::Creates));
}

#[test]
fn a_structure_type_finds_its_struct_despite_a_slip_in_its_description() {
    let model = with(
        "{type: enum, name: $s_structure_type_t, etors: [{name: LID, desc: $s_lidd_t, value: '7'}]}
---
{type: struct, name: $s_lid_t, base: $x_base_desc_t}",
    );
    let Kind::Struct(lid) = &model.get("zes_lid_t").unwrap().kind else {
        panic!("it is a struct");
    };
    assert_eq!(lid.stypes, ["ZES_STRUCTURE_TYPE_LID"]);
}

#[test]
fn a_newer_struct_that_an_older_function_uses_keeps_its_first_members() {
    let model = with(
        "{type: function, name: Early, params: [{type: $x_late_t*, name: late}]}
---
type: struct
name: $x_late_t
version: '1.5'
members: [{type: int, name: a, version: '1.5'}, {type: int, name: b, version: '1.6'}]",
    );
    let members = model.get("ze_late_t").unwrap().fields().iter();
    assert_eq!(members.map(|it| &it.name).collect::<Vec<_>>(), ["a"]);
}

#[test]
fn a_range_may_hold_any_kind_of_space() {
    let model = with(
        r#"type: function
name: Sum
params: [{type: int, name: n}, {type: int*, name: p, desc: "[range(0,\u00a0n\t)]"}]"#,
    );
    let count = &model.get("zeSum").unwrap().fields()[1].count;
    assert_eq!(*count, Some(Count::Value("n".to_owned())));
}

#[test]
fn the_spec_may_take_over_a_name_of_an_overlay() {
    let model = with(
        "{type: function, name: IntelGetDriverVersionString}
---
{type: macro, name: ZEX_COUNTER_BASED_EVENT_FLAG_IMMEDIATE, value: '5'}",
    );
    assert!(model.slot("zeIntelGetDriverVersionString").is_some());
    let value = model.value("ZEX_COUNTER_BASED_EVENT_FLAG_IMMEDIATE");
    assert_eq!(value, Some(5));
}

fn pinned(name: &str) -> Item {
    let model = Model::new(Snapshot::pinned().unwrap()).unwrap();
    model.get(name).unwrap().clone()
}

#[test]
fn an_ipc_handle_holds_bytes_and_a_device_name_text() {
    assert!(!pinned("ze_ipc_mem_handle_t").fields()[0].is_fixed_string());
    let device = pinned("ze_device_properties_t");
    assert!(device.fields().last().unwrap().is_fixed_string());
}

#[test]
fn the_core_successor_of_an_extension_is_no_part_of_it() {
    let extension = |suffix| pinned(&format!("zeCommandListImmediateAppend{suffix}")).extension;
    assert!(extension("CommandListsExp").is_some());
    assert_eq!(extension("CommandListsWithParameters"), None);
    assert!(pinned("zesPowerGetLimitsExt2").extension.is_some());
}
