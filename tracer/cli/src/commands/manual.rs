//! `zetrace completions` and `zetrace man`, since `cargo install` installs only a binary.

use std::fs;
use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::{Context, Result};
use clap_complete::Shell;

/// Print a script that completes zetrace's commands in a shell
#[derive(clap::Args)]
pub(crate) struct Completions {
    /// The shell that will read the script
    shell: Shell,
}

impl Completions {
    pub(crate) fn run(self, mut zetrace: clap::Command) -> Result<()> {
        // The generator would panic on a closed pipe.
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut zetrace, "zetrace", &mut script);
        Ok(io::stdout().write_all(&script)?)
    }
}

/// Write the man pages of zetrace and of each command
#[derive(clap::Args)]
pub(crate) struct Man {
    /// Where to put them, such as ~/.local/share/man/man1
    dir: PathBuf,
}

impl Man {
    pub(crate) fn run(self, zetrace: clap::Command) -> Result<()> {
        fs::create_dir_all(&self.dir)
            .and_then(|()| clap_mangen::generate_to(zetrace, &self.dir))
            .with_context(|| format!("cannot write man pages into {:?}", self.dir))
    }
}
