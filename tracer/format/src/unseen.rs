//! What a traced process could do that zetrace cannot see.

use std::hash::{DefaultHasher, Hasher};
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::{Error, VERSION, write};

/// Calls that pass the recorder by. Processes that have the same to say share one file.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Unseen {
    version: u32,
    /// The C names of a loader's functions that are newer than the recorder.
    #[serde(default)]
    pub functions: Vec<String>,
    /// The unknown functions that a process imported, looked up or fetched by name, and so may have called.
    #[serde(default)]
    pub used: Vec<String>,
    /// Why the recorder could not get into a loader, so that all calls through that loader are missing.
    #[serde(default)]
    pub cause: Option<String>,
}

impl Unseen {
    /// Adds it to a recording's folder, from inside a traced process.
    #[doc(hidden)]
    pub fn store(mut self, dir: &Path) -> Result<(), Error> {
        self.version = VERSION;
        let json = serde_json::to_vec(&self).expect("it is plain data");
        let mut hasher = DefaultHasher::new();
        hasher.write(&json);
        let path = dir.join(format!("{:016x}.unseen", hasher.finish()));
        write::unnoticed(|| {
            if path.exists() {
                return Ok(());
            }
            write::check_file_size(json.len() as u64).map_err(Error::io(&path))?;
            crate::replace(&path, &json)
        })
    }
}
