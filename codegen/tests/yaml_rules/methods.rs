//! The methods that the rules give to functions that no release has.

use level_zero_spec::Model;

use crate::Spec;

const CUP: &str = "{type: $x_cup_handle_t, name: hCup, desc: '[in]'}";
const ANY_THREAD: &str = "details: ['It may be called from simultaneous threads.']";

/// The fixture with a class `Cup`, and these functions of it: each a name, further keys, and further parameters.
fn model(functions: &[(&str, &str, &str)]) -> Model {
    let mut documents = vec![
        "{type: handle, name: $x_cup_handle_t}".to_owned(),
        "{type: struct, name: $x_straw_t, members: [{type: 'void*', name: pEnd}]}".to_owned(),
        "{type: function, class: $xCup, name: Create, params: [{type: '$x_cup_handle_t*', name: phCup, desc: '[out]'}]}".to_owned(),
        format!("{{type: function, class: $xCup, name: Destroy, params: [{CUP}]}}"),
    ];
    for (name, keys, params) in functions {
        documents.push(format!(
            "{{type: function, class: $xCup, name: {name}, params: [{CUP}, {params}], {keys}}}"
        ));
    }
    Spec::with(&documents.iter().map(String::as_str).collect::<Vec<_>>()).model()
}

/// The file of the class, on one line.
fn cup(functions: &[(&str, &str, &str)]) -> String {
    let files = level_zero_codegen::compute(&model(functions)).unwrap();
    let (_, text) = files
        .iter()
        .find(|it| it.0.ends_with("/cup_object.rs"))
        .unwrap();
    text.split_whitespace()
        .collect::<Vec<_>>()
        .join(" ")
        .replace("( ", "(")
        .replace(", )", ")")
}

#[track_caller]
fn assert_has(text: &str, parts: &[&str]) {
    parts
        .iter()
        .for_each(|part| assert!(text.contains(part), "no {part:?} in {text}"));
}

#[test]
fn rules_alone_make_only_a_query_with_no_number_safe() {
    let functions = [
        ("GetStatus", ANY_THREAD, ""),
        (
            "GetByte",
            ANY_THREAD,
            "{type: uint64_t, name: address, desc: '[in]'}",
        ),
        ("Smash", ANY_THREAD, ""),
    ];
    assert_has(
        &cup(&functions),
        &[
            "pub fn status(&self) -> Result<()>",
            "pub unsafe fn byte(&self, address: u64)",
            "pub unsafe fn smash(&self)",
        ],
    );
    let reviews = model(&functions).reviews().unwrap();
    let has_row = |name: &str| {
        reviews
            .iter()
            .any(|it| it.to_string().ends_with(&format!("\nzeCup{name}\tsafe")))
    };
    assert_eq!(functions.map(|it| has_row(it.0)), [false, true, true]);
}

#[test]
fn an_unsafe_method_has_its_forms_and_its_reasons() {
    let list = "{type: 'uint32_t*', name: pCount, desc: '[in,out]'}, \
        {type: 'float*', name: pLevels, desc: '[out][optional][range(0, *pCount)]'}";
    let slice = "{type: uint32_t, name: count, desc: '[in]'}, \
        {type: 'const $x_straw_t*', name: pStraws, desc: '[in][range(0, count)]'}, \
        {type: 'const char*', name: call, desc: '[in]'}";
    let straw = "{type: '$x_straw_t*', name: pStraw, desc: '[out]'}";
    let text = cup(&[
        ("GetLevels", ANY_THREAD, list),
        ("Add", ANY_THREAD, slice),
        ("GetStraw", ANY_THREAD, straw),
    ]);
    assert_has(
        &text,
        &[
            "pub unsafe fn levels(&self) -> Result<Vec<f32>>",
            "uses `pLevels` only on the host",
            "pub unsafe fn add(&self, p_straws: &[ze::Straw], call: &str) -> Result<()> { let call_ =",
            "`pStraws` holds a pointer",
            "pub unsafe fn straw(&self, p_straw: *mut ze::Straw)",
        ],
    );
}

#[test]
fn an_unsafe_method_states_the_checks_that_it_skips() {
    let straw = "{type: 'const $x_straw_t*', name: pStraw, desc: '[in]'}";
    let number = "{type: uint32_t, name: sips, desc: '[in]'}";
    let states = |param| cup(&[("Drink", ANY_THREAD, param)]).contains("`pNext` chain, enum value");
    assert_eq!([straw, number].map(states), [true, false]);
}

#[test]
fn results_that_are_no_errors_are_values() {
    let level = "{type: 'float*', name: pLevel, desc: '[out]'}";
    let text = cup(&[
        ("Cool", "returns: [$X_RESULT_NOT_READY]", ""),
        (
            "Measure",
            "returns: [{$X_RESULT_NOT_READY: [pouring]}, $X_RESULT_ERROR_UNKNOWN]",
            level,
        ),
        ("Pour", "returns: [$X_RESULT_WARNING_SPILLED]", level),
    ]);
    assert_has(
        &text,
        &[
            "cool(&self) -> Result<bool>",
            "measure(&self) -> Result<Option<f32>>",
            "pour(&self) -> Result<(ze::Result, f32)>",
        ],
    );
}

#[test]
fn a_newer_function_takes_no_name_and_no_sharing_away() {
    let one_thread = "details: ['It must **not** be called from simultaneous threads with the same cup handle.']";
    let text = cup(&[("GetStatus", one_thread, "")]);
    assert!(
        text.contains("CupHandle, Exclusive)") && !text.contains("in_turn"),
        "{text}"
    );

    let newer = format!("version: '1.2', {one_thread}");
    let text = cup(&[("GetStatus", ANY_THREAD, ""), ("EnumStatus", &newer, "")]);
    assert_has(
        &text,
        &[
            "CupHandle, Shared)",
            "pub fn status(&self) -> Result<()> { let call = Call::safe(self, ApiId::zeCupGetStatus);",
            "pub fn ze_cup_enum_status(&self) -> Result<()> { let call = Call::safe(self, ApiId::zeCupEnumStatus).in_turn();",
        ],
    );
}
