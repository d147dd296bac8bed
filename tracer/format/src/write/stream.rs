//! One thread's records.

mod metrics;
mod origins;
mod polls;

use std::ptr::with_exposed_provenance_mut;
use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Relaxed, Release};

use rustc_hash::FxHashMap;

use self::polls::PollRun;
pub use self::polls::{EnteredPoll, Poll};
use super::record::{Record, SHORT};
use super::{Arguments, ProcessFile};
use crate::guest::Mapping;
use crate::layout::{BLOCK, MAX_CHUNK, MAX_NAMES, MAX_TEXT, chunk, difference, put, record};
use crate::{Command, Fact, MetricGroup, Timing};

/// A record's kind and length.
const PREFIX: usize = 4;
/// The end of a call with no outputs. Each open call keeps this much free, so that it can always end.
const BARE_LEAVE: usize = PREFIX + 20;
/// With less room than this, the end of a call adds the next chunk. The wait for it is then in no call's time.
const AHEAD: usize = 256;
/// Larger inputs would fit in no chunk. The call is then recorded without them.
const MAX_INPUTS: usize = MAX_CHUNK - BLOCK;

/// The start of a command's record, which tells what the command is. A loop repeats it for each name.
#[derive(Debug, Default)]
struct Description {
    numbers: [u64; 15],
    encoded: Vec<u8>,
}

impl Description {
    #[inline(always)]
    fn encode(&mut self, numbers: [u64; 15]) -> &[u8] {
        if self.encoded.is_empty() || self.numbers != numbers {
            self.numbers = numbers;
            self.encoded.clear();
            put(&mut self.encoded, numbers);
        }
        &self.encoded
    }
}

/// Writes the records of one thread. Times must not go back.
#[derive(Debug)]
pub struct Stream {
    file: Arc<ProcessFile>,
    id: u32,
    thread: u32,
    chunk: Option<Mapping>,
    /// The address of the chunk, or 0.
    start: usize,
    chunks: u32,
    size: usize,
    used: usize,
    reserved: usize,
    /// The time of the last start or end of a call.
    time: u64,
    /// The handle that the next call may leave out.
    subject: Option<u64>,
    record: Vec<u8>,
    /// By the address of their text, which the `Arc` keeps from being used again.
    names: FxHashMap<usize, (Arc<str>, u64)>,
    /// The key and the index of the last command's device, which seldom changes.
    device_name: (usize, u64),
    /// That of the last command with each name, by the index of the name.
    descriptions: Vec<Description>,
    /// The group of the last values of metrics.
    group: Option<Arc<MetricGroup>>,
    polls: PollRun,
}

impl Stream {
    /// A stream for the thread with this id. It takes no room until it has a record.
    pub fn new(file: Arc<ProcessFile>, thread: u32) -> Self {
        let (id, record) = (file.streams.fetch_add(1, Relaxed), Vec::with_capacity(256));
        Self {
            file,
            id,
            thread,
            chunk: None,
            start: 0,
            chunks: 0,
            size: 0,
            used: 0,
            reserved: 0,
            time: 0,
            subject: None,
            record,
            names: FxHashMap::default(),
            device_name: (0, 0),
            descriptions: Vec::new(),
            group: None,
            polls: PollRun::default(),
        }
    }

    /// The file that it writes to.
    #[inline]
    pub fn file(&self) -> &Arc<ProcessFile> {
        &self.file
    }

