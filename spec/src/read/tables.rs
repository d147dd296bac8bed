//! The order of slots and of tables. It is the ABI, and the YAML only implies it.

use std::collections::HashMap;

use super::File;
use crate::{Namespace, Result, Table, Version};

/// A class, in the order in which documents first mention one.
#[derive(Default)]
struct Class {
    name: String,
    /// The key of the file that declares it.
    key: u64,
    /// Its regular functions, and its experimental ones.
    slots: [Vec<Slot>; 2],
}

struct Slot {
    order: (Version, u32, u64),
    function: String,
}

pub(super) fn arrange(files: &[File], api_version: Version) -> Result<Vec<Table>> {
    let mut tables = Vec::new();
    for section in files.chunk_by(|a, b| a.namespace == b.namespace) {
        let mut classes = classes(section, api_version)?;
        classes.sort_by_key(|class| class.key);
        tables.extend(
            classes
                .into_iter()
                .flat_map(|class| class.tables(section[0].namespace)),
        );
    }
    Ok(tables)
}

fn classes(files: &[File], api_version: Version) -> Result<Vec<Class>> {
    let (mut classes, mut by_name) = (Vec::<Class>::new(), HashMap::new());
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
            if kind == "class" {
                classes[index].key = key;
            } else if kind == "function" {
                let function = document.function_name()?;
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
    fn tables(self, namespace: Namespace) -> impl Iterator<Item = Table> {
        let groups = self.slots.into_iter().zip(["", "Exp"]);
        groups
            .filter(|(slots, _)| !slots.is_empty())
            .map(move |(mut slots, suffix)| {
                slots.sort_by_key(|slot| slot.order);
                Table {
                    namespace,
                    class: format!("{}{suffix}", self.name),
                    functions: slots.into_iter().map(|slot| slot.function).collect(),
                }
            })
    }
}
