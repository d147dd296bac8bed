//! A scan is one command's reading of a recording. It owns the warnings about damaged files, the
//! progress bar and the worker threads.
//!
//! A command opens a scan, opens each process through it, has an [`Analysis`] read that process,
//! and calls [`Scan::finish`] before it prints. A damaged file gives what can be read, and a
//! warning. A file of a newer format is an error.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, OnceLock};

use anyhow::{Result, ensure};
use indicatif::ProgressBar;
use zetrace_format::{Event, Process, Recording, Run, Symbols};

use super::analysis::{Analysis, ThreadRef};
use super::clocks;
use super::damage::{partly_read, readable};
use super::facts::Facts;
use super::parallel::in_parallel;
use super::progress::{self, ThreadProgress};
use super::unseen::Unseen;
use super::window::{Window, WindowArgs};
use crate::text::{self, CappedSet};

pub(crate) struct Scan {
    recording: Recording,
    /// `None` if each warning is printed at once.
    warnings: Option<Mutex<CappedSet<String>>>,
    found_damage: AtomicBool,
    /// Made when the first records are read.
    bar: OnceLock<ProgressBar>,
    window: WindowArgs,
    /// For each process's file, what to add to its times so that they count from the start of the first.
    shifts: OnceLock<HashMap<PathBuf, i128>>,
}

impl Scan {
    pub(crate) fn open(dir: &Path, window: WindowArgs) -> Result<Self> {
        if window.is_empty() {
            text::wrong_usage("--to must be later than --from");
        }
        Ok(Self {
            recording: Recording::open(dir)?,
            warnings: Some(Mutex::default()),
            found_damage: AtomicBool::new(false),
            bar: OnceLock::new(),
            window,
            shifts: OnceLock::new(),
        })
    }

    /// What to add to a process's times so that they count from the start of the recording.
    pub(crate) fn shift(&self, process: &Process) -> i128 {
        let shifts = self.shifts.get_or_init(|| {
            let files = self.recording.process_files().iter();
            let readable = files.filter_map(|it| self.recording.process(it).ok());
            let (paths, identities): (Vec<_>, Vec<_>) =
                readable.map(|it| (it.path, it.identity)).unzip();
            paths.into_iter().zip(clocks::shifts(&identities)).collect()
        });
        // A file that was still being made has none.
        let own = -i128::from(process.identity.started_ns);
        shifts.get(&process.path).copied().unwrap_or(own)
    }

    /// The part of a process's time that `--from` and `--to` leave.
    pub(crate) fn window(&self, process: &Process) -> Window {
        match self.window.is_given() {
            true => self.window.shifted(self.shift(process)),
            false => Window::ALL,
        }
    }

    /// Gives `take` each file of symbols that can be read.
    pub(super) fn each_symbols(&self, mut take: impl FnMut(Symbols)) -> Result<()> {
        for symbols in self.recording.symbols() {
            readable(symbols)?.map_or_else(|warning| self.warn(warning), &mut take);
        }
        Ok(())
    }

    /// Prints each warning on stderr as it is found, and keeps none for [`finish`](Self::finish).
    pub(crate) fn printing_warnings(mut self) -> Self {
        self.warnings = None;
        self
    }

    /// Gives `take` each launch that can be read. Returns the losses that no process's file shows.
    pub(crate) fn each_run(&self, mut take: impl FnMut(Run)) -> Result<Vec<String>> {
        let (mut losses, mut files) = (Vec::new(), 0u64);
        let (mut ranks, mut job_size) = (0u64, 0);
        for run in self.recording.runs() {
            let run = match readable(run)? {
                Ok(run) => run,
                Err(warning) => {
                    self.warn_of_damage(warning);
                    continue;
                }
            };
            let who = text::launch(&run);
            if run.left_running {
                losses.push(format!(
                    "{who} left processes running, whose later calls may be missing"
                ));
            }
            if run.dropped > 0 {
                let (calls, causes) = (text::counted(run.dropped, "call"), run.losses);
                losses.push(format!(
                    "{who} lost {calls} in a process that could not make its file: {causes}"
                ));
            }
            files = files.saturating_add(run.files);
            if let Some(rank) = run.rank {
                ranks += 1;
                job_size = job_size.max(run.job_size.map_or(u64::from(rank) + 1, u64::from));
            }
            take(run);
        }
        if ranks < job_size {
            losses.push(format!(
                "this folder has only {ranks} of at least {job_size} ranks: the others have not started, ran without zetrace, or recorded elsewhere"
            ));
        }
        let missing = files.saturating_sub(self.recording.process_files().len() as u64);
        if missing > 0 {
            losses.push(format!(
                "{missing} of the {files} *.calls files that were written had been deleted or moved"
            ));
        }
        Ok(losses)
    }

