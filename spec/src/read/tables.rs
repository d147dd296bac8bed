//! The order of slots and of tables. It is the ABI, and without `ddi_order.yml` the YAML only implies it.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::File;
use super::ddi_order::DdiOrder;
use crate::{Namespace, Result, Snapshot, Table, Version};

/// A class, in the order in which documents first mention one.
#[derive(Default)]
struct Class {
    name: String,
    /// Its ordinal in `ddi_order.yml`.
    ordinal: Option<u32>,
    /// The version of each document that mentions it, and that document's place in the section.
    mentions: Vec<(Version, usize)>,
    /// The version of each document that declares it, and the key of that document's file.
    declarations: Vec<(Version, u64)>,
    /// Its regular functions, and its experimental ones.
    slots: [Vec<Slot>; 2],
}

struct Slot {
    order: (Version, u32, u64),
    function: String,
}

/// Gives the snapshot its tables, and the order that they had in older versions.
pub(super) fn arrange(
    files: &[File],
    stated: Option<&DdiOrder>,
    snapshot: &mut Snapshot,
) -> Result<()> {
    let (api_version, mut sections) = (snapshot.api_version, Vec::new());
    for section in files.chunk_by(|a, b| a.namespace == b.namespace) {
        sections.push((section[0].namespace, classes(section, stated, api_version)?));
    }
    let tables_at = |version| {
        let mut tables = Vec::new();
        for (namespace, classes) in &sections {
            let mut classes: Vec<_> = classes.iter().collect();
            classes.sort_by_cached_key(|class| class.order(version));
            tables.extend(classes.iter().flat_map(|it| it.tables(*namespace, version)));
        }
        tables
    };
    snapshot.tables = tables_at(api_version);

    let classes = sections.iter().flat_map(|section| &section.1);
    let mentions = classes.flat_map(|class| &class.mentions);
    let versions: BTreeSet<_> = mentions.map(|mention| mention.0).collect();
    let mut newer: Vec<_> = snapshot.tables.iter().map(Table::name).collect();
    let (mut orders, mut bound) = (BTreeMap::new(), None);
    for &version in versions.iter().rev() {
        let names: Vec<_> = tables_at(version).iter().map(Table::name).collect();
        let mut rest = newer.iter();
        if !names.iter().all(|name| rest.any(|it| it == name)) {
            orders.extend(bound.map(|bound| (bound, names.join(" "))));
            newer = names;
        }
        bound = Some(version);
    }
    snapshot.table_order_before = orders;
    Ok(())
}

fn classes(files: &[File], stated: Option<&DdiOrder>, api_version: Version) -> Result<Vec<Class>> {
    let (mut classes, mut by_name) = (Vec::<Class>::new(), HashMap::new());
    let mut place = 0;
    for file in files {
        let key = key(file)?;
        for document in file.documents() {
            let (kind, version) = (document.text("type")?, document.version()?);
            let mentions =
                kind == "class" || kind == "function" || document.node.get("class").is_some();
            if version > api_version || !mentions {
                continue;
            }
            let name = document.class(if kind == "class" { "name" } else { "class" })?;
            let name = if name.is_empty() {
                "Global".to_owned()
            } else {
                name
            };
            let index = *by_name.entry(name.clone()).or_insert_with(|| {
                classes.push(Class {
                    name,
                    ..Class::default()
                });
                classes.len() - 1
            });
            place += 1;
            classes[index].mentions.push((version, place));
            if kind == "class" {
                classes[index].declarations.push((version, key));
            } else if kind == "function" {
                let function = document.function_name()?;
                classes[index].ordinal = stated.map(|it| it.ordinal(document)).transpose()?;
                let unnumbered = function.trim_end_matches(|c: char| c.is_ascii_digit());
                let slots = &mut classes[index].slots[usize::from(unnumbered.ends_with("Exp"))];
                slots.push(Slot {
                    order: (version, document.ordinal(100)?, key),
                    function,
                });
            }
        }
    }
    Ok(classes)
}

/// Where a file sorts, which its last header decides.
fn key(file: &File) -> Result<u64> {
    let headers = file
        .documents()
        .filter(|it| it.raw("type") == Ok(Some("header")));
    let (ordinal, version) = match headers.last() {
        Some(header) => (header.ordinal(1000)?, header.version()?),
        None => (1000, Version::FIRST),
    };
    Ok(u64::from(ordinal) * (u64::from(version.major) * 10_000 + u64::from(version.minor)))
}

impl Class {
    /// By its stated ordinal. With none, by the file that declares it, and then by its first mention.
    fn order(&self, version: Version) -> (u64, Option<usize>) {
        if let Some(ordinal) = self.ordinal {
            return (ordinal.into(), None);
        }
        let declared = self.declarations.iter().rfind(|it| it.0 <= version);
        let mentioned = self.mentions.iter().find(|it| it.0 <= version);
        (declared.map_or(0, |it| it.1), mentioned.map(|it| it.1))
    }

    fn tables(&self, namespace: Namespace, version: Version) -> impl Iterator<Item = Table> {
        let groups = self.slots.iter().zip(["", "Exp"]);
        groups.filter_map(move |(slots, suffix)| {
            let mut slots: Vec<_> = slots.iter().filter(|it| it.order.0 <= version).collect();
            slots.sort_by_key(|slot| slot.order);
            (!slots.is_empty()).then(|| Table {
                namespace,
                class: format!("{}{suffix}", self.name),
                functions: slots.iter().map(|slot| slot.function.clone()).collect(),
            })
        })
    }
}
