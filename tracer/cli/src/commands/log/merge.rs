//! The calls of several threads as lines, in the order in which they started.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::fmt::Write;

use anyhow::Result;
use zetrace_format::{Call, Event, Events, Process};

use super::Selection;
use crate::recording::sorter::Sorter;
use crate::recording::{Analysis, KernelNames, Scan, ThreadRef, Window};
use crate::text;

/// A process that is being read.
pub(super) struct Source {
    pub(super) process: Process,
    /// What to add to its times, with wrapping, to have those of the log.
    shift: u64,
    window: Window,
    kernels: KernelNames,
    /// For each function, whether to show its calls.
    wanted: Vec<bool>,
    threads: Vec<Cursor>,
}

/// A thread's reader, and its next line.
struct Cursor {
    events: Events,
    label: String,
    line: String,
    /// The latest start so far. It puts a call after the calls that its callbacks made.
    key: u64,
}

impl Source {
    pub(super) fn new(process: Process, shift: u64, window: Window, selection: &Selection) -> Self {
        let wanted = process
            .schema()
            .functions
            .iter()
            .map(|it| selection.has_function(&it.name))
            .collect();
        Self {
            kernels: KernelNames::new(&process),
            process,
            shift,
            window,
            wanted,
            threads: Vec::new(),
        }
    }

    /// Takes in what the process has added while it runs.
    pub(super) fn refresh(&mut self) -> Result<()> {
        self.process.refresh()?;
        self.kernels.update(&self.process);
        Ok(())
    }

    /// As in `[rank 2 41:43]`.
    fn label(&self, thread: usize) -> String {
        let (identity, id) = (&self.process.identity, self.process.threads()[thread].id);
        match identity.rank {
            Some(rank) => format!("[rank {rank} {}:{id}]", identity.pid),
            None => format!("[{}:{id}]", identity.pid),
        }
    }

    fn cursor(&self, thread: usize) -> Cursor {
        Cursor {
            events: self.process.events(thread).folded(),
            label: self.label(thread),
            line: String::new(),
            key: 0,
        }
    }

    /// Whether to show a call that has returned.
    #[inline]
    fn shows(&self, call: &Call<'_>, selection: &Selection) -> bool {
        self.wanted[call.function] && (!selection.errors || call.is_error())
    }

    /// Moves the cursor to the next line, and returns its sort key. Calls in progress sort last.
    fn advance(&self, cursor: &mut Cursor, selection: &Selection, is_final: bool) -> Option<u64> {
        let Cursor {
            events,
            label,
            line,
            key,
        } = cursor;
        while let Some(event) = events.next(&self.process) {
            if let Event::Call(call) = event
                && self.shows(&call, selection)
                && let Some(time) = self
                    .window
                    .select_call(&call, |it| self.format(it, label, line))
            {
                *key = time.max(*key);
                return Some(*key);
            }
        }
        while is_final && let Some(call) = events.unfinished(&self.process) {
            if self.wanted[call.function] && self.window.clip(call.start_ns..u64::MAX).is_some() {
                self.format(&call, label, line);
                return Some(u64::MAX);
            }
        }
        None
    }

    /// Writes the call into `line`, and returns its time in the log.
    fn format(&self, call: &Call<'_>, label: &str, line: &mut String) -> u64 {
        let time = (call.start_ns.wrapping_add(self.shift) as i64).max(0) as u64;
        let (seconds, nanos) = (time / 1_000_000_000, time % 1_000_000_000);
        let took = call
            .end
            .map(|end| text::duration(end.time_ns - call.start_ns));
        let took = took.unwrap_or_default();
        line.clear();
        let _ = write!(line, "{seconds:3}.{nanos:09} {label} {took:>7} {call}");
        if let Some((param, handle, kernel)) = self.kernels.launched(call) {
            let argument = format!("{param}: {handle:#x}");
            if let Some(at) = line.find(&argument) {
                line.insert_str(at + argument.len(), &format!(" {kernel:?}"));
            }
        }
        if call.count() > 1 {
            let _ = write!(line, " × {}", call.count());
        }
        line.push('\n');
        time
    }

