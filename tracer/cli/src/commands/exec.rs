//! `zetrace exec`.

use std::ffi::OsString;
use std::process::Command;

use anyhow::{Result, anyhow};
use zetrace_format::Config;

use crate::launch::child::{self, Signals};
use crate::launch::layers::{self, LayerArgs};
use crate::launch::setup::{Mechanism, Plan, Stack};
use crate::launch::unpack_dir::UnpackDir;
use crate::text;

/// Run a program with a layer, with our tracing layer, or with zetTracerExp restored. It records nothing
#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    layers: LayerArgs,
    #[command(flatten)]
    stack: Stack,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM")]
    command: Vec<OsString>,
}

impl Args {
    pub(crate) fn run(self) -> Result<()> {
        let program = self.stack.find_program(&self.command[0])?;
        let mut config = Config::default();
        (config.is_exec, config.layers) = (true, self.layers.check()?);
        // zetrace's own layer brings the others in.
        let has_layers = config.layers.use_validation_place() || config.layers.tracing_layer;
        let mechanism = if has_layers {
            Mechanism::Layer
        } else {
            Mechanism::None
        };
        let plan = Plan::new(&self.stack, &program, Some(mechanism))?;

        let signals = Signals::hold();
        let (folder, mut variables) = UnpackDir::create(|folder| {
            let mut variables = plan.unpack(folder)?;
            layers::unpack(&config.layers, folder, &mut variables)?;
            Ok(variables)
        })?;
        if has_layers {
            variables.set(Config::VARIABLE, serde_json::to_string(&config)?);
        }
        let mut command = Command::new(&self.command[0]);
        command.args(&self.command[1..]).envs(&variables.0);
        let inherited = child::children();
        let child = signals.spawn(&mut command, None);
        let child = child.map_err(|error| anyhow!("cannot start {program:?}: {error}"))?;
        let ending = signals.wait(&child, None)?;

        if let Ok(child) = std::fs::read_link(folder.path(Config::UNRECORDED_LINK)) {
            let variable = Config::VARIABLE;
            text::warn(format!(
                "a child ({child:?}) was started without zetrace's LD_PRELOAD or {variable}, so it had no layer"
            ));
        }
        if signals.has_lasting_orphans(inherited.as_deref()) {
            // One that has yet to start Level Zero would get no layer without the folder.
            let kept = folder.keep();
            text::warn(format!(
                "the program left processes running; remove {kept:?} once they have ended"
            ));
        } else {
            layers::unused(&config.layers, &folder).inspect(|it| text::warn(it));
            drop(folder);
        }
        child::exit_like_child(ending)
    }
}
