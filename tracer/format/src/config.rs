//! What `zetrace run` and `exec` tell the libraries in the program. All come from one build, so none of this is versioned.

use std::ffi::{CStr, OsString};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::RankVariables;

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
    /// The file of the [`Control`](crate::Control).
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
    /// Whether to record the call stack of appends, allocations and waits.
    pub stacks: bool,
    /// The metric group to query around each kernel.
    pub metrics: Option<String>,
    /// The metric group to sample.
    pub sample: Option<SampleRequest>,
    /// Whether to record nothing, as for `zetrace exec`. Then only `layers` counts.
    pub is_exec: bool,
    /// The other layers to bring in.
    pub layers: Layers,
}

/// The layers that a process gets besides the recorder.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
#[doc(hidden)]
pub struct Layers {
    /// The absolute paths of the user's layers, the one next to the program first.
    pub files: Vec<OsString>,
    /// Whether our tracing layer takes the place of Intel's.
    pub tracing_layer: bool,
    /// Whether `zetTracerExp` is restored.
    pub zet_tracer: bool,
}

impl Layers {
    /// Our tracing layer, beside zetrace's other libraries.
    pub const TRACING_LAYER: &str = "libze_tracing_layer.so";
    /// The layer that restores `zetTracerExp`, beside zetrace's other libraries.
    pub const ZET_TRACER: &str = "libze_zet_tracer.so";
    /// The empty folder beside zetrace's libraries which shows that a loader has asked for its validation layer.
    pub const VALIDATION_MARK: &str = "validation-opened";
    /// The same for the tracing layer.
    pub const TRACING_MARK: &str = "tracing-opened";

    /// Whether any of them goes into the place of the validation layer.
    pub fn use_validation_place(&self) -> bool {
        self.zet_tracer || !self.files.is_empty()
    }
}

impl Config {
    /// Whether the calls of the function with this C name are recorded.
    pub fn records(&self, function: &str) -> bool {
        let names = self.functions.as_ref();
        names.is_none_or(|names| names.iter().any(|name| name == function))
    }

    /// The environment variable that carries it, as JSON.
    pub const VARIABLE: &str = "ZETRACE_CONFIG";
    /// The environment variable with the number of the pause signal, if every process is to ignore it.
    pub const IGNORED_SIGNAL: &str = "ZETRACE_IGNORED_SIGNAL";
    /// The environment variable with which a program pauses its own recording, as under unitrace.
    pub const COLLECTION_VARIABLE: &CStr = c"PTI_ENABLE_COLLECTION";
    /// The link beside zetrace's libraries that names a program which was started without them.
    pub const UNRECORDED_LINK: &str = "unrecorded";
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

/// What `--sample` asks for.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[doc(hidden)]
pub struct SampleRequest {
    /// The group's name.
    pub group: String,
    /// The time between two samples.
    pub period_ns: u64,
    /// Whether its samples have addresses, so that those of kernels are needed.
    pub has_stalls: bool,
}
