//! What is certain to have ended before what.

use crate::program::MAX_STREAMS;

/// How many commands of each stream have ended.
#[derive(Clone, Copy, Default)]
pub(crate) struct Clock(pub(crate) [u32; MAX_STREAMS]);

impl Clock {
    pub(crate) fn join(&mut self, other: Self) {
        self.0 = std::array::from_fn(|at| self.0[at].max(other.0[at]));
    }

    pub(crate) fn covers(self, other: Self) -> bool {
        self.0.iter().zip(other.0).all(|(&own, other)| own >= other)
    }
}

/// The end of a command, and the gates that must, and that may, hold it up.
#[derive(Clone, Copy, Default)]
pub(crate) struct Point {
    pub(crate) clock: Clock,
    pub(crate) must: u64,
    pub(crate) may: u64,
}

impl Point {
    pub(crate) fn join(&mut self, other: Self) {
        self.clock.join(other.clock);
        self.must |= other.must;
        self.may |= other.may;
    }
}
