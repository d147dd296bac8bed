//! `zetrace doctor`. Whatever touches Level Zero runs in a child, which may crash or hang.

mod metrics;
mod probe;

use std::io::{self, Write};
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::{env, fs};

use anyhow::{Context, Result, anyhow, bail, ensure};
use level_zero::api::SPEC_RELEASE;
use zetrace_format::Recording;

use crate::launch::loader::{INSTALL, LOADER, Loader, Search};
use crate::launch::setup::Stack;
use crate::text::escape_controls;
use metrics::Answer;
pub(crate) use metrics::Request;
use probe::Probe;

/// Intel's driver reads this when it starts. If a device then has no metrics, `zeInit` fails or crashes.
pub(crate) const METRICS_VARIABLE: &str = "ZET_ENABLE_METRICS";
const METRICS_HELP: &str = "install Intel's libigdmd.so.1 (metrics-discovery) and libigdml.so.1 (metrics-library), join the group `render`, and run `sysctl dev.i915.perf_stream_paranoid=0` or `sysctl dev.xe.observation_paranoid=0` as root";

/// Check the loader, drivers, devices, tracing mechanisms and metric groups of this machine
#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    stack: Stack,
    #[arg(long, hide = true)]
    probe: Option<Probe>,
    #[arg(long, hide = true, value_parser = Request::parse)]
    request: Option<Request>,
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
            return probe.run(&self.request.unwrap_or_default());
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
        print(&match check_metrics(&self.stack, &Request::default()) {
            Ok(support) => format!("Metrics:\n{}", support.listing),
            Err(error) => format!("Metrics: none: {error}"),
        })?;
        ensure!(
            is_usable,
            "zetrace cannot record with this loader; try another with --loader"
        );
        Ok(())
    }

    fn ask(&self, mechanism: &str, probe: &str) -> Result<Finding> {
        let variable = (probe == "zet").then_some(("ZET_ENABLE_API_TRACING_EXP", "1"));
        run_probe(&self.stack, mechanism, &[probe], variable)
    }
}

/// What a stack has, once it has been seen to do what was asked.
pub(crate) struct MetricSupport {
    pub(crate) has_stalls: bool,
    listing: String,
}

/// Tries a request in a child. On success, every device has been seen to start under [`METRICS_VARIABLE`].
pub(crate) fn check_metrics(stack: &Stack, request: &Request) -> Result<MetricSupport> {
    let ask = |request, value| -> Result<Answer> {
        let probe = ["metrics", "--request", &serde_json::to_string(request)?];
        let finding = run_probe(stack, "none", &probe, Some((METRICS_VARIABLE, value)))?;
        if let Some(failure) = finding.failure {
            bail!("{failure}");
        }
        let mut lines = finding.text.lines().rev();
        let answer = lines.find_map(|line| serde_json::from_str(line).ok());
        answer.context("the probe gave no answer")
    };
    let refuse = |cause: &str| anyhow!("{cause}\n  help: for metrics, {METRICS_HELP}");
    let nothing = Request::default();
    let without = ask(&nothing, "0").map_err(|it| refuse(&it.to_string()))?;
    let under = |cause: &str| refuse(&format!("under {METRICS_VARIABLE}=1 {cause}"));
    let answer =
        ask(request, "1").map_err(|it| under(it.to_string().lines().next().unwrap_or_default()))?;
    if answer.devices < without.devices {
        return Err(under(
            "a driver does not start, so the program would lose a device",
        ));
    } else if !answer.has_groups {
        return Err(under("no device lists a metric group"));
    }
    if let Some(failure) = answer.failure {
        bail!(
            "{}",
            Vec::from_iter(failure.lines().map(escape_controls)).join("\n")
        );
    }
    Ok(MetricSupport {
        has_stalls: answer.has_stalls,
        listing: answer.listing,
    })
}

/// Runs a probe exactly as `zetrace run` would run a program, with one more variable.
fn run_probe(
    stack: &Stack,
    mechanism: &str,
    probe: &[&str],
    variable: Option<(&str, &str)>,
) -> Result<Finding> {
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
    if let Some(loader) = &stack.loader {
        command.arg("--loader").arg(std::path::absolute(loader)?);
    }
    match &stack.softgpu {
        Some(Some(persona)) => _ = command.arg(format!("--softgpu={persona}")),
        Some(None) => _ = command.arg("--softgpu"),
        None => {}
    }
    command.envs(variable);
    command
        .arg("--")
        .arg(&zetrace)
        .args(["doctor", "--probe"])
        .args(probe);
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
