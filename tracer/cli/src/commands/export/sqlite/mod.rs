//! A recording as an SQLite database. `schema.sql` has its tables, and `docs/reference/export.md` their meaning.

mod inserter;

use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use rusqlite::{Connection, OpenFlags};
use zetrace_format::{Call, Command, Process, RangeEvent, Timing};

use self::inserter::{Cell, Inserter, insert};
use crate::recording::allocations::{Allocations, Change};
use crate::recording::origins::{Origins, Stacks};
use crate::recording::ranges::{OpenRanges, Span, SpanKind};
use crate::recording::sources::Sources;
use crate::recording::{Analysis, FORMAT_1_LACKS, Facts, Scan, ThreadRef, Window, clocks};
use crate::text::{self, CappedSet};

/// Fills the empty file at `path`.
pub(super) fn write(scan: &Scan, path: &Path) -> Result<()> {
    // SQLite would read a relative path that starts with `file:` as a URI.
    let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let connection = Connection::open_with_flags(std::path::absolute(path)?, flags)?;
    // The file is nobody's until it is whole, so it needs no journal.
    connection.execute_batch(
        "PRAGMA page_size = 16384; PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; BEGIN;",
    )?;
    connection.execute_batch(include_str!("schema.sql"))?;
    let (files, mut notes) = (scan.files_in_order()?, CappedSet::default());
    let runs = scan.runs(&mut notes)?;
    let mut tables = Tables::new(&connection)?;
    for (id, path) in (1..).zip(files) {
        let process = scan.reopen(&path)?;
        scan.warn_of_dropped(&process);
        if process.version == 1 {
            scan.warn(FORMAT_1_LACKS.into());
            notes.insert(FORMAT_1_LACKS.into());
        }
        let has_stacks = runs.get(&process.identity.run).is_some_and(|it| it.stacks);
        let facts = ProcessWriter::write(scan, &process, id, has_stacks, &mut tables)?;
        notes.extend(facts.note());
        write_facts(&connection, &process, id, &facts)?;
    }
    let stacks = tables.finish()?;
    let sources = Sources::new(scan, stacks.values())?;
    for (id, stack) in (1u64..).zip(stacks.values()) {
        let frames = (0u64..).zip(sources.own_frames(stack)).map(|(depth, it)| {
            [
                id.into(),
                depth.into(),
                it.function.into(),
                it.file.into(),
                it.line.into(),
                it.module.into(),
                it.address.into(),
            ]
        });
        insert(&connection, "frames", frames)?;
    }
    insert(
        &connection,
        "notes",
        notes.into_iter().map(|it| [it.into()]),
    )?;
    connection.execute_batch("COMMIT")?;
    connection.close().map_err(|(_, error)| error.into())
}

fn write_facts(connection: &Connection, process: &Process, id: u64, facts: &Facts) -> Result<()> {
    let it = &process.identity;
    let row = [
        id.into(),
        it.host.clone().into(),
        it.rank.into(),
        it.pid.into(),
        it.program.clone().into(),
    ];
    insert(connection, "processes", [row])?;
    let threads = facts
        .threads()
        .iter()
        .map(|(&thread, name)| [id.into(), thread.into(), name.clone().into()]);
    insert(connection, "threads", threads)?;
    let devices = facts.device_handles().map(|handle| {
        let it = facts.device(&process.identity, handle);
        [
            id.into(),
            handle.into(),
            it.label.into(),
            it.model.into(),
            it.pci.into(),
            it.uuid.into(),
            it.driver.into(),
        ]
    });
    insert(connection, "devices", devices)?;
    let kernels = facts.kernels().map(|it| {
        let (name, demangled) = (
            it.name.clone().into(),
            text::demangled(&it.name).into_owned().into(),
        );
        let jit = it.jit.map(u32::from).into();
        [
            id.into(),
            name,
            demangled,
            it.simd.into(),
            it.local.into(),
            it.private.into(),
            it.spill.into(),
            jit,
        ]
    });
    Ok(insert(connection, "kernels", kernels)?)
}

/// The tables that grow with the length of a run.
struct Tables<'a> {
    calls: Inserter<'a, 9>,
    commands: Inserter<'a, 15>,
    barriers: Inserter<'a, 15>,
    ranges: Inserter<'a, 6>,
    allocations: Inserter<'a, 9>,
    /// A stack's id is 1 more than its number.
    stacks: Stacks,
}

impl<'a> Tables<'a> {
    fn new(connection: &'a Connection) -> Result<Self> {
        Ok(Self {
            calls: Inserter::new(connection, "calls")?,
            commands: Inserter::new(connection, "commands")?,
            barriers: Inserter::new(connection, "barriers")?,
            ranges: Inserter::new(connection, "ranges")?,
            allocations: Inserter::new(connection, "allocations")?,
            stacks: Stacks::default(),
        })
    }

    fn stack(&mut self, stack: Option<&Arc<zetrace_format::Stack>>) -> Cell {
        stack.map(|it| self.stacks.number(it) as u64 + 1).into()
    }

    fn finish(self) -> Result<Stacks> {
        self.calls.finish()?;
        self.commands.finish()?;
        self.barriers.finish()?;
        self.ranges.finish()?;
        self.allocations.finish()?;
        Ok(self.stacks)
    }
}

struct ProcessWriter<'a, 'connection> {
    tables: &'a mut Tables<'connection>,
    id: u64,
    shift: i128,
    window: Window,
    functions: Vec<Arc<str>>,
    origins: Origins,
    open: OpenRanges,
    allocations: Allocations,
}

