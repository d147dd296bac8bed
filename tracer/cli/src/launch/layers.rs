//! The layers that a program gets besides the recorder.

use std::env;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use level_zero::__linker::LINKED_LAYER_GETTER;
use level_zero::api::Table;
use zetrace_format::Layers;

use super::elf::Elf;
use super::setup::Variables;
use super::unpack_dir::{self, UnpackDir};

#[derive(clap::Args)]
#[group(id = "layers")]
pub(crate) struct LayerArgs {
    /// Run this layer, such as one made with `level_zero::layer!`. Of several, the first is next to the program
    #[arg(long = "layer", value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Put our tracing layer in the place of Intel's, for a tool that uses zelTracer
    #[arg(long)]
    tracing_layer: bool,
    /// Restore zetTracerExp on a driver that lacks it
    #[arg(long)]
    zet_tracer: bool,
}

impl LayerArgs {
    /// Fails for a file that is no layer.
    pub(crate) fn check(&self) -> Result<Layers> {
        let (mut layers, mut files) = (Layers::default(), Vec::new());
        (layers.tracing_layer, layers.zet_tracer) = (self.tracing_layer, self.zet_tracer);
        for path in &self.files {
            let file = open(path).context("--layer needs the shared library of a layer")?;
            let real = file.path.canonicalize()?;
            ensure!(!files.contains(&real), "the layer {path:?} is given twice");
            files.push(real);
            layers.files.push(file.path.into());
        }
        Ok(layers)
    }
}

fn open(path: &Path) -> Result<Elf> {
    let file = Elf::open(path)?;
    let exports = file.exports();
    ensure!(
        !exports.contains(&"zeLoaderInit"),
        "{path:?} is a loader; name it with --loader"
    );
    let mut getters = Table::all().map(Table::getter).chain([LINKED_LAYER_GETTER]);
    ensure!(
        getters.any(|getter| exports.iter().any(|it| it.as_bytes() == getter.to_bytes())),
        "{path:?} exports no getter such as zeGetGlobalProcAddrTable; in Rust, build a cdylib with `level_zero::layer!`"
    );
    Ok(file)
}

/// Adds our two layers to the private folder, and sets the variables that tools and loaders look for.
pub(crate) fn unpack(layers: &Layers, folder: &UnpackDir, variables: &mut Variables) -> Result<()> {
    for (is_wanted, name, bytes, variable) in [
        (
            layers.tracing_layer,
            Layers::TRACING_LAYER,
            unpack_dir::TRACING_LAYER,
            "ZE_ENABLE_TRACING_LAYER",
        ),
        (
            layers.zet_tracer,
            Layers::ZET_TRACER,
            unpack_dir::ZET_TRACER,
            "ZET_ENABLE_API_TRACING_EXP",
        ),
    ] {
        if is_wanted {
            folder.add(name, bytes)?;
            if env::var_os(variable).is_none() {
                variables.set(variable, "1");
            }
        }
    }
    Ok(())
}

/// Once the program has ended: a warning, if no loader has asked for one of the layers.
pub(crate) fn unused(layers: &Layers, folder: &UnpackDir) -> Option<&'static str> {
    let was_opened = |mark| folder.path(mark).exists();
    if layers.use_validation_place() && !was_opened(Layers::VALIDATION_MARK) {
        Some(
            "no loader opened the layer. Most likely the program did not initialise Level Zero, or there is no driver: `zetrace doctor` checks that",
        )
    } else if layers.tracing_layer && !was_opened(Layers::TRACING_MARK) {
        Some(
            "no loader opened the tracing layer. Most likely the program did not initialise Level Zero, or there is no driver: `zetrace doctor` checks that",
        )
    } else {
        None
    }
}
