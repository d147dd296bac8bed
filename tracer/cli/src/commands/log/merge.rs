//! The calls of several threads as lines, in the order in which they started.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::fmt::Write;

use anyhow::Result;
use zetrace_format::{Call, Event, Events, Process};

use super::Selection;
use crate::{recording, text};

/// A process that is being read.
pub(super) struct Source {
    pub(super) process: Process,
    /// What to add to its times to have those of the log.
    shift: u64,
    /// For each function, whether to show its calls.
    wanted: Vec<bool>,
    threads: Vec<Cursor>,
}

/// A thread's place, and its next line.
struct Cursor {
    events: Events,
    label: String,
    line: String,
    /// The latest start so far. A call that holds others comes after them, though it started first.
    key: u64,
}

impl Source {
    pub(super) fn new(process: Process, shift: u64, selection: &Selection) -> Self {
        let wanted = process
            .schema()
            .functions
            .iter()
            .map(|it| selection.has_function(&it.name))
            .collect();
        Self {
            process,
            shift,
            wanted,
            threads: Vec::new(),
        }
    }

    fn cursor(&self, thread: usize) -> Cursor {
        let (identity, id) = (&self.process.identity, self.process.threads()[thread].id);
        let rank = identity
            .rank
            .map(|rank| format!("rank {rank} "))
            .unwrap_or_default();
        Cursor {
            events: self.process.events(thread),
            label: format!("[{rank}{}:{id}]", identity.pid),
            line: String::new(),
            key: 0,
        }
    }

    /// Puts the cursor on the next line, and gives its place in the order. Calls in progress are last.
    fn advance(
        &self,
        cursor: &mut Cursor,
        selection: &Selection,
        is_last_look: bool,
    ) -> Option<u64> {
        let Cursor {
            events,
            label,
            line,
            key,
        } = cursor;
        while let Some(event) = events.next(&self.process) {
            if let Event::Call(call) = event
                && self.wanted[call.function]
                && (!selection.errors || call.is_error())
            {
                *key = self.format(&call, label, line).max(*key);
                return Some(*key);
            }
        }
        while is_last_look && let Some(call) = events.unfinished(&self.process) {
            if self.wanted[call.function] {
                self.format(&call, label, line);
                return Some(u64::MAX);
            }
        }
        None
    }

    /// Gives the call's time in the log.
    fn format(&self, call: &Call<'_>, label: &str, line: &mut String) -> u64 {
        let time = (call.start_ns.wrapping_add(self.shift) as i64).max(0) as u64;
        let (seconds, nanos) = (time / 1_000_000_000, time % 1_000_000_000);
        let took = call
            .end
            .map(|end| text::duration(end.time_ns - call.start_ns));
        let took = took.unwrap_or_default();
        line.clear();
        let _ = writeln!(line, "{seconds:3}.{nanos:09} {label} {took:>7} {call}");
        time
    }

    /// Gives `take` each line with its place in the order, one thread after another.
    pub(super) fn each_line(
        &self,
        selection: &Selection,
        mut take: impl FnMut(u64, &str) -> Result<()>,
    ) -> Result<Option<String>> {
        let mut damage = None;
        for thread in selection.threads(&self.process) {
            let mut cursor = self.cursor(thread);
            while let Some(key) = self.advance(&mut cursor, selection, true) {
                take(key, &cursor.line)?;
            }
            damage = damage.or_else(|| self.damage_at(&cursor));
        }
        Ok(damage)
    }

    /// A warning about the records that [`merge`] has read.
    pub(super) fn damage(&self) -> Option<String> {
        self.threads
            .iter()
            .find_map(|cursor| self.damage_at(cursor))
    }

    fn damage_at(&self, cursor: &Cursor) -> Option<String> {
        Some(recording::damaged(
            &self.process.path,
            cursor.events.damage()?,
        ))
    }
}

/// Gives `take` the lines that have come since the last look. It holds a chunk of each thread.
pub(super) fn merge(
    sources: &mut [Source],
    selection: &Selection,
    is_last_look: impl Fn(&Source) -> bool,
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
            source.advance(cursor, selection, is_last_look(source))?,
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
