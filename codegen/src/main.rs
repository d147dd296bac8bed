//! The generator, for use outside the project's checkout.

use std::process::ExitCode;

use clap::Parser;
use level_zero_codegen::{Command, generate};
use level_zero_spec::{Model, Snapshot};

fn main() -> ExitCode {
    match run(&Command::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn run(args: &Command) -> anyhow::Result<()> {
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
