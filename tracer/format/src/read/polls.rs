//! The record of a run of identical polls.
//!
//! It is the one record that changes: it counts further polls for as long as it is its thread's
//! last. So the reader remembers how much of it has been given, and looks at it again before it goes on.

use std::fs::File;
use std::os::unix::fs::FileExt;

use super::{Call, End};
use crate::layout::{Cursor, polls};
use crate::{Schema, Site};

/// The polls that one [`Call`] stands for. That lasts from the start of the first to the end of the last.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[doc(hidden)]
pub struct Polls {
    /// How many there were.
    pub count: u64,
    /// The time inside all of them.
    pub total_ns: u64,
    /// The shortest.
    pub min_ns: u64,
    /// The longest.
    pub max_ns: u64,
}

/// The last record of polls, and the call that was last made from it.
#[derive(Debug, Default)]
pub(super) struct PollReader {
    is_folded: bool,
    /// Where in the file the record ends, its whole length, and that of its content.
    end: u64,
    length: usize,
    content: usize,
    /// Whether it was read since the reader last came to the end of the thread.
    is_fresh: bool,
    /// Whether a second look is due. One that finds no more polls is the last.
    may_grow: bool,
    recorded: Polls,
    entered_ns: u64,
    /// The polls that have been given, their time, and the end of the last.
    given: u64,
    given_ns: u64,
    given_until_ns: u64,

    function: usize,
    subject: u64,
    inputs: Vec<u8>,
    start_ns: u64,
    ending: Option<End>,
    polls: Polls,
}

impl PollReader {
    pub(super) fn keep_folded(&mut self) {
        self.is_folded = true;
    }

    /// Reads the record that ends at `end`, and tells whether it has a [`call`](Self::call) to give.
    ///
    /// It gives `None` if the record is broken.
    pub(super) fn read(
        &mut self,
        bytes: &[u8],
        (end, length): (u64, usize),
        time: u64,
        schema: &Schema,
    ) -> Option<bool> {
        let (words, rest) = bytes.split_at_checked(8 * polls::WORDS)?;
        let word = |index: usize| u64::from_le_bytes(words.as_chunks().0[index]);
        let mut rest = Cursor(rest);
        let (start_ns, function) = (rest.time(time)?, rest.index()?);
        let (result, subject) = (rest.number()?, rest.number()?);
        if function >= schema.functions.len() || word(polls::COUNT) > polls::MAX_COUNT {
            return None;
        }
        let is_new = self.end != end;
        if is_new {
            (self.end, self.length, self.content) = (end, length, bytes.len());
            (self.given, self.given_ns, self.given_until_ns) = (0, 0, start_ns);
            (self.function, self.subject, self.inputs) = (function, subject, rest.0.to_vec());
        }
        self.recorded = Polls {
            count: word(polls::COUNT),
            total_ns: word(polls::TOTAL),
            min_ns: word(polls::MIN),
            max_ns: word(polls::MAX),
        };
        (self.entered_ns, self.is_fresh) = (word(polls::ENTERED), true);
        self.may_grow = is_new || self.has_more();
        if !self.has_more() {
            return Some(false);
        }

        let left = self.recorded.count - self.given;
        let span_ns = word(polls::END).saturating_sub(self.given_until_ns);
        let total_ns = self.recorded.total_ns.saturating_sub(self.given_ns);
        let (count, span_ns, total_ns) = match self.is_folded {
            true => (left, span_ns, total_ns.min(span_ns)),
            false => (1, span_ns / left, total_ns.min(span_ns) / left),
        };
        self.polls = Polls {
            count,
            total_ns,
            ..self.recorded
        };
        self.start_ns = self.given_until_ns;
        let time_ns = self.start_ns + if self.is_folded { span_ns } else { total_ns };
        self.ending = Some(End { time_ns, result });
        self.given += count;
        self.given_ns += total_ns;
        self.given_until_ns += span_ns;
        Some(true)
    }

    /// Whether the record has polls that have not been given.
    pub(super) fn has_more(&self) -> bool {
        self.given < self.recorded.count
    }

    /// The record's length, if it ends the records that are loaded and has counted more polls since. Otherwise 0.
    ///
    /// While it `is_last` in its thread it may never stop counting, so it is read only once in each pass.
    pub(super) fn bytes_to_reread(&mut self, file: &File, loaded_end: u64, is_last: bool) -> usize {
        let is_fresh = std::mem::take(&mut self.is_fresh);
        if self.end != loaded_end || !self.may_grow || (is_last && is_fresh) {
            return 0;
        }
        let mut count = [0; 8];
        let _ = file.read_at(&mut count, self.end - self.content as u64);
        if u64::from_le_bytes(count) <= self.given {
            return 0;
        }
        self.may_grow = false;
        self.length
    }

    /// Tells whether the record ends the thread with a poll in progress, which is then the [`call`](Self::call).
    pub(super) fn take_unfinished(&mut self, loaded_end: u64) -> bool {
        let entered_ns = std::mem::take(&mut self.entered_ns);
        (self.start_ns, self.ending) = (entered_ns, None);
        self.end == loaded_end && entered_ns != 0
    }

    pub(super) fn call<'a>(&'a self, schema: &'a Schema, site: &'a Site) -> Call<'a> {
        Call {
            function: self.function,
            start_ns: self.start_ns,
            end: self.ending,
            polls: (self.is_folded && self.ending.is_some()).then_some(&self.polls),
            site,
            schema,
            subject: Some(self.subject),
            inputs: &self.inputs,
            outputs: &[],
        }
    }
}
