//! The parts of a recording that are not calls: launches, processes and device commands.

use std::hash::{BuildHasher, RandomState};
use std::path::Path;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{Error, VERSION};

/// One launch of `zetrace run`. An MPI job has one for each rank.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Run {
    version: u32,
    /// A name that no other launch has, on any host.
    pub id: String,
    /// The host's name.
    pub host: String,
    /// The rank in an MPI job.
    pub rank: Option<u32>,
    /// What tells the ranks of one job from those of another.
    pub job: Option<String>,
    /// The program and its arguments.
    pub command: Vec<String>,
    /// How the calls were seen: `layer` or `zel`.
    pub mechanism: String,
    /// What a reader should know, such as what the mechanism cannot see.
    pub notes: Vec<String>,
    /// How the program ended. There is none while it runs, or if the launcher was killed.
    pub ending: Option<Ending>,
}

/// How a program ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Ending {
    /// With this exit status.
    Exit(i32),
    /// By this signal.
    Signal(i32),
}

impl Run {
    /// A launch of `command` on this host, with a new id.
    pub fn new(command: Vec<String>) -> Self {
        let (host, mechanism) = (host(), "layer".to_owned());
        Self {
            version: VERSION,
            id: unique(&host),
            host,
            rank: None,
            job: None,
            command,
            mechanism,
            notes: Vec::new(),
            ending: None,
        }
    }

    /// Writes it into a recording's folder, in place of its earlier state.
    pub fn store(&self, dir: &Path) -> Result<(), Error> {
        let json = serde_json::to_vec(self).expect("it is plain data");
        crate::replace(&dir.join(format!("{}.run", self.id)), &json)
    }
}

pub(crate) fn host() -> String {
    let mut name = [0u8; 256];
    // SAFETY: the buffer has the length given, and keeps a last NUL.
    unsafe { libc::gethostname(name.as_mut_ptr().cast(), name.len() - 1) };
    std::ffi::CStr::from_bytes_until_nul(&name)
        .unwrap_or_default()
        .to_string_lossy()
        .into_owned()
}

/// A file name. Containers share host names and process ids, so it has a random part too.
pub(crate) fn unique(host: &str) -> String {
    let host: String = host
        .chars()
        .filter(char::is_ascii_alphanumeric)
        .take(32)
        .collect();
    let random = RandomState::new().hash_one((std::process::id(), std::time::SystemTime::now()));
    format!("{host}-{}-{random:016x}", std::process::id())
}

/// Which process a `.calls` file is of.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Identity {
    /// The [`Run::id`] of its launch.
    pub run: String,
    /// The file name of its [`Schema`](crate::Schema).
    pub schema: String,
    /// The host's name.
    pub host: String,
    /// The rank in an MPI job.
    pub rank: Option<u32>,
    /// Its process id.
    pub pid: u32,
    /// That of its parent.
    pub parent: u32,
    /// The file name of its program.
    pub program: String,
    /// When the file was made. All times in it are nanoseconds of the host's `CLOCK_MONOTONIC`.
    pub started_ns: u64,
    /// The same moment in nanoseconds since 1970, which puts hosts on one timeline.
    pub started_unix_ns: u64,
}

/// One execution of a kernel, a copy or a fill.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Command {
    /// A kernel's own name. Otherwise the function with the direction, as in `zeCommandListAppendMemoryCopy(M2D)`.
    pub name: Arc<str>,
    /// What it is.
    pub kind: CommandKind,
    /// The index in the schema of the function that appended it.
    pub function: usize,
    /// The handle of its device.
    pub device: u64,
    /// The device's name.
    pub device_name: Arc<str>,
    /// The handle of the queue, or of the immediate list, that ran it.
    pub queue: u64,
    /// The bytes that it copied or filled.
    pub bytes: u64,
    /// A kernel's number of groups, where that is known.
    pub groups: [u32; 3],
    /// The size of each of its groups, where that is known.
    pub group_size: [u32; 3],
    /// The id of the thread that appended it.
    pub thread: u32,
    /// A moment early in the call that appended it.
    pub append_ns: u64,
    /// How long that call took from then.
    pub append_duration_ns: u64,
    /// When it was handed to the device.
    pub submit_ns: u64,
    /// When it ran.
    pub timing: Timing,
}

/// What a [`Command`] is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[non_exhaustive]
pub enum CommandKind {
    /// Work that is none of the others, such as a graph.
    #[default]
    Other = 0,
    /// A kernel.
    Kernel = 1,
    /// A copy.
    Copy = 2,
    /// A fill.
    Fill = 3,
}

/// When a [`Command`] ran, on the host's clock, or why that is not known.
#[derive(Clone, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Timing {
    Timed { start_ns: u64, end_ns: u64 },
    Untimed { reason: Arc<str> },
}

impl Default for Timing {
    fn default() -> Self {
        Self::Timed {
            start_ns: 0,
            end_ns: 0,
        }
    }
}
