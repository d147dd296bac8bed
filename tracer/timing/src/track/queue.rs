//! A command queue or an immediate command list, with the commands that are in flight on it.
//!
//! The queue numbers its steps. An *entry* is a step whose signal has yet to be read, and a *draft* holds the
//! entries of a submission until the driver has taken the call. A poll takes entries off, and gives their records.

use std::collections::VecDeque;
use std::mem::{replace, take};
use std::sync::atomic::{AtomicU64, Ordering::Acquire, Ordering::Release};
use std::sync::{Arc, Mutex};

use level_zero::os::lock;
use level_zero::ze;

use super::append::{Change, ListDesc};
use super::barrier::{Barrier, Barriers, SPIN_NS};
use super::event::{Event, UndoLog, Writer};
use super::signal::{Position, Signal, Source};
use crate::clock::{ClockSync, UNWRITTEN, now};
use crate::record::{Kind, Record, Records, Untimed};

/// More than any ring buffer holds. It bounds our memory where events are never signalled.
const MAX_IN_FLIGHT: usize = 1 << 16;
/// A queue is polled after this many new entries, so that a program need never wait.
const POLL_INTERVAL: usize = 32;
/// The events and the records that a queue keeps for reuse, so that threads meet at no shared lock.
const MAX_FREE: usize = 1024;
/// The queries that we append to an immediate command list itself. Intel's driver keeps 130 KiB
/// for each until the list is destroyed.
const MAX_DIRECT_QUERIES: usize = 256;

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

/// What a [submission](super::Submission) has noted so far. A queue reuses its memory.
pub(super) struct Draft {
    pub(super) writer: Writer,
    pub(super) entries: Vec<Entry>,
    pub(super) barriers: Vec<Barrier>,
    /// How many entries are of commands that we have appended ourselves, and so cannot be refused.
    pub(super) appended: usize,
    /// The entry of the last launch, copy or fill, or why it has none.
    pub(super) last_command: Result<usize, Untimed>,
    /// When it was submitted, unless it gets no records.
    pub(super) submit_ns: Option<u64>,
    pub(super) change: Change,
    pub(super) untimed: Records,
    pub(super) free_records: Records,
    /// The events whose signals are about to be saved, each with the source of that signal.
    pub(super) unread: Vec<(Arc<Event>, Source)>,
    /// The array for the query of that save.
    pub(super) queried: Vec<ze::EventHandle>,
    /// Whether a command list of ours is among the entries.
    pub(super) has_own_list: bool,
    pub(super) array: ListArray,
}

/// The command lists that a call submits, with ours among them.
#[derive(Default)]
pub(crate) struct ListArray {
    pub(crate) lists: Vec<ze::CommandListHandle>,
    /// The address and the count of the call's own array, if the driver gets `lists` in its place.
    pub(crate) passed: Option<(usize, u32)>,
}

/// All steps of this queue up to this number have ended.
pub(crate) struct Progress {
    pub(crate) queue: Arc<Queue>,
    pub(crate) number: u64,
}

/// What the end of a submission leaves for its caller.
pub(crate) struct Ended {
    /// What the signal of its fence stands for.
    pub(crate) fence: Progress,
    pub(crate) untimed: Records,
    pub(crate) needs_poll: bool,
    /// Whether the queue has to be added to the [busy queues](super::BusyQueues).
    pub(crate) has_become_busy: bool,
}

pub(crate) struct Queue {
    /// The immediate command list, or the first list that the command queue was given.
    list: ListDesc,
    command_queue: Option<ze::CommandQueueHandle>,
    finished: Arc<AtomicU64>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    entries: VecDeque<Entry>,
    barriers: Barriers,
    free_events: Vec<Arc<Event>>,
    /// The memory of the events of saves that have ended.
    retired_events: Vec<Arc<Event>>,
    draft: Option<Box<Draft>>,
    /// What the poll in progress has found. Between polls it is empty, and keeps its memory.
    polled: Records,
    /// The end of the command that was converted last.
    last_end: Option<ClockSync>,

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
    fn has_entries(&self) -> bool {
        !self.entries.is_empty() || !self.barriers.is_empty()
    }

    #[inline(never)]
    fn retire(&mut self, entry: Entry) {
        drop(entry.signal);
        if self.retired_events.len() < MAX_FREE {
            self.retired_events.extend(entry.event.retire());
        }
    }

    #[inline(never)]
    fn poll_barriers(&mut self, scan: Scan) {
        if self.has_spun {
            self.barriers.lose(Untimed::BadTimestamps);
        }
        let (is_full_scan, free) = (scan == Scan::All, &mut self.free_events);
        self.barriers.poll(is_full_scan, &mut self.polled, |event| {
            if free.len() < MAX_FREE {
                free.push(event);
            }
        });
    }
}

impl Queue {
    /// # Safety
    ///
    /// The command queue, or else the list, must be of the list's driver, and live until it is
    /// [marked](Self::set_destroyed).
    pub(crate) unsafe fn new(list: ListDesc, queue: Option<ze::CommandQueueHandle>) -> Arc<Self> {
        Arc::new(Self {
            list,
            command_queue: queue,
            finished: Arc::default(),
            state: Mutex::default(),
        })
    }