    /// Each launch by its id. It warns of the losses, and adds what else a reader must know to `notes`.
    pub(crate) fn runs(&self, notes: &mut CappedSet<String>) -> Result<HashMap<String, Run>> {
        let mut runs = HashMap::new();
        let losses = self.each_run(|mut run| {
            notes.extend(std::mem::take(&mut run.notes));
            runs.insert(run.id.clone(), run);
        })?;
        losses.into_iter().for_each(|it| self.warn(it));
        notes.extend(self.window.note());
        Ok(runs)
    }

    pub(crate) fn unseen(&self) -> Result<Unseen> {
        Unseen::read(&self.recording, |warning| self.warn_of_damage(warning))
    }

    /// Opens a process's file. If nothing in it can be read, it warns and returns `None`.
    pub(crate) fn process(&self, path: &Path) -> Result<Option<Process>> {
        match readable(self.recording.process(path))? {
            Ok(process) => {
                if let Some(cause) = &process.damage {
                    self.warn_of_broken_records(&process, cause);
                }
                Ok(Some(process))
            }
            Err(warning) => {
                self.warn_of_damage(warning);
                Ok(None)
            }
        }
    }

    /// Opens a file that [`process`](Self::process) has opened before, without a second warning.
    pub(crate) fn reopen(&self, path: &Path) -> Result<Process> {
        Ok(self.recording.process(path)?)
    }

    /// Gives `take` each process that can be read, in the order of the files' names.
    pub(crate) fn each_process(&self, mut take: impl FnMut(Process) -> Result<()>) -> Result<()> {
        for path in self.recording.process_files() {
            if let Some(process) = self.process(path)? {
                take(process)?;
            }
        }
        Ok(())
    }

    /// Gives `take` each process that can be read, on worker threads.
    pub(crate) fn each_process_in_parallel(
        &self,
        take: impl Fn(Process) -> Result<()> + Sync,
    ) -> Result<()> {
        in_parallel(self.recording.process_files(), |path| {
            self.process(path)?.map_or(Ok(()), &take)
        })
    }

    /// The files that can be read, by rank and then by the starts of their processes. It fails if there is none.
    pub(crate) fn files_in_order(&self) -> Result<Vec<PathBuf>> {
        let mut found = Vec::new();
        self.each_process(|process| {
            let start = i128::from(process.identity.started_ns) + self.shift(&process);
            found.push((process.identity.rank, start, process.path));
            Ok(())
        })?;
        ensure!(
            !found.is_empty(),
            "no process left calls that can be read: `zetrace report` says why"
        );
        found.sort();
        Ok(found.into_iter().map(|it| it.2).collect())
    }

    /// The files of each host that can be read, in the order of their names.
    pub(crate) fn files_by_host(&self) -> Result<BTreeMap<String, Vec<PathBuf>>> {
        let mut hosts = BTreeMap::<_, Vec<_>>::new();
        self.each_process(|process| {
            hosts
                .entry(process.identity.host)
                .or_default()
                .push(process.path);
            Ok(())
        })?;
        Ok(hosts)
    }

    /// Gives `take` all files of one rank at a time, on worker threads. A file with no rank comes alone.
    pub(crate) fn each_rank_in_parallel(
        &self,
        take: impl Fn(Option<u32>, &[&PathBuf]) -> Result<()> + Sync,
    ) -> Result<()> {
        let files = Vec::from_iter(self.recording.process_files());
        let groups = Mutex::new(BTreeMap::<_, Vec<_>>::new());
        in_parallel(&files, |&path| {
            // A damaged file gets its warning when `take` opens it.
            let process = self.recording.process(path).ok();
            let rank = process.and_then(|it| it.identity.rank);
            let mut groups = groups.lock().expect("no worker panics");
            groups.entry(rank.ok_or(path)).or_default().push(path);
            Ok(())
        })?;
        let groups = Vec::from_iter(groups.into_inner().expect("no worker panics"));
        in_parallel(&groups, |(rank, files)| take(rank.ok(), files))
    }

