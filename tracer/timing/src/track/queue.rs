//! A command queue or an immediate command list, with the commands that are in flight on it.

use std::collections::VecDeque;

use std::sync::atomic::{AtomicU64, Ordering::Acquire, Ordering::Release};
use std::sync::{Arc, Mutex};

use level_zero::ze;

use super::append::ListDesc;
use super::event::Event;
use super::signal::{Position, Signal};
use crate::clock::{ClockSync, UNWRITTEN, now};
use crate::record::{Record, Records, Untimed};
use crate::thread::lock;

/// More than any ring buffer holds. It bounds our memory where events are never signalled.
const MAX_IN_FLIGHT: usize = 1 << 16;
/// A queue is polled after this many new entries, so that a program need never wait.
const POLL_INTERVAL: usize = 32;
/// The events that a queue keeps for itself, so that threads do not meet at the context's lock.
const MAX_FREE_EVENTS: usize = 1024;
/// The queries that we append to an immediate command list itself. Intel's driver keeps 130 KiB
/// for each until the list is destroyed.
const MAX_DIRECT_QUERIES: usize = 256;
/// Intel's driver gives up its spin after 5 s.
const SPIN_NS: u64 = 4_000_000_000;

#[derive(Clone, Copy)]
pub(crate) enum QueueHandle {
    Immediate(ze::CommandListHandle),
    CommandQueue(ze::CommandQueueHandle),
}

/// Which entries a poll reads, besides those at the front that have ended.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Scan {
    Front,
    /// The host has seen the event of the step with this number signalled.
    Also(u64),
    All,
}

pub(super) struct Entry {
    pub(super) record: Option<Box<Record>>,
    pub(super) signal: Arc<Signal>,
    pub(super) event: Arc<Event>,
    pub(super) number: u64,
    /// Once it has been read, all steps up to this number have ended.
    pub(super) implies: u64,
    /// Whether its event is one of the queue's own, for a single command.
    pub(super) is_lent: bool,
    /// Whether its kernel signals an event of ours in place of the program's.
    pub(super) is_substituted: bool,
}

pub(crate) struct Queue {
    handle: QueueHandle,
    /// The immediate command list, or the first list that the command queue was given.
    list: ListDesc,
    finished: Arc<AtomicU64>,
    state: Mutex<State>,
    /// The end of the command that was converted last. It is locked only with the device's clock.
    last_end: Mutex<Option<ClockSync>>,
}

#[derive(Default)]
struct State {
    entries: VecDeque<Entry>,
    free_events: Vec<Arc<Event>>,
    free_records: Records,

    /// The highest number that was given out, and the highest that the driver is sure to have.
    submitted: u64,
    accepted: u64,
    /// The highest number that was seen to end. The steps before it have at least started.
    seen: u64,
    /// The program's calls on it that are in progress.
    submitting: u32,
    waiting: u32,
    since_poll: usize,
    /// When the poll began, on a list where the driver may spin.
    poll_ns: u64,
    /// At this many entries, a poll looks past the commands that have not ended.
    full_scan_at: usize,
    direct_queries: usize,
    /// Whether it is among the [busy queues](super::BusyQueues).
    is_listed: bool,
    /// Whether the driver has spun in a query of unwritten timestamps. It would for each command.
    has_spun: bool,
    is_destroyed: bool,
}

impl State {
    fn needs_poll(&self) -> bool {
        self.since_poll >= POLL_INTERVAL || self.entries.len() >= MAX_IN_FLIGHT
    }
}

impl Queue {
    /// # Safety
    ///
    /// The handle must be of the list's driver, and live until it is [marked](Self::set_destroyed).
    pub(crate) unsafe fn new(handle: QueueHandle, list: ListDesc) -> Arc<Self> {
        let (finished, state, last_end) = Default::default();
        Arc::new(Self {
            handle,
            list,
            finished,
            state,
            last_end,
        })
    }

    pub(crate) fn address(&self) -> usize {
        match self.handle {
            QueueHandle::Immediate(list) => list.0.addr(),
            QueueHandle::CommandQueue(queue) => queue.0.addr(),
        }
    }

    pub(crate) fn list(&self) -> &ListDesc {
        &self.list
    }

    /// Whether a command list of ours can go in front of a submission.
    pub(crate) fn can_save(&self) -> bool {
        self.list.can_save() && (self.list.is_in_order() || !self.list.is_immediate)
    }

    /// The position before its first step.
    pub(super) fn start(&self) -> Position {
        let (finished, number) = (Arc::clone(&self.finished), 0);
        Position { finished, number }
    }

