//! `cargo xtask check-gpu`. The checks are in `gpu-check/`, because they need generated code.

use anyhow::{Context, Result, ensure};
use level_zero_tests::build::{self, Artefact};
use xshell::cmd;

const CHECKS: &str = "level-zero-gpu-check";

/// Check the toolkit on this machine's GPUs, and print a result that you can send
#[derive(clap::Args)]
pub(crate) struct Args {
    /// Use the unoptimised builds that the tests use
    #[arg(long)]
    debug: bool,
    /// Passed on to the checks: --only CHECK,…, --device NUMBER and --timeout SECONDS
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    args: Vec<String>,
}

impl Args {
    pub(crate) fn run(self) -> Result<()> {
        let sh = crate::shell()?;
        let [checks, zetrace] = if self.debug {
            [CHECKS, "zetrace"].map(|name| build::debug(Artefact::Bin(name)))
        } else {
            cmd!(sh, "cargo build --release -p {CHECKS} -p zetrace --bins").run()?;
            let release = level_zero_tests::target_dir().join("release");
            [CHECKS, "zetrace"].map(|name| release.join(name))
        };
        let describe = cmd!(sh, "git describe --always --dirty --exclude=*").quiet();
        let commit = describe.ignore_stderr().read();
        let commit = commit.as_deref().unwrap_or("unknown");
        crate::print(&format!("Commit: {commit}\n"))?;

        // In the user's own folder, so that relative paths in the loader's variables keep their meaning.
        let mut checks = std::process::Command::new(checks);
        checks.arg("--zetrace").arg(zetrace).args(self.args);
        let status = checks.status().context("cannot start the checks")?;
        if status.code() == Some(2) {
            std::process::exit(2);
        }
        ensure!(status.success(), "not all checks passed");
        Ok(())
    }
}
