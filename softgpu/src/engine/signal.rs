//! What events and fences hold: whether they are set, and their timestamps.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use level_zero_api::ze;

use super::clock::Clock;

/// What Intel's driver has in each timestamp of a new event.
const NEVER_WRITTEN: u64 = 0xFFFF_FFFF;
/// What it has there after a signal that writes no timestamps.
const ONLY_SIGNALLED: u64 = 2;

/// The state of an event or a fence. It changes only under the driver's lock.
#[derive(Default)]
pub(crate) struct Signal {
    set: AtomicBool,
    /// When it was last set.
    at: AtomicU64,
    /// The start and the end of the last command that set it.
    span: [AtomicU64; 2],
    /// Whether a command has written `span` since it was new or cleared.
    has_span: AtomicBool,
    /// Whether a signal with no timestamps came after that.
    is_only_signalled: AtomicBool,
}

impl Signal {
    pub(crate) fn new(is_set: bool) -> Arc<Self> {
        Arc::new(Self {
            set: is_set.into(),
            ..Self::default()
        })
    }

    pub(crate) fn is_set(&self) -> bool {
        self.set.load(Relaxed)
    }

    pub(super) fn set_at(&self, _: &Clock) -> Option<u64> {
        self.is_set().then(|| self.at.load(Relaxed))
    }

    fn set(&self, time: u64) {
        if !self.set.swap(true, Relaxed) {
            self.at.store(time, Relaxed);
        }
    }

    /// Sets it as the host does, which has no timestamps to write.
    pub(super) fn set_by_host(&self, time: u64) {
        self.is_only_signalled.store(true, Relaxed);
        self.set(time);
    }

    /// It keeps its timestamps.
    pub(crate) fn reset(&self) {
        self.set.store(false, Relaxed);
    }

    /// Resets it, and with `clear` makes its timestamps those of a new event.
    pub(crate) fn reset_by_host(&self, clear: bool) {
        self.reset();
        if clear {
            self.span.iter().for_each(|time| time.store(0, Relaxed));
            self.has_span.store(false, Relaxed);
            self.is_only_signalled.store(false, Relaxed);
        }
    }

    pub(super) fn finish(&self, [start, end]: [u64; 2], writes_timestamps: bool) {
        self.span[0].store(start, Relaxed);
        self.span[1].store(end, Relaxed);
        self.has_span.store(true, Relaxed);
        self.is_only_signalled.store(!writes_timestamps, Relaxed);
        self.set(end);
    }

    /// The start and the end, each converted from the driver's time, or the value that stands for none.
    fn timestamps(&self, clock: &Clock, convert: fn(&Clock, u64) -> u64) -> [u64; 2] {
        if clock.marks_unwritten() {
            if self.is_only_signalled.load(Relaxed) {
                return [ONLY_SIGNALLED; 2];
            }
            if !self.has_span.load(Relaxed) {
                return [NEVER_WRITTEN; 2];
            }
        }
        let span = self.span.each_ref();
        span.map(|time| convert(clock, time.load(Relaxed)))
    }

    /// The start and the end on the host's clock.
    pub(crate) fn host_stamps(&self, clock: &Clock) -> [u64; 2] {
        self.timestamps(clock, Clock::host)
    }

    pub(crate) fn stamps(&self, clock: &Clock) -> ze::KernelTimestampResult {
        let [kernel_start, kernel_end] = self.timestamps(clock, Clock::kernel_stamp);
        let data = ze::KernelTimestampData {
            kernel_start,
            kernel_end,
        };
        ze::KernelTimestampResult {
            global: data,
            context: data,
        }
    }
}
