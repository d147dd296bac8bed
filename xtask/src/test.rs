//! `cargo xtask test`.

use std::collections::BTreeSet;

use anyhow::{Context, Result};
use level_zero_tests::SKIP_LOG;
use xshell::cmd;

/// Run every test that this machine can run, and name each one that was skipped
#[derive(clap::Args)]
pub(crate) struct Args {
    /// Passed on to `cargo test`, such as part of a test's name
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    args: Vec<String>,
}

impl Args {
    pub(crate) fn run(self) -> Result<()> {
        let (sh, args) = (crate::shell()?, self.args);
        let log = tempfile::NamedTempFile::new()?;
        let result = cmd!(sh, "cargo test --workspace --no-fail-fast {args...}")
            .env(SKIP_LOG, log.path())
            .run();

        let log = sh.read_file(log.path())?;
        let skipped: BTreeSet<&str> = log.lines().collect();
        eprintln!("Tests skipped: {}", skipped.len());
        for line in skipped {
            eprintln!("  {line}");
        }
        result.context("the tests failed")
    }
}
