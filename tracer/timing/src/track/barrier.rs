//! The program's barriers that are in flight on a queue.
//!
//! Barriers are kept apart from the queue's entries, and their signals are never saved. So timing a
//! barrier adds no command, delays no other record, and does not count toward the limit on entries.

use std::collections::VecDeque;
use std::sync::Arc;

use super::event::Event;
use super::signal::Signal;
use crate::clock::now;
use crate::record::{Record, Records, Untimed};

/// With more in flight on a queue, the oldest are given up.
const MAX_BARRIERS: usize = 4096;
/// Intel's driver spins for 5 s in a query of timestamps that will never be written.
pub(super) const SPIN_NS: u64 = 4_000_000_000;

pub(super) struct Barrier {
    pub(super) record: Option<Box<Record>>,
    /// The event keeps its lease until the signal has been read.
    pub(super) signal: Result<(Arc<Signal>, Arc<Event>), Untimed>,
    /// Whether its event is one of the queue's own, for a single command.
    pub(super) is_lent: bool,
}

#[derive(Default)]
pub(super) struct Barriers {
    in_flight: VecDeque<Barrier>,
    /// Whether the driver has spun in a query of a barrier's timestamps. It would for each barrier.
    has_spun: bool,
}

impl Barriers {
    pub(super) fn is_empty(&self) -> bool {
        self.in_flight.is_empty()
    }

    pub(super) fn add(&mut self, barriers: &mut Vec<Barrier>) {
        self.in_flight.extend(barriers.drain(..));
    }

    /// Gives up each barrier whose timestamps have not been read.
    pub(super) fn lose(&self, reason: Untimed) {
        let signals = self.in_flight.iter().flat_map(|it| &it.signal);
        signals.for_each(|(signal, _)| signal.lose(reason));
    }

    /// Moves the records of the barriers that have ended to `records`, and their lent events to `reuse`.
    /// Unless it `is_full_scan`, it stops at the first barrier that has not ended.
    pub(super) fn poll(
        &mut self,
        is_full_scan: bool,
        records: &mut Records,
        mut reuse: impl FnMut(Arc<Event>),
    ) {
        let mut index = 0;
        while let Some(barrier) = self.in_flight.get(index) {
            let outcome = match &barrier.signal {
                Err(reason) => Some(Err(*reason)),
                Ok((signal, _)) => {
                    if self.has_spun {
                        signal.lose(Untimed::BadTimestamps);
                    }
                    let (start_ns, outcome) = (now(), signal.poll());
                    self.has_spun |= now() - start_ns > SPIN_NS;
                    if outcome.is_none() && self.in_flight.len() > MAX_BARRIERS {
                        signal.lose(Untimed::TooManyInFlight);
                        continue;
                    }
                    outcome
                }
            };
            let Some(outcome) = outcome else {
                if !is_full_scan {
                    return;
                }
                index += 1;
                continue;
            };
            let Some(barrier) = self.in_flight.remove(index) else {
                return;
            };
            if let Some(mut record) = barrier.record {
                (record.ticks, record.span) = (outcome.ok(), outcome.and(record.span));
                records.push(record);
            }
            if let (Ok((_, event)), Ok(_), true) = (barrier.signal, outcome, barrier.is_lent) {
                reuse(event);
            }
        }
    }
}