    /// Records the start of a call, or counts it as dropped. If this gives `true`, `leave` must follow.
    #[inline]
    pub fn enter(
        &mut self,
        function: usize,
        time: u64,
        inputs: impl FnOnce(&mut Arguments<'_>),
    ) -> bool {
        self.enter_on(function, time, None, inputs)
    }

    /// As [`enter`](Self::enter). `subject` is the first parameter, if that is a handle, and `inputs`
    /// then gives the others. Programs make runs of calls on one handle, and it is stored once for each.
    #[inline(always)]
    pub fn enter_on(
        &mut self,
        function: usize,
        time: u64,
        subject: Option<u64>,
        inputs: impl FnOnce(&mut Arguments<'_>),
    ) -> bool {
        let (kind, subject) = match subject {
            None => (record::ENTER, None),
            same if same == self.subject => (record::ENTER_AGAIN, None),
            other => {
                self.subject = other;
                (record::ENTER_ON, other)
            }
        };
        let keep = self.reserved + BARE_LEAVE;
        if !self.call(
            kind,
            time,
            function as u64,
            keep,
            #[inline(always)]
            |to| {
                if let Some(handle) = subject {
                    to.bare(handle);
                }
                inputs(to);
            },
        ) {
            self.file.count_dropped();
            return false;
        }
        self.reserved = keep;
        true
    }

    /// Records the end of the innermost call. `outputs` may give nothing for a call that has failed.
    #[inline(always)]
    pub fn leave(&mut self, time: u64, result: u64, outputs: impl FnOnce(&mut Arguments<'_>)) {
        self.reserved = self.reserved.saturating_sub(BARE_LEAVE);
        self.call(record::LEAVE, time, result, self.reserved, outputs);
    }

    /// Appends the start or the end of a call, if that leaves `keep` bytes free.
    #[inline(always)]
    fn call(
        &mut self,
        kind: u8,
        time: u64,
        number: u64,
        keep: usize,
        values: impl FnOnce(&mut Arguments<'_>),
    ) -> bool {
        let (start, used) = (with_exposed_provenance_mut::<u8>(self.start), self.used);
        let window = start.wrapping_add(used + 2);
        let ahead = if kind == record::LEAVE { AHEAD } else { 0 };
        let mut to = Arguments(if used + PREFIX + SHORT + keep + ahead <= self.size {
            // SAFETY: the window is in the chunk, beyond its records, and no other thread writes there.
            unsafe { Record::in_window(window, &mut self.record) }
        } else {
            if self.chunk.is_none() {
                self.time = time;
            }
            Record::in_vector(&mut self.record)
        });
        let time = time.max(self.time);
        to.0.number(time - self.time);
        to.0.number(number);
        let bare = to.0.len();
        values(&mut to);
        let Some(length) = to.0.finish(window) else {
            return self.commit_call(kind, time, bare, keep);
        };
        self.time = time;
        // SAFETY: the record is in the window.
        unsafe { self.publish_short(start, used, kind, length) };
        true
    }

    /// A call may lose its values: those that no chunk could hold, or any rather than its end.
    #[inline(never)]
    fn commit_call(&mut self, kind: u8, time: u64, bare: usize, keep: usize) -> bool {
        // The record may lose its subject here, or start a chunk, which should not need the one before.
        self.subject = None;
        let is_written = self.commit(kind, keep)
            || (kind == record::LEAVE || self.record.len() > MAX_INPUTS) && {
                self.record.truncate(bare);
                self.commit(kind, keep)
            };
        if is_written {
            self.time = time;
        }
        if kind == record::LEAVE && self.used + keep + AHEAD > self.size {
            self.prepare(time);
        }
        is_written
    }

    /// Moves to a new chunk before a record needs it, if there is room. No later record is before `time`.
    #[cold]
    pub fn prepare(&mut self, time: u64) {
        if self.chunk.is_none() {
            self.time = time;
        }
        let size = (self.size * 2).clamp(BLOCK, MAX_CHUNK);
        if self.reserved + AHEAD <= size / 2
            && !self.file.is_refusing()
            && let Some(map) = self.file.add_spare_chunk(size, &self.chunk_header(size))
        {
            self.move_to(map);
        }
    }

    /// Gives a record that was encoded in its place its kind and length, and makes it part of the file.
    ///
    /// # Safety
    ///
    /// `start` must be that of the chunk, which must hold the record's content two bytes after `used`.
    #[inline(always)]
    unsafe fn publish_short(&mut self, start: *mut u8, used: usize, kind: u8, length: usize) {
        // SAFETY: the caller's promise.
        unsafe {
            start
                .add(used)
                .cast::<[u8; 2]>()
                .write([kind, length as u8]);
            self.publish(start, used + 2 + length);
        }
    }

    /// Makes the records up to `used` part of the file.
    ///
    /// # Safety
    ///
    /// `start` must be that of the chunk.
    #[inline]
    unsafe fn publish(&mut self, start: *mut u8, used: usize) {
        self.used = used;
        // SAFETY: the place is aligned, in the chunk's header, and only used through atomics.
        unsafe { AtomicU32::from_ptr(start.add(chunk::USED).cast()) }
            .store((used as u32).to_le(), Release);
    }

    /// Records a device's command. One that finds no room stays among those that were only submitted.
    pub fn command(&mut self, command: &Command) {
        if self.chunk.is_none() {
            self.time = command.append_ns;
        }
        self.make_room_for_names(3);
        let outcome = match &command.timing {
            Timing::Timed { .. } => Some(0),
            Timing::Untimed { reason } => self.name(reason).map(|index| index + 1),
        };
        let key = command.device_name.as_ptr().addr();
        let device_name = match self.device_name {
            (known, index) if known == key => Some(index),
            _ => self.name(&command.device_name),
        };
        let (Some(outcome), Some(name), Some(device_name)) =
            (outcome, self.name(&command.name), device_name)
        else {
            return;
        };
        self.device_name = (key, device_name);
        let ([x, y, z], [width, height, depth]) = (command.groups, command.group_size);
        let description = self.descriptions[name as usize].encode([
            outcome,
            name,
            command.kind as u64,
            command.function as u64,
            command.device,
            device_name,
            command.queue,
            command.bytes,
            command.thread.into(),
            x.into(),
            y.into(),
            z.into(),
            width.into(),
            height.into(),
            depth.into(),
        ]);
        let (start, used) = (with_exposed_provenance_mut::<u8>(self.start), self.used);
        let window = start.wrapping_add(used + 2);
        let mut to = if used + PREFIX + SHORT + self.reserved <= self.size {
            // SAFETY: the window is in the chunk, beyond its records, and no other thread writes there.
            unsafe { Record::in_window(window, &mut self.record) }
        } else {
            Record::in_vector(&mut self.record)
        };
        to.bytes(description);
        let append = difference(command.append_ns, self.time);
        let submit = difference(command.submit_ns, command.append_ns);
        to.numbers([append, command.append_duration_ns, submit]);
        if let Timing::Timed { start_ns, end_ns } = command.timing {
            let start = difference(start_ns, command.submit_ns);
            to.numbers([start, end_ns.saturating_sub(start_ns)]);
        }
        match to.finish(window) {
            // SAFETY: the record is in the window.
            Some(length) => unsafe { self.publish_short(start, used, record::COMMAND, length) },
            None => _ = self.commit(record::COMMAND, self.reserved),
        }
    }

    /// Records something that a reader should be told.
    pub fn note(&mut self, text: &str) {
        self.record.clear();
        self.record.extend(text.bytes().take(MAX_TEXT));
        self.commit(record::NOTE, self.reserved);
    }

    /// Records what has been found out about a device, a kernel or the thread.
    pub fn fact(&mut self, fact: &Fact) {
        self.record.clear();
        if serde_json::to_writer(&mut self.record, fact).is_ok() {
            self.commit(record::FACT, self.reserved);
        }
    }

    /// When its last call that has a record of its own started or ended.
    pub fn last_call_ns(&self) -> u64 {
        self.time
    }

    /// Starts the table of names anew, unless it can take this many more.
    #[inline]
    fn make_room_for_names(&mut self, names: usize) {
        if self.names.len() + names > MAX_NAMES {
            self.names.clear();
            self.device_name = (0, 0);
        }
    }

    /// The index of a name, which is recorded on its first use.
    #[inline]
    fn name(&mut self, name: &Arc<str>) -> Option<u64> {
        let known = self.names.get(&name.as_ptr().addr());
        known.map(|it| it.1).or_else(|| self.add_name(name))
    }

    #[cold]
    fn add_name(&mut self, name: &Arc<str>) -> Option<u64> {
        let (key, index) = (name.as_ptr().addr(), self.names.len() as u64);
        self.descriptions
            .resize_with(self.names.len() + 1, Description::default);
        self.record.clear();
        put(&mut self.record, [index]);
        self.record.extend(name.bytes().take(MAX_TEXT));
        self.commit(record::NAME, self.reserved)
            .then(|| self.names.insert(key, (Arc::clone(name), index)))?;
        Some(index)
    }

    /// Appends the record, if that leaves `keep` bytes free.
    #[inline]
    fn commit(&mut self, kind: u8, keep: usize) -> bool {
        let length = self.record.len();
        let needed = PREFIX + length + keep;
        if self.used + needed > self.size && !self.grow(needed) {
            return false;
        }
        let Some(map) = &self.chunk else { return false };
        // SAFETY: the chunk has room for the prefix and the record, and no other thread writes to it.
        // A length is below `MAX_CHUNK`, and so takes at most three bytes.
        unsafe {
            let start = map.start();
            let (mut at, mut rest) = (start.add(self.used + 1), length);
            at.sub(1).write(kind);
            while rest >= 0x80 {
                at.write(rest as u8 | 0x80);
                (at, rest) = (at.add(1), rest >> 7);
            }
            at.write(rest as u8);
            at.add(1)
                .copy_from_nonoverlapping(self.record.as_ptr(), length);
            self.publish(start, at.offset_from_unsigned(start) + 1 + length);
        }
        true
    }

    /// Moves to a new chunk. They double, so that a thread with few calls takes little room.
    #[cold]
    fn grow(&mut self, needed: usize) -> bool {
        let least = (chunk::RECORDS + needed).next_multiple_of(BLOCK);
        if least > MAX_CHUNK || self.file.is_refusing() {
            return false;
        }
        let wanted = (self.size * 2).clamp(least, MAX_CHUNK);
        let Some(map) = self
            .file
            .add_chunk(wanted, least, |size| self.chunk_header(size))
        else {
            return false;
        };
        self.move_to(map);
        true
    }

    fn chunk_header(&self, size: usize) -> [u8; chunk::RECORDS] {
        let words = [size as u32, chunk::RECORDS as u32, self.id].map(u32::to_le_bytes);
        let parts: [&[u8]; 5] = [
            chunk::MAGIC,
            words.as_flattened(),
            &self.time.to_le_bytes(),
            &self.thread.to_le_bytes(),
            &self.chunks.to_le_bytes(),
        ];
        // Not on the heap, so that a steady loop allocates nothing at all.
        let mut start = [0; chunk::RECORDS];
        let bytes = parts.into_iter().flatten();
        start.iter_mut().zip(bytes).for_each(|(to, it)| *to = *it);
        start
    }

    fn move_to(&mut self, map: Mapping) {
        (self.size, self.used) = (map.len(), chunk::RECORDS);
        self.start = map.start().expose_provenance();
        (self.chunk, self.chunks) = (Some(map), self.chunks.wrapping_add(1));
    }
}
