//! A stream runs one command at a time.
//!
//! Each queue that has work has a main stream. When a command that overlaps reaches the front of the
//! main stream, it moves to a side stream of its own.

use std::collections::VecDeque;
use std::sync::Arc;

use super::clock::Clock;
use super::signal::Signal;
use super::work::{Action, Order, Work};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct StreamId {
    /// The address of the handle of a queue or an immediate command list.
    pub(super) queue: usize,
    /// The number of a side stream, from 1. The main stream has 0.
    pub(super) side: u64,
}

impl StreamId {
    pub(super) fn main(queue: usize) -> Self {
        Self { queue, side: 0 }
    }

    pub(super) fn is_main(self) -> bool {
        self.side == 0
    }
}

/// A command that has been submitted and has not ended.
pub(super) struct Pending {
    pub(super) work: Work,
    submitted: u64,
}

impl Pending {
    pub(super) fn new(work: Work, submitted: u64) -> Self {
        Self { work, submitted }
    }
}

/// How far the first command of a stream has come.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    NotStarted,
    /// It waits for a signal, and the engine has noted which.
    Blocked,
    Started {
        start: u64,
        end: u64,
    },
    /// Its time is over, and the program's own code in it is due or has run.
    Called {
        start: u64,
        end: u64,
    },
}

/// What came of trying to start a stream's first command.
pub(super) enum Attempt {
    /// It has none, the command has started before, or it waits for side streams.
    Nothing,
    Blocked(Arc<Signal>),
    Started {
        end: u64,
    },
}

/// The side streams of a main stream.
#[derive(Default)]
struct Sides {
    alive: usize,
    /// How many of those will end a command with no help from the program.
    moving: usize,
    /// When the latest of the others ended.
    ended_at: u64,
}

pub(super) struct Stream {
    /// The index of its root device.
    device: u32,
    pending: VecDeque<Pending>,
    /// When its last command ended.
    free_at: u64,
    phase: Phase,
    sides: Sides,
}

impl Stream {
    pub(super) fn new(device: u32) -> Self {
        Self {
            device,
            pending: VecDeque::new(),
            free_at: 0,
            phase: Phase::NotStarted,
            sides: Sides::default(),
        }
    }

    pub(super) fn device(&self) -> u32 {
        self.device
    }

    /// How many of its commands have not ended, with those on its side streams.
    pub(super) fn backlog(&self) -> usize {
        self.pending.len() + self.sides.alive
    }

    pub(super) fn first(&self) -> Option<&Work> {
        self.pending.front().map(|it| &it.work)
    }

    /// Whether a command of it or of its side streams will end with no help from the program.
    pub(super) fn is_moving(&self) -> bool {
        self.sides.moving > 0 || matches!(self.phase, Phase::Started { .. })
    }

    pub(super) fn extend(&mut self, commands: impl Iterator<Item = Pending>) {
        self.pending.extend(commands);
    }

    /// If its first command overlaps, moves that command to a new side stream.
    pub(super) fn split_off(&mut self) -> Option<Self> {
        if self.first()?.order != Order::Overlapping {
            return None;
        }
        let mut side = Self::new(self.device);
        side.free_at = self.free_at;
        side.pending.extend(self.pending.pop_front());
        self.sides.alive += 1;
        Some(side)
    }

    pub(super) fn count_moving_side(&mut self, change: isize) {
        self.sides.moving = self.sides.moving.saturating_add_signed(change);
    }

    pub(super) fn end_side(&mut self, end: u64) {
        self.sides.alive -= 1;
        self.sides.ended_at = self.sides.ended_at.max(end);
    }

    pub(super) fn unblock(&mut self) {
        self.phase = Phase::NotStarted;
    }

    #[inline]
    pub(super) fn try_start(&mut self, clock: &Clock) -> Attempt {
        let (Phase::NotStarted, Some(first)) = (self.phase, self.pending.front()) else {
            return Attempt::Nothing;
        };
        let mut start = self.free_at.max(first.submitted);
        if first.work.order == Order::Barrier {
            if self.sides.alive > 0 {
                return Attempt::Nothing;
            }
            start = start.max(self.sides.ended_at);
        }
        // Events tend to be signalled in the order of the wait list, so blocking on the last saves attempts.
        for signal in first.work.waits.iter().rev() {
            let Some(set_at) = signal.set_at(clock) else {
                self.phase = Phase::Blocked;
                return Attempt::Blocked(Arc::clone(signal));
            };
            start = start.max(set_at);
        }
        self.unpack(start);
        let end = start.saturating_add(self.pending[0].work.action.nanos());
        self.phase = Phase::Started { start, end };
        Attempt::Started { end }
    }

    /// If the first command launches several kernels, puts those in front of it.
    fn unpack(&mut self, start: u64) {
        let work = &mut self.pending[0].work;
        let Action::Kernels { count, kernels } = &work.action else {
            return;
        };
        // SAFETY: the program keeps the count valid until the launch has run.
        let count = unsafe { count.pointer().cast::<u32>().read_unaligned() };
        let (function, kernels) = (work.function, kernels.clone());
        work.action = Action::Since(start);
        work.waits.clear();
        for action in kernels.iter().take(count as usize).rev().cloned() {
            let work = Work {
                action,
                ..Work::marker(function, None)
            };
            self.pending.push_front(Pending::new(work, start));
        }
    }

    pub(super) fn has_called(&self) -> bool {
        matches!(self.phase, Phase::Called { .. })
    }

    /// Notes that the program's own code in the first command is due.
    pub(super) fn call(&mut self) {
        if let Phase::Started { start, end } = self.phase {
            self.phase = Phase::Called { start, end };
        }
    }

    /// Removes the first command, and gives it with its start and its end.
    #[inline]
    pub(super) fn finish(&mut self) -> Option<(Work, [u64; 2])> {
        let (Phase::Started { start, end } | Phase::Called { start, end }) = self.phase else {
            return None;
        };
        (self.free_at, self.phase) = (end, Phase::NotStarted);
        Some((self.pending.pop_front()?.work, [start, end]))
    }
}
