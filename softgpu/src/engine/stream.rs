//! A *stream* is a sequence of submitted commands, which run one at a time.
//!
//! Each queue that has work has a *main stream*. When a command that may overlap others reaches the front of the
//! main stream, it moves to a *side stream* of its own. A stream is *moving* if its first command will end
//! without any action of the program.

use std::collections::VecDeque;
use std::sync::Arc;

use super::clock::Clock;
use super::program::Dispatch;
use super::signal::Signal;
use super::work::{Action, Order, Unit, Work};

/// A batch has at most this many kernels, so that other streams get their turn.
const MAX_BATCH: usize = 256;
const SPARE_COMMANDS: usize = 16;

/// A command holds a ticket to keep alive any memory that the program frees after the submission.
pub(super) type Ticket = Arc<()>;

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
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
    /// It starts no earlier. At first this is the time of its submission.
    earliest: u64,
    /// How long its kernel took, once that has really run.
    measured: Option<u64>,
    ticket: Option<Ticket>,
}

impl Pending {
    pub(super) fn new(work: Work, submitted: u64, ticket: Option<Ticket>) -> Self {
        Self {
            work,
            earliest: submitted,
            measured: None,
            ticket,
        }
    }

    /// Whether this command's kernel may run in the same batch as the kernel of `previous`.
    fn can_follow(&self, previous: &Self) -> bool {
        let (own, previous) = (&self.work, &previous.work);
        let is_unobserved = previous.signal.is_none()
            && !previous.action.calls_out()
            && previous.action.nanos().is_none();
        // The kernel before an indirect launch may write its group counts.
        let is_ready = own.order == Order::Barrier
            && own.waits.is_empty()
            && own.action.compiled().is_some_and(|it| !it.is_indirect());
        is_unobserved && is_ready
    }
}

/// How far the first command of a stream has come.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    NotStarted,
    /// It waits for a signal, and the engine has noted which.
    Blocked,
    /// Its kernel is to run, or is running.
    Executing,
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

/// The result of trying to start a stream's first command.
pub(super) enum Attempt {
    /// The stream is empty, its first command has already started, or that command waits for side streams.
    Nothing,
    Blocked(Arc<Signal>),
    /// Its kernel has to run before its end is known.
    Execute {
        start: u64,
    },
    Started {
        span: [u64; 2],
        unit: Option<Unit>,
    },
}

/// The side streams of a main stream.
#[derive(Default)]
struct Sides {
    alive: usize,
    /// How many of the side streams are moving.
    moving: usize,
    /// When the last finished side stream ended.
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

    /// Resets a stream that has ended, for reuse. It keeps the capacity for a few commands.
    #[inline]
    pub(super) fn restart(&mut self, device: u32) {
        (self.device, self.free_at, self.sides) = (device, 0, Sides::default());
        if self.pending.capacity() > SPARE_COMMANDS {
            self.pending = VecDeque::new();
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
        self.sides.moving > 0 || matches!(self.phase, Phase::Executing | Phase::Started { .. })
    }

    #[inline]
    pub(super) fn extend(&mut self, commands: impl Iterator<Item = Pending>) {
        commands.for_each(|it| self.pending.push_back(it));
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
        let mut start = self.free_at.max(first.earliest);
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
        let first = &mut self.pending[0];
        let action = &first.work.action;
        if action.compiled().is_some() && first.measured.is_none() {
            // Its events may be reset before the next attempt.
            first.work.waits.clear();
            (first.earliest, self.phase) = (start, Phase::Executing);
            return Attempt::Execute { start };
        }
        let end = start.saturating_add(action.nanos().or(first.measured).unwrap_or(0));
        self.phase = Phase::Started { start, end };
        Attempt::Started {
            span: [start, end],
            unit: action.unit(),
        }
    }

    /// The kernels that can run now, and the ticket of the first. Without `may_run_ahead` that is only the first.
    pub(super) fn batch(&self, may_run_ahead: bool) -> (Vec<Arc<Dispatch>>, Option<Ticket>) {
        let pairs = self.pending.iter().zip(self.pending.iter().skip(1));
        let followers = pairs.take_while(|(previous, it)| may_run_ahead && it.can_follow(previous));
        let batch = self
            .pending
            .iter()
            .take(1 + followers.take(MAX_BATCH - 1).count());
        let kernels = batch.filter_map(|it| it.work.action.compiled().cloned());
        (kernels.collect(), self.pending[0].ticket.clone())
    }

    /// Takes the times of a batch. With `ended_at`, kernels whose time is measured start when they really did.
    pub(super) fn end_batch(&mut self, spans: &[[u64; 2]], ended_at: Option<u64>) {
        let last_end = spans.last().map_or(0, |it| it[1]);
        for (pending, &[start, end]) in self.pending.iter_mut().zip(spans) {
            pending.measured = Some(end - start);
            if let (Some(now), None) = (ended_at, pending.work.action.nanos()) {
                let real_start = now.saturating_sub(last_end.saturating_sub(start));
                pending.earliest = pending.earliest.max(real_start);
            }
        }
        self.phase = Phase::NotStarted;
    }

    /// Whether one of its next commands sets `signal`, so that the next batch has to end first.
    pub(super) fn leads_to(&self, signal: &Signal) -> bool {
        let next = self.pending.iter().take(MAX_BATCH + 1);
        next.filter_map(|it| it.work.signal.as_deref())
            .any(|it| std::ptr::eq(it, signal))
    }

    /// If the first command launches several kernels, puts those in front of it.
    fn unpack(&mut self, start: u64) {
        let Pending { work, ticket, .. } = &mut self.pending[0];
        let Action::Kernels { count, kernels } = &work.action else {
            return;
        };
        // SAFETY: the program keeps the count valid until the launch has run.
        let count = unsafe { count.pointer().cast::<u32>().read_unaligned() };
        let (function, kernels, ticket) = (work.function, kernels.clone(), ticket.clone());
        work.action = Action::Since(start);
        work.waits.clear();
        for action in kernels.iter().take(count as usize).rev().cloned() {
            let work = Work {
                action,
                ..Work::marker(function, None)
            };
            self.pending
                .push_front(Pending::new(work, start, ticket.clone()));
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