impl<'a, 'connection> ProcessWriter<'a, 'connection> {
    fn write(
        scan: &Scan,
        process: &Process,
        id: u64,
        has_stacks: bool,
        tables: &'a mut Tables<'connection>,
    ) -> Result<Facts> {
        let mut writer = Self {
            tables,
            id,
            shift: scan.shift(process),
            window: scan.window(process),
            functions: process
                .schema()
                .functions
                .iter()
                .map(|it| it.name.as_str().into())
                .collect(),
            origins: if has_stacks {
                Origins::read(process)?
            } else {
                Origins::default()
            },
            open: OpenRanges::default(),
            allocations: Allocations::default(),
        };
        writer.allocations.begin_process(process.schema());
        let facts = scan.read(process, &mut writer)?;
        writer.allocations.end_process(u64::MAX)?;
        std::mem::take(&mut writer.allocations).replay(|time_ns, change, it| {
            if matches!(change, Change::Allocated)
                || writer.window.clip(it.time_ns..time_ns).is_none()
            {
                return Ok(());
            }
            let (start, end) = (
                writer.time(it.time_ns),
                matches!(change, Change::Freed { .. }).then(|| writer.time(time_ns)),
            );
            let (device, stack) = (
                (it.device != 0).then_some(it.device),
                writer.tables.stack(it.stack.as_ref()),
            );
            let kind = Cell::Word(it.memory.name());
            let row = [
                id.into(),
                it.thread.into(),
                kind,
                start.into(),
                end.into(),
                device.into(),
                it.address.into(),
                it.bytes.into(),
                stack,
            ];
            Ok(writer.tables.allocations.push(row)?)
        })?;
        Ok(facts)
    }

    #[inline]
    fn time(&self, time_ns: u64) -> u64 {
        clocks::shifted(time_ns, self.shift)
    }

    fn write_call(&mut self, thread: u32, call: &Call<'_>) -> Result<()> {
        let error = call
            .result()
            .filter(|_| call.is_error())
            .map(|it| it.to_string());
        let row = [
            self.id.into(),
            thread.into(),
            (&self.functions[call.function]).into(),
            self.time(call.start_ns).into(),
            call.end.map(|it| self.time(it.time_ns)).into(),
            call.count().into(),
            call.end.map(|_| call.duration_ns()).into(),
            error.into(),
            self.tables.stack(call.stack()),
        ];
        Ok(self.tables.calls.push(row)?)
    }

    fn command_row(&mut self, command: &Command) -> Result<[Cell; 15]> {
        let (start, end, untimed) = match command.timing {
            Timing::Timed { start_ns, end_ns } => {
                (Some(self.time(start_ns)), Some(self.time(end_ns)), None)
            }
            Timing::Untimed { ref reason } => (None, None, Some(reason)),
        };
        let known = |number: u64| Cell::from((number > 0).then_some(number));
        let product = |sizes: [u32; 3]| {
            known(
                sizes
                    .iter()
                    .fold(1, |all, &it| all.saturating_mul(it.into())),
            )
        };
        let stack = self
            .origins
            .stack_of(command)?
            .map(|it| &self.origins.stacks()[it]);
        Ok([
            self.id.into(),
            command.thread.into(),
            (&command.name).into(),
            start.into(),
            end.into(),
            Cell::Word(text::kind(command)),
            command.device.into(),
            command.queue.into(),
            self.time(command.append_ns).into(),
            self.time(command.submit_ns).into(),
            known(command.bytes),
            product(command.groups),
            product(command.group_size),
            untimed.into(),
            self.tables.stack(stack),
        ])
    }

    fn write_span(&mut self, thread: u32, span: Span) -> Result<()> {
        if self
            .window
            .clip(span.start_ns..span.end_ns.unwrap_or(u64::MAX))
            .is_none()
        {
            return Ok(());
        }
        let (start, end) = (
            self.time(span.start_ns),
            span.end_ns.map(|it| self.time(it)),
        );
        let kind = Cell::Word(if span.kind == SpanKind::Marker {
            "marker"
        } else {
            "range"
        });
        Ok(self.tables.ranges.push([
            self.id.into(),
            thread.into(),
            (&span.name).into(),
            start.into(),
            end.into(),
            kind,
        ])?)
    }
}

impl Analysis for ProcessWriter<'_, '_> {
    fn call(&mut self, thread: ThreadRef, call: &Call<'_>) -> Result<()> {
        self.allocations.push(thread.id, call)?;
        self.write_call(thread.id, call)
    }

    fn call_outside(&mut self, thread: ThreadRef, call: &Call<'_>) -> Result<()> {
        self.allocations.push(thread.id, call)
    }

    fn unfinished_call(&mut self, thread: ThreadRef, call: &Call<'_>) -> Result<()> {
        self.write_call(thread.id, call)
    }

    fn command(&mut self, _: ThreadRef, command: &Command) -> Result<()> {
        let row = self.command_row(command)?;
        Ok(self.tables.commands.push(row)?)
    }

    fn barrier(&mut self, _: ThreadRef, barrier: &Command) -> Result<()> {
        let row = self.command_row(barrier)?;
        Ok(self.tables.barriers.push(row)?)
    }

    fn range(&mut self, thread: ThreadRef, event: &RangeEvent) -> Result<()> {
        self.open
            .take(event)
            .map_or(Ok(()), |it| self.write_span(thread.id, it))
    }

    fn end_thread(&mut self, thread: ThreadRef) -> Result<()> {
        self.open
            .finish()
            .into_iter()
            .try_for_each(|it| self.write_span(thread.id, it))
    }
}
