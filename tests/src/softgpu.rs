//! The software driver: running a program on it, and reading what it saw.

use std::collections::BTreeMap;
use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::build::{self, Artefact};
use crate::stack::OpenCl;
use crate::{Run, TempDir};

/// The variables that choose each of SYCL's ways to submit work, with a name for each.
///
/// On this driver the default is immediate lists, so only `queues` reaches regular lists and fences.
pub const SYCL_MODES: [(&str, &[(&str, &str)]); 4] = [
    ("default", &[]),
    ("immediate", &[("UR_L0_USE_IMMEDIATE_COMMANDLISTS", "1")]),
    ("v2", &[("SYCL_UR_USE_LEVEL_ZERO_V2", "1")]),
    ("queues", &[("UR_L0_USE_IMMEDIATE_COMMANDLISTS", "0")]),
];

/// A fresh `libze_softgpu.so`.
#[track_caller]
pub fn library() -> PathBuf {
    build::debug(Artefact::Cdylib("ze_softgpu"))
}

/// A second driver needs a file of its own: the dynamic linker loads each inode only once.
fn copy(library: &Path, position: usize) -> io::Result<PathBuf> {
    let dir = crate::target_dir().join("softgpu");
    let path = dir.join(format!("libze_softgpu_{position}.so"));
    let built = fs::metadata(library)?.modified()?;
    if !fs::metadata(&path).is_ok_and(|copy| copy.modified().is_ok_and(|time| time == built)) {
        fs::create_dir_all(&dir)?;
        // Another test may be running the old copy, so it is replaced and never overwritten.
        let mut fresh = tempfile::NamedTempFile::new_in(&dir)?;
        io::copy(&mut fs::File::open(library)?, &mut fresh)?;
        fresh.as_file().set_modified(built)?;
        fresh.persist(&path)?;
    }
    Ok(path)
}

impl Run {
    /// Runs on the software driver, acting as `persona`, such as `newest` or `24.35+wrap`.
    #[track_caller]
    pub fn softgpu(self, persona: &str) -> Self {
        self.softgpus(&[persona])
    }

    /// Runs on one software driver for each persona.
    #[track_caller]
    pub fn softgpus(self, personas: &[&str]) -> Self {
        let library = library();
        let drivers = (0..personas.len()).map(|position| match position {
            0 => library.clone(),
            _ => copy(&library, position).expect("cannot copy the software driver"),
        });
        self.drivers(drivers)
            .env("SOFTGPU_PERSONA", personas.join(","))
    }

    /// Has the option `execute` use this runtime, which keeps what it compiles in `cache`.
    pub fn opencl(self, runtime: &OpenCl, cache: &Path) -> Self {
        self.env("SOFTGPU_OPENCL", &runtime.library)
            .env("POCL_CACHE_DIR", cache)
    }

    /// Has every software driver of the program, and of its children, write to `log`.
    pub fn softgpu_log(self, log: &LogFile) -> Self {
        self.env("SOFTGPU_LOG", log.path())
    }
}

/// A temporary file for `SOFTGPU_LOG`. See [`Run::softgpu_log`].
#[derive(Debug)]
pub struct LogFile(TempDir);

impl Default for LogFile {
    fn default() -> Self {
        Self(crate::scratch())
    }
}

impl LogFile {
    /// Where it is.
    pub fn path(&self) -> PathBuf {
        self.0.path().join("softgpu.log")
    }

    /// What has been logged so far.
    #[track_caller]
    pub fn read(&self) -> Log {
        Log::read(&self.path())
    }
}

/// What the driver was asked, and what it ran.
#[derive(Clone, Debug, Default)]
pub struct Log {
    /// How often each function was called, by its C name.
    pub calls: BTreeMap<String, u64>,
    /// The function and the result of each call that did not succeed, in order.
    pub failures: Vec<(String, String)>,
    /// The commands that ran to their end, in order.
    pub executions: Vec<Execution>,
}

/// A kernel, a copy, a fill or a host function that ran.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Execution {
    /// The function that appended it.
    pub function: String,
    /// Its name, if it is a kernel.
    pub kernel: Option<String>,
    /// The bytes of each argument, if it is a kernel.
    pub arguments: Vec<Vec<u8>>,
    /// The driver's handle of the queue or immediate list.
    pub queue: u64,
    /// The bytes that it copied or filled.
    pub bytes: u64,
    /// When it started, in nanoseconds since the driver did.
    pub start_ns: u64,
    /// When it ended.
    pub end_ns: u64,
}

impl Log {
    /// Reads a `SOFTGPU_LOG` file. It is empty if the driver never started.
    #[track_caller]
    pub fn read(path: &Path) -> Self {
        let text = match fs::read_to_string(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => String::new(),
            text => text.expect("cannot read the driver's log"),
        };
        let mut log = Self::default();
        for line in text.lines() {
            let known = log.add(line).is_some();
            assert!(known, "{}: cannot read {line:?}", path.display());
        }
        log
    }

    /// How often `function` was called.
    pub fn count(&self, function: &str) -> u64 {
        self.calls.get(function).copied().unwrap_or(0)
    }

    /// The names of the kernels that ran, in order.
    pub fn kernels(&self) -> Vec<&str> {
        let executions = self.executions.iter();
        executions.filter_map(|it| it.kernel.as_deref()).collect()
    }

    fn add(&mut self, line: &str) -> Option<()> {
        let line: Value = serde_json::from_str(line).ok()?;
        if let Some(function) = line["call"].as_str() {
            *self.calls.entry(function.into()).or_default() += 1;
            let result = line["result"].as_str()?;
            if result != "SUCCESS" {
                self.failures.push((function.into(), result.into()));
            }
            return Some(());
        }
        let (ran, launch) = (&line["ran"], &line["ran"]["launch"]);
        let arguments: Option<_> = serde_json::from_value(launch["arguments"].clone()).ok()?;
        self.executions.push(Execution {
            function: ran["function"].as_str()?.into(),
            kernel: launch["name"].as_str().map(Into::into),
            arguments: arguments.unwrap_or_default(),
            queue: ran["queue"].as_u64()?,
            bytes: ran["bytes"].as_u64()?,
            start_ns: ran["start_ns"].as_u64()?,
            end_ns: ran["end_ns"].as_u64()?,
        });
        Some(())
    }
}