    /// Starts a call that submits. Tells whether all earlier calls have returned.
    pub(super) fn begin(&self, free_records: &mut Records) -> bool {
        let mut state = lock(&self.state);
        if free_records.is_empty() {
            std::mem::swap(free_records, &mut state.free_records);
        }
        state.submitting += 1;
        state.submitting == 1
    }

    /// Gives the first of this many numbers, and tells whether there is room for more entries.
    pub(super) fn reserve(&self, count: usize) -> (u64, bool) {
        let mut state = lock(&self.state);
        let first = state.submitted + 1;
        state.submitted += count as u64;
        (first, state.entries.len() < MAX_IN_FLIGHT)
    }

    /// Ends a call that submits. Gives the number up to which the driver has every step, and tells
    /// whether the queue may need a poll, or a place among the busy queues.
    pub(super) fn end(&self, entries: &mut Vec<Entry>) -> (u64, bool) {
        let mut state = lock(&self.state);
        state.submitting -= 1;
        if state.submitting == 0 {
            state.accepted = state.submitted;
        }
        state.since_poll += entries.len();
        match entries.len() {
            1 => state.entries.push_back(entries.swap_remove(0)),
            _ => state.entries.extend(entries.drain(..)),
        }
        (state.accepted, state.needs_poll() || !state.is_listed)
    }

    pub(crate) fn needs_poll(&self) -> bool {
        lock(&self.state).needs_poll()
    }

    pub(super) fn take_free_event(&self) -> Result<Option<Arc<Event>>, Untimed> {
        let mut state = lock(&self.state);
        if state.entries.len() >= MAX_IN_FLIGHT {
            return Err(Untimed::TooManyInFlight);
        } else if state.has_spun {
            return Err(Untimed::BadTimestamps);
        }
        let event = state.free_events.pop();
        drop(state);
        Ok(event.filter(|it| it.lease().is_some_and(|it| it.reset())))
    }

    /// Whether one more query of ours may go on the immediate command list itself.
    pub(super) fn take_direct_query(&self) -> bool {
        let mut state = lock(&self.state);
        state.direct_queries += 1;
        state.direct_queries <= MAX_DIRECT_QUERIES && state.entries.len() < MAX_IN_FLIGHT
    }

    /// Starts a wait of the program's, and tells the number that its success will stand for.
    pub(crate) fn begin_wait(&self) -> u64 {
        let mut state = lock(&self.state);
        state.waiting += 1;
        state.accepted
    }

    /// Ends a wait, which has shown that all steps up to `finished` have ended.
    pub(crate) fn end_wait(&self, finished: u64) {
        let mut state = lock(&self.state);
        state.waiting -= 1;
        state.seen = state.seen.max(finished);
        self.finished.fetch_max(finished, Release);
    }

    /// Asks the driver whether all has ended, waiting up to `timeout_ns`.
    ///
    /// The driver changes an immediate command list in that call, with no lock. So this does nothing
    /// while the program is in a call on the queue, and holds back its next call.
    pub(crate) fn synchronize(&self, timeout_ns: u64) {
        let (mut state, ze) = (lock(&self.state), self.list.driver());
        let has_ended = self.finished.load(Acquire) >= state.accepted;
        if has_ended || state.is_destroyed || state.submitting + state.waiting > 0 {
            return;
        }
        // With nothing to read, the answer only tells that the queue's signals are over.
        let timeout_ns = timeout_ns * u64::from(!state.entries.is_empty());
        // SAFETY: the constructor's promise, and it is not marked destroyed.
        let answer = unsafe {
            match self.handle {
                QueueHandle::Immediate(it) => ze.ze_command_list_host_synchronize(it, timeout_ns),
                QueueHandle::CommandQueue(it) => ze.ze_command_queue_synchronize(it, timeout_ns),
            }
        };
        if answer.is_ok() {
            state.seen = state.accepted;
            self.finished.fetch_max(state.accepted, Release);
        } else if answer.map_err(Untimed::of) == Err(Untimed::DeviceLost) {
            let pending = state.entries.iter().filter(|it| it.signal.poll().is_none());
            pending.for_each(|it| it.signal.lose(Untimed::DeviceLost));
        }
    }

