//! From a device's ticks to the host's time. This is pure arithmetic.
//!
//! A duration needs only the frequency. A start needs a [`Line`] that maps ticks to the host's time.
//! Each reading of both clocks gives a new line. Between readings, causality corrects the line: a
//! command starts after its submission, and has ended by the time that we read it.

use level_zero::ze;

use crate::record::{Span, Untimed};

const NANOS: u64 = 1_000_000_000;
/// What Intel's driver gives for a timestamp that the device has not written.
pub(crate) const UNWRITTEN: u64 = 0xFFFF_FFFF;
/// It gives this, or less, after a signal that has no timestamps.
const SIGNALLED: u64 = 2;
/// Over this many nanoseconds, the noise of two readings is far below the drift of a clock.
const LONG_BASELINE: i64 = 500_000_000;

/// The clock of every [`Record`](crate::Record): nanoseconds of `CLOCK_MONOTONIC`.
pub fn now() -> u64 {
    level_zero::os::now_ns()
}

/// One moment on both clocks. The ticks go on counting where the device's timestamps wrap, and
/// themselves wrap at 64 bits, so only their differences have a meaning.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct ClockSync {
    host_ns: i64,
    ticks: i64,
}

#[derive(Clone, Copy, Debug)]
struct Line {
    through: ClockSync,
    nanos_per_tick: f64,
}

impl Line {
    fn host_ns(self, ticks: i64) -> i64 {
        let nanos = ticks.wrapping_sub(self.through.ticks) as f64 * self.nanos_per_tick;
        self.through.host_ns.saturating_add(nanos as i64)
    }

    fn ticks(self, host_ns: i64) -> i64 {
        let ticks = (host_ns - self.through.host_ns) as f64 / self.nanos_per_tick;
        self.through.ticks.wrapping_add(ticks as i64)
    }
}

/// The first ticks from `floor` on at which a counter with these valid bits shows `timestamp`.
fn unwrap(timestamp: u64, mask: u64, floor: i64) -> i64 {
    floor.wrapping_add((timestamp.wrapping_sub(floor as u64) & mask) as i64)
}

#[derive(Clone)]
pub(crate) struct Clock {
    /// Ticks per second.
    frequency: u64,
    /// The valid bits of a timestamp.
    mask: u64,
    /// The latest reading, and the first of the readings that have agreed with each other up to it.
    latest: Option<ClockSync>,
    first: ClockSync,
    /// For the commands that were submitted before the latest reading, and after it.
    before: Line,
    after: Line,
    /// The end of the command that was converted last, on any queue.
    last_end: Option<ClockSync>,
}

impl Clock {
    /// `properties` must have been asked for with the `stype` of version 1.2.
    pub(crate) fn new(properties: &ze::DeviceProperties) -> Self {
        // A driver from before 1.2 answers in nanoseconds per tick all the same.
        let frequency = match properties.timer_resolution.max(1) {
            nanos @ ..10_000 => NANOS / nanos,
            hertz => hertz,
        };
        let mask = |bits: u32| match bits {
            1..64 => (1 << bits) - 1,
            _ => u64::MAX,
        };
        let line = Line {
            through: ClockSync::default(),
            nanos_per_tick: NANOS as f64 / frequency as f64,
        };
        Self {
            frequency,
            mask: mask(properties.timestamp_valid_bits)
                & mask(properties.kernel_timestamp_valid_bits),
            latest: None,
            first: ClockSync::default(),
            before: line,
            after: line,
            last_end: None,
        }
    }

    fn nanos(&self, ticks: u64) -> u64 {
        // Dividing 128 bits is slow, and nearly all spans are short.
        match ticks.checked_mul(NANOS) {
            Some(product) => product / self.frequency,
            None => (u128::from(ticks) * u128::from(NANOS) / u128::from(self.frequency)) as u64,
        }
    }

