//! Running `zetrace`, and reading what it recorded.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::path::PathBuf;

use serde_json::Value;

use crate::build::{self, Artefact};
use crate::{Run, TempDir};

/// A fresh `zetrace`.
#[track_caller]
pub fn binary() -> PathBuf {
    build::debug(Artefact::Bin("zetrace"))
}

/// Prepares to run `zetrace` with these arguments.
#[track_caller]
pub fn zetrace(args: impl IntoIterator<Item: AsRef<OsStr>>) -> Run {
    Run::new(binary()).args(args)
}

impl Run {
    /// Has `zetrace exec`, with these options, start the program. Later arguments go to the program.
    #[track_caller]
    pub fn exec(self, options: impl IntoIterator<Item: AsRef<OsStr>>) -> Self {
        let options = options.into_iter().map(|it| it.as_ref().to_owned());
        self.inside(
            binary(),
            ["exec".into()]
                .into_iter()
                .chain(options)
                .chain(["--".into()]),
        )
    }

    /// Has `zetrace run`, with these options, start the program. Later arguments go to the program.
    #[track_caller]
    pub fn recorded(self, into: &Trace, options: &[&str]) -> Self {
        let dir = into.path();
        let words = ["run".as_ref(), "-o".as_ref(), dir.as_os_str()].into_iter();
        let options = options.iter().chain(&["--"]).map(OsStr::new);
        self.under(binary(), words.chain(options))
    }
}

/// A temporary place for a recording. See [`Run::recorded`].
#[derive(Debug)]
pub struct Trace(TempDir);

impl Default for Trace {
    fn default() -> Self {
        Self(crate::scratch())
    }
}

impl Trace {
    /// The recording's folder, which `zetrace run` creates.
    pub fn path(&self) -> PathBuf {
        self.0.path().join("recording")
    }

    /// Prepares to run `zetrace COMMAND DIR`.
    #[track_caller]
    pub fn command(&self, command: &str) -> Run {
        zetrace([command]).arg(self.path())
    }

    /// The report, as JSON.
    #[track_caller]
    pub fn report(&self) -> Value {
        let outcome = self.command("report").args(["--format", "json"]).success();
        serde_json::from_str(&outcome.stdout).expect("the report is not JSON")
    }

    /// How often each function was called, by its C name.
    #[track_caller]
    pub fn calls(&self) -> BTreeMap<String, u64> {
        let report = self.report();
        let rows = report["api"].as_array().into_iter().flatten();
        let row = |it: &Value| Some((it["name"].as_str()?.into(), it["calls"].as_u64()?));
        let counts: Option<_> = rows.map(row).collect();
        counts.expect("a row lacks its name or its count")
    }
}
