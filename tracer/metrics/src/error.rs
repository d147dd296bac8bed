//! Why metrics cannot be read, and why one execution has no values.

use level_zero::{CallError, ze};
use level_zero_timing::Untimed;

const NEEDS: &str = "set ZET_ENABLE_METRICS=1 before Level Zero starts, and install Intel's libigdmd.so.1 (metrics-discovery) and, for queries, libigdml.so.1 (metrics-library)";

/// Why metrics cannot be listed or read.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The device lists no group.
    #[error("the device has no metric groups{}\n  help: {NEEDS}", cause.map(|it| format!(": {it}")).unwrap_or_default())]
    #[non_exhaustive]
    NoGroups {
        /// The driver's answer, unless that was an empty list.
        cause: Option<CallError>,
    },
    /// The device has no such group for this use.
    #[error("no metric group for {purpose} is called {name:?}; the known ones are {}", known.join(", "))]
    #[non_exhaustive]
    UnknownGroup {
        /// What was asked for.
        name: String,
        /// `queries` or `sampling`.
        purpose: &'static str,
        /// The groups that the device has for that.
        known: Vec<String>,
    },
    /// This process has activated another group that needs the same hardware.
    #[error(
        "{wanted} needs the same counters as {active}, which is in use; measure them in separate runs"
    )]
    #[non_exhaustive]
    Conflict {
        /// The group that was asked for, and its use.
        wanted: String,
        /// The group that is active, and its use.
        active: String,
    },
    /// The driver does not let this process have the counters.
    #[error("cannot read the counters: {0}\n  help: {advice}", advice = advice(.0.status()))]
    Refused(CallError),
    /// Loading, attaching or another call failed.
    #[error(transparent)]
    Runtime(#[from] level_zero::Error),
}

impl From<CallError> for Error {
    fn from(error: CallError) -> Self {
        Self::Runtime(error.into())
    }
}

fn advice(status: ze::Result) -> &'static str {
    match status {
        ze::Result::ERROR_HANDLE_OBJECT_IN_USE | ze::Result::ERROR_NOT_AVAILABLE => {
            "a device has one streamer, or else queries; stop the other tool that reads its metrics"
        }
        ze::Result::ERROR_UNKNOWN | ze::Result::ERROR_INSUFFICIENT_PERMISSIONS => {
            "join the group `render`, run `sysctl dev.i915.perf_stream_paranoid=0` or `sysctl dev.xe.observation_paranoid=0` as root, and stop any other process that samples this GPU"
        }
        _ => NEEDS,
    }
}

/// Why an execution has no values. Those of another execution would be worse.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum NoValues {
    /// It is a copy, a fill or a barrier. [`Counts`](crate::Counts) leaves these out.
    #[error("it is no kernel")]
    NoKernel,
    /// It has no time, so nothing tells that its query has ended.
    #[error("it is untimed, because {0}")]
    Untimed(Untimed),
    /// Nothing may be appended around it.
    #[error(
        "it is part of a graph, has a command id, or waits for events in a function fetched by name"
    )]
    Unqueried,
    /// The later execution has overwritten its query.
    #[error("its command list was submitted again before its query could be read")]
    ExecutedAgain,
    /// Its device lacks the group, or this process has activated another. See [`Queries::error`](crate::Queries::error).
    #[error("the metric group is not available on its device")]
    NoGroup,
    /// All queries of its context and device are in flight, or in regular command lists.
    #[error("too many queries were in use")]
    TooManyQueries,
    /// The driver has refused a call.
    #[error("{0}")]
    Refused(CallError),
    /// Its query did not end soon after the kernel, or the report of a tile is all zeros.
    #[error("the device wrote no report")]
    NoReport,
    /// The child of a fork cannot use its parent's queries.
    #[error("it ran in the child of a fork")]
    Forked,
}

impl NoValues {
    /// A short name for scripts, such as `executed-again`. It never changes.
    pub fn code(self) -> &'static str {
        match self {
            Self::NoKernel => "no-kernel",
            Self::Untimed(_) => "untimed",
            Self::Unqueried => "unqueried",
            Self::ExecutedAgain => "executed-again",
            Self::NoGroup => "no-group",
            Self::TooManyQueries => "too-many-queries",
            Self::Refused(_) => "refused",
            Self::NoReport => "no-report",
            Self::Forked => "forked",
        }
    }
}

impl From<CallError> for NoValues {
    fn from(error: CallError) -> Self {
        Self::Refused(error)
    }
}
