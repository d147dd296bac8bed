//! What a rule is given, and what it gives back.

use std::ops::Range;
use std::sync::Arc;

use anyhow::Result;
use rustc_hash::FxHashMap;
use serde::Serialize;
use serde_json::Value;
use zetrace_format::{Call, Command, Fact, Process, Stack};

use crate::recording::Facts;
use crate::recording::meanings::Meaning;

#[derive(Serialize)]
pub(super) struct Finding {
    pub(super) rule: &'static str,
    /// The device, the kernel, the copy or the function. It is the same in each process that has this finding.
    pub(super) subject: String,
    /// An estimate of what the advice would save, on the host or on the device.
    pub(super) wasted_ns: u64,
    /// Sentences.
    pub(super) evidence: Vec<String>,
    /// The numbers in those sentences, by name.
    pub(super) figures: Value,
    pub(super) advice: &'static str,
    #[serde(skip)]
    pub(super) stack: Option<Arc<Stack>>,
}

/// A call that has returned, or a run of polls.
pub(super) struct SeenCall<'a> {
    pub(super) call: &'a Call<'a>,
    pub(super) thread: u32,
    /// The number of its stack in [`Context::stacks`].
    pub(super) stack: Option<usize>,
    /// When the thread's previous call returned.
    pub(super) previous_end_ns: u64,
}

/// A command that was timed.
pub(super) struct SeenCommand<'a> {
    pub(super) command: &'a Command,
    pub(super) span: Range<u64>,
    pub(super) stack: Option<usize>,
}

impl SeenCommand<'_> {
    pub(super) fn duration_ns(&self) -> u64 {
        self.span.end - self.span.start
    }

    /// Its time on the device, and that of its append if no other execution shares that.
    pub(super) fn cost_ns(&self) -> u64 {
        let is_immediate = self.command.submit_ns == self.command.append_ns;
        let append_ns = if is_immediate {
            self.command.append_duration_ns
        } else {
            0
        };
        self.duration_ns().saturating_add(append_ns)
    }
}

/// What is known of a process once it has been read.
pub(super) struct Context<'a> {
    pub(super) process: &'a Process,
    pub(super) facts: &'a Facts,
    /// Whether `--only` or `--except` has left calls out.
    pub(super) is_filtered: bool,
    pub(super) pauses: &'a [Range<u64>],
    pub(super) stacks: &'a [Arc<Stack>],
}

/// Looks at the records of one process, one thread after another.
pub(super) trait Rule {
    /// Whether it wants the calls of the function with this index in the schema.
    fn wants(&self, _function: usize, _meaning: Meaning) -> bool {
        false
    }

    fn call(&mut self, _seen: &SeenCall<'_>) -> Result<()> {
        Ok(())
    }

    fn command(&mut self, _seen: &SeenCommand<'_>) -> Result<()> {
        Ok(())
    }

    fn untimed_command(&mut self, _command: &Command) -> Result<()> {
        Ok(())
    }

    fn fact(&mut self, _fact: &Fact) {}

    fn finish(self: Box<Self>, context: &Context<'_>) -> Result<Vec<Finding>>;
}

/// How many things there were, their time, and which call stack has the most of that.
#[derive(Default)]
pub(super) struct Sum {
    count: u64,
    total_ns: u64,
    by_stack: FxHashMap<usize, u64>,
}

impl Sum {
    #[inline]
    pub(super) fn add(&mut self, count: u64, nanos: u64, stack: Option<usize>) {
        self.count = self.count.saturating_add(count);
        self.total_ns = self.total_ns.saturating_add(nanos);
        if let Some(stack) = stack {
            let sum = self.by_stack.entry(stack).or_default();
            *sum = sum.saturating_add(nanos);
        }
    }

    pub(super) fn count(&self) -> u64 {
        self.count
    }

    pub(super) fn total_ns(&self) -> u64 {
        self.total_ns
    }

    /// The time of all but `kept` of them, at their mean.
    pub(super) fn time_without(&self, kept: u64) -> u64 {
        let others = u128::from(self.count.saturating_sub(kept));
        (u128::from(self.total_ns) * others / u128::from(self.count.max(1))) as u64
    }

    pub(super) fn heaviest(&self, stacks: &[Arc<Stack>]) -> Option<Arc<Stack>> {
        let (&stack, _) = self
            .by_stack
            .iter()
            .max_by_key(|(stack, nanos)| (**nanos, **stack))?;
        stacks.get(stack).cloned()
    }
}
