//! Keeping only the replacements that a user can follow.

use std::collections::HashSet;

use crate::{Item, Replacement};

/// Drops each replacement that the release does not define. It may be newer than the version asked for.
pub(super) fn drop_undefined(items: &mut [Item]) {
    let mut undefined = HashSet::new();
    for item in items.iter_mut() {
        item.for_each_status(|_, replacement| {
            let internal = replacement.iter().filter(|it| !it.is_external());
            undefined.extend(internal.map(|it| it.target().to_owned()));
        });
    }
    let has_members = undefined.iter().any(|name| name.contains('.'));
    for item in &*items {
        undefined.remove(&item.name);
        for enumerator in item.enumerators() {
            undefined.remove(&enumerator.name);
        }
        for field in item.fields().iter().filter(|_| has_members) {
            undefined.remove(&format!("{}.{}", item.name, field.name));
        }
    }
    for item in items {
        item.for_each_status(|availability, replacement| {
            let is_lost = |it: &mut Replacement| undefined.contains(it.target());
            replacement.take_if(|it| !availability.deprecated || is_lost(it));
        });
    }
}
