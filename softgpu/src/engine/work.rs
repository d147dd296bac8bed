//! [`Work`] is a submitted command, and its [`Action`] is what it does.

use std::ffi::c_void;
use std::sync::Arc;

use level_zero_api::{ApiId, ze};

use super::clock::Clock;
use super::program::Dispatch;
use super::query::{Edge, Query};
use super::signal::Signal;
use crate::memory::MemoryRef;

/// What a copy or a fill takes before it moves its first byte, and how fast it is then.
const TRANSFER_LATENCY: u64 = 2000;
const BYTES_PER_NANOSECOND: u64 = 16;

/// How a command is ordered among those of its queue.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Order {
    /// It starts once all earlier commands have ended, and holds up all later ones.
    Barrier,
    /// It holds up all later commands, but does not wait for earlier ones that overlap.
    InTurn,
    /// It runs beside the other commands, once the last `Barrier` or `InTurn` before it has ended.
    Overlapping,
}

/// The part of the device that a command keeps busy.
#[derive(Clone, Copy)]
pub(super) enum Unit {
    Compute,
    Copy,
}

/// A command that has been submitted.
pub(crate) struct Work {
    pub(crate) function: ApiId,
    pub(crate) order: Order,
    pub(crate) waits: Vec<Arc<Signal>>,
    pub(crate) action: Action,
    /// The events whose stamps a query writes.
    pub(crate) queried: Vec<Arc<Signal>>,
    pub(crate) signal: Option<Arc<Signal>>,
    /// Whether Intel's driver would write the timestamps of `signal`.
    pub(crate) writes_timestamps: bool,
}

impl Work {
    /// Work that only sets `signal`.
    pub(crate) fn marker(function: ApiId, signal: Option<Arc<Signal>>) -> Self {
        Self {
            function,
            order: Order::Barrier,
            waits: Vec::new(),
            action: Action::Nothing,
            queried: Vec::new(),
            signal,
            writes_timestamps: true,
        }
    }
}

#[derive(Clone)]
pub(crate) enum Action {
    /// A barrier, a wait, a signal or a hint.
    Nothing,
    Kernel(Arc<Dispatch>),
    /// As many of these kernels as `count` says when the command starts. It becomes those, and a `Since`.
    Kernels {
        count: MemoryRef,
        kernels: Arc<[Action]>,
    },
    /// The end of a command that started at this time.
    Since(u64),
    Copy(Arc<Transfer>),
    Fill {
        to: MemoryRef,
        pattern: Arc<[u8]>,
        size: usize,
    },
    Reset(Arc<Signal>),
    /// The begin or the end of a metric query.
    Query(Arc<Query>, Edge),
    WriteTimestamp(MemoryRef),
    QueryTimestamps(Arc<[MemoryRef]>),
    /// A query whose offsets only the device can read, so they are read when the query runs.
    QueryTimestampsAtOffsets {
        to: MemoryRef,
        offsets: MemoryRef,
    },
    Host {
        function: ze::HostFunctionCallback,
        data: usize,
    },
}

/// A copy of a box of bytes. A plain copy has one row.
pub(crate) struct Transfer {
    pub(crate) to: MemoryRef,
    pub(crate) from: MemoryRef,
    /// Bytes, rows and slices.
    pub(crate) extent: [usize; 3],
    /// The bytes between rows and between slices, where it goes to and where it comes from.
    pub(crate) pitches: [[usize; 2]; 2],
}

impl Action {
    pub(super) fn bytes(&self) -> usize {
        match self {
            Self::Copy(transfer) => transfer.extent.iter().product(),
            Self::Fill { size, .. } => *size,
            _ => 0,
        }
    }

    #[inline]
    pub(super) fn unit(&self) -> Option<Unit> {
        match self {
            Self::Kernel(_) => Some(Unit::Compute),
            Self::Copy(_) | Self::Fill { .. } => Some(Unit::Copy),
            _ => None,
        }
    }

