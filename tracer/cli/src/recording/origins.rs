//! The *origin* of a call or a command: the call stack and the open ranges of the thread that made or appended it.
//!
//! Any thread may record a command, long after its append. So a pass of its own indexes each thread's origins by time.

use std::hash::Hash;
use std::sync::Arc;

use anyhow::Result;
use rustc_hash::FxHashMap;
use zetrace_format::{Command, Event, Process, RangeEvent, Stack};

use super::ranges::OpenRanges;
use super::time_index::TimeIndex;

/// The names of the ranges that are open at one moment, the outermost first.
pub(crate) type RangePath = Arc<[Arc<str>]>;

/// Gives each distinct value a number, from 0.
pub(crate) struct Numbered<T> {
    values: Vec<T>,
    numbers: FxHashMap<T, usize>,
    /// The last answer, which is often the next.
    last: usize,
}

impl<T> Default for Numbered<T> {
    fn default() -> Self {
        Self {
            values: Vec::new(),
            numbers: FxHashMap::default(),
            last: 0,
        }
    }
}

impl<T: Clone + Eq + Hash> Numbered<T> {
    pub(crate) fn number(&mut self, value: T) -> usize {
        if self.values.get(self.last) != Some(&value) {
            self.last = *self.numbers.entry(value).or_insert_with_key(|value| {
                self.values.push(value.clone());
                self.values.len() - 1
            });
        }
        self.last
    }

    pub(crate) fn values(&self) -> &[T] {
        &self.values
    }
}

/// As [`Numbered`], for stacks. It hashes the frames only once for each `Arc`.
#[derive(Default)]
pub(crate) struct Stacks {
    numbered: Numbered<Arc<Stack>>,
    by_address: FxHashMap<usize, (Arc<Stack>, usize)>,
}

impl Stacks {
    pub(crate) fn number(&mut self, stack: &Arc<Stack>) -> usize {
        if self.by_address.len() > 1 << 14 {
            self.by_address.clear();
        }
        let known = self.by_address.entry(Arc::as_ptr(stack).addr());
        known
            .or_insert_with(|| (Arc::clone(stack), self.numbered.number(Arc::clone(stack))))
            .1
    }

    pub(crate) fn values(&self) -> &[Arc<Stack>] {
        self.numbered.values()
    }
}

/// The origins in one process. The default has none.
#[derive(Default)]
pub(crate) struct Origins {
    stacks: Stacks,
    paths: Numbered<RangePath>,
    /// For each thread, its sites: the function, and the number of the stack or `u64::MAX`.
    sites: TimeIndex<2>,
    /// For each thread, the number of its path.
    ranges: TimeIndex<1>,
}

impl Origins {
    /// It warns of no damage, which is left to the pass that follows.
    pub(crate) fn read(process: &Process) -> Result<Self> {
        let mut origins = Self::default();
        for (index, thread) in process.threads().iter().enumerate() {
            let (mut events, thread) = (
                process.events(index).folded().without_commands(),
                thread.id.into(),
            );
            let (mut open, mut last_ns) = (OpenRanges::default(), 0);
            // An earlier thread may have had this id.
            let mut is_new = origins.ranges.at(thread, u64::MAX)?.is_some();
            while let Some(event) = events.next(process) {
                match event {
                    Event::Site(site) => {
                        let stack = site
                            .stack
                            .as_ref()
                            .map(|it| origins.stacks.number(it) as u64);
                        let words = [site.function as u64, stack.unwrap_or(u64::MAX)];
                        origins.sites.push(thread, site.time_ns, words)?;
                    }
                    Event::Range(
                        event @ (RangeEvent::Begin { time_ns, .. }
                        | RangeEvent::End { time_ns, .. }),
                    ) => {
                        open.take(event);
                        (last_ns, is_new) = (last_ns.max(*time_ns), false);
                        let path = origins.paths.number(open.names().cloned().collect());
                        origins.ranges.push(thread, last_ns, [path as u64])?;
                    }
                    Event::Call(call) if std::mem::take(&mut is_new) => {
                        let outside = origins.paths.number(RangePath::default());
                        origins
                            .ranges
                            .push(thread, call.start_ns, [outside as u64])?;
                    }
                    _ => {}
                }
            }
        }
        Ok(origins)
    }

    /// The number of the stack of the call that appended the command.
    pub(crate) fn stack_of(&mut self, command: &Command) -> Result<Option<usize>> {
        self.stack_at(command.thread, command.append_ns, command.function)
    }

    /// The number of the stack of a call of `function` that was in progress at this time.
    pub(crate) fn stack_at(
        &mut self,
        thread: u32,
        time_ns: u64,
        function: usize,
    ) -> Result<Option<usize>> {
        if self.stacks.values().is_empty() {
            return Ok(None);
        }
        Ok(match self.sites.at(thread.into(), time_ns)? {
            Some((_, [own, stack])) if own == function as u64 && stack != u64::MAX => {
                Some(stack as usize)
            }
            _ => None,
        })
    }

    /// The number of the path of a thread at this time, if it was inside any range.
    pub(crate) fn path_at(&mut self, thread: u32, time_ns: u64) -> Result<Option<usize>> {
        let path = self
            .ranges
            .at(thread.into(), time_ns)?
            .map(|(_, [path])| path as usize);
        Ok(path.filter(|&it| !self.paths.values()[it].is_empty()))
    }

    pub(crate) fn number_of(&mut self, stack: &Arc<Stack>) -> usize {
        self.stacks.number(stack)
    }

    /// By their numbers.
    pub(crate) fn stacks(&self) -> &[Arc<Stack>] {
        self.stacks.values()
    }

    /// By their numbers.
    pub(crate) fn paths(&self) -> &[RangePath] {
        self.paths.values()
    }
}