    /// Gives `analysis` the records of `process`, with one chunk in memory at a time.
    pub(crate) fn read<A: Analysis>(&self, process: &Process, analysis: &mut A) -> Result<Facts> {
        let bar = self.bar.get_or_init(|| progress::bar(&self.recording));
        let window = self.window(process);
        let (mut facts, mut has_warned) = (Facts::default(), false);
        for (index, recorded) in process.threads().iter().enumerate() {
            let thread = ThreadRef {
                index,
                id: recorded.id,
            };
            let mut progress = ThreadProgress::new(bar, recorded);
            if !analysis.wants(thread) {
                continue;
            }
            let (mut events, mut query) = (process.events(index).folded(), None);
            while let Some(event) = events.next(process) {
                if window == Window::ALL {
                    deliver(event, thread, analysis, &mut facts)?;
                } else {
                    match &event {
                        Event::Command(it) if !window.has_command(it) => facts.leave_out_command(),
                        Event::Call(it) if window.select_call(it, |_| ()).is_none() => {
                            analysis.call_outside(thread, it)?
                        }
                        _ => {}
                    }
                    window.select(event, &mut query, &mut |it| {
                        deliver(it, thread, analysis, &mut facts)
                    })?;
                }
                progress.tick(&events);
            }
            while let Some(call) = events.unfinished(process) {
                if window.clip(call.start_ns..u64::MAX).is_some() {
                    analysis.unfinished_call(thread, &call)?;
                }
            }
            analysis.end_thread(thread)?;
            if let Some(cause) = events.damage()
                && (A::WARNS_OF_EACH_THREAD || !has_warned)
            {
                self.warn_of_broken_records(process, cause);
                has_warned = true;
            }
        }
        Ok(facts)
    }

    /// A second pass over the thread with this index. [`read`](Self::read) has already reported its damage.
    pub(crate) fn reread(
        &self,
        process: &Process,
        thread: usize,
        mut take: impl FnMut(Event<'_>) -> Result<()>,
    ) -> Result<()> {
        let (window, mut query) = (self.window(process), None);
        let mut events = process.events(thread).folded();
        while let Some(event) = events.next(process) {
            match window == Window::ALL {
                true => take(event)?,
                false => window.select(event, &mut query, &mut take)?,
            }
        }
        Ok(())
    }

    /// As [`reread`](Self::reread), for each thread in turn.
    pub(crate) fn reread_all(
        &self,
        process: &Process,
        mut take: impl FnMut(Event<'_>) -> Result<()>,
    ) -> Result<()> {
        (0..process.threads().len()).try_for_each(|it| self.reread(process, it, &mut take))
    }

    /// Adds a warning that does not mean damage.
    pub(crate) fn warn(&self, warning: String) {
        match (&self.warnings, self.bar.get()) {
            (Some(warnings), _) => warnings.lock().expect("no worker panics").insert(warning),
            (None, Some(bar)) => bar.suspend(|| text::warn(warning)),
            (None, None) => text::warn(warning),
        }
    }

    pub(crate) fn warn_of_dropped(&self, process: &Process) {
        if process.dropped > 0 {
            let (who, calls) = (
                text::process(&process.identity),
                text::counted(process.dropped, "call"),
            );
            self.warn(format!("{who} had no room for {calls}"));
        }
    }

    pub(crate) fn warn_of_damage(&self, warning: String) {
        self.found_damage.store(true, Relaxed);
        self.warn(warning);
    }

    pub(crate) fn warn_of_broken_records(&self, process: &Process, cause: &str) {
        self.warn_of_damage(partly_read(&process.path, cause));
    }

    /// Whether some part of the recording could not be read.
    pub(crate) fn found_damage(&self) -> bool {
        self.found_damage.load(Relaxed)
    }

    /// Clears the progress bar, and returns the warnings.
    pub(crate) fn finish(self) -> CappedSet<String> {
        let warnings = self.warnings.unwrap_or_default();
        warnings.into_inner().expect("no worker panics")
    }
}

#[inline(always)]
fn deliver(
    event: Event<'_>,
    thread: ThreadRef,
    to: &mut impl Analysis,
    facts: &mut Facts,
) -> Result<()> {
    match event {
        Event::Call(call) => to.call(thread, &call)?,
        Event::Command(command) => to.command(thread, command)?,
        Event::Barrier(barrier) => to.barrier(thread, barrier)?,
        Event::Range(event) => to.range(thread, event)?,
        Event::Note(note) => to.note(&note),
        Event::Metric(event) => to.metric(event)?,
        Event::Fact(fact) => {
            facts.take(thread.id, fact);
            to.fact(fact);
        }
        _ => {}
    }
    Ok(())
}
