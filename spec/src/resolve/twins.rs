//! A *twin* is the `…Ext` item that promotes an `…Exp` item. It inherits the overlay rows of that original.

use crate::Item;
use crate::model::ext_twin;

/// The twin of `original`, if it has a field of the same name and type. `get` finds an item by name.
pub(super) fn heir<'a>(
    get: impl Fn(&str) -> Option<&'a Item>,
    original: &str,
    field: &str,
) -> Option<&'a Item> {
    let twin = get(&ext_twin(original)?)?;
    let type_in = |item: &Item| {
        let ty = &item.fields().iter().find(|it| it.name == field)?.ty;
        let base = ext_twin(&ty.base).unwrap_or_else(|| ty.base.clone());
        Some((base, ty.pointers.len()))
    };
    (type_in(twin)? == type_in(get(original)?)?).then_some(twin)
}
