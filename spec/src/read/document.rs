//! Typed access to a YAML map, with errors that give the place.

use std::str::FromStr;

use crate::model::is_identifier;
use crate::yaml::{Node, Value};
use crate::{Diagnostic, Location, Namespace, Result, Version};

/// More members, parameters or enumerators than any C compiler has to take.
const MAX_LIST: usize = 1023;

pub(super) struct File {
    pub(super) namespace: Namespace,
    pub(super) path: String,
    pub(super) stem: String,
    pub(super) documents: Vec<Node>,
}

impl File {
    pub(super) fn documents(&self) -> impl Iterator<Item = Document<'_>> {
        self.documents
            .iter()
            .map(|node| Document { file: self, node })
    }
}

/// A document, or one of its parameters, members or enumerators.
#[derive(Clone, Copy)]
pub(super) struct Document<'a> {
    pub(super) file: &'a File,
    pub(super) node: &'a Node,
}

impl<'a> Document<'a> {
    /// Whether names are given in full, as overlays do.
    pub(super) fn is_overlay(self) -> bool {
        self.file.namespace.section().is_none()
    }

    /// The place of a key, or else that of the map.
    pub(super) fn location(self, key: &str) -> Location {
        Location::new(
            &self.file.path,
            self.node.get(key).unwrap_or(self.node).line,
        )
    }

    pub(super) fn error(self, key: &str, message: impl Into<String>) -> Diagnostic {
        Diagnostic::new(message).at(self.location(key))
    }

    /// The text of a key as it was written.
    pub(super) fn raw(self, key: &str) -> Result<Option<&'a str>> {
        if !matches!(self.node.value, Value::Map(_)) {
            return Err(self.error(key, format!("expected a map with the key `{key}`")));
        }
        let no_text = || self.error(key, format!("`{key}` must be text"));
        self.node
            .get(key)
            .map(|node| node.text().ok_or_else(no_text))
            .transpose()
    }

    /// The text of a key, with the namespaces filled in.
    pub(super) fn optional(self, key: &str) -> Result<Option<String>> {
        Ok(self.raw(key)?.map(|text| substitute(text.trim())))
    }

    pub(super) fn text(self, key: &str) -> Result<String> {
        let missing = || self.error(key, format!("the key `{key}` is missing"));
        self.optional(key)?.ok_or_else(missing)
    }

    pub(super) fn parse<T: FromStr<Err = String>>(self, key: &str) -> Result<T> {
        self.text(key)?
            .parse()
            .map_err(|why: String| self.error(key, why))
    }

    pub(super) fn name(self) -> Result<String> {
        self.identifier(self.text("name")?)
    }

    /// Passes `name` on if C would take it, and blames the key `name` if not.
    pub(super) fn identifier(self, name: String) -> Result<String> {
        if !is_identifier(&name) || name.is_empty() {
            let written = self.raw("name")?.unwrap_or(&name);
            return Err(self.error("name", format!("the name `{written}` is no identifier")));
        }
        Ok(name)
    }

    pub(super) fn version(self) -> Result<Version> {
        self.node
            .get("version")
            .map_or(Ok(Version::FIRST), |_| self.parse("version"))
    }

    pub(super) fn ordinal(self, default: u32) -> Result<u32> {
        let invalid = |_| self.error("ordinal", "`ordinal` must be a whole number");
        self.optional("ordinal")?
            .map_or(Ok(default), |text| text.parse().map_err(invalid))
    }

    /// The class without its namespace: empty for a global function.
    pub(super) fn class(self, key: &str) -> Result<String> {
        let written = self.raw(key)?.unwrap_or_default().trim();
        let class = match written.strip_prefix('$') {
            Some(tagged) => tagged.get(1..).unwrap_or(written),
            None => written,
        };
        if !class.is_empty() && !is_identifier(class) {
            return Err(self.error(key, format!("the class `{written}` is no identifier")));
        }
        Ok(class.to_owned())
    }

    /// The C name of the function that this document declares.
    pub(super) fn function_name(self) -> Result<String> {
        let name = self.text("name")?;
        if self.is_overlay() || name.is_empty() {
            return self.identifier(name);
        }
        self.identifier(format!(
            "{}{}{name}",
            self.file.namespace.prefix(),
            self.class("class")?
        ))
    }

    pub(super) fn list(self, key: &str) -> Result<Vec<Self>> {
        match self.node.get(key).map(|node| &node.value) {
            Some(Value::List(nodes)) if nodes.len() > MAX_LIST => {
                Err(self.error(key, format!("`{key}` has more than {MAX_LIST} entries")))
            }
            Some(Value::List(nodes)) => {
                Ok(nodes.iter().map(|node| Self { node, ..self }).collect())
            }
            Some(Value::Text(text)) if matches!(&**text, "" | "~" | "null") => Ok(Vec::new()),
            Some(_) => Err(self.error(key, format!("`{key}` must be a list"))),
            None => Ok(Vec::new()),
        }
    }

    /// A warning for each key that is not among the words of `known`.
    pub(super) fn unknown_keys(self, known: &str) -> Vec<Diagnostic> {
        let unknown = |(key, _): &(Node, Node)| {
            let name = key.text().unwrap_or("…");
            known.split(' ').all(|word| word != name).then(|| {
                Diagnostic::new(format!("unknown key `{name}` is ignored"))
                    .at(Location::new(&self.file.path, key.line))
                    .suggest(name, known.split(' '))
            })
        };
        self.node.entries().iter().filter_map(unknown).collect()
    }
}

/// Replaces `$x`, `$t`, `$s`, `$r` and their capitals by the namespaces.
pub(super) fn substitute(text: &str) -> String {
    let mut parts = text.split('$');
    let mut result = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        // Prose also has the form `${x}`.
        let braced = part.strip_prefix('{').and_then(|it| it.split_once('}'));
        if let Some((tag @ ("x" | "t" | "s" | "r" | "X" | "T" | "S" | "R"), rest)) = braced {
            result.extend([&substitute(&format!("${tag}")), rest]);
            continue;
        }
        let (prefix, rest) = match part.as_bytes().first() {
            Some(b'x') => ("ze", &part[1..]),
            Some(b'X') => ("ZE", &part[1..]),
            Some(b't' | b's' | b'r') => ("ze", part),
            Some(b'T' | b'S' | b'R') => ("ZE", part),
            _ => ("$", part),
        };
        result.extend([prefix, rest]);
    }
    result
}
