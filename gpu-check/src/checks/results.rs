//! Checks that calls give the right results.

use std::ptr::{null, null_mut};

use anyhow::{Context, Result};
use level_zero::{Device, LevelZero, ze};
use level_zero_compute::{Gpu, HostBuffer, SharedBuffer, Stream, sysman};

use crate::kernel::{GROUP_SIZE, ITEMS, Workload, compare};
use crate::verdict::Verdict;

/// Intel's driver copies small buffers with the CPU, so the last length is above that limit of 4 MiB.
const LENGTHS: [usize; 3] = [1, 1021, 3 << 19];

pub(super) fn copies(_: &LevelZero, device: Device) -> Result<Verdict> {
    const PATTERN: u32 = 0x0102_0304;
    let gpu = Gpu::on(device)?;
    let (stream, copies) = (Stream::new(&gpu)?, Stream::for_copies(&gpu)?);
    for len in LENGTHS {
        let mut expected = Vec::from_iter(1..=len as u32);
        let mut buffer = stream.upload(&expected)?;
        let found = stream.download(&buffer)?;
        compare("a copy to the device and back", &found, &expected)?;

        stream.fill(PATTERN, buffer.view_mut(len / 2..))?;
        expected[len / 2..].fill(PATTERN);
        let mut host = HostBuffer::zeros(&gpu, len)?;
        copies.copy(&buffer, &mut host)?;
        let step = "a fill, and a copy on a second command list";
        compare(step, host.as_slice()?, &expected)?;

        let mut shared = SharedBuffer::zeros(&gpu, len)?;
        stream.copy(&buffer, &mut shared)?;
        compare("a copy to shared memory", shared.as_mut_slice()?, &expected)?;
    }
    let most = LENGTHS[LENGTHS.len() - 1] * size_of::<u32>();
    Ok(Verdict::Pass(format!("4 to {most} bytes are right")))
}

pub(super) fn kernel(_: &LevelZero, device: Device) -> Result<Verdict> {
    let mut workload = Workload::new(&Gpu::on(device)?)?;
    workload.launch(3)?;
    workload.launch(4)?;
    workload.verify(7)?;
    Ok(Verdict::Pass(format!("{ITEMS} values are right")))
}

pub(super) fn routes(_: &LevelZero, device: Device) -> Result<Verdict> {
    let (driver, workload) = (device.driver(), Workload::new(&Gpu::on(device)?)?);
    let (mut values, mut rounds) = (workload.values().as_ptr(), 5_u32);
    let mut arguments = [(&raw mut values).cast(), (&raw mut rounds).cast()];
    let groups = ze::GroupCount {
        group_count_x: ITEMS / GROUP_SIZE,
        group_count_y: 1,
        group_count_z: 1,
    };
    let size = ze::GroupSize {
        group_size_x: GROUP_SIZE,
        group_size_y: 1,
        group_size_z: 1,
    };
    // SAFETY: the arguments have the kernel's types, and the buffer has a value for each work item.
    // The stream is synchronized before anything is dropped.
    let launched = unsafe {
        driver.ze_command_list_append_launch_kernel_with_arguments(
            workload.stream().as_raw(),
            workload.kernel().object().as_raw(),
            groups,
            size,
            arguments.as_mut_ptr(),
            null(),
            ze::EventHandle::NULL,
            0,
            null_mut(),
        )
    };
    workload.stream().synchronize()?;
    let route = driver.route::<ze::CommandListAppendLaunchKernelWithArguments>();
    let route = format!("zeCommandListAppendLaunchKernelWithArguments: {route}");
    match launched {
        Err(error) if error.is_missing() => return Ok(Verdict::Skip(route)),
        other => other.context(route.clone())?,
    }
    workload.verify(rounds).context(route.clone())?;
    Ok(Verdict::Pass(route))
}

pub(super) fn sysman(lz: &LevelZero, device: Device) -> Result<Verdict> {
    let drivers = match sysman::drivers(lz) {
        Ok(drivers) => drivers,
        Err(error) => return Ok(Verdict::Skip(error.to_string())),
    };
    // With a flat hierarchy, Level Zero lists tiles and Sysman lists cards, so their UUIDs differ.
    let id = device.properties()?.device_id;
    for driver in drivers {
        for device in driver.devices()? {
            if device.properties()?.core.device_id == id {
                let count = |found: Option<usize>| found.map_or("?".into(), |it| it.to_string());
                return Ok(Verdict::Pass(format!(
                    "memory modules: {}, engine groups: {}, power domains: {}",
                    count(device.memory_modules().ok().map(|it| it.len())),
                    count(device.engine_groups().ok().map(|it| it.len())),
                    count(device.power_domains().ok().map(|it| it.len())),
                )));
            }
        }
    }
    Ok(Verdict::Fail("Sysman does not list the device".into()))
}