    /// Takes in a reading of the device's clock, which had ended by `host_ns`.
    pub(crate) fn synchronize(&mut self, host_ns: u64, timestamp: u64) {
        let (host_ns, nominal) = (host_ns as i64, NANOS as f64 / self.frequency as f64);
        let (mask, expected) = (self.mask, self.after.ticks(host_ns));
        let ticks = unwrap(timestamp, mask, expected.wrapping_sub((mask / 2) as i64));
        let reading = ClockSync { host_ns, ticks };
        // A rate that is off by more than 1% is no drift: one of the clocks has jumped.
        let rate_since = |earlier: ClockSync| {
            let ticks = ticks.wrapping_sub(earlier.ticks);
            let rate = (host_ns - earlier.host_ns) as f64 / ticks as f64;
            ((rate / nominal - 1.0).abs() < 0.01).then_some(rate)
        };
        let line = |nanos_per_tick| Line {
            through: reading,
            nanos_per_tick,
        };
        let between = self.latest.and_then(rate_since);
        if between.is_none() {
            self.first = reading;
        }
        self.before = between.map_or(self.after, line);
        self.after = match rate_since(self.first) {
            Some(rate) if host_ns - self.first.host_ns >= LONG_BASELINE => line(rate),
            _ => line(nominal),
        };
        self.latest = Some(reading);
    }

    /// As [`span`](Self::span), for a command that is read out of turn, and so must not move the starts of others.
    #[cold]
    pub(crate) fn span_apart(
        &self,
        timestamps: ze::KernelTimestampData,
        submit_ns: u64,
        read_ns: u64,
    ) -> Result<Span, Untimed> {
        self.clone().span(timestamps, submit_ns, read_ns, &mut None)
    }

