//! What depends on the number of the release, or on the format of its snapshot.

use level_zero_spec::{Model, Snapshot};

use crate::{Spec, extends, output};

#[test]
fn the_withdrawn_order_of_slots_is_a_warning() {
    for (tag, is_withdrawn) in [
        ("v1.9.3", false),
        ("v1.10", true),
        ("v1.11", true),
        ("v1.11.4", true),
        ("v1.11.8", false),
    ] {
        let warnings = Spec::new().tag(tag).read().unwrap().warnings;
        let warned = warnings.iter().any(|it| it.message.contains("withdrew"));
        assert_eq!(warned, is_withdrawn, "{tag}");
    }
}

#[test]
fn docs_link_to_the_pages_of_the_release() {
    for (spec, link) in [
        (Spec::new().up_to("1.0"), "1.2.0/core/api.html#zeinit)"),
        (Spec::new().tag("v1.18.31"), "1.18.31/search.html?q=zeInit)"),
        (
            Spec::new().tag("main").up_to("1.2"),
            "latest/search.html?q=zeInit)",
        ),
    ] {
        assert!(output(&spec.model()).contains(link), "{link}");
    }
}

#[test]
fn a_snapshot_of_format_1_keeps_every_chain() {
    let pin = Snapshot::pinned().unwrap();
    let mut old = pin.to_json().replacen("\"format\":2", "\"format\":1", 1);
    while let Some(start) = old.find("\"extends\":[") {
        let end = start + old[start..].find("],").unwrap() + 2;
        old.replace_range(start..end, "");
    }
    let old = Model::new(Snapshot::from_json("old", &old).unwrap()).unwrap();
    let bases = extends(&old, "ze_device_ip_version_ext_t");
    assert_eq!(bases, ["ze_device_properties_t"]);
    assert!(output(&old) == output(&Model::new(pin).unwrap()));
}

#[test]
fn a_snapshot_of_format_2_opens_whole() {
    let sample = include_str!("../samples/snapshot-2.json");
    let stored = Snapshot::from_json("sample", sample).unwrap();
    assert_eq!(stored.to_json(), sample);
    let model = Model::new(stored).unwrap();
    let bases = extends(&model, "ze_widget_polish_ext_desc_t");
    assert_eq!(bases, ["ze_widget_desc_t"]);
    assert!(output(&model).contains("deprecated in 1.2: use `zeWidgetList`"));
}
