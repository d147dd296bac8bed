use level_zero_spec::{Model, Table, Version};

use crate::{ADDED, Spec, assert_says};

const FILE: &str = "ddi_order.yml";
const ORDER: &str = "\
classes:
  core:
    - {name: $x, ordinal: 10}
    - {name: $xWidget, ordinal: 9}
    - {name: $xUnused, ordinal: 3}
  sysman:
    - {name: $sOven, ordinal: 9}
";
const ANVIL: &str = "{type: function, class: $xAnvil, name: Drop, version: '1.2'}";

fn tables(model: &Model) -> Vec<&str> {
    model.tables().iter().map(|it| it.class.as_str()).collect()
}

#[test]
fn the_ordinals_decide_and_not_the_files_or_the_rows() {
    let implied = ["Global", "Widget", "WidgetExp", "Oven"];
    assert_eq!(tables(&Spec::new().model()), implied);
    let windows = format!("\u{feff}{}", ORDER.replace('\n', "\r\n"));
    for order in [ORDER, &windows] {
        let stated = Spec::new().file(FILE, order).model();
        assert_eq!(tables(&stated), ["Widget", "WidgetExp", "Global", "Oven"]);
    }
}

#[test]
fn a_new_class_needs_no_class_document() {
    let order = ORDER.replace("$xUnused, ordinal: 3", "$xAnvil, ordinal: 11");
    let spec = Spec::with(&[ANVIL]).file(FILE, &order);
    let expected = ["Widget", "WidgetExp", "Global", "Anvil", "Oven"];
    assert_eq!(tables(&spec.model()), expected);

    let narrowed = spec.read().unwrap().snapshot.up_to(Version::new(1, 1));
    let names = |model: Model| Vec::from_iter(model.tables().iter().map(Table::name));
    let narrowed = names(Model::new(narrowed.unwrap()).unwrap());
    assert_eq!(narrowed, names(spec.up_to("1.1").model()));
}

#[test]
fn a_class_that_the_file_lacks_is_refused_at_its_function() {
    let spec = Spec::with(&["{type: header}", ANVIL]).file(FILE, ORDER);
    let error = spec.read().unwrap_err();
    assert_says(&error, "ddi_order.yml lacks the class `$xAnvil`", ADDED, 2);
    assert_says(&error, r#"{ name: "$xAnvil", ordinal: 11 }"#, ADDED, 2);
}

#[test]
fn a_broken_file_is_refused_with_its_line() {
    for (from, to, words, line) in [
        (ORDER, "", "`classes` is missing", 1),
        (ORDER, "- a list", "`classes` is missing", 1),
        (ORDER, "\nclasses: [a]", "must map each section", 2),
        ("classes", "clases", "`classes` is missing", 1),
        ("ordinal: 3}", "ordinal: 3}}", "invalid YAML", 5),
        ("ordinal: 3", "ordinal: third", "whole number", 5),
        ("ordinal: 3", "ordinal: -3", "whole number", 5),
        ("ordinal: 3", "ordinal: [3]", "must be text", 5),
        (", ordinal: 3", "", "`ordinal` is missing", 5),
        ("name: $xUnused, ", "", "`name` is missing", 5),
        ("{name: $xUnused, ordinal: 3}", "$xUnused", "a map", 5),
        ("ordinal: 3", "ordinal: 9", "first is at ddi_order.yml:4", 5),
        ("$xUnused", "$xWidget", "duplicate class", 5),
        ("$xUnused", "$sUnused", "no class of this section", 5),
        ("$xUnused", "$xTwo Words", "no identifier", 5),
        ("sysman", "core", "duplicate section", 6),
        ("    - {name: $sOven", "    {name: $sOven", "be a list", 7),
        ("  sysman", "---\n  sysman", "only one document", 7),
    ] {
        let spec = Spec::new().file(FILE, &ORDER.replace(from, to));
        assert_says(&spec.read().unwrap_err(), words, FILE, line);
    }
    let folder = Spec::new().file("ddi_order.yml/inside", "");
    assert_says(&folder.read().unwrap_err(), "not a regular file", FILE, 1);
}

#[test]
fn an_unknown_section_is_a_warning() {
    let spec = Spec::new().file(FILE, &format!("{ORDER}  tool: []\n"));
    let warnings = spec.read().unwrap().warnings;
    assert_says(&warnings[0], "did you mean `tools`", FILE, 8);
}

#[test]
fn a_misnamed_file_gets_a_warning() {
    let reading = Spec::new().file("ddi_order.yaml", ORDER).read().unwrap();
    assert_says(&reading.warnings[0], "left out", "ddi_order.yaml", 1);
}
