//! Folding a run of identical polls into one record.
//!
//! The first few polls of a run are ordinary calls. Then a record of polls is appended, and is
//! updated in place for as long as nothing follows it. So a crash loses no finished poll.

use std::ptr::with_exposed_provenance_mut;

use super::Stream;
use crate::layout::{difference, polls, put, record};

/// How many polls of a run get records of their own.
const UNFOLDED: u32 = 4;
/// A longer time between two polls ends a run, so that the timeline shows it.
const MAX_GAP_NS: u64 = 1_000_000;

/// A call that takes a handle and perhaps a timeout, and has no outputs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Poll {
    /// The index of its function.
    pub function: usize,
    /// Its first argument.
    pub handle: u64,
    /// Its second argument, if it has one.
    pub timeout: Option<u64>,
}

/// A poll between its start and its end.
#[derive(Clone, Copy, Debug)]
pub struct EnteredPoll {
    poll: Poll,
    start_ns: u64,
    /// Whether it belongs to the run that the stream ended with when it started.
    repeats: bool,
    /// Whether it has no record of its own.
    is_folded: bool,
}

/// The thread's last run.
#[derive(Debug, Default)]
pub(super) struct PollRun {
    poll: Poll,
    result: u64,
    unfolded: u32,
    /// The stream's position after the run's last record.
    position: (u32, usize),
    end_ns: u64,
    /// Where the words of its record of polls are in the chunk, or 0.
    words: usize,
    count: u64,
    total_ns: u64,
    min_ns: u64,
    max_ns: u64,
}

impl Stream {
    /// As [`enter`](Self::enter). If it gives something, [`leave_poll`](Self::leave_poll) must follow.
    #[inline(always)]
    pub fn enter_poll(&mut self, poll: Poll, start_ns: u64) -> Option<EnteredPoll> {
        let run = &self.polls;
        let repeats = self.ends_with_run()
            && run.poll == poll
            && start_ns.saturating_sub(run.end_ns) <= MAX_GAP_NS;
        let is_folded = repeats && run.unfolded >= UNFOLDED && self.fold(start_ns);
        (is_folded || self.enter_unfolded(poll, start_ns)).then_some(EnteredPoll {
            poll,
            start_ns,
            repeats,
            is_folded,
        })
    }

    /// Ends a poll. With `may_repeat`, the next identical poll that has this result joins it in a run.
    #[inline(always)]
    pub fn leave_poll(&mut self, entered: EnteredPoll, end_ns: u64, result: u64, may_repeat: bool) {
        let is_same = entered.repeats && self.polls.result == result;
        if entered.is_folded && self.end_folded(entered, end_ns, is_same) {
            return;
        }
        self.leave(end_ns, result, |_| {});
        if may_repeat {
            let run = &mut self.polls;
            run.unfolded = if is_same {
                run.unfolded.saturating_add(1)
            } else {
                1
            };
            (run.poll, run.result, run.end_ns) = (entered.poll, result, end_ns);
            (run.position, run.words) = ((self.chunks, self.used), 0);
        }
    }

    #[inline(always)]
    fn ends_with_run(&self) -> bool {
        self.polls.position == (self.chunks, self.used)
    }

    #[inline(always)]
    fn enter_unfolded(&mut self, poll: Poll, start_ns: u64) -> bool {
        self.enter_on(
            poll.function,
            start_ns,
            Some(poll.handle),
            #[inline(always)]
            |to| {
                if let Some(timeout) = poll.timeout {
                    to.bare(timeout);
                }
            },
        )
    }

    /// Marks a poll as in progress in the run's record, which it appends if need be. It fails if there is no room.
    fn fold(&mut self, start_ns: u64) -> bool {
        if self.polls.words == 0 || self.polls.count == polls::MAX_COUNT {
            let PollRun { poll, result, .. } = self.polls;
            self.record.clear();
            self.record.resize(8 * polls::WORDS, 0);
            let start = difference(start_ns, self.time);
            put(
                &mut self.record,
                [start, poll.function as u64, result, poll.handle],
            );
            if let Some(timeout) = poll.timeout {
                put(&mut self.record, [timeout]);
            }
            if !self.commit(record::POLLS, self.reserved) {
                return false;
            }
            let run = &mut self.polls;
            (run.position, run.words) = ((self.chunks, self.used), self.used - self.record.len());
            (run.count, run.total_ns, run.min_ns, run.max_ns) = (0, 0, u64::MAX, 0);
        }
        self.store(polls::ENTERED, start_ns);
        true
    }

    /// Counts a folded poll in its run, or else starts a record of its own. It tells whether the poll is done with.
    fn end_folded(&mut self, entered: EnteredPoll, end_ns: u64, is_same: bool) -> bool {
        if !is_same || !self.ends_with_run() {
            self.store(polls::ENTERED, 0);
            return !self.enter_unfolded(entered.poll, entered.start_ns);
        }
        let (run, duration_ns) = (&mut self.polls, end_ns.saturating_sub(entered.start_ns));
        run.count += 1;
        run.total_ns = run.total_ns.saturating_add(duration_ns);
        (run.min_ns, run.max_ns) = (run.min_ns.min(duration_ns), run.max_ns.max(duration_ns));
        run.end_ns = end_ns;
        let words = [
            (polls::TOTAL, run.total_ns),
            (polls::MIN, run.min_ns),
            (polls::MAX, run.max_ns),
            (polls::END, end_ns),
            (polls::COUNT, run.count),
            (polls::ENTERED, 0),
        ];
        for (word, value) in words {
            self.store(word, value);
        }
        true
    }

    /// Changes a word of the run's record, if that is the stream's last.
    #[inline(always)]
    fn store(&mut self, word: usize, value: u64) {
        #[repr(C, packed)]
        struct Unaligned(u64);
        if self.polls.words != 0 && word < polls::WORDS && self.ends_with_run() {
            let at =
                with_exposed_provenance_mut::<Unaligned>(self.start + self.polls.words + 8 * word);
            // SAFETY: the record is in the current chunk, and no other thread writes there.
            // Volatile writes keep their order, which a crash between two of them would show.
            unsafe { at.write_volatile(Unaligned(value.to_le())) };
        }
    }
}
