//! Checks the toolkit on the GPUs of this machine, and prints a result that is safe to send.
//!
//! ```sh
//! cargo xtask check-gpu > result.txt
//! ```
//!
//! A *check* tests something that must hold on every GPU, and gives a *verdict*: pass, fail or skip.
//! The parent process never loads Level Zero. It starts this program again for each check, so a
//! crash or a hang of the driver fails only that check.

// Imports point only down this list.
mod parent;

mod checks;

mod child;
mod kernel;
mod machine;
mod redact;
mod verdict;

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use clap::Parser;

use checks::Check;

/// Check the toolkit on this machine's GPUs
#[derive(Parser)]
#[command(bin_name = "cargo xtask check-gpu")]
struct Args {
    /// Run only these checks
    #[arg(long, value_name = "CHECK,…", value_delimiter = ',')]
    only: Vec<Check>,
    /// Check only the device with this number
    #[arg(long, value_name = "NUMBER")]
    device: Option<usize>,
    /// The seconds after which a check counts as hung
    #[arg(long, value_name = "SECONDS", default_value_t = 60)]
    timeout: u32,
    #[arg(long, hide = true, value_parser = parent::Job::parse)]
    job: Option<parent::Job>,
    #[arg(long, hide = true, default_value = "zetrace")]
    zetrace: PathBuf,
}

fn main() -> ExitCode {
    run(Args::parse()).unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        ExitCode::FAILURE
    })
}

fn run(args: Args) -> Result<ExitCode> {
    if let Some(job) = args.job {
        job.run(&args.zetrace)?;
        return Ok(ExitCode::SUCCESS);
    }
    let timeout = Duration::from_secs(args.timeout.into());
    let mut parent = parent::Parent::new(args.zetrace, timeout);
    match parent.run(&args.only, args.device)? {
        true => Ok(ExitCode::SUCCESS),
        false => Ok(ExitCode::FAILURE),
    }
}
