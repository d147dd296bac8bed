//! From a recording to tracks and slices, one thread in memory at a time.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet};
use std::io;
use std::sync::Arc;

use anyhow::{Result, bail};
use zetrace_format::{Call, Command, CommandKind, Event, MetricEvent, Process, Summary, Timing};

use super::counters::Counters;
use super::lanes::Lanes;
use super::{Sink, Slice, Track};
use crate::recording::{Analysis, Scan, ThreadRef, clocks};
use crate::text::{self, CappedSet};

/// Linux gives out ids below this.
const FIRST_SYNTHETIC_ID: u32 = 1 << 22;

/// Writes the whole timeline, and returns the warnings about the recording.
pub(super) fn write(scan: Scan, sink: &mut dyn Sink) -> Result<CappedSet<String>> {
    let mut found = Vec::new();
    scan.each_process(|process| {
        found.push((process.identity, process.path));
        Ok(())
    })?;
    if found.is_empty() {
        scan.finish().warn();
        bail!("no process left calls that can be read: `zetrace report` says why");
    }
    let shifts = clocks::shifts(found.iter().map(|(identity, _)| identity));
    let mut found: Vec<_> = found.into_iter().zip(shifts).collect();
    found.sort_by_key(|((it, _), shift)| (it.rank, i128::from(it.started_ns) + shift));

    let mut ids = Ids::default();
    for ((_, path), shift) in found {
        let Some(process) = scan.process(&path)? else {
            continue;
        };
        let (id, name) = (
            ids.claim(process.identity.pid),
            text::process(&process.identity),
        );
        sink.process(id, &name)?;
        if process.dropped > 0 {
            scan.warn(format!(
                "{name} had no room for {}",
                text::counted(process.dropped, "call")
            ));
        }
        let mut tracks = Tracks {
            scan: &scan,
            process: &process,
            id,
            shift,
            sink,
            ids: &mut ids,
            threads: HashMap::new(),
            spans: HashMap::new(),
            queues: HashMap::new(),
            demangled: HashMap::new(),
            with_commands: Vec::new(),
            counters: Counters::default(),
        };
        tracks.write()?;
    }
    sink.finish()?;
    Ok(scan.finish())
}

/// Unique ids. Two hosts may use the same process or thread id, and viewers would merge the two.
#[derive(Default)]
struct Ids {
    taken: HashSet<u32>,
    synthetic: u32,
}

impl Ids {
    fn claim(&mut self, id: u32) -> u32 {
        if (1..FIRST_SYNTHETIC_ID).contains(&id) && self.taken.insert(id) {
            id
        } else {
            self.next_synthetic()
        }
    }

    fn next_synthetic(&mut self) -> u32 {
        self.synthetic += 1;
        FIRST_SYNTHETIC_ID + self.synthetic
    }
}

/// The tracks of one process.
struct Tracks<'a> {
    scan: &'a Scan,
    process: &'a Process,
    id: u32,
    shift: i128,
    sink: &'a mut dyn Sink,
    ids: &'a mut Ids,
    threads: HashMap<u32, Track>,
    /// For a thread and a function, the start of the first call and the end of the last.
    spans: HashMap<(u32, usize), (u64, u64)>,
    /// By device and queue.
    queues: HashMap<(u64, u64), (Lanes, Vec<Track>)>,
    demangled: HashMap<Arc<str>, Arc<str>>,
    /// The threads that recorded commands.
    with_commands: Vec<ThreadRef>,
    counters: Counters,
}

impl Analysis for Tracks<'_> {
    fn call(&mut self, thread: ThreadRef, call: &Call<'_>) -> Result<()> {
        Ok(self.write_call(thread.id, call)?)
    }

    fn unfinished_call(&mut self, thread: ThreadRef, call: &Call<'_>) -> Result<()> {
        Ok(self.write_call(thread.id, call)?)
    }

    fn command(&mut self, thread: ThreadRef, _: &Command) -> Result<()> {
        if self
            .with_commands
            .last()
            .is_none_or(|last| last.index != thread.index)
        {
            self.with_commands.push(thread);
        }
        Ok(())
    }

    fn metric(&mut self, event: &MetricEvent) -> Result<()> {
        match event {
            // Stalls have no time of their own.
            MetricEvent::Sample {
                time_ns,
                tile,
                address: None,
                values,
                ..
            } => {
                let (place, process) = ((self.time(*time_ns), *tile), self.id);
                let new_track = || Track {
                    process,
                    id: self.ids.next_synthetic(),
                };
                self.counters.write(self.sink, new_track, place, values)?;
            }
            MetricEvent::Gap { .. } => self.note(
                "the device has dropped samples, so counters hold their last values across a gap",
            ),
            _ => {}
        }
        Ok(())
    }

    fn note(&mut self, note: &str) {
        self.scan.warn(note.to_owned());
    }
}

