//! Documentation: the facts in our own words, and a link to the spec for the rest.

use level_zero_spec::{
    Availability, Count, Direction, Enumerator, Field, Item, Kind, Model, Namespace, Origin,
    Ownership, Replacement, Role, Version,
};
use proc_macro2::TokenStream;
use quote::quote;

const SPEC: &str = "https://oneapi-src.github.io/level-zero-spec/level-zero";
/// The first version whose pages are split by class and extension, in a layout that still changes.
const SPLIT_PAGES: Version = Version::new(1, 18);

pub(crate) fn of_namespace(namespace: Namespace) -> &'static str {
    match namespace {
        Namespace::Ze => "The core API.",
        Namespace::Zet => "Tools: metrics, debugging and tracing.",
        Namespace::Zes => "System management (Sysman).",
        Namespace::Zer => "The runtime API.",
        Namespace::Zel => "The loader's own API, which the spec does not cover.",
        _ => "Functions of Intel's GPU driver that the spec lacks. They exist only by name.",
    }
}

/// The item's place in the release's own pages, or a search of them where its place is not fixed.
fn link(model: &Model, item: &Item) -> Option<String> {
    let section = item
        .namespace
        .section()
        .filter(|_| item.origin == Origin::Spec)?;
    let name = &item.name;
    Some(match model.tagged_release() {
        Some(release) if model.spec_version() < SPLIT_PAGES => {
            let anchor = name.to_ascii_lowercase().replace('_', "-");
            format!("{SPEC}/{release}/{section}/api.html#{anchor}")
        }
        Some(release) => format!("{SPEC}/{release}/search.html?q={name}"),
        None => format!("{SPEC}/latest/search.html?q={name}"),
    })
}

/// Text from the spec, as a code span that can hold no markup.
pub(crate) fn code(text: &str) -> String {
    let plain = |c: char| {
        if c.is_ascii_alphanumeric() || "_-. ".contains(c) {
            c
        } else {
            '?'
        }
    };
    format!("`{}`", text.chars().map(plain).collect::<String>())
}

