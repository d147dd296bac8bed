//! One write of timestamps into an event.
//!
//! A signal is pending until it has been read or lost. Any thread may read it: the one that polls
//! its queue, or one that is about to reuse its event. A save moves a pending signal into memory.

use std::sync::atomic::{AtomicU64, Ordering::Acquire};
use std::sync::{Arc, Mutex};

use level_zero::os::lock;
use level_zero::{Driver, query, ze};

use crate::cache::if_ready;
use crate::lease::{Lease, Timestamps};
use crate::record::Untimed;

pub(super) type Outcome = Result<Timestamps, Untimed>;
/// It is `None` until the device has written the timestamps.
type Answer = Result<Option<Timestamps>, Untimed>;

/// A step's place on a queue. A queue numbers its steps in the order of submission.
#[derive(Clone)]
pub(super) struct Position {
    /// The queue's own: all steps up to this number are known to have ended.
    pub(super) finished: Arc<AtomicU64>,
    pub(super) number: u64,
}

impl Position {
    pub(super) fn is_finished(&self) -> bool {
        self.finished.load(Acquire) >= self.number
    }

    pub(super) fn shares_queue(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.finished, &other.finished)
    }
}

/// How to tell that a signalled event holds this signal, and not an earlier one.
#[derive(Clone)]
pub(super) enum Ready {
    /// The event was not signalled before.
    Signalled,
    /// Its timestamps are no longer these.
    Changed(Timestamps),
    /// Its timestamps are no longer those of this earlier signal, which has been saved.
    ChangedSince(Arc<Signal>),
    /// This signal has been read: a marker behind the command, or a save that resets the event.
    After(Arc<Signal>),
    /// The queue is known to have passed the signal's position.
    Finished,
}

#[derive(Clone)]
pub(super) enum Source {
    Event(Driver, ze::EventHandle),
    /// A slot of the lease's memory, once the lease's event is signalled. With the event's previous
    /// signal, a save that has overtaken its command is recognised.
    Memory(Arc<Lease>, usize, Option<Arc<Signal>>),
}

#[derive(Clone)]
pub(super) enum Stage {
    Pending(Source, Ready),
    Done(Outcome),
}

/// The position is that of the step which writes the source.
pub(super) struct Signal(Mutex<(Position, Stage)>);

impl Signal {
    /// It takes the memory of `spare`, if nothing else has that.
    ///
    /// # Safety
    ///
    /// An event that is its source, now or later, must live until it has been read, lost or moved.
    #[inline(always)]
    pub(super) unsafe fn new(at: &Position, stage: Stage, spare: Option<Arc<Self>>) -> Arc<Self> {
        if let Some(mut spare) = spare
            && let Some(Ok((position, earlier))) = Arc::get_mut(&mut spare).map(|it| it.0.get_mut())
        {
            if !position.shares_queue(at) {
                position.finished = Arc::clone(&at.finished);
            }
            (position.number, *earlier) = (at.number, stage);
            return spare;
        }
        Arc::new(Self(Mutex::new((at.clone(), stage))))
    }

    /// Reads it, if the device has written it.
    pub(super) fn poll(&self) -> Option<Outcome> {
        let (position, stage) = &mut *lock(&self.0);
        // Asked first: what the queue finishes during the read may not be in the answer.
        let is_finished = position.is_finished();
        let outcome = match stage {
            Stage::Done(outcome) => return Some(*outcome),
            Stage::Pending(source, ready) => match read(source, ready, is_finished) {
                Ok(None) if is_finished => Err(Untimed::BadTimestamps),
                answer => answer.transpose()?,
            },
        };
        *stage = Stage::Done(outcome);
        Some(outcome)
    }

    pub(super) fn is_pending(&self) -> bool {
        matches!(lock(&self.0).1, Stage::Pending(..))
    }