    pub(crate) fn list(&self) -> &ListDesc {
        &self.list
    }

    /// Whether a command list of ours can go in front of a submission.
    pub(crate) fn can_save(&self) -> bool {
        self.list.can_save() && self.is_ordered()
    }

    fn is_ordered(&self) -> bool {
        self.list.is_in_order() || !self.list.is_immediate
    }

    fn new_draft(&self) -> Box<Draft> {
        let (finished, number) = (Arc::clone(&self.finished), 0);
        let handle = self.command_queue.map_or(self.list.handle.0, |it| it.0);
        Box::new(Draft {
            writer: Writer {
                driver: self.list.driver(),
                queue: handle.addr(),
                position: Position { finished, number },
                first: 0,
                in_order: false,
                follows_queue: false,
                save_failure: None,
                undo: UndoLog::default(),
            },
            entries: Vec::new(),
            barriers: Vec::new(),
            appended: 0,
            last_command: Err(Untimed::Unfinished),
            submit_ns: None,
            change: Change::default(),
            untimed: Records::new(),
            free_records: Records::new(),
            unread: Vec::new(),
            queried: Vec::new(),
            has_own_list: false,
            array: ListArray::default(),
        })
    }

    /// Starts a call that submits.
    #[inline(always)]
    pub(super) fn begin(&self, submit_ns: Option<u64>) -> Box<Draft> {
        let mut state = lock(&self.state);
        let mut draft = state.draft.take().unwrap_or_else(|| self.new_draft());
        // Another thread's call that has not returned may yet reach the queue after this one.
        draft.writer.follows_queue = state.submitting == 0 && self.is_ordered();
        (draft.submit_ns, draft.appended) = (submit_ns, 0);
        state.submitting += 1;
        draft
    }

    /// Gives the writer numbers for this many steps, and tells whether there is room for more entries.
    #[inline(always)]
    pub(super) fn reserve(&self, writer: &mut Writer, steps: usize, in_order: bool) -> bool {
        let mut state = lock(&self.state);
        (writer.first, writer.in_order) = (state.submitted + 1, in_order);
        writer.position.number = writer.first;
        state.submitted += steps.max(1) as u64;
        state.entries.len() < MAX_IN_FLIGHT
    }

    /// Ends a call that submits, and puts its entries in flight.
    #[inline(always)]
    pub(super) fn end(self: Arc<Self>, mut draft: Box<Draft>) -> Ended {
        let (mut state, writer) = (lock(&self.state), &draft.writer);
        state.submitting -= 1;
        if state.submitting == 0 {
            state.accepted = state.submitted;
        }
        let is_known = writer.follows_queue && state.accepted == writer.position.number;
        let (number, untimed) = (
            if is_known { state.accepted } else { 0 },
            take(&mut draft.untimed),
        );
        state.since_poll += draft.entries.len();
        match draft.entries.len() {
            1 => state.entries.push_back(draft.entries.swap_remove(0)),
            _ => state.entries.extend(draft.entries.drain(..)),
        }
        if !draft.barriers.is_empty() {
            state.since_poll += draft.barriers.len();
            state.barriers.add(&mut draft.barriers);
        }
        state.draft = Some(draft);
        let needs_poll = state.since_poll >= POLL_INTERVAL || state.entries.len() >= MAX_IN_FLIGHT;
        let has_become_busy = !replace(&mut state.is_listed, true);
        drop(state);
        let fence = Progress {
            queue: self,
            number,
        };
        Ended {
            fence,
            untimed,
            needs_poll,
            has_become_busy,
        }
    }

    #[inline(always)]
    pub(super) fn take_free_event(&self) -> Result<Option<Arc<Event>>, Untimed> {
        let mut state = lock(&self.state);
        if state.entries.len() >= MAX_IN_FLIGHT {
            return Err(Untimed::TooManyInFlight);
        } else if state.has_spun {
            return Err(Untimed::BadTimestamps);
        }
        let event = state.free_events.pop();
        drop(state);
        match event.as_ref().and_then(|it| it.lease()) {
            Some(lease) if lease.reset() => Ok(event),
            _ => Ok(None),
        }
    }

    pub(super) fn take_retired_event(&self) -> Option<Arc<Event>> {
        lock(&self.state).retired_events.pop()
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
        let timeout_ns = timeout_ns * u64::from(state.has_entries());
        // SAFETY: the constructor's promise, and it is not marked destroyed.
        let answer = unsafe {
            match self.command_queue {
                Some(queue) => ze.ze_command_queue_synchronize(queue, timeout_ns),
                None => ze.ze_command_list_host_synchronize(self.list.handle, timeout_ns),
            }
        };
        if answer.is_ok() {
            state.seen = state.accepted;
            self.finished.fetch_max(state.accepted, Release);
        } else if answer.map_err(Untimed::of) == Err(Untimed::DeviceLost) {
            let pending = state.entries.iter().filter(|it| it.signal.poll().is_none());
            pending.for_each(|it| it.signal.lose(Untimed::DeviceLost));
            state.barriers.lose(Untimed::DeviceLost);
        }
    }

