//! Sysman's components: memory, engines, frequency, power and temperature. They can be read, and not set.

use level_zero_api::{Arg, ze, zes};

use super::args::{Chain, Output};
use super::handlers::Handlers;
use crate::driver::Driver;
use crate::engine::{BUSY_MHZ, IDLE_MHZ, MAX_WATTS, Reading};
use crate::handles::{Handle, HandleTable};
use crate::objects::{Component, Components};
use crate::refusal::Result;

const MAX_MILLIWATTS: i32 = MAX_WATTS as i32 * 1000;

type Table<H, K> = fn(&Components) -> &HandleTable<H, Component<K>>;

fn list<H: Handle + Ord, K>(
    driver: &Driver,
    table: Table<H, K>,
    device: ze::DeviceHandle,
    count: &Arg<*mut u32>,
    out: &Arg<*mut H>,
) -> Result {
    let state = driver.state();
    let own = table(&state.components)
        .iter()
        .filter(|(_, it)| it.device == device);
    out.list(count, &own.map(|(handle, _)| handle).collect::<Vec<_>>())
}

/// Which of its kind the component is, and the present state of its device.
fn read<H: Handle + Ord, K: Copy>(
    driver: &Driver,
    table: Table<H, K>,
    handle: H,
) -> Result<(K, Reading)> {
    let mut state = driver.lock_and_advance();
    driver.status()?;
    let Component { device, kind } = *table(&state.components).get(handle)?;
    let index = state.devices.get(device)?.index;
    Ok((kind, state.engine.read_sensors(index)))
}

fn register_memory(h: &mut Handlers) {
    h.add(|d, p: &zes::DeviceEnumMemoryModules| {
        list(
            d,
            |it| &it.memory,
            p.h_device.get(),
            &p.p_count,
            &p.ph_memory,
        )
    });
    h.add(|d, p: &zes::MemoryGetProperties| {
        p.p_properties.fill(zes::MemProperties {
            type_: zes::MemType::DDR,
            location: zes::MemLoc::SYSTEM,
            physical_size: d.state().memory.capacity(),
            bus_width: -1,
            num_channels: -1,
            ..Default::default()
        })
    });
    h.add(|d, p: &zes::MemoryGetState| {
        let memory = &d.state().memory;
        p.p_state.fill(zes::MemState {
            health: zes::MemHealth::OK,
            free: memory.room(),
            size: memory.capacity(),
            ..Default::default()
        })
    });
}

fn register_engines(h: &mut Handlers) {
    h.add(|d, p: &zes::DeviceEnumEngineGroups| {
        list(
            d,
            |it| &it.engines,
            p.h_device.get(),
            &p.p_count,
            &p.ph_engine,
        )
    });
    h.add(|d, p: &zes::EngineGetProperties| {
        p.p_properties.fill(zes::EngineProperties {
            type_: d.state().components.engines.get(p.h_engine.get())?.kind,
            ..Default::default()
        })
    });
    h.add(|d, p: &zes::EngineGetActivity| {
        use zes::EngineGroup as Group;
        let (group, reading) = read(d, |it| &it.engines, p.h_engine.get())?;
        let active_ns = match group {
            Group::COMPUTE_ALL | Group::COMPUTE_SINGLE => reading.compute_ns,
            Group::COPY_ALL | Group::COPY_SINGLE => reading.copy_ns,
            _ => reading.any_ns,
        };
        p.p_stats.write(zes::EngineStats {
            active_time: active_ns / 1000,
            timestamp: reading.host_ns / 1000,
        })
    });
}

