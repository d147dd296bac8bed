//! The tables that describe each type and each function's parameters.

use std::collections::BTreeMap;

use level_zero_spec::{
    Availability, Count, Direction, Enum, Field, Item, Kind, Origin, Ownership, Primitive,
    Replacement, Role, Type,
};

use super::tables::{availability, versions};
use crate::context::{Context, Group, unhandled};
use crate::names;
use crate::render::{self, Text};

/// The types that need no item: name, kind and Rust type.
const BUILT_IN: [(&str, &str, &str); 17] = [
    ("address", "Address", "*const ()"),
    ("bool", "Bool", "u8"),
    ("callback", "Callback", "fn()"),
    ("char", "Char", "u8"),
    ("double", "Float", "f64"),
    ("float", "Float", "f32"),
    ("int16_t", "Signed", "i16"),
    ("int32_t", "Signed", "i32"),
    ("int64_t", "Signed", "i64"),
    ("int8_t", "Signed", "i8"),
    ("size_t", "Unsigned", "usize"),
    ("string", "String", "*const u8"),
    ("uint16_t", "Unsigned", "u16"),
    ("uint32_t", "Unsigned", "u32"),
    ("uint64_t", "Unsigned", "u64"),
    ("uint8_t", "Unsigned", "u8"),
    ("void", "Void", "()"),
];

fn is_described_type(item: &Item) -> bool {
    matches!(item.kind, Kind::Handle | Kind::Enum(_) | Kind::Struct(_))
        && !matches!(item.origin, Origin::Derived { .. })
}

pub(super) fn is_described(item: &Item) -> bool {
    is_described_type(item) || item.is_driver_function()
}

pub(super) fn file(cx: &Context<'_>, group: &Group<'_>) -> String {
    let mut text = Text::new("use crate::prelude::*;\nuse crate::tables::prelude::*;");
    for &item in group.items.iter().filter(|item| is_described(item)) {
        let (name, availability) = (&item.name, availability(cx, item));
        match &item.kind {
            Kind::Enum(it) => {
                let kind = if it.flags { "Flags" } else { "Enum" };
                text.rows(
                    "enumeration",
                    &format!("{name} {kind}, {availability};"),
                    enumerators(item, it),
                );
            }
            Kind::Struct(it) => {
                let kind = if it.union { "Union" } else { "Struct" };
                let head = format!("{name} {kind} {}, {availability};", cx.path_text(item));
                text.rows("structure", &head, fields(cx, item, item));
            }
            Kind::Function(it) => {
                let params = cx.derived(Role::Params, item);
                let head = format!(
                    "{name} {}, {};",
                    cx.path_text(params),
                    value_type(cx, &it.signature.returns)
                );
                text.rows("signature", &head, fields(cx, item, params));
            }
            _ => text.line(format!(
                "\nscalar!({name} Handle {}, {availability});",
                cx.path_text(item)
            )),
        }
    }
    text.finish()
}

pub(super) fn index(cx: &Context<'_>, functions: &[&Item], modules: &[String]) -> String {
    let head = render::index(
        "use super::prelude::*;",
        "pub(crate)",
        modules.iter().map(String::as_str),
    );
    let mut text = Text::new(&head);
    for (name, kind, rust) in BUILT_IN {
        text.line(format!("scalar!({name} {kind} {rust}, at(1, 0));"));
    }

    let items = cx
        .model
        .items()
        .iter()
        .filter(|item| is_described_type(item));
    let mut types: Vec<&str> = items
        .clone()
        .map(|it| &*it.name)
        .chain(BUILT_IN.map(|it| it.0))
        .collect();
    types.sort_unstable();
    text.rows("types", "", types);
    text.rows(
        "signatures",
        "",
        functions.iter().map(|function| &function.name),
    );

    // In the order of the ids, for a binary search. Of two structs with one value, the older keeps it.
    let mut stypes = BTreeMap::new();
    for item in items {
        let Kind::Struct(it) = &item.kind else {
            continue;
        };
        for value in it.stypes.iter().filter_map(|name| cx.model.value(name)) {
            let holder = stypes.entry((chain_type(cx, item), value)).or_insert(item);
            if item.availability.since < holder.availability.since && item.origin == Origin::Spec {
                *holder = item;
            }
        }
    }
    let rows = stypes
        .iter()
        .map(|((kind, value), item)| format!("{kind} {value:#x} {};", item.name));
    text.rows("structure_types", "", rows);
    text.finish()
}

/// A part's versions, where they are not those of its owner.
fn own_versions(
    part: Availability,
    replacement: Option<&Replacement>,
    owner: &Item,
) -> Option<String> {
    (part.deprecated || part.since > owner.availability.since).then(|| versions(part, replacement))
}

fn enumerators(item: &Item, it: &Enum) -> Vec<String> {
    let rows = it.enumerators.iter().map(|it| {
        let versions = own_versions(it.availability, it.replacement.as_ref(), item)
            .map(|versions| format!(" {versions}"));
        format!(
            "{} {:#x}{};",
            it.name,
            it.value,
            versions.unwrap_or_default()
        )
    });
    rows.collect()
}

