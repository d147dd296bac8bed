//! What a traced process could do that zetrace cannot see.

use std::hash::{DefaultHasher, Hasher};
use std::io;
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::guest::{c_path, check_file_size, create_file, uninterrupted, with_own_descriptors};
use crate::{Config, Control, Error, Loss, VERSION, run};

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
    /// Adds it to the recording from inside a traced process, or else tells the launcher that it could not.
    #[doc(hidden)]
    pub fn report(self, config: &Config) -> Result<(), Error> {
        uninterrupted(|| {
            let stored = self.store(&config.dir);
            if let Err(Error::Io { cause, .. }) = &stored
                && let Ok(control) = Control::open(&config.control)
            {
                control.note(Loss::of(cause));
            }
            stored
        })
    }

    /// Adds it to a recording's folder.
    #[doc(hidden)]
    pub fn store(mut self, dir: &Path) -> Result<(), Error> {
        self.version = VERSION;
        let json = serde_json::to_vec(&self).expect("it is plain data");
        let mut hasher = DefaultHasher::new();
        hasher.write(&json);
        let path = dir.join(format!("{:016x}.unseen", hasher.finish()));
        put_in_place(&path, &json).map_err(Error::io(&path))
    }
}

fn put_in_place(path: &Path, json: &[u8]) -> io::Result<()> {
    if path.exists() {
        return Ok(());
    }
    check_file_size(json.len() as u64)?;
    let draft = path.with_file_name(format!(".{}", run::unique(&run::host())));
    let name = c_path(&draft)?;
    with_own_descriptors(|| create_file(&name, json).map(drop))?;
    std::fs::rename(&draft, path).inspect_err(|_| _ = std::fs::remove_file(&draft))
}
