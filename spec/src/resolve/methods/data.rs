//! What a driver may do with the contents of a value.

use crate::{Count, Field, Item, Kind, Model, Primitive, Type};

/// The item that a type is or points at, through typedefs.
pub(super) fn item<'a>(model: &'a Model, ty: &Type) -> Option<&'a Item> {
    model.get(&model.resolve(ty).base)
}

pub(super) fn is_integer(model: &Model, ty: &Type) -> bool {
    ty.base != "ze_bool_t"
        && model
            .resolve(ty)
            .primitive()
            .is_some_and(Primitive::is_integer)
}

/// Whether a struct holds a pointer besides `pNext`, at any depth. A driver may follow it even in an output.
pub(super) fn has_pointer(model: &Model, of: &Item) -> bool {
    of.fields()
        .iter()
        .filter(|it| !it.is_chain())
        .any(|member| {
            let inner = item(model, &member.ty);
            !model.resolve(&member.ty).pointers.is_empty()
                || inner.is_some_and(|it| {
                    matches!(it.kind, Kind::Callback(_)) || has_pointer(model, it)
                })
        })
}

/// Why no check can tell whether an input of this type is valid.
pub(super) fn why_uncheckable(model: &Model, of: &Item) -> Option<&'static str> {
    let it = match &of.kind {
        Kind::Struct(it) => it,
        Kind::Handle => return Some("a handle"),
        Kind::Callback(_) => return Some("a callback"),
        _ => return None,
    };
    let members = || it.members.iter().filter(|it| !it.is_chain());
    let is_array = |member: &Field| member.length.is_some() && !member.is_fixed_string();
    if it.union {
        Some("a union")
    } else if members().any(|it| !model.resolve(&it.ty).pointers.is_empty()) {
        Some("a pointer")
    } else if members().any(|it| it.count == Some(Count::Unknown)) {
        Some("bytes that only a driver can make")
    } else if members().any(is_array)
        && members().any(|it| !is_array(it) && is_integer(model, &it.ty))
    {
        Some("an array and a number that may count its elements")
    } else if it.is_chainable() && it.stypes.is_empty() {
        Some("a structure type of the caller's choice")
    } else {
        members().find_map(|member| why_uncheckable(model, item(model, &member.ty)?))
    }
}

pub(super) fn is_plain_extension(model: &Model, of: &Item) -> bool {
    let is_extension = matches!(&of.kind, Kind::Struct(it)
        if it.is_chainable() && !it.extends.is_empty() && !it.stypes.is_empty());
    // A driver that is to export a handle takes the struct's zeroed inputs for real ones.
    let is_output = |member: &Field| member.direction == crate::Direction::Out;
    is_extension && !has_pointer(model, of) && of.fields()[2..].iter().all(is_output)
}