    /// The launch, if it is one whose kernel really runs.
    #[inline]
    pub(super) fn compiled(&self) -> Option<&Arc<Dispatch>> {
        match self {
            Self::Kernel(it) if it.program().compiled.is_some() => Some(it),
            _ => None,
        }
    }

    /// How long it takes, unless that is to be measured.
    pub(super) fn nanos(&self) -> Option<u64> {
        Some(match self {
            Self::Kernel(dispatch) => dispatch.program().nanos?,
            Self::Copy(_) | Self::Fill { .. } => {
                TRANSFER_LATENCY + self.bytes() as u64 / BYTES_PER_NANOSECOND
            }
            _ => 0,
        })
    }

    /// Whether it belongs in the log.
    pub(super) fn is_execution(&self) -> bool {
        matches!(
            self,
            Self::Kernel(_) | Self::Copy(_) | Self::Fill { .. } | Self::Host { .. }
        )
    }

    /// Whether it runs the program's own code, which may call the driver or block.
    pub(super) fn calls_out(&self) -> bool {
        matches!(self, Self::Host { .. })
            || matches!(self, Self::Kernel(it) if it.program().body.is_some())
    }

    /// The part that runs on a thread of the driver's, with no lock held.
    pub(crate) fn call_out(&self) {
        match self {
            // SAFETY: the program gave this function for this data.
            Self::Host { function, data } => unsafe {
                function(std::ptr::with_exposed_provenance_mut::<c_void>(*data))
            },
            Self::Kernel(dispatch) => dispatch
                .program()
                .body
                .iter()
                .for_each(|body| body(&dispatch.launch())),
            _ => {}
        }
    }
}

impl Work {
    /// Applies the command's effect on memory and events. That happens at the command's end, so a program that
    /// reads too early sees the old data.
    pub(super) fn take_effect(&self, clock: &Clock, end: u64) {
        // SAFETY: each place was checked for its size if it is an allocation, which it then keeps
        // alive. The program keeps any other memory valid until the command has run.
        unsafe {
            match &self.action {
                Action::Copy(transfer) => {
                    let Transfer {
                        to,
                        from,
                        extent: [width, rows, slices],
                        pitches,
                    } = &**transfer;
                    for (row, slice) in
                        (0..*slices).flat_map(|slice| (0..*rows).map(move |row| (row, slice)))
                    {
                        let [into, out_of] =
                            pitches.map(|[pitch, slice_pitch]| row * pitch + slice * slice_pitch);
                        to.pointer()
                            .add(into)
                            .copy_from(from.pointer().add(out_of), *width);
                    }
                }
                Action::Fill { to, pattern, size } => {
                    let mut filled = pattern.len().min(*size);
                    to.pointer().copy_from(pattern.as_ptr(), filled);
                    while filled < *size {
                        let more = filled.min(size - filled);
                        to.pointer().add(filled).copy_from(to.pointer(), more);
                        filled += more;
                    }
                }
                Action::Reset(signal) => signal.reset(),
                Action::WriteTimestamp(to) => to
                    .pointer()
                    .cast::<u64>()
                    .write_unaligned(clock.global_stamp(end)),
                Action::QueryTimestamps(places) => {
                    for (place, signal) in places.iter().zip(&self.queried) {
                        place
                            .pointer()
                            .cast::<ze::KernelTimestampResult>()
                            .write_unaligned(signal.stamps(clock));
                    }
                }
                Action::QueryTimestampsAtOffsets { to, offsets } => {
                    for (index, signal) in self.queried.iter().enumerate() {
                        let offset = offsets.pointer().cast::<usize>().add(index);
                        let stamps = signal.stamps(clock);
                        if let Some(place) =
                            to.offset(offset.read_unaligned(), size_of_val(&stamps))
                        {
                            place
                                .pointer()
                                .cast::<ze::KernelTimestampResult>()
                                .write_unaligned(stamps);
                        }
                    }
                }
                Action::Nothing
                | Action::Kernel(_)
                | Action::Kernels { .. }
                | Action::Since(_)
                | Action::Query(..)
                | Action::Host { .. } => {}
            }
        }
    }
}
