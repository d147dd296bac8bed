//! `CLOCK_MONOTONIC` for half its price: the processor's counter, set right every few milliseconds.

use std::sync::LazyLock;

use zetrace_format::write::{now, read_start};

/// The longest that the counter runs without a look at the true clock, in its own ticks.
const MAX_SPAN: u64 = 1 << 22;

/// The counter and the time when the process started to record, if the counter can be trusted.
static ORIGIN: LazyLock<Option<(u64, u64)>> = LazyLock::new(|| {
    // The kernel keeps its own time by the counter only if that is steady, and alike on all cores.
    let path = c"/sys/devices/system/clocksource/clocksource0/current_clocksource";
    let mut source = [0; 8];
    let is_counter =
        read_start(path, &mut source).is_ok_and(|length| source[..length] == *b"tsc\n");
    (cfg!(target_arch = "x86_64") && is_counter).then(sample)
});

/// Looks at the system now, so that no call of the program has to, or finds it half done after a fork.
pub(crate) fn start() {
    LazyLock::force(&ORIGIN);
}

#[inline]
fn counter() -> u64 {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 processor has it.
    return unsafe { std::arch::x86_64::_rdtsc() };
    #[cfg(not(target_arch = "x86_64"))]
    0
}

/// The counter and the time at one moment. The best of three, in case the thread is interrupted.
fn sample() -> (u64, u64) {
    let tries = [(); 3].map(|()| (counter(), now(), counter()));
    let best = tries
        .into_iter()
        .min_by_key(|(before, _, after)| after.wrapping_sub(*before));
    best.map_or((0, 0), |(before, time, after)| {
        (before.midpoint(after), time)
    })
}

/// One thread's clock.
pub(crate) struct Clock {
    ticks: u64,
    time: u64,
    /// For how many ticks from then the rate may be used. Zero means that it may not.
    span: u64,
    /// Nanoseconds per tick, times 2³².
    rate: u64,
    last: u64,
}

impl Clock {
    pub(crate) fn new() -> Self {
        Self {
            ticks: 0,
            time: 0,
            span: 0,
            rate: 0,
            last: 0,
        }
    }

    /// Later than the last time that it gave, so that times alone show how calls nest.
    #[inline]
    pub(crate) fn now(&mut self) -> u64 {
        self.last = self.read().max(self.last + 1);
        self.last
    }

    #[inline]
    fn read(&mut self) -> u64 {
        if self.span > 0 {
            let ticks = counter().wrapping_sub(self.ticks);
            if ticks < self.span {
                return self.time + ((ticks * self.rate) >> 32);
            }
        }
        self.set_right()
    }

    #[inline(never)]
    fn set_right(&mut self) -> u64 {
        let Some((first_ticks, first_time)) = *ORIGIN else {
            return now();
        };
        (self.ticks, self.time) = sample();
        let (ticks, nanos) = (
            self.ticks.saturating_sub(first_ticks),
            self.time.saturating_sub(first_time),
        );
        // The rate is used for less time than it was measured over, so it errs by less than a sample.
        self.rate = ((u128::from(nanos) << 32) / u128::from(ticks.max(1))).min(1 << 40) as u64;
        self.span = (ticks / 4).min(MAX_SPAN);
        self.time
    }
}

#[test]
fn the_clock_always_advances_and_stays_with_the_true_one() {
    let (mut clock, mut last, start) = (Clock::new(), 0, now());
    while last < start + 30_000_000 {
        let (before, time, after) = (now(), clock.now(), now());
        assert!(time > last);
        assert!((before - 20_000..after + 20_000).contains(&time));
        last = time;
    }
}
