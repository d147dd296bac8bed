//! Root devices and sub-devices.

use level_zero_api::ze;

pub(crate) const SUB_DEVICES: u32 = 2;

#[derive(Clone, Copy)]
pub(crate) struct Device {
    /// That of its root device, from 0.
    pub(crate) index: u32,
    /// The root device and the own index, of a sub-device.
    pub(crate) parent: Option<(ze::DeviceHandle, u32)>,
}
