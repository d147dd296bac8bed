//! One write of timestamps into an event that other commands use too.
//!
//! A signal is pending until it has been read or lost. Any thread may read it: the one that polls
//! its queue, or one that is about to reuse its event. A save moves a pending signal into memory.

use std::sync::{Arc, Mutex};

use level_zero::{Driver, ze};

use super::position::Position;
use crate::inject::Location;
use crate::lease::{Lease, Timestamps, query_timestamps};
use crate::record::Untimed;
use crate::thread::lock;

pub(super) type Outcome = Result<Timestamps, Untimed>;

/// A marker follows its command within microseconds.
const MARKER_TIMEOUT_NS: u64 = 1_000_000;

/// How to tell that a signalled event holds this signal, and not an earlier one.
#[derive(Clone)]
pub(super) enum Ready {
    /// The event was not signalled before.
    Signalled,
    /// Its timestamps are no longer these.
    Changed(Timestamps),
    /// This earlier signal has been saved. If the save does not also reset the event, its timestamps have changed.
    AfterSave { earlier: Arc<Signal>, resets: bool },
    /// An event of ours behind the command is signalled. Until then the command's event must not be
    /// queried: on an in-order immediate command list, Intel's driver would spin for up to 5 s.
    Marker(Arc<Lease>),
    /// The queue is known to have passed the signal's position.
    Finished,
}

#[derive(Clone)]
pub(super) enum Source {
    Event(Driver, ze::EventHandle),
    /// A slot of the lease's memory, once the lease's event is signalled.
    Memory(Arc<Lease>, usize),
}

#[derive(Clone)]
pub(super) struct SignalState {
    /// The position of what writes the source.
    position: Position,
    stage: Stage,
}

#[derive(Clone)]
enum Stage {
    Pending(Source, Ready),
    Done(Outcome),
}

pub(super) struct Signal(Mutex<SignalState>);

impl Signal {
    /// # Safety
    ///
    /// An event in the source must live until the signal has been read, lost or moved.
    pub(super) unsafe fn new(position: Position, source: Source, ready: Ready) -> Arc<Self> {
        let stage = Stage::Pending(source, ready);
        Arc::new(Self(Mutex::new(SignalState { position, stage })))
    }

    /// Reads it, if the device has written it.
    pub(super) fn poll(&self) -> Option<Outcome> {
        let mut state = lock(&self.0);
        let (source, ready) = match &state.stage {
            Stage::Pending(source, ready) => (source, ready),
            Stage::Done(outcome) => return Some(*outcome),
        };
        // Asked first: what the queue finishes during the read may not be in the answer.
        let is_finished = state.position.is_finished();
        let outcome = match read(source, ready, is_finished) {
            Ok(None) if is_finished => Err(Untimed::BadTimestamps),
            answer => answer.transpose()?,
        };
        state.stage = Stage::Done(outcome);
        Some(outcome)
    }

    /// As `poll`, when the program says that the command has ended.
    pub(super) fn poll_after_marker(&self) -> Option<Outcome> {
        self.poll().or_else(|| {
            let stage = lock(&self.0).stage.clone();
            let Stage::Pending(_, Ready::Marker(marker)) = stage else {
                return None;
            };
            marker.wait(MARKER_TIMEOUT_NS);
            self.poll()
        })
    }

    /// Gives it up, unless it has been read.
    pub(super) fn lose(&self, reason: Untimed) {
        let mut state = lock(&self.0);
        if let Stage::Pending(..) = state.stage {
            state.stage = Stage::Done(Err(reason));
        }
    }

    /// Has a pending signal read from memory, which a save at this position writes.
    pub(super) fn move_to(
        &self,
        position: Position,
        lease: &Arc<Lease>,
        slot: usize,
        ready: Ready,
    ) {
        let mut state = lock(&self.0);
        if let Stage::Pending(..) = state.stage {
            let stage = Stage::Pending(Source::Memory(Arc::clone(lease), slot), ready);
            *state = SignalState { position, stage };
        }
    }

    /// Where its timestamps will be, if it is pending and a reuse of this event would lose it.
    pub(super) fn location_through(&self, event: ze::EventHandle) -> Option<Location> {
        match &lock(&self.0).stage {
            Stage::Pending(Source::Event(_, own), _) if *own == event => {
                Some(Location::Event(event))
            }
            Stage::Pending(Source::Memory(lease, slot), _) if lease.event() == event => {
                Some(Location::Memory(lease.slot(*slot)?))
            }
            _ => None,
        }
    }

    pub(super) fn is_pending(&self) -> bool {
        matches!(lock(&self.0).stage, Stage::Pending(..))
    }

    /// The position of its write, unless that is known to have happened.
    pub(super) fn unfinished(&self) -> Option<Position> {
        let state = lock(&self.0);
        let has_ended = matches!(state.stage, Stage::Done(Ok(_))) || state.position.is_finished();
        (!has_ended).then(|| state.position.clone())
    }

    pub(super) fn snapshot(&self) -> SignalState {
        lock(&self.0).clone()
    }

    /// # Safety
    ///
    /// As for `new`.
    pub(super) unsafe fn restore(&self, snapshot: SignalState) {
        *lock(&self.0) = snapshot;
    }
}

fn read(source: &Source, ready: &Ready, is_finished: bool) -> Result<Option<Timestamps>, Untimed> {
    let (may_read, stale) = match ready {
        Ready::Signalled => (true, None),
        Ready::Changed(stale) => (true, Some(*stale)),
        Ready::AfterSave { earlier, resets } => match earlier.poll() {
            Some(Ok(stale)) => (true, (!resets).then_some(stale)),
            _ => (is_finished, None),
        },
        Ready::Marker(marker) => (marker.is_signalled()?, None),
        Ready::Finished => (is_finished, None),
    };
    if !may_read {
        return Ok(None);
    }
    let found = match source {
        // SAFETY: the event of a pending signal is alive.
        Source::Event(driver, event) => unsafe { query_timestamps(*driver, *event) }?,
        Source::Memory(lease, slot) => lease.saved(*slot)?,
    };
    // While a command runs, an event that was never reset has the new start and the old end.
    let is_stale = found.zip(stale).is_some_and(|(found, stale)| {
        found.global.kernel_start == stale.global.kernel_start
            || found.global.kernel_end == stale.global.kernel_end
    });
    Ok(if is_stale { None } else { found })
}
