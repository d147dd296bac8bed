//! `cargo xtask abi`.

use anyhow::Result;
use level_zero_codegen::{Source, abi_probe, generate};
use level_zero_spec::Model;
use xshell::cmd;

/// Print every size, offset and value of level-zero-sys, as rustc measures them
#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    source: Source,
}

impl Args {
    pub(crate) fn run(self) -> Result<()> {
        let model = Model::new(crate::pin::load(&self.source)?)?;
        let (sh, scratch) = (crate::shell()?, tempfile::tempdir()?);
        let dir = scratch.path();
        let crates = if self.source.spec.is_none() && self.source.api_version.is_none() {
            crate::root().join("generated")
        } else {
            generate(&model).write(dir)?;
            dir.to_owned()
        };
        sh.write_file(dir.join("probe.rs"), abi_probe(&model))?;

        let rustc = || {
            cmd!(
                sh,
                "rustc --edition=2024 --cap-lints=allow --out-dir {dir} -L {dir}"
            )
            .quiet()
        };
        let library = ["--crate-type=lib", "--crate-name=level_zero_sys"];
        rustc()
            .args(library)
            .arg(crates.join("sys/src/lib.rs"))
            .run()?;
        rustc()
            .arg("--extern=level_zero_sys")
            .arg(dir.join("probe.rs"))
            .run()?;
        let rows = cmd!(sh, "{dir}/probe").read()?;
        let mut rows: Vec<&str> = rows.lines().collect();
        rows.sort_unstable();
        crate::print(&(rows.join("\n") + "\n"))
    }
}
