//! A command queue or an immediate command list, with the commands that are in flight on it.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use level_zero::ze;

use super::event::Event;
use super::position::{Position, Progress};
use super::signal::{Outcome, Signal};
use crate::clock::ClockSync;
use crate::device::Device;
use crate::lease::Lease;
use crate::record::{Record, Untimed};
use crate::thread::lock;

/// More than any ring buffer holds. It bounds our memory where events are never signalled.
const MAX_IN_FLIGHT: usize = 1 << 16;
/// A queue is polled after this many new entries, so that a program need never wait.
const POLL_INTERVAL: usize = 32;
/// The events that a queue keeps for itself, so that threads do not meet at the context's lock.
const MAX_FREE_EVENTS: usize = 1024;
/// The queries that we append to an immediate command list itself. Intel's driver keeps 130 KiB
/// for each until the list is destroyed.
const MAX_DIRECT_QUERIES: u32 = 256;

#[derive(Clone, Copy)]
pub(crate) enum QueueHandle {
    Immediate(ze::CommandListHandle),
    CommandQueue(ze::CommandQueueHandle),
}

impl QueueHandle {
    pub(crate) fn address(self) -> usize {
        match self {
            Self::Immediate(list) => list.0.addr(),
            Self::CommandQueue(queue) => queue.0.addr(),
        }
    }
}

/// Which entries a poll reads, besides those at the front that have ended.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Scan {
    Front,
    /// The host has seen an event of the submission with this number signalled.
    Also(u64),
    All,
}

pub(super) enum Reading {
    /// An event that only this command has.
    Lent(Arc<Lease>),
    /// A signal, and its event, which may be ours.
    Shared(
        Arc<Signal>,
        #[expect(dead_code, reason = "it keeps the event")] Arc<Event>,
    ),
    /// Commands of ours, which end by signalling the lease's event.
    Injected(Arc<Lease>),
}

pub(super) struct Entry {
    pub(super) record: Option<Record>,
    pub(super) reading: Reading,
    pub(super) number: u64,
    /// Whether it is the whole of its submission, and not one command of a sequence.
    pub(super) is_whole: bool,
    /// Whether its kernel signals an event of ours in place of the program's.
    pub(super) is_substituted: bool,
}

pub(crate) struct Queue {
    handle: QueueHandle,
    context: ze::ContextHandle,
    device: Arc<Device>,
    in_order: bool,
    progress: Arc<Progress>,
    state: Mutex<State>,
    /// The end of the command that was converted last. It is locked only with the device's clock.
    last_end: Mutex<Option<ClockSync>>,
}

#[derive(Default)]
struct State {
    entries: VecDeque<Entry>,
    free_events: Vec<Arc<Lease>>,
    /// The highest number that was given out, and the highest whose call is known to have returned.
    submitted: u64,
    accepted: u64,
    /// The program's calls on it that are in progress.
    submitting: u32,
    waiting: u32,
    since_poll: usize,
    /// At this many entries, a poll looks past the commands that have not ended.
    full_scan_at: usize,
    direct_queries: u32,
    /// Whether the last submission may not have ended. It need have no entry.
    may_run: bool,
    /// Whether it is among the [busy queues](super::BusyQueues).
    is_listed: bool,
    is_destroyed: bool,
}

/// What the end of a submission leaves to its caller.
pub(crate) struct Followup {
    pub(crate) must_list: bool,
    pub(crate) must_poll: bool,
}

impl Queue {
    /// # Safety
    ///
    /// The handle must be of this device's driver, and must live until it is [marked destroyed](Self::set_destroyed).
    pub(crate) unsafe fn new(
        handle: QueueHandle,
        context: ze::ContextHandle,
        device: Arc<Device>,
        in_order: bool,
    ) -> Arc<Self> {
        Arc::new(Self {
            handle,
            context,
            device,
            in_order,
            progress: Progress::new(handle.address()),
            state: Mutex::default(),
            last_end: Mutex::default(),
        })
    }

    pub(crate) fn handle(&self) -> QueueHandle {
        self.handle
    }

    pub(crate) fn context(&self) -> ze::ContextHandle {
        self.context
    }

    pub(crate) fn device(&self) -> &Device {
        &self.device
    }

