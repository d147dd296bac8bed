//! Counting each append to a regular command list once, however often the list is executed.

use std::sync::Arc;

use anyhow::Result;
use rustc_hash::{FxHashMap, FxHashSet};
use zetrace_format::Command;

use crate::recording::sorter::Sorter;

/// Each execution repeats the thread and the time of its append. Sorting by that time brings them together.
#[derive(Default)]
pub(super) struct Appends {
    names: Vec<Arc<str>>,
    /// The index of each name.
    indices: FxHashMap<Arc<str>, u64>,
    executions: Sorter,
    failure: Option<anyhow::Error>,
}

impl Appends {
    pub(super) fn push(&mut self, command: &Command) {
        if self.failure.is_some() || command.append_duration_ns == 0 {
            return;
        }
        let index = (self.indices.entry(Arc::clone(&command.name))).or_insert_with(|| {
            self.names.push(Arc::clone(&command.name));
            self.names.len() as u64 - 1
        });
        let words = [command.thread.into(), *index, command.append_duration_ns];
        let content = words.map(u64::to_ne_bytes);
        let pushed = (self.executions).push(command.append_ns, content.as_flattened());
        self.failure = pushed.err();
    }

    /// Gives `take` the thread, the command's name and the duration of each append.
    pub(super) fn finish(self, mut take: impl FnMut(u32, &Arc<str>, u64)) -> Result<()> {
        self.failure.map_or(Ok(()), Err)?;
        let (mut moment, mut seen) = (0, FxHashSet::default());
        self.executions.finish(|append_ns, content| {
            if std::mem::replace(&mut moment, append_ns) != append_ns {
                seen.clear();
            }
            let words: [[u8; 8]; 3] = content.as_chunks().0.try_into()?;
            let [thread, index, duration_ns] = words.map(u64::from_ne_bytes);
            if seen.insert((thread, index)) {
                take(thread as u32, &self.names[index as usize], duration_ns);
            }
            Ok(())
        })
    }
}
