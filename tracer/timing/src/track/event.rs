//! An event that many submissions may write: the program's, or one of ours in a [`Sequence`](super::Sequence).
//!
//! It has at most one unread signal. Whatever is about to overwrite or reset the event either saves
//! that signal first, or loses it. Other writes that may still come decide whether a new signal can
//! be told from them.

use std::sync::{Arc, Mutex};

use level_zero::{Driver, ze};

use super::position::Position;
use super::signal::{Ready, Signal, SignalState, Source};
use crate::inject::Location;
use crate::lease::{Lease, query_timestamps};
use crate::record::Untimed;
use crate::thread::lock;

/// With unfinished writes on more queues than this, an event is unreadable until its next reset.
const MAX_WRITERS: usize = 8;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum HasTimestamps {
    No,
    /// The timing added them to the pool. The program never reads them.
    Added,
    Requested,
}

/// What the program's descriptors say of an event.
#[derive(Clone, Copy)]
pub(crate) struct EventDesc {
    pub(crate) context: ze::ContextHandle,
    pub(crate) pool: ze::EventPoolHandle,
    pub(crate) timestamps: HasTimestamps,
    /// Each command that signals it gets a fresh state, and earlier commands no longer write it.
    pub(crate) is_counter_based: bool,
    /// Another process may signal it.
    pub(crate) is_shared: bool,
    /// Why commands with this event are left alone, if they are.
    pub(crate) refusal: Option<Untimed>,
}

pub(crate) struct Event {
    handle: ze::EventHandle,
    desc: EventDesc,
    /// What keeps an event of ours alive.
    lease: Option<Arc<Lease>>,
    state: Mutex<State>,
}

#[derive(Clone, Default)]
struct State {
    /// Counts the changes, so that a refused submission undoes only its own.
    version: u32,
    latest: Option<Arc<Signal>>,
    /// The last unfinished write on each queue, but for `latest`.
    writers: Vec<Position>,
    is_clear: bool,
    /// A reset was submitted after all those writes. A valid program orders later writes behind it.
    has_reset: bool,
    /// The queue and the number of the last submission that signals it.
    signaller: Option<(usize, u64)>,
    was_kept: bool,
    /// It was destroyed, or a graph that we do not know signals it.
    is_unreadable: bool,
}

/// A submission, as the events that it writes see it.
pub(super) struct Writer {
    pub(super) driver: Driver,
    pub(super) position: Position,
    /// Whether it runs after the earlier submissions to its queue.
    pub(super) follows_queue: bool,
    /// Whether its own commands run in order.
    pub(super) in_order: bool,
    /// Why a save that it needed could not be made.
    pub(super) save_failure: Option<Untimed>,
    pub(super) undo: Vec<Undo>,
}

/// An event as it was before a submission, which the driver may yet refuse.
pub(super) struct Undo {
    event: Arc<Event>,
    state: State,
    latest: Option<SignalState>,
}

impl Undo {
    /// The changes of a submission must be undone from last to first.
    pub(super) fn apply(self) {
        let mut state = lock(&self.event.state);
        if state.version == self.state.version.wrapping_add(1) {
            if let (Some(signal), Some(snapshot)) = (&self.state.latest, self.latest) {
                // SAFETY: it becomes the event's latest signal again, which `release` ends.
                unsafe { signal.restore(snapshot) };
            }
            *state = self.state;
        }
    }
}

impl State {
    fn add_writer(&mut self, position: Position) {
        self.writers
            .retain(|it| !it.shares_queue(&position) && !it.is_finished());
        if self.writers.len() >= MAX_WRITERS {
            self.writers = vec![Position::never()];
        }
        self.writers.push(position);
    }
}

impl Event {
    /// An event that the program has just made.
    ///
    /// # Safety
    ///
    /// It must live until [`release`](Self::release), or until no submission has it and none will.
    pub(crate) unsafe fn new(handle: ze::EventHandle, desc: EventDesc) -> Arc<Self> {
        Self::with_lease(handle, desc, None)
    }

    pub(super) fn leased(context: ze::ContextHandle, lease: Arc<Lease>) -> Arc<Self> {
        let desc = EventDesc {
            context,
            pool: ze::EventPoolHandle::NULL,
            timestamps: HasTimestamps::Requested,
            is_counter_based: false,
            is_shared: false,
            refusal: None,
        };
        Self::with_lease(lease.event(), desc, Some(lease))
    }

    fn with_lease(
        handle: ze::EventHandle,
        desc: EventDesc,
        lease: Option<Arc<Lease>>,
    ) -> Arc<Self> {
        let state = Mutex::new(State {
            is_clear: true,
            ..State::default()
        });
        Arc::new(Self {
            handle,
            desc,
            lease,
            state,
        })
    }

