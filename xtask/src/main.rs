//! The project's commands. Exit status: 0 done, 1 failed, 2 wrong usage.
//!
//! Nothing here depends on generated code, so a bad generation cannot break the way to repair it.

mod bench;
mod stack;
mod test;

use std::process::ExitCode;

use clap::Parser;
use level_zero_tests::root;
use xshell::Shell;

/// The project's commands.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Command {
    Test(test::Args),
    Stack(stack::Args),
    Bench(bench::Args),
}

fn main() -> ExitCode {
    let result = match Command::parse() {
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
