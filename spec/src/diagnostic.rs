//! Errors and warnings that say what, where, and what to do.

use std::fmt;

/// A line of a file.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub struct Location {
    /// The path below the spec's `scripts` folder, such as `core/device.yml`.
    pub file: String,
    /// The line, from 1.
    pub line: u32,
}

impl Location {
    /// The line `line` of `file`.
    #[doc(hidden)]
    pub fn new(file: &str, line: u32) -> Self {
        let file = file.to_owned();
        Self { file, line }
    }
}

/// A fault in the input. It prints in the style of rustc, without the leading `error: `.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub struct Diagnostic {
    /// The cause.
    pub message: String,
    /// The place, if the fault has one.
    pub location: Option<Location>,
    /// What to do about it.
    pub help: Option<String>,
}

impl Diagnostic {
    /// A fault with no place yet.
    #[doc(hidden)]
    pub fn new(message: impl Into<String>) -> Self {
        Self {
            message: message.into(),
            location: None,
            help: None,
        }
    }

    /// Sets the place.
    #[doc(hidden)]
    pub fn at(mut self, location: impl Into<Option<Location>>) -> Self {
        self.location = location.into();
        self
    }

    /// Sets the advice.
    #[doc(hidden)]
    pub fn help(mut self, help: impl Into<String>) -> Self {
        self.help = Some(help.into());
        self
    }

    /// Suggests the candidate nearest to `word`, if one is near.
    pub(crate) fn suggest<'a>(self, word: &str, known: impl IntoIterator<Item = &'a str>) -> Self {
        let limit = (word.len() / 3).clamp(2, 4);
        let plausible = |name: &&str| word.len() < 200 && name.len().abs_diff(word.len()) <= limit;
        let distance = |name| (strsim::levenshtein(word, name), name);
        match known.into_iter().filter(plausible).map(distance).min() {
            Some((edits, name)) if edits <= limit => self.help(format!("did you mean `{name}`?")),
            _ => self,
        }
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", Escaped(&self.message))?;
        if let Some(Location { file, line }) = &self.location {
            write!(f, "\n  --> {}:{line}", Escaped(file))?;
        }
        if let Some(help) = &self.help {
            write!(f, "\n   = help: {}", Escaped(help))?;
        }
        Ok(())
    }
}

/// Text that quotes the input. It prints with control characters escaped, and is cut if it is long.
struct Escaped<'a>(&'a str);

impl fmt::Display for Escaped<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut chars = self.0.chars();
        for c in chars.by_ref().take(1000) {
            match c.is_control() {
                true => write!(f, "{}", c.escape_default())?,
                false => write!(f, "{c}")?,
            }
        }
        chars.next().map_or(Ok(()), |_| f.write_str("…"))
    }
}
