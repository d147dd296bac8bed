//! Which struct extends which. The spec has no key for that, and says it in sentences.
//!
//! | A sentence of the struct `S` | Gives |
//! |---|---|
//! | … via the `pNext` member of `B` or `C` | `S` extends `B` and `C` |
//! | … with `B` via its `pNext` | `S` extends `B` |
//! | … to the function `F` via `pNext` | `S` extends the one chain that `F` takes |
//! | … passed to `F`, where no function takes `S` itself | The same |
//! | `pNext` should point to `E`; use `E` as `pNext`; `E` … via `pNext` of `S` | `E` extends `S` |
//!
//! A struct also extends a function with a `pNext` parameter whose text names the struct.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::document::substitute;
use super::prose::words;
use super::{Document, prose};
use crate::{Field, Item, Kind};

/// Words that may stand between `pNext` and its owners, or between two owners.
const FILLERS: &str = "member members field parameter argument pointer chain of to in or and the a \
    an either struct structure";

/// What ties a struct to a function in a sentence with no `pNext`.
const VERBS: [&str; 4] = ["passed", "returned", "queried", "used"];

/// A passage that may speak of chains.
pub(super) struct Passage {
    /// The index of the item that it describes.
    item: usize,
    /// Whether it describes a member or a parameter, and not the item as a whole.
    of_field: bool,
    text: String,
}

/// The passages of a struct or a function, of all versions: a chain is not bound to one.
pub(super) fn passages(document: Document<'_>, item: usize, kind: &str) -> Vec<Passage> {
    let passage = |of_field, text: &str| Passage {
        item,
        of_field,
        text: substitute(text),
    };
    let mut found = Vec::new();
    if kind == "struct" && document.node.get("base").is_some() {
        let texts = prose::texts(document, "desc").chain(prose::texts(document, "details"));
        found.extend(texts.map(|text| passage(false, text)));
        for member in document.list("members").unwrap_or_default() {
            let texts = prose::texts(member, "desc").filter(|text| text.contains("pNext"));
            found.extend(texts.map(|text| passage(true, text)));
        }
    } else if kind == "function" {
        for parameter in document.list("params").unwrap_or_default() {
            if parameter.raw("name") == Ok(Some("pNext")) {
                found.extend(prose::texts(document, "details").map(|text| passage(false, text)));
                found.extend(prose::texts(parameter, "desc").map(|text| passage(true, text)));
                break;
            }
        }
    }
    found
}

/// Sets `extends` of each struct that the passages tell of. `bases` are the values of the key `base`.
pub(super) fn link(items: &mut [Item], passages: &[Passage], bases: &HashSet<&str>) {
    // `ze_base_desc_t` in a sentence stands for any descriptor.
    let concrete = items.iter().filter(|it| !bases.contains(it.name.as_str()));
    let types = items.iter().flat_map(Item::fields);
    let mut finder = Finder {
        by_name: concrete.map(|it| (it.name.as_str(), it)).collect(),
        field_types: types.map(|field| field.ty.base.as_str()).collect(),
        found: HashMap::new(),
    };
    let is_of_struct = |passage: &&Passage| items[passage.item].function().is_none();
    let (of_structs, of_functions): (Vec<_>, Vec<_>) = passages.iter().partition(is_of_struct);
    for passage in of_structs {
        for sentence in passage.text.replace(".\n", ". ").split(". ") {
            finder.sentence(&items[passage.item], passage.of_field, &words(sentence));
        }
    }
    // A function's `details` can name a struct for any reason, so they count only as a last resort.
    let settled: HashSet<String> = finder.found.keys().cloned().collect();
    for passage in of_functions {
        let mut named = finder.structs(&words(&passage.text));
        named.retain(|it| {
            let has_a_place = settled.contains(&it.name) || finder.field_types.contains(&*it.name);
            passage.of_field || !has_a_place
        });
        finder.add(&named, &[&items[passage.item]]);
    }
    let mut found = finder.found;
    for item in items {
        if let (Kind::Struct(it), Some(bases)) = (&mut item.kind, found.remove(&item.name)) {
            it.extends = bases.into_iter().collect();
        }
    }
}

struct Finder<'a> {
    by_name: HashMap<&'a str, &'a Item>,
    /// The types that some parameter or member has or points at.
    field_types: HashSet<&'a str>,
    /// The bases of each extension struct.
    found: HashMap<String, BTreeSet<String>>,
}

