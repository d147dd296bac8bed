//! What is certain to have ended before what.

const WORDS: usize = 8;

/// A set of executions of commands, which are numbered as they are submitted.
#[derive(Clone, Copy, Default)]
pub(crate) struct Ended([u128; WORDS]);

impl Ended {
    /// It fails if the program has grown too long.
    pub(crate) fn insert(&mut self, number: usize) -> Option<()> {
        *self.0.get_mut(number / 128)? |= 1 << (number % 128);
        Some(())
    }

    pub(crate) fn join(&mut self, other: Self) {
        (0..WORDS).for_each(|at| self.0[at] |= other.0[at]);
    }

    pub(crate) fn common(self, other: Self) -> Self {
        Self(std::array::from_fn(|at| self.0[at] & other.0[at]))
    }

    pub(crate) fn covers(self, other: Self) -> bool {
        self.common(other).0 == other.0
    }
}

/// The end of a command: what has ended by then, and the gates that must, and that may, hold it up.
#[derive(Clone, Copy, Default)]
pub(crate) struct Point {
    pub(crate) ended: Ended,
    pub(crate) must: u64,
    pub(crate) may: u64,
}

impl Point {
    pub(crate) fn join(&mut self, other: Self) {
        self.ended.join(other.ended);
        self.must |= other.must;
        self.may |= other.may;
    }
}
