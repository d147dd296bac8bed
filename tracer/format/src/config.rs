//! What `zetrace run` tells the layer. Both come from one build, so none of this is versioned.

use std::fs::File;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use memmap2::MmapRaw;
use serde::{Deserialize, Serialize};

use crate::{Error, RankVariables};

/// What to record, and where.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
#[doc(hidden)]
pub struct Config {
    /// The recording's folder, as an absolute path.
    #[serde(with = "any_path")]
    pub dir: PathBuf,
    /// The [`Run::id`](crate::Run::id) of this launch.
    pub run: String,
    /// What [`Schema::store`](crate::Schema::store) gave.
    pub schema: String,
    /// The file of the [`Control`].
    #[serde(with = "any_path")]
    pub control: PathBuf,
    /// The rank in an MPI job.
    pub rank: Option<u32>,
    /// What zetrace inherited. A process with other values was started by a launcher inside zetrace.
    pub rank_variables: RankVariables,
    /// The C names of the functions to record, if not all.
    pub functions: Option<Vec<String>>,
    /// The calls to fail or to delay.
    pub injections: Vec<Injection>,
    /// The most bytes that all processes of the launch may write.
    pub max_size: Option<u64>,
    /// Whether to leave the program's events alone, and time nothing on the device.
    pub host_only: bool,
}

impl Config {
    /// The environment variable that carries it, as JSON.
    pub const VARIABLE: &str = "ZETRACE_CONFIG";
    /// The environment variable with the number of the pause signal, if every process is to ignore it.
    pub const IGNORED_SIGNAL: &str = "ZETRACE_IGNORED_SIGNAL";
}

/// A path need not be UTF-8, which JSON's strings are.
mod any_path {
    use std::ffi::OsString;
    use std::path::{Path, PathBuf};

    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    pub(super) fn serialize<S: Serializer>(path: &Path, serializer: S) -> Result<S::Ok, S::Error> {
        path.as_os_str().serialize(serializer)
    }

    pub(super) fn deserialize<'de, D: Deserializer<'de>>(
        deserializer: D,
    ) -> Result<PathBuf, D::Error> {
        OsString::deserialize(deserializer).map(PathBuf::from)
    }
}

/// A fault to put into calls of one function.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
#[doc(hidden)]
pub struct Injection {
    /// The function's C name.
    pub function: String,
    /// The result to give in the driver's place.
    pub error: Option<u32>,
    /// How long to sleep first.
    pub delay_ns: u64,
    /// The first call that it applies to, from 1, counted in each process. Zero means 1.
    pub first: u64,
    /// The last one. With none, it applies from then on.
    pub last: Option<u64>,
}

/// What the launcher and all its processes share while they run.
#[derive(Debug)]
#[doc(hidden)]
pub struct Control(MmapRaw);

impl Control {
    const PAUSED: usize = 0;
    const BYTES: usize = 1;

    /// Makes the file, for its owner alone.
    pub fn create(path: &Path) -> Result<Self, Error> {
        let file = File::options()
            .write(true)
            .create_new(true)
            .mode(0o600)
            .open(path);
        file.and_then(|mut file| std::io::Write::write_all(&mut file, &[0; 16]))
            .map_err(Error::io(path))?;
        Self::open(path)
    }

    /// Opens what [`create`](Self::create) made.
    pub fn open(path: &Path) -> Result<Self, Error> {
        let file = File::options().read(true).write(true).open(path);
        let map = file
            .and_then(|file| MmapRaw::map_raw(&file))
            .map_err(Error::io(path))?;
        if map.len() < 16 {
            Err(Error::damaged(path, "it is too short"))
        } else {
            Ok(Self(map))
        }
    }

    /// A control that no other process shares, for one that has outlived its launcher.
    pub fn unshared() -> std::io::Result<Self> {
        Ok(Self(memmap2::MmapMut::map_anon(16)?.into()))
    }

    #[inline]
    fn word(&self, index: usize) -> &AtomicU64 {
        // SAFETY: the map is aligned, has two words, and is only ever used through atomics.
        unsafe { AtomicU64::from_ptr(self.0.as_mut_ptr().cast::<u64>().add(index)) }
    }

    /// Whether calls that start now go unrecorded.
    #[inline]
    pub fn is_paused(&self) -> bool {
        self.word(Self::PAUSED).load(Relaxed) != 0
    }

    /// Pauses or resumes every process. A signal handler may call it.
    pub fn set_paused(&self, paused: bool) {
        self.word(Self::PAUSED).store(paused.into(), Relaxed);
    }

    /// The bytes that the processes have taken for their records.
    pub fn bytes_used(&self) -> u64 {
        self.word(Self::BYTES).load(Relaxed)
    }

    /// Takes `bytes` of the size limit, if that many are left.
    pub(crate) fn take(&self, bytes: u64, limit: u64) -> bool {
        let add = |used: u64| used.checked_add(bytes).filter(|&used| used <= limit);
        self.word(Self::BYTES)
            .fetch_update(Relaxed, Relaxed, add)
            .is_ok()
    }

    /// Gives back what [`take`](Self::take) gave, when the disk had no room for it.
    pub(crate) fn give_back(&self, bytes: u64) {
        self.word(Self::BYTES).fetch_sub(bytes, Relaxed);
    }
}
