//! Leaving out what is newer than a version.

use std::collections::{BTreeMap, HashMap, HashSet};

use crate::read::CURRENT_VERSION;
use crate::{Availability, Constant, Item, Kind, Length, Version};

/// Which items are old enough, or are needed by one that is. `bases` gives the base of a struct.
pub(crate) fn kept(items: &[Item], bases: &BTreeMap<usize, &str>, version: Version) -> Vec<bool> {
    let mut kept: Vec<bool> = items
        .iter()
        .map(|item| item.availability.since <= version)
        .collect();
    let by_name = index(items, &kept);
    let mut pending: Vec<usize> = (0..items.len()).filter(|&index| kept[index]).collect();
    while let Some(user) = pending.pop() {
        let types = items[user].types().map(|(ty, _)| ty.base.as_str());
        let lengths = items[user]
            .fields()
            .iter()
            .filter_map(|field| match &field.length {
                Some(Length::Constant(name)) => Some(name.as_str()),
                _ => None,
            });
        for name in types.chain(lengths).chain(bases.get(&user).copied()) {
            if let Some(&used) = by_name.get(name)
                && !std::mem::replace(&mut kept[used], true)
            {
                pending.push(used);
            }
        }
    }
    kept
}

/// The index of each name. Of two items with one name, a kept one wins.
pub(crate) fn index<'a>(items: &'a [Item], kept: &[bool]) -> HashMap<&'a str, usize> {
    let mut by_name = HashMap::with_capacity(items.len());
    for (index, item) in items.iter().enumerate() {
        let entry = by_name.entry(item.name.as_str()).or_insert(index);
        if kept[index] && !kept[*entry] {
            *entry = index;
        }
    }
    by_name
}

/// Sets the values that depend on how far the API goes.
pub(crate) fn current(items: &mut [Item], version: Version) {
    for item in items {
        match &mut item.kind {
            Kind::Constant(Constant::U32(value)) if item.name == CURRENT_VERSION => {
                *value = version.packed().min(*value);
            }
            Kind::Enum(it) if item.name.ends_with("version_t") => {
                let Some((current, others)) = it.enumerators.split_last_mut() else {
                    continue;
                };
                let highest = others.iter().map(|it| it.value).max().unwrap_or_default();
                current.value = if item.name == "ze_api_version_t" {
                    version.packed()
                } else {
                    highest
                };
            }
            _ => {}
        }
    }
}

/// Narrows items that were read up to a later version.
pub(crate) fn items(items: &mut Vec<Item>, version: Version) {
    let mut dropped = HashSet::new();
    for item in items.iter_mut() {
        let limit = version.max(item.availability.since);
        item.for_each_status(|availability, replacement| {
            if availability.deprecated_since > Some(version) {
                (*availability, *replacement) = (Availability::since(availability.since), None);
            }
        });
        match &mut item.kind {
            Kind::Struct(it) => it.members.retain(|it| it.availability.since <= limit),
            Kind::Enum(it) => {
                let newer = it
                    .enumerators
                    .extract_if(.., |it| it.availability.since > limit);
                dropped.extend(newer.map(|enumerator| enumerator.name));
            }
            _ => {}
        }
    }
    let mut kept = kept(items, &BTreeMap::new(), version).into_iter();
    items.retain_mut(|item| {
        if let Kind::Struct(it) = &mut item.kind {
            it.stypes.retain(|name| !dropped.contains(name));
        }
        kept.next() == Some(true)
    });
    drop_missing_bases(items);
    current(items, version);
}

/// A struct cannot extend what was left out.
pub(crate) fn drop_missing_bases(items: &mut [Item]) {
    let names: HashSet<String> = items.iter().map(|item| item.name.clone()).collect();
    for item in items {
        if let Kind::Struct(it) = &mut item.kind {
            it.extends.retain(|base| names.contains(base));
        }
    }
}
