//! The command line of `level-zero-codegen`. It is here so that `cargo xtask dist` can write its manual.

use std::path::PathBuf;

use crate::Source;

/// Generate the crates level-zero-sys and level-zero-api from the Level Zero spec
#[doc(hidden)]
#[derive(Debug, clap::Parser)]
#[command(name = "level-zero-codegen", version)]
pub struct Command {
    #[command(flatten)]
    pub source: Source,
    /// Where to put the folders `sys` and `api`
    #[arg(long, value_name = "DIR")]
    pub out: PathBuf,
}
