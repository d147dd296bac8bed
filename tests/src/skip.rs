//! Saying that a test was skipped, which Rust's test runner has no way to express.

use std::io::Write;
use std::path::PathBuf;
use std::{env, fmt, fs, io, thread};

/// The variable that names a file to which each skip adds a line: the test, a tab, and what it needs.
///
/// `cargo xtask test` sets it, and sums the file up. Without it, each skip prints a line.
pub const SKIP_LOG: &str = "LEVEL_ZERO_SKIP_LOG";

/// Something that this machine lacks, and how to get it.
#[derive(Clone, Debug)]
pub struct Missing(String);

impl Missing {
    /// `what` completes the sentence "This test needs …".
    pub fn new(what: impl Into<String>) -> Self {
        Self(what.into())
    }

    /// Reports the current test as skipped.
    ///
    /// # Panics
    ///
    /// If `CI` is set: there, every test must run.
    #[track_caller]
    pub fn skip(&self) {
        let thread = thread::current();
        let file = std::panic::Location::caller().file();
        let test = format!("{} ({file})", thread.name().unwrap_or("a test"));
        assert!(
            !is_set("CI"),
            "CI is set, so no test may be skipped: {test}: {self}"
        );

        if let Some(log) = env::var_os(SKIP_LOG) {
            let line = format!("{test}\t{}\n", self.0);
            let log = fs::File::options().create(true).append(true).open(log);
            log.and_then(|mut log| log.write_all(line.as_bytes()))
                .expect("cannot record the skip");
        } else {
            // The runner hides what a passing test prints with `eprintln!`, but not a direct write.
            let _ = io::stderr().write_all(format!("SKIPPED {test}: {self}\n").as_bytes());
        }
    }
}

impl fmt::Display for Missing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "needs {}", self.0)
    }
}

impl std::error::Error for Missing {}

/// Unwraps a `Result<T, Missing>`, or reports a [skip](Missing::skip) and returns from the test.
#[macro_export]
macro_rules! need {
    ($thing:expr) => {
        match $thing {
            Ok(thing) => thing,
            Err(missing) => return $crate::Missing::skip(&missing),
        }
    };
}

/// Whether slow tests are wanted: `need!(slow_tests())` starts a test that runs a long build of its own.
pub fn slow_tests() -> Result<(), Missing> {
    match is_set("CI") || is_set("LEVEL_ZERO_SLOW_TESTS") {
        true => Ok(()),
        false => Err(Missing::new("LEVEL_ZERO_SLOW_TESTS=1, for a slow build")),
    }
}

fn is_set(variable: &str) -> bool {
    env::var_os(variable).is_some_and(|value| !value.is_empty())
}

/// Finds a program on `PATH`.
pub fn program(name: &str) -> Result<PathBuf, Missing> {
    env::split_paths(&env::var_os("PATH").unwrap_or_default())
        .map(|dir| dir.join(format!("{name}{}", env::consts::EXE_SUFFIX)))
        .find(|path| path.is_file())
        .ok_or_else(|| Missing::new(format!("`{name}` on PATH")))
}
