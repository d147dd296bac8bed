//! The device's clock. Inside the driver, time is nanoseconds since it started.

use crate::persona::{ClockMode, Persona};

/// Ticks per second, as on most of Intel's GPUs.
pub(crate) const FREQUENCY: u64 = 19_200_000;

pub(crate) struct Clock {
    mode: ClockMode,
    /// The host's time when the driver started.
    epoch: u64,
    /// How far the clock was moved, beyond what the host's time has done.
    moved: u64,
    first_tick: u64,
    global_mask: u64,
    kernel_mask: u64,
    marks_unwritten: bool,
}

/// The clock in which Intel's driver reports host timestamps.
fn host_time() -> u64 {
    let mut time = libc::timespec {
        tv_sec: 0,
        tv_nsec: 0,
    };
    // SAFETY: `time` is valid for the write.
    unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC_RAW, &mut time) };
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

impl Clock {
    pub(super) fn new(persona: &Persona) -> Self {
        Self {
            mode: persona.clock,
            epoch: host_time(),
            moved: 0,
            // A real clock never reads zero, and tools take zero for a missing stamp.
            first_tick: persona.wrap.map_or(1000, u64::wrapping_neg),
            global_mask: u64::MAX >> (64 - persona.global_bits),
            kernel_mask: u64::MAX >> (64 - persona.kernel_bits),
            marks_unwritten: persona.unwritten_timestamps,
        }
    }

    pub(crate) fn mode(&self) -> ClockMode {
        self.mode
    }

    pub(crate) fn now(&self) -> u64 {
        match self.mode {
            ClockMode::Real => self.moved.saturating_add(host_time() - self.epoch),
            _ => self.moved,
        }
    }

    pub(super) fn advance(&mut self, nanos: u64) {
        self.moved = self.moved.saturating_add(nanos);
    }

    /// A time as the host's clock would tell it, had it kept step.
    pub(crate) fn host(&self, time: u64) -> u64 {
        self.epoch.saturating_add(time)
    }

    pub(crate) fn global_stamp(&self, time: u64) -> u64 {
        self.ticks(time.into()) & self.global_mask
    }

    /// The metric clock has the device's ticks, and 32 bits unless the device's has 64.
    pub(crate) fn metric_bits(&self) -> u32 {
        if self.global_mask == u64::MAX { 56 } else { 32 }
    }

    pub(crate) fn metric_stamp(&self, time: u64) -> u64 {
        self.ticks(time.into()) & (u64::MAX >> (64 - self.metric_bits()))
    }

    /// A report tells its time in nanoseconds of the metric clock.
    pub(super) fn metric_nanos(&self, time: u64) -> u64 {
        (u128::from(self.metric_stamp(time)) * 1_000_000_000 / u128::from(FREQUENCY)) as u64
    }

    /// `time` is negative if it is from before the driver started.
    pub(super) fn host_stamp(&self, time: i128) -> u64 {
        (i128::from(self.epoch) + time).clamp(0, u64::MAX.into()) as u64
    }

    pub(super) fn kernel_stamp(&self, time: i128) -> u64 {
        self.ticks(time) & self.kernel_mask
    }

    /// Whether a timestamp that no command has written reads as a special value.
    pub(super) fn marks_unwritten(&self) -> bool {
        self.marks_unwritten
    }

    fn ticks(&self, time: i128) -> u64 {
        let ticks = (time * i128::from(FREQUENCY)).div_euclid(1_000_000_000);
        self.first_tick.wrapping_add(ticks as u64)
    }
}