impl Tracks<'_> {
    fn write(&mut self) -> Result<()> {
        let (scan, process) = (self.scan, self.process);
        scan.read(process, self)?;
        // A command's arrow can start in any thread, so commands are written after all calls.
        for thread in std::mem::take(&mut self.with_commands) {
            let mut query = None;
            Scan::reread(process, thread.index, |event| {
                match event {
                    Event::Metric(it @ MetricEvent::Query { .. }) => query = Some(it.clone()),
                    Event::Command(command) => {
                        self.write_command(command, query.take().as_ref())?
                    }
                    _ => {}
                }
                Ok(())
            })?;
        }
        Ok(())
    }

    /// Viewers take times as signed numbers, and a damaged file can hold any.
    fn time(&self, ns: u64) -> u64 {
        (i128::from(ns) + self.shift).clamp(0, 1 << 62) as u64
    }

    fn thread(&mut self, thread: u32) -> io::Result<Track> {
        Ok(match self.threads.entry(thread) {
            Entry::Occupied(known) => *known.get(),
            Entry::Vacant(new) => {
                let id = if thread == self.process.identity.pid {
                    self.id
                } else {
                    self.ids.claim(thread)
                };
                let track = Track {
                    process: self.id,
                    id,
                };
                self.sink.thread(track, &format!("thread {thread}"))?;
                *new.insert(track)
            }
        })
    }

    fn write_call(&mut self, thread: u32, call: &Call<'_>) -> io::Result<()> {
        let (function, end_ns) = (call.signature(), call.end.map(|it| it.time_ns));
        let span = self
            .spans
            .entry((thread, call.function))
            .or_insert((u64::MAX, 0));
        *span = (
            span.0.min(call.start_ns),
            span.1.max(end_ns.unwrap_or(u64::MAX)),
        );

        let mut details: Vec<_> = call
            .arguments()
            .filter_map(|(param, value)| Some((param.name.as_str(), value?.to_string())))
            .collect();
        // No parameter can have this name.
        match call.end {
            Some(_) => details.extend(call.result().map(|it| ("return", it.to_string()))),
            None => details.push(("return", "<in progress>".to_owned())),
        }
        let slice = Slice {
            track: self.thread(thread)?,
            name: &function.name,
            category: if call.is_error() { "error" } else { "call" },
            start: self.time(call.start_ns),
            end: end_ns.map(|ns| self.time(ns)),
            details: &details,
        };
        self.sink.slice(&slice, None)
    }

    fn lane(&mut self, command: &Command, start: u64, end: u64) -> io::Result<Track> {
        let (lanes, tracks) = self
            .queues
            .entry((command.device, command.queue))
            .or_default();
        let lane = lanes.place(start, end);
        if lane == tracks.len() {
            let Command {
                device_name,
                device,
                queue,
                ..
            } = command;
            let more = if lane == 0 {
                String::new()
            } else {
                format!(" ({})", lane + 1)
            };
            tracks.push(Track {
                process: self.id,
                id: self.ids.next_synthetic(),
            });
            self.sink.thread(
                tracks[lane],
                &format!("{device_name} {device:#x} queue {queue:#x}{more}"),
            )?;
        }
        Ok(tracks[lane])
    }

    fn write_command(&mut self, command: &Command, query: Option<&MetricEvent>) -> io::Result<()> {
        if self.demangled.len() > 1000 {
            self.demangled.clear();
        }
        let name = self.demangled.entry(Arc::clone(&command.name));
        let name = Arc::clone(name.or_insert_with_key(|name| text::demangled(name).into()));

        let mut details = vec![(
            "appended by",
            self.process.schema().functions[command.function]
                .name
                .clone(),
        )];
        if name != command.name {
            details.push(("symbol", command.name.to_string()));
        }
        if command.bytes > 0 {
            details.push(("bytes", command.bytes.to_string()));
        }
        for (label, [x, y, z]) in [
            ("groups", command.groups),
            ("group size", command.group_size),
        ] {
            details.extend((x > 0).then(|| (label, format!("{x} × {y} × {z}"))));
        }
        if let Some(MetricEvent::Query {
            append_ns, values, ..
        }) = query
            && *append_ns == command.append_ns
        {
            match values {
                Ok(values) => {
                    let all = values.group.metrics.iter().zip(&values.numbers);
                    let shown = all.filter(|it| it.0.summary != Summary::None);
                    details.extend(
                        shown.map(|(it, value)| {
                            (&*it.name, format!("{} {}", value.to_f64(), it.unit))
                        }),
                    );
                }
                Err(reason) => details.push(("no metrics", reason.to_string())),
            }
        }
        let (category, start_ns, end_ns) = match (&command.timing, command.kind) {
            (Timing::Untimed { reason }, _) => {
                details.push(("untimed", reason.to_string()));
                ("untimed", command.submit_ns, command.submit_ns)
            }
            (&Timing::Timed { start_ns, end_ns }, kind) => {
                details.push((
                    "waited",
                    text::duration(start_ns.saturating_sub(command.submit_ns)),
                ));
                let category = match kind {
                    CommandKind::Kernel => "kernel",
                    CommandKind::Copy => "copy",
                    CommandKind::Fill => "fill",
                    _ => "command",
                };
                (category, start_ns, end_ns)
            }
        };

        // A filter may have left its call out, and an arrow cannot lead back in time.
        let span = self.spans.get(&(command.thread, command.function));
        let from = span
            .filter(|&&(first, last)| (first..=last.min(start_ns)).contains(&command.append_ns))
            .map(|_| (self.threads[&command.thread], self.time(command.append_ns)));
        let (start, end) = (self.time(start_ns), self.time(end_ns));
        let track = self.lane(command, start, end)?;
        let slice = Slice {
            track,
            name: &name,
            category,
            start,
            end: Some(end),
            details: &details,
        };
        self.sink.slice(&slice, from)
    }
}
