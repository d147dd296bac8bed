//! Comparing the items that the spec itself declares.

use std::collections::{HashMap, HashSet};

use level_zero_spec::{Availability, Constant, Enum, Item, Kind, Model, Origin, Replacement};

use super::layout::Side;
use super::report::Impact::{Addition, Break, Compatible};
use super::report::{Report, Topic, code, list};

pub(super) struct Comparison<'a> {
    pub(super) old: Side<'a>,
    pub(super) new: Side<'a>,
    pub(super) report: Report,
    /// For each item compared so far, whether it is a struct whose layout changed.
    compared: HashMap<&'a str, bool>,
}

pub(super) fn compare(old: &Model, new: &Model) -> Report {
    let mut it = Comparison {
        old: Side::new(old),
        new: Side::new(new),
        report: Report::default(),
        compared: HashMap::new(),
    };
    for item in old.items().iter().filter(|it| it.origin == Origin::Spec) {
        if declared(new, &item.name).is_none() {
            it.report.add(Break, topic(item), &item.name, "removed");
        }
    }
    for item in new.items().iter().filter(|it| it.origin == Origin::Spec) {
        if declared(old, &item.name).is_some() {
            it.item(&item.name);
        } else {
            it.added(item);
        }
    }
    it.report
}

fn declared<'a>(model: &'a Model, name: &str) -> Option<&'a Item> {
    model.get(name).filter(|item| item.origin == Origin::Spec)
}

impl Comparison<'_> {
    fn added(&mut self, item: &Item) {
        let what = match &item.kind {
            Kind::Constant(it) => constant(it),
            Kind::Struct(it) if it.extends.is_empty() => {
                format!("{} bytes", self.new.layout(it).size)
            }
            Kind::Struct(it) => {
                let size = self.new.layout(it).size;
                format!("{size} bytes; extends {}", list(&it.extends))
            }
            Kind::Alias { of, .. } => format!("typedef of {}", code(of)),
            Kind::Function(_) => format!("takes {}", list(item.fields().iter().map(|it| &it.name))),
            _ => noun(item).to_owned(),
        };
        let mut text = format!("{what}; since {}", item.availability.since);
        if let Some(meaning) = self.new.model.meaning(&item.name) {
            // It has only identifiers from the spec, so it needs no code span.
            text += &format!("; meaning: {}", meaning.describe(item.fields()));
        }
        self.report.add(Addition, topic(item), &item.name, text);
    }

    /// Compares an item once, and tells whether it is a struct whose layout changed.
    pub(super) fn item(&mut self, name: &str) -> bool {
        let pair = declared(self.old.model, name).zip(declared(self.new.model, name));
        let Some((old, new)) = pair else {
            return false;
        };
        if let Some(&relaid) = self.compared.get(name) {
            return relaid;
        }
        let [broken, compatible] = [Break, Compatible].map(|impact| (impact, topic(new), name));
        let mut relaid = self.report.change(broken, "kind", [old, new].map(noun));
        match (&old.kind, &new.kind) {
            (Kind::Constant(a), Kind::Constant(b)) => {
                let line = if is_current(name) { compatible } else { broken };
                self.report.change(line, "value", [a, b].map(constant));
            }
            (Kind::Preset(a), Kind::Preset(b)) => {
                let values =
                    [a, b].map(|it| list(it.values.iter().map(|(k, v)| format!("{k} = {v}"))));
                self.report.change(broken, "values", values);
                self.ty(topic(new), name, "type", [&a.ty, &b.ty]);
            }
            (Kind::Alias { of: a, .. }, Kind::Alias { of: b, .. }) => {
                self.ty(topic(new), name, "type", [a, b]);
            }
            (Kind::Enum(a), Kind::Enum(b)) => self.enumerators([old, new], a, b),
            (Kind::Struct(a), Kind::Struct(b)) => relaid |= self.structure([old, new], a, b),
            (Kind::Callback(a), Kind::Callback(b)) => self.signature([old, new], a, b),
            (Kind::Function(a), Kind::Function(b)) => {
                self.signature([old, new], &a.signature, &b.signature);
                let actions =
                    [&self.old, &self.new].map(|it| it.model.meaning(name).map(|it| it.action));
                if let [Some(before), Some(after)] = actions {
                    self.report.change(compatible, "meaning", [before, after]);
                }
            }
            _ => {}
        }
        let extensions = [old, new].map(|it| list(&it.extension));
        self.report.change(compatible, "extension", extensions);
        self.availability(topic(new), name, [old, new].map(|it| it.availability), None);
        self.replacement(topic(new), name, [old, new].map(|it| &it.replacement));
        self.compared.insert(&new.name, relaid);
        relaid
    }

    fn enumerators(&mut self, owners: [&Item; 2], old: &Enum, new: &Enum) {
        let (topic, owner) = (Topic::Enumerators, code(&owners[1].name));
        let kept: HashSet<_> = new.enumerators.iter().map(|it| &it.name).collect();
        for it in old.enumerators.iter().filter(|it| !kept.contains(&it.name)) {
            let text = format!("removed from {owner}");
            self.report.add(Break, topic, &it.name, text);
        }
        let before: HashMap<_, _> = old.enumerators.iter().map(|it| (&it.name, it)).collect();
        for it in &new.enumerators {
            let Some(&was) = before.get(&it.name) else {
                let text = format!("{} in {owner}", number(it.value.into()));
                self.report.add(Addition, topic, &it.name, text);
                continue;
            };
            let impact = match is_current(&it.name) {
                true => Compatible,
                false => Break,
            };
            let values = [was, it].map(|it| number(it.value.into()));
            self.report
                .change((impact, topic, &it.name), "value", values);
            let versions = [was.availability, it.availability];
            self.availability(topic, &it.name, versions, Some(owners));
            self.replacement(topic, &it.name, [&was.replacement, &it.replacement]);
        }
    }

    pub(super) fn replacement(
        &mut self,
        topic: Topic,
        name: &str,
        both: [&Option<Replacement>; 2],
    ) {
        let texts = both.map(|replacement| match replacement {
            Some(Replacement::Use(target)) => code(target),
            Some(related) => format!("none, but see {}", code(related.target())),
            None => "none".to_owned(),
        });
        self.report
            .change((Compatible, topic, name), "replacement", texts);
    }

    /// Reports changed versions, except where a part only follows its owner.
    pub(super) fn availability(
        &mut self,
        topic: Topic,
        name: &str,
        versions: [Availability; 2],
        owners: Option<[&Item; 2]>,
    ) {
        if versions[0] == versions[1] {
            return;
        }
        let since = |it: Availability| it.since.to_string();
        let status = |it: Availability| match (it.deprecated, it.deprecated_since) {
            (_, Some(version)) => format!("deprecated since {version}"),
            (true, None) => "deprecated".to_owned(),
            (false, None) => "current".to_owned(),
        };
        for (what, facet) in [("since", since as fn(_) -> _), ("status", status)] {
            let own = versions.map(facet);
            if owners.is_none_or(|owners| owners.map(|it| facet(it.availability)) != own) {
                self.report.change((Compatible, topic, name), what, own);
            }
        }
    }
}

