//! An event that commands signal: the program's, or one of ours.
//!
//! It has at most one unread signal. Whatever is about to overwrite or reset the event either saves
//! that signal first, or loses it. Other writes that may still come decide whether a new signal can
//! be told from them.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard};

use level_zero::os::lock;
use level_zero::{Driver, ze};
use smallvec::SmallVec;

use super::signal::{Position, Ready, Signal, Source, Stage, timestamps};
use crate::lease::Lease;
use crate::record::Untimed;

/// With unfinished writes on more queues than this, an event is unreadable until its next reset.
const MAX_WRITERS: usize = 8;
/// With more saved signals than this, an event drops the oldest that have been read.
const MAX_SAVED: usize = 64;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum HasTimestamps {
    No,
    /// The timing added them to the pool. The program never reads them.
    Added,
    #[default]
    Requested,
}

/// What the program's descriptors say of an event.
#[derive(Clone, Copy, Default)]
pub(crate) struct EventDesc {
    pub(crate) context: ze::ContextHandle,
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
    /// Its signals whose saves may not have run yet, oldest first. Once nothing else has a signal,
    /// a new signal takes its memory. It is locked only with `state`.
    saved: Mutex<VecDeque<Arc<Signal>>>,
}

#[derive(Default)]
struct State {
    /// Counts the changes, so that a refused submission undoes only its own.
    version: u64,
    latest: Option<Arc<Signal>>,
    /// The signal that it had before `latest`.
    previous: Option<Arc<Signal>>,
    /// The signal before that, whose memory the next signal takes.
    spare: Option<Arc<Signal>>,
    /// The signal of a barrier that wrote it last. For all other purposes that is one of the `writers`.
    barrier: Option<Arc<Signal>>,
    /// The last unfinished write on each queue, but for `latest`.
    writers: Vec<Position>,
    may_be_signalled: bool,
    /// A reset was submitted after all those writes. A valid program orders later writes behind it.
    has_reset: bool,
    /// The queue's address and the number of the last step that signals it.
    signaller: Option<(usize, u64)>,
    was_timed: bool,
    /// It was destroyed, or something that we do not follow signals it.
    is_released: bool,
}

/// A step that is being submitted, as the event that it writes sees it.
pub(super) struct Writer {
    pub(super) driver: Driver,
    pub(super) queue: usize,
    pub(super) position: Position,
    /// The number of the first step of its sequence, and whether that sequence runs in order.
    pub(super) first: u64,
    pub(super) in_order: bool,
    /// Whether the sequence runs after the earlier submissions to its queue.
    pub(super) follows_queue: bool,
    /// Why a save that it needed could not be made.
    pub(super) save_failure: Option<Untimed>,
    pub(super) undo: UndoLog,
}

/// The changes that a submission has made to events. The driver may yet refuse the submission.
#[derive(Default)]
pub(super) struct UndoLog {
    /// Each event with its version before the change, and whether it has an element of `earlier`.
    changes: Vec<(Arc<Event>, u64, bool)>,
    earlier: Vec<Earlier>,
}

/// An event that had been written, as it was before a change.
#[derive(Default)]
struct Earlier {
    /// Its writers are kept apart, where they need no allocation.
    state: State,
    writers: SmallVec<[Position; 2]>,
    latest: Option<(Position, Stage)>,
}

impl UndoLog {
    #[inline(always)]
    pub(super) fn clear(&mut self) {
        if !self.changes.is_empty() {
            self.changes.clear();
        }
        if !self.earlier.is_empty() {
            self.earlier.clear();
        }
    }

    #[inline(never)]
    fn keep(&mut self, state: &State) {
        self.earlier.push(Earlier {
            state: State {
                latest: state.latest.clone(),
                previous: state.previous.clone(),
                spare: None,
                barrier: None,
                writers: Vec::new(),
                ..*state
            },
            writers: state.writers.iter().cloned().collect(),
            latest: state.latest.as_ref().map(|it| it.get()),
        });
    }

    /// Takes the changes back, from last to first. An event that has changed again since stays as it is.
    pub(super) fn undo(&mut self) {
        while let Some((event, version, was_written)) = self.changes.pop() {
            let earlier = self.earlier.pop_if(|_| was_written).unwrap_or_default();
            let mut state = lock(&event.state);
            if state.version == version + 1 {
                if let (Some(signal), Some(stage)) = (&earlier.state.latest, earlier.latest) {
                    signal.set(stage);
                }
                *state = State {
                    version,
                    previous: earlier.state.previous.or(state.previous.take()),
                    writers: earlier.writers.into_vec(),
                    was_timed: state.was_timed,
                    ..earlier.state
                };
            }
        }
    }
}

