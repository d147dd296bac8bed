//! `ddi_order.yml`, in which newer releases state the order of their dispatch tables.

use std::collections::{HashMap, HashSet};

use super::{Document, File};
use crate::yaml::{Node, Value};
use crate::{Diagnostic, Location, Namespace, Result};

pub(super) const FILE: &str = "ddi_order.yml";

/// The ordinal of each class. The global functions have the class with the empty name.
pub(super) struct DdiOrder(HashMap<(Namespace, String), u32>);

impl DdiOrder {
    pub(super) fn new(documents: Vec<Node>, warnings: &mut Vec<Diagnostic>) -> Result<Self> {
        let file = File {
            namespace: Namespace::Ze,
            path: FILE.to_owned(),
            stem: String::new(),
            documents,
        };
        let mut documents = file.documents();
        let Some(root) = documents.next() else {
            return Err(error(1, "the key `classes` is missing"));
        };
        if let Some(second) = documents.next() {
            return Err(error(second.node.line, "expected only one document"));
        }
        let Some(node) = root.node.get("classes") else {
            return Err(root.error("classes", "the key `classes` is missing"));
        };
        if !matches!(node.value, Value::Map(_)) {
            return Err(root.error("classes", "`classes` must map each section to a list"));
        }
        warnings.extend(root.unknown_keys("classes"));

        let mut seen = HashSet::new();
        if let Some((key, _)) = node.entries().iter().find(|it| !seen.insert(it.0.text())) {
            return Err(error(key.line, "duplicate section"));
        }

        let mut order = Self(HashMap::new());
        for (key, _) in node.entries() {
            let section = key.text().unwrap_or("…");
            let is_it = |it: &&Namespace| it.section() == Some(section);
            let Some(&namespace) = Namespace::ALL.iter().find(is_it) else {
                let unknown = error(key.line, format!("unknown section `{section}` is left out"));
                let known = Namespace::ALL.iter().filter_map(|it| it.section());
                warnings.push(unknown.suggest(section, known));
                continue;
            };
            order.add(
                namespace,
                &Document { node, ..root }.list(section)?,
                warnings,
            )?;
        }
        Ok(order)
    }

    fn add(
        &mut self,
        namespace: Namespace,
        rows: &[Document<'_>],
        warnings: &mut Vec<Diagnostic>,
    ) -> Result<()> {
        let mut lines = HashMap::new();
        for &row in rows {
            warnings.extend(row.unknown_keys("name ordinal"));
            let (name, class) = (row.text("name")?, row.class("name")?);
            if name != format!("{}{class}", namespace.prefix()) {
                let foreign = row.error("name", format!("`{name}` is no class of this section"));
                return Err(foreign.help(format!("start its name with `{}`", tag(namespace))));
            }
            // A document's `ordinal` has a default, and a row's has none.
            row.text("ordinal")?;
            let ordinal = row.ordinal(0)?;
            if self.0.insert((namespace, class), ordinal).is_some() {
                return Err(row.error("name", format!("duplicate class `{name}`")));
            }
            if let Some(first) = lines.insert(ordinal, row.node.line) {
                let duplicate = row.error("ordinal", format!("duplicate ordinal {ordinal}"));
                return Err(duplicate.help(format!("the first is at {FILE}:{first}")));
            }
        }
        Ok(())
    }

    /// The ordinal of the class of a function.
    pub(super) fn ordinal(&self, function: Document<'_>) -> Result<u32> {
        let (namespace, class) = (function.file.namespace, function.class("class")?);
        if let Some(&ordinal) = self.0.get(&(namespace, class.clone())) {
            return Ok(ordinal);
        }
        let siblings = self.0.iter().filter(|((it, _), _)| *it == namespace);
        let last = siblings.map(|(_, &ordinal)| u64::from(ordinal)).max();
        let (name, next) = (tag(namespace).to_owned() + &class, last.unwrap_or(0) + 1);
        let section = namespace.section().unwrap_or_default();
        let lacking = function.error("class", format!("{FILE} lacks the class `{name}`"));
        Err(lacking.help(format!(
            "if the class is new, append `- {{ name: \"{name}\", ordinal: {next} }}` to `{section}`"
        )))
    }
}

/// How the YAML spells a namespace.
fn tag(namespace: Namespace) -> &'static str {
    match namespace {
        Namespace::Zet => "$t",
        Namespace::Zes => "$s",
        Namespace::Zer => "$r",
        _ => "$x",
    }
}

fn error(line: u32, message: impl Into<String>) -> Diagnostic {
    Diagnostic::new(message).at(Location::new(FILE, line))
}
