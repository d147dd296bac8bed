//! Reading a recording. A command opens a [`Scan`], and gives it an [`Analysis`] for each process.

mod analysis;
pub(crate) mod clocks;
mod damage;
mod parallel;
mod progress;
mod scan;
pub(crate) mod sorter;
mod unseen;

pub(crate) use self::analysis::{Analysis, ThreadRef};
pub(crate) use self::scan::Scan;
pub(crate) use self::unseen::Unseen;
