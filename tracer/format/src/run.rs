//! Who made a recording: its launches and its processes.

use std::fs::File;
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::{Control, Error, Losses, VERSION};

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
    /// The number of ranks in the job, if the launcher told it.
    pub job_size: Option<u32>,
    /// The program and its arguments.
    pub command: Vec<String>,
    /// How the calls were seen: `layer` or `zel`.
    pub mechanism: String,
    /// What a reader should know, such as what the mechanism cannot see.
    pub notes: Vec<String>,
    /// The patterns of `--only`. With none, all functions but those of `except` were recorded.
    #[serde(default)]
    pub only: Vec<String>,
    /// The patterns of `--except`.
    #[serde(default)]
    pub except: Vec<String>,
    /// The group of `--metrics`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub metrics: Option<String>,
    /// The group of `--sample`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sample: Option<String>,
    /// Whether it had `--stacks`.
    #[serde(default)]
    pub stacks: bool,
    /// When the program was started, in nanoseconds of the host's `CLOCK_MONOTONIC`. Format 1 lacks it.
    pub started_ns: Option<u64>,
    /// When the program ended, on the same clock.
    pub ended_ns: Option<u64>,
    /// When recording was paused, in order.
    #[serde(default)]
    pub pauses: Vec<Pause>,
    /// How many `.calls` files its processes had made when the program ended.
    #[doc(hidden)]
    #[serde(default)]
    pub files: u64,
    /// The calls that were dropped by processes with no file to count them in.
    #[doc(hidden)]
    #[serde(default)]
    pub dropped: u64,
    /// Why records of any of its processes are missing.
    #[doc(hidden)]
    #[serde(default)]
    pub losses: Losses,
    /// Whether some of its processes still ran when the program ended.
    #[doc(hidden)]
    #[serde(default)]
    pub left_running: bool,
    /// How the program ended. There is none while it runs, or if the launcher was killed.
    pub ending: Option<Ending>,
}

/// A time in which no call was recorded, in nanoseconds of the host's `CLOCK_MONOTONIC`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Pause {
    /// When recording was paused.
    pub start_ns: u64,
    /// When it was resumed, if ever.
    pub end_ns: Option<u64>,
    /// Whether it is the pause of `--paused`, which a process may end for itself.
    #[doc(hidden)]
    #[serde(default)]
    pub is_initial: bool,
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
    #[doc(hidden)]
    pub fn new(command: Vec<String>) -> Self {
        let (host, mechanism) = (host(), "layer".to_owned());
        Self {
            version: VERSION,
            id: unique(&host),
            host,
            rank: None,
            job: None,
            job_size: None,
            command,
            mechanism,
            notes: Vec::new(),
            only: Vec::new(),
            except: Vec::new(),
            metrics: None,
            sample: None,
            stacks: false,
            started_ns: None,
            ended_ns: None,
            pauses: Vec::new(),
            files: 0,
            dropped: 0,
            losses: Losses::default(),
            left_running: false,
            ending: None,
        }
    }

    /// Takes in how the program ended, and what its processes have reported.
    #[doc(hidden)]
    pub fn end(&mut self, ending: Ending, control: &Control, left_running: bool) {
        (self.ending, self.left_running) = (Some(ending), left_running);
        (self.files, self.dropped) = (control.files(), control.dropped());
        (self.losses, self.pauses) = (control.losses(), control.pauses());
    }

    /// Adds the sentences for the filters and the pauses, which are stored as data.
    pub(crate) fn with_derived_notes(mut self) -> Self {
        for (option, patterns) in [("only", &self.only), ("except", &self.except)] {
            if !patterns.is_empty() {
                let patterns = patterns.join(",");
                self.notes
                    .push(format!("recorded with --{option} {patterns}"));
            }
        }
        if !self.pauses.is_empty() {
            self.notes
                .push("recording was paused for part of the run".into());
        }
        self
    }

    /// Writes it into a recording's folder, in place of its earlier state.
    #[doc(hidden)]
    pub fn store(&self, dir: &Path) -> Result<(), Error> {
        let json = serde_json::to_vec(self).expect("it is plain data");
        let path = dir.join(format!("{}.run", self.id));
        // On a full disk, or in a folder that has become read-only, the old file's block is still there.
        crate::replace(&path, &json).or_else(|error| overwrite(&path, json).map_err(|_| error))
    }
}

fn overwrite(path: &Path, mut json: Vec<u8>) -> io::Result<()> {
    let file = File::options().write(true).open(path)?;
    let old = file.metadata()?.len() as usize;
    json.resize(json.len().max(old), b' ');
    // Blanks first: if there is no room for them, the old state is still whole.
    file.write_all_at(&vec![b' '; json.len() - old], old as u64)?;
    file.write_all_at(&json, 0)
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
    #[doc(hidden)]
    pub schema: String,
    /// The host's name.
    pub host: String,
    /// The rank in an MPI job.
    pub rank: Option<u32>,
    /// The number of ranks, if a launcher inside zetrace started the process and told it.
    pub job_size: Option<u32>,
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
