//! The log of the driver's calls, and of the commands that it ran. Tests compare a tool's results with it.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Write;

use level_zero_api::{Call, ze};
use serde::{Deserialize, Serialize};

/// A kernel, a copy, a fill or a host function that has run to its end.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Execution {
    /// The function that appended it.
    pub function: String,
    /// The driver's own handle of the queue, or of the immediate list, that ran it.
    pub queue: usize,
    /// The bytes that it copied or filled.
    pub bytes: usize,
    /// What was launched, if it is a kernel.
    pub launch: Option<Launch>,
    /// When it started, in nanoseconds of the device's clock since the driver started.
    pub start_ns: u64,
    /// When it ended.
    pub end_ns: u64,
}

/// One launch of a kernel.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Launch {
    /// The kernel's name.
    pub name: String,
    /// The number of groups.
    pub groups: [u32; 3],
    /// The size of each group.
    pub group_size: [u32; 3],
    /// The global offset.
    pub offset: [u32; 3],
    /// Whether the launch was cooperative.
    pub cooperative: bool,
    /// The bytes of each argument. One that was set with no value has none.
    pub arguments: Vec<Vec<u8>>,
}

/// Something that the program has created and not released.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct LiveObject {
    /// The C name of its handle's type, or `allocation`.
    pub kind: String,
    /// The driver's own handle, or the allocation's address.
    pub address: usize,
}

#[derive(Default)]
pub(crate) struct Log {
    kept: bool,
    pub(crate) calls: BTreeMap<&'static str, u64>,
    pub(crate) executions: Vec<Execution>,
    file: Option<File>,
}

impl Log {
    pub(crate) fn from_environment() -> Result<Self, String> {
        let open = |path| {
            let file = File::options().create(true).append(true).open(&path);
            file.map_err(|error| format!("cannot open SOFTGPU_LOG {path:?}: {error}"))
        };
        let file = std::env::var_os("SOFTGPU_LOG").map(open).transpose()?;
        Ok(Self {
            file,
            ..Self::default()
        })
    }

    /// Keeps the log in memory from now on.
    pub(crate) fn keep(&mut self) {
        self.kept = true;
    }

    pub(crate) fn is_on(&self) -> bool {
        self.kept || self.file.is_some()
    }

    pub(crate) fn call(&mut self, call: &Call<'_>) {
        if self.kept {
            *self.calls.entry(call.id().name()).or_default() += 1;
        }
        let result = call.status().unwrap_or(ze::Result::ERROR_UNKNOWN);
        self.write(
            || serde_json::json!({ "call": call.id().name(), "result": result.to_string() }),
        );
    }

    pub(crate) fn execution(&mut self, execution: Execution) {
        self.write(|| serde_json::json!({ "ran": execution }));
        if self.kept {
            // A command that runs the program's code is logged late, when that code returns. So insert it by its
            // end time.
            let index = self
                .executions
                .partition_point(|it| it.end_ns <= execution.end_ns);
            self.executions.insert(index, execution);
        }
    }

    /// One write for each line, so that processes can share the file and a crash loses nothing.
    fn write(&mut self, line: impl FnOnce() -> serde_json::Value) {
        if let Some(file) = &mut self.file {
            let _ = file.write_all(format!("{}\n", line()).as_bytes());
        }
    }
}