    pub(crate) fn handle(&self) -> ze::EventHandle {
        self.handle
    }

    pub(crate) fn desc(&self) -> &EventDesc {
        &self.desc
    }

    pub(super) fn lease(&self) -> Option<&Arc<Lease>> {
        self.lease.as_ref()
    }

    /// The queue and the number of the last submission that signals it.
    pub(crate) fn signaller(&self) -> Option<(usize, u64)> {
        lock(&self.state).signaller
    }

    /// Notes that a timed command signals it.
    pub(super) fn keep(&self) {
        lock(&self.state).was_kept = true;
    }

    /// Whether a timed command is likely to have signalled it.
    pub(super) fn is_worth_saving(&self) -> bool {
        self.desc.timestamps == HasTimestamps::Requested || lock(&self.state).was_kept
    }

    /// Reads its signal if that is ready. Otherwise tells where the signal will be, and what writes it.
    pub(super) fn unread(&self) -> Option<(Location, Position)> {
        let state = lock(&self.state);
        let signal = state.latest.as_ref().filter(|it| it.poll().is_none())?;
        signal
            .location_through(self.handle)
            .zip(signal.unfinished())
    }

    /// Runs a change that a refused submission can undo.
    fn change<T>(
        self: &Arc<Self>,
        writer: &mut Writer,
        body: impl FnOnce(&mut State, &Writer) -> T,
    ) -> T {
        let mut state = lock(&self.state);
        writer.undo.push(Undo {
            event: Arc::clone(self),
            state: state.clone(),
            latest: state.latest.as_ref().map(|it| it.snapshot()),
        });
        state.version = state.version.wrapping_add(1);
        body(&mut state, writer)
    }

    /// Notes a save of its unread signal into a slot of the lease, and gives that signal.
    pub(super) fn save(
        self: &Arc<Self>,
        writer: &mut Writer,
        lease: &Arc<Lease>,
        slot: usize,
        ready: Ready,
    ) -> Option<Arc<Signal>> {
        self.change(writer, |state, writer| {
            let signal = state.latest.clone()?;
            signal.location_through(self.handle)?;
            signal.move_to(writer.position.clone(), lease, slot, ready);
            Some(signal)
        })
    }

    /// Notes a save that signals this event of ours, and takes over the unread signal of `saved`.
    pub(super) fn signal_by_save(
        self: &Arc<Self>,
        writer: &mut Writer,
        saved: &Arc<Self>,
    ) -> Option<Arc<Signal>> {
        let lease = self.lease.as_ref()?;
        let ready = self.change(writer, |state, writer| self.overwrite(state, writer, true));
        let Ok(ready) = ready else {
            self.signal_untimed(writer);
            return None;
        };
        let signal = saved
            .save(writer, lease, 0, ready.clone())
            .unwrap_or_else(|| {
                let source = Source::Memory(Arc::clone(lease), 0);
                // SAFETY: the source has no event of its own.
                unsafe { Signal::new(writer.position.clone(), source, ready) }
            });
        self.change(writer, |state, _| state.latest = Some(Arc::clone(&signal)));
        Some(signal)
    }

    /// Notes a timed command that signals it. With a `marker`, the command's list is in-order.
    pub(super) fn signal_timed(
        self: &Arc<Self>,
        writer: &mut Writer,
        marker: Option<&Arc<Lease>>,
    ) -> Result<Arc<Signal>, Untimed> {
        self.change(writer, |state, writer| {
            state.was_kept = true;
            let ready = self.overwrite(state, writer, marker.is_none());
            let ready = ready.inspect_err(|_| state.add_writer(writer.position.clone()))?;
            let ready = marker.map_or(ready, |it| Ready::Marker(Arc::clone(it)));
            let source = Source::Event(writer.driver, self.handle);
            // SAFETY: `release` ends the latest signal, and `overwrite` has ended all earlier ones.
            let signal = unsafe { Signal::new(writer.position.clone(), source, ready) };
            state.latest = Some(Arc::clone(&signal));
            Ok(signal)
        })
    }

    /// Notes a command that signals it and is not read. That may be a barrier behind the submission.
    pub(super) fn signal_untimed(self: &Arc<Self>, writer: &mut Writer) {
        if self.desc.timestamps == HasTimestamps::No {
            lock(&self.state).signaller = Some((writer.position.queue(), writer.position.number()));
            return;
        }
        self.change(writer, |state, writer| {
            let _ = self.overwrite(state, writer, false);
            state.add_writer(writer.position.behind());
        });
    }

    /// Notes a command that resets it.
    pub(super) fn reset(self: &Arc<Self>, writer: &mut Writer) {
        self.change(writer, |state, writer| {
            if let Some(signal) = &state.latest
                && signal.location_through(self.handle).is_some()
            {
                signal.lose(writer.save_failure.unwrap_or(Untimed::EventObserved));
            }
            state.has_reset = true;
        });
    }

