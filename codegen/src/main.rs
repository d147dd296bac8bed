//! The generator, for use outside the project's checkout.

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use level_zero_codegen::{Source, generate};
use level_zero_spec::{Model, Snapshot};

/// Generate the crates level-zero-sys and level-zero-api from the Level Zero spec
#[derive(Parser)]
#[command(name = "level-zero-codegen", version)]
struct Args {
    #[command(flatten)]
    source: Source,
    /// Where to put the folders `sys` and `api`
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
}

fn main() -> ExitCode {
    match run(&Args::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn run(args: &Args) -> anyhow::Result<()> {
    let snapshot = args
        .source
        .load(Snapshot::pinned, |warning| eprintln!("warning: {warning}"))?;
    let model = Model::new(snapshot)?;
    model
        .stale_overlays()
        .iter()
        .for_each(|stale| eprintln!("warning: {stale}"));
    let changed = generate(&model).write(&args.out)?;
    eprintln!(
        "Spec {}: {} files changed in {}",
        model.release(),
        changed.len(),
        args.out.display()
    );
    Ok(())
}
