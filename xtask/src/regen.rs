//! `cargo xtask regen`.

use std::path::PathBuf;

use anyhow::{Result, bail};
use level_zero_codegen::{Source, compute, generate, reference};
use level_zero_spec::Model;

use crate::{diff, lint, pin, root};

/// Generate the crates in `generated`, and the methods in `compute`. With --spec or --api-version, and no --out, it also moves the pin
///
/// With --spec it prints what differs from the pin, as `diff` does.
#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    source: Source,
    /// Write the crates to DIR/sys and DIR/api, and leave the checkout alone
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Write nothing, and fail if anything would change
    #[arg(long)]
    check: bool,
}

impl Args {
    pub(crate) fn run(self) -> Result<()> {
        let mut snapshot = pin::load(&self.source)?;
        if self.out.is_none() {
            pin::check_age(&snapshot)?;
            snapshot.upgrade()?;
        }
        let json = self.out.is_none().then(|| snapshot.to_json());
        let model = Model::new(snapshot)?;
        if self.source.spec.is_some() {
            // `regen --spec` is how a damaged pin is replaced, so that must not stop it.
            match pin::read().and_then(Model::new) {
                Ok(old) => crate::print(&diff::markdown(&old, &model))?,
                Err(error) => eprintln!("warning: no diff against the pin: {error}"),
            }
        }
        lint::print_reviews(&model)?;

        let mut outputs = vec![(
            generate(&model),
            self.out.clone().unwrap_or_else(|| root().join("generated")),
        )];
        if self.out.is_none() {
            if let [others @ .., last] = model.stale_overlays() {
                others.iter().for_each(|stale| eprintln!("error: {stale}"));
                return Err(last.clone().into());
            }
            outputs.push((reference(&model), root().join("docs")));
            outputs.push((compute(&model)?, root().to_path_buf()));
        } else {
            model
                .stale_overlays()
                .iter()
                .for_each(|stale| eprintln!("warning: {stale}"));
        }

        let new_pin = json.filter(|json| !pin::read().is_ok_and(|old| old.to_json() == *json));
        let mut changed = Vec::from_iter(new_pin.as_ref().map(|_| pin::path()));
        for (files, dir) in &outputs {
            changed.extend(files.differences(dir)?);
        }
        if self.check && !changed.is_empty() {
            changed
                .iter()
                .for_each(|path| eprintln!("differs: {}", path.display()));
            bail!(
                "{} files are out of date\n   = help: run the same command without --check",
                changed.len()
            );
        }
        for (files, dir) in outputs.iter().filter(|_| !changed.is_empty()) {
            files.write(dir)?;
        }
        if let Some(json) = new_pin {
            pin::write(&json)?;
        }
        eprintln!(
            "Spec {}: {} functions, {} files changed",
            model.release(),
            model
                .tables()
                .iter()
                .map(|it| it.functions.len())
                .sum::<usize>(),
            changed.len()
        );
        Ok(())
    }
}
