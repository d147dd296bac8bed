//! Counting each command that starts, for the queries and the streamers that are open.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use super::clock::Clock;
use super::query::{Edge, Query};
use super::signal::Signal;
use super::streamer::Streamer;
use super::usage::{Kernels, TILES, Totals, Usage};
use super::work::Action;
use crate::counters::Domain;

/// A query between its begin and its end. It counts the commands of its own queue.
struct OpenQuery {
    query: Arc<Query>,
    queue: usize,
    begin: u64,
    totals: [Totals; TILES],
}

#[derive(Default)]
pub(crate) struct Meter {
    /// Whether metrics are enabled on any device.
    is_on: bool,
    pub(crate) kernels: Kernels,
    /// The tile of each queue of a sub-device. Other queues run on all tiles.
    queue_tiles: BTreeMap<usize, usize>,
    /// By root device and tile: whether a group for queries is active there.
    counting: BTreeMap<(u32, usize), bool>,
    queries: Vec<OpenQuery>,
    /// By the address of the handle.
    streamers: BTreeMap<usize, Streamer>,
    /// When to check next whether a streamer's event must be signalled.
    next_notification: Option<u64>,
}

impl Meter {
    #[inline]
    pub(crate) fn is_on(&self) -> bool {
        self.is_on
    }

    pub(crate) fn switch_on(&mut self) {
        self.is_on = true;
    }

    pub(crate) fn set_tile(&mut self, queue: usize, tile: Option<u32>) {
        match tile {
            Some(tile) => self.queue_tiles.insert(queue, tile as usize),
            None => self.queue_tiles.remove(&queue),
        };
    }

    /// Queries on these tiles give zeros unless `is_counting`.
    pub(crate) fn set_counting(&mut self, device: u32, tiles: Range<usize>, is_counting: bool) {
        (self.counting).extend(tiles.map(|tile| ((device, tile), is_counting)));
    }

    /// Notes a command that has started. No other starts before `known_until`.
    #[cold]
    pub(super) fn count(
        &mut self,
        (device, queue): (u32, usize),
        action: &Action,
        span: [u64; 2],
        known_until: u64,
        clock: &Clock,
    ) {
        if let Action::Query(query, edge) = action {
            return self.pass_edge((device, queue), query, *edge, span[0], clock);
        }
        let tiles = (self.queue_tiles.get(&queue)).map_or(0..TILES, |&tile| tile..tile + 1);
        for domain in [Domain::Counters, Domain::Stalls] {
            let is_own = |it: &&mut OpenQuery| it.queue == queue && domain == Domain::Counters;
            let mut queries = self.queries.iter_mut().filter(is_own).peekable();
            let streamers = self.streamers.values_mut();
            let mut streamers = streamers
                .filter(|it| (it.device, it.domain) == (device, domain))
                .peekable();
            if queries.peek().is_none() && streamers.peek().is_none() {
                continue;
            }
            let usage = Usage::of(action, span, tiles.clone(), domain, &mut self.kernels);
            let Some(usage) = usage else { continue };
            for open in queries {
                for tile in tiles.clone() {
                    open.totals[tile].add(&usage, tile, [span[0], u64::MAX]);
                }
            }
            streamers.for_each(|it| it.add(&usage, known_until, clock));
        }
    }

    fn pass_edge(
        &mut self,
        (device, queue): (u32, usize),
        query: &Arc<Query>,
        edge: Edge,
        time: u64,
        clock: &Clock,
    ) {
        let index = (self.queries.iter()).position(|it| Arc::ptr_eq(&it.query, query));
        let open = index.map(|index| self.queries.swap_remove(index));
        let mut reports = query.reports();
        *reports = Default::default();
        match (edge, open) {
            (Edge::Begin, _) => self.queries.push(OpenQuery {
                query: Arc::clone(query),
                queue,
                begin: time,
                totals: Default::default(),
            }),
            (Edge::End, Some(open)) => {
                for (report, tile) in reports.iter_mut().zip(query.tiles.clone()) {
                    if self.counting.get(&(device, tile)) == Some(&true) {
                        *report = open.totals[tile].report(clock.metric_nanos(open.begin), None);
                    }
                }
            }
            (Edge::End, None) => {}
        }
    }

    pub(crate) fn open(&mut self, handle: usize, streamer: Streamer) {
        self.streamers.insert(handle, streamer);
        self.plan_notification(0);
    }

    pub(crate) fn close(&mut self, handle: usize) {
        self.streamers.remove(&handle);
        self.plan_notification(0);
    }

    pub(crate) fn streamer(&self, handle: usize) -> Option<&Streamer> {
        self.streamers.get(&handle)
    }

    /// See [`Streamer::read`].
    pub(super) fn read(
        &mut self,
        handle: usize,
        (out, most): (&mut [u8], usize),
        known_until: u64,
        clock: &Clock,
    ) -> Option<(usize, bool)> {
        let streamer = self.streamers.get_mut(&handle)?;
        streamer.sample(known_until, clock);
        let read = streamer.read(out, most);
        self.plan_notification(0);
        read
    }

    #[inline]
    pub(super) fn next_notification(&self) -> Option<u64> {
        self.next_notification
    }

    /// The events of the streamers that are half full.
    #[cold]
    pub(super) fn notify(&mut self, known_until: u64, clock: &Clock) -> Vec<Arc<Signal>> {
        /// How soon to check again while a running kernel delays the reports.
        const RETRY_NS: u64 = 1_000_000;
        let mut due = Vec::new();
        for streamer in self.streamers.values_mut() {
            streamer.sample(known_until, clock);
            if let Some(signal) = &streamer.notification
                && streamer.is_half_full()
            {
                signal.set_by_host(clock.now());
                due.push(Arc::clone(signal));
            }
        }
        let now = clock.now();
        self.plan_notification(now.saturating_add(if known_until < now { RETRY_NS } else { 1 }));
        due
    }

    fn plan_notification(&mut self, earliest: u64) {
        let times = (self.streamers.values()).filter_map(Streamer::next_notification);
        self.next_notification = times.min().map(|it| it.max(earliest));
    }
}
