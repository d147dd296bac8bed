//! Counting each append to a regular command list once, however often the list is executed.

use std::hash::Hash;

use anyhow::Result;
use rustc_hash::FxHashSet;
use zetrace_format::Command;

use crate::recording::origins::Numbered;
use crate::recording::sorter::Sorter;

/// Each execution repeats the thread and the time of its append. Sorting by that time brings them together.
///
/// `R` tells which row an append counts in.
pub(super) struct Appends<R> {
    rows: Numbered<R>,
    executions: Sorter,
    failure: Option<anyhow::Error>,
}

impl<R: Clone + Eq + Hash> Appends<R> {
    pub(super) fn new() -> Self {
        Self {
            rows: Numbered::default(),
            executions: Sorter::default(),
            failure: None,
        }
    }

    pub(super) fn push(&mut self, row: R, command: &Command) {
        if self.failure.is_none() && command.append_duration_ns > 0 {
            let row = self.rows.number(row) as u64;
            let words = [command.thread.into(), row, command.append_duration_ns];
            self.failure = self.executions.push_words(command.append_ns, &words).err();
        }
    }

    /// Gives `take` the row and the duration of each append.
    pub(super) fn finish(self, mut take: impl FnMut(&R, u64)) -> Result<()> {
        self.failure.map_or(Ok(()), Err)?;
        let (mut moment, mut seen) = (0, FxHashSet::default());
        self.executions.finish_words(|append_ns, words| {
            if std::mem::replace(&mut moment, append_ns) != append_ns {
                seen.clear();
            }
            let [thread, row, duration_ns] = words.try_into()?;
            if seen.insert((thread, row)) {
                take(&self.rows.values()[row as usize], duration_ns);
            }
            Ok(())
        })
    }
}
