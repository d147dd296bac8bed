//! From the time in a report to the host's time.
//!
//! A *report* is one row of a group's values for one tile. Its timestamp is of the *metric clock*, which wraps.

use level_zero::os::now_ns;
use level_zero::{CallError, ze, zet};

use crate::group::Group;

const NANOS: u128 = 1_000_000_000;
/// The time between two readings of the metric clock. It drifts by about 10 µs in that time.
const SYNC_INTERVAL_NS: u64 = 100_000_000;
/// A reading that takes longer than this is repeated, twice at most.
const SLOW_READING_NS: u64 = 5000;

/// A report tells its time in nanoseconds of a counter that wraps.
pub(crate) struct MetricClock {
    group: Group,
    /// Whether the driver tells of the metric clock. Before 23.26, the device's clock stands for it.
    is_own: bool,
    hertz: u64,
    bits: u32,
    /// One moment on the host's clock, and on the metric clock.
    sync: (u64, u64),
}

impl MetricClock {
    pub(crate) fn new(group: &Group) -> Result<Self, CallError> {
        let ze = group.device().driver();
        let mut resolution = zet::MetricGlobalTimestampsResolutionExp::default();
        let mut properties = zet::MetricGroupProperties::default();
        properties.push_next(&mut resolution);
        // SAFETY: the group is alive, and the chain holds one struct that belongs there.
        unsafe { ze.zet_metric_group_get_properties(group.handle(), &mut properties) }?;
        let mut clock = Self {
            group: group.clone(),
            is_own: true,
            hertz: resolution.timer_resolution,
            bits: resolution.timestamp_valid_bits.min(64) as u32,
            sync: (0, 0),
        };
        if clock.hertz == 0 || clock.bits == 0 || clock.synchronize().is_err() {
            let mut device = ze::DeviceProperties {
                stype: ze::StructureType::DEVICE_PROPERTIES_1_2,
                ..Default::default()
            };
            // SAFETY: the device is this driver's.
            unsafe { ze.ze_device_get_properties(group.device().handle(), &mut device) }?;
            (clock.is_own, clock.hertz) = (false, device.timer_resolution.max(1));
            // Every report has at least these bits of it.
            clock.bits = device.timestamp_valid_bits.clamp(1, 32);
            clock.synchronize()?;
        }
        Ok(clock)
    }

    /// Reads the metric clock, if the last reading is old. If that fails, the last one stays.
    pub(crate) fn refresh(&mut self) {
        if now_ns() - self.sync.0 >= SYNC_INTERVAL_NS {
            let _ = self.synchronize();
        }
    }

    fn synchronize(&mut self) -> Result<(), CallError> {
        let (device, mut quickest) = (self.group.device(), u64::MAX);
        for _ in 0..3 {
            // The driver's host time is of a clock that the spec does not name.
            let (ze, before, mut host, mut ticks) = (device.driver(), now_ns(), 0, 0);
            // SAFETY: the group and the device are this driver's.
            unsafe {
                let (group, device) = (self.group.handle(), device.handle());
                match self.is_own {
                    true => ze.zet_metric_group_get_global_timestamps_exp(
                        group, 1, &mut host, &mut ticks,
                    ),
                    false => ze.ze_device_get_global_timestamps(device, &mut host, &mut ticks),
                }
            }?;
            // The timing takes the end of a reading too.
            let after = now_ns();
            if after - before < quickest {
                let ticks = u128::from(ticks) % (1 << self.bits);
                let nanos = (ticks * NANOS / u128::from(self.hertz)) as u64;
                (quickest, self.sync) = (after - before, (after, nanos));
            }
            if quickest <= SLOW_READING_NS {
                break;
            }
        }
        Ok(())
    }

    pub(crate) fn to_host(&self, metric_ns: u64) -> u64 {
        nearest(
            self.sync,
            metric_ns,
            (NANOS << self.bits) / u128::from(self.hertz),
        )
    }
}

/// Of the host's times at which a clock with this period shows `metric_ns`, the nearest to the reading.
fn nearest((host_ns, sync_ns): (u64, u64), metric_ns: u64, period: u128) -> u64 {
    let period = period.max(1) as i128;
    let ahead = (i128::from(metric_ns) - i128::from(sync_ns) + period / 2).rem_euclid(period);
    (i128::from(host_ns) + ahead - period / 2).clamp(0, u64::MAX.into()) as u64
}

#[test]
fn times_on_both_sides_of_a_wrap_stay_in_order() {
    let host = |sync_ns, metric_ns| nearest((5000, sync_ns), metric_ns, 1000);
    assert_eq!(
        [host(10, 990), host(10, 0), host(10, 30)],
        [4980, 4990, 5020]
    );
    assert_eq!(
        [host(990, 980), host(990, 5), host(990, 3005)],
        [4990, 5015, 5015]
    );
}
