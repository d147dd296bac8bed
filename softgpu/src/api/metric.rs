//! Metric groups: listing them, activating them, and calculating their values from raw data.

use std::collections::BTreeMap;
use std::ffi::{CStr, c_void};

use level_zero_api::sys::FixedStr;
use level_zero_api::{Arg, ze, zet};

use super::args::{Chain, Input, Output};
use super::handlers::Handlers;
use crate::counters::{self, Domain, Group, Report};
use crate::driver::{self, Driver};
use crate::engine::{FREQUENCY, TILES};
use crate::objects::Tiles;
use crate::persona::MetricSource;
use crate::refusal::{NOT_READY, NULL, Refusal, Result, bad_size, ensure, invalid, refuse};
use crate::state::State;

const NO_SOURCE: Refusal = refuse(
    ze::Result::ERROR_DEPENDENCY_UNAVAILABLE,
    "the persona has no source of metrics",
);

pub(super) fn tiles(state: &State, device: ze::DeviceHandle) -> Result<Tiles> {
    state.devices.get(device).map(|it| Tiles::of(*it))
}

/// Intel's driver does not start if it is asked for metrics, and a device has none.
pub(super) fn check_start(driver: &Driver) -> Result {
    let has_none = driver.persona().metrics == MetricSource::None;
    ensure(!(has_none && driver.persona().enables_metrics), NO_SOURCE)
}

/// `zexKernelGetBaseAddress`, which every release offers by name, and for which the spec has no signature.
pub(super) fn by_name(name: &CStr) -> Option<*mut c_void> {
    unsafe extern "C" fn base_address(kernel: ze::KernelHandle, out: *mut u64) -> ze::Result {
        let Some(driver) = driver::started() else {
            return ze::Result::ERROR_UNINITIALIZED;
        };
        let state = &mut *driver.state();
        let written = state.kernels.get(kernel).and_then(|kernel| {
            let name = kernel.entry_point().name.to_string_lossy();
            // SAFETY: the caller's pointer is null, or valid for the write.
            *unsafe { out.as_mut() }.ok_or(NULL)? = state.engine.meter().kernels.address(&name);
            Ok(())
        });
        written.map_or_else(Refusal::code, |()| ze::Result::SUCCESS)
    }
    (name == c"zexKernelGetBaseAddress").then_some(base_address as *mut c_void)
}

