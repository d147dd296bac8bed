//! A metric streamer: a buffer that gets one report for each tile and period. Reports are computed only when
//! they are needed.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use super::clock::Clock;
use super::signal::Signal;
use super::usage::{Totals, Usage};
use crate::counters::{self, Domain, REPORT_SIZE, Report};

/// With this many executions that no report has yet, the reports are made without a reader.
const MAX_UNSAMPLED: usize = 4096;

pub(crate) struct Streamer {
    pub(super) device: u32,
    pub(super) tiles: Range<usize>,
    pub(super) domain: Domain,
    period: u64,
    /// The reports that a tile's buffer holds.
    capacity: usize,
    /// The start of the first period that has no report yet.
    next: u64,
    unsampled: Vec<Usage>,
    sample_at: usize,
    buffers: Vec<VecDeque<Report>>,
    has_dropped: bool,
    /// It is set while a buffer is at least half full.
    pub(super) notification: Option<Arc<Signal>>,
}

impl Streamer {
    pub(crate) fn new(
        (device, tiles): (u32, Range<usize>),
        domain: Domain,
        period: u64,
        capacity: usize,
        notification: Option<Arc<Signal>>,
        now: u64,
    ) -> Self {
        Self {
            buffers: vec![VecDeque::new(); tiles.len()],
            device,
            tiles,
            domain,
            period,
            capacity,
            next: now,
            unsampled: Vec::new(),
            sample_at: MAX_UNSAMPLED,
            has_dropped: false,
            notification,
        }
    }

    /// No execution that starts before `known_until` is still to come.
    pub(super) fn add(&mut self, usage: &Usage, known_until: u64, clock: &Clock) {
        self.unsampled.push(usage.clone());
        if self.unsampled.len() >= self.sample_at {
            self.sample(known_until, clock);
        }
    }

    /// Makes the reports of the periods that have ended by `until`. A full buffer loses the newest.
    pub(super) fn sample(&mut self, until: u64, clock: &Clock) {
        let (first, period) = (self.next, self.period);
        let periods = until.saturating_sub(first) / period;
        let times = |index: u64| [first + index * period, first + (index + 1) * period];
        // The periods in which an execution runs, of the first `count`.
        let periods_of = |usage: &Usage, count: u64| {
            let [start, end] = usage.span.map(|it| it.saturating_sub(first));
            start / period..end.div_ceil(period).min(count)
        };
        for (tile, buffer) in self.tiles.clone().zip(&mut self.buffers) {
            let own = self.unsampled.iter().filter(|it| it.tiles.contains(&tile));
            let room = self.capacity - buffer.len();
            if self.domain == Domain::Stalls {
                let mut reports = own.flat_map(|usage| {
                    let periods = periods_of(usage, periods);
                    periods.flat_map(move |index| usage.stalls(tile, times(index)))
                });
                buffer.extend(reports.by_ref().take(room));
                self.has_dropped |= reports.next().is_some();
                continue;
            }
            let kept = periods.min(room as u64);
            self.has_dropped |= kept < periods;
            let mut totals = vec![Totals::default(); kept as usize];
            for usage in own {
                for index in periods_of(usage, kept) {
                    totals[index as usize].add(usage, tile, times(index));
                }
            }
            buffer.extend((0..).zip(totals).map(|(index, totals)| {
                totals.report(clock.metric_nanos(times(index)[0]), Some(period))
            }));
        }
        self.next += periods * period;
        self.unsampled.retain(|it| it.span[1] > self.next);
        self.sample_at = MAX_UNSAMPLED.max(2 * self.unsampled.len());
    }

    /// When to check next whether the streamer's event must be signalled.
    pub(super) fn next_notification(&self) -> Option<u64> {
        self.notification.as_ref().filter(|it| !it.is_set())?;
        let lacking = (self.capacity / 2).saturating_sub(self.fullest()) as u64;
        Some(self.next.saturating_add(lacking * self.period))
    }

    pub(super) fn is_half_full(&self) -> bool {
        self.fullest() >= self.capacity / 2
    }

    fn fullest(&self) -> usize {
        self.buffers.iter().map(VecDeque::len).max().unwrap_or(0)
    }

    /// The bytes that this many reports of each tile need. It does not tell how many there are.
    pub(crate) fn size_for(&self, reports: usize) -> usize {
        let tiles = self.tiles.len();
        counters::header_size(tiles) + reports.min(self.capacity) * REPORT_SIZE * tiles
    }

    /// Takes what fits into `out`. Gives its size, and whether reports were lost since the last read.
    pub(super) fn read(&mut self, out: &mut [u8], most: usize) -> Option<(usize, bool)> {
        let tiles = self.tiles.len();
        let room = out.len().checked_sub(counters::header_size(tiles))? / tiles / REPORT_SIZE;
        let counts = Vec::from_iter(self.buffers.iter().map(|it| it.len().min(room).min(most)));
        let buffers = self.buffers.iter_mut().zip(&counts);
        let reports = buffers.flat_map(|(buffer, &count)| buffer.drain(..count));
        let size = counters::pack(out, &counts, reports);
        if !self.is_half_full() {
            self.notification.iter().for_each(|it| it.reset());
        }
        Some((size, std::mem::take(&mut self.has_dropped)))
    }
}
