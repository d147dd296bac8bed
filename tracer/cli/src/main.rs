//! Records and reads the Level Zero calls of a program. Exit status: 0 done, 1 failed, 2 wrong usage.

mod commands;
mod launch;
mod recording;
mod text;

use std::io::{self, Write};
use std::process::ExitCode;

use clap::{CommandFactory, Parser};

use crate::commands::{
    analyze, diff, doctor, exec, export, leaks, log, manual, memory, needs, pause, report, run,
};

/// Records the Level Zero calls, kernels and copies of an unmodified program, and tells why it is slow.
#[derive(Parser)]
#[command(name = "zetrace", version)]
enum Command {
    Run(run::Args),
    Exec(exec::Args),
    /// Pause a running recording, in every rank on every host that shares its folder
    Pause(pause::Args),
    /// Resume a paused recording, in every rank on every host that shares its folder
    Resume(pause::Args),
    Report(report::Args),
    Analyze(analyze::Args),
    Memory(memory::Args),
    Diff(diff::Args),
    Log(log::Args),
    Leaks(leaks::Args),
    Export(export::Args),
    Needs(needs::Args),
    Doctor(doctor::Args),
    Completions(manual::Completions),
    Man(manual::Man),
    /// Print the manual's page on the command line
    #[command(hide = true)]
    Markdown,
}

impl Command {
    fn run(self) -> anyhow::Result<()> {
        match self {
            Self::Run(args) => args.run(),
            Self::Exec(args) => args.run(),
            Self::Pause(args) => args.set_paused(true),
            Self::Resume(args) => args.set_paused(false),
            Self::Report(args) => args.run(),
            Self::Analyze(args) => args.run(),
            Self::Memory(args) => args.run(),
            Self::Diff(args) => args.run(),
            Self::Log(args) => args.run(),
            Self::Leaks(args) => args.run(),
            Self::Export(args) => args.run(),
            Self::Needs(args) => args.run(),
            Self::Doctor(args) => args.run(),
            Self::Completions(args) => args.run(Self::command()),
            Self::Man(args) => args.run(Self::command()),
            Self::Markdown => manual::write_markdown(Self::command()),
        }
    }
}

fn main() -> ExitCode {
    let Err(error) = Command::parse().run() else {
        return ExitCode::SUCCESS;
    };
    let cause = error.root_cause().downcast_ref::<io::Error>();
    // A reader that has seen enough, such as `head`, is no failure.
    if cause.is_some_and(|it| it.kind() == io::ErrorKind::BrokenPipe) {
        return ExitCode::SUCCESS;
    }
    let _ = writeln!(io::stderr(), "error: {error:#}");
    ExitCode::FAILURE
}