/// The raw data of each tile, and how many tiles there are.
fn unpack<'a>(
    calculation: zet::MetricGroupCalculationType,
    data: &'a Arg<*const u8>,
    size: &Arg<usize>,
) -> Result<([&'a [u8]; TILES], usize)> {
    ensure(
        calculation == zet::MetricGroupCalculationType::METRIC_VALUES,
        invalid("the driver calculates no maximum values")
            .with_code(ze::Result::ERROR_UNSUPPORTED_FEATURE),
    )?;
    let (tiles, count) = counters::unpack::<TILES>(data.slice(size)?)
        .ok_or(bad_size("the raw data ends in part of a report"))?;
    let is_empty = tiles.iter().all(|it| it.is_empty());
    ensure(!is_empty, NOT_READY).map(|()| (tiles, count))
}

/// Writes the values of as many whole reports as `room` allows, and gives their number.
///
/// # Safety
///
/// `out` must be valid for writing `room` values.
unsafe fn calculate(group: &Group, data: &[u8], out: *mut zet::TypedValue, room: usize) -> usize {
    let mut written = 0;
    let mut write = |report: Report| {
        if written + group.words.len() > room {
            return;
        }
        for &word in group.words {
            let type_ = group.domain.metrics()[word].value_type();
            let mut value = zet::Value { ui64: report[word] };
            if type_ == zet::ValueType::FLOAT32 {
                value.ui32 = report[word] as u32;
            }
            // SAFETY: the caller's promise.
            unsafe { out.add(written).write(zet::TypedValue { type_, value }) };
            written += 1;
        }
    };
    if group.domain == Domain::Counters {
        counters::reports(data).for_each(write);
        return written;
    }
    // So stalls give fewer values than the first call has announced, as on Intel's driver.
    let mut by_address = BTreeMap::<u64, Report>::new();
    for report in counters::reports(data) {
        let sums = by_address.entry(report[counters::IP]).or_default();
        *sums = std::array::from_fn(|word| sums[word].saturating_add(report[word]));
        sums[counters::IP] = report[counters::IP];
    }
    by_address.into_values().for_each(&mut write);
    written
}

fn most_values(group: &Group, tiles: &[&[u8]]) -> Result<u32> {
    let reports: usize = tiles.iter().map(|it| counters::reports(it).len()).sum();
    u32::try_from(reports * group.words.len()).map_err(|_| bad_size("the raw data is too large"))
}

pub(super) fn register(h: &mut Handlers) {
    h.add(|d, p: &zet::DeviceEnableMetricsExp| {
        ensure(d.persona().metrics != MetricSource::None, NO_SOURCE)?;
        let mut state = d.state();
        let device = tiles(&state, p.h_device.get())?.device;
        state.enable_metrics(device);
        Ok(())
    });
    h.add(|d, p: &zet::DeviceDisableMetricsExp| {
        let mut state = d.state();
        let device = tiles(&state, p.h_device.get())?.device;
        state.metrics.disable(device)
    });
    h.add(|d, p: &zet::MetricGroupGet| {
        let mut state = d.state();
        let owner = tiles(&state, p.h_device.get())?;
        let groups = state.metrics.groups_of(&owner)?;
        // Intel's 26.27 refuses where 24.35 lists nothing.
        let disabled = invalid("metrics are not enabled").with_code(NO_SOURCE.code());
        ensure(
            !groups.is_empty() || d.persona().release.name() < "26.27",
            disabled,
        )?;
        p.ph_metric_groups.list(&p.p_count, &groups)
    });
    h.add(|d, p: &zet::MetricGroupGetProperties| {
        use zet::MetricGroupSamplingTypeFlags as Sampling;
        let state = d.state();
        let group = state.metrics.groups.get(p.h_metric_group.get())?.kind;
        p.p_properties
            .extend(zet::MetricGlobalTimestampsResolutionExp {
                timer_resolution: FREQUENCY,
                timestamp_valid_bits: state.engine.clock().metric_bits().into(),
                ..Default::default()
            });
        p.p_properties.fill(zet::MetricGroupProperties {
            name: FixedStr::new(group.name),
            description: FixedStr::new(group.description),
            sampling_type: match group.is_time_based {
                true => Sampling::TIME_BASED,
                false => Sampling::EVENT_BASED,
            },
            domain: group.domain as u32,
            metric_count: group.words.len() as u32,
            ..Default::default()
        })
    });
    h.add(|d, p: &zet::MetricGroupGetGlobalTimestampsExp| {
        d.status()?;
        let state = d.state();
        let (clock, now) = (state.engine.clock(), state.engine.clock().now());
        p.global_timestamp
            .write(match p.synchronized_with_host.get() {
                0 => clock.global_stamp(now),
                _ => clock.host(now),
            })?;
        p.metric_timestamp.write(clock.metric_stamp(now))
    });
    h.add(|d, p: &zet::MetricGet| {
        let state = d.state();
        let group = state.metrics.groups.get(p.h_metric_group.get())?;
        p.ph_metrics.list(&p.p_count, &group.metrics)
    });
    h.add(|d, p: &zet::MetricGetProperties| {
        let metric = *d.state().metrics.metrics.get(p.h_metric.get())?;
        p.p_properties.fill(zet::MetricProperties {
            name: FixedStr::new(metric.name),
            description: FixedStr::new(metric.description),
            component: FixedStr::new("GPU"),
            tier_number: 1,
            metric_type: metric.kind,
            result_type: metric.value_type(),
            result_units: FixedStr::new(metric.unit),
            ..Default::default()
        })
    });
    h.add(|d, p: &zet::ContextActivateMetricGroups| {
        let state = &mut *d.lock_and_advance();
        let tiles = tiles(state, p.h_device.get())?;
        let groups = p.ph_metric_groups.slice(&p.count)?;
        state.metrics.activate(&tiles, groups)?;
        let mut for_queries = counters::GROUPS.iter().filter(|it| !it.is_time_based);
        let is_counting = for_queries.any(|it| state.metrics.is_active(&tiles, it));
        (state.engine.meter()).set_counting(tiles.device, tiles.range, is_counting);
        Ok(())
    });

    h.add(|d, p: &zet::MetricGroupCalculateMetricValues| {
        let group = d.state().metrics.groups.get(p.h_metric_group.get())?.kind;
        let (tiles, count) = unpack(p.type_.get(), &p.p_raw_data, &p.raw_data_size)?;
        let several = invalid("the raw data is of several tiles");
        ensure(count == 1, several.with_code(ze::Result::ERROR_UNKNOWN))?;
        let (room, out) = (p.p_metric_value_count.read()?, p.p_metric_values.get());
        p.p_metric_value_count
            .write(match room == 0 || out.is_null() {
                true => most_values(group, &tiles)?,
                // SAFETY: the caller's array has as many values as its count says.
                false => (unsafe { calculate(group, tiles[0], out, room as usize) }) as u32,
            })
    });
    h.add(|d, p: &zet::MetricGroupCalculateMultipleMetricValuesExp| {
        let group = d.state().metrics.groups.get(p.h_metric_group.get())?.kind;
        let (tiles, count) = unpack(p.type_.get(), &p.p_raw_data, &p.raw_data_size)?;
        let (sets, room) = (p.p_set_count.read()?, p.p_total_metric_value_count.read()?);
        if sets == 0 || room == 0 {
            p.p_set_count.write(count as u32)?;
            return (p.p_total_metric_value_count).write(most_values(group, &tiles)?);
        }
        let (counts, out) = (p.p_metric_counts.get(), p.p_metric_values.get());
        ensure(!counts.is_null() && !out.is_null(), NULL)?;
        let (sets, mut total) = (count.min(sets as usize), 0);
        for (set, data) in tiles[..sets].iter().enumerate() {
            // SAFETY: the caller's arrays are as long as their counts say.
            unsafe {
                let written = calculate(group, data, out.add(total), room as usize - total);
                counts.add(set).write(written as u32);
                total += written;
            }
        }
        p.p_set_count.write(sets as u32)?;
        p.p_total_metric_value_count.write(total as u32)
    });
}
