//! A *signal* is the state of an event or a fence: whether it is set, and its timestamps.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU32, AtomicU64};
use std::sync::{Arc, OnceLock};

use level_zero_api::ze;

use super::clock::Clock;
use crate::os::{Content, Label, Mapping, SharedFile};
use crate::refusal::Result;

/// What Intel's driver has in each timestamp of a new event.
const NEVER_WRITTEN: u64 = 0xFFFF_FFFF;
/// What it has there after a signal that writes no timestamps.
const ONLY_SIGNALLED: u64 = 2;

/// A command has written the span since the signal was new or cleared.
const HAS_SPAN: u32 = 1;
/// A signal with no timestamps came after that.
const IS_ONLY_SIGNALLED: u32 = 2;

/// Any bytes are a valid record, since other processes write it too.
#[derive(Default)]
#[repr(C)]
struct Record {
    is_set: AtomicU32,
    marks: AtomicU32,
    /// When it was last set.
    at: AtomicU64,
    /// The start and the end of the last command that set it.
    span: [AtomicU64; 2],
}

/// A record in a file. Its times are the host's, since each process counts from the start of its own driver.
struct SharedRecord {
    pages: Arc<Mapping>,
    index: usize,
    /// The host's time when this process's driver started.
    epoch: u64,
}

/// The state of an event or a fence. In this process it changes only under the driver's lock.
#[derive(Default)]
pub(crate) struct Signal {
    own: Record,
    /// Takes the place of `own` once other processes can see the signal.
    shared: OnceLock<SharedRecord>,
}

impl Signal {
    pub(crate) fn new(is_set: bool) -> Arc<Self> {
        let signal = Self::default();
        signal.own.is_set.store(is_set.into(), Relaxed);
        Arc::new(signal)
    }

    /// Moves signals that are not yet shared into a new file.
    pub(super) fn export(
        signals: &[Arc<Self>],
        content: Content,
        flags: u32,
        clock: &Clock,
    ) -> Result<SharedFile> {
        let size = signals.len() * size_of::<Record>();
        let file = SharedFile::create(Label {
            content,
            size,
            flags,
        })?;
        let (pages, epoch) = (Arc::new(file.map()?), clock.host(0));
        for (index, signal) in signals.iter().enumerate() {
            let pages = Arc::clone(&pages);
            signal.shared.get_or_init(|| SharedRecord {
                pages,
                index,
                epoch,
            });
            let (old, (new, _)) = (&signal.own, signal.record());
            for (old, new) in [&old.at]
                .into_iter()
                .chain(&old.span)
                .zip([&new.at].into_iter().chain(&new.span))
            {
                new.store(old.load(Relaxed).wrapping_add(epoch), Relaxed);
            }
            new.marks.store(old.marks.load(Relaxed), Relaxed);
            new.is_set.store(old.is_set.load(Relaxed), Release);
        }
        Ok(file)
    }

    /// The signals that [`export`](Self::export) has put into a file, in any process.
    pub(crate) fn import(file: &SharedFile, clock: &Clock) -> Result<Vec<Arc<Self>>> {
        let (pages, epoch) = (Arc::new(file.map()?), clock.host(0));
        let signal = |index| {
            let pages = Arc::clone(&pages);
            Arc::new(Self {
                own: Record::default(),
                shared: SharedRecord {
                    pages,
                    index,
                    epoch,
                }
                .into(),
            })
        };
        Ok((0..pages.size() / size_of::<Record>())
            .map(signal)
            .collect())
    }

    /// Whether another process may set it, which nothing but polling would show.
    pub(crate) fn is_shared(&self) -> bool {
        self.shared.get().is_some()
    }

    /// The signal's record, and the value that stands for time zero in that record.
    #[inline]
    fn record(&self) -> (&Record, u64) {
        let Some(shared) = self.shared.get() else {
            return (&self.own, 0);
        };
        let records = std::ptr::with_exposed_provenance::<Record>(shared.pages.start());
        // SAFETY: the pages have room for this index and live as long as `self`. Any bytes are a record.
        (unsafe { &*records.add(shared.index) }, shared.epoch)
    }

    /// One of its times. That of another process may be from before this driver started.
    #[inline]
    fn time(&self, stored: &AtomicU64) -> i128 {
        match self.shared.get() {
            Some(shared) => i128::from(stored.load(Relaxed)) - i128::from(shared.epoch),
            None => stored.load(Relaxed).into(),
        }
    }

    #[inline]
    pub(crate) fn is_set(&self) -> bool {
        self.record().0.is_set.load(Acquire) != 0
    }

    pub(super) fn set_at(&self, clock: &Clock) -> Option<u64> {
        if !self.is_set() {
            return None;
        }
        let at = self.time(&self.record().0.at).max(0) as u64;
        // The clock of another process may be ahead of ours.
        Some(if self.is_shared() {
            at.min(clock.now())
        } else {
            at
        })
    }

    fn set(&self, time: u64) {
        let (record, epoch) = self.record();
        if !self.is_set() {
            record.at.store(time.saturating_add(epoch), Relaxed);
            record.is_set.store(1, Release);
        }
    }

    /// Sets it as the host does, which has no timestamps to write.
    pub(super) fn set_by_host(&self, time: u64) {
        self.record().0.marks.fetch_or(IS_ONLY_SIGNALLED, Relaxed);
        self.set(time);
    }

    /// It keeps its timestamps.
    pub(crate) fn reset(&self) {
        self.record().0.is_set.store(0, Release);
    }

    /// Resets it, and with `clear` makes its timestamps those of a new event.
    pub(crate) fn reset_by_host(&self, clear: bool) {
        self.reset();
        if clear {
            self.write_span([0; 2], 0);
        }
    }

    fn write_span(&self, span: [u64; 2], marks: u32) {
        let (record, epoch) = self.record();
        for (stored, time) in record.span.iter().zip(span) {
            stored.store(time.saturating_add(epoch), Relaxed);
        }
        record.marks.store(marks, Relaxed);
    }

    pub(super) fn finish(&self, span: [u64; 2], writes_timestamps: bool) {
        let unwritten = if writes_timestamps {
            0
        } else {
            IS_ONLY_SIGNALLED
        };
        self.write_span(span, HAS_SPAN | unwritten);
        self.set(span[1]);
    }

    /// The start and the end, each converted from the driver's time, or the value that stands for none.
    fn timestamps(&self, clock: &Clock, convert: fn(&Clock, i128) -> u64) -> [u64; 2] {
        let (record, _) = self.record();
        if clock.marks_unwritten() {
            let marks = record.marks.load(Relaxed);
            if marks & IS_ONLY_SIGNALLED != 0 {
                return [ONLY_SIGNALLED; 2];
            }
            if marks & HAS_SPAN == 0 {
                return [NEVER_WRITTEN; 2];
            }
        }
        let span = record.span.each_ref();
        span.map(|stored| convert(clock, self.time(stored)))
    }

    /// The start and the end on the host's clock.
    pub(crate) fn host_stamps(&self, clock: &Clock) -> [u64; 2] {
        self.timestamps(clock, Clock::host_stamp)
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
