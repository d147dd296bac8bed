//! What a struct extends, and what a twin inherits.

use level_zero_spec::{Count, Direction, Model, Version};

use crate::{Spec, extends, output};

fn chainable(name: &str, keys: &str) -> String {
    format!("{{type: struct, name: $x_{name}_t, base: $x_base_desc_t, {keys}}}")
}

fn function(name: &str, params: &[(&str, &str)]) -> String {
    let param = |(ty, name): &(&str, &str)| format!("{{type: '{ty}', name: {name}}}");
    let params = Vec::from_iter(params.iter().map(param)).join(", ");
    format!("{{type: function, class: $x, name: {name}, params: [{params}]}}")
}

/// A model in which `ze_glaze_t` has this text.
fn glaze(text: &str) -> Model {
    let (widget, kiln) = (("$x_widget_desc_t*", "a"), ("$x_kiln_t*", "b"));
    Spec::with(&[
        &chainable("glaze", &format!("details: [\"{text}\"]")),
        &chainable("kiln", ""),
        &function("Fire", &[widget, ("void*", "pNext")]),
        &function("Pair", &[widget, kiln]),
    ])
    .model()
}

#[test]
fn a_struct_extends_what_its_text_names() {
    const WIDGET: &str = "ze_widget_desc_t";
    let cases: [(&str, &[&str]); 16] = [
        (
            "Give it to $xPair in the `pNext` member of $x_widget_desc_t.",
            &[WIDGET],
        ),
        (
            "In pNext of $x_kiln_t, or of ${x}_widget_desc_t",
            &["ze_kiln_t", WIDGET],
        ),
        (
            "In pNext of $x_widget_desc_t to outdo a $x_kiln_t",
            &[WIDGET],
        ),
        (
            "Goes as pNext to $x_widget_desc_t. Use $x_kiln_t instead.",
            &[WIDGET],
        ),
        (
            "Let the pNext of $x_widget_desc_t point at this struct",
            &[WIDGET],
        ),
        ("Goes with $x_widget_desc_t, via its pNext", &[WIDGET]),
        ("Set $x_widget_desc_t.pNext to it", &[WIDGET]),
        ("Extends $x_widget_desc_t through pNext", &[WIDGET]),
        ("Give it to $xWidgetCreate via pNext", &[WIDGET]),
        ("May be passed to $xWidgetCreate", &[WIDGET]),
        ("Goes in the `pNext` parameter of $xFire", &["zeFire"]),
        ("Give it to $xPair via pNext", &[]),
        ("In pNext of $x_glaze_t", &[]),
        ("In pNext of $x_widget_size_t or $x_nowhere_t", &[]),
        ("In pNext of $x_base_desc_t", &[]),
        (
            "Unlike $x_widget_desc_t, it has a colour. It has a pNext.",
            &[],
        ),
    ];
    for (text, bases) in cases {
        assert_eq!(extends(&glaze(text), "ze_glaze_t"), bases, "{text}");
    }
}

#[test]
fn a_base_may_name_its_extension() {
    for text in [
        "For heat, use $x_kiln_t as pNext.",
        "The pNext member of this structure should point to a $x_kiln_t.",
        "Its pNext may point to $x_kiln_t",
        "A $x_kiln_t must hang from the pNext member of $x_glaze_t",
    ] {
        let model = glaze(text);
        assert_eq!(extends(&model, "ze_kiln_t"), ["ze_glaze_t"], "{text}");
        assert_eq!(extends(&model, "ze_glaze_t"), [""; 0], "{text}");
    }
}

#[test]
fn a_function_may_name_what_its_p_next_takes() {
    let fire = "{type: function, class: $x, name: Fire, \
        details: ['Takes a $x_glaze_t, and is faster than a $x_widget_desc_t'], \
        params: [{type: void*, name: pNext, desc: '[in] a $x_kiln_t'}]}";
    let model = Spec::with(&[&chainable("glaze", ""), &chainable("kiln", ""), fire]).model();
    assert_eq!(extends(&model, "ze_glaze_t"), ["zeFire"]);
    assert_eq!(extends(&model, "ze_kiln_t"), ["zeFire"]);
    assert_eq!(extends(&model, "ze_widget_desc_t"), [""; 0]);

    // The function has one `pNext`, so the second struct is pushed onto the first.
    let text = output(&model);
    assert!(text.contains("chainable!(Glaze, extends ze::Kiln);"));
    assert!(text.contains("chainable!(Kiln, extends ze::Glaze);"));
}

#[test]
fn a_base_gives_push_next_unless_it_is_too_new() {
    let text = "desc: In pNext of $x_widget_desc_t or $x_widget_polish_ext_desc_t";
    let spec = Spec::with(&[&chainable("glaze", text)]);
    let both = "chainable!(Glaze, extends ze::WidgetDesc, extends ze::WidgetPolishExtDesc);";
    assert!(output(&spec.model()).contains(both));

    let narrowed = spec.read().unwrap().snapshot.up_to(Version::new(1, 1));
    let old = spec.up_to("1.1");
    assert_eq!(
        narrowed.unwrap().to_json(),
        old.read().unwrap().snapshot.to_json()
    );
    assert!(output(&old.model()).contains("chainable!(Glaze, extends ze::WidgetDesc);"));
}

/// The names here are those of rows in `spec/data`.
#[test]
fn an_ext_twin_inherits_the_rows_of_its_exp_original() {
    let members = "members: [{type: size_t, name: argSize}, {type: const void*, name: pArgValue}]";
    let binary = |name, ty| function(name, &[("size_t*", "pSize"), (ty, "pKernelBinary")]);
    let mut documents = vec![
        binary("KernelGetBinaryExp", "uint8_t*"),
        binary("KernelGetBinaryExt", "uint8_t*"),
        function("EventQueryTimestampsExp", &[("uint64_t*", "pTimestamps")]),
        function("EventQueryTimestampsExt", &[("uint32_t*", "pTimestamps")]),
        chainable("glaze_exp", "desc: In pNext of $x_widget_desc_t"),
        chainable("glaze_ext", ""),
    ];
    for mark in ["exp", "ext"] {
        documents.push(chainable(&format!("mutable_commands_{mark}_desc"), ""));
        documents.push(chainable(
            &format!("mutable_kernel_argument_{mark}_desc"),
            members,
        ));
    }
    let model = Spec::with(&Vec::from_iter(documents.iter().map(String::as_str))).model();
    let last_field = |name| model.get(name).unwrap().fields().last().unwrap();

    let argument = "ze_mutable_kernel_argument_ext_desc_t";
    assert_eq!(
        extends(&model, argument),
        ["ze_mutable_commands_ext_desc_t"]
    );
    assert_eq!(extends(&model, "ze_glaze_ext_t"), ["ze_widget_desc_t"]);
    assert_eq!(
        last_field(argument).count,
        Some(Count::Value("argSize".into()))
    );
    assert!(last_field(argument).optional);

    let twin = last_field("zeKernelGetBinaryExt");
    assert_eq!(twin.count, Some(Count::Behind("pSize".into())));
    assert_eq!(twin.direction, Direction::Out);
    let original = last_field("zeKernelGetBinaryExp");
    assert_eq!(twin.may_be_unreadable(), original.may_be_unreadable());

    // A parameter with another type is another parameter.
    assert_eq!(
        last_field("zeEventQueryTimestampsExp").direction,
        Direction::Out
    );
    assert_eq!(
        last_field("zeEventQueryTimestampsExt").direction,
        Direction::In
    );
    assert!(last_field("zeEventQueryTimestampsExt").may_be_unreadable());
}
