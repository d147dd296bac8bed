//! How busy a root device has been, and what its sensors would read after that work.

use super::work::Unit;

pub(crate) const IDLE_MHZ: u32 = 300;
pub(crate) const BUSY_MHZ: u32 = 1000;
const IDLE_WATTS: u64 = 20;
const COMPUTE_WATTS: u64 = 100;
const COPY_WATTS: u64 = 30;
pub(crate) const MAX_WATTS: u64 = IDLE_WATTS + COMPUTE_WATTS + COPY_WATTS;
const IDLE_CELSIUS: f64 = 30.0;
const CELSIUS_PER_WATT: f64 = 0.4;
/// In this many nanoseconds the temperature goes 63% of the way to where the power leads it.
const THERMAL_NANOS: f64 = 1e9;

/// The time in which at least one command ran.
#[derive(Clone, Copy, Default)]
struct Busy {
    total: u64,
    until: u64,
}

impl Busy {
    #[inline]
    fn add(&mut self, [start, end]: [u64; 2]) {
        self.total += end.saturating_sub(start.max(self.until));
        self.until = self.until.max(end);
    }

    fn before(self, now: u64) -> u64 {
        self.total.saturating_sub(self.until.saturating_sub(now))
    }
}

/// What a monitor reads at one time.
#[derive(Clone, Copy)]
pub(crate) struct Reading {
    /// The nanoseconds in which kernels ran, in which copies and fills did, and in which any of them did.
    pub(crate) compute_ns: u64,
    pub(crate) copy_ns: u64,
    pub(crate) any_ns: u64,
    pub(crate) mhz: u32,
    pub(crate) microjoules: u64,
    pub(crate) celsius: f64,
    /// The host's time.
    pub(crate) host_ns: u64,
}

#[derive(Clone, Default)]
pub(super) struct Activity {
    compute: Busy,
    copy: Busy,
    any: Busy,
    /// The time of the last reading, the nanojoules of work up to then, and the degrees above idle.
    last: (u64, u128, f64),
}

impl Activity {
    /// Notes a command that has started.
    #[inline]
    pub(super) fn add(&mut self, unit: Unit, span: [u64; 2]) {
        match unit {
            Unit::Compute => self.compute.add(span),
            Unit::Copy => self.copy.add(span),
        }
        self.any.add(span);
    }

    pub(super) fn read(&mut self, now: u64, host_ns: u64) -> Reading {
        let (compute_ns, copy_ns) = (self.compute.before(now), self.copy.before(now));
        let energy = |watts: u64, nanos: u64| u128::from(watts) * u128::from(nanos);
        let work = energy(COMPUTE_WATTS, compute_ns) + energy(COPY_WATTS, copy_ns);
        let (then, work_then, mut warmth) = self.last;
        if now > then {
            let nanos = (now - then) as f64;
            let target = work.saturating_sub(work_then) as f64 / nanos * CELSIUS_PER_WATT;
            warmth = target + (warmth - target) * (-nanos / THERMAL_NANOS).exp();
            self.last = (now, work, warmth);
        }
        let is_computing = self.compute.total > 0 && self.compute.until >= now;
        Reading {
            compute_ns,
            copy_ns,
            any_ns: self.any.before(now),
            mhz: if is_computing { BUSY_MHZ } else { IDLE_MHZ },
            microjoules: ((work + energy(IDLE_WATTS, now)) / 1000) as u64,
            celsius: IDLE_CELSIUS + warmth,
            host_ns,
        }
    }
}