    /// Pushes all lines into `sorter`, one thread after another.
    pub(super) fn sort_lines(
        &self,
        scan: &Scan,
        selection: &Selection,
        sorter: &mut Sorter,
    ) -> Result<()> {
        let mut lines = SortedLines {
            source: self,
            selection,
            sorter,
            label: None,
            line: String::new(),
            key: 0,
        };
        scan.read(&self.process, &mut lines).map(drop)
    }

    /// Tells `scan` of the first damage that [`merge`] has found in this process.
    pub(super) fn report_damage(&self, scan: &Scan) {
        if let Some(cause) = self.threads.iter().find_map(|it| it.events.damage()) {
            scan.warn_of_broken_records(&self.process, cause);
        }
    }
}

/// Gives a sorter the lines of a process, with the keys that [`merge`] would use.
struct SortedLines<'a> {
    source: &'a Source,
    selection: &'a Selection,
    sorter: &'a mut Sorter,
    /// The current thread's label, once it has a line.
    label: Option<String>,
    line: String,
    key: u64,
}

impl SortedLines<'_> {
    fn format(&mut self, thread: ThreadRef, call: &Call<'_>) -> u64 {
        let label = self
            .label
            .get_or_insert_with(|| self.source.label(thread.index));
        self.source.format(call, label, &mut self.line)
    }
}

impl Analysis for SortedLines<'_> {
    const WARNS_OF_EACH_THREAD: bool = false;

    fn wants(&self, thread: ThreadRef) -> bool {
        self.selection
            .has_thread(&self.source.process, thread.index)
    }

    #[inline]
    fn call(&mut self, thread: ThreadRef, call: &Call<'_>) -> Result<()> {
        if self.source.shows(call, self.selection) {
            self.key = self.format(thread, call).max(self.key);
            self.sorter.push(self.key, self.line.as_bytes())?;
        }
        Ok(())
    }

    fn unfinished_call(&mut self, thread: ThreadRef, call: &Call<'_>) -> Result<()> {
        if self.source.wanted[call.function] {
            self.format(thread, call);
            self.sorter.push(u64::MAX, self.line.as_bytes())?;
        }
        Ok(())
    }

    fn end_thread(&mut self, _: ThreadRef) -> Result<()> {
        (self.label, self.key) = (None, 0);
        Ok(())
    }
}

/// Gives `take` the lines recorded since the last call, with one chunk of each thread in memory.
///
/// It reads threads side by side, also while they grow, so it cannot be an [`Analysis`].
/// Calls in progress are shown only for a source that `is_final`.
pub(super) fn merge(
    sources: &mut [Source],
    selection: &Selection,
    is_final: impl Fn(&Source) -> bool,
    mut take: impl FnMut(&str) -> Result<()>,
) -> Result<()> {
    let mut cursors = Vec::new();
    for (index, source) in sources.iter_mut().enumerate() {
        let mut threads = std::mem::take(&mut source.threads);
        let new = selection.threads(&source.process).skip(threads.len());
        threads.extend(new.map(|thread| source.cursor(thread)));
        cursors.extend(threads.into_iter().map(|cursor| (index, cursor)));
    }
    let advance = |at: usize, (source, cursor): &mut (usize, Cursor)| {
        let source: &Source = &sources[*source];
        Some(Reverse((
            source.advance(cursor, selection, is_final(source))?,
            at,
        )))
    };
    let firsts = cursors
        .iter_mut()
        .enumerate()
        .filter_map(|(at, it)| advance(at, it));
    let mut heads: BinaryHeap<_> = firsts.collect();
    while let Some(Reverse((_, at))) = heads.pop() {
        take(&cursors[at].1.line)?;
        heads.extend(advance(at, &mut cursors[at]));
    }
    for (source, cursor) in cursors {
        sources[source].threads.push(cursor);
    }
    Ok(())
}
