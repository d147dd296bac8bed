//! The files of `level-zero-api`.

mod descriptors;
mod meanings;
mod tables;
mod wrappers;

use level_zero_spec::{Item, Namespace};

use crate::context::{Context, Group};
use crate::{docs, render};

/// What a spec file gives: its functions, and its descriptors.
pub(crate) fn files(
    cx: &Context<'_>,
    group: &Group<'_>,
) -> impl Iterator<Item = (String, String)> + use<> {
    let (namespace, module) = (group.namespace.prefix(), &group.module);
    let functions = has_functions(group).then(|| {
        (
            format!("api/src/{namespace}/{module}.rs"),
            wrappers::file(cx, group),
        )
    });
    let descriptors = has_descriptors(group).then(|| {
        (
            format!("api/src/tables/types/{namespace}_{module}.rs"),
            descriptors::file(cx, group),
        )
    });
    functions.into_iter().chain(descriptors)
}

fn has_functions(group: &Group<'_>) -> bool {
    group.items.iter().any(|item| item.is_driver_function())
}

fn has_descriptors(group: &Group<'_>) -> bool {
    group
        .items
        .iter()
        .any(|item| descriptors::is_described(item))
}

/// The files that speak of all spec files together.
pub(crate) fn indexes(cx: &Context<'_>, groups: &[Group<'_>]) -> Vec<(String, String)> {
    let mut functions: Vec<&Item> = cx.model.functions().collect();
    functions.sort_by_key(|function| &function.name);
    let described = groups.iter().filter(|group| has_descriptors(group));
    let described: Vec<_> = described
        .map(|it| format!("{}_{}", it.namespace.prefix(), it.module))
        .collect();

    let mut files = Vec::from(
        [
            ("src/tables/dispatch", tables::dispatch(cx.model)),
            ("src/tables/drivers", tables::drivers(cx.model)),
            ("src/tables/extensions", tables::extensions(cx)),
            ("src/tables/functions", tables::functions(cx, &functions)),
            ("src/tables/meanings", meanings::table(cx.model, &functions)),
            ("src/tables/replacements", tables::replacements(cx.model)),
            (
                "src/tables/types/mod",
                descriptors::index(cx, &functions, &described),
            ),
            ("tests/wrappers/cases", wrappers::cases(cx, &functions)),
        ]
        .map(|(path, text)| (format!("api/{path}.rs"), text)),
    );
    for &namespace in Namespace::ALL {
        let (prefix, docs) = (namespace.prefix(), docs::of_namespace(namespace));
        let head = format!(
            "//! {docs}\n\n#![allow(unused_imports, clippy::module_inception)]\n\n#[doc(no_inline)]\npub use level_zero_sys::{prefix}::*;"
        );
        let own = groups
            .iter()
            .filter(|group| group.namespace == namespace && has_functions(group));
        let text = render::index(&head, "pub", own.map(|group| group.module.as_str()));
        files.push((format!("api/src/{prefix}/mod.rs"), text));
    }
    files
}