    /// The records of the commands that have ended. Each has its ticks, or a reason why not.
    pub(crate) fn poll(&self, scan: Scan) -> Records {
        let state = &mut *lock(&self.state);
        let may_spin = self.list.may_spin();
        (state.since_poll, state.poll_ns) = (0, if may_spin { now() } else { u64::MAX });
        while self.take_if_ended(state, 0) {}
        if let Scan::Also(number) = scan {
            state.seen = state.seen.max(number);
            if let Ok(index @ 1..) = state.entries.binary_search_by_key(&number, |it| it.number) {
                self.take_if_ended(state, index);
            }
        }
        // A command may be blocked, or never signal. Looking past it each time that the entries
        // have doubled costs one query for each entry.
        if scan == Scan::All || state.entries.len() >= state.full_scan_at.max(4 * POLL_INTERVAL) {
            for _ in 0..state.entries.len() {
                if !self.take_if_ended(state, 0) {
                    state.entries.rotate_left(1);
                }
            }
            state.full_scan_at = usize::MAX;
        }
        state.full_scan_at = state.full_scan_at.min(2 * state.entries.len());
        if !state.barriers.is_empty() {
            state.poll_barriers(scan);
        }
        match state.polled.is_empty() {
            true => Records::new(),
            false => take(&mut state.polled),
        }
    }

    #[inline(always)]
    fn take_if_ended(&self, state: &mut State, index: usize) -> bool {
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
            if entry.is_lent && state.free_events.len() < MAX_FREE {
                state.free_events.push(Arc::clone(&entry.event));
            }
        }
        if let Some(mut record) = entry.record.take() {
            (record.ticks, record.span) = (outcome.ok(), outcome.and(record.span));
            state.polled.push(record);
        }
        let entry = match index {
            0 => state.entries.pop_front(),
            _ => state.entries.remove(index),
        };
        if let Some(entry) = entry.filter(|it| !it.is_lent && it.event.lease().is_some()) {
            state.retire(entry);
        }
        true
    }

    /// Turns the ticks of records from [`poll`](Self::poll) into the host's time.
    pub(crate) fn convert(&self, records: &mut Records, read_ns: u64) {
        let (last_end, mut clock) = (&mut lock(&self.state).last_end, self.list.device.clock());
        for record in records {
            if let Some(ticks) = record.ticks.take() {
                let (global, submit_ns) = (ticks.global, record.submit_ns);
                record.span = match record.kind {
                    Kind::Barrier => clock.span_apart(global, submit_ns, read_ns),
                    _ => clock.span(global, submit_ns, read_ns, last_end),
                };
                record.ticks = record.span.is_ok().then_some(ticks);
            }
        }
    }

    /// Keeps the memory of delivered records, for at least as many as its largest submission had.
    pub(crate) fn recycle(&self, mut records: Records) {
        let mut state = lock(&self.state);
        if let Some(draft) = &mut state.draft {
            let room = MAX_FREE.max(draft.entries.capacity());
            while draft.free_records.len() < room
                && let Some(record) = records.pop()
            {
                draft.free_records.push(record);
            }
        }
        if !records.is_empty() {
            records.clear();
        }
        state.polled = records;
    }

    /// The records of all that is in flight, as unfinished. The device may still run it.
    pub(crate) fn give_up(&self) -> Records {
        let mut state = lock(&self.state);
        state.barriers.lose(Untimed::Unfinished);
        state.poll_barriers(Scan::All);
        state.free_events.clear();
        let mut records = take(&mut state.polled);
        let entries = state.entries.drain(..);
        let entries = entries.inspect(|it| it.signal.lose(Untimed::Unfinished));
        records.extend(entries.filter_map(|it| it.record));
        // A barrier may have been read since the last poll, and there is no conversion for its ticks.
        records.iter_mut().for_each(|it| it.ticks = None);
        records
    }

    /// Its handle is about to be destroyed, or that was refused after all.
    pub(crate) fn set_destroyed(&self, is_destroyed: bool) {
        lock(&self.state).is_destroyed = is_destroyed;
    }

    pub(crate) fn has_entries(&self) -> bool {
        lock(&self.state).has_entries()
    }

    /// Whether it has surely ended all that it was given. With `unlist`, it is then no longer busy.
    pub(super) fn is_idle(&self, unlist: bool) -> bool {
        self.state.try_lock().is_ok_and(|mut state| {
            let has_ended = state.seen >= state.submitted || state.is_destroyed;
            // An unread barrier keeps the queue listed, but does not keep the device's clock from being read.
            let is_empty = state.entries.is_empty() && (!unlist || state.barriers.is_empty());
            let is_idle = has_ended && is_empty && state.submitting == 0;
            state.is_listed &= !(is_idle && unlist);
            is_idle
        })
    }
}
