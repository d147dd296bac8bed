//! Lists every driver and its devices.

use level_zero::{Error, LevelZero, ze};

fn main() -> std::process::ExitCode {
    list()
        .inspect_err(|error| eprintln!("error: {error}"))
        .map_or(1, |()| 0)
        .into()
}

fn list() -> Result<(), Error> {
    for driver in LevelZero::load()?.drivers()? {
        let release = driver.release().map_or("unknown", |release| release.name());
        println!("driver: API {}, release {release}", driver.api_version()?);
        println!(
            "  launch with arguments: {}",
            driver.route::<ze::CommandListAppendLaunchKernelWithArguments>()
        );
        for device in driver.devices()? {
            let (properties, sub_devices) = (device.properties()?, device.sub_devices()?.len());
            let memory: u64 = device
                .memory_properties()?
                .iter()
                .map(|it| it.total_size)
                .sum();
            println!(
                "  {}: {}, {} MiB, {sub_devices} sub-devices",
                properties.type_,
                properties.name,
                memory >> 20
            );
        }
    }
    Ok(())
}