    /// Gives a marker, which follows its command within microseconds, the time to arrive.
    pub(super) fn await_marker(&self) {
        if let (_, Stage::Pending(_, Ready::After(marker))) = self.get()
            && let (_, Stage::Pending(Source::Event(driver, event), _)) = &*lock(&marker.0)
        {
            // SAFETY: the event of a pending signal is alive.
            let _ = unsafe { driver.ze_event_host_synchronize(*event, 1_000_000) };
        }
    }

    /// Gives it up, unless it has been read.
    pub(super) fn lose(&self, reason: Untimed) {
        if let (_, stage @ Stage::Pending(..)) = &mut *lock(&self.0) {
            *stage = Stage::Done(Err(reason));
        }
    }

    /// Has a pending signal read from another source, which the step at this position writes.
    pub(super) fn move_to(&self, position: Position, source: Source, ready: Ready) {
        if let state @ (_, Stage::Pending(..)) = &mut *lock(&self.0) {
            *state = (position, Stage::Pending(source, ready));
        }
    }

    /// Its source, if it is pending and a reuse of this event would lose it.
    pub(super) fn source_through(&self, event: ze::EventHandle) -> Option<Source> {
        let (_, Stage::Pending(source, _)) = &*lock(&self.0) else {
            return None;
        };
        let own = match source {
            Source::Event(_, own) => *own,
            Source::Memory(lease, ..) => lease.event(),
        };
        (own == event).then(|| source.clone())
    }

    /// The position of its write, unless that is known to have happened.
    pub(super) fn unfinished(&self) -> Option<Position> {
        let (position, stage) = &*lock(&self.0);
        let has_ended = matches!(stage, Stage::Done(Ok(_))) || position.is_finished();
        (!has_ended).then(|| position.clone())
    }

    pub(super) fn get(&self) -> (Position, Stage) {
        lock(&self.0).clone()
    }

    pub(super) fn set(&self, state: (Position, Stage)) {
        *lock(&self.0) = state;
    }
}

#[inline(always)]
fn read(source: &Source, ready: &Ready, is_finished: bool) -> Answer {
    let stale = match ready {
        Ready::Signalled => None,
        Ready::Changed(stale) => Some(*stale),
        Ready::ChangedSince(other) | Ready::After(other) => match other.poll().transpose()? {
            Some(stale) => matches!(ready, Ready::ChangedSince(_)).then_some(stale),
            None => return Ok(None),
        },
        Ready::Finished if is_finished => None,
        Ready::Finished => return Ok(None),
    };
    let found = match source {
        // SAFETY: the event of a pending signal is alive.
        Source::Event(driver, event) => unsafe { timestamps(*driver, *event) }?,
        Source::Memory(lease, slot, previous) => {
            let (saved, previous) = (lease.saved(*slot)?, previous.as_ref().map(|it| it.get().1));
            if let (Some(new), Some(Stage::Done(Ok(old)))) = (saved, previous)
                && new.global.kernel_end == old.global.kernel_end
                && new.global.kernel_start == old.global.kernel_start
            {
                return Err(Untimed::EventObserved);
            }
            saved
        }
    };
    // While a command runs, an event that was never reset has the new start and the old end.
    // A command may also start in the very tick of an earlier signal that took no time.
    let is_stale = found.zip(stale).is_some_and(|(new, old)| {
        let (new, old) = (new.global, old.global);
        let same_start = new.kernel_start == old.kernel_start;
        match new.kernel_end == old.kernel_end {
            true => same_start || !is_finished,
            false => same_start && !is_finished && old.kernel_start != old.kernel_end,
        }
    });
    Ok(if is_stale { None } else { found })
}

/// # Safety
///
/// The event must be alive, and this driver's.
pub(super) unsafe fn timestamps(ze: Driver, event: ze::EventHandle) -> Answer {
    // SAFETY: the caller's promise.
    let ask = |out| unsafe { ze.ze_event_query_kernel_timestamp(event, out) };
    if_ready(query(ask)).map_err(Untimed::of)
}
