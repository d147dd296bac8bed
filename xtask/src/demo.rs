//! `cargo xtask demo`.

use std::path::PathBuf;

use anyhow::Result;
use level_zero_tests::build::{self, Artefact};
use xshell::cmd;

/// The demo's kernels have no code, so the persona gives each a time, in nanoseconds.
const PERSONA: &str = "newest+kernel=blur:900000+kernel=find_edges:400000+kernel=histogram:120000";

/// Trace an example on the software GPU, and print the report
#[derive(clap::Args)]
pub(crate) struct Args {
    /// Where to put the recording, in place of target/demo.zetrace
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Use the unoptimised builds that the tests use
    #[arg(long)]
    debug: bool,
}

impl Args {
    pub(crate) fn run(self) -> Result<()> {
        let (sh, target) = (crate::shell()?, level_zero_tests::target_dir());
        let [zetrace, demo] = if self.debug {
            [Artefact::Bin("zetrace"), Artefact::Example("demo")].map(build::debug)
        } else {
            cmd!(sh, "cargo build --release -p zetrace --bins --example demo").run()?;
            ["release/zetrace", "release/examples/demo"].map(|name| target.join(name))
        };
        let dir = std::path::absolute(self.out.unwrap_or_else(|| target.join("demo.zetrace")))?;
        // The commands are echoed, and read better with relative paths.
        let [zetrace, demo, dir] = [zetrace, demo, dir]
            .map(|path| path.strip_prefix(crate::root()).unwrap_or(&path).to_owned());
        cmd!(
            sh,
            "{zetrace} run --quiet --softgpu={PERSONA} --force -o {dir} -- {demo}"
        )
        .run()?;
        cmd!(sh, "{zetrace} report {dir}").run()?;
        Ok(())
    }
}
