//! The records of one thread, one chunk in memory at a time.

mod spans;

use std::borrow::Cow;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use super::commands::read_command;
use super::metrics::MetricReader;
use super::origins::{self, StackReader};
use super::polls::PollReader;
use super::{Call, End, Process};
use crate::layout::{Cursor, MAX_NAMES, MAX_TEXT, chunk, record, u32_at, u64_at};
use crate::{Command, CommandKind, Fact, MetricEvent, RangeEvent, Schema, Site};

/// Calls within calls. The recorder sees at most eight.
const MAX_OPEN: usize = 64;

/// What a thread has recorded. Calls come in the order in which they ended.
#[derive(Debug)]
#[non_exhaustive]
pub enum Event<'a> {
    /// A call.
    Call(Call<'a>),
    /// A device's command. It need not be this thread that appended it.
    Command(&'a Command),
    /// Something that the recorder wants a reader to be told.
    Note(Cow<'a, str>),
    /// Hardware metrics, or what is needed to place them.
    Metric(&'a MetricEvent),
    /// The execution of a barrier. Barriers are not among the [submitted](Process::submitted) commands.
    Barrier(&'a Command),
    /// What the recorder has found out about a device, a kernel or the thread.
    #[doc(hidden)]
    Fact(&'a Fact),
    /// Where the thread's next calls come from.
    #[doc(hidden)]
    Site(&'a Site),
    /// The program has marked a range or a moment.
    #[doc(hidden)]
    Range(&'a RangeEvent),
}

/// A call that has started.
#[derive(Debug)]
struct Open {
    function: usize,
    start_ns: u64,
    subject: Option<u64>,
    /// Where its inputs are in the buffer.
    inputs: Range<usize>,
}

/// What a record gave, as places in the reader.
enum Found {
    Nothing,
    Call(Open, End, Range<usize>),
    Command,
    Note(Range<usize>),
    Metric,
    Polls,
    Fact,
    Site,
    Range,
}

/// Reads a thread's records. See [`Process::events`].
#[derive(Debug)]
pub struct Events {
    /// The serial number of its process.
    process: u64,
    thread: usize,
    /// The current chunk, and how much of it has been loaded.
    chunk: usize,
    loaded: usize,
    /// Where the current chunk is in the file.
    offset: u64,
    /// The sequence number that the next chunk should have.
    sequence: u32,
    /// The size of the chunks before it.
    passed: u64,
    /// The inputs of the open calls, and then the records that were loaded last.
    buffer: Vec<u8>,
    position: usize,
    time: u64,
    /// The handle that a call may have left out.
    subject: Option<u64>,
    open: Vec<Open>,
    names: Vec<Arc<str>>,
    command: Command,
    skips_commands: bool,
    metrics: MetricReader,
    polls: PollReader,
    stacks: StackReader,
    fact: Option<Fact>,
    range: Option<RangeEvent>,
    damage: Option<String>,
}

impl Events {
    pub(super) fn new(process: u64, thread: usize) -> Self {
        Self {
            process,
            thread,
            chunk: 0,
            loaded: 0,
            offset: 0,
            sequence: 0,
            passed: 0,
            buffer: Vec::new(),
            position: 0,
            time: 0,
            subject: None,
            open: Vec::new(),
            names: Vec::new(),
            command: Command::default(),
            skips_commands: false,
            metrics: MetricReader::default(),
            polls: PollReader::default(),
            stacks: StackReader::default(),
            fact: None,
            range: None,
            damage: None,
        }
    }

    /// Has it give a run of identical polls as one call with [`Call::polls`].
    ///
    /// Otherwise each poll is a call. Their number and their total time are exact, and they are spread evenly over the run.
    #[doc(hidden)]
    pub fn folded(mut self) -> Self {
        self.polls.keep_folded();
        self
    }

    /// Has it pass over commands and barriers, which is quicker than decoding them.
    #[doc(hidden)]
    pub fn without_commands(mut self) -> Self {
        self.skips_commands = true;
        self
    }

    /// The next event. After `None`, more may come if the process is still running.
    ///
    /// # Panics
    ///
    /// If `process` is not the one that gave this reader.
    #[inline(always)]
    pub fn next<'a>(&'a mut self, process: &'a Process) -> Option<Event<'a>> {
        self.check(process);
        loop {
            if self.position == self.buffer.len() {
                self.load(process)?;
            }
            match self.record(&process.schema) {
                Some(Found::Nothing) => {}
                Some(Found::Call(open, end, outputs)) => {
                    return Some(Event::Call(self.call(process, open, Some(end), outputs)));
                }
                Some(Found::Command) if self.command.kind == CommandKind::Barrier => {
                    return Some(Event::Barrier(&self.command));
                }
                Some(Found::Command) => return Some(Event::Command(&self.command)),
                Some(Found::Polls) => {
                    let call = self.polls.call(&process.schema, self.stacks.site());
                    return Some(Event::Call(call));
                }
                Some(Found::Fact) => return self.fact.as_ref().map(Event::Fact),
                Some(Found::Site) => return Some(Event::Site(self.stacks.site())),
                Some(Found::Range) => return self.range.as_ref().map(Event::Range),
                Some(Found::Note(text)) => {
                    return Some(Event::Note(String::from_utf8_lossy(&self.buffer[text])));
                }
                Some(Found::Metric) => return self.metrics.event().map(Event::Metric),
                None => self.skip_damage("has a broken record"),
            }
        }
    }

    /// Once [`next`](Self::next) has given `None`: each call that never ended, the innermost first.
    ///
    /// # Panics
    ///
    /// As `next` does.
    pub fn unfinished<'a>(&'a mut self, process: &'a Process) -> Option<Call<'a>> {
        self.check(process);
        if self.polls.take_unfinished(self.loaded_end()) {
            return Some(self.polls.call(&process.schema, self.stacks.site()));
        }
        let open = self.open.pop()?;
        Some(self.call(process, open, None, 0..0))
    }

    /// Where in the file the records end that have been loaded.
    fn loaded_end(&self) -> u64 {
        self.offset + self.loaded as u64
    }

    #[inline]
    fn check(&self, process: &Process) {
        assert!(
            self.process == process.serial,
            "the reader is another process's"
        );
    }

    /// How many of the thread's [`bytes`](crate::Thread::bytes) lie behind it, to show progress.
    #[doc(hidden)]
    pub fn bytes_passed(&self) -> u64 {
        self.passed
    }

    /// The first thing that was wrong with the records so far. The rest of that chunk was passed over.
    pub fn damage(&self) -> Option<&str> {
        self.damage.as_deref()
    }

    #[inline]
    fn call<'a>(
        &'a self,
        process: &'a Process,
        open: Open,
        end: Option<End>,
        outputs: Range<usize>,
    ) -> Call<'a> {
        let (inputs, outputs) = (&self.buffer[open.inputs], &self.buffer[outputs]);
        Call {
            function: open.function,
            start_ns: open.start_ns,
            end,
            polls: None,
            site: self.stacks.site(),
            schema: &process.schema,
            subject: open.subject,
            inputs,
            outputs,
        }
    }

    #[cold]
    fn note_damage(&mut self, what: &str) {
        self.damage
            .get_or_insert_with(|| format!("the chunk at byte {} {what}", self.offset));
    }

    /// Forgets the open calls too, or the end of some later call would be taken for theirs.
    #[cold]
    fn skip_damage(&mut self, what: &str) {
        self.note_damage(what);
        self.position = self.buffer.len();
        self.open.clear();
        self.metrics.forget_group();
        self.stacks.forget_site();
        self.subject = None;
    }

    /// Loads records that have not been read, if there are any.
    #[inline(never)]
    fn load(&mut self, process: &Process) -> Option<()> {
        let mut kept = 0;
        for open in &mut self.open {
            self.buffer.copy_within(open.inputs.clone(), kept);
            open.inputs = kept..kept + open.inputs.len();
            kept = open.inputs.end;
        }
        self.buffer.truncate(kept);
        self.position = kept;

        let chunks = &process.threads[self.thread].chunks;
        loop {
            let (&(offset, size), mut start) = (chunks.get(self.chunk)?, [0; chunk::RECORDS]);
            let _ = process.file.read_at(&mut start, offset);
            if self.loaded == 0 {
                self.offset = offset;
                (self.loaded, self.time) = (chunk::RECORDS, u64_at(&start, chunk::TIME));
                let sequence = u32_at(&start, chunk::SEQUENCE);
                if sequence != self.sequence {
                    self.skip_damage("follows one that is lost");
                }
                self.sequence = sequence.wrapping_add(1);
            }
            let used = u32_at(&start, chunk::USED) as usize;
            let is_last = used == self.loaded && self.chunk + 1 == chunks.len();
            self.loaded -= (self.polls).bytes_to_reread(&process.file, self.loaded_end(), is_last);
            if !(chunk::RECORDS..=size).contains(&used) {
                self.skip_damage("has a wrong length");
            } else if used > self.loaded {
                self.buffer.resize(kept + used - self.loaded, 0);
                // A file that was cut short gives less, and then its last record is broken.
                let read = process
                    .file
                    .read_at(&mut self.buffer[kept..], offset + self.loaded as u64)
                    .unwrap_or(0);
                self.buffer.truncate(kept + read);
                if self.loaded + read < used {
                    self.note_damage("is cut short");
                }
                self.loaded = used;
                if read > 0 {
                    return Some(());
                }
            }
            if self.chunk + 1 == chunks.len() {
                // A thread that has finished needs no buffer while the others are read.
                self.buffer.shrink_to_fit();
                return None;
            }
            self.passed += size as u64;
            (self.chunk, self.loaded) = (self.chunk + 1, 0);
        }
    }

    #[inline(always)]
    fn record(&mut self, schema: &Schema) -> Option<Found> {
        let start = self.position;
        let mut rest = Cursor(&self.buffer[start..]);
        let (kind, mut content) = (rest.byte()?, Cursor(rest.bytes()?));
        self.position = self.buffer.len() - rest.0.len();
        let end = self.position;
        let left = |content: Cursor<'_>| end - content.0.len()..end;
        match kind {
            record::ENTER | record::ENTER_ON | record::ENTER_AGAIN => {
                self.time = self.time.checked_add(content.number()?)?;
                let function = content.index().filter(|&index| {
                    index < schema.functions.len() && self.open.len() < MAX_OPEN
                })?;
                if kind == record::ENTER_ON {
                    self.subject = content.number();
                }
                let subject = self.subject.filter(|_| kind != record::ENTER);
                // With its first value lost, the others would be misread.
                if kind != record::ENTER && subject.is_none() {
                    content.0 = &[];
                }
                let open = Open {
                    function,
                    start_ns: self.time,
                    subject,
                    inputs: left(content),
                };
                // Mostly its end comes next.
                if rest.byte() == Some(record::LEAVE)
                    && let Some(content) = rest.bytes()
                {
                    self.position = self.buffer.len() - rest.0.len();
                    return end_call(Some(open), Cursor(content), self.position, &mut self.time);
                }
                self.open.push(open);
                Some(Found::Nothing)
            }
            record::LEAVE => end_call(self.open.pop(), content, end, &mut self.time),
            record::COMMAND if self.skips_commands => Some(Found::Nothing),
            record::COMMAND => {
                read_command(&mut self.command, content, &self.names, self.time)?;
                (self.command.function < schema.functions.len()).then_some(Found::Command)
            }
            record::NAME => {
                let index = content.index().filter(|&index| index < MAX_NAMES)?;
                self.names
                    .resize_with(self.names.len().max(index + 1), || "?".into());
                (content.0.len() <= MAX_TEXT).then_some(())?;
                self.names[index] = String::from_utf8_lossy(content.0).into();
                Some(Found::Nothing)
            }
            record::NOTE => Some(Found::Note(left(content))),
            record::METRIC_GROUP..=record::CODE => {
                self.metrics.read(kind, content, &self.names, self.time)?;
                Some(
                    self.metrics
                        .event()
                        .map_or(Found::Nothing, |_| Found::Metric),
                )
            }
            0 => None,
            _ => self.rare_record(schema, kind, start, left(content)),
        }
    }

    /// Reads a record that starts at `start` in the buffer. It is apart, to keep the loop over calls short.
    #[inline(never)]
    fn rare_record(
        &mut self,
        schema: &Schema,
        kind: u8,
        start: usize,
        content: Range<usize>,
    ) -> Option<Found> {
        let (after, bytes) = (self.buffer.len() - content.end, &self.buffer[content]);
        let found = match kind {
            record::POLLS => {
                let place = (self.loaded_end() - after as u64, self.position - start);
                if !self.polls.read(bytes, place, self.time, schema)? {
                    return Some(Found::Nothing);
                }
                if self.polls.has_more() {
                    self.position = start;
                }
                Found::Polls
            }
            record::FACT => {
                // A newer recorder may know more kinds of fact.
                self.fact = serde_json::from_slice(bytes).ok();
                self.fact.as_ref().map_or(Found::Nothing, |_| Found::Fact)
            }
            record::MODULE => self
                .stacks
                .read_module(Cursor(bytes))
                .map(|()| Found::Nothing)?,
            record::STACK => self
                .stacks
                .read_stack(Cursor(bytes))
                .map(|()| Found::Nothing)?,
            record::SITE => self
                .stacks
                .read_site(Cursor(bytes), self.time)
                .map(|()| Found::Site)?,
            record::RANGE => {
                self.range = Some(origins::read_range(Cursor(bytes), &self.names, self.time)?);
                Found::Range
            }
            _ => Found::Nothing,
        };
        Some(found)
    }
}

/// Reads the end of a call, from a record that ends at `position` in the buffer.
#[inline(always)]
fn end_call(
    open: Option<Open>,
    mut content: Cursor<'_>,
    position: usize,
    time: &mut u64,
) -> Option<Found> {
    *time = time.checked_add(content.number()?)?;
    let result = content.number()?;
    // Its start was in a part that is lost.
    let Some(open) = open else {
        return Some(Found::Nothing);
    };
    let time_ns = open.start_ns.max(*time);
    Some(Found::Call(
        open,
        End { time_ns, result },
        position - content.0.len()..position,
    ))
}
