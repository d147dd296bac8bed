//! `cargo xtask diff`.

mod fields;
mod items;
mod layout;
mod report;
mod tables;

use std::path::PathBuf;

use anyhow::{Context, Result};
use level_zero_codegen::Source;
use level_zero_spec::Model;

use crate::pin;

/// Print what a release of the spec breaks, adds and changes, as Markdown
#[derive(clap::Args)]
pub(crate) struct Args {
    /// The earlier release: a checkout, its `scripts` folder, a git URL, or a stored snapshot
    old: PathBuf,
    /// The later release, in any of the same forms
    new: PathBuf,
    /// The tag to fetch for OLD, or the release that its folder holds
    #[arg(long, value_name = "TAG")]
    old_tag: Option<String>,
    /// The tag to fetch for NEW, or the release that its folder holds
    #[arg(long, value_name = "TAG")]
    new_tag: Option<String>,
}

impl Args {
    pub(crate) fn run(self) -> Result<()> {
        let old = load(self.old, self.old_tag).context("in the old release")?;
        let new = load(self.new, self.new_tag).context("in the new release")?;
        crate::print(&markdown(&old, &new))
    }
}

fn load(spec: PathBuf, tag: Option<String>) -> Result<Model> {
    let mut source = Source::default();
    (source.spec, source.tag) = (Some(spec), tag);
    Ok(Model::new(pin::load(&source)?)?)
}

/// What differs between two releases, ABI breaks first.
pub(crate) fn markdown(old: &Model, new: &Model) -> String {
    let mut report = items::compare(old, new);
    tables::compare(old, new, &mut report);
    report.markdown(&old.release(), &new.release())
}
