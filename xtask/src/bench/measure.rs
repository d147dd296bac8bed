//! What a program costs: time, memory and instructions.

use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use level_zero_tests::Run;

#[derive(Clone, Copy)]
pub(super) struct Cost {
    /// Wall time from start to exit.
    pub(super) ms: f64,
    /// The largest resident set of the program or of any one child, in millions of bytes.
    pub(super) peak_mb: f64,
}

impl Cost {
    /// The median time and the highest peak of several runs.
    pub(super) fn typical(runs: &[Self]) -> Self {
        Self {
            ms: median(runs.iter().map(|run| run.ms)),
            peak_mb: runs.iter().map(|run| run.peak_mb).fold(0.0, f64::max),
        }
    }
}

pub(super) fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    let mut values: Vec<f64> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

/// Runs a program once. It must succeed.
pub(super) fn cost(run: &Run) -> Result<Cost> {
    let (mut command, log) = (run.command(), tempfile::NamedTempFile::new()?);
    command.stdout(Stdio::null()).stderr(log.reopen()?);
    forget_own_peak()?;
    let start = Instant::now();
    let (success, peak_mb) = peak_of(&mut command)?;
    let ms = start.elapsed().as_secs_f64() * 1e3;
    ensure!(
        success,
        "{command:?} failed:\n{}",
        std::fs::read_to_string(&log)?
    );
    Ok(Cost { ms, peak_mb })
}

/// A child starts with its parent's peak, which an earlier group may have raised.
fn forget_own_peak() -> Result<()> {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    {
        // SAFETY: it gives back only memory that is free.
        unsafe { libc::malloc_trim(0) };
        std::fs::write("/proc/self/clear_refs", "5")?;
    }
    Ok(())
}

#[cfg(target_os = "linux")]
fn peak_of(command: &mut Command) -> Result<(bool, f64)> {
    let pid = command.spawn()?.id() as libc::pid_t;
    let mut status = 0;
    // SAFETY: `rusage` is made of integers, for which zero is valid.
    let mut usage: libc::rusage = unsafe { std::mem::zeroed() };
    // SAFETY: both pointers are to live locals, and nothing else waits for this child.
    let reaped = unsafe { libc::wait4(pid, &mut status, 0, &mut usage) };
    ensure!(reaped == pid, std::io::Error::last_os_error());
    Ok((status == 0, usage.ru_maxrss as f64 * 1024.0 / 1e6))
}

#[cfg(not(target_os = "linux"))]
fn peak_of(_: &mut Command) -> Result<(bool, f64)> {
    Err(level_zero_tests::Missing::new("Linux").into())
}

/// The instructions that a program executes, as callgrind counts them. It must succeed.
///
/// For the cost of one call, divide the difference between two loops of different lengths.
pub(super) fn instructions(run: &Run) -> Result<u64> {
    let (inner, profile) = (run.command(), tempfile::NamedTempFile::new()?);
    let mut command = Command::new(level_zero_tests::program("valgrind")?);
    command.arg("--tool=callgrind");
    command.arg(format!("--callgrind-out-file={}", profile.path().display()));
    command.arg(inner.get_program()).args(inner.get_args());
    for (name, value) in inner.get_envs() {
        match value {
            Some(value) => command.env(name, value),
            None => command.env_remove(name),
        };
    }
    if let Some(dir) = inner.get_current_dir() {
        command.current_dir(dir);
    }
    let output = command.output()?;
    let log = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "{command:?} failed:\n{log}");
    let profile = std::fs::read_to_string(&profile)?;
    let total = profile
        .lines()
        .find_map(|line| line.strip_prefix("totals:"));
    Ok(total.context("callgrind gave no total")?.trim().parse()?)
}

/// How often a program allocates. Memcheck counts the allocations of C++ and of Rust alike.
pub(super) fn allocations(run: &Run) -> Result<u64> {
    let outcome = run
        .clone()
        .under(
            level_zero_tests::program("valgrind")?,
            ["--undef-value-errors=no"],
        )
        .output();
    ensure!(outcome.status.success(), "{outcome}");
    let (_, usage) = outcome
        .stderr
        .split_once("total heap usage: ")
        .context("memcheck gave no total")?;
    let count = usage.split(' ').next().unwrap_or_default();
    Ok(count.replace(',', "").parse()?)
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use level_zero_tests::{need, program};

    use super::*;

    #[test]
    fn peak_memory_is_the_programs_own() {
        let dd = Run::new(need!(program("dd"))).args(["if=/dev/zero", "count=1"]);
        let peak = |size| cost(&dd.clone().arg(size)).unwrap().peak_mb;
        assert!((100.0..130.0).contains(&peak("bs=100MB")));
        drop(std::hint::black_box(vec![1u8; 100_000_000]));
        assert!(peak("bs=1") < 50.0);
    }

    #[test]
    fn a_failed_run_is_no_measurement() {
        assert!(cost(&Run::new(need!(program("false")))).is_err());
    }

    #[test]
    fn instructions_grow_with_the_work() {
        need!(program("valgrind"));
        let count = |last| instructions(&Run::new("seq").arg(last)).unwrap();
        assert!(count("100000") > count("1") + 100_000);
    }
}