fn is_unique(signal: &Arc<Signal>) -> bool {
    Arc::strong_count(signal) == 1
}

fn keep_saved(saved: &mut VecDeque<Arc<Signal>>, signal: Arc<Signal>) {
    while saved.len() > MAX_SAVED && (is_unique(&saved[0]) || !saved[0].is_pending()) {
        saved.pop_front();
    }
    saved.push_back(signal);
}

impl State {
    /// Whether the device may still write the event.
    fn may_be_written(&self) -> bool {
        let latest = self.latest.as_ref().and_then(|it| it.unfinished());
        latest.is_some() || self.writers.iter().any(|it| !it.is_finished())
    }

    /// Reads or loses a barrier's signal, before the event is written again.
    #[inline(always)]
    fn end_barrier(&mut self) {
        if let Some(signal) = self.barrier.take() {
            signal.poll();
            signal.lose(Untimed::EventObserved);
            self.spare = Some(signal);
        }
    }

    fn add_writer(&mut self, position: Position) {
        self.writers
            .retain(|it| !it.shares_queue(&position) && !it.is_finished());
        if self.writers.len() >= MAX_WRITERS {
            // The first stands for all, on a queue that never finishes.
            self.writers.truncate(1);
            self.writers[0].finished = Arc::default();
        }
        self.writers.push(position);
    }
}

impl Event {
    /// An event that is not signalled.
    ///
    /// # Safety
    ///
    /// Unless it is the lease's, the event must live until [`release`](Self::release).
    pub(crate) unsafe fn new(
        handle: ze::EventHandle,
        desc: EventDesc,
        lease: Option<Arc<Lease>>,
    ) -> Arc<Self> {
        Arc::new(Self {
            handle,
            desc,
            lease,
            state: Mutex::default(),
            saved: Mutex::default(),
        })
    }

    /// The event of a lease. It takes the memory of a [retired](Self::retire) event, if there is one.
    pub(super) fn of_lease(lease: Lease, retired: Option<Arc<Self>>) -> Arc<Self> {
        if let Some(mut retired) = retired
            && let Some(event) = Arc::get_mut(&mut retired)
            && let Some(place) = event.lease.as_mut().and_then(Arc::get_mut)
        {
            (event.handle, *place) = (lease.event(), lease);
            return retired;
        }
        // SAFETY: the event is the lease's.
        unsafe { Self::new(lease.event(), EventDesc::default(), Some(Arc::new(lease))) }
    }

    /// Drops a share in an event. If that ends a lease, it gives the memory that is left, for [`of_lease`](Self::of_lease).
    pub(super) fn retire(mut self: Arc<Self>) -> Option<Arc<Self>> {
        let event = Arc::get_mut(&mut self).filter(|it| !lock(&it.state).may_be_written())?;
        let state = std::mem::take(&mut *lock(&event.state));
        let signals = [state.latest, state.previous, state.spare].into_iter();
        lock(&event.saved).extend(signals.flatten().filter(is_unique));
        Arc::get_mut(event.lease.as_mut()?)?.release();
        Some(self)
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

    /// The queue's address and the number of the last step that signals it.
    pub(crate) fn signaller(&self) -> Option<(usize, u64)> {
        lock(&self.state).signaller
    }

    /// Notes that a timed command of a sequence signals it. That may run where we cannot see it.
    pub(super) fn note_in_sequence(&self) {
        let mut state = lock(&self.state);
        (state.was_timed, state.may_be_signalled) = (true, true);
    }

    /// Whether a timed command is likely to have signalled it.
    pub(super) fn is_worth_saving(&self) -> bool {
        self.desc.timestamps == HasTimestamps::Requested || lock(&self.state).was_timed
    }

    /// Reads its signal if that is ready. Otherwise tells where the signal will be, and what writes it.
    pub(super) fn unread(&self) -> Option<(Source, Position)> {
        let state = lock(&self.state);
        let signal = state.latest.as_ref().filter(|it| it.poll().is_none())?;
        signal.source_through(self.handle).zip(signal.unfinished())
    }

    /// Locks it for a change that a refused submission can undo.
    #[inline(always)]
    fn change(self: &Arc<Self>, writer: &mut Writer) -> MutexGuard<'_, State> {
        let mut state = lock(&self.state);
        state.end_barrier();
        let has_write =
            state.may_be_signalled || state.latest.is_some() || !state.writers.is_empty();
        let was_written = has_write || state.has_reset || state.is_released;
        if was_written {
            writer.undo.keep(&state);
        }
        let change = (Arc::clone(self), state.version, was_written);
        writer.undo.changes.push(change);
        state.version += 1;
        state
    }