    /// Makes way for a new write, and tells how to recognise that write. On success it stands in
    /// for all earlier writes. The driver is asked only if the answer `is_needed`.
    fn overwrite(
        &self,
        state: &mut State,
        writer: &Writer,
        is_needed: bool,
    ) -> Result<Ready, Untimed> {
        let (at, is_ours) = (&writer.position, self.lease.is_some());
        let is_ordered = std::mem::take(&mut state.has_reset) || self.desc.is_counter_based;
        let follows = |earlier: &Position| {
            let is_own = earlier.number() >= at.number();
            let runs_later = if is_own {
                writer.in_order
            } else {
                writer.follows_queue || is_ours
            };
            is_ordered || (earlier.shares_queue(at) && runs_later)
        };
        let reason = |earlier: &Position| match (is_ours, earlier.shares_queue(at)) {
            (true, true) => writer.save_failure.unwrap_or(Untimed::ExecutedAgain),
            (true, false) => Untimed::Overlapped,
            (false, true) => writer.save_failure.unwrap_or(Untimed::EventObserved),
            (false, false) => Untimed::EventObserved,
        };
        state.signaller = Some((at.queue(), at.number()));
        let was_clear = std::mem::take(&mut state.is_clear) && !self.desc.is_shared;

        let mut saved = None;
        if let Some(signal) = state.latest.take() {
            let is_unread = signal.location_through(self.handle).is_some();
            match signal.unfinished() {
                Some(position) if !is_unread && signal.is_pending() && follows(&position) => {
                    saved = Some(signal)
                }
                Some(position) => {
                    signal.lose(reason(&position));
                    state.add_writer(position);
                }
                // Its queue has finished since the last poll.
                None if is_unread => _ = signal.poll(),
                None => {}
            }
        }
        state.writers.retain(|it| !it.is_finished());
        if let Some(rival) = state.writers.iter().find(|it| !follows(it)) {
            return Err(reason(rival));
        } else if state.is_unreadable {
            return Err(Untimed::EventObserved);
        }
        let has_writers = !state.writers.is_empty();
        state.writers.clear();
        if has_writers || !is_needed || self.desc.is_counter_based {
            return Ok(Ready::Finished);
        } else if let Some(earlier) = saved {
            return Ok(Ready::AfterSave {
                earlier,
                resets: is_ours,
            });
        }
        // A list of the program's may have run where we could not see it, so ours is always reset.
        if self.lease.as_ref().map_or(was_clear, |it| it.reset()) {
            return Ok(Ready::Signalled);
        }
        // SAFETY: the constructor's promise, and it has not been released.
        let stale = unsafe { query_timestamps(writer.driver, self.handle) }?;
        Ok(stale.map_or(Ready::Signalled, Ready::Changed))
    }

    /// The host is about to reset it. A valid program does so only when all its writes have ended.
    pub(crate) fn reset_by_host(&self) {
        let mut state = lock(&self.state);
        state.version = state.version.wrapping_add(1);
        if let Some(signal) = state.latest.take()
            && signal.poll_after_marker().is_none()
            && signal.location_through(self.handle).is_some()
        {
            signal.lose(Untimed::EventObserved);
            // The command may not have run yet.
            if let Some(position) = signal.unfinished() {
                return state.add_writer(position);
            }
        }
        state.writers.clear();
        state.is_clear = true;
    }

    /// The host is about to signal it, or a regular command list to take over its counter.
    pub(crate) fn overwrite_by_host(&self) {
        let mut state = lock(&self.state);
        state.version = state.version.wrapping_add(1);
        state.is_clear = false;
        self.read_or_lose(&state);
    }

    /// It is about to be destroyed, or captured into a graph that we do not know.
    pub(crate) fn release(&self) {
        let mut state = lock(&self.state);
        state.version = state.version.wrapping_add(1);
        state.is_unreadable = true;
        self.read_or_lose(&state);
    }

    /// Takes `release` back, because the driver has refused to destroy the event.
    pub(crate) fn retain(&self) {
        lock(&self.state).is_unreadable = false;
    }

    fn read_or_lose(&self, state: &State) {
        if let Some(signal) = &state.latest
            && signal.poll_after_marker().is_none()
            && signal.location_through(self.handle).is_some()
        {
            signal.lose(Untimed::EventObserved);
        }
    }
}

impl Drop for Event {
    fn drop(&mut self) {
        let state = lock(&self.state);
        let is_in_use = state.writers.iter().any(|it| !it.is_finished())
            || state
                .latest
                .as_ref()
                .is_some_and(|it| it.unfinished().is_some());
        if let Some(lease) = self.lease.take().filter(|_| is_in_use) {
            lease.leak();
        }
    }
}
