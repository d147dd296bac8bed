use level_zero_spec::{Kind, Model, Replacement, Version};

use crate::{ADDED, Spec, assert_says, output};

fn function(name: &str, keys: &str) -> String {
    format!("{{type: function, class: $xWidget, name: {name}, {keys}}}")
}

fn status<'a>(model: &'a Model, name: &str) -> (Option<String>, Option<&'a str>) {
    let item = model.get(name).expect(name);
    let since = item.availability.deprecated_since.map(|it| it.to_string());
    assert_eq!(item.availability.deprecated, since.is_some());
    (since, item.replacement.as_ref().map(Replacement::target))
}

fn everywhere() -> Spec {
    Spec::with(&[
        &function("Old", "deprecated: {since: '1.1', use: $xWidgetList}"),
        &function("Odd", "deprecated: {since: '1.2', related: $x_bool_t}"),
        &function("Gone", "deprecated: {since: '1.1', reason: Our own words}"),
        &function(
            "Moved",
            "deprecated: {since: '1.1', use: 'A layer <https://example.com/a#b>'}",
        ),
        "{type: enum, name: $x_hue_t, etors: [{name: RED}, \
            {name: PINK, deprecated: {since: '1.2', use: $X_HUE_RED}}]}",
        "{type: struct, name: $x_box_t, members: [{type: int, name: size}, \
            {type: int, name: width, deprecated: {since: '1.1', use: '$x_box_t::size'}}]}",
    ])
}

#[test]
fn the_key_reaches_the_docs_and_the_tables() {
    let text = output(&everywhere().model());
    for expected in [
        "since 1.0, deprecated in 1.1: use `zeWidgetList`.",
        "| deprecated in 1.1: use `zeWidgetList` |",
        "| deprecated in 1.2: see `ze_bool_t` |",
        "| deprecated in 1.1 |",
        "| deprecated in 1.1: use <https://example.com/a#b> |",
        "`ZE_HUE_PINK`, deprecated in 1.2: use `ZE_HUE_RED`.",
        "`width`: in, deprecated in 1.1: use `ze_box_t.size`.",
        "at(1, 0).deprecated(1, 1).replaced_by(R::zeWidgetList)",
        "at(1, 0).deprecated(1, 2).related_to(R::ze_bool_t)",
        "ZE_HUE_PINK 0x1 at(1, 0).deprecated(1, 2).replaced_by(R::ZE_HUE_RED);",
        "ze_box_t__2esize \"ze_box_t.size\";",
    ] {
        assert!(text.contains(expected), "{expected}");
    }
    assert!(!text.contains("Our own words"));
}

#[test]
fn nothing_is_deprecated_before_its_since() {
    for minor in [0, 1] {
        let whole = everywhere().read().unwrap().snapshot;
        let narrowed = whole.up_to(Version::new(1, minor)).unwrap();
        let read = everywhere().up_to(&format!("1.{minor}")).read().unwrap();
        assert_eq!(narrowed.to_json(), read.snapshot.to_json());
    }
    let model = everywhere().up_to("1.1").model();
    assert_eq!(status(&model, "zeWidgetOdd"), (None, None));
    let Kind::Enum(hue) = &model.get("ze_hue_t").unwrap().kind else {
        panic!()
    };
    assert!(!hue.enumerators[1].availability.deprecated);
}

#[test]
fn a_header_covers_its_items_and_each_points_at_its_twin() {
    let model = Spec::with(&[
        "{type: header, deprecated: {since: '1.2', use: $X_POLISH_EXT_NAME}}",
        &function("RubExp2", "params: []"),
        &function("WaxExp", "params: []"),
        &function("OwnExp", "deprecated: {since: '1.1', use: $xInit}"),
        "{type: enum, name: $x_rub_exp_flags_t, etors: [{name: HARD}]}",
        "{type: header}",
        &function("RubExt", "params: []"),
        &function("OwnExt", "params: []"),
        "{type: enum, name: $x_rub_ext_flags_t, etors: [{name: HARD}]}",
    ])
    .model();
    for (name, since, replacement) in [
        ("zeWidgetRubExp2", "1.2", "zeWidgetRubExt"),
        ("zeWidgetWaxExp", "1.2", "ZE_POLISH_EXT_NAME"),
        ("zeWidgetOwnExp", "1.1", "zeInit"),
        ("ze_rub_exp_flags_t", "1.2", "ze_rub_ext_flags_t"),
    ] {
        let expected = (Some(since.to_owned()), Some(replacement));
        assert_eq!(status(&model, name), expected);
    }
    assert_eq!(status(&model, "zeWidgetRubExt"), (None, None));
    assert_eq!(status(&model, "zeWidgetCreate"), (None, None));
}

#[test]
fn prose_gives_a_replacement_too_and_the_key_overrules_it() {
    let prose = "desc: 'Use $xInit first. @deprecated since 1.1. Please use $xWidgetList().'";
    let both = format!("{prose}, deprecated: {{since: '1.2', reason: None}}");
    let model = Spec::with(&[&function("Old", prose), &function("Both", &both)]).model();
    let old = (Some("1.1".to_owned()), Some("zeWidgetList"));
    assert_eq!(status(&model, "zeWidgetOld"), old);
    assert_eq!(status(&model, "zeWidgetBoth"), (Some("1.2".into()), None));
}

#[test]
fn a_broken_key_is_refused_with_its_line() {
    for (value, words) in [
        ("true", "must be a map"),
        ("[1.1]", "must be a map"),
        ("{use: $xInit}", "`since` is missing"),
        ("{since: soon}", "not a version"),
        ("{since: '1.1', use: [$xInit]}", "`use` must be text"),
    ] {
        let key = format!("deprecated: {value}");
        for document in [
            function("Old", &key),
            format!("{{type: header, {key}}}"),
            format!("{{type: enum, name: $x_hue_t, etors: [{{name: RED, {key}}}]}}"),
            format!("{{type: struct, name: $x_box_t, members: [{{type: int, name: a, {key}}}]}}"),
        ] {
            let error = Spec::with(&["{type: header}", &document]).read();
            assert_says(&error.unwrap_err(), words, ADDED, 2);
        }
    }
}

#[test]
fn a_doubtful_key_is_reported_and_still_deprecates() {
    for (keys, words, replacement) in [
        ("use: $xWidgetLisst", "did you mean `zeWidgetList`", None),
        ("use: 'a */ `b` | c'", "neither a name nor a link", None),
        ("use: 'x <https://a/`|>'", "neither a name nor a link", None),
        ("uses: $xInit", "did you mean `use`", None),
        ("use: $xInit, related: a", "beside `use`", Some("zeInit")),
    ] {
        let key = format!("deprecated: {{since: '1.1', {keys}}}");
        let reading = Spec::with(&[&function("Old", &key)]).read().unwrap();
        let reported = [reading.warnings, reading.faults].concat();
        assert_says(&reported[0], words, ADDED, 1);
        let model = Model::new(reading.snapshot).unwrap();
        let expected = (Some("1.1".to_owned()), replacement);
        assert_eq!(status(&model, "zeWidgetOld"), expected);
    }
    let early = function("Old", "version: '1.2', deprecated: {since: '1.1'}");
    let faults = Spec::with(&[&early]).read().unwrap().faults;
    assert_says(&faults[0], "was added in 1.2", ADDED, 1);
}
