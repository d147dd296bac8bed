//! From a device's ticks to the host's time.

use level_zero::{CallError, Driver, ze};

use crate::{Span, Untimed};

const NANOS: u128 = 1_000_000_000;
/// How long an anchor is used. The two clocks drift apart by well under a microsecond in that time.
const MAX_AGE: u64 = 10_000_000;
/// A reading of the device's clock that took this much longer than the quickest is tried again.
const SLOW_READING: u64 = 5000;
/// How far two anchors may disagree by the noise of their readings. More is drift, which must not add up.
const NOISE: u64 = 200_000;

/// The clock of every [`Record`](crate::Record): nanoseconds of `CLOCK_MONOTONIC`.
pub fn now() -> u64 {
    let mut time = libc::timespec {
        tv_sec: 0,
        tv_nsec: 0,
    };
    // SAFETY: `time` is valid for the write.
    unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC, &mut time) };
    time.tv_sec as u64 * NANOS as u64 + time.tv_nsec as u64
}

/// One moment on both clocks. The ticks go on counting where the device's wrap.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Anchor {
    host: u64,
    ticks: i128,
}

impl Anchor {
    /// `host`, put off by up to [`NOISE`] if it comes before this moment and its `ticks` do not.
    fn order(self, ticks: i128, host: u64) -> u64 {
        match ticks >= self.ticks {
            true => self.host.clamp(host, host.saturating_add(NOISE)),
            false => host,
        }
    }
}

pub(crate) struct Clock {
    driver: Driver,
    device: ze::DeviceHandle,
    /// Ticks per second.
    frequency: u128,
    global_period: i128,
    /// That of a kernel's stamps.
    period: i128,
    /// How far before its anchor a start may fall, in ticks.
    slack: i128,
    max_age: u64,
    latest: Option<Anchor>,
    /// The least time that a reading has taken.
    quickest: Option<u64>,
    /// The end of the last command that was timed, on any list.
    last_end: Anchor,
    /// Ticks that the device is known to have reached. Stamps up to there need no look at a clock.
    reached: i128,
}

impl Clock {
    /// `properties` must have been asked for with the `stype` of version 1.2.
    pub(crate) fn new(
        driver: Driver,
        device: ze::DeviceHandle,
        properties: &ze::DeviceProperties,
    ) -> Self {
        // A driver from before 1.2 answers in nanoseconds per tick all the same.
        let frequency = match u128::from(properties.timer_resolution.max(1)) {
            nanos @ ..10_000 => NANOS / nanos,
            hertz => hertz.min(NANOS * 1000),
        };
        let period = |bits: u32| 1i128 << if (1..64).contains(&bits) { bits } else { 64 };
        let global_period = period(properties.timestamp_valid_bits);
        let period = period(properties.kernel_timestamp_valid_bits).min(global_period);
        let slack = (period / 8).min(frequency as i128 / 1000);
        let mut clock = Self {
            driver,
            device,
            frequency,
            global_period,
            period,
            slack,
            max_age: 0,
            latest: None,
            quickest: None,
            last_end: Anchor::default(),
            reached: 0,
        };
        clock.max_age = clock.nanos(period / 8).min(MAX_AGE.into()) as u64;
        clock
    }

    pub(crate) fn nanos(&self, ticks: i128) -> i128 {
        // Dividing 128 bits is slow, and nearly all spans are short.
        match i32::try_from(ticks) {
            Ok(ticks) => (i64::from(ticks) * NANOS as i64 / self.frequency as i64).into(),
            Err(_) => ticks * NANOS as i128 / self.frequency as i128,
        }
    }

    /// The device's ticks at a time of the host, as far as the anchor tells.
    fn estimate(&self, anchor: Anchor, host: u64) -> i128 {
        anchor.ticks
            + (u128::from(host.saturating_sub(anchor.host)) * self.frequency / NANOS) as i128
    }

    /// How far `stamp` is after `base`, if it cannot be before it.
    pub(crate) fn since(&self, base: u64, stamp: u64) -> i128 {
        (i128::from(stamp) - i128::from(base)) & (self.period - 1)
    }

    /// How far `stamp` is after `base`, or before it if that is nearer.
    pub(crate) fn distance(&self, base: u64, stamp: u64) -> i128 {
        (i128::from(stamp) - i128::from(base) + self.period / 2).rem_euclid(self.period)
            - self.period / 2
    }

    /// A recent anchor from before `now`, for a command that is about to be submitted.
    pub(crate) fn anchor(&mut self, now: u64) -> Result<Anchor, CallError> {
        self.latest
            .filter(|it| now.saturating_sub(it.host) < self.max_age)
            .map_or_else(|| self.look(), Ok)
    }

