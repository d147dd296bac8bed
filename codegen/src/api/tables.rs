//! The tables of functions, slots, extensions and driver releases.
//!
//! Rows are written as text, one to a line, so that a release changes few lines. Every name in them
//! is an identifier that the model has checked.

use std::collections::BTreeMap;

use level_zero_spec::{Availability, Constant, Item, Kind, Model, Replacement, Role, Version};
use proc_macro2::Literal;

use crate::context::Context;
use crate::render::Text;

const HEAD: &str = "use super::prelude::*;";

/// `at(1, 4).deprecated(1, 9).replaced_by(R::zeOther)`.
pub(super) fn versions(availability: Availability, replacement: Option<&Replacement>) -> String {
    let replacement = match replacement {
        Some(it @ Replacement::Use(_)) => format!(".replaced_by(R::{})", replacement_id(it)),
        Some(it) => format!(".related_to(R::{})", replacement_id(it)),
        None => String::new(),
    };
    let Version { major, minor } = availability.since;
    let since = format!("at({major}, {minor})");
    match availability.deprecated_since.unwrap_or(Version::new(0, 0)) {
        Version { major, minor } if availability.deprecated => {
            format!("{since}.deprecated({major}, {minor}){replacement}")
        }
        _ => since,
    }
}

/// The target as an identifier. A URL's punctuation becomes `__` and its code.
fn replacement_id(replacement: &Replacement) -> String {
    let mut id = String::new();
    for byte in replacement.target().bytes() {
        match byte {
            b'_' if !id.ends_with('_') => id.push('_'),
            _ if byte.is_ascii_alphanumeric() => id.push(byte.into()),
            _ => id += &format!("__{byte:02x}"),
        }
    }
    id
}

/// Every target of a replacement, once.
pub(super) fn replacements(model: &Model) -> String {
    let mut targets = BTreeMap::new();
    for item in model.items() {
        let enumerators = match &item.kind {
            Kind::Enum(it) => &it.enumerators[..],
            _ => &[],
        };
        let parts = (item.fields().iter().map(|it| &it.replacement))
            .chain(enumerators.iter().map(|it| &it.replacement));
        let all = parts.chain([&item.replacement]).flatten();
        targets.extend(all.map(|it| (replacement_id(it), it.target())));
    }
    let rows = (targets.iter()).map(|(id, target)| format!("{id} {};", Literal::string(target)));
    let mut text = Text::new("// What the spec recommends in place of something deprecated.");
    text.rows("replacements", "", rows);
    text.finish()
}

/// An item's versions, and its extension.
pub(super) fn availability(cx: &Context<'_>, item: &Item) -> String {
    let versions = versions(item.availability, item.replacement.as_ref());
    match item
        .extension
        .as_deref()
        .and_then(|name| cx.extension(name))
    {
        Some(constant) => format!("{versions}.part_of({})", constant.name),
        None => versions,
    }
}

pub(super) fn extensions(cx: &Context<'_>) -> String {
    let row = |item: &Item| {
        let Kind::Constant(Constant::Text(name)) = &item.kind else {
            return None;
        };
        let names_it = cx
            .extension(name)
            .is_some_and(|constant| constant.name == item.name);
        names_it.then(|| {
            format!(
                "{} {} {};",
                item.name,
                Literal::string(name),
                versions(item.availability, item.replacement.as_ref())
            )
        })
    };
    let mut text = Text::new("use super::prelude::{R, at};");
    text.rows("extensions", "", cx.model.items().iter().filter_map(row));
    text.finish()
}

fn release_name(model: &Model, index: usize) -> String {
    model.driver_releases()[index].to_string().replace('.', "_")
}

