use level_zero_api::{ApiId, Availability, DriverRelease, Extension, OfferRoute, Version};
use level_zero_tests::root;

fn of(name: &str) -> Availability {
    Availability::of(name).unwrap_or_else(|| panic!("no {name}"))
}

#[test]
fn every_kind_of_item_has_its_version() {
    for (name, minor) in [
        ("zeInit", 0),
        ("zeInitDrivers", 10),
        ("zesDeviceGetCardPowerDomain", 3),
        ("zesEngineGetActivity", 0),
        ("ze_device_ip_version_ext_t", 5),
        ("ze_device_ip_version_ext_t.ipVersion", 5),
        ("ZE_HOST_MEM_ALLOC_FLAG_BIAS_INITIAL_PLACEMENT", 2),
        ("ZE_extension_float_atomics", 1),
    ] {
        assert_eq!(of(name).since(), Version::new(1, minor), "{name}");
    }
    assert_eq!(Availability::of("zeNothing"), None);
    assert_eq!(Availability::of("ze_device_properties_t.nothing"), None);
}

#[test]
fn items_know_their_extension_and_their_deprecation() {
    let extension = |name| of(name).extension().map(Extension::name);
    assert_eq!(
        extension("zeMemFreeExt"),
        Some("ZE_extension_memory_free_policies")
    );
    assert_eq!(extension("zeDeviceGetProperties"), None);
    assert_eq!(of("zeInit").deprecated_since(), Some(Version::new(1, 10)));
    assert_eq!(of("zeInit").replacement(), Some("zeInitDrivers"));
    assert_eq!(of("zeInit").related(), None);
    assert_eq!(
        of("ZET_METRIC_TYPE_IP_EXP").replacement(),
        Some("ZET_METRIC_TYPE_IP")
    );
    assert!(!of("zeInitDrivers").is_deprecated());
    assert_eq!(of("zeInitDrivers").replacement(), None);
}

#[test]
fn every_function_is_found_by_name_and_sits_in_its_slot() {
    for &id in ApiId::ALL {
        assert_eq!(ApiId::from_name(id.c_name().to_str().unwrap()), Some(id));
        assert!(
            id.slot()
                .is_none_or(|(table, slot)| table.functions()[slot] == id)
        );
    }
    assert_eq!(
        ApiId::ALL
            .iter()
            .filter_map(|id| id.callback_slot())
            .count(),
        120
    );
    let aliases: Vec<_> = ApiId::zeCommandListAppendHostFunction.aliases().collect();
    assert_eq!(aliases, [ApiId::zexCommandListAppendHostFunction]);
}

/// The rows of a table in `spec/data`, without its comments and its heading.
fn facts(name: &str) -> Vec<Vec<String>> {
    let text = std::fs::read_to_string(root().join("spec/data").join(name)).unwrap();
    let rows = text.lines().filter(|line| !line.starts_with('#')).skip(1);
    let cells = |line: &str| line.split('\t').map(str::to_owned).collect();
    rows.map(cells).collect()
}

#[test]
fn the_driver_tables_are_the_facts() {
    for row in facts("intel-gpu-releases.tsv") {
        let number = u32::from_str_radix(&row[1][2..], 16).unwrap();
        let release = DriverRelease::from_driver_version(number).unwrap();
        assert_eq!(
            (release.name(), release.api_version().to_string()),
            (&*row[0], row[2].clone())
        );
        assert_eq!(release.has_zet_tracer(), row[3] == "opt-in");
    }

    let mut facts = facts("intel-gpu-functions.tsv");
    facts.retain(|row| ApiId::from_name(&row[0]).is_some());
    let rows = ApiId::ALL.iter().flat_map(|id| {
        id.offers().iter().map(|offer| {
            let route = if offer.route == OfferRoute::Table {
                "table"
            } else {
                "name"
            };
            [id.name(), route, offer.first.name(), offer.last.name()]
                .map(str::to_owned)
                .to_vec()
        })
    });
    let mut ours: Vec<_> = rows.collect();
    ours.sort();
    facts.sort();
    assert!(facts.len() > 400);
    assert_eq!(ours, facts);
}
