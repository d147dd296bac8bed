//! Structs and unions, with their defaults and their chains.

use std::collections::HashSet;

use level_zero_spec::{Field, Item, Kind, Origin, Preset, Role, Struct};
use proc_macro2::TokenStream;
use quote::quote;

use super::named;
use crate::context::{Context, ident};
use crate::render::Text;
use crate::{docs, names};

/// Each pair of structs in one function's chain costs an `impl`. No function of 1.17 takes more than one.
const MAX_SIBLINGS: usize = 32;

pub(super) fn emit(cx: &Context<'_>, item: &Item, it: &Struct, text: &mut Text) {
    let members = names::of_fields(&it.members);
    // Only a tracer's own call fills a params struct, so it needs neither `Default` nor `Debug`.
    let is_params = matches!(
        item.origin,
        Origin::Derived {
            role: Role::Params,
            ..
        }
    );
    text.item(definition(cx, item, it, &members, !it.union && !is_params));

    let name = cx.name(item);
    if !is_params {
        text.line(format!("default!({name}{});", defaults(cx, it, &members)));
    }
    if it.union {
        text.line(format!("opaque_debug!({name});"));
    }
    if it.is_chainable() {
        let bases: String = (bases(cx, item, it).into_iter())
            .map(|base| format!(", extends {}", cx.path_text(base)))
            .collect();
        text.line(format!("chainable!({name}{bases});"));
    }
}

/// The structs whose `push_next` takes this one: its bases, and the other structs in the chain of
/// a function that it extends.
fn bases<'a>(cx: &Context<'a>, item: &Item, it: &Struct) -> Vec<&'a Item> {
    let structs = it.extends.iter().map(|base| cx.item(base));
    let siblings = it.extends.iter().flat_map(|base| cx.chain_of(base));
    let mut seen = HashSet::from([item.name.as_str()]);
    (structs.filter(|base| base.is_type()))
        .chain(siblings.copied().take(MAX_SIBLINGS))
        .filter(|base| seen.insert(&base.name))
        .collect()
}

fn definition(
    cx: &Context<'_>,
    item: &Item,
    it: &Struct,
    names: &[String],
    debug: bool,
) -> TokenStream {
    let (name, docs) = named(cx, item);
    let members = names.iter().zip(&it.members).map(|(name, member)| {
        let (docs, name, ty) = (
            docs::of_member(item, member, name),
            ident(name),
            cx.field_type(member),
        );
        quote!(#docs pub #name: #ty)
    });
    let keyword = if it.union {
        quote!(union)
    } else {
        quote!(struct)
    };
    // Each release adds slots and tables, which must not break code that fills these.
    let grows = matches!(
        item.origin,
        Origin::Derived {
            role: Role::Table | Role::Tables | Role::DriverTables,
            ..
        }
    );
    let grows = grows.then(|| quote!(#[non_exhaustive]));
    let debug = debug.then(|| quote!(, Debug));
    quote! {
        #docs
        #[repr(C)]
        #[derive(Clone, Copy #debug)]
        #grows
        pub #keyword #name { #(#members,)* }
    }
}

/// `, member: value` for each member that is not zero by default.
fn defaults(cx: &Context<'_>, it: &Struct, names: &[String]) -> String {
    let mut text = String::new();
    if let Some(stype) = it.stypes.first().and_then(|name| cx.model.value(name)) {
        text += &format!(", {}: {}", names[0], value(cx, &it.members[0], stype));
    }
    for (name, member) in names.iter().zip(&it.members).filter(|_| !it.union) {
        if holds_stype(cx, member) {
            let length = member
                .length
                .as_ref()
                .and_then(|length| cx.model.length(length));
            let default = "Default::default()";
            text += &length.map_or(format!(", {name}: {default}"), |n| {
                format!(", {name}: [{default}; {n}]")
            });
        }
    }
    text
}

fn holds_stype(cx: &Context<'_>, member: &Field) -> bool {
    matches!(cx.by_value(&member.ty).map(|item| &item.kind), Some(Kind::Struct(inner))
        if !inner.stypes.is_empty() || (!inner.union && inner.members.iter().any(|it| holds_stype(cx, it))))
}

/// A number as a value of the member's type, by name where it has one.
fn value(cx: &Context<'_>, member: &Field, value: u64) -> String {
    let Some(
        item @ Item {
            kind: Kind::Enum(it),
            ..
        },
    ) = cx.by_value(&member.ty)
    else {
        return value.to_string();
    };
    let path = cx.path_text(item);
    match it
        .enumerators
        .iter()
        .position(|it| u64::from(it.value) == value)
    {
        Some(index) => format!(
            "{path}::{}",
            names::of_enumerators(item, &it.enumerators[..=index])[index]
        ),
        None => format!("{path}({value:#x})"),
    }
}

pub(super) fn preset(cx: &Context<'_>, item: &Item, preset: &Preset) -> TokenStream {
    let ((name, docs), ty) = (named(cx, item), cx.ty(&preset.ty));
    let members = cx
        .by_value(&preset.ty)
        .map(Item::fields)
        .unwrap_or_default();
    let values = names::of_fields(members)
        .into_iter()
        .zip(members)
        .filter_map(|(name, member)| {
            let value: TokenStream = value(cx, member, *preset.values.get(&member.name)?)
                .parse()
                .ok()?;
            let name = ident(&name);
            Some(quote!(#name: #value))
        });
    quote! {
        #docs
        #[allow(clippy::needless_update)]
        pub const #name: #ty = #ty { #(#values,)* ..zeroed!(#ty) };
    }
}
