//! Prints each device's power, temperature, memory and engine use over a fifth of a second.

use level_zero_compute::{Result, sysman, zes};

fn main() -> Result<()> {
    for device in sysman::devices()? {
        println!("{}", device.properties()?.core.name);
        let (domains, engines) = (device.power_domains()?, device.engine_groups()?);
        let energies: Vec<_> = domains.iter().map(|it| it.energy_counter()).collect();
        let activities: Vec<_> = engines.iter().map(|it| it.activity()).collect();
        std::thread::sleep(std::time::Duration::from_millis(200));

        for (domain, before) in domains.iter().zip(energies) {
            let (before, now) = (before?, domain.energy_counter()?);
            let microseconds = (now.timestamp - before.timestamp) as f64;
            let watts = (now.energy - before.energy) as f64 / microseconds;
            println!("  power: {watts:.0} W");
        }
        for sensor in device.temperature_sensors()? {
            let (place, celsius) = (sensor.properties()?.type_, sensor.state()?);
            println!("  {place}: {celsius:.0} °C");
        }
        for memory in device.memory_modules()? {
            let zes::MemState { free, size, .. } = memory.state()?;
            println!("  memory: {} of {} MiB free", free >> 20, size >> 20);
        }
        for (engine, before) in engines.iter().zip(activities) {
            let (before, now) = (before?, engine.activity()?);
            let active = (now.active_time - before.active_time) as f64;
            let percent = 100.0 * active / (now.timestamp - before.timestamp) as f64;
            println!("  {}: {percent:.0}% busy", engine.properties()?.type_);
        }
    }
    Ok(())
}
