//! Sysman's driver and devices. Their handles are those of the core API.

use level_zero_api::sys::FixedStr;
use level_zero_api::{ze, zes};

use super::args::{Chain, Output};
use super::handlers::Handlers;
use super::identity;
use crate::objects::SUB_DEVICES;
use crate::refusal::invalid;

const SPEED: zes::PciSpeed = zes::PciSpeed {
    gen_: identity::PCI_SPEED.gen_version,
    width: identity::PCI_SPEED.width,
    max_bandwidth: identity::PCI_SPEED.max_bandwidth,
};

pub(super) fn register(h: &mut Handlers) {
    h.add(|d, _: &zes::Init| {
        d.initialise();
        Ok(())
    });
    h.add(|d, p: &zes::DriverGet| p.ph_drivers.list(&p.p_count, &d.handles()?));
    h.add(|d, p: &zes::DeviceGet| p.ph_devices.list(&p.p_count, &d.state().children(None)));
    h.add(|d, p: &zes::DeviceGetProperties| {
        let own = *d.state().devices.get(p.h_device.get())?;
        let core = identity::properties(d, own, false);
        p.p_properties.extend(zes::DeviceExtProperties {
            uuid: zes::Uuid { id: core.uuid.id },
            type_: zes::DeviceType::GPU,
            flags: zes::DevicePropertyFlags(core.flags.0),
            ..Default::default()
        });
        p.p_properties.fill(zes::DeviceProperties {
            core,
            num_subdevices: own.parent.map_or(SUB_DEVICES, |_| 0),
            serial_number: FixedStr::new("unknown"),
            board_number: FixedStr::new("unknown"),
            brand_name: FixedStr::new("softgpu"),
            model_name: FixedStr::new(identity::NAME),
            vendor_name: FixedStr::new("softgpu"),
            driver_version: FixedStr::new(&identity::version_text(d)),
            ..Default::default()
        })
    });
    h.add(|d, p: &zes::DriverGetDeviceByUuidExp| {
        let state = d.state();
        let mut devices = state.devices.iter();
        let found =
            devices.find(|(_, it)| identity::properties(d, **it, false).uuid.id == p.uuid.get().id);
        let (handle, device) = found.ok_or(invalid("no device has this UUID"))?;
        let (root, sub_device) = device.parent.unwrap_or((handle, 0));
        p.on_subdevice.write(device.parent.is_some().into())?;
        p.subdevice_id.write(sub_device)?;
        p.ph_device.write(root)
    });
    h.add(|d, p: &zes::DeviceGetSubDevicePropertiesExp| {
        let (state, mut all) = (d.state(), Vec::new());
        for child in state.children(Some(p.h_device.get())) {
            let core = identity::properties(d, *state.devices.get(child)?, false);
            all.push(zes::SubdeviceExpProperties {
                subdevice_id: core.subdevice_id,
                uuid: zes::Uuid { id: core.uuid.id },
                ..Default::default()
            });
        }
        p.p_subdevice_props.list_structs(&p.p_count, &all)
    });
    h.add(|d, p: &zes::DeviceGetState| {
        let reset = match d.status() {
            Ok(()) => zes::ResetReasonFlags::empty(),
            Err(_) => zes::ResetReasonFlags::WEDGED,
        };
        p.p_state.fill(zes::DeviceState {
            reset,
            ..Default::default()
        })
    });
    h.add(|d, p: &zes::DeviceProcessesGetState| {
        let own = zes::ProcessState {
            process_id: std::process::id(),
            mem_size: d.state().memory.used(),
            engines: zes::EngineTypeFlags::COMPUTE | zes::EngineTypeFlags::DMA,
            ..Default::default()
        };
        p.p_processes.list_structs(&p.p_count, &[own])
    });

    h.add(|d, p: &zes::DevicePciGetProperties| {
        let ze::PciAddressExt {
            domain,
            bus,
            device,
            function,
        } = identity::pci_address(d, *d.state().devices.get(p.h_device.get())?);
        p.p_properties.fill(zes::PciProperties {
            address: zes::PciAddress {
                domain,
                bus,
                device,
                function,
            },
            max_speed: SPEED,
            ..Default::default()
        })
    });
    h.add(|_, p: &zes::DevicePciGetState| {
        p.p_state.fill(zes::PciState {
            status: zes::PciLinkStatus::GOOD,
            speed: SPEED,
            ..Default::default()
        })
    });
    h.add(|_, p: &zes::DevicePciGetBars| p.p_properties.list_structs(&p.p_count, &[]));
}
