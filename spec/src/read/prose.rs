//! The few facts that the spec states only inside its descriptions.

use super::Document;
use super::document::substitute;
use crate::yaml::{Node, Value};
use crate::{Availability, Replacement, Result, Version};

/// Each passage of `key` that applies at `api_version`, with the version that it was written for.
fn passages<'a>(document: Document<'a>, key: &str, api_version: Version) -> Vec<Passage<'a>> {
    fn collect<'a>(node: &'a Node, version: Option<Version>, found: &mut Vec<Passage<'a>>) {
        match &node.value {
            Value::Text(text) => found.push((version, text)),
            Value::List(nodes) => nodes.iter().for_each(|node| collect(node, version, found)),
            Value::Map(entries) => {
                for (key, node) in entries {
                    let keyed = key.text().and_then(|text| text.parse().ok());
                    if keyed.is_none() {
                        collect(key, version, found);
                    }
                    collect(node, keyed.or(version), found);
                }
            }
        }
    }
    let mut found = Vec::new();
    if let Some(node) = document.node.get(key) {
        collect(node, None, &mut found);
    }
    // If all descriptions are newer than `api_version`, use the oldest description.
    let oldest = found.iter().map(|passage| passage.0).min().flatten();
    found.retain(|&(version, _)| version <= Some(api_version) || version == oldest);
    found
}

/// Each passage of `key`, whatever its version.
pub(super) fn texts<'a>(
    document: Document<'a>,
    key: &str,
) -> impl Iterator<Item = &'a str> + use<'a> {
    let all = passages(document, key, Version::new(u8::MAX, u8::MAX));
    all.into_iter().map(|(_, text)| text)
}

type Passage<'a> = (Option<Version>, &'a str);

/// The description that is in force at `api_version`.
pub(super) fn description(document: Document<'_>, api_version: Version) -> &str {
    let passages = passages(document, "desc", api_version).into_iter().rev();
    passages
        .max_by_key(|passage| passage.0)
        .map_or("", |passage| passage.1)
}

/// The contents of the brackets that open a description, such as `in,out` and `range(0, n)`.
pub(super) fn tags(mut description: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let (tag, rest) = description
            .trim_start()
            .strip_prefix('[')?
            .split_once(']')?;
        description = rest;
        Some(tag.trim())
    })
}

/// The versions and the replacement, by the marks in the prose.
pub(super) fn status(
    document: Document<'_>,
    api_version: Version,
) -> Result<(Availability, Option<Replacement>)> {
    let (mut availability, mut replacement) = (Availability::since(document.version()?), None);
    let keys = ["desc", "details"].into_iter();
    for (written_for, text) in keys.flat_map(|key| passages(document, key, api_version)) {
        let Some(stated) = deprecation(text) else {
            continue;
        };
        let since = stated.or(written_for);
        if since <= Some(api_version) {
            availability.deprecated = true;
            let earliest = availability.deprecated_since.into_iter().chain(since).min();
            availability.deprecated_since = earliest;
            replacement = recommended(text).map(Replacement::Use).or(replacement);
        }
    }
    Ok((availability, replacement))
}

/// The words and C names of a text.
pub(super) fn words(text: &str) -> Vec<&str> {
    let words = text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    words.filter(|word| !word.is_empty()).collect()
}

/// The C name in `use NAME` or `replaced by NAME`, behind the mark.
fn recommended(text: &str) -> Option<String> {
    let text = substitute(&text[text.to_ascii_lowercase().find("deprecated")?..]);
    words(&text).windows(3).find_map(|words| match words {
        [_, "use" | "Use", name] | ["replaced", "by", name]
            if name.starts_with("ze") || name.starts_with("ZE") =>
        {
            Some((*name).to_owned())
        }
        _ => None,
    })
}

/// Whether the text deprecates its own subject, and since which version if it says.
fn deprecation(text: &str) -> Option<Option<Version>> {
    let text = text.to_ascii_lowercase();
    text.match_indices("deprecated").find_map(|(at, word)| {
        let (before, after) = (&text[..at], &text[at + word.len()..]);
        let marks = match before.strip_suffix(['[', '(']) {
            // `other[Deprecated]` and `other is [Deprecated]` speak of another function.
            Some(before) => {
                !before.ends_with(|c: char| c.is_ascii_alphanumeric()) && !before.ends_with(" is ")
            }
            // `@deprecated: …` and `@deprecated when …` speak of one way to use this one.
            None if before.ends_with('@') => !after.starts_with(':') && !after.starts_with(" when"),
            None if before.ends_with('*') => after.starts_with('*'),
            None if before.ends_with(". ") => after.starts_with([',', '.']),
            None => ["this api is ", "this function is "]
                .iter()
                .any(|it| before.ends_with(it)),
        };
        let since = || {
            let rest = after
                .trim_start()
                .strip_prefix("since")?
                .trim_start_matches([' ', 'v']);
            let number = rest
                .split(|c: char| !c.is_ascii_digit() && c != '.')
                .next()?;
            number.trim_end_matches('.').parse().ok()
        };
        marks.then(since)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_mark_on_the_subject_itself_deprecates() {
        assert_eq!(
            deprecation("@deprecated since 1.10. Use b."),
            Some(Some(Version::new(1, 10)))
        );
        assert_eq!(deprecation("[out][DEPRECATED] a value"), Some(None));
        assert_eq!(deprecation("a value (deprecated)"), Some(None));
        assert_eq!(deprecation("a size. *DEPRECATED* Ask b"), Some(None));
        assert_eq!(deprecation("A kind. Deprecated, use B."), Some(None));
        assert_eq!(deprecation("A kind. Deprecated kinds fail."), None);
        assert_eq!(deprecation("@deprecated when using A since 1.17"), None);
        assert_eq!(deprecation("call other[Deprecated] first"), None);
        assert_eq!(deprecation("other is [Deprecated]"), None);
        assert_eq!(deprecation("@deprecated: a size of zero"), None);
        assert_eq!(deprecation("that variable is deprecated"), None);
    }
}
