//! What can only be settled across files: bases, replacements, chains, the version filter and structure types.

use std::collections::BTreeMap;
use std::mem::take;

use super::{Reader, extends};
use crate::narrow::{self, index};
use crate::{Diagnostic, Enumerator, Field, Item, Kind, Result};

/// A base has no base of its own in any release so far.
const MAX_BASES: usize = 8;

impl Reader {
    pub(super) fn link(&mut self) -> Result<Vec<Item>> {
        let mut items = take(&mut self.items);
        let kept = narrow::kept(&items, &self.bases(), self.api_version);
        self.inherit(&mut items, &kept)?;
        self.link_replacements(&mut items);
        extends::link(
            &mut items,
            &self.passages,
            &self.bases().into_values().collect(),
        );
        let mut kept = kept.into_iter();
        items.retain(|_| kept.next() == Some(true));
        narrow::drop_missing_bases(&mut items);
        self.tag(&mut items);
        narrow::current(&mut items, self.api_version);
        Ok(items)
    }

    fn bases(&self) -> BTreeMap<usize, &str> {
        self.bases
            .iter()
            .map(|(index, base)| (*index, base.as_str()))
            .collect()
    }

    /// Puts the members of each struct's base in front of its own.
    fn inherit(&self, items: &mut [Item], kept: &[bool]) -> Result<()> {
        let (by_name, bases) = (index(items, kept), self.bases());
        let mut inherited: Vec<(usize, Vec<Field>)> = Vec::new();
        for &heir in bases.keys().filter(|&&index| kept[index]) {
            let error = |message| Diagnostic::new(message).at(items[heir].location.clone());
            let (mut members, mut current, mut depth) = (Vec::new(), heir, 0);
            while let Some(&base) = bases.get(&current) {
                let is_struct = |&&index: &&usize| matches!(items[index].kind, Kind::Struct(_));
                current = *by_name.get(base).filter(is_struct).ok_or_else(|| {
                    let unknown = error(format!("unknown type `{base}` as a base"));
                    unknown.suggest(base, by_name.keys().copied())
                })?;
                depth += 1;
                if depth > MAX_BASES {
                    let name = &items[heir].name;
                    return Err(error(format!(
                        "`{name}` holds itself, or too many, as its base"
                    )));
                }
                members.splice(..0, items[current].fields().iter().cloned());
            }
            inherited.push((heir, members));
        }
        for (heir, mut members) in inherited {
            let item = &mut items[heir];
            for member in &mut members {
                member.availability = crate::Availability::since(item.availability.since);
                member.replacement = None;
            }
            if let Kind::Struct(it) = &mut item.kind {
                it.members.splice(..0, members);
            }
        }
        Ok(())
    }

    /// Gives each struct the structure types whose description names it.
    fn tag(&mut self, items: &mut [Item]) {
        let by_name = index(items, &vec![true; items.len()]);
        let mut tags: BTreeMap<usize, Vec<Enumerator>> = BTreeMap::new();
        for (target, enumerator) in take(&mut self.stypes) {
            let found = by_name
                .get(target.as_str())
                .and_then(|index| match &items[*index].kind {
                    Kind::Alias { of } => by_name.get(of.base.as_str()),
                    _ => Some(index),
                });
            match found.map(|&index| (index, &items[index].kind)) {
                Some((index, Kind::Struct(it))) if it.is_chainable() => {
                    tags.entry(index).or_default().push(enumerator);
                }
                _ => {
                    let message = format!("`{}` names no struct with an `stype`", enumerator.name);
                    self.faults
                        .push(Diagnostic::new(message).at(enumerator.location.clone()));
                    // A slip in a description must not leave a struct with an `stype` of 0.
                    let regular = enumerator.name.replacen("_STRUCTURE_TYPE_", "_", 1) + "_T";
                    if let Some(&index) = by_name.get(&*regular.to_ascii_lowercase())
                        && matches!(&items[index].kind, Kind::Struct(it) if it.is_chainable())
                    {
                        tags.entry(index).or_default().push(enumerator);
                    }
                }
            }
        }
        for (index, mut enumerators) in tags {
            let item = &mut items[index];
            let regular = item
                .name
                .replacen('_', "_structure_type_", 1)
                .to_ascii_uppercase();
            let is_regular = |it: &Enumerator| regular.strip_suffix("_T") == Some(&it.name);
            enumerators.sort_by_key(|it| (!is_regular(it), it.availability.deprecated));
            if let Kind::Struct(it) = &mut item.kind {
                it.stypes = enumerators.into_iter().map(|it| it.name).collect();
            }
        }
    }
}
