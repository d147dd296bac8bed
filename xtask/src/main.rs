//! The project's commands. Exit status: 0 done, 1 failed, 2 wrong usage.
//!
//! Nothing here depends on generated code, so a bad generation cannot break the way to repair it.

mod abi;
mod bench;
mod pin;
mod regen;
mod stack;
mod test;

use std::io::{self, Write};
use std::process::ExitCode;

use clap::Parser;
use level_zero_tests::root;
use xshell::Shell;

/// The project's commands.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Command {
    Regen(regen::Args),
    Abi(abi::Args),
    Test(test::Args),
    Stack(stack::Args),
    Bench(bench::Args),
}

fn main() -> ExitCode {
    let result = match Command::parse() {
        Command::Regen(args) => args.run(),
        Command::Abi(args) => args.run(),
        Command::Test(args) => args.run(),
        Command::Stack(args) => args.run(),
        Command::Bench(args) => args.run(),
    };
    match result {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

/// A shell in the [`root`] of the workspace.
fn shell() -> anyhow::Result<Shell> {
    let sh = Shell::new()?;
    sh.change_dir(root());
    Ok(sh)
}

/// Writes to stdout. A reader that has seen enough, such as `head`, is no failure.
fn print(text: &str) -> anyhow::Result<()> {
    match io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}
