//! What a device ran.

use std::sync::Arc;

/// One execution of a kernel, a copy, a fill or a barrier.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Command {
    /// A kernel's own name. Otherwise the function with the direction, as in `zeCommandListAppendMemoryCopy(M2D)`.
    pub name: Arc<str>,
    /// What it is.
    pub kind: CommandKind,
    /// The index in the schema of the function that appended it.
    pub function: usize,
    /// The handle of its device.
    pub device: u64,
    /// The device's name.
    pub device_name: Arc<str>,
    /// The handle of the queue, or of the immediate list, that ran it.
    pub queue: u64,
    /// The bytes that it copied or filled.
    pub bytes: u64,
    /// A kernel's number of groups, where that is known.
    pub groups: [u32; 3],
    /// The size of each of its groups, where that is known.
    pub group_size: [u32; 3],
    /// The id of the thread that appended it.
    pub thread: u32,
    /// A moment early in the call that appended it.
    pub append_ns: u64,
    /// How long that call took from then.
    pub append_duration_ns: u64,
    /// When it was handed to the device.
    pub submit_ns: u64,
    /// When it ran.
    pub timing: Timing,
}

/// What a [`Command`] is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[non_exhaustive]
pub enum CommandKind {
    /// Work that is none of the others, such as a graph.
    #[default]
    Other = 0,
    /// A kernel.
    Kernel = 1,
    /// A copy.
    Copy = 2,
    /// A fill.
    Fill = 3,
    /// A barrier. It comes as an [`Event::Barrier`](crate::Event::Barrier).
    Barrier = 4,
}

/// When a [`Command`] ran, on the host's clock, or why that is not known.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Timing {
    /// The device gave its timestamps.
    Timed {
        /// When it started.
        start_ns: u64,
        /// When it ended, which is not before its start.
        end_ns: u64,
    },
    /// It gave none.
    Untimed {
        /// Why, for people to read.
        reason: Arc<str>,
    },
}

impl Default for Timing {
    fn default() -> Self {
        Self::Timed {
            start_ns: 0,
            end_ns: 0,
        }
    }
}
