use std::ptr::null_mut;
use std::time::Duration;

use level_zero_api::{ze, zes};

use crate::rig::*;

fn all<T: Default + Clone>(list: impl Fn(*mut u32, *mut T) -> Outcome) -> Vec<T> {
    let mut count = out(|it| list(it, null_mut()));
    let mut found = vec![T::default(); count as usize];
    list(&mut count, found.as_mut_ptr()).unwrap();
    found
}

#[test]
fn sensors_follow_the_work() {
    on(
        "+clock=manual+devices=2+kernel-time=1000000000",
        |rig| unsafe {
            let devices = all(|count, it| API.zes_device_get(rig.driver, count, it));
            // Microseconds of all engines and of those that compute and copy, megahertz, microjoules, and degrees.
            let read = |device| {
                let engines = all(|count, it| API.zes_device_enum_engine_groups(device, count, it));
                let clock =
                    all(|count, it| API.zes_device_enum_frequency_domains(device, count, it))[0];
                let power =
                    all(|count, it| API.zes_device_enum_power_domains(device, count, it))[0];
                let sensor =
                    all(|count, it| API.zes_device_enum_temperature_sensors(device, count, it))[0];
                let active = |group| {
                    let kind = |engine| out(|it| API.zes_engine_get_properties(engine, it)).type_;
                    let engine = engines.iter().find(|it| kind(**it) == group).unwrap();
                    out(|it| API.zes_engine_get_activity(*engine, it)).active_time
                };
                (
                    [
                        zes::EngineGroup::ALL,
                        zes::EngineGroup::COMPUTE_ALL,
                        zes::EngineGroup::COPY_ALL,
                    ]
                    .map(active),
                    out(|it| API.zes_frequency_get_state(clock, it)).actual,
                    out(|it| API.zes_power_get_energy_counter(power, it)).energy,
                    out(|it| API.zes_temperature_get_state(sensor, it)).round(),
                )
            };
            assert_eq!(read(devices[0]), ([0; 3], 300.0, 0, 30.0));

            // Two kernels and a fill of 1,002 µs run side by side.
            for _ in 0..2 {
                launch(rig.immediate(), rig.kernel(c"k"), NONE, &[])?;
            }
            let (size, pattern) = (16_000_000, b"x".as_ptr().cast());
            API.ze_command_list_append_memory_fill(
                rig.immediate(),
                rig.allocate(size)?,
                pattern,
                1,
                size,
                NONE,
                0,
                null_mut(),
            )?;
            rig.advance(Duration::from_millis(500));
            assert_eq!(
                read(devices[0]),
                ([500_000, 500_000, 1002], 1000.0, 60_030_060, 46.0)
            );
            rig.advance(Duration::from_millis(9500));
            assert_eq!(
                read(devices[0]),
                ([1_000_000, 1_000_000, 1002], 300.0, 300_030_060, 32.0)
            );
            assert_eq!(read(devices[1]), ([0; 3], 300.0, 200_000_000, 30.0));
            Ok(())
        },
    );
}

#[test]
fn sysman_finds_each_device_by_its_uuid_at_its_pci_address() {
    on("+devices=2", |rig| unsafe {
        let find = |id| {
            let (mut found, mut is_sub_device, mut index) = Default::default();
            API.zes_driver_get_device_by_uuid_exp(
                rig.driver,
                zes::Uuid { id },
                &mut found,
                &mut is_sub_device,
                &mut index,
            )
            .map(|()| (found, is_sub_device, index))
        };
        let uuid = |device| out(|it| API.ze_device_get_properties(device, it)).uuid.id;
        for (root, bus) in all(|count, it| API.ze_device_get(rig.driver, count, it))
            .into_iter()
            .zip(0..)
        {
            let second = all(|count, it| API.ze_device_get_sub_devices(root, count, it))[1];
            assert_eq!(
                [find(uuid(root))?, find(uuid(second))?],
                [(root, 0, 0), (root, 1, 1)]
            );
            let core = out(|it| API.ze_device_pci_get_properties_ext(root, it)).address;
            let sysman = out(|it| API.zes_device_pci_get_properties(root, it)).address;
            assert_eq!(
                [core.domain, core.bus, sysman.bus],
                [sysman.domain, bus, bus]
            );
        }
        assert_eq!(find([1; 16]).map(drop), INVALID);

        let reset = || out(|it| API.zes_device_get_state(rig.device, it)).reset;
        assert!(reset().is_empty());
        rig.lose_device();
        assert_eq!(reset(), zes::ResetReasonFlags::WEDGED);
        let access = out(|it| API.ze_device_get_memory_access_properties(rig.device, it));
        assert!(
            access
                .shared_system_alloc_capabilities
                .contains(ze::MemoryAccessCapFlags::RW)
        );
        Ok(())
    });
}
