//! Summing up one process.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Result;
use level_zero_timing::Untimed;
use rustc_hash::FxHashMap;
use serde::Serialize;
use zetrace_format::{Call, Command, Process, RangeEvent, Timing};

use super::appends::Appends;
use super::busy::Busy;
use super::figures::{Api, Device, Key, Row, Tables, add, may_repeat};
use super::options::{By, Options};
use super::shapes::Shape;
use crate::recording::origins::Origins;
use crate::recording::ranges::{OpenRanges, Span};
use crate::recording::{Analysis, Facts, Scan, ThreadRef, Window};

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

/// The part of a process that a call or a command counts in, as `--by` divides it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Part {
    /// All of it, or what belongs to no other part.
    Rest,
    Thread(u32),
    Device(u64),
    /// By its number in [`Origins`].
    Stack(usize),
    /// A path of ranges, by its number in [`Origins`].
    Ranges(usize),
}

/// How often a range was entered or a marker passed, and the host's time inside.
#[derive(Clone, Copy, Default, Serialize)]
pub(super) struct RangeTimes {
    pub(super) instances: u64,
    pub(super) range_ns: u64,
}

impl RangeTimes {
    pub(super) fn merge(&mut self, other: Self) {
        self.instances += other.instances;
        add(&mut self.range_ns, other.range_ns);
    }
}

#[derive(Default)]
pub(super) struct Tally {
    pub(super) tables: BTreeMap<Part, Tables>,
    pub(super) commands: Commands,
    pub(super) busy: Busy,
    /// The end of the last call or command.
    pub(super) last_ns: u64,
    /// The threads that made calls. Device timing's helper threads record only commands.
    pub(super) threads: u64,
    /// With `--by range`.
    pub(super) ranges: BTreeMap<Arc<str>, RangeTimes>,
    /// With `--by site` and `--by range`.
    pub(super) origins: Origins,
    pub(super) facts: Facts,
}

impl Tally {
    pub(super) fn of(
        scan: &Scan,
        process: &Process,
        options: Options,
        remark: impl FnMut(Remark),
    ) -> Result<Self> {
        let mut reader = TallyReader {
            process,
            options,
            window: scan.window(process),
            tally: Self::default(),
            calls: Vec::from_iter(process.schema().functions.iter().map(|_| Row::default())),
            calls_by_origin: FxHashMap::default(),
            recent: FxHashMap::default(),
            appends: Appends::new(),
            open: OpenRanges::default(),
            has_called: false,
            remark,
        };
        if options.is_by_origin() {
            reader.tally.origins = Origins::read(process)?;
        }
        let facts = scan.read(process, &mut reader)?;
        reader.flush_recent();
        let TallyReader {
            mut tally, appends, ..
        } = reader;
        let added = appends.finish(|(part, key), duration_ns| {
            let mut row = Row::<Device>::default();
            row.own.append_once_ns = duration_ns;
            tally
                .tables
                .entry(*part)
                .or_default()
                .device
                .add(key.clone(), &row);
        });
        if let Err(error) = added {
            scan.warn(format!(
                "the time of appends to regular command lists is left out: {error:#}"
            ));
        }
        let recorded = tally.commands.submitted + facts.commands_left_out();
        if let unrecorded @ 1.. = process.submitted.saturating_sub(recorded) {
            tally.commands.push_untimed(&NO_RECORD.into(), unrecorded);
        }
        Ok(Self { facts, ..tally })
    }
}

/// A part, the address of a name, which is quicker to hash than its text, and a shape.
type RecentKey = (Part, usize, Option<Shape>);

/// Fills a [`Tally`] from the records of its process.
struct TallyReader<'a, F> {
    process: &'a Process,
    options: Options,
    window: Window,
    tally: Tally,
    /// The current thread's calls, by function.
    calls: Vec<Row<Api>>,
    /// In place of `calls`, if they are divided by site or by range.
    calls_by_origin: FxHashMap<(Part, usize), Row<Api>>,
    recent: FxHashMap<RecentKey, (Key, Row<Device>)>,
    appends: Appends<(Part, Key)>,
    open: OpenRanges,
    /// Whether the current thread has a call, finished or not.
    has_called: bool,
    remark: F,
}