    /// Notes a save of its unread signal, and gives that signal.
    pub(super) fn save(
        self: &Arc<Self>,
        writer: &mut Writer,
        (lease, slot): (&Arc<Lease>, usize),
        ready: Ready,
    ) -> Option<Arc<Signal>> {
        let state = self.change(writer);
        let signal = state.latest.as_ref()?;
        signal.source_through(self.handle)?;
        let to = Source::Memory(Arc::clone(lease), slot, state.previous.clone());
        signal.move_to(writer.position.clone(), to, ready);
        keep_saved(&mut lock(&self.saved), Arc::clone(signal));
        Some(Arc::clone(signal))
    }

    /// The oldest saved signal, if nothing else has it. A `spare` that others still have waits its turn behind it.
    #[inline(never)]
    fn take_saved(&self, spare: Option<Arc<Signal>>) -> Option<Arc<Signal>> {
        let mut saved = lock(&self.saved);
        let is_new = |spare: &Arc<Signal>| !saved.iter().rev().any(|it| Arc::ptr_eq(it, spare));
        if let Some(spare) = spare.filter(is_new) {
            keep_saved(&mut saved, spare);
        }
        saved.front().filter(|it| is_unique(it))?;
        saved.pop_front()
    }

    /// Notes a step that signals it, and whose timestamps we want.
    ///
    /// With a `marker`, the event is not queried until that has been read. With `saved`, the step is
    /// a save, and this event of ours takes over the unread signal of that event.
    pub(super) fn signal(
        self: &Arc<Self>,
        writer: &mut Writer,
        marker: Option<Arc<Signal>>,
        saved: Option<&Arc<Self>>,
    ) -> Result<Arc<Signal>, Untimed> {
        let mut state = self.change(writer);
        // The undo log shares the signal that is about to become the spare.
        let spare = state.spare.take();
        let ready = self.overwrite(&mut state, writer, marker.is_none());
        let ready = ready.inspect_err(|_| state.add_writer(writer.position.clone()))?;
        let mut moved = None;
        if let (Some(saved), Some(lease)) = (saved, &self.lease)
            && !matches!(ready, Ready::Changed(_))
        {
            moved = saved.save(writer, (lease, 0), ready.clone());
        }
        let source = Source::Event(writer.driver, self.handle);
        let stage = Stage::Pending(source, marker.map_or(ready, Ready::After));
        let signal = match moved {
            Some(signal) => {
                // The saved event takes the memory of such signals again.
                state.spare = None;
                signal
            }
            None => {
                let spare = match spare.as_ref().is_some_and(is_unique) {
                    true => spare,
                    false => self.take_saved(spare),
                };
                // SAFETY: `release` ends the latest signal, and `overwrite` has ended all earlier ones.
                unsafe { Signal::new(&writer.position, stage, spare) }
            }
        };
        (state.latest, state.was_timed) = (Some(Arc::clone(&signal)), true);
        Ok(signal)
    }

    /// Notes the only write of a [lent](super::Step::is_lent) event.
    #[inline(always)]
    pub(super) fn signal_lent(&self, writer: &Writer) -> Arc<Signal> {
        let stage = Stage::Pending(Source::Event(writer.driver, self.handle), Ready::Signalled);
        let mut state = lock(&self.state);
        // SAFETY: dropping the event leaks its lease while the signal is unfinished.
        let signal = unsafe { Signal::new(&writer.position, stage, state.latest.take()) };
        Arc::clone(state.latest.insert(signal))
    }

    /// The driver has refused the command that a lent event was for.
    pub(super) fn take_back(&self) {
        lock(&self.state).latest = None;
    }

    /// Notes a step that signals it, and is not read.
    pub(super) fn signal_unread(self: &Arc<Self>, writer: &mut Writer) {
        let mut state = self.change(writer);
        let _ = self.overwrite(&mut state, writer, false);
        state.add_writer(writer.position.clone());
    }

    /// As [`signal_unread`](Self::signal_unread), with a signal that the next write loses.
    ///
    /// If the driver `may_spin` in an early query, the event is read once the queue has passed the step.
    pub(super) fn signal_by_barrier(
        self: &Arc<Self>,
        writer: &mut Writer,
        may_spin: bool,
    ) -> Result<Arc<Signal>, Untimed> {
        let mut state = self.change(writer);
        let is_clear = !state.may_be_signalled && !self.desc.is_shared;
        let ready = self.overwrite(&mut state, writer, is_clear && !may_spin);
        state.add_writer(writer.position.clone());
        let stage = Stage::Pending(Source::Event(writer.driver, self.handle), ready?);
        // SAFETY: `release` ends the signal.
        let signal = unsafe { Signal::new(&writer.position, stage, state.spare.take()) };
        Ok(Arc::clone(state.barrier.insert(signal)))
    }

