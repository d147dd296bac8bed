//! Reads the recordings of zetrace. `docs/reference/recording-format.md` describes the bytes.
//!
//! A recording is a folder. Each launch of `zetrace run` puts a [`Run`] and a [`Schema`] there, and
//! each traced process a file of its own, so that any number of hosts can share the folder with no
//! lock. Start at [`Recording`].
//!
//! ```
//! use zetrace_format::{Event, Recording};
//!
//! # let dir = "tests/samples/version-1";
//! let (recording, mut failed) = (Recording::open(dir)?, Vec::new());
//! for path in recording.process_files() {
//!     let process = recording.process(path)?;
//!     for thread in 0..process.threads().len() {
//!         let mut events = process.events(thread);
//!         while let Some(event) = events.next(&process) {
//!             if let Event::Call(call) = event && call.is_error() {
//!                 eprintln!("{call}");
//!                 failed.push(call.signature().name.clone());
//!             }
//!         }
//!     }
//! }
//! assert_eq!(failed, ["zeKernelSetArgumentValue"]);
//! # Ok::<(), zetrace_format::Error>(())
//! ```
//!
//! Items that these docs do not show, the writer among them, serve this project's other crates, and
//! may change in any release. So may the serde traits of these types.

mod command;
mod config;
mod control;
mod fact;
mod guest;
mod layout;
mod loss;
mod metrics;
mod origin;
mod rank;
mod read;
mod run;
mod sampler_claim;
mod schema;
mod symbols;
#[doc(hidden)]
pub mod text;
mod unseen;
mod value;
#[doc(hidden)]
pub mod write;

use std::io::{self, Write};
use std::path::{Path, PathBuf};

pub use command::{Command, CommandKind, Timing};
pub use config::{Config, Injection, Layers, SampleRequest};
pub use control::Control;
pub use fact::{Device, Fact, Kernel, Queue};
pub use loss::{Loss, Losses};
pub use metrics::{Metric, MetricEvent, MetricGroup, MetricValues, Number, Summary};
pub use origin::{Frame, Module, RangeEvent, Site, Stack};
pub use rank::{Rank, RankVariables};
pub use read::{Call, End, Event, Events, Polls, Process, Recording, Thread};
pub use run::{Ending, Identity, Pause, Run};
pub use sampler_claim::SamplerClaim;
pub use schema::{Direction, Field, Function, Kind, Schema, Type};
pub use symbols::{Symbol, Symbols};
pub use unseen::Unseen;
pub use value::Value;

/// The version of the format that this crate writes. It reads this one and all before it.
pub const VERSION: u32 = 2;

/// Why a file of a recording could not be used.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The file system refused.
    #[error("cannot use {path:?}: {cause}")]
    #[allow(missing_docs)]
    #[non_exhaustive]
    Io { path: PathBuf, cause: io::Error },
    /// The file is not what its name says.
    #[error("{path:?} is damaged: {cause}")]
    #[allow(missing_docs)]
    #[non_exhaustive]
    Damaged { path: PathBuf, cause: String },
    /// A later zetrace wrote the file.
    #[error(
        "{path:?} has format {version}, and this zetrace reads up to {VERSION}: use a newer zetrace"
    )]
    #[allow(missing_docs)]
    #[non_exhaustive]
    Newer { path: PathBuf, version: u32 },
    /// The folder has none of a recording's files.
    #[error("{path:?} holds no recording: it has no *.run or *.calls file")]
    #[allow(missing_docs)]
    #[non_exhaustive]
    Empty { path: PathBuf },
}

impl Error {
    fn io(path: &Path) -> impl Fn(io::Error) -> Self {
        |cause| Self::Io {
            path: path.to_owned(),
            cause,
        }
    }

    fn damaged(path: &Path, cause: impl ToString) -> Self {
        Self::Damaged {
            path: path.to_owned(),
            cause: cause.to_string(),
        }
    }
}

/// Puts a whole file in place at once, for its owner alone.
fn replace(path: &Path, bytes: &[u8]) -> Result<(), Error> {
    let write = || {
        let mut file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path))?;
        file.write_all(bytes)?;
        file.persist(path).map(drop).map_err(io::Error::from)
    };
    write().map_err(Error::io(path))
}

/// Reads a JSON file that has the key `version`.
fn load<T: serde::de::DeserializeOwned>(path: &Path) -> Result<T, Error> {
    /// A schema has a quarter of a MiB.
    const LIMIT: u64 = 16 << 20;
    #[derive(serde::Deserialize)]
    struct Versioned {
        version: u32,
    }
    let metadata = std::fs::metadata(path).map_err(Error::io(path))?;
    // A pipe or a device might never end.
    if !metadata.is_file() {
        return Err(Error::damaged(path, "it is not a regular file"));
    }
    if metadata.len() > LIMIT {
        return Err(Error::damaged(path, "it is larger than 16 MiB"));
    }
    let bytes = std::fs::read(path).map_err(Error::io(path))?;
    let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes);
    // As this version writes it, it needs no pass to find the version.
    if bytes.starts_with(format!("{{\"version\":{VERSION},").as_bytes()) {
        return serde_json::from_slice(bytes).map_err(|cause| Error::damaged(path, cause));
    }
    match serde_json::from_slice(bytes).map_err(|cause| Error::damaged(path, cause))? {
        Versioned { version } if version > VERSION => Err(Error::Newer {
            path: path.to_owned(),
            version,
        }),
        _ => serde_json::from_slice(bytes).map_err(|cause| Error::damaged(path, cause)),
    }
}