/// Whether it names the newest version of something, and so is meant to move.
fn is_current(name: &str) -> bool {
    name.ends_with("VERSION_CURRENT") || name.ends_with("VERSION_CURRENT_M")
}

pub(super) fn topic(item: &Item) -> Topic {
    match &item.kind {
        Kind::Constant(_) | Kind::Preset(_) => Topic::Constants,
        Kind::Handle | Kind::Alias { .. } | Kind::Callback(_) => Topic::Types,
        Kind::Enum(_) => Topic::Enums,
        Kind::Struct(_) => Topic::Structs,
        Kind::Function(_) => Topic::Functions,
        other => unreachable!("the diff does not know {other:?}"),
    }
}

fn noun(item: &Item) -> &'static str {
    match &item.kind {
        Kind::Constant(_) => "constant",
        Kind::Preset(_) => "constant struct",
        Kind::Handle => "handle",
        Kind::Alias { .. } => "typedef",
        Kind::Enum(it) if it.flags => "flags",
        Kind::Enum(_) => "enum",
        Kind::Struct(it) if it.union => "union",
        Kind::Struct(_) => "struct",
        Kind::Callback(_) => "callback",
        Kind::Function(_) => "function",
        other => unreachable!("the diff does not know {other:?}"),
    }
}

fn constant(value: &Constant) -> String {
    match value {
        Constant::Text(text) => code(format!("\"{text}\"")),
        Constant::Size(value) => value.to_string(),
        Constant::U32(value) => number((*value).into()),
        Constant::U64(value) => number(*value),
        other => unreachable!("the diff does not know {other:?}"),
    }
}

/// Large values are bits, versions and codes, which are easier to read in hexadecimal.
pub(super) fn number(value: u64) -> String {
    match value {
        ..256 => value.to_string(),
        _ => format!("{value:#x}"),
    }
}