/// A row for each field of `item`. The offsets are those of the members of `layout`.
fn fields(cx: &Context<'_>, item: &Item, layout: &Item) -> Vec<String> {
    let rows = item
        .fields()
        .iter()
        .zip(names::of_fields(layout.fields()))
        .map(|(field, member)| {
            let (ty, shape) = shape(cx, item, field);
            let direction = match field.direction {
                Direction::In => None,
                Direction::Out => Some("output()"),
                Direction::InOut => Some("in_out()"),
            };
            let ownership = field.ownership.map(|ownership| match ownership {
                Ownership::Creates => "creates()",
                Ownership::Releases => "releases()",
                other => unhandled(other),
            });
            let versions = own_versions(field.availability, field.replacement.as_ref(), item)
                .map(|it| format!("available({it})"));
            let head = format!("\"{}\" {member} {ty}", field.name);
            let optional = field.optional.then_some("optional()");
            let is_guarded = shape.is_some() && field.may_be_unreadable();
            let cells = [
                Some(&*head),
                shape.as_deref(),
                is_guarded.then_some("guarded()"),
                direction,
                optional,
                ownership,
                versions.as_deref(),
            ];
            cells.into_iter().flatten().collect::<Vec<_>>().join(", ") + ";"
        });
    rows.collect()
}

/// The type of the values that a field is or leads to, and how it leads to them.
fn shape(cx: &Context<'_>, owner: &Item, field: &Field) -> (String, Option<String>) {
    if let Some(length) = field
        .length
        .as_ref()
        .and_then(|length| cx.model.length(length))
    {
        let element = if field.ty.is("char") && !field.is_fixed_string() {
            "uint8_t".to_owned()
        } else {
            value_type(cx, &field.ty)
        };
        return (element, Some(format!("array({length})")));
    }
    if field.is_chain() && field.count.is_none() {
        return (chain_type(cx, owner), Some("chain()".to_owned()));
    }
    let mut target = if field.ty.pointers.is_empty() {
        cx.model.resolve(&field.ty)
    } else {
        field.ty.clone()
    };
    if target.pointers.pop().is_none() {
        return (value_type(cx, &field.ty), None);
    }

    let sibling = |name: &String| {
        owner
            .fields()
            .iter()
            .position(|it| it.name == *name)
            .expect("the model has checked it")
    };
    let element = value_type(cx, &target);
    let known = cx
        .by_value(&target)
        .is_none_or(|it| is_described_type(it) || !matches!(it.kind, Kind::Struct(_)));
    let count = match &field.count {
        _ if !known => return ("address".to_owned(), None),
        Some(Count::Unknown) => return ("address".to_owned(), None),
        Some(Count::Fixed(count)) => format!("Fixed({count})"),
        Some(Count::Value(name)) => format!("Value({})", sibling(name)),
        Some(Count::Behind(name)) => format!("Behind({})", sibling(name)),
        Some(other) => unhandled(other),
        None if element == "void" || element == "char" => return (value_type(cx, &field.ty), None),
        None => return (element, Some("pointer()".to_owned())),
    };
    let element = if element == "void" {
        "uint8_t".to_owned()
    } else {
        element
    };
    (element, Some(format!("counted({count})")))
}

/// The descriptor for a value of this type, following no pointer.
fn value_type(cx: &Context<'_>, written: &Type) -> String {
    let ty = cx.model.resolve(written);
    let name = match (ty.primitive(), &ty.pointers[..]) {
        _ if written.is("ze_bool_t") => "bool",
        // The caller's own `char*` is a buffer, and need hold no string yet.
        (Some(Primitive::Char), [true]) => "string",
        (_, [_, ..]) => "address",
        (Some(Primitive::Int), _) => "int32_t",
        (Some(Primitive::UnsignedInt), _) => "uint32_t",
        (Some(Primitive::Size), _) => "size_t",
        (Some(Primitive::Unsigned(bits)), _) => return format!("uint{bits}_t"),
        (Some(Primitive::Signed(bits)), _) => return format!("int{bits}_t"),
        (Some(_), _) => &ty.base,
        (None, _) => match cx.item(&ty.base) {
            item if is_described_type(item) => &ty.base,
            Item {
                kind: Kind::Callback(_),
                ..
            } => "callback",
            _ => "void",
        },
    };
    name.to_owned()
}

/// The type of `stype` in the chain of a struct or a function.
fn chain_type(cx: &Context<'_>, owner: &Item) -> String {
    let own = match &owner.kind {
        Kind::Struct(it) if it.is_chainable() => Some(value_type(cx, &it.members[0].ty)),
        _ => None,
    };
    let usual = [owner.namespace.prefix(), "ze"].map(|prefix| format!("{prefix}_structure_type_t"));
    let is_enum = |name: &String| {
        cx.model
            .get(name)
            .is_some_and(|it| matches!(it.kind, Kind::Enum(_)))
    };
    own.into_iter()
        .chain(usual)
        .find(is_enum)
        .unwrap_or_else(|| "uint32_t".to_owned())
}