    /// Notes a step that resets it.
    pub(super) fn reset(self: &Arc<Self>, writer: &mut Writer) {
        let mut state = self.change(writer);
        let reason = writer.save_failure.unwrap_or(Untimed::EventObserved);
        self.lose_unread(&state, reason);
        state.has_reset = true;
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
        let follows = |earlier: &Position| match earlier.number >= writer.first {
            _ if is_ordered || !earlier.shares_queue(at) => is_ordered,
            true => writer.in_order,
            false => writer.follows_queue || is_ours,
        };
        // What a save holds may be of a command in another list.
        let is_lent = self.lease.as_ref().is_some_and(|it| it.slot(0).is_null());
        let reason = |earlier: &Position| match (earlier.shares_queue(at), writer.save_failure) {
            (true, Some(failure)) => failure,
            (true, None) if is_lent => Untimed::ExecutedAgain,
            (false, _) if is_lent => Untimed::Overlapped,
            _ => Untimed::EventObserved,
        };
        state.signaller = Some((writer.queue, at.number));
        let is_clear =
            !std::mem::replace(&mut state.may_be_signalled, true) && !self.desc.is_shared;

        let mut saved = None;
        if let Some(signal) = state.latest.take() {
            state.spare = state.previous.replace(Arc::clone(&signal));
            let is_saved = signal.is_pending() && signal.source_through(self.handle).is_none();
            match signal.unfinished() {
                Some(position) if is_saved && follows(&position) => saved = Some(signal),
                Some(position) => {
                    signal.lose(reason(&position));
                    state.add_writer(position);
                }
                // Its queue may have finished since the last poll.
                None => _ = signal.poll(),
            }
        }
        state.writers.retain(|it| !it.is_finished());
        let is_foreign = |it: &&Position| !it.shares_queue(at) && !follows(it);
        if let Some(rival) = state.writers.iter().find(is_foreign) {
            // This write may also overtake the saves on the rival's queue.
            for signal in lock(&self.saved).drain(..).filter(|it| !is_unique(it)) {
                signal.poll();
                signal.lose(reason(rival));
            }
        }
        if let Some(rival) = state.writers.iter().find(|it| !follows(it)) {
            return Err(reason(rival));
        } else if state.is_released {
            return Err(Untimed::EventObserved);
        }
        let has_writers = state.writers.drain(..).len() > 0;
        Ok(match saved {
            _ if has_writers || !is_needed || self.desc.is_counter_based => Ready::Finished,
            Some(earlier) if is_ours => Ready::After(earlier),
            Some(earlier) => Ready::ChangedSince(earlier),
            None if is_clear || self.lease.as_ref().is_some_and(|it| it.reset()) => {
                Ready::Signalled
            }
            // SAFETY: the constructor's promise, and it has not been released.
            None => unsafe { timestamps(writer.driver, self.handle) }?
                .map_or(Ready::Signalled, Ready::Changed),
        })
    }

    /// Tells whether it had a signal to lose.
    fn lose_unread(&self, state: &State, reason: Untimed) -> bool {
        let latest = state.latest.as_ref();
        let unread = latest.filter(|it| it.source_through(self.handle).is_some());
        unread.inspect(|it| it.lose(reason)).is_some()
    }

    /// The host is about to reset it, or else to signal it. A valid program resets it only when
    /// all its writes have ended.
    pub(crate) fn write_by_host(&self, is_reset: bool) {
        let mut state = lock(&self.state);
        state.version += 1;
        state.end_barrier();
        // A command whose signal is lost may not have run yet.
        let mut is_lost = false;
        if let Some(unread) = &state.latest
            && unread.is_pending()
            && unread.poll().is_none()
        {
            unread.await_marker();
            is_lost = unread.poll().is_none() && self.lose_unread(&state, Untimed::EventObserved);
        }
        state.may_be_signalled = is_lost || !is_reset;
        if !state.may_be_signalled {
            if let Some(latest) = state.latest.take() {
                state.spare = state.previous.replace(latest);
            }
            state.writers.clear();
        }
    }

    /// It is about to be destroyed, or given to something that we do not follow.
    pub(crate) fn release(&self) {
        self.set_released(true);
        self.write_by_host(false);
    }

    pub(crate) fn set_released(&self, is_released: bool) {
        lock(&self.state).is_released = is_released;
    }
}

impl Drop for Event {
    fn drop(&mut self) {
        if lock(&self.state).may_be_written() {
            std::mem::forget(self.lease.take());
        }
    }
}