pub(crate) fn of_item(model: &Model, item: &Item, rust_name: &str) -> TokenStream {
    let mut lines = vec![summary(model, item)];
    if let Kind::Struct(it) = &item.kind
        && !it.extends.is_empty()
    {
        let bases: Vec<_> = it.extends.iter().map(|base| code(base)).collect();
        lines.extend([String::new(), format!("Extends {}.", bases.join(", "))]);
    }
    if matches!(&item.kind, Kind::Struct(it) if it.is_chainable() && it.stypes.is_empty()) {
        let note = "It has no structure type of its own, so `Default` leaves `stype` at 0.";
        lines.extend([String::new(), note.to_owned()]);
    }
    if item.is_driver_function() && !item.fields().is_empty() {
        lines.push(String::new());
        lines.extend(
            item.fields()
                .iter()
                .map(|field| format!("- {}", usage(field))),
        );
    }
    let flag = item
        .name
        .strip_suffix("_flags_t")
        .filter(|_| matches!(item.kind, Kind::Enum(_)));
    let flag = flag.map(|stem| alias(&format!("{stem}_flag_t"), rust_name));
    let (docs, alias) = (
        lines.iter().map(|line| doc(line)),
        alias(&item.name, rust_name),
    );
    quote!(#(#docs)* #alias #flag)
}

pub(crate) fn summary(model: &Model, item: &Item) -> String {
    let name = link(model, item).map_or_else(
        || code(&item.name),
        |link| format!("[`{}`]({link})", item.name),
    );
    let Origin::Derived { role, of, .. } = &item.origin else {
        let versions = item
            .namespace
            .section()
            .map(|_| versions(item.availability, item.replacement.as_ref(), None));
        let extension = item
            .extension
            .as_ref()
            .map(|name| format!(" Part of {}.", code(name)));
        return format!(
            "{name}{}.{}",
            versions.unwrap_or_default(),
            extension.unwrap_or_default()
        );
    };
    let purpose = match role {
        Role::Pointer => format!("a pointer to `{of}`"),
        Role::Params => format!("a pointer to each argument of a call of `{of}`"),
        Role::Callback => format!("a prologue or an epilogue of `{of}`"),
        Role::Register => format!("sets a tracer's prologue or epilogue of `{of}`"),
        Role::Table => format!("the dispatch table of `{of}`"),
        Role::Getter => format!("fills the dispatch table of `{of}`"),
        Role::Tables => format!("all dispatch tables of `{of}`"),
        Role::DriverTables => format!("a pointer to each of a driver's dispatch tables of `{of}`"),
        Role::Callbacks => format!("a tracing callback for each function that `{of}` had in 1.0"),
        _ => "how every handle starts, if its driver dispatches through handles".to_owned(),
    };
    format!("{name}: {purpose}.")
}

/// `, since 1.4, deprecated`. It leaves out a version that is the owner's.
fn versions(
    availability: Availability,
    replacement: Option<&Replacement>,
    owner: Option<&Item>,
) -> String {
    let mut text = String::new();
    if owner.is_none_or(|owner| owner.availability.since < availability.since) {
        text += &format!(", since {}", availability.since);
    }
    match deprecation(availability, replacement) {
        Some(deprecation) => format!("{text}, {deprecation}"),
        None => text,
    }
}

/// ``deprecated in 1.10: use `zeInitDrivers` ``.
pub(crate) fn deprecation(
    availability: Availability,
    replacement: Option<&Replacement>,
) -> Option<String> {
    let text = match availability.deprecated_since {
        Some(version) => format!("deprecated in {version}"),
        None if availability.deprecated => "deprecated".to_owned(),
        None => return None,
    };
    let Some(replacement) = replacement else {
        return Some(text);
    };
    let verb = match replacement {
        Replacement::Use(_) => "use",
        _ => "see",
    };
    Some(match replacement.is_external() {
        true => format!("{text}: {verb} <{}>", replacement.target()),
        false => format!("{text}: {verb} {}", code(replacement.target())),
    })
}

/// `` `phEvents`: in, optional, `count` of them ``.
fn usage(field: &Field) -> String {
    let direction = match field.direction {
        Direction::In => "in",
        Direction::Out => "out",
        Direction::InOut => "in and out",
    };
    let count = match &field.count {
        Some(Count::Fixed(count)) => format!(", {count} of them"),
        Some(Count::Value(name)) => format!(", `{name}` of them"),
        Some(Count::Behind(name)) => format!(", `*{name}` of them"),
        _ => String::new(),
    };
    let ownership = match field.ownership {
        Some(Ownership::Creates) => ", created",
        Some(Ownership::Releases) => ", released",
        _ => "",
    };
    let optional = if field.optional { ", optional" } else { "" };
    format!("`{}`: {direction}{optional}{count}{ownership}", field.name)
}

pub(crate) fn of_member(owner: &Item, field: &Field, rust_name: &str) -> TokenStream {
    let usage = match owner.origin {
        Origin::Derived { .. } => code(&field.name),
        _ => usage(field),
    };
    let doc = doc(&format!(
        "{usage}{}.",
        versions(field.availability, field.replacement.as_ref(), Some(owner))
    ));
    let alias = alias(&field.name, rust_name);
    quote!(#doc #alias)
}

pub(crate) fn of_enumerator(owner: &Item, enumerator: &Enumerator) -> TokenStream {
    let name = &enumerator.name;
    let doc = doc(&format!(
        "`{name}`{}.",
        versions(
            enumerator.availability,
            enumerator.replacement.as_ref(),
            Some(owner)
        )
    ));
    quote!(#doc #[doc(alias = #name)])
}

pub(crate) fn lines(lines: &[String]) -> TokenStream {
    lines.iter().map(|line| doc(line)).collect()
}

fn doc(line: &str) -> TokenStream {
    let line = if line.is_empty() {
        String::new()
    } else {
        format!(" {line}")
    };
    quote!(#[doc = #line])
}

/// Rustdoc rejects an alias that is the item's own name.
pub(crate) fn alias(c_name: &str, rust_name: &str) -> Option<TokenStream> {
    (c_name != rust_name).then(|| quote!(#[doc(alias = #c_name)]))
}
