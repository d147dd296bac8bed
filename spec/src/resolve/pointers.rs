//! Which pointers are known to lead to memory that the host can read.
//!
//! The YAML does not say: an array in device memory has the same type and tags as one of the host's.

use std::collections::HashSet;

use super::tsv::rows;
use super::{Model, twins};
use crate::model::Readable;
use crate::{Count, Field, Item, Kind, Origin, Result};

impl Model {
    /// The parameters and members that lead to typed data, and that no overlay has a row for.
    ///
    /// Each needs its name in `pointers.tsv`, or `opaque` or `guarded` in `arguments.tsv`.
    #[doc(hidden)]
    pub fn unchecked_pointers(&self) -> impl Iterator<Item = (&Item, &Field)> {
        self.items().iter().flat_map(|item| {
            let fields = item.fields().iter();
            fields
                .filter(|field| field.readable == Readable::Unchecked)
                .map(move |field| (item, field))
        })
    }
}

/// Marks each pointer that `pointers.tsv` does not list.
///
/// A row that matches nothing is not stale: a pointer that upstream renames is just unchecked again.
pub(super) fn mark_unchecked(model: &mut Model) -> Result<()> {
    let mut checked = HashSet::new();
    for row in rows!("pointers.tsv")? {
        let [item, fields] = row.cells;
        for field in fields.split(' ') {
            checked.insert((item, field));
            let heir = twins::heir(|name| model.get(name), item, field);
            checked.extend(heir.map(|twin| (twin.name.as_str(), field)));
        }
    }

    let mut unchecked = Vec::new();
    for (item_index, item) in model.items().iter().enumerate() {
        let is_struct =
            matches!(item.kind, Kind::Struct(_)) && !matches!(item.origin, Origin::Derived { .. });
        if !is_struct && !item.is_driver_function() {
            continue;
        }
        for (field_index, field) in item.fields().iter().enumerate() {
            if field.readable == Readable::Yes
                && is_followed(model, field)
                && !checked.contains(&(item.name.as_str(), field.name.as_str()))
            {
                unchecked.push((item_index, field_index));
            }
        }
    }
    for (item, field) in unchecked {
        model.snapshot.items[item].fields_mut()[field].readable = Readable::Unchecked;
    }
    Ok(())
}

/// Whether a field points at data of a known size. A string and a `pNext` do not, and are never
/// taken on trust.
fn is_followed(model: &Model, field: &Field) -> bool {
    if field.length.is_some() || field.count == Some(Count::Unknown) {
        return false;
    }
    let ty = model.resolve(&field.ty);
    match ty.pointers.len() {
        0 => false,
        1 => field.count.is_some() || !matches!(ty.base.as_str(), "void" | "char"),
        _ => true,
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use crate::{Model, Snapshot};

    fn unchecked(snapshot: Snapshot) -> BTreeSet<String> {
        let model = Model::new(snapshot).unwrap();
        let pointers = model.unchecked_pointers();
        pointers
            .inspect(|(_, field)| assert!(field.may_be_unreadable()))
            .map(|(item, field)| format!("{}.{}", item.name, field.name))
            .collect()
    }

    #[test]
    fn a_new_pointer_is_unchecked_whatever_version_it_claims() {
        let mut snapshot = Snapshot::pinned().unwrap();
        let before = unchecked(snapshot.clone());
        for (item, field) in [
            ("zeCommandListAppendLaunchKernel", "pLaunchFuncArgs"),
            ("ze_module_constants_t", "pConstantIds"),
            // These are never taken on trust.
            ("zeCommandListAppendMemoryCopy", "srcptr"),
            ("ze_kernel_desc_t", "pKernelName"),
        ] {
            let item = snapshot.items.iter_mut().find(|it| it.name == item);
            let mut fields = item.unwrap().fields_mut().iter_mut();
            fields.find(|it| it.name == field).unwrap().name = "pNew".to_owned();
        }
        assert_eq!(
            unchecked(snapshot).difference(&before).collect::<Vec<_>>(),
            [
                "zeCommandListAppendLaunchKernel.pNew",
                "ze_module_constants_t.pNew"
            ]
        );
    }
}
