//! Getting one answer from a child process that may crash or hang.
//!
//! The answer goes through a file, because loaders and drivers print on stdout.

use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use anyhow::{Context, Result, anyhow, bail};
use serde::Serialize;
use serde::de::DeserializeOwned;

/// The variable that names the file for the child's answer.
const ANSWER_FILE: &str = "LEVEL_ZERO_GPU_CHECK_ANSWER";
/// A process that is stuck in the kernel driver outlives `SIGKILL`, so the wait for its end has a limit.
const KILL_TIMEOUT: Duration = Duration::from_secs(2);
/// How many of the last lines of the child's stderr a failure quotes.
const QUOTED_LINES: usize = 4;

/// Gives the parent this process's answer.
pub(crate) fn answer(answer: Result<impl Serialize>) -> Result<()> {
    let path = env::var_os(ANSWER_FILE).with_context(|| format!("{ANSWER_FILE} is not set"))?;
    let answer = answer.map_err(|error| format!("{error:#}"));
    Ok(fs::write(path, serde_json::to_string(&answer)?)?)
}

/// Runs `command`, and returns what it passed to [`answer`].
///
/// With a `timeout`, the child leads a new process group, and the timeout kills that group.
pub(crate) fn ask<T: DeserializeOwned>(
    mut command: Command,
    timeout: Option<Duration>,
) -> Result<T> {
    let dir = tempfile::tempdir().context("cannot make a temporary folder")?;
    let [answer, stderr] = ["answer", "stderr"].map(|name| dir.path().join(name));
    // With `TMPDIR`, the files of a killed child are removed too.
    command.env(ANSWER_FILE, &answer).env("TMPDIR", dir.path());
    command.stdin(Stdio::null()).stdout(Stdio::null());
    command.stderr(fs::File::create(&stderr)?);
    if timeout.is_some() {
        command.process_group(0);
    }
    // SAFETY: the function makes only system calls, which is allowed between `fork` and `exec`.
    unsafe { command.pre_exec(prepare_child) };

    let program = command.get_program().to_owned();
    let mut child = (command.spawn()).with_context(|| format!("cannot start {program:?}"))?;
    let status = wait(&mut child, timeout.unwrap_or(Duration::MAX))?;
    if status.is_none() {
        // SAFETY: `killpg` touches no memory. The child leads the group and is not yet reaped, so the id is still its own.
        unsafe { libc::killpg(child.id() as libc::pid_t, libc::SIGKILL) };
        wait(&mut child, KILL_TIMEOUT)?;
    }

    let json = fs::read(answer).unwrap_or_default();
    let answer = serde_json::from_slice::<Result<T, String>>(&json).ok();
    let ending = match status {
        None => format!("hung for {:?}", timeout.unwrap_or_default()),
        Some(status) if status.signal().is_some() => format!("crashed ({status})"),
        Some(status) => format!("ended ({status})"),
    };
    let stderr = last_lines(&stderr);
    match answer {
        Some(Ok(value)) if status.is_some_and(|it| it.success()) => Ok(value),
        Some(Ok(_)) => bail!("the process finished its work, and then {ending}{stderr}"),
        Some(Err(cause)) => Err(anyhow!("{cause}{stderr}")),
        None => bail!("the process {ending}{stderr}"),
    }
}

/// Has the child die with its parent, since Ctrl-C does not reach its group, and write no core file.
fn prepare_child() -> std::io::Result<()> {
    let none = libc::rlimit {
        rlim_cur: 0,
        rlim_max: 0,
    };
    // SAFETY: `prctl` touches no memory with this option, and `setrlimit` only reads `none`.
    unsafe {
        libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL as libc::c_ulong);
        libc::setrlimit(libc::RLIMIT_CORE, &none);
    }
    Ok(())
}

/// Returns `None` if the child still runs after `timeout`.
fn wait(child: &mut Child, timeout: Duration) -> Result<Option<ExitStatus>> {
    let start = Instant::now();
    loop {
        let status = child.try_wait()?;
        if status.is_some() || start.elapsed() > timeout {
            return Ok(status);
        }
        thread::sleep(Duration::from_millis(10));
    }
}

/// The last lines of a file, each after a line break.
fn last_lines(file: &Path) -> String {
    let bytes = fs::read(file).unwrap_or_default();
    let text = String::from_utf8_lossy(&bytes);
    let lines: Vec<_> = text.lines().filter(|it| !it.trim().is_empty()).collect();
    let last = &lines[lines.len().saturating_sub(QUOTED_LINES)..];
    let quote = |line: &&str| format!("\nstderr: {line:.200}");
    last.iter().map(quote).collect()
}