    /// How long it took, the host's time, and the device's counter.
    fn reading(&self) -> Result<(u64, u64, u64), CallError> {
        let (before, mut unused, mut stamp) = (now(), 0, 0);
        // SAFETY: the device is this driver's. The host's stamp is of a clock that the spec does not name.
        unsafe {
            self.driver
                .ze_device_get_global_timestamps(self.device, &mut unused, &mut stamp)
        }?;
        let after = now();
        Ok((after - before, before.midpoint(after), stamp))
    }

    fn look(&mut self) -> Result<Anchor, CallError> {
        let mut best = self.reading()?;
        for _ in 0..2 {
            if best.0 > self.quickest.unwrap_or(0) + SLOW_READING {
                best = best.min(self.reading()?);
            }
        }
        self.quickest = Some(self.quickest.map_or(best.0, |it| it.min(best.0)));
        let (host, stamp, period) = (best.1, i128::from(best.2), self.global_period);
        let ticks = self.latest.map_or(stamp, |last| {
            let least = last.ticks + (stamp - last.ticks).rem_euclid(period);
            // The host's clock tells how often the counter has wrapped since the last look.
            least + (self.estimate(last, host) - least + period / 2).max(0) / period * period
        });
        Ok(*self.latest.insert(Anchor { host, ticks }))
    }

    /// When a command ran. `earlier` is the end of the one before it on its list, and is updated.
    ///
    /// Of the times that a wrapping stamp can mean, it takes the first that is not before either.
    pub(crate) fn span(
        &mut self,
        stamps: ze::KernelTimestampData,
        anchor: Anchor,
        submit: u64,
        earlier: &mut Anchor,
    ) -> Result<Span, Untimed> {
        let floor = anchor.ticks.max(earlier.ticks - self.period / 4) - self.slack;
        let mask = self.period - 1;
        let mut start = floor + ((i128::from(stamps.kernel_start) - floor) & mask);
        let length = self.since(stamps.kernel_start, stamps.kernel_end);

        // Stale stamps, and those of a driver that ran nothing, seem to lie in the future.
        let mut latest = self.latest.unwrap_or(anchor);
        if start + length > self.reached {
            self.reached = self.estimate(latest, now());
        }
        if start + length > self.reached {
            latest = self.look().map_err(super::collect::cause)?;
            self.reached = self.estimate(latest, now());
        }
        let present = self.reached + self.slack;
        if start + length > present && start - self.period >= anchor.ticks - self.slack {
            // It ran beside a long command before it.
            start -= self.period;
        }
        if start + length > present || stamps.kernel_end <= 1 && length == 0 {
            return Err(Untimed::BadTimestamps);
        }
        let nearer = if (start - latest.ticks).abs() < start - anchor.ticks {
            latest
        } else {
            anchor
        };
        let host = i128::from(nearer.host) + self.nanos(start - nearer.ticks);
        // Commands that ran in turn must not seem to overlap because their anchors differ.
        let host = host.max(submit.into()) as u64;
        let start_ns = earlier
            .order(start, host)
            .max(self.last_end.order(start, host));
        let end_ns = start_ns.saturating_add(self.nanos(length) as u64);
        self.last_end = Anchor {
            host: end_ns,
            ticks: start + length,
        };
        *earlier = self.last_end;
        Ok(Span { start_ns, end_ns })
    }
}

#[cfg(test)]
mod tests {
    use level_zero::LevelZero;

    use super::*;

    /// The starts of two commands of 10 µs. The second has an anchor that is early by `error`.
    fn starts(second: u64, error: u64, is_one_list: bool) -> [u64; 2] {
        // SAFETY: each function implements the one asked for.
        let lz = unsafe { LevelZero::from_functions(ze_softgpu::function) }.unwrap();
        let properties = ze::DeviceProperties {
            timer_resolution: NANOS as u64,
            ..Default::default()
        };
        let driver = lz.drivers().unwrap()[0];
        let mut clock = Clock::new(driver, ze::DeviceHandle::NULL, &properties);
        clock.reached = 1 << 40;
        let mut ends = [Anchor::default(); 2];
        [(1000, 0, 0), (second, error, usize::from(!is_one_list))].map(|(start, error, list)| {
            let stamps = ze::KernelTimestampData {
                kernel_start: start,
                kernel_end: start + 10_000,
            };
            let host = 1_000_000 - error;
            let span = clock.span(stamps, Anchor { host, ticks: 0 }, 0, &mut ends[list]);
            assert_eq!(span.unwrap().duration().as_nanos(), 10_000);
            span.unwrap().start_ns
        })
    }

    #[test]
    fn noise_of_anchors_makes_no_overlap() {
        for is_one_list in [true, false] {
            assert_eq!(starts(11_000, 30_000, is_one_list), [1_001_000, 1_011_000]);
        }
    }

    #[test]
    fn true_overlap_stays_and_no_command_moves_far() {
        assert_eq!(starts(6000, 0, true), [1_001_000, 1_006_000]);
        assert_eq!(starts(11_000, 300_000, true), [1_001_000, 911_000]);
    }
}