impl<F> TallyReader<'_, F> {
    fn part_of(&mut self, command: &Command) -> Result<Part> {
        let origins = &mut self.tally.origins;
        let part = match self.options.by {
            Some(By::Thread) => Some(Part::Thread(command.thread)),
            Some(By::Device) => Some(Part::Device(command.device)),
            Some(By::Site) => origins.stack_of(command)?.map(Part::Stack),
            Some(By::Range) => origins
                .path_at(command.thread, command.append_ns)?
                .map(Part::Ranges),
            _ => None,
        };
        Ok(part.unwrap_or(Part::Rest))
    }

    fn flush_recent(&mut self) {
        for ((part, ..), (key, row)) in self.recent.drain() {
            self.tally
                .tables
                .entry(part)
                .or_default()
                .device
                .add(key, &row);
        }
    }

    #[inline(never)]
    fn push_by_origin(&mut self, thread: u32, call: &Call<'_>) -> Result<()> {
        let origins = &mut self.tally.origins;
        let part = match self.options.by {
            Some(By::Site) => call.stack().map(|it| Part::Stack(origins.number_of(it))),
            _ => origins.path_at(thread, call.start_ns)?.map(Part::Ranges),
        };
        let key = (part.unwrap_or(Part::Rest), call.function);
        self.calls_by_origin.entry(key).or_default().push(call);
        Ok(())
    }

    /// A range that never ended lasts until the end of the process's last call so far.
    fn push_range(&mut self, span: Span) {
        let end_ns = span.end_ns.unwrap_or(self.tally.last_ns).max(span.start_ns);
        if let Some(part) = self.window.clip(span.start_ns..end_ns) {
            self.tally
                .ranges
                .entry(span.name)
                .or_default()
                .merge(RangeTimes {
                    instances: 1,
                    range_ns: part.end - part.start,
                });
        }
    }
}

impl<F: FnMut(Remark)> Analysis for TallyReader<'_, F> {
    #[inline]
    fn call(&mut self, thread: ThreadRef, call: &Call<'_>) -> Result<()> {
        let end_ns = call.end.map_or(0, |end| end.time_ns);
        self.tally.last_ns = self.tally.last_ns.max(end_ns);
        if self.options.is_by_origin() {
            return self.push_by_origin(thread.id, call);
        }
        self.calls[call.function].push(call);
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
        let (part, shapes) = (self.part_of(command)?, self.options.shapes);
        let tally = &mut self.tally;
        match command.timing {
            Timing::Timed { start_ns, end_ns } => {
                tally.commands.submitted += 1;
                tally.commands.timed += 1;
                tally.busy.push(command, start_ns, end_ns);
                tally.last_ns = tally.last_ns.max(end_ns);
                if may_repeat(command) {
                    self.appends.push((part, Key::of(command, shapes)), command);
                }
            }
            Timing::Untimed { ref reason } => tally.commands.push_untimed(reason, 1),
        }
        let shape = Shape::of(command).filter(|_| shapes);
        let entry = self
            .recent
            .entry((part, command.name.as_ptr().addr(), shape));
        entry
            .or_insert_with(|| (Key::of(command, shapes), Row::default()))
            .1
            .push(command);
        if self.recent.len() > 1024 {
            self.flush_recent();
        }
        Ok(())
    }

    fn barrier(&mut self, _: ThreadRef, barrier: &Command) -> Result<()> {
        let part = self.part_of(barrier)?;
        let tables = self.tally.tables.entry(part).or_default();
        tables.barriers.row(Key::of(barrier, false)).push(barrier);
        Ok(())
    }

    fn range(&mut self, _: ThreadRef, event: &RangeEvent) -> Result<()> {
        if self.options.by == Some(By::Range)
            && let Some(span) = self.open.take(event)
        {
            self.push_range(span);
        }
        Ok(())
    }

    fn note(&mut self, note: &str) {
        (self.remark)(Remark::Note(note.to_owned()));
    }

    fn end_thread(&mut self, thread: ThreadRef) -> Result<()> {
        self.open
            .finish()
            .into_iter()
            .for_each(|it| self.push_range(it));
        let part = match self.options.by {
            Some(By::Thread) => Part::Thread(thread.id),
            _ => Part::Rest,
        };
        let called = self
            .calls
            .iter_mut()
            .enumerate()
            .filter(|it| it.1.times.calls > 0);
        let called = called.map(|(function, row)| ((part, function), std::mem::take(row)));
        for ((part, function), row) in called.chain(self.calls_by_origin.drain()) {
            self.has_called = true;
            let name = self.process.schema().functions[function].name.as_str();
            self.tally
                .tables
                .entry(part)
                .or_default()
                .api
                .add(Key::named(name), &row);
        }
        self.tally.threads += u64::from(std::mem::take(&mut self.has_called));
        Ok(())
    }
}
