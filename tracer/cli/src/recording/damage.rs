//! Which errors in a recording's files are only warnings.

use std::path::Path;

use anyhow::Result;
use zetrace_format::Error;

/// A file's contents, or the warning to give if it is damaged. A newer format is an error.
pub(super) fn readable<T>(result: Result<T, Error>) -> Result<Result<T, String>> {
    match result {
        Err(error @ Error::Newer { .. }) => Err(error.into()),
        result => Ok(result.map_err(|error| error.to_string())),
    }
}

/// The warning for a file that could be read in part.
pub(super) fn partly_read(path: &Path, cause: &str) -> String {
    format!("{path:?} is damaged: {cause}; the rest was read")
}