pub(super) fn drivers(model: &Model) -> String {
    let rows = model.driver_releases().iter().enumerate().map(|(index, release)| {
        let (constant, Version { major, minor }) = (release_name(model, index), release.api_version);
        let (driver_version, zet_tracer) = (release.driver_version, release.zet_tracer);
        format!("R{constant} = {index} \"{release}\" {driver_version:#010x} ({major}, {minor}) {zet_tracer};")
    });
    let mut text =
        Text::new("// Name, `driverVersion`, API version, and whether it has `zetTracerExp`.");
    text.rows("releases", "", rows);
    text.finish()
}

pub(super) fn functions(cx: &Context<'_>, functions: &[&Item]) -> String {
    let mut text = Text::new(HEAD);
    text.line("use crate::{ze, zer, zes, zet, zex};");
    text.rows(
        "functions",
        "",
        functions.iter().map(|item| function(cx, item)),
    );
    text.finish()
}

fn function(cx: &Context<'_>, item: &Item) -> String {
    let (model, name, namespace) = (cx.model, &item.name, item.namespace);
    let function = item.function().expect("it is a function");
    let mut cells = vec![format!(
        "{name} {namespace:?} {}::{}",
        namespace.prefix(),
        cx.marker(item)
    )];
    cells.push(availability(cx, item));
    cells.extend(
        model.slot(name).map(|(table, slot)| {
            format!("slot(TableId::{}, {slot})", model.tables()[table].name())
        }),
    );
    cells.extend(
        model
            .derived(Role::Register, name)
            .map(|register| format!("zel(c\"{}\")", register.name)),
    );
    cells.extend(model.callback_slot(name).map(|slot| format!("zet({slot})")));
    cells.extend(
        function
            .alias_of
            .as_ref()
            .map(|function| format!("alias_of(ApiId::{function})")),
    );

    let offers = function.offers.iter().map(|offer| {
        let withdrawn = offer.last + 1 < model.driver_releases().len();
        let last = if withdrawn {
            format!("R{}", release_name(model, offer.last))
        } else {
            "NEWEST".to_owned()
        };
        format!(
            "{:?} R{} {last}",
            offer.route,
            release_name(model, offer.first)
        )
    });
    if !function.offers.is_empty() {
        cells.push(format!(
            "offers(offers![{}])",
            offers.collect::<Vec<_>>().join(", ")
        ));
    }
    cells.join(", ") + ";"
}

pub(super) fn dispatch(model: &Model) -> String {
    let mut rows = Vec::new();
    for table in model.tables() {
        rows.push(format!("{} c\"{}\" {{", table.name(), table.getter()));
        rows.extend(
            table
                .functions
                .iter()
                .map(|function| format!("    {function}")),
        );
        rows.push("}".to_owned());
    }
    let mut text = Text::new("// Each table, its getter, and its slots in order.");
    text.rows("dispatch_tables", "", rows);

    text.line(
        "\n/// Exports every table getter, each answered by a [`Provider`](crate::Provider).\n///",
    );
    text.line("/// Use it once, in the `cdylib` of a driver or a layer. Old loaders reject one that lacks a getter.");
    text.line("#[macro_export]\nmacro_rules! export_getters {\n    ($provider:ty) => {");
    for (index, table) in model.tables().iter().enumerate() {
        text.line(format!(
            "        $crate::__getter!($provider, {index}, {});",
            table.getter()
        ));
    }
    text.line("    };\n}");

    text.line("\n/// Exports every `zelTracer…RegisterCallback` of a tracing layer, each answered by a [`Registrar`](crate::Registrar).");
    text.line("#[macro_export]\nmacro_rules! export_registers {\n    ($registrar:ty) => {");
    let known = model.functions().filter_map(|function| {
        let register = model.derived(Role::Register, &function.name)?;
        Some(format!("{}, {}", register.name, function.name))
    });
    let mut exports: Vec<_> = known
        .chain(model.newer_registers().map(str::to_owned))
        .collect();
    exports.sort();
    for export in exports {
        text.line(format!(
            "        $crate::__register!($registrar, {export});"
        ));
    }
    text.line("    };\n}");
    text.finish()
}