    /// Starts a call that submits. Tells its position, and whether the calls before it have returned.
    pub(super) fn begin(&self) -> (Position, bool) {
        let mut state = lock(&self.state);
        state.submitting += 1;
        (self.next_position(&mut state), state.submitting == 1)
    }

    /// The position of a further part of the same call.
    pub(super) fn advance(&self) -> Position {
        self.next_position(&mut lock(&self.state))
    }

    fn next_position(&self, state: &mut State) -> Position {
        state.submitted += 2;
        Position::new(&self.progress, state.submitted)
    }

    /// Ends a call that submits.
    pub(super) fn end(&self, entries: impl IntoIterator<Item = Entry>) -> Followup {
        let mut state = lock(&self.state);
        state.submitting -= 1;
        if state.submitting == 0 {
            state.accepted = state.submitted | 1;
        }
        state.may_run = true;
        for entry in entries {
            state.entries.push_back(entry);
            state.since_poll += 1;
        }
        Followup {
            must_list: !std::mem::replace(&mut state.is_listed, true),
            must_poll: state.since_poll >= POLL_INTERVAL || state.entries.len() >= MAX_IN_FLIGHT,
        }
    }

    pub(super) fn check_room(&self) -> Result<(), Untimed> {
        match lock(&self.state).entries.len() < MAX_IN_FLIGHT {
            true => Ok(()),
            false => Err(Untimed::TooManyInFlight),
        }
    }

    pub(super) fn take_free_event(&self) -> Option<Arc<Lease>> {
        lock(&self.state).free_events.pop()
    }

    /// Whether one more query of ours may go on the immediate command list itself.
    pub(super) fn take_direct_query(&self) -> bool {
        let mut state = lock(&self.state);
        state.direct_queries = state.direct_queries.saturating_add(1);
        state.direct_queries <= MAX_DIRECT_QUERIES
    }

    /// Whether this submission is the latest, and no other call is in progress.
    pub(super) fn is_latest(&self, number: u64) -> bool {
        let state = lock(&self.state);
        state.submitting == 1 && state.submitted == number
    }

    /// Starts a wait of the program's, and tells the number that its success will stand for.
    pub(crate) fn begin_wait(&self) -> u64 {
        let mut state = lock(&self.state);
        state.waiting += 1;
        state.accepted
    }

    /// Ends a wait. If it has succeeded, all up to `finished` has ended.
    pub(crate) fn end_wait(&self, finished: Option<u64>) {
        let mut state = lock(&self.state);
        state.waiting -= 1;
        if let Some(number) = finished {
            self.progress.advance(number);
            state.settle(number);
        }
    }

    /// Asks the driver whether all has ended, waiting up to `timeout_ns`.
    ///
    /// The driver changes an immediate command list in that call, with no lock. So this does nothing
    /// while the program is in a call on the queue, and holds back its next call.
    pub(crate) fn synchronize(&self, timeout_ns: u64) {
        let mut state = lock(&self.state);
        if state.entries.is_empty() || state.is_destroyed || state.submitting + state.waiting > 0 {
            return;
        }
        let driver = self.device.driver();
        // SAFETY: the constructor's promise, and it is not marked destroyed.
        let answer = unsafe {
            match self.handle {
                QueueHandle::Immediate(list) => {
                    driver.ze_command_list_host_synchronize(list, timeout_ns)
                }
                QueueHandle::CommandQueue(queue) => {
                    driver.ze_command_queue_synchronize(queue, timeout_ns)
                }
            }
        };
        if answer.is_ok() {
            self.progress.advance(state.accepted);
            state.may_run = false;
        }
    }

    /// The records of the commands that have ended. Each has its ticks, or a reason why not.
    pub(crate) fn poll(&self, scan: Scan) -> Vec<Record> {
        self.poll_locked(&mut lock(&self.state), scan)
    }

    /// As `poll`, unless another thread is using the queue.
    pub(crate) fn try_poll(&self) -> Vec<Record> {
        match self.state.try_lock() {
            Ok(mut state) => self.poll_locked(&mut state, Scan::Front),
            Err(_) => Vec::new(),
        }
    }