impl<'a> Finder<'a> {
    fn sentence(&mut self, subject: &'a Item, of_field: bool, words: &[&str]) {
        let Some(at) = words.iter().position(|word| *word == "pNext") else {
            if !of_field && !self.field_types.contains(subject.name.as_str()) {
                let is_verb = |word: &&str| VERBS.iter().any(|it| word.eq_ignore_ascii_case(it));
                let verb = words.iter().position(is_verb).unwrap_or(words.len());
                self.add(&[subject], &self.chains(subject, &words[verb..]));
            }
            return;
        };
        let (before, after) = (&words[..at], &words[at + 1..]);
        let owners = self.owners(subject, words);
        let others: Vec<_> = (owners.iter().copied())
            .filter(|owner| owner.name != subject.name)
            .collect();
        let pointing = after.iter().position(|word| word.starts_with("point"));
        let targets = self.structs(&after[pointing.unwrap_or(after.len())..]);
        let is_used_as = before.last() == Some(&"as") && self.ends_with_struct(&before[..at - 1]);

        if !others.is_empty() {
            if !of_field {
                self.add(&[subject], &others);
            }
        } else if !owners.is_empty() || is_used_as {
            self.add(&self.structs(words), &[subject]);
        } else if !targets.is_empty() {
            self.add(&targets, &[subject]);
        } else if !of_field {
            let mut bases = self.structs(words);
            bases.retain(|base| base.name != subject.name);
            if bases.is_empty() {
                bases = self.chains(subject, words);
            }
            self.add(&[subject], &bases);
        }
    }

    /// Whose `pNext` a sentence speaks of.
    fn owners(&self, subject: &'a Item, words: &[&str]) -> Vec<&'a Item> {
        let mut owners = Vec::new();
        let mut parts = words.split(|word| *word == "pNext");
        let mut before = parts.next().unwrap_or_default();
        for after in parts {
            let belongs = |word: &&&str| {
                self.by_name.contains_key(**word) || FILLERS.split(' ').any(|it| it == **word)
            };
            let run = &after[..after.iter().take_while(belongs).count()];
            let named = self.structs(run);
            // `its pNext`, `B's pNext` and `B.pNext` have their owner in front.
            if matches!(before.last(), Some(&("its" | "s"))) || self.ends_with_struct(before) {
                owners.extend(self.structs(before).pop());
            } else if run.last() == Some(&"of") && after.get(run.len()) == Some(&"this") {
                owners.push(subject);
            } else if named.is_empty() {
                owners.extend(self.chains(subject, run));
            } else {
                owners.extend(named);
            }
            before = after;
        }
        owners
    }

    fn ends_with_struct(&self, words: &[&str]) -> bool {
        words.last().is_some_and(|it| self.chainable(it).is_some())
    }

    fn chainable(&self, name: &str) -> Option<&'a Item> {
        let item = *self.by_name.get(name)?;
        matches!(&item.kind, Kind::Struct(it) if it.is_chainable()).then_some(item)
    }

    fn structs(&self, words: &[&str]) -> Vec<&'a Item> {
        words.iter().filter_map(|it| self.chainable(it)).collect()
    }

    /// For each function among `words`, the head of its chain, unless that is in doubt.
    fn chains(&self, extension: &Item, words: &[&str]) -> Vec<&'a Item> {
        let head = |word: &&str| {
            let function = *self
                .by_name
                .get(word)
                .filter(|it| it.function().is_some())?;
            let params = function.fields().iter();
            let heads: Vec<_> = params
                .filter_map(|it| self.chainable(&it.ty.base))
                .collect();
            if heads.iter().any(|head| head.name == extension.name) {
                return None;
            }
            match (function.fields().iter().any(Field::is_chain), &heads[..]) {
                (true, _) => Some(function),
                (false, [head]) => Some(*head),
                (false, _) => None,
            }
        };
        words.iter().filter_map(head).collect()
    }

    fn add(&mut self, extensions: &[&Item], bases: &[&Item]) {
        // One side is always the subject alone, so this is linear in the sentence.
        for extension in extensions {
            for base in bases.iter().filter(|base| base.name != extension.name) {
                let known = self.found.entry(extension.name.clone()).or_default();
                known.insert(base.name.clone());
            }
        }
    }
}
