//! What to use in place of something deprecated.

use serde::{Deserialize, Serialize};

/// What the spec recommends in place of something deprecated.
///
/// The text is a C name, `struct.member`, or the URL of something outside the spec.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Replacement {
    /// It does the same job.
    Use(String),
    /// It is no exact replacement, but helps.
    Related(String),
}

impl Replacement {
    /// The C name, or the URL.
    pub fn target(&self) -> &str {
        match self {
            Self::Use(target) | Self::Related(target) => target,
        }
    }

    /// Whether the target is a URL.
    pub fn is_external(&self) -> bool {
        Self::is_url(self.target())
    }

    /// Only characters that are plain text in Markdown's `<…>`, and in a table's cell, pass.
    pub(crate) fn is_url(text: &str) -> bool {
        let plain = |c: char| c.is_ascii_alphanumeric() || "-._~/#?=&%+:".contains(c);
        let has_scheme = text.starts_with("https://") || text.starts_with("http://");
        has_scheme && text.len() <= 500 && text.chars().all(plain)
    }
}
