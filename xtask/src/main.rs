//! The project's commands. Exit status: 0 done, 1 failed, 2 wrong usage.
//!
//! Nothing here depends on generated code, so a bad generation cannot break the way to repair it.

mod abi;
mod bench;
mod check_gpu;
mod coverage;
mod demo;
mod diff;
mod dist;
mod lint;
mod pin;
mod regen;
mod stack;
mod test;

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::OnceLock;

use clap::Parser;
use xshell::Shell;

/// The project's commands.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Command {
    Demo(demo::Args),
    Regen(regen::Args),
    Diff(diff::Args),
    Abi(abi::Args),
    Coverage(coverage::Args),
    Lint(lint::Args),
    Test(test::Args),
    CheckGpu(check_gpu::Args),
    Stack(stack::Args),
    Bench(bench::Args),
    Dist(dist::Args),
}

fn main() -> ExitCode {
    let result = match Command::parse() {
        Command::Demo(args) => args.run(),
        Command::Regen(args) => args.run(),
        Command::Diff(args) => args.run(),
        Command::Abi(args) => args.run(),
        Command::Coverage(args) => args.run(),
        Command::Lint(args) => args.run(),
        Command::Test(args) => args.run(),
        Command::CheckGpu(args) => args.run(),
        Command::Stack(args) => args.run(),
        Command::Bench(args) => args.run(),
        Command::Dist(args) => args.run(),
    };
    match result {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

/// The root of the workspace. With `XTASK_ROOT`, a test regenerates a copy without building xtask there.
fn root() -> &'static Path {
    static COPY: OnceLock<Option<PathBuf>> = OnceLock::new();
    let copy = COPY.get_or_init(|| std::env::var_os("XTASK_ROOT").map(PathBuf::from));
    copy.as_deref().unwrap_or(level_zero_tests::root())
}

/// A shell in the [`root`] of the workspace.
fn shell() -> anyhow::Result<Shell> {
    let sh = Shell::new()?;
    sh.change_dir(root());
    Ok(sh)
}

/// Writes to stdout. A closed pipe, as with `head`, is not an error.
fn print(text: &str) -> anyhow::Result<()> {
    match io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}
