//! Reading a recording. A command opens a [`Scan`], and gives it an [`Analysis`] for each process.

pub(crate) mod allocations;
mod analysis;
pub(crate) mod clocks;
mod damage;
mod debug_info;
mod facts;
mod kernel_names;
pub(crate) mod meanings;
pub(crate) mod origins;
mod parallel;
mod progress;
pub(crate) mod ranges;
mod scan;
pub(crate) mod sorter;
pub(crate) mod sources;
mod time_index;
mod unseen;
mod window;

pub(crate) use self::analysis::{Analysis, ThreadRef};
pub(crate) use self::facts::{Device, DeviceKey, Facts};
pub(crate) use self::kernel_names::KernelNames;
pub(crate) use self::scan::Scan;
pub(crate) use self::time_index::TimeIndex;
pub(crate) use self::unseen::Unseen;
pub(crate) use self::window::{Window, WindowArgs};

/// The note of a command that would show more of a later format.
pub(crate) const FORMAT_1_LACKS: &str = "this recording has format 1, which lacks the addresses of devices, the properties of kernels, barriers, call stacks and ranges; record again to get them";
