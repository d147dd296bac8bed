//! The descriptors cost nothing in a program that does not use them.

use std::collections::HashSet;
use std::fs;

use level_zero_api::ApiId;
use level_zero_api::describe::{Kind, Type};
use level_zero_tests::build::{self, Artefact};

/// The names of types and enumerators that an example holds. It is not optimised, so only the
/// linker can have dropped the others.
fn held(example: &'static str, names: &[&'static str]) -> Vec<&'static str> {
    let bytes = fs::read(build::debug(Artefact::Example(example))).unwrap();
    let text = String::from_utf8_lossy(&bytes);
    assert!(text.contains(ApiId::zeMemAllocDevice.name()));

    // Rust's strings have no end marker, so a name may run into its neighbours.
    let wanted: HashSet<&[u8]> = names.iter().map(|name| name.as_bytes()).collect();
    let longest = names.iter().map(|name| name.len()).max().unwrap();
    let starts = text.match_indices("ze").chain(text.match_indices("ZE"));
    let candidates = starts.flat_map(|(start, _)| {
        let rest = &text.as_bytes()[start..];
        (1..=longest).filter_map(|length| rest.get(..length))
    });
    let found: HashSet<&[u8]> = candidates.filter(|it| wanted.contains(it)).collect();
    let names = names.iter().copied();
    names.filter(|it| found.contains(it.as_bytes())).collect()
}

#[test]
fn a_program_holds_the_descriptors_strings_only_if_it_uses_them() {
    let has_parts = |ty: &Type| {
        matches!(
            ty.kind(),
            Kind::Struct | Kind::Union | Kind::Enum | Kind::Flags
        )
    };
    let types = Type::all().filter(has_parts).map(Type::name);
    let enumerators = Type::all().flat_map(Type::enumerators).map(|it| it.name());
    // The availability of a function has this table, of what replaces deprecated items.
    let replacements = include_str!("../../generated/api/src/tables/replacements.rs");
    let names = Vec::from_iter(
        types
            .chain(enumerators)
            .filter(|it| !replacements.contains(it)),
    );
    assert!(names.len() > 1500, "{}", names.len());

    assert_eq!(held("with_descriptors", &names), names);
    assert_eq!(held("without_descriptors", &names), [""; 0]);
}
