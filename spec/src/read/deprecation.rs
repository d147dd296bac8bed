//! The key `deprecated`. Releases up to 1.19 have only the marks that `prose` finds.

use std::collections::HashMap;

use super::{Document, Reader, prose};
use crate::model::{ext_twin, is_identifier};
use crate::yaml::Value;
use crate::{Availability, Diagnostic, Item, Replacement, Result, Version};

/// Each suggestion searches all names, so a release with this many faults gets no more of them.
const MAX_SUGGESTIONS: usize = 100;

/// What the key says. Its `reason` is prose, which a snapshot does not keep.
#[derive(Clone)]
pub(super) struct Deprecation {
    since: Version,
    replacement: Option<Replacement>,
}

impl Reader {
    /// Reads the key of a document, a member or an enumerator.
    pub(super) fn deprecation(&mut self, owner: Document<'_>) -> Result<Option<Deprecation>> {
        let Some(node) = owner.node.get("deprecated") else {
            return Ok(None);
        };
        if !matches!(node.value, Value::Map(_)) {
            let message = "`deprecated` must be a map with the key `since`";
            return Err(owner.error("deprecated", message));
        }
        let map = Document { node, ..owner };
        self.warnings
            .extend(map.unknown_keys("since use related reason"));
        let (since, version) = (map.parse("since")?, owner.version()?);
        if since < version {
            let message = format!("this is deprecated since {since}, but was added in {version}");
            self.faults.push(map.error("since", message));
        }

        let (exact, related) = (map.optional("use")?, map.optional("related")?);
        if exact.is_some() && related.is_some() {
            let message = "`related` is ignored beside `use`";
            self.warnings.push(map.error("related", message));
        }
        let replacement = match (exact, related) {
            (Some(text), _) => self.target(map, "use", &text).map(Replacement::Use),
            (_, Some(text)) => self.target(map, "related", &text).map(Replacement::Related),
            (None, None) => None,
        };
        Ok(Some(Deprecation { since, replacement }))
    }

    /// The C name in `text`, or the URL of `Title <https://…>`.
    fn target(&mut self, map: Document<'_>, key: &str, text: &str) -> Option<String> {
        let link = text.strip_suffix('>').and_then(|it| it.rsplit_once('<'));
        let name = text.trim_end_matches("()").replace("::", ".");
        if let Some((_, url)) = link.filter(|(_, url)| Replacement::is_url(url)) {
            return Some(url.to_owned());
        }
        if name.splitn(2, '.').all(is_identifier) {
            self.replacements.push((name.clone(), map.location(key)));
            return Some(name);
        }
        let message = format!("`{key}` is ignored: `{text}` is neither a name nor a link");
        self.warnings.push(map.error(key, message));
        None
    }

    /// The versions of a document or a part, and its replacement. A key overrules the prose.
    pub(super) fn status(
        &self,
        document: Document<'_>,
        key: Option<Deprecation>,
    ) -> Result<(Availability, Option<Replacement>)> {
        let Some(Deprecation { since, replacement }) = key else {
            return prose::status(document, self.api_version);
        };
        let mut availability = Availability::since(document.version()?);
        if since > self.api_version {
            return Ok((availability, None));
        }
        (availability.deprecated, availability.deprecated_since) = (true, Some(since));
        Ok((availability, replacement))
    }

    /// Settles the replacements, once `items` holds the items of every version.
    pub(super) fn link_replacements(&mut self, items: &mut [Item]) {
        if self.replacements.is_empty() && self.deprecated_by_header.is_empty() {
            return;
        }
        let by_name: HashMap<_, _> = items.iter().map(|it| (it.name.as_str(), it)).collect();
        for (name, location) in self.replacements.drain(..) {
            let owner = name.split('.').next().unwrap_or_default();
            if !by_name.contains_key(owner) && !self.values.contains_key(owner) {
                let unknown = Diagnostic::new(format!("the replacement `{name}` is not defined"));
                let known = by_name
                    .keys()
                    .copied()
                    .take_while(|_| self.faults.len() < MAX_SUGGESTIONS);
                let unknown = unknown.at(location).suggest(owner, known);
                self.faults.push(unknown);
            }
        }
        // A header names the new extension. As in Intel's pages, each item points at its own twin.
        let twins: Vec<(usize, String)> = (self.deprecated_by_header.iter())
            .filter(|&&index| !items[index].name.ends_with("version_t"))
            .filter_map(|&index| Some((index, ext_twin(&items[index].name)?)))
            .filter(|(_, twin)| by_name.contains_key(twin.as_str()))
            .collect();
        for (index, twin) in twins {
            items[index].replacement = Some(Replacement::Use(twin));
        }
    }
}
