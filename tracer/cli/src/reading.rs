//! What the commands that read a recording share: bad files, progress, and working in parallel.

use std::collections::BTreeSet;
use std::io;
use std::path::Path;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use anyhow::Result;
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressFinish, ProgressStyle};
use zetrace_format::{Error, Events, Process, Recording, Thread};

/// Each worker has two files open at most, and about 8 MB.
const MAX_WORKERS: usize = 8;

/// Smaller recordings are read too soon for a bar to help.
const LONG: u64 = 256 << 20;

/// What a file holds, or the warning to give in its place. A newer format is an error.
pub(crate) fn readable<T>(result: Result<T, Error>) -> Result<Result<T, String>> {
    match result {
        Err(error @ Error::Newer { .. }) => Err(error.into()),
        result => Ok(result.map_err(|error| error.to_string())),
    }
}

/// Opens a process's file, and tells `warn` what is wrong with it.
pub(crate) fn open(
    recording: &Recording,
    path: &Path,
    warn: impl FnOnce(String),
) -> Result<Option<Process>> {
    let process = readable(recording.process(path))?;
    match &process {
        Ok(Process { damage: None, .. }) => {}
        Ok(Process {
            damage: Some(cause),
            ..
        }) => warn(damaged(path, cause)),
        Err(warning) => warn(warning.clone()),
    }
    Ok(process.ok())
}

/// The warning for a file of which a part could be read.
pub(crate) fn damaged(path: &Path, cause: &str) -> String {
    format!("{path:?} is damaged: {cause}; the rest was read")
}

/// A bar over the bytes of a recording. It shows only on a terminal, and only for a large one.
pub(crate) fn progress(recording: &Recording) -> ProgressBar {
    let target = ProgressDrawTarget::stderr();
    let sizes = recording
        .process_files()
        .iter()
        .filter_map(|path| path.metadata().ok());
    let bytes = if target.is_hidden() {
        0
    } else {
        sizes.map(|it| it.len()).sum()
    };
    if bytes < LONG {
        return ProgressBar::hidden();
    }
    let style = ProgressStyle::with_template("Reading {wide_bar} {percent}%, {eta} left");
    ProgressBar::with_draw_target(Some(bytes), target)
        .with_style(style.expect("the template is valid"))
        .with_finish(ProgressFinish::AndClear)
}

/// Moves a bar on by one thread's bytes.
pub(crate) struct Meter<'a> {
    bar: &'a ProgressBar,
    bytes: u64,
    shown: u64,
    events: u16,
}

impl<'a> Meter<'a> {
    pub(crate) fn new(bar: &'a ProgressBar, thread: &Thread) -> Self {
        Self {
            bar,
            bytes: thread.bytes,
            shown: 0,
            events: 0,
        }
    }

    /// To be called after each event.
    #[inline]
    pub(crate) fn tick(&mut self, events: &Events) {
        self.events = self.events.wrapping_add(1);
        if self.events == 0 {
            self.bar.inc(events.bytes_passed() - self.shown);
            self.shown = events.bytes_passed();
        }
    }
}

impl Drop for Meter<'_> {
    fn drop(&mut self) {
        self.bar.inc(self.bytes.saturating_sub(self.shown));
    }
}

/// Runs `work` on each item, on several threads, until it fails.
pub(crate) fn in_parallel<T: Sync>(
    items: &[T],
    work: impl Fn(&T) -> Result<()> + Sync,
) -> Result<()> {
    let next = AtomicUsize::new(0);
    let worker = || {
        let mut mine = std::iter::from_fn(|| items.get(next.fetch_add(1, Relaxed)));
        mine.try_for_each(&work)
            .inspect_err(|_| next.store(items.len(), Relaxed))
    };
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    std::thread::scope(|scope| {
        // Where no more threads may be started, this one does it all.
        let spawn = |_| std::thread::Builder::new().spawn_scoped(scope, worker).ok();
        let others: Vec<_> = (1..cores.min(MAX_WORKERS).min(items.len()))
            .map_while(spawn)
            .collect();
        worker()?;
        others.into_iter().try_for_each(|other| {
            other
                .join()
                .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })
    })
}

/// The least thousand of any number of things, whatever order they come in.
#[derive(serde::Serialize)]
#[serde(transparent)]
pub(crate) struct Few<T> {
    items: BTreeSet<T>,
    #[serde(skip)]
    left_out: u64,
}

impl<T> Default for Few<T> {
    fn default() -> Self {
        Self {
            items: BTreeSet::new(),
            left_out: 0,
        }
    }
}

impl<T: Ord> Few<T> {
    pub(crate) fn insert(&mut self, item: T) {
        if self.items.insert(item) && self.items.len() > 1000 {
            self.items.pop_last();
            self.left_out += 1;
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.items.is_empty()
    }

    /// Writes a line for each of the first ten, and says how many more there are.
    pub(crate) fn write(
        &self,
        out: &mut dyn io::Write,
        label: &str,
        show: impl Fn(&T) -> String,
    ) -> io::Result<()> {
        const SHOWN: usize = 10;
        for item in self.items.iter().take(SHOWN) {
            writeln!(out, "{label}: {}", crate::text::inert(&show(item)))?;
        }
        match self.items.len().saturating_sub(SHOWN) as u64 + self.left_out {
            0 => Ok(()),
            more => writeln!(out, "{label}: … and {} more", crate::text::count(more)),
        }
    }
}

impl Few<String> {
    /// Puts them on stderr as warnings, if that is still open.
    pub(crate) fn warn(&self) {
        let _ = self.write(&mut io::stderr(), "warning", String::clone);
    }
}

impl<T: Ord> Extend<T> for Few<T> {
    fn extend<I: IntoIterator<Item = T>>(&mut self, items: I) {
        items.into_iter().for_each(|item| self.insert(item));
    }
}
