//! The log of a program that is still running.

use std::collections::HashSet;
use std::io::{self, Write};
use std::path::Path;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use anyhow::Result;
use zetrace_format::Recording;

use super::Selection;
use super::merge::{Source, merge};
use crate::recording::Window;

const PAUSE: Duration = Duration::from_millis(25);

/// Dropping it prints the calls that are left, and then those in progress.
pub(crate) struct Follower(Option<(Sender<()>, JoinHandle<()>)>);

impl Drop for Follower {
    fn drop(&mut self) {
        if let Some((running, thread)) = self.0.take() {
            drop(running);
            let _ = thread.join();
        }
    }
}

/// Prints the calls of one launch on stderr as they return. A failure is only a warning.
pub(crate) fn follow(dir: &Path, run: &str) -> Follower {
    let (dir, run, (sender, running)) = (dir.to_owned(), run.to_owned(), mpsc::channel());
    let warn = |error: anyhow::Error| crate::text::warn(format!("--log has stopped: {error:#}"));
    let print = move || print(&dir, &run, &running).unwrap_or_else(warn);
    let thread = thread::Builder::new()
        .spawn(print)
        .map_err(|error| warn(error.into()));
    Follower(thread.ok().map(|thread| (sender, thread)))
}

/// Damage is not reported, because a file that is being created looks damaged for a moment.
fn print(dir: &Path, run: &str, running: &Receiver<()>) -> Result<()> {
    let (selection, mut origin) = (Selection::default(), None);
    let (mut sources, mut seen) = (Vec::new(), HashSet::new());
    loop {
        let is_over = running.recv_timeout(PAUSE) == Err(RecvTimeoutError::Disconnected);
        let recording = Recording::open(dir)?;
        let mut new = Vec::new();
        for path in recording.process_files() {
            if !seen.contains(path)
                && let Ok(process) = recording.process(path)
            {
                seen.insert(path.clone());
                new.extend((process.identity.run == run).then_some(process));
            }
        }
        origin = origin.or(new.iter().map(|it| it.identity.started_ns).min());
        let shift = origin.unwrap_or(0).wrapping_neg();
        sources.extend(
            new.into_iter()
                .map(|it| Source::new(it, shift, Window::ALL, &selection)),
        );

        // A process that has already exited adds no more records, so this is its final read.
        let pids = sources.iter().map(|it| it.process.identity.pid);
        let gone: HashSet<_> = pids.filter(|&pid| is_over || is_gone(pid)).collect();
        let is_final = |source: &Source| gone.contains(&source.process.identity.pid);
        for source in &mut sources {
            source.refresh()?;
        }
        // Whole lines in small writes, so that the program's own output splits none.
        let mut lines = String::new();
        merge(&mut sources, &selection, is_final, |line| {
            if lines.len() + line.len() > libc::PIPE_BUF {
                io::stderr().write_all(std::mem::take(&mut lines).as_bytes())?;
            }
            lines += line;
            Ok(())
        })?;
        io::stderr().write_all(lines.as_bytes())?;
        sources.retain(|source| !is_final(source));
        if is_over {
            return Ok(());
        }
    }
}

fn is_gone(pid: u32) -> bool {
    // SAFETY: it touches no memory, and signal 0 is never delivered.
    let failed = unsafe { libc::kill(pid as libc::pid_t, 0) } != 0;
    failed && io::Error::last_os_error().raw_os_error() == Some(libc::ESRCH)
}
