use std::collections::HashSet;

use level_zero_api::ApiId;
use level_zero_api::describe::{Count, Direction, Field, Kind, Shape, Type};
use level_zero_tests::build;

fn param(function: ApiId, name: &str) -> Field {
    function
        .params()
        .find(|field| field.name() == name)
        .unwrap()
}

/// The descriptors as rows of an ABI table. Params structs are checked apart.
fn rows() -> Vec<String> {
    let mut rows = Vec::new();
    for ty in Type::all().filter(|ty| !ty.name().starts_with("zex_")) {
        let name = ty.name();
        for field in ty.fields() {
            let size = match field.shape() {
                Shape::Value => field.ty().size(),
                Shape::Array(length) => field.ty().size() * length as usize,
                _ => size_of::<usize>(),
            };
            rows.push(format!(
                "field\t{name}\t{}\t{}\t{size}",
                field.name(),
                field.offset()
            ));
        }
        let owner = name.replace("_flags_t", "_flag_t");
        rows.extend(
            ty.enumerators()
                .map(|it| format!("enum\t{owner}\t{}\t{}", it.name(), it.value())),
        );
    }
    rows
}

fn assert_same_as(table: impl IntoIterator<Item = String>) {
    let described = |row: &String| {
        let owner = row.split('\t').nth(1).unwrap();
        row.starts_with("enum") || (row.starts_with("field") && Type::from_name(owner).is_some())
    };
    let theirs: HashSet<_> = table.into_iter().filter(described).collect();
    let ours: HashSet<_> = rows().into_iter().collect();
    assert!(ours.len() > 2500);
    assert_eq!(
        ours.symmetric_difference(&theirs).collect::<Vec<_>>(),
        [""; 0]
    );
}

/// `generated/abi.rs` in turn holds rustc's figures to gcc's.
#[test]
fn offsets_sizes_and_values_are_those_of_rustc() {
    let xtask = build::debug(build::Artefact::Bin("xtask"));
    let table = level_zero_tests::Run::new(xtask)
        .arg("abi")
        .timeout(std::time::Duration::from_secs(300))
        .success();
    assert_same_as(table.stdout.lines().map(str::to_owned));
}

#[test]
fn a_params_struct_is_an_array_of_pointers() {
    for field in ApiId::ALL.iter().flat_map(|id| id.params()) {
        assert_eq!(field.offset(), field.index() * size_of::<usize>());
    }
}

#[test]
fn strings_and_arrays_are_told_apart_from_plain_pointers() {
    let described = |function, name| {
        let field = param(function, name);
        (field.shape(), field.ty().kind())
    };
    use ApiId::*;
    assert_eq!(
        described(zeDriverGetExtensionFunctionAddress, "name"),
        (Shape::Value, Kind::String)
    );
    assert_eq!(
        described(zeDeviceGet, "phDevices"),
        (Shape::Counted(Count::Behind(1)), Kind::Handle)
    );
    assert_eq!(
        described(zeKernelGetName, "pName"),
        (Shape::Counted(Count::Behind(1)), Kind::Char)
    );
    assert_eq!(
        described(zeKernelSetArgumentValue, "pArgValue"),
        (Shape::Counted(Count::Value(2)), Kind::Unsigned)
    );
    assert_eq!(
        described(zeCommandListAppendMemoryCopy, "srcptr"),
        (Shape::Value, Kind::Address)
    );
    assert_eq!(
        described(
            zeCommandListAppendLaunchKernelIndirect,
            "pLaunchArgumentsBuffer"
        ),
        (Shape::Value, Kind::Address)
    );
    assert_eq!(
        described(zeContextCreate, "desc"),
        (Shape::Pointer, Kind::Struct)
    );
}

#[test]
fn parameters_tell_direction_and_ownership() {
    let pointer = param(ApiId::zeMemAllocDevice, "pptr");
    assert!(pointer.creates() && pointer.direction() == Direction::Out);
    assert!(param(ApiId::zeMemFree, "ptr").releases());
    assert!(!param(ApiId::zeMemFree, "hContext").releases());
    let devices = param(ApiId::zeDeviceGet, "phDevices");
    assert!(devices.is_optional() && !devices.creates());
}

#[test]
fn an_stype_leads_to_its_struct_within_its_namespace() {
    let behind = |kind, stype| {
        Type::from_name(kind)
            .unwrap()
            .structure(stype)
            .map(Type::name)
    };
    assert_eq!(
        behind("ze_structure_type_t", 1),
        Some("ze_driver_properties_t")
    );
    assert_eq!(
        behind("zes_structure_type_t", 1),
        Some("zes_device_properties_t")
    );
    assert_eq!(behind("ze_structure_type_t", 0x7fff_0000), None);
    let properties = Type::from_name("ze_device_properties_t").unwrap();
    assert_eq!(properties.stypes().collect::<Vec<_>>(), [3, 0x20006]);
}