    /// The records of the commands that have ended. Each has its ticks, or a reason why not.
    pub(crate) fn poll(&self, scan: Scan) -> Records {
        let (state, mut records) = (&mut *lock(&self.state), Records::new());
        let may_spin = self.list.is_immediate && self.list.is_in_order();
        (state.since_poll, state.poll_ns) = (0, if may_spin { now() } else { u64::MAX });
        while self.take_if_ended(state, 0, &mut records) {}
        if let Scan::Also(number) = scan {
            state.seen = state.seen.max(number);
            let index = state.entries.partition_point(|it| it.number < number);
            let found = state.entries.get(index).map(|it| it.number);
            if index > 0 && found == Some(number) {
                self.take_if_ended(state, index, &mut records);
            }
        }
        // A command may be blocked, or never signal. Looking past it each time that the entries
        // have doubled costs one query for each entry.
        if scan == Scan::All || state.entries.len() >= state.full_scan_at.max(4 * POLL_INTERVAL) {
            for _ in 0..state.entries.len() {
                if !self.take_if_ended(state, 0, &mut records) {
                    state.entries.rotate_left(1);
                }
            }
            state.full_scan_at = usize::MAX;
        }
        state.full_scan_at = state.full_scan_at.min(2 * state.entries.len());
        records
    }

    #[inline(always)]
    fn take_if_ended(&self, state: &mut State, index: usize, records: &mut Records) -> bool {
        let Some(entry) = state.entries.get_mut(index) else {
            return false;
        };
        if state.has_spun {
            entry.signal.lose(Untimed::BadTimestamps);
        }
        let Some(outcome) = entry.signal.poll() else {
            return false;
        };
        let end = outcome.map_or(UNWRITTEN, |it| it.global.kernel_end);
        if end == UNWRITTEN {
            state.has_spun |= now() > state.poll_ns.saturating_add(SPIN_NS);
        }
        if outcome.is_ok() {
            state.seen = state.seen.max(entry.number);
            self.finished.fetch_max(entry.implies, Release);
            if entry.is_substituted {
                let ze = self.list.driver();
                // Intel's driver prints a kernel's output in a wait for the kernel's signal event.
                // SAFETY: the event is ours, and its context has a queue with entries, so is open.
                let _ = unsafe { ze.ze_event_host_synchronize(entry.event.handle(), 0) };
            }
            if entry.is_lent && state.free_events.len() < MAX_FREE_EVENTS {
                state.free_events.push(Arc::clone(&entry.event));
            }
        }
        if let Some(mut record) = entry.record.take() {
            (record.ticks, record.span) = (outcome.ok(), outcome.and(record.span));
            records.push(record);
        }
        match index {
            0 => state.entries.pop_front().is_some(),
            _ => state.entries.remove(index).is_some(),
        }
    }

    /// Turns the ticks of records from [`poll`](Self::poll) into the host's time.
    pub(crate) fn convert(&self, records: &mut Records, read_ns: u64) {
        let (mut clock, mut last_end) = (self.list.device.clock(), lock(&self.last_end));
        for record in records {
            if let Some(ticks) = record.ticks.take() {
                record.span = clock.span(ticks.global, record.submit_ns, read_ns, &mut last_end);
                record.ticks = record.span.is_ok().then_some(ticks);
            }
        }
    }

    /// Keeps the memory of delivered records.
    pub(crate) fn recycle(&self, records: Records) {
        let free = &mut lock(&self.state).free_records;
        if free.len() < records.len() && records.len() <= MAX_FREE_EVENTS {
            *free = records;
        }
    }

    /// The records of all that is in flight, as unfinished. The device may still run it.
    pub(crate) fn give_up(&self) -> Records {
        let mut state = lock(&self.state);
        state.free_events.clear();
        let entries = state.entries.drain(..);
        let entries = entries.inspect(|it| it.signal.lose(Untimed::Unfinished));
        entries.filter_map(|it| it.record).collect()
    }

    /// Its handle is about to be destroyed, or that was refused after all.
    pub(crate) fn set_destroyed(&self, is_destroyed: bool) {
        lock(&self.state).is_destroyed = is_destroyed;
    }

    pub(crate) fn has_entries(&self) -> bool {
        !lock(&self.state).entries.is_empty()
    }

    /// Notes that it is among the busy queues, and tells whether it was not.
    pub(super) fn list_as_busy(&self) -> bool {
        !std::mem::replace(&mut lock(&self.state).is_listed, true)
    }

    /// Whether it has surely ended all that it was given. With `unlist`, it is then no longer busy.
    pub(super) fn is_idle(&self, unlist: bool) -> bool {
        self.state.try_lock().is_ok_and(|mut state| {
            let has_ended = state.seen >= state.submitted || state.is_destroyed;
            let is_idle = has_ended && state.entries.is_empty() && state.submitting == 0;
            state.is_listed &= !(is_idle && unlist);
            is_idle
        })
    }
}
