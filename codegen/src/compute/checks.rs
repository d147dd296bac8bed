//! The checks of the enums and structs that safe methods take, and the structs that they may chain.

use std::collections::BTreeMap;

use level_zero_spec::{Class, Element, Field, Item, Kind, Passing};

use crate::context::Context;
use crate::names;
use crate::render::Text;

pub(super) fn file(cx: &Context<'_>, classes: &[Class<'_>]) -> String {
    let methods = classes.iter().flat_map(|class| &class.methods);
    let safe = methods.filter(|method| method.conditions.is_empty());
    let mut pending: Vec<&Item> = safe
        .flat_map(|it| &it.passing)
        .filter_map(|&it| checked(it))
        .collect();
    let mut rows = BTreeMap::new();
    while let Some(item) = pending.pop() {
        rows.entry(&item.name).or_insert_with(|| {
            pending.extend(item.fields().iter().filter_map(|it| inner(cx, it)));
            row(cx, item)
        });
    }
    let mut text = Text::new(super::PRELUDE);
    text.rows("checks", "", rows.values());
    let extensions = cx.model.plain_extensions();
    text.rows(
        "extensions",
        "",
        extensions.map(|it| format!("{};", cx.path_text(it))),
    );
    text.finish()
}

/// The type of a parameter that is checked before the call.
pub(super) fn checked(passing: Passing<'_>) -> Option<&Item> {
    use Passing::{In, InBehind, InOut, Slice, SliceInOut};
    match passing {
        In(it) | InBehind(it) | InOut(it) | Slice(it, _) | SliceInOut(it, _) => match it {
            Element::Checked(item) => Some(item),
            _ => None,
        },
        _ => None,
    }
}

/// The type of a member that has a check of its own. Any flags are valid, and `stype` has another check.
fn inner<'a>(cx: &Context<'a>, member: &Field) -> Option<&'a Item> {
    let item = cx.by_value(&member.ty).filter(|_| member.name != "stype")?;
    match &item.kind {
        Kind::Enum(it) if !it.flags => Some(item),
        Kind::Struct(_) => Some(item),
        _ => None,
    }
}

fn row(cx: &Context<'_>, item: &Item) -> String {
    let path = cx.path_text(item);
    let Kind::Struct(it) = &item.kind else {
        return format!("enum {path} {{}}");
    };
    let members = names::of_fields(&it.members).into_iter().zip(&it.members);
    let checked =
        members.filter(|(_, member)| member.is_fixed_string() || inner(cx, member).is_some());
    let names: String = checked.map(|(name, _)| format!(" {name}")).collect();
    let kind = if it.is_chainable() {
        "chainable"
    } else {
        "struct"
    };
    format!("{kind} {path} {{{names} }}")
}
