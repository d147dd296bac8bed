//! The state of a metric query. Its handle shares this state with the commands that begin and end the query.

use std::ops::Range;
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::counters::Report;

/// The most tiles that a query counts on.
const MAX_TILES: usize = 2;

pub(crate) struct Query {
    pub(crate) tiles: Range<usize>,
    /// One for each of its tiles. They are zeros until its end has run.
    reports: Mutex<[Report; MAX_TILES]>,
}

impl Query {
    pub(crate) fn new(tiles: Range<usize>) -> Self {
        let reports = Mutex::default();
        Self { tiles, reports }
    }

    pub(crate) fn reports(&self) -> MutexGuard<'_, [Report; MAX_TILES]> {
        self.reports.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// A command's place in a query.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Edge {
    Begin,
    End,
}
