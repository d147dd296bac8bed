//! What the driver and its devices say that they are, to the core API and to Sysman.

use level_zero_api::sys::FixedStr;
use level_zero_api::ze;

use crate::driver::Driver;
use crate::engine::{BUSY_MHZ, FREQUENCY};
use crate::memory::MAX_ALLOCATION;
use crate::objects::{Device, SUB_DEVICES};

pub(super) const NAME: &str = "Level Zero software GPU";

/// The version of the driver, in the form that Intel's gives.
pub(super) fn version_text(driver: &Driver) -> String {
    let version = driver.persona().api_version();
    format!(
        "{version}.{}",
        driver.persona().release.driver_version() & 0xffff
    )
}

pub(super) fn uuid(driver: &Driver, device: u8, sub_device: u8) -> [u8; 16] {
    let mut id = *b"softgpu\0\0\0\0\0\0\0\0\0";
    id[13..].copy_from_slice(&[driver.position(), device, sub_device]);
    id
}

/// `in_hertz` says whether the resolution of the timer is a frequency, or else nanoseconds.
pub(super) fn properties(driver: &Driver, device: Device, in_hertz: bool) -> ze::DeviceProperties {
    let sub_device = device.parent.map(|(_, index)| index);
    ze::DeviceProperties {
        type_: ze::DeviceType::GPU,
        // SYCL takes only Intel's devices.
        vendor_id: 0x8086,
        device_id: 0xffff,
        flags: sub_device.map_or(ze::DevicePropertyFlags::empty(), |_| {
            ze::DevicePropertyFlags::SUBDEVICE
        }),
        subdevice_id: sub_device.unwrap_or(0),
        core_clock_rate: BUSY_MHZ,
        max_mem_alloc_size: MAX_ALLOCATION,
        max_hardware_contexts: 65536,
        num_threads_per_eu: 8,
        physical_eu_simd_width: 16,
        num_e_us_per_subslice: 8,
        num_subslices_per_slice: 4,
        num_slices: sub_device.map_or(SUB_DEVICES, |_| 1),
        timer_resolution: if in_hertz {
            FREQUENCY
        } else {
            1_000_000_000 / FREQUENCY
        },
        timestamp_valid_bits: driver.persona().global_bits,
        kernel_timestamp_valid_bits: driver.persona().kernel_bits,
        uuid: ze::DeviceUuid {
            id: uuid(
                driver,
                device.index as u8,
                sub_device.map_or(0, |it| it as u8 + 1),
            ),
        },
        // PAPI sets the variable, and then takes only devices with "Intel" in their names.
        name: FixedStr::new(match driver.persona().enables_metrics {
            true => "Level Zero software GPU (simulates Intel metrics)",
            false => NAME,
        }),
        ..Default::default()
    }
}

/// The link of PCI Express 5 with 16 lanes.
pub(super) const PCI_SPEED: ze::PciSpeedExt = ze::PciSpeedExt {
    gen_version: 5,
    width: 16,
    max_bandwidth: 63_015_384_615,
};

/// It is in a domain of its own, so that no tool takes a real device of the host for it.
pub(super) fn pci_address(driver: &Driver, device: Device) -> ze::PciAddressExt {
    ze::PciAddressExt {
        domain: 0x50f7,
        bus: device.index,
        device: driver.position().into(),
        function: 0,
    }
}
