//! Summing up one process.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Result;
use level_zero_timing::Untimed;
use rustc_hash::FxHashMap;
use serde::Serialize;
use zetrace_format::{Call, Command, Process, Timing};

use super::appends::Appends;
use super::busy::Busy;
use super::figures::{Api, Device, Row, Tables, add, may_repeat};
use crate::recording::{Analysis, Scan, ThreadRef};

/// The reason for a command that was counted as submitted, and has no record.
const NO_RECORD: &str = "still in flight at the end, or no room for its record";

/// The stable name of a reason. A recording stores only the sentence.
fn code_of(reason: &str) -> &'static str {
    match Untimed::ALL.iter().find(|it| it.reason() == reason) {
        Some(untimed) => untimed.code(),
        None if reason == NO_RECORD => "no-record",
        None => "other",
    }
}

/// `submitted = timed + untimed`. The reasons add up to `untimed`, and so do the codes.
#[derive(Default, Serialize)]
pub(super) struct Commands {
    pub(super) submitted: u64,
    pub(super) timed: u64,
    pub(super) untimed: u64,
    pub(super) reasons: BTreeMap<Arc<str>, u64>,
    codes: BTreeMap<&'static str, u64>,
}

impl Commands {
    fn push_untimed(&mut self, reason: &Arc<str>, commands: u64) {
        add(&mut self.submitted, commands);
        add(&mut self.untimed, commands);
        add(
            self.reasons.entry(Arc::clone(reason)).or_default(),
            commands,
        );
        add(self.codes.entry(code_of(reason)).or_default(), commands);
    }

    /// The commands that were counted as submitted, and have no record.
    pub(super) fn unrecorded(&self) -> u64 {
        self.reasons.get(NO_RECORD).copied().unwrap_or(0)
    }

    pub(super) fn merge(&mut self, other: &Self) {
        add(&mut self.submitted, other.timed);
        self.timed += other.timed;
        for (reason, commands) in &other.reasons {
            self.push_untimed(reason, *commands);
        }
    }
}

/// A call that had not returned when the recording ended.
#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub(super) struct InProgress {
    pub(super) rank: Option<u32>,
    pub(super) host: String,
    pub(super) pid: u32,
    pub(super) thread: u32,
    pub(super) program: String,
    pub(super) name: String,
    pub(super) call: String,
}

/// A record that goes into the report as it is, and is not summed.
pub(super) enum Remark {
    InProgress(InProgress),
    Note(String),
}

/// The address of a name, which is quicker to hash than its text, and the thread.
type RowKey = (usize, Option<u32>);

#[derive(Default)]
pub(super) struct Tally {
    /// By thread, if that was asked for.
    pub(super) tables: BTreeMap<Option<u32>, Tables>,
    pub(super) commands: Commands,
    pub(super) busy: Busy,
    /// The end of the last call or command.
    pub(super) last_ns: u64,
    /// The threads that made calls. Device timing's helper threads record only commands.
    pub(super) threads: u64,
    by_thread: bool,
    appends: Appends,
    recent: FxHashMap<RowKey, (Arc<str>, Row<Device>)>,
}

impl Tally {
    pub(super) fn of(
        scan: &Scan,
        process: &Process,
        by_thread: bool,
        remark: impl FnMut(Remark),
    ) -> Result<Self> {
        let mut reader = TallyReader {
            process,
            tally: Self {
                by_thread,
                ..Self::default()
            },
            rows: vec![Row::default(); process.schema().functions.len()],
            has_called: false,
            remark,
        };
        scan.read(process, &mut reader)?;
        let mut tally = reader.tally;
        tally.flush_recent();
        if let Err(error) = tally.add_appends() {
            scan.warn(format!(
                "the time of appends to regular command lists is left out: {error:#}"
            ));
        }
        let unrecorded = process.submitted.saturating_sub(tally.commands.submitted);
        if unrecorded > 0 {
            tally.commands.push_untimed(&NO_RECORD.into(), unrecorded);
        }
        Ok(tally)
    }

    fn push(&mut self, command: &Command) {
        match command.timing {
            Timing::Timed { start_ns, end_ns } => {
                self.commands.submitted += 1;
                self.commands.timed += 1;
                self.busy.push(command, start_ns, end_ns);
                self.last_ns = self.last_ns.max(end_ns);
                if may_repeat(command) {
                    self.appends.push(command);
                }
            }
            Timing::Untimed { ref reason } => self.commands.push_untimed(reason, 1),
        }
        let key = (
            command.name.as_ptr().addr(),
            self.by_thread.then_some(command.thread),
        );
        let new = || (Arc::clone(&command.name), Row::default());
        self.recent.entry(key).or_insert_with(new).1.push(command);
        if self.recent.len() > 1024 {
            self.flush_recent();
        }
    }

    fn add_appends(&mut self) -> Result<()> {
        std::mem::take(&mut self.appends).finish(|thread, name, duration_ns| {
            let mut row = Row::<Device>::default();
            row.own.append_once_ns = duration_ns;
            let tables = self.tables.entry(self.by_thread.then_some(thread));
            tables.or_default().device.add(Arc::clone(name), &row);
        })
    }

    fn flush_recent(&mut self) {
        for ((_, thread), (name, row)) in self.recent.drain() {
            self.tables
                .entry(thread)
                .or_default()
                .device
                .add(name, &row);
        }
    }
}

/// Fills a [`Tally`] from the records of its process.
struct TallyReader<'a, F> {
    process: &'a Process,
    tally: Tally,
    /// The current thread's calls, by function.
    rows: Vec<Row<Api>>,
    /// Whether the current thread has a call, finished or not.
    has_called: bool,
    remark: F,
}

impl<F: FnMut(Remark)> Analysis for TallyReader<'_, F> {
    #[inline]
    fn call(&mut self, _: ThreadRef, call: &Call<'_>) -> Result<()> {
        let row = &mut self.rows[call.function];
        let end_ns = call.end.map_or(0, |end| end.time_ns);
        row.times.push(end_ns.saturating_sub(call.start_ns));
        row.own.errors += u64::from(call.is_error());
        self.tally.last_ns = self.tally.last_ns.max(end_ns);
        Ok(())
    }

    fn unfinished_call(&mut self, thread: ThreadRef, call: &Call<'_>) -> Result<()> {
        self.has_called = true;
        let identity = &self.process.identity;
        (self.remark)(Remark::InProgress(InProgress {
            rank: identity.rank,
            host: identity.host.clone(),
            pid: identity.pid,
            thread: thread.id,
            program: identity.program.clone(),
            name: call.signature().name.clone(),
            call: call.to_string(),
        }));
        Ok(())
    }

    #[inline]
    fn command(&mut self, _: ThreadRef, command: &Command) -> Result<()> {
        self.tally.push(command);
        Ok(())
    }

    fn note(&mut self, note: &str) {
        (self.remark)(Remark::Note(note.to_owned()));
    }

    fn end_thread(&mut self, thread: ThreadRef) {
        let key = self.tally.by_thread.then_some(thread.id);
        for (function, row) in self.process.schema().functions.iter().zip(&mut self.rows) {
            if row.times.calls > 0 {
                self.has_called = true;
                let tables = self.tally.tables.entry(key).or_default();
                tables.api.add(function.name.as_str().into(), row);
                *row = Row::default();
            }
        }
        self.tally.threads += u64::from(self.has_called);
        self.has_called = false;
    }
}
