//! The list of changes, and its Markdown.

use std::collections::BTreeMap;
use std::fmt::{Display, Write};

/// What a change means for a program that was built against the old release.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Impact {
    Break,
    Addition,
    Compatible,
}

/// What sort of thing changed. Its name is a heading.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Topic {
    Functions,
    Parameters,
    Structs,
    Members,
    Enums,
    Enumerators,
    Types,
    Constants,
    Tables,
    Slots,
}

#[derive(Default)]
pub(super) struct Report(BTreeMap<(Impact, Topic), Vec<String>>);

impl Report {
    /// Adds a line. `text` is Markdown, so whatever it has from the spec goes through [`code`].
    pub(super) fn add(&mut self, impact: Impact, topic: Topic, name: &str, text: impl Display) {
        let lines = self.0.entry((impact, topic)).or_default();
        lines.push(format!("- {}: {text}\n", code(name)));
    }

    /// Adds a line if two values differ, and tells whether they do.
    pub(super) fn change<T: PartialEq + Display>(
        &mut self,
        (impact, topic, name): (Impact, Topic, &str),
        what: &str,
        [old, new]: [T; 2],
    ) -> bool {
        if old != new {
            self.add(impact, topic, name, format!("{what} {old} → {new}"));
        }
        old != new
    }

    pub(super) fn markdown(&self, old: &str, new: &str) -> String {
        let mut text = format!("# Level Zero {} → {}\n", code(old), code(new));
        for (impact, title) in [
            (Impact::Break, "ABI breaks"),
            (Impact::Addition, "Additions"),
            (Impact::Compatible, "Compatible changes"),
        ] {
            let topics = self.0.iter().filter(|((it, _), _)| *it == impact);
            let count: usize = topics.clone().map(|(_, lines)| lines.len()).sum();
            let _ = write!(text, "\n## {title} ({count})\n");
            for ((_, topic), lines) in topics {
                let _ = write!(text, "\n### {topic:?} ({})\n\n", lines.len());
                text.extend(lines.iter().map(String::as_str));
            }
        }
        text
    }
}

/// A code span that no text can end early, and that sends no control character to a terminal.
pub(super) fn code(text: impl Display) -> String {
    let mut plain = String::new();
    for c in text.to_string().chars() {
        match c {
            ' '..='~' => plain.push(c),
            _ => plain.extend(c.escape_default()),
        }
    }
    let longest = plain.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest + 1);
    let gap = if longest > 0 { " " } else { "" };
    format!("{fence}{gap}{plain}{gap}{fence}")
}

/// Names as code spans, or "none".
pub(super) fn list(names: impl IntoIterator<Item: Display>) -> String {
    let names: Vec<_> = names.into_iter().map(code).collect();
    match names.is_empty() {
        true => "none".to_owned(),
        false => names.join(", "),
    }
}

#[cfg(test)]
mod tests {
    use super::code;

    #[test]
    fn text_cannot_leave_its_code_span() {
        assert_eq!(code("<b>@all"), "`<b>@all`");
        assert_eq!(code("a``b`"), "``` a``b` ```");
        assert_eq!(code("a\n# b\x1b\u{202e}"), r"`a\n# b\u{1b}\u{202e}`");
    }
}
