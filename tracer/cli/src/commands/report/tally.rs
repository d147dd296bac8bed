//! Summing up one process.

use std::collections::BTreeMap;
use std::sync::Arc;

use indicatif::ProgressBar;
use level_zero_timing::Untimed;
use rustc_hash::FxHashMap;
use serde::Serialize;
use zetrace_format::{Command, Event, Process, Timing};

use super::busy::Busy;
use super::figures::{Api, Device, Row, Tables, add};
use crate::recording::Meter;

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

/// What a process's records give as they are read, besides its sums.
pub(super) enum Remark {
    InProgress(InProgress),
    Note(String),
    Damage(String),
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
    /// Those that made calls. The timing's own record only commands.
    pub(super) threads: u64,
    by_thread: bool,
    recent: FxHashMap<RowKey, (Arc<str>, Row<Device>)>,
}

impl Tally {
    pub(super) fn of(
        process: &Process,
        by_thread: bool,
        progress: &ProgressBar,
        mut remark: impl FnMut(Remark),
    ) -> Self {
        let mut tally = Self {
            by_thread,
            ..Self::default()
        };
        for thread in 0..process.threads().len() {
            tally.read_thread(process, thread, progress, &mut remark);
        }
        tally.file_recent();
        let unrecorded = process.submitted.saturating_sub(tally.commands.submitted);
        if unrecorded > 0 {
            tally.commands.push_untimed(&NO_RECORD.into(), unrecorded);
        }
        tally
    }

    fn read_thread(
        &mut self,
        process: &Process,
        index: usize,
        progress: &ProgressBar,
        remark: &mut impl FnMut(Remark),
    ) {
        let (schema, thread) = (process.schema(), &process.threads()[index]);
        let mut rows = vec![Row::<Api>::default(); schema.functions.len()];
        let (mut events, mut meter) = (process.events(index), Meter::new(progress, thread));
        while let Some(event) = events.next(process) {
            match event {
                Event::Call(call) => {
                    let row = &mut rows[call.function];
                    let end_ns = call.end.map_or(0, |end| end.time_ns);
                    row.times.push(end_ns.saturating_sub(call.start_ns));
                    row.own.errors += u64::from(call.is_error());
                    self.last_ns = self.last_ns.max(end_ns);
                }
                Event::Command(command) => self.push(command),
                Event::Note(note) => remark(Remark::Note(note.into_owned())),
                _ => {}
            }
            meter.tick(&events);
        }
        let mut has_called = rows.iter().any(|row| row.times.calls > 0);
        while let Some(call) = events.unfinished(process) {
            has_called = true;
            let identity = &process.identity;
            remark(Remark::InProgress(InProgress {
                rank: identity.rank,
                host: identity.host.clone(),
                pid: identity.pid,
                thread: thread.id,
                program: identity.program.clone(),
                name: call.signature().name.clone(),
                call: call.to_string(),
            }));
        }
        self.threads += u64::from(has_called);
        if let Some(damage) = events.damage() {
            remark(Remark::Damage(damage.to_owned()));
        }
        for (function, row) in schema.functions.iter().zip(&rows) {
            if row.times.calls > 0 {
                let tables = self.tables.entry(self.by_thread.then_some(thread.id));
                tables
                    .or_default()
                    .api
                    .add(function.name.as_str().into(), row);
            }
        }
    }

    fn push(&mut self, command: &Command) {
        match command.timing {
            Timing::Timed { start_ns, end_ns } => {
                self.commands.submitted += 1;
                self.commands.timed += 1;
                self.busy.push(command, start_ns, end_ns);
                self.last_ns = self.last_ns.max(end_ns);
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
            self.file_recent();
        }
    }

    fn file_recent(&mut self) {
        for ((_, thread), (name, row)) in self.recent.drain() {
            self.tables
                .entry(thread)
                .or_default()
                .device
                .add(name, &row);
        }
    }
}