    /// When a command ran that was submitted at `submit_ns`, and had ended by `read_ns`.
    ///
    /// `previous` is the end of the command before it on its queue, and becomes its own end.
    #[inline(always)]
    pub(crate) fn span(
        &mut self,
        timestamps: ze::KernelTimestampData,
        submit_ns: u64,
        read_ns: u64,
        previous: &mut Option<ClockSync>,
    ) -> Result<Span, Untimed> {
        let (first, last) = (timestamps.kernel_start, timestamps.kernel_end);
        let length = last.wrapping_sub(first) & self.mask;
        let is_unwritten = first == UNWRITTEN || last == UNWRITTEN || first.max(last) <= SIGNALLED;
        // A counter of 48 bits or more takes months to wrap, so such an end is before its start.
        if is_unwritten || length >= 1 << 47 {
            return Err(Untimed::BadTimestamps);
        }
        let duration = self.nanos(length);
        let (submit, read) = (submit_ns as i64, read_ns as i64);
        let is_before = self.latest.is_some_and(|it| submit < it.host_ns);
        let line = match is_before {
            true => &mut self.before,
            false => &mut self.after,
        };
        // Of the times that a wrapping timestamp can mean, take the first that fits the submission.
        let (mask, slack) = (self.mask, (self.mask / 8) as i64);
        let mut ticks = unwrap(first, mask, line.ticks(submit).wrapping_sub(slack));
        // After a backlog, it has to fit the command before it too.
        if let Some(floor) = previous.map(|it| it.ticks.wrapping_sub(slack))
            && ticks.wrapping_sub(floor) < 0
        {
            // If that lies in the future, the command ran beside a long one.
            let later = unwrap(first, mask, floor);
            if later.wrapping_sub(line.ticks(read)) <= slack {
                ticks = later;
            }
        }

        let estimate = line.host_ns(ticks);
        let latest_start = read.saturating_sub_unsigned(duration);
        let mut start = if estimate.saturating_sub(latest_start) > read - submit {
            // The line is far off. The next commands move it forward again, if they start sooner.
            submit
        } else {
            estimate.min(latest_start).max(submit)
        };
        if start != estimate {
            (line.through.host_ns, line.through.ticks) = (start, ticks);
        }
        // Commands that ran in turn must not seem to overlap because the line has moved.
        let bound = |it: Option<ClockSync>| {
            it.filter(|it| ticks.wrapping_sub(it.ticks) >= 0)
                .map_or(i64::MIN, |it| it.host_ns)
        };
        start = start.max(bound(*previous)).max(bound(self.last_end));
        let host_ns = start.saturating_add_unsigned(duration);
        let ticks = ticks.wrapping_add(length as i64);
        self.last_end = Some(ClockSync { host_ns, ticks });
        *previous = self.last_end;
        let (start_ns, end_ns) = (start as u64, host_ns as u64);
        Ok(Span { start_ns, end_ns })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MS: u64 = 1_000_000;

    /// A clock that claims one tick for each nanosecond.
    fn clock(bits: u32) -> Clock {
        Clock::new(&ze::DeviceProperties {
            timer_resolution: NANOS,
            timestamp_valid_bits: bits,
            kernel_timestamp_valid_bits: bits,
            ..Default::default()
        })
    }

    type Times = Result<[u64; 2], Untimed>;

    fn span(clock: &mut Clock, ticks: [u64; 2], submit: u64, read: u64) -> Times {
        let timestamps = ze::KernelTimestampData {
            kernel_start: ticks[0] & clock.mask,
            kernel_end: ticks[1] & clock.mask,
        };
        let mut previous = clock.last_end;
        let span = clock.span(timestamps, submit, read, &mut previous)?;
        Ok([span.start_ns, span.end_ns])
    }

    #[test]
    fn drift_in_either_direction_is_interpolated_between_readings() {
        for ppm in [-1000i64, -100, 0, 100, 1000] {
            let ticks = |host: u64| (host as i64 + host as i64 * ppm / 1_000_000) as u64 + 777;
            let mut clock = clock(64);
            clock.synchronize(MS, ticks(MS));
            clock.synchronize(6000 * MS, ticks(6000 * MS));
            let start = ticks(3000 * MS);
            let [first, last] = span(&mut clock, [start, start + 500], 2 * MS, 6001 * MS).unwrap();
            assert!(first.abs_diff(3000 * MS) <= 2, "{ppm}: {first}");
            assert_eq!(last, first + 500);

            // The rate that was measured goes on after the last reading.
            let start = ticks(9000 * MS);
            let [first, _] = span(&mut clock, [start, start + 500], 7000 * MS, 9900 * MS).unwrap();
            assert!(first.abs_diff(9000 * MS) <= 3, "{ppm}: {first}");
        }
    }

    #[test]
    fn duration_survives_a_clock_that_disagrees_or_was_never_read() {
        for reading in [None, Some(5), Some(1 << 60)] {
            let mut clock = clock(64);
            reading.inspect(|&it| clock.synchronize(MS, it));
            let base = 1 << 40;
            let first = span(&mut clock, [base, base + 100], 2 * MS, 3 * MS);
            assert_eq!(first, Ok([2 * MS, 2 * MS + 100]));
            let second = span(&mut clock, [base + 1000, base + 1100], 2 * MS, 3 * MS);
            assert_eq!(second, Ok([2 * MS + 1000, 2 * MS + 1100]));
        }
    }

    #[test]
    fn command_lies_between_its_submission_and_its_reading() {
        let mut clock = clock(64);
        clock.synchronize(MS, MS);
        let early = span(&mut clock, [5 * MS, 6 * MS], 7 * MS, 9 * MS);
        assert_eq!(early, Ok([7 * MS, 8 * MS]));
        let late = span(&mut clock, [18 * MS, 19 * MS], 10 * MS, 20 * MS);
        assert_eq!(late, Ok([19 * MS, 20 * MS]));
    }

    #[test]
    fn serial_commands_never_overlap_and_concurrent_ones_do() {
        let mut clock = clock(64);
        clock.synchronize(MS, MS);
        // The device's time runs far ahead of the host's, as a simulator's does.
        for index in 0..5 {
            let (start, host) = (10 * MS + index * MS, 2 * MS + index * MS);
            let serial = span(&mut clock, [start, start + MS], 2 * MS, 2 * MS + 50);
            assert_eq!(serial, Ok([host, host + MS]));
        }
        let beside = span(&mut clock, [14 * MS + 10, 15 * MS], 2 * MS, 2 * MS + 50).unwrap();
        assert!(beside[0] < 7 * MS);
    }

    #[test]
    fn timestamps_wrap_during_a_command_a_backlog_and_a_pause() {
        let (mut clock, period) = (clock(20), 1 << 20);
        clock.synchronize(1000, 1000);
        for index in 0..4 {
            let ticks = [2000 + index * 900_000, 2000 + (index + 1) * 900_000];
            assert_eq!(span(&mut clock, ticks, 1500, 4 * MS), Ok(ticks));
        }
        clock.synchronize(10 * period + 5, 5);
        let ticks = [12 * period + 9, 12 * period + 99];
        assert_eq!(span(&mut clock, ticks, 12 * period, 15 * period), Ok(ticks));
    }

    #[test]
    fn timestamps_that_were_never_written_are_no_time() {
        let both = [0, 1, 2, UNWRITTEN].map(|it| [it; 2]);
        for ticks in both.into_iter().chain([[100, UNWRITTEN], [200, 100]]) {
            let span = span(&mut clock(64), ticks, MS, 2 * MS);
            assert_eq!(span, Err(Untimed::BadTimestamps), "{ticks:?}");
        }
    }
}