    fn poll_locked(&self, state: &mut State, scan: Scan) -> Vec<Record> {
        let mut records = Vec::new();
        state.since_poll = 0;
        while self.take_if_ended(state, 0, &mut records) {}
        if let Scan::Also(number) = scan {
            state.settle(number);
            let index = state.entries.partition_point(|it| it.number < number);
            let is_it = state
                .entries
                .get(index)
                .is_some_and(|it| it.is_whole && it.number == number);
            if index > 0 && is_it && self.take_if_ended(state, index, &mut records) && self.in_order
            {
                while self.take_if_ended(state, 0, &mut records) {}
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

    fn take_if_ended(&self, state: &mut State, index: usize, records: &mut Vec<Record>) -> bool {
        let Some(outcome) = state.entries.get(index).and_then(|it| self.read(it)) else {
            return false;
        };
        let Some(entry) = state.entries.remove(index) else {
            return false;
        };
        if outcome.is_ok() {
            if self.in_order {
                self.progress
                    .advance(entry.number - u64::from(!entry.is_whole));
            }
            if entry.is_whole {
                state.settle(entry.number);
            }
        }
        let has_ended = outcome.is_ok() || self.progress.has_reached(entry.number);
        match entry.reading {
            Reading::Lent(lease) | Reading::Injected(lease) if !has_ended => lease.leak(),
            Reading::Lent(lease) if state.free_events.len() < MAX_FREE_EVENTS && lease.reset() => {
                state.free_events.push(lease);
            }
            _ => {}
        }
        if let Some(mut record) = entry.record {
            match outcome {
                Ok(ticks) => record.ticks = Some(ticks),
                Err(reason) => record.span = Err(reason),
            }
            records.push(record);
        }
        true
    }

    fn read(&self, entry: &Entry) -> Option<Outcome> {
        let is_finished = self.progress.has_reached(entry.number);
        let (answer, lease) = match &entry.reading {
            Reading::Shared(signal, _) => return signal.poll(),
            Reading::Lent(lease) => (lease.timestamps(), lease),
            Reading::Injected(lease) => (
                lease.is_signalled().map(|it| it.then(Default::default)),
                lease,
            ),
        };
        match answer {
            Ok(None) if is_finished => Some(Err(Untimed::BadTimestamps)),
            Ok(Some(ticks)) if entry.is_substituted => {
                // Intel's driver prints a kernel's output in a wait for the kernel's signal event.
                lease.wait(0);
                Some(Ok(ticks))
            }
            answer => answer.transpose(),
        }
    }

    /// Turns the ticks of records from [`poll`](Self::poll) into the host's time.
    pub(crate) fn convert(&self, records: &mut [Record], read_ns: u64) {
        let (mut clock, mut last_end) = (self.device.clock(), lock(&self.last_end));
        for record in records {
            if let Some(ticks) = record.ticks {
                record.span = clock.span(ticks.global, record.submit_ns, read_ns, &mut last_end);
                if record.span.is_err() {
                    record.ticks = None;
                }
            }
        }
    }

    /// The records of all that is in flight, as unfinished. The device may still run it.
    pub(crate) fn give_up(&self) -> Vec<Record> {
        let mut state = lock(&self.state);
        state.free_events.clear();
        let entries = state.entries.drain(..).filter_map(|entry| {
            match entry.reading {
                Reading::Lent(lease) | Reading::Injected(lease) => lease.leak(),
                Reading::Shared(signal, _) => signal.lose(Untimed::Unfinished),
            }
            entry.record
        });
        entries.collect()
    }

    /// Its handle is about to be destroyed, or that was refused after all.
    pub(crate) fn set_destroyed(&self, is_destroyed: bool) {
        lock(&self.state).is_destroyed = is_destroyed;
    }

    pub(crate) fn has_entries(&self) -> bool {
        !lock(&self.state).entries.is_empty()
    }

    /// Whether it has surely ended all that it was given. A queue that is in use has not.
    pub(super) fn is_idle(&self) -> bool {
        self.state.try_lock().is_ok_and(|state| state.is_idle())
    }

    /// Tells whether it is idle, and so is no longer among the busy queues.
    pub(super) fn unlist_if_idle(&self) -> bool {
        self.state.try_lock().is_ok_and(|mut state| {
            state.is_listed = !state.is_idle();
            !state.is_listed
        })
    }
}

impl State {
    /// Notes that the submission with this number has ended.
    fn settle(&mut self, number: u64) {
        self.may_run &= number < self.submitted;
    }

    fn is_idle(&self) -> bool {
        self.entries.is_empty() && self.submitting == 0 && (!self.may_run || self.is_destroyed)
    }
}
