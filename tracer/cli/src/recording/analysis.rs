//! What a command does with the records of one process.

use anyhow::Result;
use zetrace_format::{Call, Command, Fact, MetricEvent, RangeEvent};

/// The thread whose records are being read.
#[derive(Clone, Copy)]
pub(crate) struct ThreadRef {
    /// Its index in `Process::threads`.
    pub(crate) index: usize,
    /// The system's id, which a later thread may get too.
    pub(crate) id: u32,
}

/// Receives the records of one process, one thread after another.
///
/// A thread gives its calls, commands and notes in recorded order, then its unfinished calls, and
/// then `end_thread`. An error ends the scan.
pub(crate) trait Analysis {
    /// Whether each damaged thread gets a warning, or only the first of the process.
    const WARNS_OF_EACH_THREAD: bool = true;

    /// Whether to read this thread at all.
    fn wants(&self, _thread: ThreadRef) -> bool {
        true
    }

    /// A call that returned, or a run of polls: see [`Call::count`]. It comes after the calls that its callbacks made.
    fn call(&mut self, thread: ThreadRef, call: &Call<'_>) -> Result<()>;

    /// A call that `--from` and `--to` leave out. What it has allocated may live on inside the window.
    fn call_outside(&mut self, _thread: ThreadRef, _call: &Call<'_>) -> Result<()> {
        Ok(())
    }

    /// A call that never returned. The innermost comes first.
    fn unfinished_call(&mut self, _thread: ThreadRef, _call: &Call<'_>) -> Result<()> {
        Ok(())
    }

    /// An execution on a device. `thread` recorded it, and `command.thread` appended it.
    fn command(&mut self, _thread: ThreadRef, _command: &Command) -> Result<()> {
        Ok(())
    }

    /// The execution of a barrier.
    fn barrier(&mut self, _thread: ThreadRef, _barrier: &Command) -> Result<()> {
        Ok(())
    }

    /// The begin or the end of a range, or a marker. It comes whatever its time.
    fn range(&mut self, _thread: ThreadRef, _event: &RangeEvent) -> Result<()> {
        Ok(())
    }

    /// A fact, for an analysis that needs it in its place among the calls.
    fn fact(&mut self, _fact: &Fact) {}

    /// A record about hardware metrics.
    fn metric(&mut self, _event: &MetricEvent) -> Result<()> {
        Ok(())
    }

    /// A message from the recorder.
    fn note(&mut self, _note: &str) {}

    fn end_thread(&mut self, _thread: ThreadRef) -> Result<()> {
        Ok(())
    }
}
