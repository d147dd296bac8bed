//! The reader's side. It streams, and takes from a damaged file whatever is whole.

mod call;
mod commands;
mod events;
mod metrics;
mod origins;
mod polls;
mod process;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

pub use call::{Call, End};
pub use events::{Event, Events};
pub use polls::Polls;
pub use process::{Process, Thread};

use crate::{Error, Run, Schema, Symbols, Unseen};

/// A recording's folder. It holds no file open, and threads may share it.
#[derive(Debug)]
pub struct Recording {
    dir: PathBuf,
    runs: Vec<PathBuf>,
    processes: Vec<PathBuf>,
    unseen: Vec<PathBuf>,
    symbols: Vec<PathBuf>,
    schemas: Mutex<HashMap<String, Arc<Schema>>>,
}

impl Recording {
    /// Lists the files of a recording.
    pub fn open(dir: impl AsRef<Path>) -> Result<Self, Error> {
        let dir = dir.as_ref();
        let [mut runs, mut processes, mut unseen, mut symbols] = [const { Vec::new() }; 4];
        for entry in dir.read_dir().map_err(Error::io(dir))? {
            let path = entry.map_err(Error::io(dir))?.path();
            match path.extension().and_then(|extension| extension.to_str()) {
                Some("run") if path.is_file() => runs.push(path),
                Some("calls") if path.is_file() => processes.push(path),
                Some("unseen") if path.is_file() => unseen.push(path),
                Some("symbols") if path.is_file() => symbols.push(path),
                _ => {}
            }
        }
        if runs.is_empty() && processes.is_empty() {
            return Err(Error::Empty {
                path: dir.to_owned(),
            });
        }
        runs.sort();
        processes.sort();
        unseen.sort();
        Ok(Self {
            dir: dir.to_owned(),
            runs,
            processes,
            unseen,
            symbols,
            schemas: Mutex::default(),
        })
    }

    /// Reads each launch.
    pub fn runs(&self) -> impl ExactSizeIterator<Item = Result<Run, Error>> {
        (self.runs.iter()).map(|path| crate::load(path).map(Run::with_derived_notes))
    }

    /// Reads what the processes have said of calls that the recorder cannot see.
    pub fn unseen(&self) -> impl ExactSizeIterator<Item = Result<Unseen, Error>> {
        self.unseen.iter().map(|path| crate::load(path))
    }

    /// Reads the stored names of the addresses in call stacks.
    #[doc(hidden)]
    pub fn symbols(&self) -> impl Iterator<Item = Result<Symbols, Error>> {
        self.symbols.iter().map(|path| crate::load(path))
    }

    /// The file of each process.
    pub fn process_files(&self) -> &[PathBuf] {
        &self.processes
    }

    /// Opens one of the [`process_files`](Self::process_files).
    pub fn process(&self, path: impl AsRef<Path>) -> Result<Process, Error> {
        let path = path.as_ref();
        Process::open(path, |name| {
            if Path::new(name).file_name() != Some(name.as_ref()) {
                return Err(Error::damaged(path, "it names no schema"));
            }
            let mut schemas = self.schemas.lock().unwrap_or_else(PoisonError::into_inner);
            if !schemas.contains_key(name) {
                schemas.insert(
                    name.to_owned(),
                    Arc::new(Schema::load(&self.dir.join(name))?),
                );
            }
            Ok(Arc::clone(&schemas[name]))
        })
    }
}
