//! `zetrace doctor`. Whatever touches Level Zero runs in a child, which may crash or hang.

mod probe;

use std::io::{self, Write};
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::{env, fs};

use anyhow::{Context, Result, bail, ensure};
use level_zero::api::SPEC_RELEASE;
use zetrace_format::Recording;

use crate::launch::loader::{INSTALL, LOADER, Loader, Search};
use crate::launch::setup::Stack;
use crate::text::escape_controls;
use probe::Probe;

/// Check the loader, drivers, devices and tracing mechanisms of this machine
#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    stack: Stack,
    #[arg(long, hide = true)]
    probe: Option<Probe>,
}

/// What a child found out.
struct Finding {
    /// What it printed, even if it failed later.
    text: String,
    failure: Option<String>,
    was_recorded: bool,
    /// Whether the loader has functions that the recorder cannot see.
    is_loader_newer: bool,
}

impl Args {
    pub(crate) fn run(self) -> Result<()> {
        if let Some(probe) = self.probe {
            return probe.run();
        }
        let version = env!("CARGO_PKG_VERSION");
        print(&format!("zetrace {version}, for spec {SPEC_RELEASE}"))?;
        let loader = match &self.stack.loader {
            Some(path) => Some(Loader::open(path)?),
            None => Search::new().loader(None),
        };
        let loader = loader.with_context(|| {
            format!("no Level Zero loader: {LOADER} is neither on LD_LIBRARY_PATH nor in the system's folders\n  help: {INSTALL}")
        })?;
        print(&format!("Loader: {}", loader.0.path.display()))?;
        for (name, value) in env::vars_os() {
            let name = name.to_string_lossy();
            if ["ZE_", "ZEL_", "ZES_", "ZET_"]
                .iter()
                .any(|it| name.starts_with(it))
            {
                print(&format!("  {name}={}", value.display()))?;
            }
        }

        let stack = self.ask("none", "stack")?;
        print(&stack.text)?;
        // Apart, as a loader may crash on a driver that lacks a getter.
        print(&self.ask("none", "getters")?.text)?;
        if let Some(failure) = stack.failure {
            print(&device_files())?;
            bail!(
                "{failure}\n  help: `zetrace doctor --softgpu` tells whether the loader works with another driver"
            );
        }

        print("Tracing:")?;
        let mut is_usable = false;
        for (mechanism, sees, part) in [
            ("layer", "every call", "the API"),
            ("zel", "the core API", "the core API"),
        ] {
            let finding = self.ask(mechanism, "call")?;
            let silent = (!finding.was_recorded).then(|| "it saw no call".to_owned());
            let failure = finding.failure.or(silent);
            is_usable |= failure.is_none();
            let sees = match finding.is_loader_newer {
                true => format!(
                    "{part} up to spec {SPEC_RELEASE}, but not the loader's newer functions"
                ),
                false => sees.to_owned(),
            };
            print(&verdict(mechanism, failure, &sees))?;
        }
        let (zet, sees) = (
            self.ask("none", "zet")?,
            "the functions of 1.0; zetrace does not use it",
        );
        print(&verdict("zet", zet.failure, sees))?;
        ensure!(
            is_usable,
            "zetrace cannot record with this loader; try another with --loader"
        );
        Ok(())
    }

    /// Runs a probe exactly as `zetrace run` would run a program.
    fn ask(&self, mechanism: &str, probe: &str) -> Result<Finding> {
        let (zetrace, dir) = (env::current_exe()?, tempfile::tempdir()?);
        let mut command = Command::new(&zetrace);
        command.args([
            "run",
            "--quiet",
            "--host-only",
            "--mechanism",
            mechanism,
            "-o",
        ]);
        command.arg(dir.path());
        if let Some(loader) = &self.stack.loader {
            command.arg("--loader").arg(std::path::absolute(loader)?);
        }
        match &self.stack.softgpu {
            Some(Some(persona)) => _ = command.arg(format!("--softgpu={persona}")),
            Some(None) => _ = command.arg("--softgpu"),
            None => {}
        }
        if probe == "zet" {
            command.env("ZET_ENABLE_API_TRACING_EXP", "1");
        }
        command
            .arg("--")
            .arg(&zetrace)
            .args(["doctor", "--probe", probe]);
        let output = command
            .stdin(Stdio::null())
            .output()
            .context("cannot start a probe")?;

        let stderr = String::from_utf8_lossy(&output.stderr);
        let said = stderr.trim().trim_start_matches("error: ");
        let failure = match output.status.signal() {
            Some(libc::SIGALRM) => Some(format!(
                "the loader or a driver hung for {} s",
                probe::PATIENCE
            )),
            Some(_) => Some(format!(
                "the loader or a driver crashed, with {}\n{said}",
                output.status
            )),
            None => (!output.status.success()).then(|| said.to_owned()),
        };
        Ok(Finding {
            text: String::from_utf8_lossy(&output.stdout).into(),
            failure: failure.map(|it| it.trim_end().to_owned()),
            was_recorded: has_calls(dir.path()),
            is_loader_newer: Recording::open(dir.path())
                .is_ok_and(|it| it.unseen().flatten().any(|it| !it.functions.is_empty())),
        })
    }
}

fn has_calls(dir: &Path) -> bool {
    Recording::open(dir).is_ok_and(|recording| {
        let mut files = recording.process_files().iter();
        files.any(|path| {
            recording
                .process(path)
                .is_ok_and(|it| !it.threads().is_empty())
        })
    })
}

fn verdict(mechanism: &str, failure: Option<String>, sees: &str) -> String {
    match failure {
        Some(cause) => format!("  {mechanism}: unusable: {cause}"),
        None => format!("  {mechanism}: works, and sees {sees}"),
    }
}

/// The usual reasons why a driver that is installed finds no device.
fn device_files() -> String {
    let entries = ["/dev/dri", "/dev/accel"]
        .into_iter()
        .flat_map(fs::read_dir);
    let paths = entries.flatten().flatten().map(|entry| entry.path());
    let is_node = |name: &str| name.starts_with("renderD") || name.starts_with("accel");
    let nodes = paths.filter(|it| is_node(&it.file_name().unwrap_or_default().to_string_lossy()));
    let describe = |path: std::path::PathBuf| {
        let name = std::ffi::CString::new(path.as_os_str().as_encoded_bytes()).unwrap_or_default();
        // SAFETY: the name is a C string.
        let access = match unsafe { libc::access(name.as_ptr(), libc::R_OK | libc::W_OK) } {
            0 => "may be opened",
            _ => "may not be opened; join its group, which is usually `render`",
        };
        format!("Device file: {} {access}\n", path.display())
    };
    let lines: String = nodes.map(describe).collect();
    match lines.is_empty() {
        true => {
            "Device files: none in /dev/dri or /dev/accel; a container has to be given them".into()
        }
        false => lines,
    }
}

fn print(lines: &str) -> io::Result<()> {
    let mut lines = lines.lines();
    lines.try_for_each(|line| writeln!(io::stdout(), "{}", escape_controls(line)))
}