fn register_frequency(h: &mut Handlers) {
    let [min, max] = [IDLE_MHZ, BUSY_MHZ].map(f64::from);
    h.add(|d, p: &zes::DeviceEnumFrequencyDomains| {
        list(
            d,
            |it| &it.frequencies,
            p.h_device.get(),
            &p.p_count,
            &p.ph_frequency,
        )
    });
    h.add(move |_, p: &zes::FrequencyGetProperties| {
        p.p_properties.fill(zes::FreqProperties {
            type_: zes::FreqDomain::GPU,
            min,
            max,
            ..Default::default()
        })
    });
    h.add(move |_, p: &zes::FrequencyGetAvailableClocks| {
        p.ph_frequency.list(&p.p_count, &[min, max])
    });
    h.add(move |_, p: &zes::FrequencyGetRange| p.p_limits.write(zes::FreqRange { min, max }));
    h.add(move |d, p: &zes::FrequencyGetState| {
        let mhz = read(d, |it| &it.frequencies, p.h_frequency.get())?
            .1
            .mhz
            .into();
        p.p_state.fill(zes::FreqState {
            // The spec's value for one that is not known.
            current_voltage: -1.0,
            request: mhz,
            tdp: max,
            efficient: min,
            actual: mhz,
            ..Default::default()
        })
    });
    h.add(|d, p: &zes::FrequencyGetThrottleTime| {
        let ((), reading) = read(d, |it| &it.frequencies, p.h_frequency.get())?;
        p.p_throttle_time.write(zes::FreqThrottleTime {
            throttle_time: 0,
            timestamp: reading.host_ns / 1000,
        })
    });
}

fn power_limit() -> zes::PowerLimitExtDesc {
    zes::PowerLimitExtDesc {
        level: zes::PowerLevel::SUSTAINED,
        source: zes::PowerSource::ANY,
        limit_unit: zes::LimitUnit::POWER,
        enabled_state_locked: 1,
        enabled: 1,
        interval_value_locked: 1,
        interval: 1000,
        limit_value_locked: 1,
        limit: MAX_MILLIWATTS,
        ..Default::default()
    }
}

fn register_power(h: &mut Handlers) {
    h.add(|d, p: &zes::DeviceEnumPowerDomains| {
        list(d, |it| &it.power, p.h_device.get(), &p.p_count, &p.ph_power)
    });
    h.add(|d, p: &zes::DeviceGetCardPowerDomain| {
        let state = d.state();
        let mut domains = state.components.power.iter();
        let own = domains.find(|(_, it)| it.device == p.h_device.get());
        p.ph_power
            .write(own.map(|(handle, _)| handle).unwrap_or_default())
    });
    h.add(|_, p: &zes::PowerGetProperties| {
        if let Some(asked) = p.p_properties.extension::<zes::PowerExtProperties>() {
            // SAFETY: the caller's pointer is null, or has room for the struct.
            unsafe { super::args::fill(asked.default_limit, power_limit()) };
            p.p_properties.extend(zes::PowerExtProperties {
                domain: zes::PowerDomain::CARD,
                ..asked
            });
        }
        p.p_properties.fill(zes::PowerProperties {
            default_limit: MAX_MILLIWATTS,
            min_limit: MAX_MILLIWATTS,
            max_limit: MAX_MILLIWATTS,
            ..Default::default()
        })
    });
    h.add(|_, p: &zes::PowerGetLimitsExt| p.p_sustained.list_structs(&p.p_count, &[power_limit()]));
    h.add(|d, p: &zes::PowerGetEnergyCounter| {
        let ((), reading) = read(d, |it| &it.power, p.h_power.get())?;
        p.p_energy.write(zes::PowerEnergyCounter {
            energy: reading.microjoules,
            timestamp: reading.host_ns / 1000,
        })
    });
}

fn register_temperature(h: &mut Handlers) {
    h.add(|d, p: &zes::DeviceEnumTemperatureSensors| {
        list(
            d,
            |it| &it.temperatures,
            p.h_device.get(),
            &p.p_count,
            &p.ph_temperature,
        )
    });
    h.add(|d, p: &zes::TemperatureGetProperties| {
        p.p_properties.fill(zes::TempProperties {
            type_: d
                .state()
                .components
                .temperatures
                .get(p.h_temperature.get())?
                .kind,
            max_temperature: 100.0,
            ..Default::default()
        })
    });
    h.add(|d, p: &zes::TemperatureGetState| {
        let (_, reading) = read(d, |it| &it.temperatures, p.h_temperature.get())?;
        p.p_temperature.write(reading.celsius)
    });
}

pub(super) fn register(h: &mut Handlers) {
    register_memory(h);
    register_engines(h);
    register_frequency(h);
    register_power(h);
    register_temperature(h);
}
