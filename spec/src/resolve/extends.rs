//! Completing what each struct extends, with `extends.tsv` and with `…Exp` originals.

use std::collections::{BTreeSet, HashMap};

use super::tsv::rows;
use crate::model::ext_twin;
use crate::{Diagnostic, Field, Item, Kind, Result};

/// The base of a struct that somebody has found to extend nothing.
const NOTHING: &str = "-";

/// The rows of `extends.tsv` that add nothing to a release.
#[derive(Default)]
pub(super) struct IdleRows {
    /// The release lacks what they name.
    pub(super) stale: Vec<Diagnostic>,
    /// The release's own text says the same.
    pub(super) redundant: Vec<Diagnostic>,
}

pub(super) fn apply(items: &mut [Item]) -> Result<IdleRows> {
    // For each item with a `pNext`: its bases, if it is a struct.
    let mut chains: HashMap<String, Option<BTreeSet<String>>> = HashMap::new();
    for item in &*items {
        match &item.kind {
            Kind::Struct(it) if it.is_chainable() => {
                chains.insert(
                    item.name.clone(),
                    Some(it.extends.iter().cloned().collect()),
                );
            }
            Kind::Function(_) if item.fields().iter().any(Field::is_chain) => {
                chains.insert(item.name.clone(), None);
            }
            _ => {}
        }
    }

    let mut idle = IdleRows::default();
    for row in rows!("extends.tsv")? {
        let [name, base, _reason] = row.cells;
        if base == NOTHING && chains.contains_key(name) {
            continue;
        }
        if base != NOTHING && !chains.contains_key(base) {
            idle.stale.push(row.unmatched(&format!("{base}.pNext")));
        } else if let Some(Some(bases)) = chains.get_mut(name) {
            if !bases.insert(base.to_owned()) {
                let message = format!("the spec itself now says that `{name}` extends `{base}`");
                idle.redundant.push(row.error(message));
            }
        } else {
            idle.stale.push(row.unmatched(&format!("{name}.pNext")));
        }
    }

    // A twin extends what its original extends, or that struct's own twin.
    let twin = |name: &str| ext_twin(name).filter(|twin| chains.contains_key(twin));
    let mut inherited = Vec::new();
    for (name, bases) in &chains {
        if let (Some(heir), Some(bases)) = (twin(name), bases) {
            let bases = bases
                .iter()
                .map(|it| twin(it).unwrap_or_else(|| it.clone()));
            inherited.push((heir, bases.collect::<Vec<_>>()));
        }
    }
    for (heir, more) in inherited {
        if let Some(Some(bases)) = chains.get_mut(&heir) {
            bases.extend(more);
        }
    }

    for item in items {
        if let Kind::Struct(it) = &mut item.kind {
            // A base may be newer than the version that was asked for.
            let bases = chains.get(&item.name).into_iter().flatten().flatten();
            let bases = bases.filter(|base| **base != item.name && chains.contains_key(*base));
            it.extends = bases.cloned().collect();
        }
    }
    Ok(idle)
}
