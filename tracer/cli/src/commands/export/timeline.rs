//! From a recording to tracks and slices, one thread in memory at a time.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet};
use std::io;
use std::sync::Arc;

use anyhow::{Result, ensure};
use indicatif::ProgressBar;
use zetrace_format::{Call, Command, CommandKind, Event, Process, Recording, Timing};

use super::lanes::Lanes;
use super::{Sink, Slice, Track};
use crate::recording::clocks;
use crate::recording::{self, Meter};
use crate::text;
use crate::text::Few;

/// Linux gives out ids below this.
const FIRST_MADE_UP_ID: u32 = 1 << 22;

/// Writes the whole timeline, and gives what was wrong with the recording.
pub(super) fn write(recording: &Recording, sink: &mut dyn Sink) -> Result<Few<String>> {
    let (mut warnings, mut found) = (Few::default(), Vec::new());
    for path in recording.process_files() {
        if let Some(process) = recording::open(recording, path, |it| warnings.insert(it))? {
            found.push((process.identity, path));
        }
    }
    if found.is_empty() {
        warnings.warn();
    }
    ensure!(
        !found.is_empty(),
        "no process left calls that can be read: `zetrace report` says why"
    );
    let shifts = clocks::shifts(found.iter().map(|(identity, _)| identity));
    let mut found: Vec<_> = found.into_iter().zip(shifts).collect();
    found.sort_by_key(|((it, _), shift)| (it.rank, i128::from(it.started_ns) + shift));

    let (mut ids, bar) = (Ids::default(), recording::progress(recording));
    for ((_, path), shift) in found {
        let Some(process) = recording::open(recording, path, |it| warnings.insert(it))? else {
            continue;
        };
        let (id, name) = (
            ids.like(process.identity.pid),
            text::process(&process.identity),
        );
        sink.process(id, &name)?;
        if process.dropped > 0 {
            warnings.insert(format!(
                "{name} had no room for {}",
                text::counted(process.dropped, "call")
            ));
        }
        let mut tracks = Tracks {
            process: &process,
            id,
            shift,
            sink,
            ids: &mut ids,
            threads: HashMap::new(),
            spans: HashMap::new(),
            queues: HashMap::new(),
            demangled: HashMap::new(),
        };
        tracks.write(&bar, &mut warnings)?;
    }
    sink.finish()?;
    Ok(warnings)
}

/// Viewers merge processes or threads that have one id, which those of different hosts may have.
#[derive(Default)]
struct Ids {
    taken: HashSet<u32>,
    made_up: u32,
}

impl Ids {
    fn like(&mut self, id: u32) -> u32 {
        if (1..FIRST_MADE_UP_ID).contains(&id) && self.taken.insert(id) {
            id
        } else {
            self.make_up()
        }
    }

    fn make_up(&mut self) -> u32 {
        self.made_up += 1;
        FIRST_MADE_UP_ID + self.made_up
    }
}

/// The tracks of one process.
struct Tracks<'a> {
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
}

impl Tracks<'_> {
    fn write(&mut self, bar: &ProgressBar, warnings: &mut Few<String>) -> io::Result<()> {
        let (process, mut with_commands) = (self.process, Vec::new());
        for (index, thread) in process.threads().iter().enumerate() {
            let (mut events, mut meter) = (process.events(index), Meter::new(bar, thread));
            while let Some(event) = events.next(process) {
                match event {
                    Event::Call(call) => self.call(thread.id, &call)?,
                    Event::Command(_) if with_commands.last() != Some(&index) => {
                        with_commands.push(index)
                    }
                    Event::Note(note) => warnings.insert(note.into_owned()),
                    _ => {}
                }
                meter.tick(&events);
            }
            while let Some(call) = events.unfinished(process) {
                self.call(thread.id, &call)?;
            }
            if let Some(cause) = events.damage() {
                warnings.insert(recording::damaged(&process.path, cause));
            }
        }
        // Any thread may have appended a command, so its arrow has to wait for all the calls.
        for index in with_commands {
            let mut events = process.events(index);
            while let Some(event) = events.next(process) {
                if let Event::Command(command) = event {
                    self.command(command)?;
                }
            }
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
                    self.ids.like(thread)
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

    fn call(&mut self, thread: u32, call: &Call<'_>) -> io::Result<()> {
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
                id: self.ids.make_up(),
            });
            self.sink.thread(
                tracks[lane],
                &format!("{device_name} {device:#x} queue {queue:#x}{more}"),
            )?;
        }
        Ok(tracks[lane])
    }

    fn command(&mut self, command: &Command) -> io::Result<()> {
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
