//! The result of one check.

use serde::{Deserialize, Serialize};

/// Each variant has a sentence: what was measured, or the cause.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Verdict {
    Pass(String),
    Fail(String),
    /// The machine lacks something that the check needs.
    Skip(String),
}
