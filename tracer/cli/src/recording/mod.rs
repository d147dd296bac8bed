//! What the commands that read a recording share, starting with what they make of a bad file.

pub(crate) mod clocks;
mod parallel;
mod progress;
pub(crate) mod sorter;
mod unseen;

use std::path::Path;

use anyhow::Result;
use zetrace_format::{Error, Process, Recording};

pub(crate) use self::parallel::in_parallel;
pub(crate) use self::progress::{Meter, progress};
pub(crate) use self::unseen::Unseen;

/// What a file holds, or the warning to give in its place. A newer format is an error.
pub(crate) fn readable<T>(result: Result<T, Error>) -> Result<Result<T, String>> {
    match result {
        Err(error @ Error::Newer { .. }) => Err(error.into()),
        result => Ok(result.map_err(|error| error.to_string())),
    }
}

/// Opens a process's file, and tells `warn` what is wrong with it.
pub(crate) fn open(
    recording: &Recording,
    path: &Path,
    warn: impl FnOnce(String),
) -> Result<Option<Process>> {
    let process = readable(recording.process(path))?;
    match &process {
        Ok(Process { damage: None, .. }) => {}
        Ok(Process {
            damage: Some(cause),
            ..
        }) => warn(damaged(path, cause)),
        Err(warning) => warn(warning.clone()),
    }
    Ok(process.ok())
}

/// The warning for a file of which a part could be read.
pub(crate) fn damaged(path: &Path, cause: &str) -> String {
    format!("{path:?} is damaged: {cause}; the rest was read")
}
