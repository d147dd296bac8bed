//! `cargo xtask demo`.

use anyhow::Result;
use xshell::cmd;

/// The software GPU runs no SPIR-V, so each kernel is given a time, in nanoseconds.
const PERSONA: &str = "newest+kernel=blur:900000+kernel=find_edges:400000+kernel=histogram:120000";

/// Trace an example on the software GPU, and print the report
#[derive(clap::Args)]
pub(crate) struct Args {}

impl Args {
    pub(crate) fn run(self) -> Result<()> {
        let (sh, target) = (crate::shell()?, level_zero_tests::target_dir());
        cmd!(sh, "cargo build --release -p zetrace --bins --example demo").run()?;
        let [zetrace, demo, dir] = ["release/zetrace", "release/examples/demo", "demo.zetrace"]
            .map(|name| {
                let path = target.join(name);
                path.strip_prefix(crate::root()).unwrap_or(&path).to_owned()
            });
        cmd!(
            sh,
            "{zetrace} run --quiet --softgpu={PERSONA} --force -o {dir} -- {demo}"
        )
        .run()?;
        cmd!(sh, "{zetrace} report {dir}").run()?;
        Ok(())
    }
}
